"""A plugin for pydicom, which by itself lacks lossless JPEG, 12-bit JPEG and JPEG-LS.

imagecodecs is installed anyway, and pydicom's usual plugin for these is under the GPL.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder


def _jpeg(content: bytes, samples: int) -> np.ndarray:
    """The components as they are stored. pydicom converts their colours."""
    space = "RGB" if samples == 3 else None
    return imagecodecs.jpeg8_decode(content, colorspace=space, outcolorspace=space)


def _jpeg_ls(content: bytes, samples: int) -> np.ndarray:
    return imagecodecs.jpegls_decode(content)


def _jpeg_2000(content: bytes, samples: int) -> np.ndarray:
    return imagecodecs.jpeg2k_decode(content)


_DECODERS: dict[str, Callable[[bytes, int], np.ndarray]] = {
    **dict.fromkeys([uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1], _jpeg),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, _jpeg_ls),
    **dict.fromkeys([uid.JPEG2000Lossless, uid.JPEG2000], _jpeg_2000),
    **dict.fromkeys([uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K], _jpeg_2000),
}


def register() -> None:
    for syntax in _DECODERS:
        with suppress(ValueError):  # another thread was first
            get_decoder(syntax).add_plugin("firstsight", (__name__, decode_frame.__name__))


def is_available(syntax: str) -> bool:
    return syntax in _DECODERS


def decode_frame(content: bytes, runner: Any) -> bytes:
    values = _DECODERS[runner.transfer_syntax](content, runner.samples_per_pixel)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # the codec has undone these
        runner.set_option("photometric_interpretation", "RGB")
    return values.tobytes()
