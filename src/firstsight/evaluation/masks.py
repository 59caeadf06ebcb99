"""Scoring a detector's maps by the masks in ground_truth/, as MVTec AD lays them out."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.decoding.decode import decode
from firstsight.data.folders.masks import photo_stem
from firstsight.errors import UnreadableImage
from firstsight.labelled import LabelledImages
from firstsight.model.detection.detector import Detector

_FOLDER = "ground_truth"


def map_hits(model: Detector, data: LabelledImages, rows: np.ndarray) -> dict[str, Any] | None:
    """How often the hottest point is on the mask, or within a patch of it. None without masks."""

    @cache
    def masks_for(folder: Path) -> dict[str, Path]:
        places = (above / _FOLDER / folder.name for above in folder.absolute().parents[:2])
        return {
            photo_stem(path.name): path
            for place in places
            if place.is_dir()
            for path in place.iterdir()
        }

    hits = []
    for row in rows[model.target.encode(data.labels.values[rows]) == 1]:
        photo = data.images.items[row]
        if isinstance(photo, Path) and (path := masks_for(photo.parent).get(photo.stem)):
            with suppress(UnreadableImage):
                mask = np.asarray(decode(path).convert("L"))
                found = data.images.features(model.extractor)[row]
                centre, reach = found[1:3] * mask.shape, found[3:5] * mask.shape
                marked = np.argwhere(mask > mask.max() / 2)
                hits += [bool((np.abs(marked + 0.5 - centre) <= reach).all(axis=1).any())] * bool(
                    len(marked)
                )
    return {"count": len(hits), "hits": float(np.mean(hits))} if hits else None
