"""Images, vectors and labels that are given as arrays or lists."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from firstsight.data.dataset import Dataset, Items, is_missing
from firstsight.data.decoding.pixels import as_image_array, as_image_batch
from firstsight.data.files.walk import list_images
from firstsight.data.labels import ARRAY, UNASSIGNED, Labels
from firstsight.errors import FirstsightError
from firstsight.utils.arrays import blocks, native_dtype
from firstsight.utils.scratch import converted
from firstsight.utils.text import composed

ONE_IMAGE = (str, os.PathLike, bytes, Image.Image)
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
        return as_image_batch(array)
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


def as_labels(y: Any, compose: bool = True) -> list[Any]:
    """Text or whole numbers, from a list, a column, or one-hot rows. A missing one is None."""
    labels = np.asarray(y, object if isinstance(y, list | tuple) and np.ndim(y) == 1 else None)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "buif" and np.isin(labels, (0, 1)).all():
        if (labels.sum(axis=1) != 1).any():
            raise FirstsightError(
                f"The labels have shape {labels.shape}, and rows with several labels or none. "
                "firstsight learns one label for each row."
            )
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise FirstsightError(f"Expected one label for each row, not shape {labels.shape}.")
    values = [_as_label(value, compose) for value in labels.tolist()]
    if len({type(value) for value in values} - {type(None)}) > 1:
        return [None if value is None else str(value) for value in values]
    return values


def _as_label(value: Any, compose: bool) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if is_missing(value):
        return None
    if isinstance(value, bytes):
        value = os.fsdecode(value)
    if isinstance(value, str):
        return composed(value) if compose else value
    if isinstance(value, int):
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    raise FirstsightError(f"Labels must be text or whole numbers, not {value!r}.")


def _as_image(entry: Any) -> Any:
    if isinstance(entry, str | os.PathLike):
        return Path(entry).expanduser()
    return entry if isinstance(entry, ONE_IMAGE) else as_image_array(np.asarray(entry))
