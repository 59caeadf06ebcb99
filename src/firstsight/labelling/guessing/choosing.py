"""Which photos are most worth labelling: uncertainty herding (Bae et al., 2025).

With k(i, j) the likeness of two photos, u_i how unsure the model is of photo i, and L the labelled
photos, each choice is the photo that most raises

    sum over i of  u_i * max over j in L of k(i, j)

So it stands for many unsure photos, and is unlike what is labelled or already chosen. With no
labels every u is 1, and the choices are typical photos of different kinds.
"""

import numpy as np

from firstsight.utils.arrays import fixed_sample, unit_rows

_KERNEL_WIDTH = 0.3  # in cosine distance
_LEAST_DOUBT = 0.05  # the model may be sure of a class that it has never seen, and wrong
_CANDIDATES, _SCREENED, _LABELLED = 1200, 4000, 2000


def choose(
    Z: np.ndarray, free: np.ndarray, doubt: np.ndarray, labelled: np.ndarray, count: int
) -> np.ndarray:
    """`count` of the `free` rows, the most useful first. `doubt` follows `free`, from 0 to 1."""
    if len(free) <= count:
        return free
    random = np.random.default_rng(len(labelled))
    kept = _some_of_each(doubt, random, max(_SCREENED, 4 * count))
    free = free[kept]
    weights = (doubt[kept] + _LEAST_DOUBT).astype(np.float32)
    directions = unit_rows(Z[free])
    covered = np.zeros(len(free), np.float32)
    if len(labelled):
        known = unit_rows(Z[labelled[fixed_sample(len(labelled), _LABELLED)]])
        covered = _likeness((directions @ known.T).max(axis=1))
    kept = _some_of_each(weights * (1 - covered), random, max(_CANDIDATES, 2 * count))
    free, weights, covered = free[kept], weights[kept], covered[kept]

    likeness = _likeness(directions[kept] @ directions[kept].T)
    chosen, scratch = list[int](), np.empty_like(likeness)
    for _ in range(count):
        gains = np.maximum(likeness, covered, out=scratch) @ weights
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return free[chosen]


def margin_doubt(probabilities: np.ndarray) -> np.ndarray:
    """One less the lead of the likeliest class over the next."""
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return 1 - (first - second)


def _likeness(cosines: np.ndarray) -> np.ndarray:
    return np.exp((cosines - 1) / _KERNEL_WIDTH)


def _some_of_each(worth: np.ndarray, random: np.random.Generator, count: int) -> np.ndarray:
    """Up to `count` places: half by their worth, and half at random."""
    order = random.permutation(len(worth))
    order = order[np.argsort(-worth[order], kind="stable")]
    best, rest = order[: count // 2], order[count // 2 :]
    return np.concatenate([best, random.permutation(rest)[: count // 2]])
