"""A folder's sidecars, gathered into one label table. An image takes its shapes' classes."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from posixpath import dirname

from firstsight.data.dataset import Skipped
from firstsight.data.files.walk import Listing
from firstsight.data.sidecars.labelme import LabelMe
from firstsight.data.sidecars.sidecar import Annotation, SidecarFormat
from firstsight.data.sidecars.voc import Voc
from firstsight.data.sidecars.yolo import Yolo
from firstsight.data.tables.columns import UNANSWERED, Table
from firstsight.data.tables.frames import as_cell
from firstsight.errors import FirstsightError, damage_in
from firstsight.findings import NOTE, warn
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.text import composed, counted, some_of

_FORMATS = LabelMe, Voc, Yolo
_SAMPLE = 40
# Folders that hold the images on one side, and their sidecars on the other.
_HOLDER = re.compile(r"(jpeg|png)?images?|imgs?|labels?|ann(otation)?s?|(xml|json|txt)s?", re.I)


def sidecar_table(root: Path, listing: Listing) -> tuple[Table | None, Listing]:
    """Also the listing without the files that went into it. Of two formats, the fuller is read."""
    found = [(kind(root, listing), _paired(listing, kind.suffix)) for kind in _FORMATS]
    found = sorted((one for one in found if _are_of(*one)), key=lambda one: -len(one[1]))
    if not found:
        return None, listing
    (kind, sidecars), annotations, damaged = found[0], {}, []
    for image, name in sidecars.items():
        try:
            annotations[image] = _read(kind, name)
        except FirstsightError as error:
            damaged.append(Skipped(image, f"its {kind.suffix} file cannot be read"))
            cause = str(error)
    if damaged:
        message = f"The labels of {counted(len(damaged), 'image')} cannot be read. {cause}"
        warn("unread-sidecar", message, images=[skip.path for skip in damaged])
    labels = _labels(annotations | _backgrounds(kind, sidecars))
    rows = [
        (line, [composed(image), label, kind.split_of(image)])
        for line, (image, label) in enumerate(labels.items(), start=1)
    ]
    table = Table(f"{kind.title} {kind.suffix} files", ["image", "label", "split"], rows, 0)
    used = {name for other, pairs in found for name in (*pairs.values(), *other.own_files())}
    others = [name for name in listing.tables if name not in used]
    return table, replace(listing, tables=others, skipped=listing.skipped + damaged)


def _read(kind: SidecarFormat, name: str) -> Annotation:
    with damage_in(name, f"one of {kind.title} files"):
        return kind.read(name)


def _are_of(kind: SidecarFormat, sidecars: dict[str, str]) -> bool:
    names, read = list(sidecars.values()), []
    for row in (sample := fixed_sample(len(names), _SAMPLE)):
        with suppress(FirstsightError):
            read.append(_read(kind, names[row]))
    return len(read) > len(sample) / 2 and any(one.shapes or one.flags for one in read)


def _paired(listing: Listing, suffix: str) -> dict[str, str]:
    """By image, the file of its name: in the matching folder, or else the only such anywhere."""
    names = [name for name in listing.tables if name.lower().endswith(suffix)]
    pairs: dict[str, str] = {}
    for key in (_place, _stem) if names else ():
        images, sidecars, taken = defaultdict(list), defaultdict(list), set(pairs.values())
        for image in listing.images:
            images[key(image)].append(image)
        for name in names:
            sidecars[key(name)].append(name)
        for same in images.keys() & sidecars.keys():
            if len(images[same]) == 1 and sidecars[same][0] not in taken:
                pairs.setdefault(images[same][0], sidecars[same][0])
    return dict(sorted(pairs.items()))


def _stem(name: str) -> str:
    return PurePosixPath(composed(name)).stem


def _place(name: str) -> str:
    folders = [folder for folder in dirname(name).split("/") if not _HOLDER.fullmatch(folder)]
    return composed("/".join(filter(None, [*folders, _stem(name)])))


def _backgrounds(kind: SidecarFormat, sidecars: dict[str, str]) -> dict[str, Annotation]:
    """A folder with no sidecars at all is unlabelled, whatever the format."""
    folders = set(map(dirname, sidecars))
    images = [
        image
        for image in kind.listing.images
        if image not in sidecars and dirname(image) in folders and kind.is_background(image)
    ]
    if images:
        message = (
            f"As {kind.title} format has it, an image with no {kind.suffix} file shows nothing: "
            f"{some_of(images, 2)}."
        )
        warn("layout", message, "Leave out any that were never labelled.", NOTE, images)
    return dict.fromkeys(images, Annotation([]))


def _labels(annotations: dict[str, Annotation]) -> dict[str, str]:
    """Flags, unless more images have shapes. With one class, an image without it is another."""
    given = {image: one for image, one in annotations.items() if not one.is_ignored}
    flags = {image: sorted(set(one.flags)) for image, one in given.items()}
    shapes = {image: sorted(set(one.shapes)) for image, one in given.items()}
    names = max(flags, shapes, key=lambda some: sum(map(bool, some.values())))
    if len(classes := {name for some in names.values() for name in some}) == 1:
        names = {image: some or [f"no {min(classes)}"] for image, some in names.items()}
    return {image: as_cell(names[image]) if image in names else UNANSWERED for image in annotations}
