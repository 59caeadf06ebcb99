"""Finding copies, other exposures and bursts, so that they stay on one side of every split.

Two pictures are related when their fingerprints correlate far better than each does with its
crowd, the pictures that are merely similar. In a set of centred digits the crowd is close, and only
near copies stand out. Groups merge by their average correlation, so one chance match between two
groups does not chain them together.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from firstsight.images.fingerprint import directions
from firstsight.neighbors.exact import ExactIndex
from firstsight.utils.arrays import blocks
from firstsight.utils.scratch import filled, taken

# The correlation that a pair needs, by that of its crowd.
_CROWD = (0.15, 0.3, 0.48, 0.9, 1.0)
_RELATED = (0.47, 0.55, 0.92, 0.995, 1.0001)
_COPY = (0.96, 0.96, 0.98, 0.998, 1.0001)
_CROWD_RANK = 48
_LINKS = 12
_LEAF_SIZE, _TREES = 8192, 4


@dataclass(frozen=True)
class Relations:
    """Each array numbers the items' groups. An item with no relatives is a group of one."""

    copies: np.ndarray  # the same picture: equal, re-encoded or resized
    related: np.ndarray  # those, and other exposures and bursts


def find_relations(hashes: np.ndarray, prints: np.ndarray | None) -> Relations:
    _, first, equal = np.unique(hashes, return_index=True, return_inverse=True)
    if prints is None or len(first) < 2:
        return Relations(equal, equal)
    prints = taken(prints, first)
    pairs, correlations, crowd = _candidates(prints)
    closest_first = np.argsort(-correlations, kind="stable")
    pairs, correlations = pairs[closest_first], correlations[closest_first]
    copies, related = (
        _merge(
            prints,
            crowd,
            pairs[correlations > np.interp(crowd[pairs].mean(axis=1), _CROWD, needed)],
            needed,
        )
        for needed in (_COPY, _RELATED)
    )
    return Relations(copies[equal], united(copies, related)[equal])


def grouped(given: np.ndarray, relations: Relations) -> np.ndarray:
    """Groups that were given outright stand in for found ones, but copies always stay together."""
    if all(group is None for group in given):
        return relations.related
    found = [
        mine if group is None else None
        for group, mine in zip(given, relations.related, strict=True)
    ]
    return united(given, relations.copies, np.array(found, dtype=object))


def united(*groupings: np.ndarray) -> np.ndarray:
    """The finest groups that split none of the given ones. `None` is no group."""
    links = []
    for grouping in groupings:
        first_of: dict[object, int] = {}
        for item, group in enumerate(grouping.tolist()):
            if group is not None and first_of.setdefault(group, item) != item:
                links.append((first_of[group], item))
    return _components(len(groupings[0]), links)


def _components(count: int, links: list[tuple[int, int]]) -> np.ndarray:
    graph = coo_array((np.ones(len(links)), np.array(links, int).reshape(-1, 2).T), (count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _candidates(prints: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of near neighbours, their correlations, and each item's crowd."""
    pairs, correlations, crowd = [], [], np.zeros(len(prints))
    for leaf in _leaves(prints):
        vectors = directions(prints[leaf])
        rank, own = max(1, min(_CROWD_RANK, len(leaf) - 1 - len(leaf) // 2)), np.arange(len(leaf))
        found = ExactIndex(vectors, "cosine").search(vectors, rank, own, own)
        if rank > 1:
            crowd[leaf] = np.maximum(crowd[leaf], 1 - found.distances[:, -1])
        query, place = np.nonzero(1 - found.distances[:, :_LINKS] > _RELATED[0])
        pairs.append(np.column_stack([leaf[query], leaf[found.rows[query, place]]]))
        correlations.append(1 - found.distances[query, place])
    return np.concatenate(pairs), np.concatenate(correlations), crowd


def _leaves(prints: np.ndarray) -> Iterator[np.ndarray]:
    """All the rows, or for many the leaves of random trees, which keeps the search linear."""
    random = np.random.default_rng(0)
    pending = [np.arange(len(prints))] * (1 if len(prints) <= 2 * _LEAF_SIZE else _TREES)
    largest = len(prints) if len(pending) == 1 else _LEAF_SIZE
    while pending:
        if len(rows := pending.pop()) <= largest:
            yield rows
        else:
            one, other = directions(prints[random.choice(rows, 2, replace=False)])
            parts = blocks(len(rows), prints.shape[1])
            sides = np.concatenate([directions(prints[rows[p]]) @ (one - other) for p in parts])
            pending += np.array_split(rows[np.argsort(sides)], 2)


def _merge(
    prints: np.ndarray, crowd: np.ndarray, pairs: np.ndarray, needed: tuple[float, ...]
) -> np.ndarray:
    paired = np.unique(pairs)
    sets, links = DisjointSet(range(len(paired))), []
    sums = filled(
        (len(paired), prints.shape[1] + 1),
        np.float32,
        lambda part: np.column_stack([directions(prints[paired[part]]), crowd[paired[part]]]),
    )
    for one, other in np.searchsorted(paired, pairs):
        if (one := sets[one]) == (other := sets[other]):
            continue
        mine, theirs = sums[one] / sets.subset_size(one), sums[other] / sets.subset_size(other)
        if mine[:-1] @ theirs[:-1] > np.interp((mine[-1] + theirs[-1]) / 2, _CROWD, needed):
            sets.merge(one, other)
            sums[sets[one]] = sums[one] + sums[other]
            links.append((paired[one], paired[other]))
    return _components(len(prints), links)
