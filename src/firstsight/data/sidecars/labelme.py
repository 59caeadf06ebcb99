"""LabelMe's JSON, which AnyLabeling writes too."""

import json

from firstsight.data.sidecars.sidecar import Annotation, SidecarFormat
from firstsight.data.tables.columns import read_text

_IGNORE = "__ignore__"
_NO_CLASSES = _IGNORE, "_background_"


class LabelMe(SidecarFormat):
    title, suffix = "LabelMe's", ".json"

    def read(self, name: str) -> Annotation:
        content = json.loads(read_text(self.root / name))
        shapes = [shape["label"] for shape in content["shapes"]]
        flags = [flag for flag, is_set in (content.get("flags") or {}).items() if is_set]
        shapes = [label for label in shapes if label not in _NO_CLASSES]
        return Annotation(shapes, flags, _IGNORE in flags)
