"""What the next 100 labels would add to the accuracy, and so when to stop.

The blind sample is too small to show a gain of a point. So the quick model is compared, on the
whole pile, with the one that the earlier half of the labels gave. Where they disagree, the
calibrated probabilities say how much likelier the new answer is to be right:

    gain of the last doubling = mean over photos of  p(new answer) − p(old answer)

Errors fall about as a power of the number of labels n, which carries that on to n + 100.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from firstsight.labelling.guessing.guesses import Guesses
from firstsight.utils.arrays import fixed_sample

MORE_LABELS = 100
_POWER = 0.2
_SMALL_GAIN, _WORTH_RESUMING = 0.01, 0.015  # apart, so that noise does not flip the advice
_FEWEST_LABELS, _FEWEST_LEARNED, _FEWEST_IN_CLASS, _MOST_PHOTOS = 100, 40, 5, 4000


@dataclass(frozen=True)
class Advice:
    gain: float
    is_enough: bool
    rare: list[str]  # classes with too few labels for the accuracy to speak for them


def labels_before_advice(learned: int, tested: int) -> int:
    """How many more it takes. Test labels count too, as a person counts them."""
    return max(0, _FEWEST_LABELS - learned - tested, _FEWEST_LEARNED - learned)


def advise(guesses: Guesses, earlier: Advice | None, tested: int = 0) -> Advice | None:
    """None while the labels are too few to tell."""
    model, count = guesses.model, len(guesses.rows)
    if labels_before_advice(count, tested) or not model or not model.half:
        return None
    ready = np.flatnonzero(guesses.features.is_ready)
    Z = guesses.features.Z[ready[fixed_sample(len(ready), _MOST_PHOTOS)]]
    chances = softmax(model.logits(Z), axis=1)
    old = model.half.logits(Z).argmax(axis=1)
    doubling = np.mean(chances.max(axis=1) - chances[np.arange(len(Z)), old])
    gain = float(doubling * (1 - (count / (count + MORE_LABELS)) ** _POWER) / (2**_POWER - 1))
    sizes = np.bincount(guesses.labels, minlength=len(guesses.classes))
    rare = [
        name for name, size in zip(guesses.classes, sizes, strict=True) if size < _FEWEST_IN_CLASS
    ]
    limit = _WORTH_RESUMING if earlier and earlier.is_enough else _SMALL_GAIN
    return Advice(gain, gain < limit, rare)
