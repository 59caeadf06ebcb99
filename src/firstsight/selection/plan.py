"""Which images train, which validate and which test."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from firstsight.data import limits
from firstsight.data.folders.classes import EXPECTED
from firstsight.data.labels import TEST, TRAIN, UNASSIGNED, UNUSED, VAL, Labels
from firstsight.data.tags import are_tags, names_in
from firstsight.errors import FirstsightError, import_extra
from firstsight.findings import CRITICAL, warn
from firstsight.selection.splits import FREE, Fold, cross_folds, one_fold, stratified_group_split
from firstsight.settings import Settings
from firstsight.targets.kinds import target_for
from firstsight.utils.arrays import rank_in_class
from firstsight.utils.text import some_of

TEST_SIZE, FOLDS = 0.2, 5
TINY = 100  # below this a test split would say almost nothing, and cost much
LARGE = 20_000  # above this one validation split is precise enough
MANY_CLASSES = 300  # from here, every candidate on every fold takes too long
_VALIDATION_ROWS = 50_000


def check_before_work(labels: Labels, settings: Settings) -> None:
    def names_of(*splits: str) -> set[Any]:
        return {
            name for value in labels.values[labels.rows_in(*splits)] for name in names_in(value)
        }

    classes = names_of(TRAIN, UNASSIGNED)
    if are_tags(labels.values) and settings.classifier == ("svm",):
        raise FirstsightError(
            "The multiclass SVM takes one class an image. Tags need softmax or knn."
        )
    if len(classes) < 2:
        found = f"only one class, {some_of(classes)}" if classes else "no training images"
        raise FirstsightError(f"DATA has {found}, and a classifier needs two classes. {EXPECTED}")
    if len(classes) > limits.CLASSES:
        raise FirstsightError(
            f"DATA has {len(classes):,} classes, past the limit of {limits.CLASSES:,}. "
            "Are its labels IDs?"
        )
    names = sorted(map(str, classes))
    for split in (VAL, TEST):
        others = names_of(split)
        if others and not others & classes:
            raise FirstsightError(
                f"No class of the {split} split ({some_of(sorted(map(str, others)))}) is among the "
                f"training classes ({some_of(names)}), so nothing could be right. Give them the "
                "same names, by hand or with --merge, or leave that split out with --exclude."
            )
    check_named_classes(names, settings)
    if settings.search == "approximate":
        import_extra("faiss", "ann", "--search approximate")


def check_named_classes(names: list[str], settings: Settings) -> None:
    by_class = {"--class-weight": settings.class_weight, "--min-recall": settings.min_recall}
    for flag, given in by_class.items():
        if isinstance(given, dict) and (strays := some_of(sorted(set(given) - set(names)))):
            raise FirstsightError(
                f"{flag} names {strays}, but the classes are {some_of(names, 20)}."
            )


def applicable(settings: Settings, labels: Labels) -> Settings:
    """Without the flags that given splits leave nothing to do."""
    for name, split, what in (
        ("test_size", TEST, "A test set"),
        ("folds", VAL, "A validation set"),
    ):
        if split in labels.splits and getattr(settings, name) is not None:
            warn("unused-flag", f"{what} is given, so --{name.replace('_', '-')} is not used.")
            settings = replace(settings, **{name: None})  # type: ignore[arg-type]
    return settings


def with_test_split(
    labels: Labels, groups: np.ndarray, settings: Settings, earlier: list[str | None] | None
) -> np.ndarray:
    """Every image's split. `earlier` gives the splits of an earlier run, to be kept."""
    splits = np.where(labels.splits == UNASSIGNED, TRAIN, labels.splits)
    pool = np.flatnonzero(splits == TRAIN)
    before = [earlier[row] if earlier else None for row in pool]
    share = settings.test_size
    if share is None and TEST not in splits:
        share = TEST_SIZE if len(splits) >= TINY or TEST in before or settings.shots else 0
    if share:
        codes = strata_of(labels.values[pool])
        settled = np.array([FREE if split is None else int(split == TEST) for split in before])
        parts = stratified_group_split(
            codes, groups[pool], [1 - share, share], settings.seed, settled, first_part_has_all=True
        )
        splits[pool[parts == 1]] = TEST
    return splits


def strata_of(values: np.ndarray) -> np.ndarray:
    return (target := target_for(values)).strata(target.encode(values))


def with_shots(labels: Labels, groups: np.ndarray, settings: Settings) -> np.ndarray:
    """The splits, with --shots training images of each class, from as many groups as there are."""
    splits = labels.splits.copy()
    random = np.random.default_rng(settings.seed)
    if settings.shots:
        rows = random.permutation(labels.rows_in(TRAIN))
        rows = rows[np.argsort(rank_in_class(groups[rows]), kind="stable")]
        splits[rows[rank_in_class(strata_of(labels.values[rows])) >= settings.shots]] = UNUSED
        splits[splits == VAL] = UNUSED  # or its labels would help to choose
    return splits


def needs_nested_estimate(labels: Labels, settings: Settings) -> bool:
    """Whether the test split that we made is too small for the figure to rest on it."""
    count, tested = len(labels.splits), len(labels.rows_in(TEST))
    if settings.fine_tune or (settings.shots and tested):
        return False
    share = TEST_SIZE if settings.test_size is None else settings.test_size
    return count < LARGE and tested < min(TINY * TEST_SIZE, share * count / 2)


def validation_share(count: int) -> float:
    return min(0.2, _VALIDATION_ROWS / count)


def validation_folds(
    train: np.ndarray, val: np.ndarray, labels: np.ndarray, groups: np.ndarray, settings: Settings
) -> tuple[list[Fold], str]:
    """The folds, and a name for the method."""
    if len(val):
        return [Fold(train, val)], "the given validation set"
    if settings.folds is None and len(train) > LARGE:
        folds = one_fold(train, labels, groups, validation_share(len(train)), settings.seed)
        return folds, "one validation split, as the data is large"
    folds = cross_folds(train, labels, groups, settings.folds or FOLDS, settings.seed)
    return folds, f"{len(folds)}-fold cross-validation"


def check_classes(labels: Labels, groups: np.ndarray, settings: Settings) -> None:
    """Names the classes that are too small, or too much one group, to be validated and tested."""
    folds, train = settings.folds or FOLDS, labels.rows_in(TRAIN)
    pairs = [(name, groups[row]) for row in train for name in names_in(labels.values[row])]
    images, counts = (Counter(name for name, _ in some) for some in (pairs, set(pairs)))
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
            f"Kept, but with too few unrelated images for {folds} folds: {some_of(small, 10)}."
        )
        warn("small-class", message)
