"""Learning, from a sample of the training images and no labels, how a data set is to be read."""

from collections.abc import Sequence

import numpy as np

from firstsight.data.dataset import Items, are_vectors
from firstsight.data.decoding.decode import bands_in
from firstsight.data.decoding.reading import Reading
from firstsight.errors import FirstsightError
from firstsight.findings import NOTE, warn
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.parallel import parallel_map

_SAMPLE = 128
_ODD_IMAGES = 0.02  # this share may reach past the range, at each end


def readings_for(items: Items, rows: np.ndarray, channels: Sequence[int] | None) -> list[Reading]:
    """One for each three channels. `channels` count from 1."""
    if are_vectors(items):
        if channels:
            raise FirstsightError("DATA holds vectors, so --channels does not apply.")
        return [Reading()]

    def facts(row: int) -> tuple[np.ndarray, int, int, bool] | None:
        if not (bands := bands_in(items[row])):
            return None
        is_deep = bands.values.dtype != np.uint8
        return bands.ranges(), len(bands.usual_channels), bands.slices, is_deep

    sample = rows[fixed_sample(len(rows), _SAMPLE)]
    found = [one for one in parallel_map(facts, sample) if one]
    if len(found) < len(sample) / 2:  # the others are 8-bit, and a bit depth matches those
        _check_channels(channels, 3)
        return [Reading(triple) for triple in _in_threes(channels or ())]
    ranges, usual, slices, are_deep = zip(*found, strict=True)
    count = min(counts := {ends.shape[1] for ends in ranges})
    _check_channels(channels, count)
    if max(slices) > 1:
        message = f"Stacks of up to {max(slices):,} slices are read as their brightest values."
        warn("stack", message, "To learn from single slices, save each as a file.", NOTE)
    if len(counts) > 1 and not channels and max(counts) > max(usual):
        message = f"The images have from {count} to {max(counts)} channels or pages, so only the "
        warn(
            "more-frames", f"{message}first picture of each is read.", "--channels chooses others."
        )
    elif not channels and count > min(usual):
        channels = range(1, count + 1)
        message = f"All {count} channels are used, three at a time."
        warn("channels", message, "--channels chooses some, as in 4,3,2.", NOTE)
    ends = _common_range(np.stack([one[:, :count] for one in ranges])) if any(are_deep) else None
    readings = []
    for triple in _in_threes(channels or ()):
        places = [number - 1 for number in triple] or range(min(3, count))
        black, white = ((), ()) if ends is None else map(tuple, ends[:, places].tolist())
        readings.append(Reading(triple, black, white))
    return readings


def _check_channels(channels: Sequence[int] | None, count: int) -> None:
    if channels and max(channels) > count:
        raise FirstsightError(f"--channels names {max(channels)}, and the images have {count}.")


def _in_threes(channels: Sequence[int]) -> list[tuple[int, ...]]:
    """The last three may overlap those before."""
    starts = (max(0, min(start, len(channels) - 3)) for start in range(0, len(channels) or 1, 3))
    return [tuple(channels[start : start + 3]) for start in starts]


def _common_range(ranges: np.ndarray) -> np.ndarray:
    """From (images, 2, channels). It is rounded, so that a few more images seldom move it."""
    ranges = np.where(np.isnan(ranges).all(axis=0), 0, ranges)
    black = np.nanquantile(ranges[:, 0], _ODD_IMAGES, axis=0, method="higher")
    white = np.nanquantile(ranges[:, 1], 1 - _ODD_IMAGES, axis=0, method="lower")
    step = 2.0 ** np.floor(np.log2(np.where(white > black, white - black, 1) / 16))
    first = np.floor(black / step)
    return np.array([first, np.maximum(np.ceil(white / step), first + 1)]) * step
