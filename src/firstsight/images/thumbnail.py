"""Photos as JPEG for the page, whatever their own format."""

import io
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from PIL import Image

from firstsight.data.decoding.reading import TO_LOOK_AT, Reading
from firstsight.features.extractor import Extractor

LARGE_SIDE = 1600


@dataclass(frozen=True)
class Thumbnail(Extractor):
    """As an extractor, it is cached by the photo's content as features are."""

    kind: ClassVar = "thumbnail"
    dtype: ClassVar = np.uint8

    size: int = 320
    reading: Reading | None = field(default=TO_LOOK_AT, kw_only=True)

    @property
    def decode_side(self) -> int:
        return self.size * 2 // 3

    def __call__(self, image: Image.Image) -> np.ndarray:
        small, buffer = image.copy(), io.BytesIO()
        small.thumbnail((self.size, self.size))
        small.info.clear()
        small.save(buffer, "jpeg", quality=82 if max(image.size) > 100 else 98)
        return np.frombuffer(buffer.getvalue(), np.uint8)
