"""A frame as a sample.

A frame may need every one since the last key frame, so a clip's chosen frames are decoded together.
Each thread keeps those of the last clips that it met, and threads share them.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np
from PIL import Image

from firstsight.data.clips.choosing import Choice, chosen_frames
from firstsight.data.decoding.opening import check_limits, opened_image, reader_for
from firstsight.data.decoding.reader import ClipReader
from firstsight.data.decoding.reading import Bands
from firstsight.data.decoding.video import Video
from firstsight.data.files.walk import PHOTO_SUFFIXES
from firstsight.data.samples import FilePart
from firstsight.errors import UnreadableImage

_KEPT_BY_THREAD = 2


@dataclass(frozen=True)
class Frame(FilePart):
    time: float  # in seconds
    # Of the clip's other frames that will be wanted, and its hash when they were chosen.
    times: tuple[float, ...] = field(default=(), compare=False)
    clip_hash: str = field(default="", compare=False)
    is_scenery: bool = field(default=False, compare=False)

    @property
    def place(self) -> str:
        return f"t={self.time:.3f}"

    def picture(self) -> Image.Image | Bands:
        if not self.times:
            return _decoded(self.file, [self.time])[self.time]
        with _lock:
            shared = _in_use.setdefault((self.clip_hash, self.times), _Pictures())
        if shared not in (recent := _recent.clips):
            recent.append(shared)
        with shared.lock:
            shared.by_time = shared.by_time or _decoded(self.file, sorted(self.times))
        return shared.by_time[self.time]


class _Pictures:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.by_time: dict[float, Image.Image | Bands] = {}


class _Recent(threading.local):
    def __init__(self) -> None:
        self.clips: deque[_Pictures] = deque(maxlen=_KEPT_BY_THREAD)


_lock, _recent = threading.Lock(), _Recent()
_in_use: WeakValueDictionary[object, _Pictures] = WeakValueDictionary()


def is_clip(sample: object) -> bool:
    is_candidate = isinstance(sample, Path) and sample.suffix.lower() not in PHOTO_SUFFIXES
    if isinstance(sample, Path | bytes) and (is_candidate or isinstance(sample, bytes)):
        with suppress(UnreadableImage), opened_image(sample) as (file, start):
            reader = reader_for(start)
            if reader and issubclass(reader, ClipReader):
                return reader is Video or reader(file).frames > 1
    return False


def is_scenery(sample: object) -> bool:
    return isinstance(sample, Frame) and sample.is_scenery


def chosen_times(clip: Path | bytes) -> Choice:
    with _reading(clip) as reader:
        glances = dict(sorted(reader.glances(), key=lambda glance: glance[0]))
        if not glances:
            raise UnreadableImage("a clip with no pictures that can be decoded")
        return chosen_frames(np.array(list(glances)), np.array(list(glances.values())))


def _decoded(clip: Path | bytes, times: list[float]) -> dict[float, Image.Image | Bands]:
    with _reading(clip) as reader:
        return dict(zip(times, reader.pictures(times), strict=True))


@contextmanager
def _reading(clip: Path | bytes) -> Iterator[ClipReader]:
    with opened_image(clip) as (file, start):
        if not (kind := reader_for(start)) or not issubclass(kind, ClipReader):
            raise UnreadableImage("it changed while it was read")
        reader = kind(file)
        check_limits(reader.size, reader.nbytes, reader.frames)
        yield reader
