"""Each class's share of the pile, from the blind sample and the guesses for the rest."""

from typing import Any

import numpy as np

from firstsight.evaluation.shares import PartlyLabelled, pile_shares
from firstsight.labelling.guessing.guesses import Guesses
from firstsight.labelling.measuring.standing import Standing
from firstsight.targets.answers import Truth

_FEWEST_BLIND = 20


def class_shares(guesses: Guesses, now: Standing, labels: np.ndarray) -> dict[str, Any] | None:
    """`labels` has each photo's place among the classes, or -1. Every feature must have come.

    The sample draws groups of near copies, so each group counts once. It is not drawn from photos
    that came with labels, and those are simply counted. Until there are guesses, every class is
    as likely as another, and the sample alone gives the shares.
    """
    ready = np.flatnonzero(guesses.features.is_ready)
    sample = len(np.unique(now.groups[ready[now.is_blind[ready] & ~now.is_inherited[ready]]]))
    if sample < _FEWEST_BLIND:
        return None
    is_class = labels[ready, None] == np.arange(len(guesses.classes))
    is_known = np.broadcast_to(labels[ready, None] >= 0, is_class.shape)
    pile = PartlyLabelled(
        guesses.unseen_probabilities(ready),
        Truth(is_class.astype(np.int8), is_known),
        now.groups[ready],
        is_sample=now.is_blind[ready] & ~now.is_inherited[ready],
        is_counted=now.is_inherited[ready],
    )
    shares = zip(guesses.classes, pile_shares(pile, sum_to_one=True), strict=True)
    return {
        "classes": [{"name": name} | vars(share) for name, share in shares],
        "sample": sample,
        "has_near_copies": len(np.unique(now.groups[ready])) < len(ready),
    }
