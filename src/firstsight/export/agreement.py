"""Whether an export answers as its model does, on images that the run held out."""

from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.labels import TEST
from firstsight.features.cache import Cache
from firstsight.features.stream import extract_each, stack_features
from firstsight.model.model import Model
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.progress import tracked

_IMAGES = 200


def agreement(
    model: Model, export: Model, images: list[dict[str, Any]], folder: Path | None
) -> dict[str, Any] | None:
    """`images` are as run.json lists them. None if none is still in the `folder`."""
    images = [image for image in images if image["split"] == TEST] or images
    paths = [folder / image["path"] for image in images if folder]
    paths = [
        path for path in map(paths.__getitem__, fixed_sample(len(paths), _IMAGES)) if path.is_file()
    ]
    found = []
    with Cache() as cache:
        for one in (model, export):
            results = tracked(
                extract_each(paths, one.extractor, cache), "Checking the export", len(paths)
            )
            found.append(stack_features(results, len(paths), lambda *_: None)[:2])
    if not (is_read := (found[0][1] != "") & (found[1][1] != "")).any():
        return None
    pairs = [
        (one.target, one.scores(X[is_read]))
        for one, (X, _) in zip((model, export), found, strict=True)
    ]
    ours, theirs = (target.decide(scores).reshape(len(scores), -1) for target, scores in pairs)
    shifts = np.subtract(*(target.probabilities(scores) for target, scores in pairs))
    return {
        "count": len(ours),
        "same": float((ours == theirs).all(axis=1).mean()),
        "shift": float(np.abs(shifts.mean(axis=0)).max()),
    }
