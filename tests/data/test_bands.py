"""Files whose picture is not simply their first three bands, or their first page."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms

import firstsight
from firstsight.data.decoding.decode import decode, has_more_frames
from firstsight.data.decoding.reading import TO_LOOK_AT, Reading
from firstsight.data.decoding.survey import readings_for
from tests.helpers import picture

COLOUR = np.asarray(picture())
SMALL = {"features": "pixels", "size": 4, "classifier": "knn", "k": 1, "metric": "l2"}


def tiff(values, **options):
    tifffile.imwrite(content := io.BytesIO(), values, **options)
    return content.getvalue()


def encoded(values, kind="png", **options):
    Image.fromarray(values).save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def with_infrared(seed, level=60):
    return np.dstack([picture(seed=seed), np.asarray(picture(seed=seed + 99))[..., 1] // 4 + level])


FORMS = {
    "tiff": tiff,
    "premultiplied": lambda values: tiff(values, photometric="rgb", extrasamples=[1]),
    "png": encoded,
    "array": lambda values: values,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_fourth_band_of_measurements_is_learned_from_and_not_laid_on_white(form, tmp_path):
    images = [form(with_infrared(n, [20, 170][n % 2])) for n in range(22)]
    firstsight.train((images[:16], [0, 1] * 8), test_size=0, output=tmp_path, **SMALL)
    model = firstsight.load(tmp_path)
    assert model.predict(images[16:]).tolist() == [0, 1] * 3
    for reading in (model.extractor.parts[0].reading, TO_LOOK_AT):
        np.testing.assert_array_equal(decode(images[0], None, reading), COLOUR)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_cut_outs_are_laid_on_white_even_if_one_is_faint(form):
    cut_outs = [with_infrared(n) for n in range(6)]
    for values in cut_outs[1:]:
        values[..., 3] = np.minimum(np.arange(48) * 20, 255)
    images = list(map(form, cut_outs))
    assert readings_for(images, np.arange(6), None) == [Reading()]
    assert decode(images[1]).getpixel((0, 0)) == (255, 255, 255)


def test_one_file_with_fewer_bands_is_skipped_and_the_others_keep_theirs(tmp_path):
    for n in range(21):
        bands = np.dstack([picture(seed=n), picture(seed=n + 50)]).astype(np.uint16)
        bands[..., 5] += 900 * (n % 2)
        (folder := tmp_path / "ab"[n % 2]).mkdir(exist_ok=True)
        content = tiff(bands[..., : 6 if n else 4], photometric="minisblack", planarconfig="contig")
        (folder / f"{n}.tif").write_bytes(content)
    run = firstsight.train(tmp_path, test_size=0, **SMALL)
    assert run.model.extractor.channels == [1, 2, 3, 4, 5, 6]
    for record in (run.contents, firstsight.evaluate(run, tmp_path).contents):
        assert [skip.path for skip in record.skipped] == ["a/0.tif"]


@pytest.mark.parametrize("subifds", [1, 0])
def test_the_full_image_is_read_and_not_the_thumbnail_before_it(tmp_path, subifds):
    with tifffile.TiffWriter(path := tmp_path / "scan.tif") as file:
        file.write(COLOUR[::4, ::4], subfiletype=1, subifds=subifds, metadata=None)
        file.write(COLOUR, metadata=None)
    np.testing.assert_array_equal(decode(path), COLOUR)
    assert not has_more_frames(path)


@pytest.mark.parametrize("options", [{}, {"imagej": True, "metadata": {"axes": "ZYXS"}}])
def test_a_colour_stack_is_read_as_its_brightest_values(options):
    stack = np.stack([picture(colour) for colour in ("red", "green", "blue", "red", "blue")])
    np.testing.assert_array_equal(decode(tiff(stack, **options)), stack.max(axis=0))


def test_a_grey_profile_is_applied():
    header = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()[:128])
    linear = b"curv" + struct.pack(">IIH2x", 0, 1, 256)
    header[:4], header[16:20] = struct.pack(">I", 160), b"GRAY"
    profile = bytes(header) + struct.pack(">I4sII", 1, b"kTRC", 144, 16) + linear
    content = encoded(np.full((8, 8), 55, np.uint8), icc_profile=profile)
    assert decode(content).getpixel((0, 0)) == pytest.approx((128, 128, 128), abs=1)


@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "expected"),
    [
        (1, 13, (200, 40, 40), (200, 40, 40)),
        (12, 13, (184, 56, 48), (200, 40, 40)),
        (1, 8, (55, 55, 55), (128, 128, 128)),
        (9, 16, (109, 109, 109), (128, 128, 128)),
    ],
)
def test_the_colours_that_a_heic_states_by_number(primaries, transfer, stored, expected):
    heif = pillow_heif.from_pillow(Image.new("RGB", (64, 64), stored))
    colours = {"color_primaries": primaries, "transfer_characteristics": transfer}
    heif.save(content := io.BytesIO(), quality=-1, matrix_coefficients=6, **colours)
    assert decode(content.getvalue()).getpixel((9, 9)) == pytest.approx(expected, abs=4)
