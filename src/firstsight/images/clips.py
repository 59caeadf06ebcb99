"""Putting each clip's frames in its place among the images."""

import json
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from firstsight.data.clips.frames import Frame, chosen_times, is_clip
from firstsight.data.dataset import Dataset, Skipped, causes
from firstsight.data.decoding.opening import check_extras
from firstsight.data.files.hashes import content_hash
from firstsight.data.samples import Sample
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.features.cache import Cache
from firstsight.findings import NOTE, warn
from firstsight.utils.parallel import parallel_map
from firstsight.utils.progress import tracked
from firstsight.utils.text import counted

VERSION = 2  # of the choice of frames, which is cached


def frames_of(clip: Sample, cache: Cache) -> list[Frame] | UnreadableImage:
    """The one that shows most is first."""
    clip = cast(Path | bytes, clip)
    try:
        key = f"frames-{VERSION} {(digest := content_hash(clip))}"
        if (stored := cache.get(key)) is None:
            cache.put(key, stored := json.dumps(chosen_times(clip)).encode())
    except UnreadableImage as error:
        return UnreadableImage(str(error))
    main, scenery = json.loads(stored)
    times = (*main, *scenery)
    return [Frame(clip, time, times, digest, time in scenery) for time in times]


def with_frames(dataset: Dataset) -> Dataset:
    """A clip's first row keeps its name, and stands for it. The others' end as in #t=1.250."""
    items = dataset.items
    if isinstance(items, np.ndarray) or not (
        clips := [n for n, i in enumerate(items) if is_clip(i)]
    ):
        return dataset
    check_extras(items)
    samples: list[list[Sample]] = [[item] for item in items]
    names, failures = [[name] for name in dataset.names], list[Skipped]()
    with Cache() as cache:
        found = parallel_map(lambda row: frames_of(items[row], cache), clips)
        for row, frames in zip(clips, tracked(found, "Choosing frames", len(clips)), strict=True):
            if isinstance(frames, UnreadableImage):
                failures.append(Skipped(dataset.names[row], str(frames)))
                samples[row], names[row] = [], []
            else:
                samples[row] = list(frames)
                names[row] += [f"{dataset.names[row]}#{frame.place}" for frame in frames[1:]]
    if len(failures) > len(items) / 2:
        raise FirstsightError(f"Most of the files cannot be read: {'; '.join(causes(failures))}.")
    if count := sum(len(samples[row]) for row in clips):
        message = (
            f"{counted(len(clips) - len(failures), 'clip')} gave {counted(count, 'frame')}. "
            "A clip's frames stay in one split, and it is scored once."
        )
        warn("clips", message, "", NOTE)
    return replace(
        dataset,
        items=[sample for some in samples for sample in some],
        names=np.array([name for some in names for name in some], object),
        labels=dataset.labels.take(np.repeat(np.arange(len(items)), list(map(len, samples)))),
        skipped=dataset.skipped + failures,
    )
