"""Arrays of pixels, in any usual range and order, as channels-last bytes."""

import numpy as np

from firstsight.errors import FirstsightError
from firstsight.utils.arrays import blocks
from firstsight.utils.scratch import converted, filled

_CHANNELS = (1, 3, 4)
_MOST_BANDS = 33
_DEPTHS = (8, 10, 12, 16)


def as_image_array(image: np.ndarray) -> np.ndarray:
    if image.ndim not in (2, 3):
        raise FirstsightError(f"An image array has 2 or 3 axes, not shape {image.shape}.")
    return as_image_batch(image[None])[0]


def as_image_batch(images: np.ndarray) -> np.ndarray:
    """(N, H, W, 1, 3 or 4) in uint8. The batch decides whether floats run to 1 or to 255.

    16-bit images, and those of other numbers of channels, are left as they are for a `Reading`.
    """
    if images.ndim == 3:
        images = images[..., None]
    elif images.shape[1] == 3 and images.shape[3] in (3, 4):
        raise FirstsightError(
            f"Images of shape {images.shape[1:]} could have their channels first or last."
        )
    elif images.shape[3] not in _CHANNELS:
        first, middle, last = images.shape[1:]
        if first in _CHANNELS or first < min(middle, last, _MOST_BANDS):
            images = images.transpose(0, 2, 3, 1)
        elif last >= min(first, middle, _MOST_BANDS):
            raise FirstsightError(
                f"Images of shape {images.shape[1:]} have no short axis of channels, first or last."
            )
    if not images.size:
        raise FirstsightError(f"An array of shape {images.shape} holds no pixels.")
    if is_deep(images):
        return images
    if images.dtype != np.uint8:
        images = _scaled(images, 255 / _white_of_array(images))
    return converted(images, np.uint8)


def is_deep(images: np.ndarray) -> bool:
    has_16_bits = images.dtype.kind in "ui" and images.dtype.itemsize == 2
    return has_16_bits or (images.shape[-1] not in _CHANNELS and images.dtype.kind in "uif")


def deep_to_bytes(values: np.ndarray) -> np.ndarray:
    """A picture of more than 8 bits, or of signed numbers, by its own values alone."""

    def finite(block: slice) -> np.ndarray:
        return np.nan_to_num(values[block].astype(float), copy=False, nan=0, posinf=0, neginf=0)

    parts = map(finite, blocks(len(values), values[0].size))
    lows, highs, fractions = zip(*((p.min(), p.max(), (p % 1).any()) for p in parts), strict=True)
    black, white = min(lows), max(highs)
    if values.dtype.kind == "f" and black >= 0 and white <= 1:
        black, white = 0, 1
    elif black >= 0 and white < 1 << 16 and not any(fractions):
        black, white = 0, white if 0 < white < 128 else white_for(white)
    factor = 255 / (white - black or 1)
    return filled(values.shape, np.uint8, lambda block: np.rint((finite(block) - black) * factor))


def _white_of_array(images: np.ndarray) -> float:
    if images.dtype.kind not in "buif":
        raise FirstsightError(f"Pixels must be numbers, not {images.dtype}.")
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        raise FirstsightError("The images contain NaN or infinity.")
    if images.dtype.kind in "bf" and low >= 0 and high <= 1 + 1e-5:
        return 1
    # Fractions that reach only a little past 1 are more likely standardised than nearly black.
    if low < 0 or high > 255.01 or (high < 16 and (images % 1).any()):
        raise FirstsightError(
            f"The pixels run from {low:.3g} to {high:.3g}, which is neither 0-1 nor 0-255. "
            "Give the images as they were before any normalisation."
        )
    return 255


def white_for(highest: float) -> int:
    return next(((1 << bits) - 1 for bits in _DEPTHS if int(highest) < 1 << bits), int(highest))


def _scaled(values: np.ndarray, factor: float) -> np.ndarray:
    return filled(values.shape, np.uint8, lambda block: np.rint(values[block] * np.float64(factor)))
