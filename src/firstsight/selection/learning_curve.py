"""Would more images help? The chosen settings are refitted on fewer, and scored on the folds.

The first points take 1, 2, 5, 10 and 20 images of each class, as few-shot studies do. The later
ones take a share of the whole groups. The last is the validation itself.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from firstsight.selection import plan
from firstsight.selection.fit import Fit
from firstsight.selection.splits import Fold, map_folds
from firstsight.targets.scored_rows import ScoredRows
from firstsight.utils.arrays import batched, fixed_sample, rank_in_class
from firstsight.utils.progress import tracked
from firstsight.utils.statistics import interval, paired_interval, trend
from firstsight.utils.text import some_of

_SHOTS = (1, 2, 5, 10, 20)
_SCORED_ROWS = 1000  # more folds are used only until this many rows are held out
_SCORED_IN_FOLD = 2000
_CLASSES_NAMED = 3
_FEW = "There are too few images to draw a curve, so more of every class are likely to help."


def learning_curve(fit: Fit) -> dict[str, Any] | None:
    if not fit.winner:
        return None
    task, folds = fit.task, _few_folds(fit.folds)
    size = np.mean([len(task.distinct(fold.train)) for fold in folds])
    shares = [1 / 4, 1 / 2] if size <= plan.LARGE else [1 / 16, 1 / 4]
    shots = [n for n in _SHOTS if n * len(task.target.classes) < 0.7 * shares[0] * size]
    steps: list[float] = [*shots, *(s for s in shares if s * size >= len(task.target.classes))]
    plain = replace(fit, target=fit.winner.target)  # with no recall target

    def answer(fold: Fold) -> ScoredRows:
        spec = fit.spec.for_share(min(1, len(fold.train) / size))
        return replace(plain, spec=spec).refit(fold.train).answers(fold.held_out)

    smaller = [Fold(_part_of(fit, fold, step), fold.held_out) for step in steps for fold in folds]
    answers = list(tracked(map_folds(answer, smaller), "Learning curve", len(smaller)))
    rows = np.concatenate([fold.held_out for fold in folds])
    place_of = np.zeros(len(task.X), int)
    place_of[fit.winner.answers.rows] = np.arange(len(fit.winner.answers.rows))
    now = fit.winner.answers.take(place_of[rows]).right

    sizes = np.reshape([len(fold.train) for fold in smaller], (-1, len(folds))).mean(axis=1)
    rights = [ScoredRows.joined(parts).right for parts in batched(answers, len(folds))]
    points = [
        {"images": round(count), "per_class": step if step >= 1 else None}
        | {"accuracy": float(right.mean()), "interval": interval(right, task.groups[rows])}
        for count, step, right in zip([*sizes, size], [*steps, 0], [*rights, now], strict=True)
    ]
    if not steps:
        return {"points": points, "trend": "unclear", "classes": [], "advice": _FEW}
    gains = 1.0 * now - rights[-1]
    neediest = _neediest(fit, fit.winner.answers)
    verdict = trend(gains, task.groups[rows])
    advice = _advice(verdict, points, paired_interval(gains, task.groups[rows]), neediest)
    return {"points": points, "trend": verdict, "classes": neediest, "advice": advice}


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


def _neediest(fit: Fit, answers: ScoredRows) -> list[Any]:
    """The classes that are missed most often, if that is more often than the rest."""
    labels, is_found = answers.recalled(fit.task.truth[answers.rows])
    sizes, misses = (np.bincount(labels, w, len(fit.target.classes)) for w in (None, ~is_found))
    usual = misses.sum() / max(1, sizes.sum())
    rates = (misses + 2 * usual) / (sizes + 2)  # so that one miss in one image is not the worst
    ranked = np.argsort(-rates, kind="stable")[:_CLASSES_NAMED]
    return [fit.task.target.classes[place] for place in ranked if rates[place] > 1.2 * usual]


def _advice(verdict: str, points: list[dict], ends: list[float], neediest: list[Any]) -> str:
    fewer, now = points[-2:]
    step = f"going from {fewer['images']:,} to {now['images']:,} in all"
    gain = 100 * (now["accuracy"] - fewer["accuracy"])
    most = f" In validation, it missed {some_of(neediest)} most." * bool(neediest)
    if verdict == "rising":
        return f"More images should help: {step} added {gain:.1f} points of accuracy.{most}"
    if verdict == "level":
        return (
            f"More images like these would add little: {step} added at most "
            f"{max(0, 100 * ends[1]):.1f} points."
        )
    return f"More images may help, but {step} made no clear difference.{most}"
