"""What each threshold would cost, from the held-out logits. Nothing is fitted."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from firstsight.findings import warn
from firstsight.targets.target import Target

_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_CLASSES_SHOWN = 3
_ALMOST = 0.98


@dataclass(frozen=True)
class HeldOut:
    """Rows that were answered by a fit which had not seen them."""

    rows: np.ndarray
    logits: np.ndarray  # calibrated, and without the decision
    truth: np.ndarray
    groups: np.ndarray


def decision_tables(target: Target, held_out: HeldOut, named: Collection[str]) -> list[dict]:
    """For the `named` classes, or else the rarest. Of two classes, one tells all."""
    names = list(map(str, target.classes))
    if not (places := [names.index(name) for name in dict.fromkeys(named)]):
        sizes = [(target.is_named(held_out.truth, n) == 1).sum() for n in range(len(names))]
        rarest = [place for place in np.argsort(sizes, kind="stable").tolist() if sizes[place]]
        places = rarest[: min(_CLASSES_SHOWN, len(names) - 1)]
    return [_table(target, held_out, place) for place in places]


def check_worth(tables: list[dict]) -> None:
    for table in tables:
        now = next(row for row in table["rows"] if row["is_current"])
        constant = table["constant"]
        if constant["is_always"] and now["cost"] >= _ALMOST * constant["cost"]:
            message = (
                f"At these costs the model does no better than answering {table['label']} for "
                "every image."
            )
            warn("no-better-than-constant", message, "It needs more images, or better features.")


def _table(target: Target, held_out: HeldOut, place: int) -> dict[str, Any]:
    """A threshold is the least chance of the class, against its best rival, that names it."""
    ticks = target.is_named(held_out.truth, place)
    weights = target.row_weights(held_out.truth)
    has, lacks, others = ticks == 1, ticks == 0, target.decision.copy()
    rivals = np.delete(others, place).min() * (held_out.truth.ndim == 1)
    current = float(1 / (1 + np.exp(others[place] - rivals)))
    others[place] = rivals
    shortfalls = target.shortfalls(held_out.logits + others, place)

    def outcome(is_answer: np.ndarray) -> dict[str, Any]:
        misses, alarms = has & ~is_answer, lacks & is_answer
        cost = target.weights[place] * misses.sum() + weights[alarms].sum()
        counts = {"misses": int(misses.sum()), "false_alarms": int(alarms.sum())}
        return counts | {"cost": float(cost / max(1, (ticks >= 0).sum()))}

    thresholds = sorted({current, *(t for t in _THRESHOLDS if abs(t - current) > 1e-3 * t)})
    always, never = (outcome(np.full(len(has), answer)) for answer in (True, False))
    is_always = always["cost"] < never["cost"]
    return {
        "label": target.classes[place],
        "count": int(has.sum()),
        "others": int(lacks.sum()),
        "weight": float(target.weights[place]),
        "rows": [
            {"threshold": t, "is_current": t == current}
            | outcome(shortfalls < np.log(max(1 - t, 1e-300) / max(t, 1e-300)))
            for t in thresholds
        ],
        "constant": {"is_always": is_always} | (always if is_always else never),
    }
