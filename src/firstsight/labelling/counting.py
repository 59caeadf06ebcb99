"""Each class's share of the pile, from the blind sample and the guesses for the rest."""

from typing import Any

import numpy as np

from firstsight.labelling.guesses import Guesses
from firstsight.labelling.standing import Standing
from firstsight.utils.shares import class_shares

_FEWEST_BLIND = 20


def pile_shares(guesses: Guesses, now: Standing, labels: np.ndarray) -> dict[str, Any] | None:
    """`labels` has each photo's place among the classes, or -1. Every feature must have come.

    The sample draws groups of near copies, so each group counts once. It is not drawn from photos
    that came with labels, and those are simply counted.
    """
    ready = np.flatnonzero(guesses.features.is_ready)
    ready = ready[np.lexsort((~now.is_labelled[ready], ~now.is_blind[ready]))]
    rows = ready[np.unique(now.groups[ready], return_index=True)[1]]
    given, rest = rows[now.is_inherited[rows]], rows[~now.is_inherited[rows]]
    sample = np.flatnonzero(now.is_blind[rest])
    classes = len(guesses.classes)
    if len(sample) < _FEWEST_BLIND or not guesses.exist:
        return None
    found = class_shares(guesses.unseen_probabilities(rest), sample, labels[rest[sample]], True)
    counts = len(rest) * np.array([[one["share"], *one["interval"]] for one in found])
    counts += np.bincount(labels[given], minlength=classes)[:, None]

    # No estimate may contradict the labels, and with the last of them it is exact.
    known = labels[rows][labels[rows] >= 0]
    least = np.bincount(known, minlength=classes)[:, None]
    shares = counts.clip(least, least + len(rows) - len(known)) / len(rows)
    return {
        "classes": [
            {"name": name, "share": share, "interval": ends}
            for name, (share, *ends) in zip(guesses.classes, shares.tolist(), strict=True)
        ],
        "sample": len(sample),
        "has_near_copies": len(rows) < len(ready),
    }
