"""Finding the image files under a folder."""

import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from firstsight.data.dataset import Skipped
from firstsight.data.decoding.decode import size_of
from firstsight.data.decoding.opening import missing_extra
from firstsight.utils.text import composed


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


PHOTO_SUFFIXES = _suffixes(
    "jpg jpeg jpe jfif png apng webp gif bmp tif tiff avif heic heif hif mpo ppm pgm pbm pnm jp2"
)
CLIP_SUFFIXES = _suffixes("mp4 m4v mov avi mkv webm mts m2ts mpg mpeg wmv asf 3gp")
IMAGE_SUFFIXES = PHOTO_SUFFIXES | CLIP_SUFFIXES | _suffixes("dcm dicom ima")
UNSUPPORTED = _suffixes("dng cr2 cr3 nef arw raf orf rw2 svg psd jxl exr tga")
TABLE_SUFFIXES = _suffixes(
    "csv tsv tab txt json jsonl ndjson xml lst parquet arrow feather xlsx xlsm xls ods"
)
ARCHIVE_SUFFIXES = _suffixes("zip tar gz tgz bz2 xz zst 7z rar")
_NOTES = _suffixes("yaml yml names labels")
NEVER_IMAGES = _suffixes("md xmp aae html py ipynb npy thm lrv lrf")
CLUTTER = {
    "__macosx",
    "__pycache__",
    "@eadir",
    "$recycle.bin",
    "thumbs.db",
    "desktop.ini",
    "dicomdir",
}


@dataclass
class Listing:
    """Paths are relative to the root, with forward slashes, and sorted."""

    images: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # which may hold the names of classes
    packed: list[str] = field(default_factory=list)  # archives and .npz files
    skipped: list[Skipped] = field(default_factory=list)
    unused_patterns: set[str] = field(default_factory=set)


def list_images(root: Path, exclude: tuple[str, ...] = ()) -> Listing:
    listing = Listing(unused_patterns=set(exclude))
    # Each folder travels with the real places of those above it, to tell when a link loops.
    pending = [("", [root.resolve()])]
    while pending:
        prefix, trail = pending.pop()
        try:
            entries = list(os.scandir(root / prefix))
        except OSError as error:
            listing.skipped.append(Skipped(prefix or ".", str(error.strerror).lower()))
            continue
        for entry in entries:
            name, path = prefix + entry.name, Path(entry.path)
            if entry.name.startswith((".", "~$")) or entry.name.lower() in CLUTTER:
                continue
            if matching := {pattern for pattern in exclude if excluded(name, pattern)}:
                listing.unused_patterns -= matching
            elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110, which never raises
                listing.skipped.append(Skipped(name, "a link to nothing"))
            elif entry.is_dir():
                real = path.resolve()
                if not any(above.is_relative_to(real) for above in trail):
                    listing.folders.append(name)
                    pending.append((f"{name}/", [*trail, real]))
            elif (suffix := path.suffix.lower()) in UNSUPPORTED:
                listing.skipped.append(Skipped(name, f"{suffix} is not a supported format"))
            elif suffix in TABLE_SUFFIXES:
                listing.tables.append(name)
            elif suffix in _NOTES:
                listing.notes.append(name)
            elif suffix in ARCHIVE_SUFFIXES or suffix == ".npz":
                listing.packed.append(name)
            elif suffix in IMAGE_SUFFIXES or (
                suffix not in NEVER_IMAGES and entry.is_file() and _is_image(path)
            ):
                listing.images.append(name)
    for names in (listing.images, listing.folders, listing.tables, listing.notes, listing.packed):
        names.sort(key=composed)
    listing.skipped.sort(key=lambda skip: skip.path)
    return listing


def _is_image(path: Path) -> bool:
    """A file whose reader is not installed counts too, so that it is named."""
    if size_of(path):
        return True
    return missing_extra(path) is not None


def excluded(name: str, pattern: str) -> bool:
    """A pattern may match the whole path, or any end of it, in any letter case."""
    name = composed(name).casefold()
    pattern = PurePosixPath(composed(pattern).casefold().replace("\\", "/")).as_posix()
    return fnmatchcase(name, pattern) or fnmatchcase(f"/{name}", f"*/{pattern.removeprefix('**/')}")
