"""The kinds of target, by their names in the model file."""

from typing import Any

from firstsight.data.tags import are_tags
from firstsight.linear.weights import ClassWeight
from firstsight.targets.classes import Classes
from firstsight.targets.defects import Defects
from firstsight.targets.tags import Tags
from firstsight.targets.target import Target

TARGETS: dict[str, type[Target]] = {kind.kind: kind for kind in (Classes, Tags, Defects)}


def target_for(values: Any, weights: ClassWeight = None) -> Target:
    """For these training labels."""
    return Tags.of(values, weights) if are_tags(values) else Classes.of(values, weights)
