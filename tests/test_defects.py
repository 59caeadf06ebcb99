"""Defects from good images alone."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.metrics import roc_auc_score

import firstsight
from firstsight import FirstsightError
from firstsight.features.transformer import patches
from firstsight.learners.detection import coreset
from firstsight.utils.statistics import upper_limit
from tests.helpers import picture, save

SIZE = (112, 56)


def part(seed, flaw=None):
    image = Image.blend(picture("green", seed, SIZE), Image.new("RGB", SIZE, "grey"), 0.7)
    if flaw:
        ImageDraw.Draw(image).ellipse(
            [flaw[0] - 6, flaw[1] - 6, flaw[0] + 6, flaw[1] + 6], "red", "black"
        )
    return image


@pytest.fixture(scope="module")
def run(tmp_path_factory, backbone):
    """MVTec's layout, with one defect among the good ones."""
    root = tmp_path_factory.mktemp("parts")
    for seed in range(48):
        save(
            root / f"{'train' if seed < 40 else 'test'}/good/{seed}.png",
            part(seed, seed == 5 and (20, 20)),
        )
    for seed in range(6):
        save(root / f"test/spot/{seed}.png", part(100 + seed, flaw := (15 + 16 * seed, 40)))
        ImageDraw.Draw(mask := Image.new("L", SIZE)).circle(flaw, 6, 255)
        save(root / f"ground_truth/spot/{seed}_mask.png", mask)
    firstsight.train(root, size=84, output=root.with_name("parts-run"))
    return root.with_name("parts-run")


def test_it_learns_from_the_good_alone_and_names_the_odd_one(run, page):
    record = json.loads((run / "run.json").read_text())
    assert record["counts"] == {"train": 40, "val": 0, "test": 14}
    assert (record["test"]["auroc"], record["test"]["per_class"]["spot"]["recall"]) == (1, 1)
    new = firstsight.load(run).predict([part(seed) for seed in range(300, 360)])
    assert np.mean(new == "defect") < 0.2
    assert record["detection"]["maps"] == {"count": 6, "hits": 1}
    (odd,) = (finding for finding in record["findings"] if finding["code"] == "odd-images")
    assert odd["images"] == ["train/good/5.png"]
    assert firstsight.load(run).predict(part(200, (20, 20))) == ["defect"]
    page.goto((run / "report.html").as_uri())
    assert "100.0% caught" in page.inner_text("h1")
    assert page.locator("#caught img.heat").count() == 6


def test_the_map_and_the_worst_patch_follow_a_turned_photo(run, command, tmp_path):
    (exif := Image.Exif())[274] = 6
    photo = save(tmp_path / "a.png", part(201, (90, 14)).rotate(90, expand=True), exif=exif)
    answer = json.loads(
        command("predict", run, photo, "--json", "--explain", "--heatmaps", tmp_path)[1]
    )
    assert (answer["label"], answer["score"] > answer["threshold"]) == ("defect", True)
    np.testing.assert_allclose(
        np.reshape(answer["worst_patch"], (2, 2)).mean(axis=0), [0.8, 0.25], atol=0.15
    )
    assert answer["nearest"][0]["path"].startswith("train/good/")
    assert Image.open(answer["heatmap"]).size == (256, 128)
    assert Image.open(answer["patches"]).height == 256


def test_the_export_gives_the_same_scores(run, command, tmp_path):
    assert "answer for 100.0% of 14" in command("export", run, "-o", tmp_path / "m.onnx")[1]
    photo = save(tmp_path / "a.png", part(202, (50, 30)))
    ours, theirs = (
        json.loads(command("predict", m, photo, "--json")[1]) for m in (run, tmp_path / "m.onnx")
    )
    assert theirs["score"] == pytest.approx(ours["score"], rel=0.05)


def test_evaluate_scores_as_scikit_learn_does(run, tmp_path):
    images = [part(300 + n, n % 4 == 0 and (30, 30)) for n in range(12)]
    labels = ["good", "dent"] * 6
    result = firstsight.evaluate(run, (images, labels))
    scores = [row["score"] for row in result.predictions]
    assert result.auroc == pytest.approx(roc_auc_score([0, 1] * 6, scores))


def test_a_folder_of_good_photos_is_told_of_the_flag_and_needs_no_defect(
    command, backbone, tmp_path
):
    good = tmp_path / "good"
    for seed in range(40, 48):
        save(good / f"{seed}.png", part(seed))
    assert "--normal good" in command("train", good, "-o", tmp_path / "run")[2]
    status, output, errors = command(
        "train", good, "--normal", "ok", "--size", 56, "-o", tmp_path / "run"
    )
    assert status == 0
    assert "Recall is unknown" in output
    assert "takes 19 unrelated" in errors
    with pytest.raises(FirstsightError, match="classes are good, spot"):
        firstsight.train(([part(1), part(2)], ["good", "spot"]), normal="sound")


@pytest.mark.parametrize(("count", "share"), [(24, 0.05), (200, 0.05), (200, 0.01)])
def test_the_threshold_raises_the_promised_share_of_alarms(count, share):
    random = np.random.default_rng(0)
    above = [1 - upper_limit(random.random(count), count, share) for _ in range(2000)]
    assert np.mean(above) == pytest.approx(share, rel=0.08)


def test_the_memory_is_bounded_and_keeps_what_is_rare(monkeypatch):
    monkeypatch.setattr(coreset, "MOST_PATCHES", 600)
    grids = np.random.default_rng(0).integers(100, 140, (400, 4, 4, 3, 16), np.uint8)
    grids[30:, 0, 0] = np.random.default_rng(1).integers(90, 150, (370, 3, 16))  # more varied
    memory = coreset.remembered(iter(grids), np.zeros(400, bool))
    assert 590 <= len(memory.patches) <= 600
    assert memory.images.max() > 390
    assert (memory.places[memory.images >= 30] == 0.125).all(axis=1).mean() > 1.5 / 16


def test_large_and_thin_photos_get_more_patches_in_windows():
    assert patches.size_for([(128, 128)], 14) == 224 < patches.size_for([(1600, 1200)], 14)
    rows, columns = patches.grid_for(4000, 120, (patches.size_for([(4000, 120)], 14) // 14) ** 2)
    covered = np.zeros((rows, columns), int)
    for window in patches.windows(rows, columns):
        covered[window] += 1
        assert max(covered[window].shape) <= patches.WINDOW
    assert rows >= 7
    assert (covered == 1).all()
