import numpy as np
import pytest

import firstsight
from firstsight.report import formatting
from tests.helpers import QUICK, blobs, class_folders, picture, save

NASTY = "<script>alert(1)<\\script><img src=x onerror=alert(2)>$^$"


def assert_fits_a_phone_and_draws(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def test_a_messy_run_in_a_browser(page, tmp_path):
    photos = class_folders(tmp_path / "photos/train", 20).parent
    class_folders(photos / "test", 12, first=50)
    save(photos / f"test/red/{NASTY}.png", picture("blue", 3))
    save(photos / "train/red/mislabelled.png", picture("blue", 99))
    (photos / "train/red/empty.jpg").touch()
    for split in ("train", "test"):
        (photos / split / "green").rename(photos / split / NASTY)
    firstsight.train(
        photos, features="pixels", size=8, classifier="softmax,svm,knn", output=tmp_path / "run"
    )
    page.goto((tmp_path / "run/report.html").as_uri())

    verdict = page.inner_text("#verdict")
    assert "97.3%" in verdict
    assert "95% interval" in verdict
    assert "Keep related images out" in verdict
    assert "new images may do worse" in verdict
    assert page.locator("#classifiers .chart").count() == 3
    assert page.locator("#mistakes img:not(.heat)").count() == 4
    assert page.locator("#suspects img").count() == 1
    assert page.locator("#templates img").count() == 3
    assert page.locator("#calibration img, #map img").count() == 2
    assert NASTY in page.inner_text("#classes")
    assert all(
        word in page.inner_text("#data") for word in ("Leaks", "different labels", "empty.jpg")
    )
    assert_fits_a_phone_and_draws(page)


def test_an_evaluation_shows_its_simulations_and_the_training_images(
    page, command, saved_run, photos
):
    save(photos / "red/wrong.png", picture("blue", 99))
    assert command("evaluate", saved_run, photos, "--robustness", "-o", photos / "r.html")[0] == 0
    page.goto((photos / "r.html").as_uri())
    assert "simulations" in page.inner_text("#robustness")
    assert page.locator("#robustness img").count() == 21
    assert page.locator("#mistakes img:not(.heat)").count() == 4
    assert_fits_a_phone_and_draws(page)


def test_many_classes_with_long_names_stay_small(page, tmp_path):
    X, y = blobs(3000, 8, 600)
    names = np.char.multiply(np.char.add(y.astype(str), "-long"), 200)
    firstsight.train(
        (X, names), classifier="knn", k=1, metric="l2", vote="uniform", output=tmp_path
    )
    assert (tmp_path / "report.html").stat().st_size < 2e6
    page.goto((tmp_path / "report.html").as_uri())
    assert "500 least confused classes are left out" in page.inner_text("#confusion")
    assert_fits_a_phone_and_draws(page)


@pytest.mark.parametrize(("test_size", "phrase"), [(0, "a little high"), (None, "too few images")])
def test_the_verdict_says_where_its_figure_comes_from(photos, tmp_path, test_size, phrase):
    firstsight.train(photos, test_size=test_size, output=tmp_path / "run", **QUICK)
    assert phrase in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    ("count", "expected"), [(1, "1 label"), (25, "25 labels"), (1000, "at least 1,000 labels")]
)
def test_a_full_list_of_suspects_is_not_taken_for_all_of_them(count, expected):
    record = {"suspects": [{"path": "a.jpg", "confidence": 0.99}] * count}
    assert formatting.sure_suspects(record)[1] == expected
