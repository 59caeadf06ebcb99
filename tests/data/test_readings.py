"""One rule for a data set's deep images, all their channels, and colour profiles."""

import io
import json

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

import firstsight
from firstsight.data.decoding.decode import decode
from firstsight.data.decoding.reading import Reading
from firstsight.data.decoding.survey import readings_for
from tests.helpers import QUICK, picture, save

COLOUR = np.asarray(picture())
SMALL = {"features": "pixels", "size": 4, "classifier": "knn", "k": 1, "metric": "l2"}


def tiff(values, **options):
    tifffile.imwrite(content := io.BytesIO(), values, **options)
    return content.getvalue()


def counts(seed, warmth=0):
    pattern = np.asarray(picture(seed=seed), float)[..., 1]
    return (51_500 + pattern + warmth).astype(np.uint16)


def learned(images, channels=None):
    return readings_for(images, np.arange(len(images)), channels)


def test_hot_pixels_and_missing_values_do_not_move_the_range():
    clean = [counts(seed).astype("f") for seed in range(9)]
    dirty = [image.copy() for image in clean]
    for image in dirty:
        image[3, 3], image[9, 9], image[:2, :9], image[-6:, -6:] = 65535, 0, np.nan, -9999
    files = [tiff(image, extratags=[(42113, "s", 0, "-9999")]) for image in dirty]
    (ours,), (theirs,) = learned(list(map(tiff, clean))), learned(files)
    assert ours.black + ours.white == pytest.approx(theirs.black + theirs.white, abs=8)
    assert ours.white[0] - ours.black[0] < 256


def test_the_scale_is_the_data_sets_and_travels_with_the_model(tmp_path, command):
    for seed in range(20):
        name, warmth = [("cold", 0), ("warm", 90)][seed % 2]
        save(tmp_path / f"data/{name}/{seed}.png", Image.fromarray(counts(seed, warmth)))
    run = firstsight.train(tmp_path / "data", output=tmp_path / "run", test_size=0, **SMALL)
    hot = counts(99)
    hot[0, 0] = 65535
    photo = save(tmp_path / "new.png", Image.fromarray(hot))
    assert firstsight.load(tmp_path / "run").predict([photo, counts(98, 90)]).tolist() == [
        "cold",
        "warm",
    ]
    command("export", tmp_path / "run", "-o", tmp_path / "m.onnx", "--with-images")
    assert (
        json.loads(command("predict", tmp_path / "m.onnx", photo, "--json")[1])["label"] == "cold"
    )
    assert run.model.extractor.identity()["reading"]["black"][0] > 51_000


@pytest.mark.parametrize("form", ["samples", "planar", "pages", "imagej", "array"])
def test_every_channel_is_used_unless_some_are_chosen(form):
    def image(seed):
        bands = np.stack([counts(7 * seed + n, 200 * (seed % 2) * (n == 4)) for n in range(5)])
        if form == "array":
            return bands.transpose(1, 2, 0)
        return tiff(
            bands.transpose(1, 2, 0) if form == "samples" else bands,
            **{"imagej": True, "metadata": {"axes": "CYX"}}
            if form == "imagej"
            else {"photometric": "minisblack"},
            planarconfig={"samples": "contig", "planar": "separate"}.get(form),
        )

    images, new = [image(seed) for seed in range(16)], [image(seed) for seed in range(50, 56)]
    assert [one.channels for one in learned(images)] == [(1, 2, 3), (3, 4, 5)]
    for channels in (None, "5,1"):
        model = firstsight.train(
            (images, [0, 1] * 8), channels=channels, test_size=0, **SMALL
        ).model
        assert model.predict(new).tolist() == [0, 1] * 3
    with pytest.raises(firstsight.FirstsightError, match="has 3 channels"):
        model.predict(picture())


def test_a_stack_of_slices_is_read_as_its_brightest_values():
    stack = np.stack([COLOUR[..., n] for n in range(3)])
    found = decode(tiff(stack, imagej=True, metadata={"axes": "ZYX"}))
    np.testing.assert_array_equal(np.asarray(found)[..., 0], stack.max(axis=0))


def with_xmp():
    (notes := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "<x/>" * 600_000, zip=True)
    picture().save(content := io.BytesIO(), "png", pnginfo=notes)
    return content.getvalue()


TWELVE_BITS = np.rint(COLOUR * (4095 / 255)).astype(np.uint16)
VALID_FILES = {
    "big-endian BigTIFF": lambda: tiff(COLOUR, bigtiff=True, byteorder=">"),
    "JPEG 2000 TIFF": lambda: tiff(COLOUR, compression="jpeg2000"),
    "WebP TIFF": lambda: tiff(COLOUR, compression="webp"),
    "LERC TIFF": lambda: tiff(COLOUR, compression="lerc"),
    "planar TIFF": lambda: tiff(
        COLOUR.transpose(2, 0, 1)[[0, 1, 2, 0]], photometric="minisblack", planarconfig=2
    ),
    "JP2": lambda: imagecodecs.jpeg2k_encode(TWELVE_BITS, 0, codecformat="jp2"),
    "PPM": lambda: b"P6\n# scan\n48 40\n65535\n" + TWELVE_BITS.astype(">u2").tobytes(),
    "PNG with XMP": with_xmp,
}


@pytest.mark.parametrize("kind", VALID_FILES)
def test_unusual_valid_files(kind):
    np.testing.assert_allclose(decode(VALID_FILES[kind]()), COLOUR, atol=2)


@pytest.mark.parametrize("kind", ["png", "tiff", "webp"])
def test_a_colour_profile_is_applied_except_for_older_models(kind):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    picture().save(content := io.BytesIO(), kind, icc_profile=swapped, lossless=True)
    np.testing.assert_allclose(
        decode(content.getvalue(), None, Reading()), COLOUR[..., ::-1], atol=2
    )
    np.testing.assert_array_equal(decode(content.getvalue(), None, None), COLOUR)


def test_open_files_and_opencvs_arrays(saved_run, photos):
    model, path = firstsight.load(saved_run), photos / "red/red0.png"
    with path.open("rb") as file:
        assert model.predict([file, io.BytesIO(path.read_bytes())]).tolist() == ["red", "red"]
    assert model.predict(COLOUR[..., ::-1], channel_order="bgr") == ["red"]
    frames = [np.asarray(picture(c, seed))[..., ::-1] for seed in range(4) for c in ("red", "blue")]
    run = firstsight.train((frames, ["red", "blue"] * 4), channel_order="bgr", test_size=0, **QUICK)
    assert run.model.predict(path) == ["red"]


def test_one_bad_file_costs_one_row(command, saved_run, tmp_path, monkeypatch):
    inbox, long = tmp_path / "inbox", "n" * 251 + ".png"
    save(inbox / "thin.png", Image.new("1", (3_000_000, 1)))
    for folder in ("a", "b"):
        save(inbox / folder / long, picture("red", ord(folder)))
    gone, decide = save(inbox / "gone.png"), firstsight.load(saved_run).target.to_row.__func__
    monkeypatch.setattr(
        "firstsight.targets.classes.Classes.to_row",
        lambda *given: gone.unlink(missing_ok=True) or decide(*given),
    )
    outputs = "--copy-to", tmp_path / "sorted", "--heatmaps", tmp_path / "maps"
    status, output, _ = command("predict", saved_run, inbox, "--json", *outputs)
    assert status == 0
    assert ["error" in json.loads(line) for line in output.splitlines()] == [
        False,
        False,
        True,
        True,
    ]
    assert len(list(tmp_path.glob("sorted/red/*"))) == len(list(tmp_path.glob("maps/*"))) == 2
