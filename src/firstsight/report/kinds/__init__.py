"""What is said and shown for each kind of target. `kind.py` is the interface."""

from firstsight.report.kinds.classes import ClassesKind
from firstsight.report.kinds.defects import DefectsKind
from firstsight.report.kinds.grades import GradesKind
from firstsight.report.kinds.kind import Kind
from firstsight.report.kinds.numbers import NumbersKind
from firstsight.report.kinds.tags import TagsKind

KINDS: dict[str, Kind] = {
    "classes": ClassesKind(),
    "tags": TagsKind(),
    "defects": DefectsKind(),
    "numbers": NumbersKind(),
    "grades": GradesKind(),
}
