"""Finding copies, other exposures, crops and bursts, so that they stay on one side of every split.

Candidates are found cheaply, and each pair is verified. Groups are the chains of verified pairs.
A frame's likeliest candidates are all in its own burst, so a group that has grown searches again,
among the pictures outside it, as in Borůvka's algorithm.
"""

from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from firstsight.images.candidates import IDENTITY, CandidateSearch, Pairs
from firstsight.images.miniature import Miniature
from firstsight.images.verification import Verifier
from firstsight.utils.arrays import blocks
from firstsight.utils.files import derived
from firstsight.utils.groups import joined
from firstsight.utils.parallel import parallel_map
from firstsight.utils.progress import tracked
from firstsight.utils.scratch import taken

VERSION = 4  # of the method, whose answers are cached
_MOST_ROUNDS, _LIKELIEST_AGAIN = 12, 3
_PAIRS_IN_STEP, _PAIRS_IN_TASK = 1024, 64


@dataclass(frozen=True)
class Relations:
    """Each array numbers the items' groups. An item with no relatives is a group of one."""

    copies: np.ndarray  # the same picture: equal, re-encoded or resized
    related: np.ndarray  # those, and mirrored, turned and cropped ones, exposures and bursts


def find_relations(hashes: np.ndarray, miniatures: np.ndarray | None) -> Relations:
    """They depend on the pictures alone, and not on their names or order."""
    distinct, first, equal = np.unique(hashes, return_index=True, return_inverse=True)
    if miniatures is None or len(first) < 2:
        return Relations(equal, equal)
    key = sha256(f"{VERSION} {Miniature.version} {distinct.tolist()}".encode()).hexdigest()
    stored = derived(f"relations-{key}", lambda: _find(taken(miniatures, first)).tobytes())
    return Relations(*np.frombuffer(stored, np.int64).reshape(2, -1)[:, equal])


def _find(miniatures: np.ndarray) -> np.ndarray:
    search, verifier = CandidateSearch(miniatures), Verifier(miniatures)
    related, unmoved = np.arange(len(miniatures)), []
    leaves = list(search.leaves())
    for leaf in tracked(leaves, "Finding related images", len(leaves)):
        asking, alone = leaf, np.arange(len(miniatures))
        for is_first in [True] + [False] * _MOST_ROUNDS:
            if is_first:
                pairs = search.pairs(asking, leaf, alone, search.likeliest)
                unmoved.append(pairs.take((pairs.warps == IDENTITY).all(axis=1)))
            else:
                pairs = search.pairs(asking, leaf, related, _LIKELIEST_AGAIN)
            before = related
            related = _link(related, verifier.shortlist(pairs), verifier)
            has_grown = np.bincount(related)[related[leaf]] > np.bincount(before)[before[leaf]]
            if not len(asking := leaf[has_grown]):
                break
    return np.stack([_copies(unmoved, related, verifier), related])


def _link(groups: np.ndarray, pairs: Pairs, verifier: Verifier) -> np.ndarray:
    """Pairs that earlier ones have already joined are not verified."""
    for step in map(pairs.take, blocks(len(pairs), 1, _PAIRS_IN_STEP)):
        step = step.take(groups[step.first] != groups[step.second])
        tasks = map(step.take, blocks(len(step), 1, _PAIRS_IN_TASK))
        if found := [(p.first, p.second) for p in parallel_map(verifier.related, tasks) if len(p)]:
            groups = joined(groups, *np.hstack(found))
    return groups


def _copies(unmoved: list[Pairs], related: np.ndarray, verifier: Verifier) -> np.ndarray:
    """Copies do not chain, as frames do: each must match the first of its group."""
    first, second = np.hstack([(pairs.first, pairs.second) for pairs in unmoved])
    pairs = Pairs.unwarped(first, second).take(related[first] == related[second])
    pairs = pairs.take(verifier.are_copies(pairs))
    rows = np.arange(len(related))
    chains = joined(rows, pairs.first, pairs.second)
    leaders = np.unique(chains, return_index=True)[1][chains]
    pairs = Pairs.unwarped(rows, leaders).take(rows != leaders)
    pairs = pairs.take(verifier.are_copies(pairs))
    return joined(rows, pairs.first, pairs.second)
