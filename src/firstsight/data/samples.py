"""A sample says where one picture is. That need not be a whole file."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from firstsight.data.decoding.reading import Bands


@dataclass(frozen=True)
class FilePart(ABC):
    """One of several pictures in a file, such as a frame of a clip."""

    file: Path | bytes

    @property
    @abstractmethod
    def place(self) -> str:
        """Text that tells it from the file's other pictures."""

    @abstractmethod
    def picture(self) -> Image.Image | Bands: ...


Sample = Path | FilePart | bytes | Image.Image | np.ndarray


def file_of(sample: object) -> Path | None:
    """None for a picture that is in memory."""
    file = sample.file if isinstance(sample, FilePart) else sample
    return file if isinstance(file, Path) else None
