"""Scoring a detector's maps by the masks in ground_truth/, as MVTec AD lays them out."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.decoding.decode import decode
from firstsight.data.folders.masks import photo_stem
from firstsight.errors import UnreadableImage

_FOLDER = "ground_truth"


def map_hits(defects: Sequence[Any], scores: np.ndarray) -> dict[str, Any] | None:
    """How often the hottest point is on the mask, or within a patch of it. None without masks.

    `scores` are what `PatchScores` gives for the `defects`.
    """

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
    for photo, found in zip(defects, scores, strict=True):
        if isinstance(photo, Path) and (path := masks_for(photo.parent).get(photo.stem)):
            with suppress(UnreadableImage):
                mask = np.asarray(decode(path).convert("L"))
                centre, reach = found[1:3] * mask.shape, found[3:5] * mask.shape
                if len(marked := np.argwhere(mask > mask.max() / 2)):
                    hits.append((np.abs(marked + 0.5 - centre) <= reach).all(axis=1).any())
    return {"count": len(hits), "hits": float(np.mean(hits))} if hits else None
