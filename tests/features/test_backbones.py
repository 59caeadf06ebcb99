import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16
from PIL import Image

import firstsight
from firstsight import FirstsightError
from firstsight.features.cache import Cache
from firstsight.features.choose import choose_extractor
from firstsight.features.hub import hub_file
from firstsight.features.stream import extract_each
from firstsight.features.transformer.dinov2 import POOLS
from firstsight.features.transformer.siglip import fewer_positions
from firstsight.features.transformer.siglip_text import Captions, Tokenizer
from firstsight.features.weights import PUBLISHED, is_downloaded
from firstsight.utils.arrays import unit_rows
from tests.features import reference_vectors
from tests.features.tiny import tiny_dinov2, tiny_siglip
from tests.helpers import picture

PHOTO = picture(size=reference_vectors.PHOTO_SIZE)


def assert_alike(ours, theirs, cosine, lengths):
    """Pool by pool."""
    ours, theirs = np.reshape(ours, theirs.shape), theirs.astype(float)
    assert (unit_rows(ours) * unit_rows(theirs)).sum(axis=-1).min() > cosine
    np.testing.assert_allclose(*np.linalg.norm([ours, theirs], axis=-1), rtol=lengths)


@pytest.mark.parametrize(("precision", "cosine"), [("float32", 0.9999), ("int8", 0.98)])
def test_vectors_match_transformers(backbone, precision, cosine):
    extractor = backbone.named("dinov2-small", 224, precision)
    ours = [extractor(picture(size=size)) for size in reference_vectors.SIZES]
    assert_alike(ours, np.load(reference_vectors.FILE), cosine, 0.02)


def test_8_bits_keep_the_features_of_a_network_with_outlier_units(tmp_path, simd):
    folder = tiny_dinov2(tmp_path / "weights")
    ours, precise = (choose_extractor(f"{folder}{p}", 70, [])(PHOTO) for p in ("", ":float32"))
    assert_alike(ours, precise.reshape(len(POOLS), -1), 0.998, 0.01)


def test_weights_in_bfloat16(tmp_path):
    folders = tiny_dinov2(tmp_path / "short", bfloat16), tiny_dinov2(tmp_path / "full")
    script = "import sys, firstsight.features.choose as c; c.backbone(sys.argv[1]).prepare()"
    subprocess.run([sys.executable, "-c", script, folders[0]], check=True)  # with no ml_dtypes yet
    short, full = (choose_extractor(str(folder), 56, [])(PHOTO) for folder in folders)
    assert_alike(short, full, 0.999, 0.01)


def test_the_class_token_matches_transformers(backbone):
    ours = choose_extractor("dinov2-small:class", None, [])(PHOTO)
    assert_alike(ours, np.load(reference_vectors.CLASS_TOKEN_FILE), 0.97, 0.06)


@pytest.mark.parametrize(("name", "size"), reference_vectors.SIGLIPS.items())
def test_the_siglips_match_transformers(backbone, name, size):
    ours = choose_extractor(name, size, [])(PHOTO)
    assert_alike(ours, np.load(reference_vectors.SIGLIP_FILE)[name], 0.97, 0.06)


def test_a_siglip_matches_transformers_at_any_size_of_whole_patches(tmp_path):
    folder, expected = tiny_siglip(tmp_path / "weights"), np.load(reference_vectors.SIGLIP_FILE)
    for size in reference_vectors.TINY_SIZES:
        ours = choose_extractor(f"{folder}:float32", size + 5, [])(PHOTO)
        np.testing.assert_allclose(ours, expected[f"tiny@{size}"].ravel(), atol=1e-4)


def test_captions_are_split_into_tokens_as_by_transformers(backbone):
    expected = np.load(reference_vectors.TOKENS_FILE).tolist()
    for name, rows in zip(reference_vectors.SIGLIPS, expected, strict=True):
        row = PUBLISHED[name]
        tokenizer = Tokenizer(hub_file(row.repository, row.revision, *row.vocabulary[:2]))
        assert [tokenizer(caption, 64) for caption in reference_vectors.ODD_CAPTIONS] == rows


def test_siglip_2s_captions_match_transformers(backbone):
    siglip = choose_extractor("siglip2-base", None, [])
    if not is_downloaded(siglip.published, "text"):
        pytest.skip("would download 1.1 GB")
    ours = Captions(siglip)(reference_vectors.CAPTIONS)
    assert_alike(ours, unit_rows(np.load(reference_vectors.CAPTIONS_2_FILE)), 0.99, 0.01)


def test_features_never_depend_on_the_batch(backbone):
    small, images = replace(backbone, size=56), [picture(seed=seed) for seed in range(6)]
    together = list(extract_each(images, small, Cache(enabled=False)))
    np.testing.assert_array_equal(together[4].vector, small(images[4]))


@pytest.mark.parametrize(
    ("size", "resized"),
    [
        ((50, 50), (224, 224)),
        ((4000, 3000), (252, 196)),
        ((100, 400), (112, 448)),
        ((9000, 1), (3584, 14)),
    ],
)
def test_images_keep_their_shape_at_the_same_cost(backbone, size, resized):
    assert backbone.resized(*size) == resized


def test_a_folder_of_weights_works_offline_and_is_checked(photos, tmp_path, monkeypatch):
    tiny_dinov2(tmp_path / "project/weights")
    monkeypatch.setattr("firstsight.features.hub.hub_file", None)
    flags = {
        "features": tmp_path / "project/weights",
        "size": 28,
        "classifier": "knn",
        "test_size": 0,
    }
    firstsight.train(photos, output=tmp_path / "project/run", **flags)
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    assert str(tmp_path).encode() not in (moved / "run/model.safetensors").read_bytes()
    assert firstsight.load(moved / "run").predict(photos / "red/red0.png") == ["red"]
    with (moved / "weights/model.safetensors").open("ab") as file:
        file.write(b"x")
    with pytest.raises(FirstsightError, match=r"weights .* differ"):
        firstsight.load(moved / "run").predict(picture())


def test_every_instruction_set_gives_nearly_the_same_features(backbone, simd):
    ours, theirs = (
        backbone.named("dinov2-small", 70, precision)(picture()).reshape(len(POOLS), -1)
        for precision in ("int8", "float32")
    )
    assert (unit_rows(ours) * unit_rows(theirs)).sum(axis=1).min() > 0.98


@pytest.mark.parametrize("count", range(4, 14))
def test_fewer_positions_keep_the_sinks_and_their_order(count):
    positions = np.dstack([*np.indices((14, 14)), np.zeros((14, 14))])
    positions[[2, 3, 10], [0, 13, 13], 2] = 50
    kept = fewer_positions(positions, count)
    assert (kept[..., 2] == 50).sum() == 3
    assert (np.diff(kept[:, 0, 0]) > 0).all() and (np.diff(kept[0, :, 1]) > 0).all()


def test_a_siglip_is_resized_and_cut_as_its_publisher_says(tmp_path):
    image, folder = picture(size=(300, 200)), tiny_siglip(tmp_path / "weights", patch=14)
    published = choose_extractor("siglip2-base", 144, [])
    assert published.fitted(image) == image.resize((144, 144), Image.Resampling.BILINEAR)
    (folder / "preprocessor_config.json").write_text('{"resample": 2}')
    own = choose_extractor(str(folder), 60, [])
    assert own.fitted(image) == image.resize((56, 56), Image.Resampling.BILINEAR)
    assert own.tokens(own.fitted(image), [12]).shape[1] == 16
