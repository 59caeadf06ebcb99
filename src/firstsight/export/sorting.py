"""Copying photos into a folder for each class. Nothing is ever moved or overwritten."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from firstsight.errors import FirstsightError
from firstsight.utils.files import check_writable

UNSURE = "unsure"
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$')


class Sorter:
    def __init__(self, root: Path, classes: list[Any]) -> None:
        check_writable(root)
        self._folders: dict[Any, Path] = {}
        taken = set()  # folded, for disks that ignore letter case
        for label in [*classes, None]:
            safe = UNSURE if label is None else _UNSAFE.sub("_", str(label))[:60] or "_"
            name = next(name for name in _numbered(safe) if name.casefold() not in taken)
            taken.add(name.casefold())
            self._folders[label] = root / name

    def copy(self, photo: Path, label: Any) -> Path:
        """Where the photo now is. A name in use gets a number, unless it holds this very photo."""
        targets = (self._folders[label] / (stem + photo.suffix) for stem in _numbered(photo.stem))
        try:
            self._folders[label].mkdir(parents=True, exist_ok=True)
            return next(
                target for target in targets if _holds(target, photo) or _claim(target, photo)
            )
        except OSError as error:
            raise FirstsightError(
                f"Cannot copy {photo} to {self._folders[label]}: {error.strerror}."
            ) from error


def _holds(target: Path, photo: Path) -> bool:
    return target.is_file() and filecmp.cmp(target, photo, shallow=False)


def _claim(target: Path, photo: Path) -> bool:
    try:
        os.close(os.open(target, os.O_CREAT | os.O_EXCL, 0o666))
    except FileExistsError:
        return False
    try:
        shutil.copy2(photo, target)
    except BaseException:
        target.unlink()
        raise
    return True


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name} ({number})" for number in count(2))
