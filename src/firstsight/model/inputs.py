"""What a model's methods are given in Python, as a batch of images or of vectors."""

from typing import Any

import numpy as np

from firstsight.data.arrays.in_memory import ONE_IMAGE, as_images, as_items
from firstsight.data.dataset import Items
from firstsight.errors import FirstsightError
from firstsight.features.extractor import Extractor, Vectors


def as_batch(given: Any, extractor: Extractor, width: int | None) -> Items:
    """`width` is that of the vectors that the model takes, if it takes any."""
    if isinstance(given, ONE_IMAGE):
        return as_images(given)
    if not hasattr(given, "__array__") or np.asarray(given).dtype.kind in "OU":
        return as_items(given)
    array = np.asarray(given)
    if array.ndim == 1 or isinstance(extractor, Vectors):
        return as_items(np.atleast_2d(array))
    return as_items([array] if _is_one_image(array, extractor, width) else array)


def _is_one_image(array: np.ndarray, extractor: Extractor, width: int | None) -> bool:
    pixels = extractor.pixel_shape
    if array.ndim == 2:
        could_be_features = pixels is not None or array.dtype.kind == "f"
        return not (could_be_features and array.shape[1] == width)
    if array.ndim != 3 or (*array.shape[1:], 1) == pixels:
        return False
    if max(extractor.channels, default=0) > 3 or array.shape[2] in (1, 3, 4):
        return True
    if pixels and array.shape == (3, *pixels[:2]):
        return True
    if array.shape[0] == 3:
        raise FirstsightError(
            f"Shape {array.shape} could be one colour image or three grey ones. Give a list."
        )
    return False
