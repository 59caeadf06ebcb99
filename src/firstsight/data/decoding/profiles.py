"""Colour profiles, such as a phone's Display P3, applied so that every picture is in sRGB."""

import io
from functools import lru_cache
from typing import Any

from PIL import Image


def in_srgb(image: Image.Image, profile: object) -> Image.Image:
    """A profile that is damaged, or does not fit the picture, is ignored, as browsers do."""
    if not isinstance(profile, bytes) or image.mode not in ("RGB", "CMYK"):
        return image
    return transform.apply(image) if (transform := _transform(profile, image.mode)) else image


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> Any:
    """None where it would change nothing."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # so that threads can share it
        )
    except (OSError, ImageCms.PyCMSError):
        return None
    colours = bytes([200, 40, 40, 40, 200, 40, 40, 40, 200, 90, 90, 90])
    if mode == "RGB":
        after = transform.apply(Image.frombytes(mode, (4, 1), colours)).tobytes()
        if all(abs(old - new) <= 1 for old, new in zip(colours, after, strict=True)):
            return None
    return transform
