"""A detector's folder keeps the images that were added to it, as a shift's folder soon moves."""

import shutil
from pathlib import Path, PurePath

from firstsight.data.dataset import Items
from firstsight.data.labels import UNUSED
from firstsight.record import ImageRecord, RunRecord
from firstsight.utils.files import replacing


def kept_copy(folder: Path, image: ImageRecord) -> Path:
    return folder / "added" / f"{image.hash}{PurePath(image.path).suffix}"


def keep_added_images(record: RunRecord, items: Items, folder: Path) -> None:
    """Not as hard links, which would change when a camera writes over the original."""
    for image, item in zip(record.images, items, strict=True):
        if image.is_added and image.split != UNUSED and isinstance(item, Path) and item.exists():
            copy = kept_copy(folder, image)
            if not copy.exists():
                with replacing(copy) as draft:
                    shutil.copyfile(item, draft)
