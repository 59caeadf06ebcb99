"""How strongly to tune. A weak frozen model gets higher learning rates and more noise.

Where it is strong, as on everyday objects, small steps on most of each image do best: stochastic
depth at 0.1 alone halves such a model's accuracy. Where it is weak, as on small defects, large
steps and that noise are what lets it learn.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from firstsight.targets.answers import Answers
from firstsight.targets.objectives import Objective

_GENTLE_UP_TO, _BOLD_FROM = 0.25, 0.55  # the frozen model's log loss, as a share of a blind guess's
_WHOLE_IMAGES_SEEN, _FEWEST_EPOCHS, _MOST_EPOCHS = 1700, 2, 8
_FEWEST_PATCHES = 24
_STEP_WORK = 5.0  # a step through the tuned blocks in floats, against the whole in 8 bits


@dataclass(frozen=True)
class Recipe:
    step: float  # Adam's largest, as a share of the size of a matrix's entries
    stochastic_depth: float
    share_seen: float  # of an image's patches, in a step. Validation sees them all.

    @classmethod
    def after(cls, frozen: Answers, objective: Objective) -> Self:
        """From the frozen model's answers on held-out rows."""
        constant = np.tile(frozen.outputs.mean(axis=0), (len(frozen.rows), 1))
        loss = objective.calibrate(frozen.outputs, frozen.truth)[1]
        weakness = loss / max(objective.calibrate(constant, frozen.truth)[1], 1e-9)

        def between(gentle: float, bold: float) -> float:
            return float(np.interp(weakness, [_GENTLE_UP_TO, _BOLD_FROM], [gentle, bold]))

        return cls(between(2e-3, 1e-2), between(0.01, 0.1), between(0.65, 0.35))

    def patches_seen(self, patches: int) -> int:
        return max(round(self.share_seen * patches), min(patches, _FEWEST_PATCHES))

    def epochs(self, images: int) -> int:
        count = round(_WHOLE_IMAGES_SEEN / (self.share_seen * images))
        return int(np.clip(count, _FEWEST_EPOCHS, _MOST_EPOCHS))

    def work(self, images: int, patches: int, device: str) -> float:
        """Of the whole tuning, in passes of one image through the 8-bit backbone."""
        seen = self.epochs(images) * images * (self.patches_seen(patches) / patches + 0.1)
        return 2.5 * images + (_STEP_WORK * seen if device == "cpu" else 0)
