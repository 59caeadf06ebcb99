"""An honest accuracy, from random photos that are labelled with no guess shown.

Chosen photos are the hard ones, and a guess sways whoever confirms it. So a share of the pile is
held in reserve by its hashes, which makes the same photos each time. They are neither chosen nor
guessed at, and their relatives wait with them.
"""

from typing import Any

import numpy as np

from firstsight.labelling.guessing.guesses import Guesses
from firstsight.utils.statistics import interval

USUAL_SIZE, BATCH = 100, 20
_RESERVE_SHARE, _RESERVE_SIZE = 0.2, 400
_FEWEST_PHOTOS, _LABELS_BEFORE = 50, 40


def lots(hashes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each photo a number from 0 to 1, as good as random, that its group shares.

    One part of the hashes picks a group's member, and another gives the number, so that a large
    group is no likelier to draw a low one.
    """
    digests = bytes.fromhex("".join(digest or "f" * 32 for digest in hashes))
    picks, numbers = np.frombuffer(digests, ">u8").reshape(-1, 2).T
    order = np.argsort(picks, kind="stable")
    _, first, member_of = np.unique(groups[order], return_index=True, return_inverse=True)
    result = np.empty(len(order))
    result[order] = numbers[order][first][member_of] / 2.0**64
    return result


def reserve_share(to_label: int, inherited: int) -> float:
    """None where most photos came with labels: `train` makes a better test set from those."""
    if to_label < max(_FEWEST_PHOTOS, inherited / 4):
        return 0.0
    return min(_RESERVE_SHARE, _RESERVE_SIZE / to_label)


def is_due(tested: int, trained: int) -> bool:
    """The sample grows with the other labels, at about one to four."""
    return trained >= _LABELS_BEFORE and tested + BATCH <= min(USUAL_SIZE, BATCH + trained / 4)


def estimate(
    guesses: Guesses, rows: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> dict[str, Any] | None:
    """The accuracy on those test rows."""
    if not len(rows) or not guesses.exist:
        return None
    right = guesses.probabilities(rows).argmax(axis=1) == labels
    return {
        "accuracy": float(right.mean()),
        "interval": interval(right, groups[rows]),
        "count": len(rows),
    }
