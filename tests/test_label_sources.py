"""No label that nobody gave is learned from, and no model's answer tests a model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import firstsight
from firstsight import FirstsightError
from firstsight.data.dataset import Layout
from tests.helpers import COLOURS, QUICK, class_folders, picture, read, save


def inbox(folder, first, count=30):
    for number in range(first, first + count):
        save(folder / f"{number}.png", picture(list(COLOURS)[number % 3], number))
    return folder


@pytest.fixture
def answers(command, saved_run, tmp_path):
    def predicted(folder, *flags, run=saved_run):
        table = tmp_path / "answers.csv"
        table.write_text(command("predict", run, folder, "--csv", *flags)[1], newline="")
        return table

    return predicted


def splits_of_added(run):
    return {image.split for image in run.contents.images if image.is_added}


def as_excel_in_germany(frame, path):
    frame.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig")


SAVES = {
    "as it is": lambda frame, path: frame.to_csv(path, index=False),
    "semicolons": as_excel_in_germany,
    "a workbook": lambda frame, path: frame.to_excel(path.open("wb"), index=False),
    "no errors": lambda frame, path: frame.drop(columns="error").to_csv(path, index=False),
    "no confidence": lambda f, path: f.drop(columns="confidence").to_csv(path, index=False),
    "reordered": lambda frame, path: frame[frame.columns[::-1]].to_csv(path, index=False),
}


@pytest.mark.parametrize("saved", SAVES)
def test_answers_are_known_after_a_spreadsheet_has_saved_them(answers, tmp_path, saved):
    table = answers(inbox(tmp_path / "inbox", 100, 6))
    SAVES[saved](pd.read_csv(table).assign(confidence=0.97), table)
    assert set(read(table).labels.given_by) == {"model"}
    assert set(read(table, Layout(keep=("answers",))).labels.given_by) == {"person"}


def test_a_persons_own_confidence_is_no_models(tmp_path):
    names = [path.name for path in inbox(tmp_path, 0, 6).iterdir()]
    frame = pd.DataFrame({"path": names, "label": ["a", "b"] * 3, "confidence": [3, 5, 4] * 2})
    frame.to_csv(tmp_path / "labels.csv", index=False)
    assert set(read(tmp_path / "labels.csv").labels.given_by) == {"person"}


@pytest.mark.parametrize("form", ["csv", "json", "folders"])
def test_answers_train_but_never_test_or_calibrate(command, answers, saved_run, tmp_path, form):
    photos, added = inbox(tmp_path / "inbox", 100), tmp_path / "sorted"
    if form == "csv":
        added = answers(photos)
    elif form == "json":
        added = tmp_path / "answers.jsonl"
        added.write_text(command("predict", saved_run, photos, "--json")[1])
    else:
        command("predict", saved_run, photos, "--copy-to", added)
        next(added.glob("red/*.png")).rename(added / "blue" / next(added.glob("red/*.png")).name)
    before = json.loads((saved_run / "run.json").read_text())
    run = firstsight.train(from_run=saved_run, add=added)
    assert splits_of_added(run) == {"train"}
    assert run.test.count == before["test"]["count"]
    assert run.contents.validation.count == before["validation"]["count"]
    assert len(run.model.training_images.hashes) == before["counts"]["train"] + 30
    assert run.contents.findings_with("model-answers")
    with pytest.raises(FirstsightError, match="--keep answers"):
        firstsight.evaluate(saved_run, added)
    with pytest.raises(FirstsightError, match="--keep answers"):
        firstsight.train(from_run=saved_run, test=added)

    assert firstsight.evaluate(saved_run, added, keep="answers").count == 30
    checked = firstsight.train(from_run=saved_run, add=added, keep="answers")
    assert splits_of_added(checked) == {"train", "test"}


def test_a_tiny_runs_figure_is_not_raised_by_its_own_answers(tmp_path):
    """The labels are by chance, and a model that has learned them hands them on to look-alikes."""
    random = np.random.default_rng(0)
    colours = random.integers(30, 225, (30, 3))
    for row, colour in enumerate(colours):
        for copy in range(6):
            pixels = np.uint8(colour + random.normal(0, 2, (8, 8, 3)))
            folder = tmp_path / ("inbox" if copy else f"first/{'ab'[row % 2]}")
            save(folder / f"{row}-{copy}.png", Image.fromarray(pixels))
    flags = {"features": "pixels", "size": 2, "classifier": "knn", "k": 1, "related": "none"}
    first = firstsight.train(tmp_path / "first", output=tmp_path / "run", **flags)
    rows = pd.DataFrame(first.model.predict_details(tmp_path / "inbox"))
    rows[["path", "label", "confidence"]].to_csv(tmp_path / "answers.csv", index=False)
    second = firstsight.train(from_run=tmp_path / "run", add=tmp_path / "answers.csv")
    assert (second.test.count, second.test.accuracy) == (30, first.test.accuracy)
    assert second.test.interval[0] < 0.5


def test_an_answer_never_replaces_a_persons_label(saved_run, tmp_path):
    photos = sorted((saved_run.parent / "photos/red").iterdir())
    rows = pd.DataFrame({"path": photos, "label": "blue", "confidence": 0.6, "error": ""})
    rows.to_csv(tmp_path / "answers.csv", index=False)
    run = firstsight.train(from_run=saved_run, add=tmp_path / "answers.csv")
    assert run.contents.changes.relabelled == 0
    assert len(run.contents.findings_with("answers-differ")[0].images) == 40


def test_a_declined_row_has_no_tags_known(tmp_path):
    names = sorted(path.name for path in inbox(tmp_path, 0, 12).iterdir())
    rows = {"path": names, "labels": ["a;b", "a", "", ""] * 3, "confidence_a": 0.5}
    rows |= {"declined": ["", "", "", "unknown"] * 3, "error": ""}
    pd.DataFrame(rows).to_csv(tmp_path / "answers.csv", index=False)
    assert list(read(tmp_path / "answers.csv").labels.values) == ["a;b", "a", ""] * 3


def test_adding_twice_from_one_file_keeps_both_months(answers, saved_run, tmp_path):
    run = saved_run
    for month in (1, 2):
        table = answers(inbox(tmp_path / f"month{month}", 100 * month))
        result = firstsight.train(from_run=run, add=table, output=(run := tmp_path / f"run{month}"))
        assert (result.contents.changes.added, result.contents.changes.removed) == (30, 0)
    table.unlink()
    assert firstsight.train(from_run=run).contents.image_count == 180

    inbox(tmp_path / "other", 300, 1).joinpath("300.png").replace(tmp_path / "month1/100.png")
    (tmp_path / "month1/101.png").unlink()
    with pytest.raises(FirstsightError, match=r"2 images.*100\.png.*101\.png"):
        firstsight.train(from_run=run)
    shutil.rmtree(tmp_path / "month1")
    assert firstsight.train(from_run=run, exclude="month1").contents.image_count == 150


def test_a_correction_outlasts_its_table(saved_run, tmp_path):
    images = json.loads((saved_run / "run.json").read_text())["images"]
    name = next(one["path"] for one in images if one["split"] == "train" and one["label"] == "red")
    (table := tmp_path / "fix.csv").write_text(
        f"path,label\n{saved_run.parent}/photos/{name},blue\n"
    )
    firstsight.train(from_run=saved_run, add=table, output=tmp_path / "run")
    table.unlink()
    more = class_folders(tmp_path / "more", 2, first=500)
    run = firstsight.train(from_run=tmp_path / "run", add=more)
    assert {one.path: one.label for one in run.contents.images}[name] == "blue"


def test_the_pages_blind_labels_join_the_old_test_and_its_hard_ones_only_train(saved_run, tmp_path):
    paths = sorted(inbox(tmp_path / "inbox", 100).iterdir(), key=lambda path: int(path.stem))
    rows = {"image": [path.name for path in paths], "image_hash": ""}
    rows["label"] = [list(COLOURS)[int(path.stem) % 3] for path in paths]
    rows["split"] = ["test"] * 6 + [""] * 24
    rows["labelled_by"] = ["person (blind)"] * 6 + ["person (confirmed a guess)"] * 24
    pd.DataFrame(rows).to_csv(table := tmp_path / "inbox/labels.csv", index=False)
    before = json.loads((saved_run / "run.json").read_text())["test"]["count"]
    assert firstsight.train(from_run=saved_run, add=table).test.count == before + 6


def test_a_class_with_a_semicolon_stays_a_class_next_month(tmp_path):
    photos = class_folders(tmp_path / "photos")
    (photos / "red").rename(photos / "red; dark")
    run = firstsight.train(photos, output=tmp_path / "run", **QUICK)
    rows = pd.DataFrame(run.model.predict_details(inbox(tmp_path / "inbox", 100)))
    rows[["path", "label", "confidence"]].to_csv(table := tmp_path / "answers.csv", index=False)
    assert firstsight.train(from_run=tmp_path / "run", add=table).model.classes == run.model.classes


def test_any_column_of_many_small_groups_keeps_them_together(tmp_path):
    random = np.random.default_rng(0)
    paths = sorted(inbox(tmp_path, 100, 120).iterdir())
    rows = {"file": [path.name for path in paths], "label": random.choice(list("abc"), 120)}
    rows |= {"Pflanze": np.arange(120) // 4, "colour": random.choice(list("wxyz"), 120)}
    rows["length"] = random.integers(40, size=120)
    pd.DataFrame(rows).to_csv(tmp_path / "leaves.csv", index=False)
    run = firstsight.train(tmp_path / "leaves.csv", **QUICK)
    splits = {Path(image.path).name: image.split for image in run.contents.images}
    by_plant = np.reshape([splits[path.name] for path in paths], (30, 4))
    assert (by_plant == by_plant[:, :1]).all()
    assert 16 <= run.test.count <= 32
    assert "'Pflanze' stay" in run.contents.findings_with("grouped")[0].message
