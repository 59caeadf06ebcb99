"""What /health tells the upload page, so that it can find files and explain answers."""

from typing import Any

from firstsight.data.files import walk
from firstsight.model.model import Model
from firstsight.server.request_limits import UPLOAD_BYTES
from firstsight.targets.classification import Classification

_FORM_BYTES = 10_000  # that a request takes beside its file


def file_rules() -> dict[str, Any]:
    """A file whose suffix is in none of these lists counts if its content is an image."""
    never = walk.TABLE_SUFFIXES | walk.ARCHIVE_SUFFIXES | walk.NEVER_IMAGES | {".npz"}
    return {
        "suffixes": sorted(walk.IMAGE_SUFFIXES),
        "unsupported": sorted(walk.UNSUPPORTED),
        "not_images": sorted(never),
        "clutter": sorted(walk.CLUTTER),
        "largest_file": UPLOAD_BYTES - _FORM_BYTES,
    }


def model_facts(model: Model) -> dict[str, Any]:
    """The `decision` is added to each class's or tag's logit before the answer is chosen."""
    facts = {"classes": model.classes, "kind": model.target.kind, "model": model.identifier}
    if isinstance(model.target, Classification):
        facts["decision"] = model.target.decision.clip(-100, 100).tolist()  # JSON has no infinity
    return facts
