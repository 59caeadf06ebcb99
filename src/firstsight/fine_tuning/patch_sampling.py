"""Which of an image's patches a training step sees.

Leaving some out saves their time, and regularises as dropout does. An even draw would often lose
the one patch with the defect, so a patch is drawn more often the fewer are like it.
"""

import numpy as np

from firstsight.utils.arrays import unit_rows

_SHARPNESS = 5  # how fast two patches stop counting as alike, as their cosine falls


def rarity(patches: np.ndarray) -> np.ndarray:
    """For each token, the inverse of how many of the image's are like it."""
    units = unit_rows(patches)
    return 1 / np.exp(_SHARPNESS * (units @ units.T - 1)).sum(axis=1)


def draw(rarities: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """The places of the first `count` patches in a race, in which each one's rate is its rarity."""
    times = random.exponential(size=len(rarities)) / rarities
    return np.resize(np.argsort(times), count)  # a very thin image may have too few
