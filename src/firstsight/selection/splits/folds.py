"""Splitting rows into parts of whole groups, so that each class is shared in proportion."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Protocol, TypeVar

import numpy as np

from firstsight.utils.parallel import parallel_map

Result = TypeVar("Result")

FREE = -1
_SMALL_FOLD = 5000  # rows
_LARGEST_GROUP = 10  # a group counts as at most this many of its class's usual ones


@dataclass(frozen=True)
class Fold:
    """Both hold ascending row numbers."""

    train: np.ndarray
    held_out: np.ndarray

    @property
    def train_rows(self) -> np.ndarray:
        return self.train


def stratified_group_split(
    labels: np.ndarray,
    groups: np.ndarray,
    shares: Sequence[float],
    seed: int,
    settled: np.ndarray | None = None,
    first_part_has_all: bool = False,
) -> np.ndarray:
    """Each row's part. Rows whose part is `settled` keep it, and draw their groups with them.

    The largest groups go first, each to the part that most lacks its classes (Sainte-Laguë's rule
    for sharing out seats), and in a tie to the part that is emptiest overall.
    """
    parts = np.full(len(labels), FREE) if settled is None else settled.copy()
    members = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    label_of = labels.tolist()
    part_of = parts.tolist()
    weights = _row_weights(labels, groups)

    def counts_in(rows: Iterable[int]) -> dict[int, float]:
        counts: dict[int, float] = defaultdict(float)
        for row in rows:
            counts[label_of[row]] += weights[row]
        return counts

    totals = counts_in(range(len(labels)))
    held: list[dict[int, float]] = [defaultdict(float) for _ in shares]
    in_first_part: set[int] = set()
    filled = [0] * len(shares)

    def place(rows: list[int], part: int) -> None:
        for row in rows:
            held[part][label_of[row]] += weights[row]
            part_of[row] = part
        filled[part] += len(rows)
        in_first_part.update(label_of[row] for row in rows if part == 0)

    free = []
    for rows in members.values():
        if known := [part_of[row] for row in rows if part_of[row] != FREE]:
            for row in rows:
                place([row], min(known) if part_of[row] == FREE else part_of[row])
        else:
            free.append(rows)
    # New rows are shared out as the shares say, and do not make up for how the settled ones were.
    for label in totals:
        count = sum(counts[label] for counts in held)
        for counts, share in zip(held, shares, strict=True):
            fair = count * share / sum(shares)
            counts[label] = min(max(counts[label], fair - 0.5), fair + 0.5)
    shuffled = [free[i] for i in np.random.default_rng(seed).permutation(len(free))]
    for rows in sorted(shuffled, key=len, reverse=True):
        mine = counts_in(rows)
        fullness = [
            (
                sum(n * (held[part][c] + n / 2) / totals[c] for c, n in mine.items()) / share,
                filled[part] / share,
            )
            for part, share in enumerate(shares)
        ]
        is_needed = first_part_has_all and not in_first_part.issuperset(mine)
        place(rows, 0 if is_needed else fullness.index(min(fullness)))
    return np.array(part_of)


def _row_weights(labels: np.ndarray, groups: np.ndarray) -> list[float]:
    """Or one huge group would fill its part, and leave all the other groups to the next."""
    pairs = list(zip(labels.tolist(), groups.tolist(), strict=True))
    sizes = defaultdict(list)
    for (label, _), size in (size_of := Counter(pairs)).items():
        sizes[label].append(size)
    most = {label: _LARGEST_GROUP * median_low(found) for label, found in sizes.items()}
    return [min(1, most[pair[0]] / size_of[pair]) for pair in pairs]


def cross_folds(
    rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, count: int, seed: int
) -> list[Fold]:
    """Up to `count` folds of `rows`. None holds out the whole of a class."""
    labels, groups = labels[rows], groups[rows]
    parts = stratified_group_split(labels, groups, [1] * min(count, len(rows)), seed)
    folds = []
    for part in np.unique(parts):
        held_out = parts == part
        stranded = held_out & ~np.isin(labels, labels[~held_out])
        held_out &= ~np.isin(groups, groups[stranded])
        if held_out.any():
            folds.append(Fold(rows[~held_out], rows[held_out]))
    return folds


def one_fold(
    rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, share: float, seed: int
) -> list[Fold]:
    parts = stratified_group_split(
        labels[rows], groups[rows], [1 - share, share], seed, first_part_has_all=True
    )
    return [Fold(rows[parts == 0], rows[parts == 1])] if parts.any() else []


class HasTrainingRows(Protocol):
    @property
    def train_rows(self) -> np.ndarray: ...


SomeFold = TypeVar("SomeFold", bound=HasTrainingRows)


def map_folds(work: Callable[[SomeFold], Result], folds: list[SomeFold]) -> Iterator[Result]:
    """Small folds go to the threads whole, which keeps more cores busy than sharing each does."""
    is_small = all(len(fold.train_rows) <= _SMALL_FOLD for fold in folds)
    return parallel_map(work, folds) if is_small else map(work, folds)
