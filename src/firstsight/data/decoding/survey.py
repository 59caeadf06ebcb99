"""Learning, from a sample of the training images and no labels, how a data set is to be read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firstsight.data.dataset import Items, are_vectors
from firstsight.data.decoding.decode import bands_in
from firstsight.data.decoding.reading import Bands, Reading
from firstsight.errors import FirstsightError
from firstsight.findings import NOTE, warn
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.parallel import parallel_map

_SAMPLE = 128
_ODD_IMAGES = 0.02  # this share may reach past the range, at each end
MOST = 0.8  # of the images. The channels that so many have are the data set's.


class Facts(NamedTuple):
    """Of an image that is more than one picture of 8 bits."""

    ranges: np.ndarray
    in_first_picture: int  # how many of its channels
    slices: int
    is_deep: bool

    @property
    def channels(self) -> int:
        return self.ranges.shape[1]


def readings_for(items: Items, rows: np.ndarray, channels: Sequence[int] | None) -> list[Reading]:
    """One for each three channels. `channels` count from 1."""
    if are_vectors(items):
        if channels:
            raise FirstsightError("DATA holds vectors, so --channels does not apply.")
        return [Reading()]

    sample, is_band = sampled_bands(items, rows, _SAMPLE)
    found = [one for one in sample if one]
    if is_band and len(found) < MOST * len(sample) and not any(one.is_deep for one in found):
        message = f"Only {len(found) / len(sample):.0%} of the images have a fourth band."
        warn("channels", f"{message} It is not used.", "To use it, leave the others out.")
        found = []
    if len(found) < len(sample) / 2:  # the others are 8-bit, and a bit depth matches those
        _check_channels(channels, 3)
        return [Reading(triple, is_alpha_a_band=is_band) for triple in _in_threes(channels or ())]
    ranges, usual, slices, are_deep = zip(*found, strict=True)
    count = min(counts := [one.channels for one in found])
    _check_channels(channels, count)
    if max(slices) > 1:
        message = f"Stacks of up to {max(slices):,} slices are read as their brightest values."
        warn("stack", message, "To learn from single slices, save each as a file.", NOTE)
    if counts.count(count) < MOST * len(counts) and not channels and max(counts) > max(usual):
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
        readings.append(Reading(triple, black, white, is_alpha_a_band=is_band))
    return readings


def sampled_bands(items: Items, rows: np.ndarray, count: int) -> tuple[list[Facts | None], bool]:
    """The facts of a sample, and whether what its files call alpha is a band of measurements."""

    def survey(row: int) -> tuple[Facts | None, Facts | None, bool | None]:
        """With any alpha as a mask, then as a band, and which of those it seems to be."""
        if not (bands := bands_in(items[row])):
            return None, None, None
        facts = _facts(bands)
        if bands.alpha is None:
            return facts, facts, False if bands.values.shape[2] in (2, 4) else None
        return facts, _facts(bands.with_alpha_as_band(), bands), bands.has_mask

    found = list(parallel_map(survey, rows[fixed_sample(len(rows), count)]))
    votes = [has_mask for _, _, has_mask in found]
    has_alpha = any(as_mask is not as_band for as_mask, as_band, _ in found)
    is_band = has_alpha and votes.count(False) > votes.count(True)
    return [as_band if is_band else as_mask for as_mask, as_band, _ in found], is_band


def _facts(bands: Bands, as_stored: Bands | None = None) -> Facts | None:
    usual = len((as_stored or bands).usual_channels)
    if bands.is_plain and usual == bands.values.shape[2]:
        return None
    return Facts(bands.ranges(), usual, bands.slices, bands.values.dtype != np.uint8)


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
