"""A finished run, and its folder."""

import json
import os
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.labels import TRAIN
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import prediction_columns
from firstsight.evaluation.results import Results
from firstsight.model.model import Model
from firstsight.model.storage import EXAMPLES_FILE, MODEL_FILE, write_examples, write_model
from firstsight.report.summary import as_html, run_summary
from firstsight.runs.held_out import HELD_OUT_FILE, StoredScores
from firstsight.runs.record import run_record
from firstsight.runs.request import Request
from firstsight.runs.stored import RUN_FILE
from firstsight.selection.fit import Fit, out_of_fold_probabilities
from firstsight.targets.target import Scores
from firstsight.utils.files import Contents, check_new_file, write_together
from firstsight.utils.spreadsheet import write_csv

REPORT_FILE, PREDICTIONS_FILE = "report.html", "predictions.csv"
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class OutOfFold:
    paths: list[str]
    labels: np.ndarray  # places in the model's classes, or -1 for a class that it lacks
    probabilities: np.ndarray  # (images, classes)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Run(Results):
    """`model`, `test`, `record`, `predictions`, `out_of_fold` and `save` are public."""

    request: Request
    fit: Fit | None  # of the frozen features; a detector has none
    scores: StoredScores | None
    studies: dict[str, Any]  # what else was measured, under its name in run.json

    @property
    def test(self) -> Scores | None:
        """None after `test_size=0`, or if too few test images are fair to score."""
        return self.tested.scores if self.tested else None

    @cached_property
    def record(self) -> dict[str, Any]:
        """What run.json holds."""
        return run_record(self, self.request, self.studies)

    def out_of_fold(self) -> OutOfFold:
        """Each image's probabilities from a fit that never saw it. It refits on each fold."""
        if not self.fit:
            raise FirstsightError(
                "A detector has no probabilities. See `predictions` for its scores."
            )
        labels = self.data.labels
        probabilities = out_of_fold_probabilities(self.fit, labels.rows_in(TRAIN))
        truth = self.model.target.encode(labels.values)
        return OutOfFold(list(self.data.images.names), truth, probabilities)

    def _repr_html_(self) -> str:
        return as_html(run_summary(self.record), self.record["warnings"])

    def __repr__(self) -> str:
        accuracy = self.test.headline if self.test else "untested"
        return f"<Run: {self.model!r}, {accuracy}, {len(self.findings)} warnings>"

    def save(self, folder: PathLike, *, force: bool = False) -> Path:
        """Writes the run's files. An earlier run there needs `force`."""
        folder = Path(folder).expanduser()
        check_output(folder, force)
        write_run(folder, force, self.model, self.record, self.predictions, self.scores, self)
        return folder


def write_run(
    folder: Path,
    force: bool,
    model: Model,
    record: dict[str, Any],
    predictions: list[dict[str, Any]],
    scores: StoredScores | None,
    results: Results | None,
) -> None:
    from firstsight.report.page import run_report

    def write_record(path: Path) -> None:
        with path.open("w") as file:
            json.dump(record, file, indent=1)

    def write_predictions(path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, prediction_columns(model.target), predictions)

    contents: Contents = {
        REPORT_FILE: run_report(record, results, folder),
        RUN_FILE: write_record,
        PREDICTIONS_FILE: write_predictions,
        **({HELD_OUT_FILE: partial(scores.write, model.identifier)} if scores else {}),
        **(
            {EXAMPLES_FILE: partial(write_examples, model)} if model.training_index.examples else {}
        ),
        MODEL_FILE: partial(write_model, model),
    }
    check_output(folder, force)  # another run may have ended while the report was drawn
    write_together(folder, contents)


def check_output(folder: Path, force: bool) -> None:
    for name in (MODEL_FILE, RUN_FILE, REPORT_FILE, PREDICTIONS_FILE):
        check_new_file(folder / name, force)
