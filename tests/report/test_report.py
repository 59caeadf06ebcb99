import json
import shlex
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

import firstsight
from firstsight.record import BackboneWeight, Candidate, Suspect
from firstsight.report import formatting
from firstsight.report.kinds import KINDS
from tests.helpers import QUICK, blobs, class_folders, picture, save

NASTY = "<script>alert(1)<\\script><img src=x onerror=alert(2)>$^$"


def assert_fits_a_phone_and_draws(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def test_a_messy_run_in_a_browser(page, tmp_path):
    photos = class_folders(tmp_path / "photos/train", 20).parent
    class_folders(photos / "test", 12, first=50)
    save(photos / f"test/red/{NASTY}.png", picture("blue", 98))
    save(photos / "test/red/leak.png", picture("red", 3))
    save(photos / "train/red/twin.png", picture("blue", 3))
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
    assert "97.4% right, of 38" in page.inner_text("#on-all")
    assert "leak" not in page.inner_text(".fix")
    page.click("#contents a[href='#suspects']")
    page.click("#suspects img")
    assert page.locator("dialog img").bounding_box()["width"] > 300
    page.keyboard.press("Escape")
    page.evaluate("document.querySelector('dialog').remove()")
    assert page.locator("#classifiers .chart").count() == 3
    assert "No other candidate" in page.inner_text("#why") or "chance" in page.inner_text("#why")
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
    photos = class_folders(photos.with_name("new"), first=100)
    save(photos / "red/wrong.png", picture("blue", 99))
    assert command("evaluate", saved_run, photos, "--robustness", "-o", photos / "r.html")[0] == 0
    page.goto((photos / "r.html").as_uri())
    assert firstsight.load(saved_run).identifier in page.inner_text("#verdict")
    assert "simulations" in page.inner_text("#robustness")
    assert page.locator("#robustness img").count() == 21
    assert page.locator("#mistakes img:not(.heat)").count() == 4
    assert_fits_a_phone_and_draws(page)


def test_many_classes_with_long_names_stay_small(page, tmp_path):
    X, y = blobs(1800, 8, 600)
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
    record = SimpleNamespace(suspects=[Suspect("a.jpg", "cat", "dog", 0.99, 0.01)] * count)
    assert formatting.sure_suspects(record)[1] == expected


def test_a_cell_opens_its_pair_and_every_path_is_whole(page, command, saved_run, photos):
    names = [f"red/2024 June/IMG_20240612_1402{n:02}.png" for n in range(30)]
    for seed, name in enumerate(names):
        save(photos / name, picture("blue", 100 + seed))
    save(photos / "blue/odd.png", picture("red", 99))
    class_folders(photos, 60, ["red"], first=200)
    command("evaluate", saved_run, photos, "-o", photos / "r.html")
    page.goto((photos / "r.html").as_uri())
    page.locator(".matrix a", has_text="1").click()
    expect(page.locator("#pair-1 img")).to_have_attribute("alt", "blue/odd.png")
    page.locator(".matrix a", has_text="30").click()
    assert "red taken for blue: 30 images" in page.inner_text("#pair-0")
    assert "Leaks" in page.inner_text("#data")
    for section in ("#pair-0", "#suspects"):
        page.locator(section).get_by_text("are drawn").click()
        assert set(page.locator(f"{section} .path:visible").all_inner_texts()) >= set(names)
    assert shlex.split(page.inner_text("#suspects code")) == ["firstsight", "label", str(photos)]
    assert f"photos · {date.today()}" in page.inner_text(".brand")
    assert_fits_a_phone_and_draws(page)


def test_many_classes_on_a_phone_in_the_dark_and_on_paper(page, tmp_path):
    X, y = blobs(1200, 8, 81, spread=0.7)
    names = np.char.add("Arla-Ecological-Medium-Fat-Milk-", y.astype(str))
    firstsight.train((X, names), classifier="softmax", reg=0.01, output=tmp_path)
    page.emulate_media(color_scheme="dark")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 30)"
    assert page.locator("#pair-0").bounding_box()["y"] < page.locator(".matrix").bounding_box()["y"]
    headers = page.locator(".matrix th[scope=row]").last, page.locator(".matrix th[scope=col]").last
    page.eval_on_selector(".matrix", "(table) => table.parentElement.scrollTo(1e5, 1e5)")
    page.eval_on_selector(".matrix", "(table) => table.parentElement.scrollIntoView()")
    for header in headers:
        expect(header).to_be_in_viewport(ratio=0.95)
        assert header.inner_text() == max(names)
    assert page.locator("#curves svg").count() == 81
    assert_fits_a_phone_and_draws(page)

    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0
    assert page.eval_on_selector_all(
        ".scroll", "(all) => all.every((s) => s.scrollHeight <= s.clientHeight + 1)"
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_model_at_chance_doubts_no_label(page, tmp_path):
    random = np.random.default_rng(0)
    images, y = random.integers(256, size=(300, 6, 6), dtype=np.uint8), np.arange(300) % 20
    images[1] = images[10]
    run = firstsight.train(
        (images, np.minimum(y, 3)), features="pixels", classifier="softmax", output=tmp_path
    )
    page.goto((tmp_path / "report.html").as_uri())
    assert run.record["conflicts"]
    assert not run.record["suspects"]
    assert "never recognises" in page.inner_text(".fix")


def test_one_photo_makes_no_bold_figure_and_no_verdict_on_its_class(
    page, command, saved_run, tmp_path
):
    save(tmp_path / "new/red/one.png", picture("blue", 99))
    command("evaluate", saved_run, tmp_path / "new", "-o", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    assert page.inner_text("h1") == "0 of 1 image right"
    assert "never recognises" not in page.inner_text(".fix")
    assert "1 images" not in page.inner_text("main")


def test_robustness_has_one_baseline_and_the_worst_condition_first(command, saved_run, photos):
    photos = class_folders(photos.with_name("new"), first=100)
    save(photos / "red/wrong.png", picture("blue", 99))
    result = json.loads(command("evaluate", saved_run, photos, "--robustness", "--json")[1])
    assert result["robustness"]["baseline"] == result["accuracy"]
    lowest = [min(accuracies) for accuracies in result["robustness"]["challenges"].values()][:-1]
    assert lowest == sorted(lowest)


@pytest.mark.parametrize(
    ("train", "names", "expected"),
    [
        (300, ["ok", "dent"], ["--normal ok"]),
        (3000, ["ok", "dent"], ["--fine-tune"]),
        (40, ["ok", "dent"], ["--effort best", "--normal ok"]),
        (40, ["0", "1"], ["--normal 0"]),
    ],
)
def test_other_kinds_of_model_are_named_where_they_tend_to_help(train, names, expected):
    run = SimpleNamespace(features={"kind": "dinov2"}, classes=names, counts={"train": train})
    run.settings, run.fine_tuning, run.sampled = {"effort": None}, None, []
    scores = SimpleNamespace(accuracy=0.9, balanced_accuracy=0.7, largest_class=(names[0], 0.9))
    for flag, line in zip(expected, KINDS["classes"].other_ways(scores, run), strict=True):
        assert flag in line


@pytest.mark.parametrize(
    ("kept", "weight_of_dinov2", "accuracy", "train", "time"),
    [
        (["dinov2", "siglip"], 0.55, 0.92, 1000, "3 minutes"),  # as on scans
        (["dinov2"], 0.8, 0.92, 10_000, "25 minutes"),
        (["dinov2"], 0.8, 0.99, 1000, None),
        (["dinov2", "siglip"], 0.3, 0.92, 1000, None),
        (["siglip"], 0.1, 0.8, 1000, None),  # as on photos of clothes
    ],
)
def test_tuning_is_advised_with_its_time_away_from_everyday_objects(
    kept, weight_of_dinov2, accuracy, train, time
):
    run = SimpleNamespace(classes=["a", "b"], counts={"train": train}, settings={"effort": None})
    run.features, run.fine_tuning = {"parts": [{"kind": kind} for kind in kept]}, None
    run.sampled = [
        BackboneWeight("dinov2-small@154", weight_of_dinov2, 300),
        BackboneWeight("siglip2-base@144", 1 - weight_of_dinov2, 300),
    ]
    scores = SimpleNamespace(
        accuracy=accuracy, balanced_accuracy=accuracy, largest_class=("a", 0.5)
    )
    advice = " ".join(KINDS["classes"].other_ways(scores, run))
    assert f"about {time} on two cores" in advice if time else not advice


def test_an_average_with_a_tuned_model_is_described_in_words():
    average = Candidate(classifier="average", scale="center", reduce="none")
    assert formatting.describe(average) == "an average of a frozen and a fine-tuned model"
