"""The kinds of target."""

from collections.abc import Callable

import numpy as np

from firstsight.data.labels import Labels
from firstsight.errors import check_choice
from firstsight.targets.classes import Classes
from firstsight.targets.defects import Defects
from firstsight.targets.grades import Grades
from firstsight.targets.numbers import Numbers
from firstsight.targets.tags import Tags
from firstsight.targets.target import Target
from firstsight.utils.container import Contents

TARGETS: dict[str, type[Target]] = {
    kind.kind: kind for kind in (Classes, Tags, Defects, Numbers, Grades)
}
_FROM_LABELS: dict[str, Callable[[Labels], Target]] = {
    kind.read_as: kind.of for kind in (Classes, Tags, Numbers, Grades)
}


def target_for(labels: Labels, rows: np.ndarray) -> Target:
    """The target that those rows teach."""
    return _FROM_LABELS[labels.read_as](labels.take(rows))


def strata_of(labels: Labels, rows: np.ndarray) -> np.ndarray:
    target = target_for(labels, rows)
    return target.strata(target.encode(labels.values[rows]))


def restored_target(file: Contents) -> Target:
    check_choice("the target", file["target"], TARGETS)
    return TARGETS[file["target"]].restored(file)
