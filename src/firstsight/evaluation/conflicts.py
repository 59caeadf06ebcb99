"""Copies of one picture that have different labels."""

from collections import Counter
from contextlib import suppress

import numpy as np
from PIL import Image, ImageChops, ImageFilter

from firstsight.data.clips.frames import Frame
from firstsight.data.dataset import Layout
from firstsight.data.decoding.decode import bands_in, decode
from firstsight.data.labels import UNUSED
from firstsight.errors import UnreadableImage
from firstsight.evaluation.audit import Groups
from firstsight.findings import warn
from firstsight.images.image_set import ImageSet
from firstsight.labelled import LabelledImages
from firstsight.utils.groups import members_of
from firstsight.utils.text import counted

_SIDE = 768
_MARK = 28  # a difference of light, from 0 to 255, that compression does not make


def without_conflicts(data: LabelledImages, layout: Layout) -> tuple[LabelledImages, Groups]:
    """Such copies get no split, except for those whose label most of them have."""
    values = data.labels.values
    names = data.images.names
    splits = data.labels.splits.copy()
    copies = members_of(data.images.relations.copies)
    in_use = ([row for row in rows if splits[row] != UNUSED] for rows in copies)
    disputed = [rows for rows in in_use if len(set(values[rows])) > 1]
    same = (alike for rows in disputed for alike in _same_up_close(data.images, rows))
    if not (conflicts := [rows for rows in same if len(set(values[rows])) > 1]):
        return data, []
    for rows in [] if layout.keeps("conflicts") else conflicts:
        ((usual, count),) = Counter(values[rows]).most_common(1)
        splits[[row for row in rows if values[row] != usual or count <= len(rows) / 2]] = UNUSED
    example = " and ".join(list({values[row]: names[row] for row in conflicts[0]}.values())[:2])
    message = f"Copies of {counted(len(conflicts), 'picture')} differ in label, as {example} do."
    advice = "Give each one label."
    if left_out := int((splits != data.labels.splits).sum()):
        message += f" Left out: {counted(left_out, 'image')}."
        advice = "Give each one label, or to use them all, add --keep conflicts."
    warn("conflict", message, advice, images=names[np.concatenate(conflicts)])
    return data.with_splits(splits), conflicts


def _same_up_close(images: ImageSet, rows: list[int]) -> Groups:
    """Copies are found at 64 pixels, where a part with a small defect is like a sound one."""
    kinds: Groups = []
    for row in rows:
        if twins := next((kind for kind in kinds[-8:] if _are_one(images, kind[0], row)), None):
            twins.append(row)
        else:
            kinds.append([row])
    return kinds


def _are_one(images: ImageSet, one: int, other: int) -> bool:
    if images.hashes[one] == images.hashes[other]:
        return True
    if isinstance(images.items[one], Frame) or isinstance(images.items[other], Frame):
        return False  # clips of different things may each have a frame of the empty scene
    if (bands := bands_in(images.items[one])) and not bands.is_plain:
        return False  # its exact levels matter, and a miniature has lost them
    with suppress(UnreadableImage):
        pair = [decode(images.items[row], _SIDE) for row in (one, other)]
        if pair[0].size == pair[1].size and not (
            _is_lossy(images, one) or _is_lossy(images, other)
        ):
            return ImageChops.difference(*pair).getbbox() is None
        size = min(picture.size for picture in pair)
        small = (p.resize(size, Image.Resampling.BOX).filter(ImageFilter.BoxBlur(1)) for p in pair)
        return bool(np.asarray(ImageChops.difference(*small).convert("L")).max() < _MARK)
    return False


def _is_lossy(images: ImageSet, row: int) -> bool:
    return not str(images.names[row]).lower().endswith((".png", ".tif", ".tiff", ".bmp"))
