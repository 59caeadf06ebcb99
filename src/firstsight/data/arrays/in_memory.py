"""Images, vectors and labels that are given as arrays or lists."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from firstsight.data.dataset import Dataset, Items, is_missing
from firstsight.data.decoding.pixels import as_image_array, as_image_batch, is_deep
from firstsight.data.files.walk import list_images
from firstsight.data.labels import ARRAY, UNASSIGNED, Labels, TagSet
from firstsight.data.samples import FilePart
from firstsight.data.typed_numbers import are_an_index
from firstsight.errors import FirstsightError, check_choice
from firstsight.utils.arrays import blocks, native_dtype
from firstsight.utils.scratch import converted
from firstsight.utils.text import composed

ONE_IMAGE = (str, os.PathLike, FilePart, bytes, bytearray, memoryview, io.IOBase, Image.Image)
_LARGEST_VALUE = 1e15  # float32 must hold sums of its squares


def from_arrays(
    X: Any, y: Any, split: str = UNASSIGNED, names: Any = None, groups: Any = None
) -> Dataset:
    items = as_items(X)
    labels = [None] * len(items) if y is None else as_labels(y)
    if names is None:
        prefix = f"{split}/" if split else ""
        names = [
            item.as_posix() if isinstance(item, Path) else f"{prefix}{place}"
            for place, item in enumerate(items if isinstance(items, list) else range(len(items)))
        ]
    columns = {"labels": labels, "paths": [str(name) for name in as_labels(names, compose=False)]}
    if groups is not None:
        groups = columns["groups"] = as_labels(groups)
    for what, column in columns.items():
        if len(column) != len(items):
            raise FirstsightError(f"There are {len(items):,} rows but {len(column):,} {what}.")
    return Dataset(
        items, np.array(columns["paths"], object), Labels.of(labels, ARRAY, split, groups)
    )


def as_images(images: Any) -> Items:
    """One image or many. A folder stands for its images, in the order of their relative paths."""
    if isinstance(images, str | os.PathLike) and (folder := Path(images).expanduser()).is_dir():
        if not (names := list_images(folder).images):
            raise FirstsightError(f"There are no images in {folder}.")
        return [folder / name for name in names]
    if isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] in (1, 3, 4):
        return as_items([images])
    return as_items([images] if isinstance(images, ONE_IMAGE) else images)


def as_items(X: Any) -> Items:
    if not isinstance(X, Iterable) and not hasattr(X, "__array__"):
        raise FirstsightError(f"Expected images or vectors, not {type(X).__name__}.")
    array = np.asarray(X) if hasattr(X, "__array__") else None
    if array is not None and array.shape[1:] == (1,) and array.dtype.kind in "OU":
        X = array = array[:, 0]  # a table of one column of paths
    if array is None or (array.ndim == 1 and array.dtype.kind in "OU"):
        entries = list(X)
        if not entries or isinstance(entries[0], ONE_IMAGE) or np.ndim(entries[0]) > 1:
            return [_as_image(entry) for entry in entries]
        if len({np.shape(entry) for entry in entries}) > 1:
            raise FirstsightError("The vectors differ in length.")
        array = np.asarray(entries)
    if array.ndim in (3, 4):
        batch = as_image_batch(array)
        return list(batch) if is_deep(batch) or batch.shape[3] == 4 else batch
    if array.ndim != 2 or array.dtype.kind not in "buif" or not array.size:
        raise FirstsightError(
            f"Expected vectors (N, D) or images (N, H, W[, C]), "
            f"not {array.dtype} of shape {array.shape}."
        )
    for block in blocks(*array.shape) if array.dtype.kind == "f" else []:
        if not (sound := (np.abs(array[block]) < np.float64(_LARGEST_VALUE)).all(axis=1)).all():
            row = block.start + sound.argmin()
            raise FirstsightError(f"Row {row} contains NaN, infinity or a number past 1e15.")
    return converted(array, native_dtype(array))


def in_rgb(items: Items, channel_order: str) -> Items:
    """OpenCV's arrays are in the order "bgr". Files and PIL images say their own order."""
    check_choice("channel_order", channel_order, ("rgb", "bgr"))

    def flipped(item: Any) -> Any:
        is_colour = isinstance(item, np.ndarray) and item.ndim > 2 and item.shape[-1] in (3, 4)
        return item.take([2, 1, 0, 3][: item.shape[-1]], axis=-1) if is_colour else item

    if channel_order == "rgb":
        return items
    return flipped(items) if isinstance(items, np.ndarray) else list(map(flipped, items))


def as_labels(y: Any, compose: bool = True) -> list[Any]:
    """Text, numbers or tags, from a list, a column, or rows of 0 and 1. Or else None."""
    if isinstance(y, list | tuple) or getattr(y, "dtype", None) == np.dtype(object):
        entries = [entry.tolist() if isinstance(entry, np.ndarray) else entry for entry in y]
        given = [entry for entry in entries if not is_missing(entry)]
        if given and all(map(_is_list_of_tags, given)):
            return [
                None if is_missing(entry) else TagSet.of(composed(str(tag)) for tag in entry)
                for entry in entries
            ]
    labels = np.asarray(y, object if isinstance(y, list | tuple) and np.ndim(y) == 1 else None)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "buif":
        is_unknown = (labels == -1) | np.isnan(labels)
        if (np.isin(labels, (0, 1)) | is_unknown).all():
            if is_unknown.any() or (labels.sum(axis=1) != 1).any():
                return _ticked(labels == 1, is_unknown, getattr(y, "columns", None))
            labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise FirstsightError(f"Expected one label for each row, not shape {labels.shape}.")
    values = [_as_label(value, compose) for value in labels.tolist()]
    types = {type(value) for value in values} - {type(None)}
    if types == {int, float} or (types == {int} and _are_measurements(labels)):
        return [None if value is None else float(value) for value in values]
    if len(types) > 1:
        return [None if value is None else str(value) for value in values]
    return values


def _are_measurements(labels: np.ndarray) -> bool:
    """Floats that are whole, such as prices. The numbers of classes repeat, or have few gaps."""
    floats = [v for v in labels.tolist() if isinstance(v, float) and not is_missing(v)]
    values, counts = np.unique(floats, return_counts=True)
    return bool(len(values) > 20 and np.median(counts) <= 4 and not are_an_index(values))


def _is_list_of_tags(entry: Any) -> bool:
    return isinstance(entry, set | frozenset) or (
        isinstance(entry, list | tuple) and all(isinstance(tag, str) for tag in entry)
    )


def _ticked(is_present: np.ndarray, is_unknown: np.ndarray, headings: Any) -> list[TagSet]:
    """Without headings, the tags are named by their columns' numbers."""
    names = np.array(list(range(is_present.shape[1]) if headings is None else headings), str)
    rows = zip(is_present, is_unknown, strict=True)
    return [TagSet.of(names[yes].tolist(), names[unknown].tolist()) for yes, unknown in rows]


def _as_label(value: Any, compose: bool) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, TagSet):
        return value
    if is_missing(value):
        return None
    if isinstance(value, bytes):
        value = os.fsdecode(value)
    if isinstance(value, str):
        return composed(value) if compose else value
    if isinstance(value, int):
        return value
    if isinstance(value, float) and abs(value) < 1e30:
        return int(value) if value.is_integer() else value
    raise FirstsightError(f"Labels must be text or finite numbers, not {value!r}.")


def _as_image(entry: Any) -> Any:
    if isinstance(entry, str | os.PathLike):
        return Path(entry).expanduser()
    if isinstance(entry, io.TextIOBase):
        raise FirstsightError("A file of an image must be opened in binary mode, as with 'rb'.")
    if isinstance(entry, io.IOBase):
        if entry.seekable():
            entry.seek(0)
        return entry.read()
    if isinstance(entry, bytearray | memoryview):
        return bytes(entry)
    return entry if isinstance(entry, ONE_IMAGE) else as_image_array(np.asarray(entry))
