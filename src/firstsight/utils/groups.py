"""Groups of rows, as an array with a number or a name for each row."""

from collections import defaultdict

import numpy as np


def united(*groupings: np.ndarray) -> np.ndarray:
    """The finest groups that split none of the given ones. `None` is no group."""
    links = []
    for grouping in groupings:
        first_of: dict[object, int] = {}
        for item, group in enumerate(grouping.tolist()):
            if group is not None and first_of.setdefault(group, item) != item:
                links.append((first_of[group], item))
    return joined(np.arange(len(groupings[0])), *np.array(links, int).reshape(-1, 2).T)


def joined(groups: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The groups after those of each pair of rows are made one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = np.ones(len(first)), (groups[first], groups[second])
    graph = coo_array(links, (len(groups), len(groups)))
    return connected_components(graph, directed=False)[1].astype(np.int64)[groups]


def members_of(groups: np.ndarray) -> list[list[int]]:
    """The rows of each group that has more than one, the largest first."""
    members = defaultdict(list)
    for row in np.flatnonzero(np.bincount(groups)[groups] > 1).tolist():
        members[groups[row]].append(row)
    return sorted(members.values(), key=len, reverse=True)
