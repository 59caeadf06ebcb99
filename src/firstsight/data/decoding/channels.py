"""Leaving out the few images that lack channels which the others have."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from firstsight.data.dataset import Dataset, Skipped
from firstsight.data.decoding.decode import channel_count
from firstsight.data.decoding.survey import MOST, sampled_bands
from firstsight.utils.parallel import parallel_map
from firstsight.utils.text import counted

_SAMPLE = 32


def with_enough_channels(dataset: Dataset, wanted: Sequence[int] | None) -> Dataset:
    """`wanted` are the channels that will be read, or None for all that most images have."""
    items = dataset.items
    if isinstance(items, np.ndarray) or (wanted is not None and max(wanted, default=0) <= 3):
        return dataset
    if wanted is None:
        found, _ = sampled_bands(items, np.arange(len(items)), _SAMPLE)
        has_several = [one and one.channels > one.in_first_picture for one in found]
        if sum(map(bool, has_several)) <= len(found) / 2:
            return dataset
    counts = np.array(list(parallel_map(channel_count, items)))
    if not (is_readable := counts > 0).any():
        return dataset
    usual = int(np.quantile(counts[is_readable], 1 - MOST, method="higher"))
    needed = max(wanted) if wanted else usual
    if needed > counts.max():  # a wrong flag or model, which is refused later
        return dataset
    is_short = is_readable & (counts < needed)
    skipped = [
        Skipped(name, f"has {counted(count, 'channel')}, and {needed} are needed")
        for name, count in zip(dataset.names[is_short], counts[is_short].tolist(), strict=True)
    ]
    return replace(dataset.take(~is_short), skipped=dataset.skipped + skipped)
