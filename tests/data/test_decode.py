import io
import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image

from firstsight import FirstsightError
from firstsight.data.decoding.decode import decode
from firstsight.data.decoding.pixels import as_image_batch
from firstsight.errors import UnreadableImage
from tests.helpers import picture, shared


def encoded(image, kind="png", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def difference(one, other):
    small = (np.asarray(image.resize((32, 32)), float) for image in (one, other))
    return np.abs(next(small) - next(small)).mean()


def test_every_sample_file_decodes_quietly_to_a_visible_picture():
    files = [path for path in shared("formats").rglob("*.*") if "LICENSE" not in path.name]
    assert len(files) > 190
    with warnings.catch_warnings(action="error"):
        for path in files:
            image = decode(path)
            assert image.mode == "RGB"
            assert image.width <= 2 or np.ptp(image) > 30, path


@pytest.mark.parametrize(
    ("name", "twin", "tolerance"),
    [
        *(
            (f"exif-orientation/Portrait_{n}.jpg", "exif-orientation/Portrait_1.jpg", 3)
            for n in range(9)
        ),
        *(
            (f"pillow/hopper{end}", "pillow/hopper.png", 4)
            for end in (".bmp", ".gif", ".jpg", ".tif", ".webp", "_rle8.bmp")
        ),
        ("pillow/pil_sample_cmyk.jpg", "pillow/pil_sample_rgb.jpg", 4),
        ("pillow/tiff_strip_cmyk_jpeg.tif", "pillow/pil_sample_cmyk.jpg", 4),
        ("pillow/16bit.MM.cropped.tif", "pillow/16bit.cropped.tif", 0),
        ("pillow/16bit.deflate.tif", "pillow/16bit.cropped.tif", 0),
        ("avif/kimono.rotate90.avif", "avif/kimono.avif", 2),
        ("avif/kimono.mirror-horizontal.avif", "avif/kimono.avif", 2),
        ("pngsuite/basi0g16.png", "pngsuite/basn0g16.png", 0),
        ("pngsuite/tbwn0g16.png", "pngsuite/tbbn0g04.png", 8),
        ("pngsuite/tbbn2c16.png", "pngsuite/tbrn2c08.png", 1),
        ("pngsuite/tbbn3p08.png", "pngsuite/tbrn2c08.png", 1),
    ],
)
def test_twins_agree(name, twin, tolerance):
    one, other = decode(shared("formats") / name), decode(shared("formats") / twin)
    assert difference(one, other) <= tolerance


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp", "tiff"])
@pytest.mark.parametrize(
    ("orientation", "stored_as"), [(2, 0), (3, 3), (4, 1), (5, 5), (6, 2), (7, 6), (8, 4)]
)
def test_orientation(kind, orientation, stored_as):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(
        picture().transpose(stored_as), kind, exif=exif, quality=95 if kind != "tiff" else None
    )
    for source in (content, Image.open(io.BytesIO(content))):
        assert decode(source).size == picture().size
        assert difference(decode(source), picture()) < 3


@pytest.mark.parametrize(
    ("values", "dtype", "kind", "expected"),
    [
        ([0, 32896, 65535], "<u2", "png", [0, 128, 255]),
        ([0, 32896, 65535], "<u2", "tiff", [0, 128, 255]),
        ([0, 32896, 65535], ">u2", "tiff", [0, 128, 255]),
        ([0, 2056, 4095], "<u2", "png", [0, 128, 255]),
        ([0, 15, 30], "<u2", "tiff", [0, 128, 255]),
        ([0, 0.502, 1], "f4", "tiff", [0, 128, 255]),
        ([0, 128, 255], "f4", "tiff", [0, 128, 255]),
        ([-10, 0.04, 10], "f4", "tiff", [0, 128, 255]),
        ([np.nan, 0.502, 1], "f4", "tiff", [0, 128, 255]),
    ],
)
def test_deep_grey(values, dtype, kind, expected):
    content = encoded(Image.fromarray(np.array([values], dtype)), kind)
    assert np.asarray(decode(content))[0].T.tolist() == [expected] * 3


@pytest.mark.parametrize("mode", ["CMYK", "P", "RGBA"])
def test_modes_keep_their_colours(mode):
    image = Image.new("RGB", (4, 4), (204, 51, 0)).convert(mode)
    assert decode(encoded(image, "tiff")).getpixel((1, 1)) == (204, 51, 0)


def test_transparency_is_laid_on_white():
    rgba = np.uint8([[[0, 0, 0, 0], [0, 0, 0, 255], [255, 0, 0, 128]]] * 5)
    for source in (encoded(Image.fromarray(rgba)), rgba):
        assert np.asarray(decode(source))[0].tolist() == [[255] * 3, [0] * 3, [255, 127, 127]]


@pytest.mark.parametrize("kind", ["gif", "tiff", "webp", "png", "mpo"])
def test_the_first_frame_of_several(kind):
    content = encoded(picture("red"), kind, save_all=True, append_images=[picture("blue")])
    assert difference(decode(content), picture("red")) < 8


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (encoded(picture(size=(300, 300)), "jpeg")[:2000], "truncated"),
        (encoded(picture())[:200], "truncated"),
        (b"", "empty file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:12", "Git LFS"),
        (b"\n<!DOCTYPE html><html>Not found", "HTML page"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9", "supported format"),
    ],
)
def test_bad_files_name_their_cause(content, cause):
    with pytest.raises(UnreadableImage, match=cause):
        decode(content, 32)


@pytest.mark.parametrize("side", [17_000, 100_000])
def test_the_pixel_limit_is_checked_on_the_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    content = encoded(picture())
    content = content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    with pytest.raises(UnreadableImage, match="256,000,000 pixels"):
        decode(content)


def test_a_48_megapixel_photo_is_decoded_small():
    assert decode(encoded(Image.new("L", (8000, 6000)), "jpeg"), 224).size == (1000, 750)


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize(
    "form", [np.float32, np.int64, lambda x: x / 255, lambda x: x * np.uint16(257)]
)
def test_arrays_in_any_usual_form(form, channels_first):
    images = np.stack([picture(seed=seed) for seed in range(3)])
    given = form(images).transpose(0, 3, 1, 2) if channels_first else form(images)
    np.testing.assert_array_equal([decode(image) for image in as_image_batch(given)], images)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (np.zeros((2, 3, 9, 3)), "first or last"),
        (np.zeros((2, 7, 9, 7)), "channels"),
        (np.full((2, 9, 9), -0.5), "neither 0-1 nor 0-255"),
        (np.full((2, 9, 9), 2.5), "neither 0-1 nor 0-255"),
        (np.full((2, 9, 9), np.nan), "NaN"),
    ],
)
def test_ambiguous_arrays_are_refused(images, cause):
    with pytest.raises(FirstsightError, match=cause):
        as_image_batch(images)
