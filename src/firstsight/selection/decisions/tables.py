"""What each threshold would cost."""

from collections.abc import Collection

import numpy as np

from firstsight.findings import warn
from firstsight.record import ConstantAnswer, Errors, ThresholdRow, ThresholdTable
from firstsight.targets.answers import Answers
from firstsight.targets.classification import Classification

_CLASSES_SHOWN = 3
_ALMOST = 0.98


def threshold_tables(
    target: Classification, held_out: Answers, named: Collection[str]
) -> list[ThresholdTable]:
    """For the `named` classes, or else the weakest. With two classes, one table covers both."""
    places = [target.names.index(name) for name in dict.fromkeys(named)]
    weakest = target.weakest(held_out)[: min(_CLASSES_SHOWN, len(target.classes) - 1)]
    return [_table(target, held_out, place) for place in places or weakest]


def check_worth(tables: list[ThresholdTable]) -> None:
    for table in tables:
        now = next(row for row in table.rows if row.is_current)
        if table.constant.is_always and now.cost >= _ALMOST * table.constant.cost:
            message = (
                f"At these costs the model does no better than answering {table.label} for every "
                "image."
            )
            warn("no-better-than-constant", message, "It needs more images, or better features.")


def _table(target: Classification, held_out: Answers, place: int) -> ThresholdTable:
    """A threshold is the least probability of the class, against its best rival, that names it."""
    positive = target.objective.is_positive(held_out.truth, place)
    has, lacks = positive.values, positive.is_known & ~positive.values
    weights = target.row_weights(held_out.truth)
    neutral = target.neutral_decision(place)
    log_odds = target.margins(held_out.outputs, place) + neutral

    def errors(is_answer: np.ndarray) -> Errors:
        misses, alarms = has & ~is_answer, lacks & is_answer
        cost = target.weights[place] * misses.sum() + weights[alarms].sum()
        return Errors(int(misses.sum()), int(alarms.sum()), cost / max(1, positive.is_known.sum()))

    current = neutral - target.decision[place]
    others = target.limits_to_show(held_out)
    rows = [
        ThresholdRow(
            **vars(errors(log_odds > limit)),
            threshold=target.threshold_at(limit),
            is_current=bool(limit == current),
        )
        for limit in sorted([current, *(t for t in others if abs(t - current) > 2e-3)])
    ]
    always, never = errors(np.ones(len(has), bool)), errors(np.zeros(len(has), bool))
    is_always = bool(always.cost < never.cost)
    constant = ConstantAnswer(**vars(always if is_always else never), is_always=is_always)
    weight = float(target.weights[place])
    return ThresholdTable(
        target.classes[place], int(has.sum()), int(lacks.sum()), weight, rows, constant
    )
