"""One answer for a subject, such as a plant or a patient, from those for its images."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from firstsight.targets.answers import Answers
from firstsight.targets.calibration import Calibration
from firstsight.targets.target import Target
from firstsight.utils.container import FLOATS, Contents

_MOST_MIXED = 0.05  # of the groups, whose images may differ in label by a slip


@dataclass(frozen=True)
class Subjects:
    """Several images say more than one, so subjects have their own calibration and decision."""

    calibration: Calibration
    target: Target

    @classmethod
    def as_images(cls, target: Target) -> Self:
        """For a model that was trained without subjects."""
        return cls(Calibration.none(target.objective.width), target)

    def outputs(self, of_images: np.ndarray) -> np.ndarray:
        return self.calibration(self.target.pooled(of_images)[None])[0]

    def answers(self, of_images: Answers, members: list[np.ndarray]) -> Answers:
        """A subject stands at its first image's row. `members` are places among the answers."""
        firsts = of_images.take(np.array([places[0] for places in members]))
        pooled = [self.target.pooled(of_images.outputs[places]) for places in members]
        outputs = self.calibration(np.array(pooled))
        return self.target.answer(firsts.rows, outputs, firsts.truth, firsts.groups)

    def stored(self) -> dict[str, Any]:
        width = len(self.calibration.offsets)
        own = {
            "slopes": np.full(width, self.calibration.slopes),
            "offsets": self.calibration.offsets,
        }
        return {f"subjects.{name}": part for name, part in (own | self.target.stored()).items()}

    @classmethod
    def restored(cls, file: Contents, target: Target) -> Self | None:
        if not (own := file.under("subjects.")):
            return None
        parts = (own.array(name, FLOATS, target.objective.width) for name in ("slopes", "offsets"))
        return cls(Calibration(*parts), target.restored(own))


def members_of_subjects(given: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The places of each given group's images, if a group has one label. Else there are none."""
    members: dict[object, list[int]] = {}
    for place, group in enumerate(given.tolist()):
        members.setdefault((place,) if group is None else group, []).append(place)
    several = sum(len(places) > 1 for places in members.values())
    subjects = [np.array(places) for places in members.values() if len(set(labels[places])) == 1]
    return subjects if several and len(members) - len(subjects) <= _MOST_MIXED * several else []
