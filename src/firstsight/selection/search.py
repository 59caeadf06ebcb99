"""Trying every family of candidates on every fold. On large problems, screening comes first."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby, product
from typing import Any

import numpy as np

from firstsight.errors import FirstsightError
from firstsight.selection.candidates.average import average, member_families
from firstsight.selection.candidates.linear import LinearSpec
from firstsight.selection.candidates.neighbors import KS, NeighborSpec
from firstsight.selection.candidates.ridge import RidgeSpec
from firstsight.selection.candidates.trials import Family, Judge, Trial
from firstsight.selection.splits.folds import Fold, map_folds
from firstsight.selection.splits.plan import MANY_CLASSES
from firstsight.selection.task import Task, TransformedFold
from firstsight.settings.groups import Search
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.progress import tracked

SCREEN_ABOVE = 50_000  # training rows
_SCREENING_ROWS, _SCREENING_HELD_OUT = 20_000, 10_000
_OUT_OF_REACH = 0.05
_FAMILIES: dict[str, Any] = {"knn": NeighborSpec, "ridge": RidgeSpec}


def list_families(task: Task, settings: Search) -> list[Family]:
    """Those that share a transform come together."""
    families = []
    usable = ["knn", *task.target.objective.linear_classifiers]
    for classifier, reduce in product(filter(settings.allows, usable), settings.reduce):
        kind = _FAMILIES.get(classifier, LinearSpec)
        families += kind.families(classifier, reduce, task, settings)
    return sorted(families, key=lambda f: (f.scale != "none", f.scale, f.reduce, not f.keeps_rows))


def search(
    task: Task, folds: list[Fold], settings: Search
) -> tuple[list[Trial], list[tuple[Trial, int]]]:
    """The trials, and the best trial of each family that was screened out, with its rows."""
    members = member_families(task, settings)
    dropped = list[tuple[Trial, int]]()
    # Combined features are always averaged. One transform of them all would be slow, and worse.
    only_averages = len(task.extractor.parts) > 1 or task.target.objective.has_order
    only_averages |= task.spare_bytes is not None
    families = [] if members and only_averages else list_families(task, settings)
    if members and task.extractor.is_backbone and settings.effort != "best":
        families = [f for f in families if f.classifier != "svm"]  # the slowest, and it never wins
    is_large = len(folds) == 1 and len(folds[0].train) > SCREEN_ABOVE
    has_many_classes = len(folds) > 1 and len(task.target.classes) >= MANY_CLASSES
    if (is_large or has_many_classes) and len(families) > 1:
        families, dropped = _screen(task, folds[0], families, settings)
    spaces = [family.space for family in families + members]
    everyone = sorted(families + members, key=lambda family: spaces.index(family.space))
    each = tracked(_sweep(task, folds, everyone, settings), "Comparing classifiers", len(everyone))
    tried = dict(zip(everyone, each, strict=True))
    trials = [trial for family in families for trial in tried[family]]
    if members:
        best = [min(tried[member], key=lambda trial: trial.log_loss) for member in members]
        trials.append(average(best, Judge(task, folds)))
    if not trials:
        fewest = min(len(task.distinct(fold.train)) for fold in folds)
        raise FirstsightError(
            f"--k {min(settings.k or KS)} is more than the {fewest:,} different training images "
            "that a fold has."
        )
    return trials, dropped


def _sweep(
    task: Task, folds: list[Fold], families: list[Family], settings: Search
) -> Iterator[list[Trial]]:
    judge, transformed = Judge(task, folds), list[TransformedFold]()
    for space, sharing in groupby(families, lambda family: family.space):
        transformed.clear()  # before the next ones take their memory
        transformed += map_folds(partial(_transformed, task, space), folds)
        for alike in (list(of_kind) for _, of_kind in groupby(sharing, type)):
            yield from alike[0].sweep(alike, transformed, judge, settings)


def _transformed(task: Task, space: tuple[str, str, str], fold: Fold) -> TransformedFold:
    return TransformedFold.fit(task, fold, *space)


def _screen(
    task: Task, fold: Fold, families: list[Family], settings: Search
) -> tuple[list[Family], list[tuple[Trial, int]]]:
    """Linear models gain alike from more rows, and so do k-NN's, so only the best of each goes on.

    One kind may yet overtake the other, and is dropped only if it is far behind.
    """
    fold = Fold(task.distinct(fold.train), fold.held_out)
    one_of_each = np.unique(task.strata[fold.train], return_index=True)[1]
    picked = fixed_sample(len(fold.train), max(_SCREENING_ROWS, len(fold.train) // 10))
    train = fold.train[np.union1d(picked, one_of_each)]
    sample = Fold(train, fold.held_out[fixed_sample(len(fold.held_out), _SCREENING_HELD_OUT)])
    winner = Judge(task, [sample]).winner
    each = _sweep(task, [sample], families, settings)
    tried = zip(families, tracked(each, "Screening on a sample", len(families)), strict=True)
    best = {family: winner(trials) for family, trials in tried if trials}
    kinds = {type(family) for family in best}
    finalists = [winner([t for t in best.values() if type(t.spec) is kind]) for kind in kinds]
    cutoff = max((trial.accuracy for trial in finalists), default=0) - _OUT_OF_REACH
    through = {trial.spec for trial in finalists if trial.accuracy >= cutoff}
    dropped = {f: (trial, len(train)) for f, trial in best.items() if trial.spec not in through}
    return [family for family in families if family not in dropped], list(dropped.values())
