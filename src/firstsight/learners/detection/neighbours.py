"""Which good images may not vouch for each other, when each is scored as if it were new.

Good images are seldom independent: one part may give several, and the light drifts. An image that
is scored against its neighbours looks more usual than a new one will, and the threshold is too low.
"""

import re
from dataclasses import dataclass

import numpy as np

from firstsight.utils.arrays import fixed_sample

_LONGEST_RUN = 16
_UNRELATED = 0.8  # of the usual squared distance between two images' mean patches
_LOOK_ALIKE = 0.4  # of the usual squared distance to the first image past a run


@dataclass(frozen=True)
class Neighbours:
    groups: np.ndarray
    ranks: np.ndarray  # in the order of the names, in which cameras count up
    run: int  # how many images to each side, in that order, are alike
    looks: np.ndarray  # each image's mean patch
    alike_within: float
    is_reviewed: np.ndarray  # it was added so that its like would pass, and they may vouch for it

    @classmethod
    def of(
        cls, names: np.ndarray, groups: np.ndarray, looks: np.ndarray, is_reviewed: np.ndarray
    ) -> "Neighbours":
        order = np.array(sorted(range(len(names)), key=lambda row: _naturally(names[row])))
        looks, longest = looks.copy(), min(_LONGEST_RUN, len(names) // 3)
        for is_one in filter(np.any, (is_reviewed, ~is_reviewed)):
            looks[is_one] -= looks[is_one].mean(axis=0)
        distances = np.sort(_distances(looks[fixed_sample(len(looks), 200)], looks), axis=1)
        usual, in_order = np.median(distances[:, 1:]), looks[order]

        def are_alike(lag: int) -> bool:
            steps = np.square(in_order[lag:] - in_order[:-lag]).sum(axis=1)
            return bool(np.median(steps) < _UNRELATED * usual)

        last_alike = next((lag for lag in range(longest) if not are_alike(lag + 1)), longest)
        # At the lag where half of the pairs have parted, the longest runs are twice as long.
        run = min(longest, 2 * last_alike)
        alike_within = _LOOK_ALIKE * float(np.median(distances[:, longest]))
        return cls(groups, np.argsort(order), run, looks, alike_within, is_reviewed)

    def of_image(self, image: int) -> np.ndarray:
        """For each image, whether it is this one or a neighbour."""
        is_own = self.groups == self.groups[image]
        if self.is_reviewed[image]:
            return is_own
        is_near = is_own | (np.abs(self.ranks - self.ranks[image]) <= self.run)
        is_near |= _distances(self.looks[[image]], self.looks)[0] < self.alike_within
        return is_near if is_near.mean() < 0.75 else is_own

    def runs(self) -> np.ndarray:
        """A number for each image. Those that share one count as one, in setting the threshold."""
        first = np.full(self.groups.max() + 1, len(self.ranks))
        np.minimum.at(first, self.groups, self.ranks)
        return first[self.groups] // max(1, self.run // 4)


def _distances(some: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    lengths = np.square(some).sum(axis=1)[:, None] + np.square(everyone).sum(axis=1)
    return lengths - 2 * some @ everyone.T


def _naturally(name: str) -> str:
    """So that frame 9 comes before frame 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
