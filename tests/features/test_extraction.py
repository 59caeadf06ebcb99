import sqlite3
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from firstsight import FirstsightError
from firstsight.data.dataset import Layout
from firstsight.features.cache import Cache
from firstsight.features.choose import choose_extractor
from firstsight.features.classic import Edges, Hog, Pixels
from firstsight.findings import collect_findings
from tests.helpers import features_of, picture, read, save


def examples(folder, size=32, **options):
    with collect_findings() as findings:
        images, labels, X = features_of(folder, Hog(size), **options)
    return SimpleNamespace(X=X, labels=labels.values, findings=findings, **vars(images))


def test_a_second_run_decodes_nothing_even_after_a_rename(photos, monkeypatch):
    first = examples(photos)
    photos = photos.rename(photos.with_name("moved"))
    monkeypatch.setattr("firstsight.features.extractor.decode", None)
    second = examples(photos)
    assert (first.computed, second.computed) == (24, 0)
    np.testing.assert_array_equal(first.X, second.X)


def test_the_cache_tells_contents_and_extractors_apart(photos):
    examples(photos)
    save(photos / "red/red0.png", picture("blue", 99))
    assert examples(photos).computed == 1
    assert examples(photos, size=64).computed == 24


def test_labels_stay_aligned_when_files_are_skipped(photos):
    clean = examples(photos)
    (photos / "blue/a.jpg").write_bytes(b"")
    (photos / "green/green3x.jpg").write_text("<html>")
    messy = examples(photos)
    np.testing.assert_array_equal(messy.X, clean.X)
    assert list(messy.labels) == list(clean.labels)
    assert [skip.path for skip in messy.skipped] == ["blue/a.jpg", "green/green3x.jpg"]
    with pytest.raises(FirstsightError, match=r"blue/a\.jpg: empty file"):
        examples(photos, strict=True)


def test_a_run_that_would_skip_most_files_stops(photos):
    for number in range(25):
        (photos / f"red/{number}.jpg").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(FirstsightError, match=r"Most of the 49 images.*git lfs pull"):
        examples(photos)


@pytest.mark.parametrize("damage", ["header", "middle", "truncate", "value", "schema"])
def test_a_damaged_cache_is_rebuilt(photos, damage):
    clean, path = examples(photos), Cache(enabled=False).path
    content = path.read_bytes()
    if statement := {
        "value": "UPDATE entries SET value = zeroblob(length(value))",
        "schema": "ALTER TABLE entries DROP crc",
    }.get(damage):
        with sqlite3.connect(path) as database:
            database.execute(statement)
    else:
        ruined = {
            "header": b"x" * 100 + content[100:],
            "middle": content[:4096] + b"x" * 9000 + content[13096:],
        }
        path.write_bytes(ruined.get(damage, content[:10_000]))
    rebuilt = examples(photos)
    np.testing.assert_array_equal(rebuilt.X, clean.X)
    assert rebuilt.computed > 0
    assert not rebuilt.findings
    assert examples(photos).computed == 0


def test_an_unusable_cache_costs_only_a_warning(photos, monkeypatch):
    monkeypatch.setenv("FIRSTSIGHT_CACHE", str(photos / "red/red0.png/cache"))
    assert "not being kept" in examples(photos).findings[0].message


def test_the_cache_is_bounded_and_drops_the_least_recent(monkeypatch):
    monkeypatch.setenv("FIRSTSIGHT_CACHE_GB", "0.001")
    for hour in range(12):
        monkeypatch.setattr("time.time", lambda hour=hour: 3600 * hour)
        with Cache() as cache:
            cache.get("0 0")
            for entry in range(40):
                cache.put(f"{hour} {entry}", bytes(8000))
    with Cache() as cache:
        assert [bool(cache.get(key)) for key in ("0 0", "0 1", "11 39")] == [True, False, True]
    assert cache.path.stat().st_size < 1.5e6


def test_pixels_keep_small_images_as_they_are(photos):
    data = read(photos, Layout())
    extractor = choose_extractor("pixels", None, data.items)
    assert extractor == Pixels(48, 40, False)
    np.testing.assert_array_equal(features_of(photos, extractor)[2][0], np.ravel(picture("blue")))


def test_hog_sees_direction_and_hue():
    stripes = np.tile(np.uint8([0, 0, 255, 255]), (32, 8))
    across, down = (Hog(32)(Image.fromarray(s).convert("RGB")) for s in (stripes, stripes.T))
    assert [v[:-12].reshape(-1, 9).sum(axis=0).argmax() for v in (across, down)] == [0, 4]
    assert not across[-12:].any()
    assert [Hog(32)(picture(colour))[-12:].argmax() for colour in ("red", "green")] == [0, 4]


def test_edges_are_where_the_edges_are():
    image = Image.new("RGB", (64, 64))
    image.paste("white", (20, 20, 64, 64))
    edges, corners = Edges(64)(image).reshape(2, 8, 8)
    assert set(np.flatnonzero(edges[6])) == {2}
    assert np.unravel_index(corners.argmax(), (8, 8)) == (2, 2)


@pytest.mark.parametrize("name", ["pixels", "hog", "edges", "dinov2-small"])
@pytest.mark.parametrize("size", [(900, 100), (100, 900)])
def test_nothing_near_an_edge_is_lost(name, size, request):
    plain = Image.new("RGB", size, "grey")
    marked = plain.copy()
    marked.paste("red", (0, 0, 40, 40))
    extractor = (
        request.getfixturevalue("backbone")
        if "dino" in name
        else choose_extractor(name, None, [plain])
    )
    one, other = (extractor(image).astype(float) for image in (plain, marked))
    assert np.linalg.norm(one - other) > 0.02 * np.linalg.norm(other)
