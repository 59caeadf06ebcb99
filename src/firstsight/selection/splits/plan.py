"""Which images train, which validate and which test."""

from collections import Counter
from dataclasses import replace

import numpy as np

from firstsight.data import limits
from firstsight.data.folders.classes import EXPECTED
from firstsight.data.labels import (
    MODEL,
    NUMBERS,
    ON_PAGE,
    TEST,
    TRAIN,
    UNASSIGNED,
    UNUSED,
    VAL,
    Labels,
    names_in,
)
from firstsight.errors import FirstsightError
from firstsight.findings import CRITICAL, warn
from firstsight.selection.splits.folds import (
    FREE,
    stratified_group_split,
)
from firstsight.settings.groups import Splitting
from firstsight.targets.kinds import strata_of
from firstsight.utils.arrays import rank_in_class
from firstsight.utils.text import some_of

TEST_SIZE, FOLDS = 0.2, 5
TINY = 100  # below this a test split would say almost nothing, and cost much
LARGE = 20_000  # above this one validation split is precise enough
MANY_CLASSES = 300  # from here, every candidate on every fold takes too long


def rows_to_learn_from(labels: Labels) -> np.ndarray:
    return labels.rows_in(TRAIN, UNASSIGNED)


def check_classes(labels: Labels) -> None:
    def classes_in(rows: np.ndarray) -> list[str]:
        return sorted({str(name) for value in labels.values[rows] for name in names_in(value)})

    if labels.read_as == NUMBERS:
        if len(set(labels.values[rows_to_learn_from(labels)])) < 2:
            raise FirstsightError("The training images need at least two different numbers.")
        return
    classes = classes_in(rows_to_learn_from(labels))
    if len(classes) < 2:
        found = f"only one class, {some_of(classes)}" if classes else "no training images"
        raise FirstsightError(f"DATA has {found}, and a classifier needs two classes. {EXPECTED}")
    if len(classes) > limits.CLASSES:
        raise FirstsightError(
            f"DATA has {len(classes):,} classes, past the limit of {limits.CLASSES:,}. "
            "Are its labels IDs?"
        )
    for split in (VAL, TEST):
        others = classes_in(labels.rows_in(split))
        if others and set(others).isdisjoint(classes):
            raise FirstsightError(
                f"No class of the {split} split ({some_of(others)}) is among the training classes "
                f"({some_of(classes)}), so nothing could be right. Give them the same names, by "
                "hand or with --merge, or leave that split out with --exclude."
            )


def with_test_split(
    labels: Labels, groups: np.ndarray, settings: Splitting, earlier: list[str | None] | None
) -> Labels:
    """`earlier` gives the splits of an earlier run, to be kept."""
    splits = np.where(labels.splits == UNASSIGNED, TRAIN, labels.splits)
    is_answer = labels.given_by == MODEL
    pool = np.flatnonzero((splits == TRAIN) & ~is_answer)
    before = [earlier[row] if earlier else None for row in pool]
    has_test = TEST in splits or TEST in before
    share = settings.test_size
    if share is None:
        is_large = np.count_nonzero(~is_answer) >= TINY or settings.shots
        share = TEST_SIZE if TEST in before or (is_large and not has_test) else 0
    if share and len(pool):
        strata, shares = strata_of(labels, pool), [1 - share, share]
        settled = np.array([FREE if split is None else int(split == TEST) for split in before])
        if has_test:  # the page chooses the hardest photos, which would not be a fair sample
            settled[(settled == FREE) & (labels.given_by[pool] == ON_PAGE)] = 0
        parts = stratified_group_split(
            strata, groups[pool], shares, settings.seed, settled, first_part_has_all=True
        )
        splits[pool[parts == 1]] = TEST
    splits[is_answer & np.isin(groups, groups[splits == TEST])] = UNUSED
    return replace(labels, splits=splits)


def with_shots(labels: Labels, groups: np.ndarray, settings: Splitting) -> Labels:
    """With --shots training images of each class, from as many groups as there are."""
    if not settings.shots:
        return labels
    splits = labels.splits.copy()
    rows = np.random.default_rng(settings.seed).permutation(labels.rows_in(TRAIN))
    rows = rows[np.argsort(rank_in_class(groups[rows]), kind="stable")]
    splits[rows[rank_in_class(strata_of(labels, rows)) >= settings.shots]] = UNUSED
    splits[splits == VAL] = UNUSED  # or its labels would help to choose
    return replace(labels, splits=splits)


def needs_nested_estimate(labels: Labels, settings: Splitting) -> bool:
    """Whether the test split that we made is too small for the figure to rest on it."""
    count, tested = int((labels.given_by != MODEL).sum()), len(labels.rows_in(TEST))
    if settings.shots and tested:
        return False
    share = TEST_SIZE if settings.test_size is None else settings.test_size
    return count < LARGE and tested < min(TINY * TEST_SIZE, share * count / 2)


def check_groups(
    labels: Labels, groups: np.ndarray, folds: int | None, settings: Splitting
) -> None:
    """Names the classes that are too small, or too much one group, to be validated and tested."""
    folds, train = folds or FOLDS, labels.rows_in(TRAIN)
    pairs = [(name, groups[row]) for row in train for name in names_in(labels.values[row])]
    images = Counter(name for name, _ in pairs)
    counts = Counter(name for name, _ in set(pairs))
    override = "If they are not really related, use --related copies"
    override += ", or smaller groups." if labels.groups.any() else "."
    merged = [name for name, n in sorted(counts.items()) if n == 1 and images[name] >= folds]
    if merged:
        message = f"All the training images of a class are related: {some_of(merged, 10)}."
        warn("one-group", f"{message} It cannot be validated.", override, CRITICAL)
    elif (largest := np.bincount(groups).max()) > max(folds, len(groups) / 2):
        message = f"{largest:,} of the {len(groups):,} images are related, and stay in one split."
        warn("one-group", message, override, CRITICAL)
    small = [
        f"{name} ({n})" for name, n in sorted(counts.items()) if n < folds and name not in merged
    ]
    if small and not settings.shots:
        message = (
            f"These classes are kept, but have too few unrelated images for {folds} folds: "
            f"{some_of(small, 10)}."
        )
        warn("small-class", message)
