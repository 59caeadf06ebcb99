"""After the first model: decide, correct, replace, count and look."""

import json
import os
import signal
import subprocess
import time

import numpy as np
import pytest
from PIL import Image

import firstsight
from firstsight import FirstsightError
from tests.helpers import COMMAND, QUICK, blobs, class_folders, picture, save

SOFTMAX = {"classifier": "softmax", "reg": 0.01}


def rare(count, seed=0, gap=0.8):
    random, y = np.random.default_rng(seed), np.arange(count) % 10 == 0
    return random.normal(size=(count, 4)) + gap * y[:, None], np.where(y, "crack", "sound")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return firstsight.train(rare(4000), **SOFTMAX).save(tmp_path_factory.mktemp("plain"))


def test_the_table_counts_the_held_out_mistakes(command, plain):
    (table,) = json.loads(command("decide", plain, "--json")[1])["decisions"]
    (now,) = (row for row in table["rows"] if row["is_current"])
    (_, misses), (alarms, _) = json.loads((plain / "run.json").read_text())["validation"][
        "confusion"
    ]
    assert (now["threshold"], now["misses"], now["false_alarms"]) == (0.5, misses, alarms)
    assert [row["misses"] for row in table["rows"]] == sorted(
        row["misses"] for row in table["rows"]
    )
    assert table["constant"] == {"is_always": False, "misses": 320, "false_alarms": 0, "cost": 0.1}


@pytest.mark.parametrize("goal", [("min_recall", "crack=0.9"), ("class_weight", "crack=12")])
def test_deciding_gives_what_training_would(command, plain, tmp_path, goal):
    flag = "--" + goal[0].replace("_", "-")
    assert command("decide", plain, flag, goal[1], "-o", tmp_path / "keen")[0] == 0
    trained, (X, _) = firstsight.train(rare(4000), **SOFTMAX, **dict([goal])), rare(2000, 1)
    assert (
        np.mean(firstsight.load(tmp_path / "keen").predict(X) == trained.model.predict(X)) > 0.999
    )
    record = json.loads((tmp_path / "keen/run.json").read_text())
    assert record["test"]["confusion"] == trained.test.confusion
    assert record["settings"] == trained.record["settings"]
    assert record["model"] != json.loads((plain / "run.json").read_text())["model"]
    (pair,) = firstsight.compare(plain, tmp_path / "keen")["comparisons"]
    assert pair["difference"] < 0
    assert pair["better"] == str(tmp_path / "keen")


def test_a_model_that_is_no_better_than_rejecting_everything_says_so():
    run = firstsight.train(rare(1000, gap=0), class_weight="crack=30", **SOFTMAX)
    assert "no-better-than-constant" in [finding.code for finding in run.contents.findings]


def test_evaluate_says_whether_the_target_was_met_and_compare_takes_fresh_data(plain):
    keen = firstsight.train(rare(4000), min_recall="crack=0.8", **SOFTMAX)
    outcomes = [
        firstsight.evaluate(keen, rare(2000, 1, gap)).record["recall_targets"] for gap in (1.5, 0.1)
    ]
    assert [outcome["is_met"] for (outcome,) in outcomes] == [True, False]
    (pair,) = firstsight.compare(plain, keen, on=rare(2000, 1, 1.2))["comparisons"]
    assert (pair["shared"], pair["better"]) == (2000, "run 2")
    assert pair["per_class"]["crack"]["recalls"][1] > 0.8 > pair["per_class"]["crack"]["recalls"][0]


def test_a_cut_table_of_predictions_is_no_other_test_set(command, plain, tmp_path):
    run = firstsight.train(rare(4000), **SOFTMAX).save(tmp_path)
    (run / "predictions.csv").write_bytes((run / "predictions.csv").read_bytes()[:5000])
    assert "cut short" in command("compare", plain, run)[2]


def test_corrected_predictions_join_the_old_images(command, saved_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    class_folders(tmp_path / "inbox", 4, first=200)
    _, table, said = command("predict", saved_run, "inbox", "--csv")
    assert "12 images: 4 blue, 4 green, 4 red" in said
    (tmp_path / "fixed.csv").write_text(table.replace(",green,", ",'=leaf,"))
    with pytest.raises(FirstsightError, match="--add"):
        firstsight.train("fixed.csv", from_run=saved_run)
    run = firstsight.train(from_run=saved_run, add="fixed.csv", output="second")
    assert (sum(run.record["counts"].values()), run.record["changes"]["classes_added"]) == (
        132,
        ["=leaf"],
    )
    assert firstsight.train(from_run="second").record["images"] == run.record["images"]
    both = firstsight.train(
        saved_run.with_name("photos"), "inbox", "fixed.csv", keep="answers", **QUICK
    )
    assert sum(image["label"] == "=leaf" for image in both.record["images"]) == 4


def test_predict_says_when_the_images_have_changed(command, saved_run, tmp_path):
    class_folders(tmp_path / "same", 10, first=200)
    for seed in range(30):
        save(tmp_path / f"pale/{seed}.png", picture("red", seed).point(lambda v: 200 + v // 5))
    assert [
        "unlike the training" in command("predict", saved_run, tmp_path / name)[2]
        for name in ("same", "pale")
    ] == [False, True]


def test_watching_answers_each_whole_file_once_across_kills(saved_run, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    whole, log = save(tmp_path / "slow.png").read_bytes(), tmp_path / "answers"
    (inbox / "slow.png").write_bytes(whole[:-900])

    def answered():
        return [json.loads(line) for line in log.read_text().splitlines()]

    for start, total in ((0, 20), (20, 41)):
        with (
            log.open("a") as file,
            subprocess.Popen(
                [*COMMAND, "predict", saved_run, inbox, "--watch", "--json"], stdout=file
            ) as process,
        ):
            class_folders(inbox, 20, ["red"], first=start)
            if start:
                (inbox / "slow.png").write_bytes(whole)
            deadline = time.monotonic() + 60
            while len(answered()) < total and time.monotonic() < deadline:
                time.sleep(0.1)
            time.sleep(0.3)
            os.kill(process.pid, signal.SIGKILL)
    assert sorted(row["path"] for row in answered()) == sorted(map(str, inbox.rglob("*.png")))
    assert {row["label"] for row in answered()} == {"red"}


def test_shares_of_a_partly_labelled_folder(saved_run, tmp_path):
    class_folders(tmp_path / "unsorted", 30, ["red"], first=300)
    class_folders(class_folders(tmp_path, 10, ["red"], first=400), 2, ["blue"], first=400)
    for is_random in (False, True):
        shares = firstsight.evaluate(saved_run, tmp_path, random_sample=is_random).record["shares"]
        assert shares["per_class"]["red"]["share"] == pytest.approx(40 / 42, abs=0.03)
        assert (shares["per_class"]["red"]["interval"] is not None) == is_random


def test_similar(command, photos, tmp_path):
    photo = save(tmp_path / "query.jpg", picture("green", 3))
    flags = "--features", "pixels", "-n", 4, "--json", "-o", tmp_path / "sheet.png"
    found = [
        json.loads(line)["path"]
        for line in command("similar", photo, photos, *flags)[1].splitlines()
    ]
    assert found[0].endswith("green3.png")
    assert all("green" in path for path in found)
    assert Image.open(tmp_path / "sheet.png").width > 1000


def test_shots():
    X, y = blobs(300)
    one, other = (firstsight.train((X, y), shots=5, seed=seed, **SOFTMAX) for seed in (0, 1))
    assert np.bincount(one.model.truth.values).tolist() == [5, 5, 5]
    assert (one.test.count, one.test.method) == (60, "test set")
    assert one.model.identifier != other.model.identifier
