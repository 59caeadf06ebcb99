"""Copying photos into a folder for each class. Nothing is ever moved or overwritten."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

from pathvalidate import sanitize_filename

from firstsight.errors import FirstsightError, damage_in
from firstsight.utils.files import check_writable, write_new

UNSURE = "unsure"


class Sorter:
    def __init__(self, root: Path, classes: list[Any]) -> None:
        check_writable(root)
        self._names = FreeNames()
        self._folders: dict[Any, Path] = {}
        taken = set()  # folded, for disks that ignore letter case
        for label in [*classes, None]:
            text = UNSURE if label is None else re.sub(r"^\.|[. ]$", "_", str(label)[:60])
            safe = sanitize_filename(text, "_") or "_"
            name = next(name for name in _numbered(safe) if name.casefold() not in taken)
            taken.add(name.casefold())
            self._folders[label] = root / name

    def copy(self, photo: Path, label: Any) -> Path:
        """Where the photo now is."""
        with damage_in(photo, "a photo"):
            content = photo.read_bytes()
        target = self._names.write(self._folders[label] / photo.name, content)
        with suppress(OSError):  # some disks keep no times or modes
            shutil.copystat(photo, target)
        return target


class FreeNames:
    """Writes files whole, and never over another. A name in use gets a number."""

    def __init__(self) -> None:
        self._untried: dict[Path, Iterator[str]] = {}
        self._holding: dict[tuple[Path, bytes], Path] = {}

    def write(self, wanted: Path, content: bytes) -> Path:
        """Where the content now is. One of the names may hold it already."""
        key = wanted, sha256(content).digest()
        stems = self._untried.setdefault(wanted, _numbered(wanted.stem))
        try:
            wanted.parent.mkdir(parents=True, exist_ok=True)
            while key not in self._holding:
                target = wanted.with_name(next(stems) + wanted.suffix)
                if write_new(target, content):
                    self._holding[key] = target
                elif target.is_file():
                    self._holding[wanted, sha256(target.read_bytes()).digest()] = target
        except OSError as error:
            raise FirstsightError(f"Cannot write in {wanted.parent}: {error.strerror}.") from error
        return self._holding[key]


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name} ({number})" for number in count(2))
