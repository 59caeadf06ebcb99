"""Scoring a detector's maps by the masks in ground_truth/, as MVTec AD lays them out."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from firstsight.data.decoding.decode import decode
from firstsight.data.folders.masks import photo_stem
from firstsight.data.samples import file_of
from firstsight.errors import UnreadableImage
from firstsight.features.cache import Cache
from firstsight.images.image_set import ImageSet
from firstsight.model.model import Model
from firstsight.record import MapHits

_FOLDER = "ground_truth"


def map_hits(model: Model, images: ImageSet, defects: np.ndarray) -> MapHits | None:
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
    with Cache() as features:
        for photo in filter(None, (file_of(images.items[row]) for row in defects)):
            if path := masks_for(photo.parent).get(photo.stem):
                with suppress(UnreadableImage):
                    mask = np.asarray(decode(path).convert("L"))
                    if len(marked := np.argwhere(mask > mask.max() / 2)):
                        heat = model.heatmap(photo, None, features)
                        patch = np.divide(mask.shape, heat.shape)
                        hottest = np.add(np.unravel_index(heat.argmax(), heat.shape), 0.5) * patch
                        hits.append((np.abs(marked + 0.5 - hottest) <= patch).all(axis=1).any())
    return MapHits(len(hits), float(np.mean(hits))) if hits else None
