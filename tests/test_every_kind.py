"""Every kind of model, with every kind of label, through every command, saving and loading.

Each cell asserts a right result or a clear refusal. A new kind of model joins `KINDS`.
"""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import firstsight
from firstsight.fine_tuning import recipe
from firstsight.server.app import create_app
from tests.features.tiny import tiny_dinov2
from tests.helpers import COLOURS, picture, save

NAMES = {
    "text": ["blue", "green", "red"],
    "integers": [0, 1, 2],
    "unicode": ["grün", "青", "=ключ"],
    "unknowns": ["blue", "green", "red"],  # and every seventh label is blank
}
BACKBONE = {"features": "{tiny}", "size": 28}
# A frozen model so poor that the tuned one must win.
HOBBLED = {"classifier": "softmax", "scale": "center", "reduce": "random:1"}


def one_name(names, colour, number):
    return names[colour]


def two_tags(names, colour, number):
    """The first two colours are also "cool"."""
    return f"{names[colour]};cool" if colour < 2 else str(names[colour])


def a_number(names, colour, number):
    return 10.5 + 10 * colour + number % 3 / 10


def a_grade(names, colour, number):
    return names[colour] if names[0] == 0 else f"{names[colour]} {colour}"


def says_its_number(row, label):
    return abs(row["value"] - label) < 4


def says_its_label(row, label):
    return row["label"] == label


def says_its_tags(row, label):
    return set(row["labels"]) == set(label.split(";"))


def says_if_it_is_good(row, label, good):
    return row["label"] == (good if label == good else "defect")


@dataclass(frozen=True)
class Kind:
    target: str
    flags: dict
    label: Callable = one_name
    is_right: Callable = says_its_label
    refuses: frozenset = field(default_factory=frozenset)


_NO_CLASSES = frozenset({"--min-confidence", "predict_proba", "decide"})
KINDS = {
    "classes": Kind("classes", BACKBONE),
    "tags": Kind("tags", BACKBONE, two_tags, says_its_tags, frozenset({"--min-confidence"})),
    "detector": Kind(
        "defects",
        BACKBONE | {"false_alarms": 0.005},
        refuses=frozenset({"--min-confidence", "--unknown", "predict_proba"}),
    ),
    "tuned": Kind("classes", BACKBONE | HOBBLED | {"fine_tune": True}),
    "numbers": Kind("numbers", BACKBONE, a_number, says_its_number, _NO_CLASSES),
    "tuned_numbers": Kind(
        "numbers",
        BACKBONE | HOBBLED | {"classifier": "ridge", "fine_tune": True},
        a_number,
        says_its_number,
        _NO_CLASSES,
    ),
    "grades": Kind("grades", BACKBONE | {"target": "grades"}, a_grade),
}


@dataclass(frozen=True)
class Cell:
    kind: Kind
    names: list
    home: Path
    run: object
    fresh: dict  # labels, by the paths of images that it has never met

    @property
    def folder(self):
        return self.home / "run"

    def share_right(self, rows):
        def is_right(row):
            label = self.fresh[row["path"]]
            if self.kind.target == "defects":
                return says_if_it_is_good(row, label, self.names[0])
            return self.kind.is_right(row, label)

        assert len(rows) == len(self.fresh)
        return np.mean(list(map(is_right, rows)))


def labelled_photos(folder, kind, names, numbers):
    return {
        str(save(folder / f"{colour}{n}.png", picture(colour, n))): kind.label(names, place, n)
        for n in numbers
        for place, colour in enumerate(COLOURS)
    }


def write_table(path, labels):
    pd.DataFrame({"image": list(labels), "label": list(labels.values())}).to_csv(path, index=False)
    return path


CELLS = [
    (kind, names)
    for kind in KINDS
    for names in NAMES
    if names == "unknowns" or KINDS[kind].target != "numbers"  # which have no names
]


@pytest.fixture(scope="module", params=CELLS, ids="-".join)
def cell(request, tmp_path_factory, packed_weights):
    """It is trained from Python, where labels can be integers."""
    kind, names = KINDS[request.param[0]], NAMES[request.param[1]]
    home = tmp_path_factory.mktemp("kind")
    labels = labelled_photos(home / "photos", kind, names, range(42))
    values = list(labels.values())
    if kind.target == "tags":
        values = [label.split(";") for label in values]
    if request.param[1] == "unknowns":
        values[::7] = [None] * len(values[::7])
    flags = kind.flags | {"features": tiny_dinov2(home / "tiny", depth=3), "related": "none"}
    if kind.target == "defects":
        flags["normal"] = names[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipe, "_MOST_EPOCHS", 2)
        run = firstsight.train((list(labels), values), output=home / "run", **flags)
        fresh = labelled_photos(home / "new", kind, names, range(100, 104))
        write_table(home / "new/labels.csv", fresh)
        write_table(home / "photos/labels.csv", labels)
        yield Cell(kind, names, home, run, fresh)


def answered(command, *words):
    status, output, errors = command(*words)
    assert status == 0, errors
    return output


def assert_refused(command, cause, *words):
    status, _, errors = command(*words)
    assert status == 2
    assert cause in errors
    assert len(errors.strip().splitlines()) == 1


def rows_of(output):
    return [json.loads(line) for line in output.splitlines()]


def test_the_run_is_of_its_kind_and_its_files_hold_it(cell):
    record = json.loads((cell.folder / "run.json").read_text())
    assert record == json.loads(json.dumps(cell.run.record))
    assert record["target"] == cell.kind.target
    assert all(image["label"] is not None for image in record["images"])
    assert ("tuning" in str(record["features"])) == ("fine_tune" in cell.kind.flags)
    assert firstsight.load(cell.folder).identifier == record["model"]
    assert cell.run.test.method == "test set"


def test_it_predicts_alike_from_python_the_command_and_the_server(cell, command):
    paths, model = list(cell.fresh), firstsight.load(cell.folder)
    rows = model.predict_details(paths)
    assert cell.share_right(rows) >= 0.9
    assert rows == cell.run.model.predict_details(paths)
    assert rows == rows_of(answered(command, "predict", cell.folder, *paths, "--json"))
    np.testing.assert_array_equal(model.predict(paths), cell.run.model.predict(paths))
    with TestClient(create_app(model), base_url="http://localhost") as client:
        files = [("file", (path, Path(path).read_bytes())) for path in paths]
        assert client.post("/predict", files=files).json()["predictions"] == rows
    table = csv.DictReader(io.StringIO(answered(command, "predict", cell.folder, *paths, "--csv")))
    assert [row["path"] for row in table] == paths
    assert len(answered(command, "predict", cell.folder, *paths).splitlines()) == len(paths)


@pytest.mark.parametrize("flag", ["--min-confidence=0.01", "--unknown"])
def test_it_declines_or_says_why_it_cannot(cell, command, flag):
    words, name = ("predict", cell.folder, *cell.fresh, "--json", flag), flag.partition("=")[0]
    if name in cell.kind.refuses:
        return assert_refused(command, name, *words)
    assert (
        sum("declined" in row for row in rows_of(answered(command, *words))) < len(cell.fresh) / 2
    )


def test_it_gives_probabilities_or_says_why_it_cannot(cell):
    if "predict_proba" in cell.kind.refuses:
        for ask in (lambda: cell.run.model.predict_proba(list(cell.fresh)), cell.run.out_of_fold):
            with pytest.raises(firstsight.FirstsightError):
                ask()
        return
    chances, held_out = cell.run.model.predict_proba(list(cell.fresh)), cell.run.out_of_fold()
    assert chances.shape == (len(cell.fresh), len(cell.run.model.classes))
    assert held_out.paths == [row["path"] for row in cell.run.predictions]
    assert held_out.probabilities.shape == (len(held_out.paths), chances.shape[1])


def test_it_explains_and_draws_maps(cell, command, tmp_path):
    photo = next(iter(cell.fresh))
    words = "predict", cell.folder, photo, "--json", "--explain", "--heatmaps", tmp_path
    (row,) = rows_of(answered(command, *words))
    assert Path(row["heatmap"]).is_file()
    assert "blue" in Path(row["nearest"][0]["path"]).name
    assert cell.run.model.heatmaps(photo)[0].ndim == 2


def test_it_is_evaluated_and_compared(cell, command, tmp_path):
    table, report = cell.home / "new/labels.csv", tmp_path / "report.html"
    record = json.loads(answered(command, "evaluate", cell.folder, table, "--json", "-o", report))
    result = firstsight.evaluate(cell.run, table)
    assert record["count"] == result.count == len(cell.fresh)
    assert record["test"] == json.loads(json.dumps(result.record["test"]))
    assert "data:image/jpeg" in report.read_text() or "data:image/svg" in report.read_text()
    assert "Test" in answered(command, "evaluate", cell.folder, table)
    for on in (None, table):
        (pair,) = firstsight.compare(cell.folder, cell.run, on=on)["comparisons"]
        assert pair["same_test_set"]
        assert pair["costs"][0] == pytest.approx(pair["costs"][1], rel=1e-4)
        assert pair["better"] is None
    assert "could be chance" in answered(command, "compare", cell.folder, cell.folder)


def test_its_decision_moves_or_it_says_why_not(cell, command, tmp_path):
    name = "defect" if cell.kind.target == "defects" else str(cell.names[1])
    name = str(a_grade(cell.names, 1, 0)) if cell.kind.target == "grades" else name
    words = "decide", cell.folder, "--min-recall", f"{name}=0.8", "-o", tmp_path / "moved"
    if "decide" in cell.kind.refuses:
        assert command(*words)[0] == 2
        return
    result = json.loads(answered(command, *words, "--json"))
    assert result["recall_targets"][0]["recall"] >= 0.8
    assert result["test"]["count"] == cell.run.test.count
    assert firstsight.load(tmp_path / "moved").target.min_recall == {name: 0.8}


def test_it_is_trained_again_with_more(cell, command, tmp_path):
    tables = cell.home / "photos/labels.csv", "--add", cell.home / "new/labels.csv"
    words = "train", "--from", cell.folder, *tables, "--no-fine-tune", "-o", tmp_path / "again"
    record = json.loads(answered(command, *words, "--json"))
    before = {image["hash"]: image["split"] for image in cell.run.record["images"]}
    assert before.items() <= {image["hash"]: image["split"] for image in record["images"]}.items()
    assert (record["target"], record["parent"]) == (cell.kind.target, cell.run.model.identifier)
    assert record["changes"]["added"] >= len(cell.fresh)
    assert record["fine_tuning"] is None


def test_its_exports_are_models_too(cell, command, tmp_path):
    answered(command, "export", cell.folder, "-o", export := tmp_path / "model.onnx")
    answered(command, "export", cell.folder, "--with-weights", "-o", whole := tmp_path / "whole")
    for path in (export, whole):
        assert (
            cell.share_right(rows_of(answered(command, "predict", path, *cell.fresh, "--json")))
            >= 0.9
        )
        assert firstsight.load(path).identifier == cell.run.model.identifier
    assert_refused(command, "export", "predict", export, *cell.fresh, "--explain")
    assert_refused(command, "export", "export", export, "-o", tmp_path / "again.onnx")
