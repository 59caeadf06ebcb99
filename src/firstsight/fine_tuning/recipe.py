"""How long to tune, and on how much of each image.

Where the frozen model is strong, as on everyday objects, a step should see most of an image. Where
it is weak, as on small defects, more steps on fewer patches do better in the same time.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from firstsight.targets.answers import Answers
from firstsight.targets.objectives import Objective

_STRONG_UP_TO, _WEAK_FROM = 0.25, 0.55
_WHOLE_IMAGES_SEEN, _FEWEST_EPOCHS, _MOST_EPOCHS = 1700, 2, 8
_FEWEST_PATCHES = 24
# In passes of an image through the whole 8-bit backbone: its frozen blocks in an epoch, a step in
# floats, and the starting head with the last features.
_FROZEN_WORK, _STEP_WORK, _OTHER_WORK = 0.4, 3.0, 3.0
_SECONDS_A_PASS, _USUAL_PATCHES = 0.022, 256  # of DINOv2-small, on two cores with VNNI


def weakness_of(frozen: Answers, objective: Objective) -> float:
    """The frozen model's loss on held-out rows, as a share of a blind guess's."""
    constant = np.tile(frozen.outputs.mean(axis=0), (len(frozen.rows), 1))
    loss = objective.calibrate(frozen.outputs, frozen.truth)[1]
    return loss / max(objective.calibrate(constant, frozen.truth)[1], 1e-9)


@dataclass(frozen=True)
class Recipe:
    share_seen: float  # of an image's patches, in a step. Validation sees them all.
    step: float = 2e-3  # Adam's largest, as a share of the size of a matrix's entries
    stochastic_depth: float = 0.02

    @classmethod
    def after(cls, weakness: float) -> Self:
        return cls(float(np.interp(weakness, [_STRONG_UP_TO, _WEAK_FROM], [0.65, 0.35])))

    def patches_seen(self, patches: int) -> int:
        return max(round(self.share_seen * patches), min(patches, _FEWEST_PATCHES))

    def epochs(self, images: int) -> tuple[range, range]:
        """The numbers of the trial's, and of the refit's."""
        count = round(_WHOLE_IMAGES_SEEN / (self.share_seen * images))
        count = int(np.clip(count, _FEWEST_EPOCHS, _MOST_EPOCHS))
        return range(1, count // 2 + 1), range(count // 2 + 1, count + 1)

    def work(self, images: int, patches: int, device: str) -> float:
        """Of the whole tuning, in passes of one image through the 8-bit backbone."""
        step = _STEP_WORK * self.patches_seen(patches) / patches if device == "cpu" else 0
        return images * (_OTHER_WORK + self.epochs(images)[1][-1] * (_FROZEN_WORK + step))


def seconds_on_two_cores(images: int) -> float:
    """Roughly, with no backbone to time. Every recipe takes about as long as the middle one."""
    return _SECONDS_A_PASS * Recipe(share_seen=0.5).work(images, _USUAL_PATCHES, "cpu")
