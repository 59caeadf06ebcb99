"""Masks that lie among the photos. Their names suggest them, and their flatness confirms it."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from posixpath import basename, dirname, splitext

import numpy as np
from PIL import Image

from firstsight.data.decoding.decode import decode
from firstsight.data.files.walk import Listing
from firstsight.data.folders.places import MASK_WORD
from firstsight.errors import UnreadableImage
from firstsight.findings import NOTE, warn
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.text import counted, some_of

_ENDING = re.compile(rf"[ _.-](?:{MASK_WORD}|seg)(?:[ _.-]?\d+)?$", re.IGNORECASE)
_START = re.compile(rf"^(?:{MASK_WORD}|seg)[ _.-]", re.IGNORECASE)
_FOLDER = re.compile(rf"(.*[ _.-])?(?:{MASK_WORD}|seg|trimaps?)|Segmentation\w+", re.IGNORECASE)
_SAMPLE, _SIDE = 9, 96
_FLAT = 0.6  # of a mask's pixels are like their neighbours, even in a JPEG


def photo_stem(mask: str) -> str:
    """The stem of the photo that a mask of this name would belong to."""
    return _START.sub("", _ENDING.sub("", splitext(basename(mask))[0]))


def without_masks(root: Path, listing: Listing) -> Listing:
    masks = set()
    for pairs in _companions(listing.images).values():
        names = list(pairs)
        sample = [names[n] for n in fixed_sample(len(names), _SAMPLE)]
        ours, theirs = (
            np.array([_flatness(root / name) for name in some])
            for some in (sample, map(pairs.__getitem__, sample))
        )
        if np.median(ours) >= _FLAT and np.median(ours - theirs) > 0.05:
            masks.update(names)
    if masks:
        message = f"Left out, being masks of other images: {counted(len(masks), 'file')}"
        advice = "To learn from them, use --keep masks."
        warn("masks", f"{message}, such as {some_of([min(masks)])}.", advice, NOTE, sorted(masks))
    return replace(listing, images=[name for name in listing.images if name not in masks])


def _companions(names: list[str]) -> dict[str, dict[str, str]]:
    """By the way in which they are named, files that may be masks, each with its photo."""
    by_stem, photos = defaultdict(list), dict[str, str]()
    for name in names:
        by_stem[splitext(name)[0]].append(name)
        if not _mask_folder(name):
            photos.setdefault(splitext(basename(name))[0], name)
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        (stem, suffix), own = splitext(name), photo_stem(name)
        if twins := [other for other in by_stem[stem] if other != name]:
            found[suffix.lower()][name] = twins[0]
        elif (folder := _mask_folder(name)) and own in photos:
            found[f"{folder}/"][name] = photos[own]
        elif own != basename(stem) and (
            twins := by_stem.get(stem[: -len(basename(stem))] + own, [])
        ):
            found[re.sub(r"\d", "", basename(stem).replace(own, "*"))][name] = twins[0]
    return found


def _mask_folder(name: str) -> str | None:
    return next(filter(_FOLDER.fullmatch, dirname(name).split("/")), None)


def _flatness(path: Path) -> float:
    with suppress(UnreadableImage):
        image = decode(path, _SIDE)
        if max(image.size) > _SIDE:
            image = image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST)
        light = np.asarray(image.convert("L"), int)
        steps = np.abs(np.diff(light, axis=0))[:, 1:] + np.abs(np.diff(light, axis=1))[1:]
        return float(np.mean(steps <= 1)) if steps.size else 0.0
    return 0.0
