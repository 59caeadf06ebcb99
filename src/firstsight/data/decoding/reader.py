"""What the reader of a format provides, where Pillow does not read it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import BinaryIO, ClassVar

import numpy as np
from PIL import Image

from firstsight.data.decoding.reading import Bands

GLANCE_SIDE = 24


class Reader(ABC):
    """Making one reads the header alone. The file must stay open while it is used."""

    title: ClassVar[str]
    signature: ClassVar[re.Pattern[bytes]]  # of the file's first bytes
    may_be_deep: ClassVar[bool] = True

    size: tuple[int, int]
    nbytes: int  # of one picture
    frames = 1
    orientation: object = None  # as EXIF numbers it
    profile: object = None

    @abstractmethod
    def __init__(self, file: BinaryIO, is_first_page: bool = False) -> None: ...

    @staticmethod
    def require_library() -> None:
        """Says how to install it, if it is missing."""
        return

    @property
    @abstractmethod
    def channels(self) -> int: ...

    @abstractmethod
    def read(self) -> Image.Image | Bands:
        """Of several frames, one from the middle."""


class ClipReader(Reader):
    """A frame is known by its time, in seconds from the start, to a thousandth."""

    @abstractmethod
    def glances(self) -> Iterator[tuple[float, np.ndarray]]:
        """In any order, the times and tiny RGB pictures of the frames that are cheap to get."""

    @abstractmethod
    def pictures(self, times: Sequence[float]) -> Iterator[Image.Image | Bands]:
        """For times that ascend."""
