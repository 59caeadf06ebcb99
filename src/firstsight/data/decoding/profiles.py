"""Colour profiles, such as a phone's Display P3, applied so that every picture is in sRGB."""

import io
import re
import struct
from functools import lru_cache
from typing import Any

from PIL import Image

from firstsight.data.decoding.nclx import Nclx, table_to_srgb

_NCLX_BOX = re.compile(rb"colrnclx(.{4})", re.DOTALL)


def profile_of(image: Image.Image, start: bytes) -> bytes | Nclx | None:
    """`start` is that of its file, as Pillow does not pass on an AVIF's numbers."""
    if profile := image.info.get("icc_profile"):
        return profile
    if stated := image.info.get("nclx_profile"):
        return Nclx(stated["color_primaries"], stated["transfer_characteristics"])
    if image.format == "AVIF" and (box := _NCLX_BOX.search(start)):
        return Nclx(*struct.unpack(">HH", box[1]))
    return None


def in_srgb(image: Image.Image, profile: object) -> Image.Image:
    """A profile that is damaged, or does not fit the picture, is ignored, as browsers do."""
    if isinstance(profile, Nclx):
        return image.filter(table) if (table := table_to_srgb(profile)) else image
    if not isinstance(profile, bytes) or image.mode not in ("RGB", "CMYK"):
        return image
    if profile[16:20] == b"GRAY":
        is_grey = image.mode == "RGB" and image.getchannel("R") == image.getchannel("B")
        transform = _transform(profile, "L") if is_grey else None
        return transform.apply(image.getchannel("G")) if transform else image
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
