"""Each class's share of a pile, from a model's answers and a labelled sample of it.

Related images count once, as the labelling page draws its sample. Counting a model's answers is
biased by its mistakes. Prediction-powered inference (PPI++, Angelopoulos et al., 2023) measures
the bias on the sample. With y 1 for the class and 0 otherwise, and f the model's probability,

    share = mean of y in the sample + λ (mean of f in the pile − mean of f in the sample)

λ is the slope of y on f, so a useless model leaves the sample's own estimate. The sample's means
weigh each group by the inverse of its chance of being drawn.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from firstsight.record import Share
from firstsight.targets.answers import Truth

_PRIOR_IMAGES = 0.5  # pulls λ to 1 where f hardly varies in the sample, as for a rare class


@dataclass(frozen=True)
class PartlyLabelled:
    """Each array has a row for each image, and the first two a column for each class or tag."""

    probabilities: np.ndarray  # from a model that did not learn from the image
    truth: Truth  # 1 or 0
    groups: np.ndarray
    is_sample: np.ndarray
    is_counted: np.ndarray  # whether it had its label before the sample was drawn
    is_drawn_by_image: bool = False  # and so a large group was likelier to be drawn


def pile_shares(pile: PartlyLabelled, sum_to_one: bool) -> list[Share]:
    """With no sample, unlabelled images count by their probabilities, and there is no interval."""
    is_labelled = pile.truth.is_known.any(axis=1)
    order = np.lexsort((~is_labelled, ~pile.is_sample))
    _, first, sizes = np.unique(pile.groups[order], return_index=True, return_counts=True)
    rows = order[first]  # one for each group, and a labelled one if it has any
    f, truth = pile.probabilities[rows].astype(float), pile.truth[rows]
    is_sample, is_open = pile.is_sample[rows], ~pile.is_counted[rows] | pile.is_sample[rows]
    # The labelled groups are certain, and only the others can be of any class.
    least = truth.values.sum(axis=0)
    most = least + (~truth.is_known).sum(axis=0)
    counts = np.where(truth.is_known, truth.values, f).sum(axis=0)
    if not is_sample.any():
        return [Share(count / len(rows), None) for count in counts.tolist()]

    chances = np.full(len(rows), is_sample.sum() / is_open.sum())
    if pile.is_drawn_by_image:
        chances = 1 - (1 - pile.is_sample.sum() / sizes[is_open].sum()) ** sizes
    below, above = counts - least, most - counts
    for column in np.flatnonzero((truth.is_known & is_sample[:, None]).any(axis=0)):
        y, is_known = truth.values[:, column], truth.is_known[:, column]
        drawn, in_frame = is_sample & is_known, is_open | ~is_known
        found = _estimate(y[drawn], f[drawn, column], chances[drawn], f[in_frame, column].mean())
        counts[column], below[column], above[column] = in_frame.sum() * np.array(found)
        counts[column] += y[~in_frame].sum()

    counts = counts.clip(least, most)
    low, high = np.maximum(counts - below, least), np.minimum(counts + above, most)
    if sum_to_one:
        extra = counts - least + 1e-9
        counts = least + extra * (len(rows) - least.sum()) / extra.sum()
    ends = np.column_stack([np.minimum(low, counts), np.maximum(high, counts)]) / len(rows)
    return list(map(Share, (counts / len(rows)).tolist(), ends.tolist()))


def _estimate(
    y: np.ndarray, f: np.ndarray, chances: np.ndarray, mean_in_pile: float
) -> tuple[float, float, float]:
    """The share, and how far its 95% interval reaches below and above it.

    A rare class has few mistakes in the sample, and none seen is no proof. So half a miss and half
    a false alarm are added (Agresti and Min), and the interval leans the way that the residuals
    are skewed (Johnson, 1978). For a class that is hardly seen, that is upwards.
    """
    weights = 1 / chances
    count = weights.sum() ** 2 / (weights @ weights)  # of equal rows that would tell as much
    weights *= count / weights.sum()
    centred = f - np.average(f, weights=weights)
    slope = (weights @ (centred * y) + _PRIOR_IMAGES) / (weights @ centred**2 + _PRIOR_IMAGES)
    slope = max(0, slope)
    residuals = y - slope * f
    bias = np.average(residuals, weights=weights)
    deviations = weights * (residuals - bias)

    freedom, unseen = max(1, count - 2), 1 - np.average(chances, weights=weights**2)
    t, squares = stdtrit(freedom, 0.975), deviations @ deviations + 1
    half = t * np.sqrt(max(0, unseen) * squares / freedom / count)
    cubes = (deviations**3).sum() + 1 / (1 + weights @ y)
    lean = unseen * cubes / squares * (2 * t**2 + 1) / (6 * count)
    return bias + slope * mean_in_pile, half - lean, half + lean
