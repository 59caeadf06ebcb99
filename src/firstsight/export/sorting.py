"""Copying photos into a folder for each class. Nothing is ever moved or overwritten."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from typing import Any

from pathvalidate import sanitize_filename

from firstsight.data.decoding.opening import read_file
from firstsight.data.folders.sorted_by_model import note_as_answer
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.model.predictions import Answered
from firstsight.utils.files import check_writable, sweep_drafts, write_new

UNSURE = "unsure"
NO_TAGS = ()
_NAME_BYTES = 255


class Sorter:
    def __init__(self, root: Path, classes: list[Any]) -> None:
        check_writable(root)
        self._names = FreeNames()
        self._folders: dict[Any, Path] = {}
        taken = set()  # folded, for disks that ignore letter case
        for label in [*classes, None, NO_TAGS]:
            text = {None: UNSURE, NO_TAGS: "no tags"}.get(label, str(label)[:60])
            text = re.sub(r"^\.|[. ]$", "_", text)
            safe = sanitize_filename(text, "_") or "_"
            name = next(name for name in _numbered(safe) if name.casefold() not in taken)
            taken.add(name.casefold())
            self._folders[label] = root / name

    def copy(self, photo: Path, content: bytes, label: Any) -> Path:
        """Where the photo now is."""
        target = self._names.write(self._folders[label] / photo.name, content)
        with suppress(OSError):  # some disks keep no times or modes
            shutil.copystat(photo, target)
        note_as_answer(target, is_declined=label is None)
        return target


class FreeNames:
    """Writes files whole, and never over another. A name in use gets a number."""

    def __init__(self) -> None:
        self._untried: dict[Path, Iterator[str]] = {}
        self._folders: set[Path] = set()
        self._holding: dict[tuple[Path, bytes], Path] = {}

    def write(self, wanted: Path, content: bytes) -> Path:
        """Where the content now is. One of the names may hold it already."""
        key = wanted, sha256(content).digest()
        stems = self._untried.setdefault(
            wanted, _numbered(wanted.stem, _NAME_BYTES - len(os.fsencode(wanted.suffix)))
        )
        try:
            if wanted.parent not in self._folders:
                wanted.parent.mkdir(parents=True, exist_ok=True)
                sweep_drafts(wanted.parent)
                self._folders.add(wanted.parent)
            while key not in self._holding:
                target = wanted.with_name(next(stems) + wanted.suffix)
                if write_new(target, content):
                    self._holding[key] = target
                    continue
                with suppress(UnreadableImage):  # whatever has the name, it is not this photo
                    self._holding[wanted, sha256(read_file(target)).digest()] = target
        except OSError as error:
            raise FirstsightError(f"Cannot write in {wanted.parent}: {error.strerror}.") from error
        return self._holding[key]


def _numbered(name: str, most_bytes: int = _NAME_BYTES) -> Iterator[str]:
    for ending in chain([""], (f" ({number})" for number in count(2))):
        while len(os.fsencode(name + ending)) > most_bytes:
            name = name[:-1]
        yield name + ending


def with_copies(answers: Iterable[Answered], sorter: Sorter) -> Iterator[Answered]:
    """The same answers, each with `copied_to`: a path, or for tags a list of them."""
    for answered in answers:
        row, sample = answered.row, answered.sample
        photo, tags = Path(row["path"]), row.get("labels")
        try:
            if "error" not in row:
                content = sample if isinstance(sample, bytes) else read_file(photo)
                labels = [row.get("label")] if tags is None else tags or [NO_TAGS]
                copies = [str(sorter.copy(photo, content, label)) for label in labels]
                row["copied_to"] = copies[0] if tags is None else copies
        except UnreadableImage as error:
            answered = Answered({"path": row["path"], "error": str(error)})
        yield answered
