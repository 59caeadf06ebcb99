"""Would more images help? The chosen settings are refitted on fewer, and scored on the folds.

The first points take 1, 2, 5, 10 and 20 images of each class, as few-shot studies do. The later
ones take a share of the whole groups. The last is the validation itself.
"""

from dataclasses import replace

import numpy as np

from firstsight.record import CurvePoint, LearningCurve
from firstsight.selection.fit import Fit
from firstsight.selection.splits import plan
from firstsight.selection.splits.folds import Fold, map_folds
from firstsight.targets.answers import Answers
from firstsight.utils.arrays import batched, fixed_sample, rank_in_class
from firstsight.utils.progress import tracked
from firstsight.utils.statistics import paired_interval, trend
from firstsight.utils.text import quoted

_SHOTS = (1, 2, 5, 10, 20)
_SCORED_ROWS = 1000  # more folds are used only until this many rows are held out
_SCORED_IN_FOLD = 2000


def learning_curve(fit: Fit, folds: list[Fold], held_out: Answers) -> LearningCurve:
    """`held_out` are the fit's answers on the folds."""
    task, target, folds = fit.task, fit.target, _few_folds(folds)
    size, class_count = np.mean([len(task.distinct(f.train)) for f in folds]), len(target.classes)
    shares = [1 / 4, 1 / 2] if size <= plan.LARGE else [1 / 16, 1 / 4]
    shots = [n for n in _SHOTS if 0 < n * class_count < 0.7 * shares[0] * size]
    steps: list[float] = [*shots, *(s for s in shares if s * size >= max(2, class_count))]

    def answer(fold: Fold) -> Answers:
        spec = fit.spec.for_share(min(1, len(fold.train) / size))
        return replace(fit, spec=spec).refit(fold.train).answers(fold.held_out)

    smaller = [Fold(_part_of(fit, fold, step), fold.held_out) for step in steps for fold in folds]
    answers = tracked(map_folds(answer, smaller), "Learning curve", len(smaller))
    merits = [target.merits(Answers.joined(parts)) for parts in batched(answers, len(folds))]
    rows = np.concatenate([fold.held_out for fold in folds])
    order = np.argsort(held_out.rows)
    merits.append(target.merits(held_out.take(order[np.searchsorted(held_out.rows[order], rows)])))
    sizes = [np.mean([len(f.train) for f in some]) for some in batched(smaller, len(folds))]
    groups = task.groups[rows]
    points = [
        CurvePoint(*target.estimate(own, groups), round(count), int(step) or None)
        for count, step, own in zip([*sizes, size], [*steps, 0], merits, strict=True)
    ]
    if not steps:
        advice = "There are too few images to draw a curve, so more are likely to help."
        return LearningCurve(points, "unclear", [], advice)

    gains, missed = 1.0 * merits[-1] - merits[-2], target.missed_most(held_out)
    verdict = trend(gains, groups)
    step = f"Going from {points[-2].images:,} to {points[-1].images:,} training images"
    if verdict == "level":
        most = target.gain_in_words(max(0, paired_interval(gains, groups)[1]))
        advice = f"More images like these would add little. {step} gained at most {most}."
        return LearningCurve(points, verdict, missed, advice)
    advice = f"More images may help. {step} made no clear difference."
    if verdict == "rising":
        advice = f"More images should help. {step} gained {target.gain_in_words(gains.mean())}."
    if missed:
        advice += f" Missed most often: {quoted(missed)}."
    return LearningCurve(points, verdict, missed, advice)


def _few_folds(folds: list[Fold]) -> list[Fold]:
    count = np.searchsorted(np.cumsum([len(fold.held_out) for fold in folds]), _SCORED_ROWS) + 1
    return [
        Fold(fold.train, fold.held_out[fixed_sample(len(fold.held_out), _SCORED_IN_FOLD)])
        for fold in folds[:count]
    ]


def _part_of(fit: Fit, fold: Fold, step: float) -> np.ndarray:
    """`step` is a number for each class, or below 1 a share of each."""
    task = fit.task
    random = np.random.default_rng([task.seed, fold.held_out[0]])
    rows = random.permutation(task.distinct(fold.train))
    if step < 1:
        lots = random.random(task.groups.max() + 1)
        rows = rows[np.argsort(lots[task.groups[rows]], kind="stable")]
    labels = task.strata[rows]
    limits = step if step >= 1 else np.maximum(1, np.rint(step * np.bincount(labels)[labels]))
    return np.sort(rows[rank_in_class(labels) < limits])
