"""A detector's folder keeps the images that were added to it, as a shift's folder soon moves."""

import os
import shutil
from contextlib import suppress
from pathlib import Path, PurePath

from firstsight.data.dataset import Items
from firstsight.data.labels import UNUSED
from firstsight.record import ImageRecord, RunRecord
from firstsight.utils.files import replacing


def kept_copy(folder: Path, image: ImageRecord) -> Path:
    return folder / "added" / f"{image.hash}{PurePath(image.path).suffix}"


def keep_added_images(record: RunRecord, items: Items, folder: Path) -> None:
    """As hard links, which take no room, where the disk allows."""
    for image, item in zip(record.images, items, strict=True):
        if image.is_added and image.split != UNUSED and isinstance(item, Path) and item.exists():
            (copy := kept_copy(folder, image)).parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):
                os.link(item, copy)
            if not copy.exists():
                with replacing(copy) as draft:
                    shutil.copyfile(item, draft)
