"""How boldly to tune. The less that the frozen features know of the labels, the less is at stake.

Where they know much, as of everyday objects, small steps on most of each image do best. Stochastic
depth at 0.1 alone halves such a model's accuracy, and the training is spent on winning that back.
Where they know little, as of small defects, large steps and that noise are what lets them learn.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from firstsight.targets.target import Target

_GENTLE_UP_TO, _BOLD_FROM = 0.25, 0.55  # the frozen model's log loss, as a share of a blind guess's
_WHOLE_IMAGES_SEEN, _FEWEST_EPOCHS, _MOST_EPOCHS = 1700, 2, 8
_FEWEST_PATCHES = 24


@dataclass(frozen=True)
class Recipe:
    step: float  # Adam's largest, as a share of the size of a matrix's entries
    stochastic_depth: float
    share_seen: float  # of an image's patches, in a step. Validation sees them all.

    @classmethod
    def after(cls, frozen_logits: np.ndarray, truth: np.ndarray, target: Target) -> Self:
        """From the frozen model's answers on held-out rows."""
        blind = np.tile(frozen_logits.mean(axis=0), (len(truth), 1))
        left, whole = (target.calibrated(logits, truth)[1] for logits in (frozen_logits, blind))

        def between(gentle: float, bold: float) -> float:
            unknown = left / max(whole, 1e-9)
            return float(np.interp(unknown, [_GENTLE_UP_TO, _BOLD_FROM], [gentle, bold]))

        return cls(between(2e-3, 1e-2), between(0.01, 0.1), between(0.65, 0.35))

    def patches_seen(self, patches: int) -> int:
        return max(round(self.share_seen * patches), min(patches, _FEWEST_PATCHES))

    def epochs(self, images: int) -> int:
        count = round(_WHOLE_IMAGES_SEEN / (self.share_seen * images))
        return int(np.clip(count, _FEWEST_EPOCHS, _MOST_EPOCHS))
