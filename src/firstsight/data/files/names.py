"""From what a table's cell says to the file that it means."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path
from posixpath import basename, normpath, splitext
from urllib.parse import parse_qs, unquote

from firstsight.data.files.walk import CLIP_SUFFIXES, IMAGE_SUFFIXES
from firstsight.utils.text import composed

# Labelling tools put a hash or a UUID before the name of each upload.
_UPLOAD_PREFIX = re.compile(
    r"(?<![^/])(?:[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?(?:__|[-_])){1,2}(?=[^/]+$)"
)
_UPLOAD_SUFFIX = re.compile(r"_[A-Za-z0-9]{7}(?=\.\w+$)")  # Django's, for a name that is taken
_ADDRESS = re.compile(r"[a-z][a-z0-9+]+://|/data/(upload|local-files)/", re.IGNORECASE)


class FileFinder:
    """Finds a file by any end of its path, with or without its suffix, in any letter case."""

    def __init__(self, root: Path, images: list[str]) -> None:
        self.root, self.images = root, images
        self._exact = {composed(name): name for name in images}
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        photos = {splitext(name)[0] for name in images if not _is_clip(name)}
        for name in images:
            has_photo = _is_clip(name) and splitext(name)[0] in photos  # which its stem then means
            for ending in _endings(composed(name).casefold()):
                for key in {ending} if has_photo else {ending, splitext(ending)[0]}:
                    self._by_ending[key].append(name)
        for key in [key for key in self._by_ending if key.isdecimal() and key[0] == "0"]:
            self._by_ending.setdefault(
                key.lstrip("0") or "0", self._by_ending[key]
            )  # as Excel saves 007

    def find(self, cell: str) -> list[str]:
        if found := self._as_written(cell):
            return found
        path, _, query = cell.partition("?") if _ADDRESS.match(cell) else (cell, "", "")
        path = composed(parse_qs(query).get("d", [unquote(path)])[0])  # Label Studio's local files
        path = path.replace("\\", "/")
        bare = _UPLOAD_PREFIX.sub("", path)
        is_upload = bare != path or bool(_ADDRESS.match(cell))
        for name in dict.fromkeys([path, bare]):
            if name != cell and (found := self._as_written(name)):
                return found
            # A server's folders say nothing of ours.
            for ending in _endings(name.casefold()) if is_upload else []:
                if found := self._by_ending.get(ending, []):
                    return found
        if not is_upload:
            return []
        name = basename(bare)
        spellings = _as_uploaded(name), _as_uploaded(_UPLOAD_SUFFIX.sub("", name))
        return next(filter(None, map(self._by_uploaded_name.get, spellings)), [])

    @cached_property
    def _by_uploaded_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.images:
            found[_as_uploaded(_UPLOAD_PREFIX.sub("", basename(composed(name))))].append(name)
        return found

    def _as_written(self, cell: str) -> list[str]:
        name = normpath(cell.replace("\\", "/"))
        if name in self._exact:
            return [self._exact[name]]
        if found := self._by_ending.get(name.casefold()):
            return found
        if is_image_file(self.root / name):
            if not self._exact and self.root == Path():  # a DataFrame's paths stay as given
                return [name]
            return [relative_path(self.root / name, self.root)]
        if "/" in name and is_image_file(Path(name)):  # as `predict` names it, from where it ran
            return [relative_path(name, self.root)]
        # A path from another machine, which ends with a whole path under the root.
        return next(([self._exact[end]] for end in _endings(name) if end in self._exact), [])


def _is_clip(name: str) -> bool:
    return splitext(name)[1].lower() in CLIP_SUFFIXES


def _as_uploaded(name: str) -> str:
    """As Django, and so Label Studio, stores it: `IMG 0 (1).jpg` becomes `IMG_0_1.jpg`."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_")).casefold()


def relative_path(path: str | Path, start: Path) -> str:
    """With forward slashes. It stays absolute where it lies on another Windows drive."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return Path(path).absolute().as_posix()


def is_image_file(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and os.path.isfile(path)  # noqa: PTH113, which never raises


def relocated(
    entries: Sequence[tuple[str, str]], names: Collection[str], hash_of: Callable[[str], str]
) -> list[str | None]:
    """Where each (name, hash) is now among the `names`.

    A photo that was renamed is known by its hash, and one that was edited by its name.
    """
    places: list[str | None] = [
        name if name in names and digest in ("", hash_of(name)) else None
        for name, digest in entries
    ]
    if None in places:
        taken, free = set(places), defaultdict(list)
        for name in names:
            if name not in taken:
                free[hash_of(name)].append(name)
        for row, (_, digest) in enumerate(entries):
            if places[row] is None and digest and free[digest]:
                places[row] = free[digest].pop(0)
        taken = set(places)
        for row, (name, _) in enumerate(entries):
            if places[row] is None and name in names and name not in taken:
                places[row] = name
    return places


def _endings(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
