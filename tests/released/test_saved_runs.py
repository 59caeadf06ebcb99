"""Runs that were saved in each format version open for good. Never save these files again."""

import json
import shutil
from pathlib import Path

import numpy as np
import PIL
import pytest
from msgspec import structs

import firstsight
from firstsight.data.dataset import Layout
from firstsight.features.cache import Cache
from firstsight.labelling.workbench import Workbench
from firstsight.record import Candidate, to_json
from firstsight.report.charts import validation_curves
from firstsight.runs.saved import SavedRun
from firstsight.settings.settings import Settings
from tests.helpers import class_folders, read

HERE = Path(__file__).parent
IMAGES_IN_CLASS = {
    "v1/knn-pixels": 40,
    "v1/svm-hog": 8,
    "v1/softmax-edges": 8,
    "v1/softmax-dinov2": 3,
    "v2/knn-pixels-recall": 40,
    "v2/average-edges-pixels": 8,
    "v2/average-dinov2": 3,
    "v2/average-dinov2-float32": 3,
    "v3/softmax-recall": 40,
}


@pytest.fixture(params=IMAGES_IN_CLASS)
def run(request):
    if "dinov2" in request.param:
        request.getfixturevalue("backbone")
    return HERE / request.param


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(part) for key, part in value.items()}
    if isinstance(value, list):
        return [approximately(part) for part in value]
    return pytest.approx(value, abs=1e-3) if isinstance(value, float) else value


def test_it_gives_the_answers_that_it_gave_when_it_was_saved(run, command, monkeypatch):
    monkeypatch.chdir(HERE / "v1/queries")
    status, output, _ = command("predict", run, ".", "--json", "--explain", "--unknown")
    expected = (run / "expected.jsonl").read_text().splitlines()
    assert status == 0
    assert len(expected) == 5
    for now, then in zip(output.splitlines(), expected, strict=True):
        answer, promised = json.loads(now), json.loads(then)
        # Our 8-bit kernels round by the processor. Pillow 13 rounds a tall picture differently.
        is_resized_otherwise = answer["path"] == "1.png" and int(PIL.__version__.split(".")[0]) < 13
        if run.name == "average-dinov2" or is_resized_otherwise:
            assert answer["top"][0] == pytest.approx(promised["top"][0], abs=0.05)
            continue
        assert {key: answer[key] for key in promised} == approximately(promised)


@pytest.mark.parametrize(
    ("name", "field", "tolerance"),
    [("tags-pixels", "probabilities", 0.01), ("detector", "score", 0.3)],  # the latter in 8 bits
)
def test_other_kinds_of_model_give_their_answers(name, field, tolerance, command, backbone):
    run = HERE / "v3" / name
    output = command("predict", run, HERE / "v1/queries", "--json", "--explain")[1]
    expected = (run / "expected.jsonl").read_text().splitlines()
    for now, then in zip(output.splitlines(), expected, strict=True):
        assert json.loads(now)[field] == pytest.approx(json.loads(then)[field], abs=tolerance)


def test_an_average_keeps_its_neighbours():
    run = HERE / "v3/average-with-neighbours"
    answers = firstsight.load(run).predict_proba(np.eye(10)[:4])
    np.testing.assert_allclose(answers, json.loads((run / "expected.json").read_text()), atol=1e-4)


def test_a_tuned_model_beside_its_frozen_trials_gets_its_charts():
    scores = {"accuracy": 0.5, "fold_accuracies": [0.4, 0.6]}
    tuned = Candidate(classifier="softmax", scale="center", reduce="none", **scores)
    trials = [structs.replace(tuned, reg=reg) for reg in (0.1, 1)]
    assert list(validation_curves(trials, tuned)) == ["softmax"]


def test_stored_scores_still_move_a_decision(command, tmp_path):
    goal = "--class-weight", "blue=3"
    assert command("decide", HERE / "v3/softmax-recall", *goal, "-o", tmp_path / "run")[0] == 0
    assert firstsight.load(tmp_path / "run").target.weights.argmax() == 0


def test_it_can_be_repeated_with_its_settings_and_splits(run, tmp_path):
    then = json.loads((run / "run.json").read_text())
    photos = class_folders(tmp_path / "photos", IMAGES_IN_CLASS[run.relative_to(HERE).as_posix()])
    now = firstsight.train(photos, from_run=run).record
    splits = [{image["path"]: image["split"] for image in r["images"]} for r in (now, then)]
    assert splits[0] == splits[1]
    assert then["settings"].items() <= now["settings"].items()


def test_a_saved_table_of_labels_still_reads(tmp_path):
    shutil.copytree(HERE / "v1/queries", tmp_path, dirs_exist_ok=True)
    shutil.copy(HERE / "v2/labels.csv", tmp_path)
    (tmp_path / "0.png").rename(tmp_path / "9.png")
    found = read(tmp_path, Layout())
    rows = zip(found.names, found.labels.values, found.labels.splits, strict=True)
    assert list(rows) == [("1.png", "grün", "test"), ("9.png", "=red", "")]


def test_every_run_reads_as_a_typed_record_and_compares_with_itself():
    for file in HERE.glob("v*/*/run.json"):
        saved, written = SavedRun.read(file), json.loads(file.read_text())
        assert saved.record.counts == written["counts"]
        assert to_json(saved.record)["warnings"] == written["warnings"]
        model = firstsight.load(file.parent)
        assert model.identifier == written.get("model", model.identifier)
        (pair,) = firstsight.compare(file.parent, file.parent)["comparisons"]
        assert pair["better"] is None


@pytest.mark.parametrize("name", ["softmax-recall", "tags-pixels"])
def test_an_export_gives_its_runs_answers(name):
    export, model = firstsight.load(HERE / f"v3/{name}.onnx"), firstsight.load(HERE / "v3" / name)
    queries = HERE / "v1/queries"
    assert export.identifier == model.identifier
    np.testing.assert_allclose(
        export.predict_proba(queries), model.predict_proba(queries), atol=1e-3
    )


def test_a_table_of_tags_opens_with_its_journal(tmp_path):
    shutil.copytree(HERE / "v1/queries", tmp_path, dirs_exist_ok=True)
    shutil.copytree(HERE / "v3/table", tmp_path, dirs_exist_ok=True)
    with Cache() as cache:
        ledger = Workbench(tmp_path, None, Settings(), cache).ledger
        assert ledger.entry(0).tags == (("dusk", "0"), ("sea", "1"))
        ledger.undo(ledger.journal.standing_edits()[-1].id)
        assert ledger.classes == ["sea", "sunset"]


@pytest.mark.parametrize(
    ("name", "field", "tolerance"),
    [
        ("classes", "confidence", 0.001),
        ("classes.onnx", "confidence", 0.01),
        ("grades", "value", 0.001),
        ("numbers", "interval", 0.01),
        ("numbers.onnx", "interval", 1),
        ("four-bits", "confidence", 0.1),  # backbones round by the processor
        ("detector", "score", 0.3),
    ],
)
def test_models_of_version_4_give_their_answers(name, field, tolerance, command, backbone):
    model = HERE / "v4" / name
    output = command("predict", model, HERE / "v1/queries", "--json")[1]
    expected = (model.with_suffix("") / "expected.jsonl").read_text().splitlines()
    for now, then in zip(output.splitlines(), expected, strict=True):
        assert json.loads(now)[field] == pytest.approx(json.loads(then)[field], abs=tolerance)
