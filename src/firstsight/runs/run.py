"""A finished run, and its folder."""

import json
import os
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.labels import TRAIN, Labels
from firstsight.data.reading import Sources
from firstsight.evaluation.assessment import PREDICTION_COLUMNS, Assessment, prediction_rows
from firstsight.evaluation.audit import Audit, Suspect
from firstsight.evaluation.metrics import Scores, encode
from firstsight.evaluation.scored_rows import ScoredRows
from firstsight.findings import Finding
from firstsight.images.image_set import ImageSet
from firstsight.model.model import Model
from firstsight.model.storage import MODEL_FILE, write_model
from firstsight.report.summary import as_html, run_summary
from firstsight.runs.record import run_record
from firstsight.runs.stored import RUN_FILE, StoredRun
from firstsight.selection.fit import Fit, out_of_fold_probabilities
from firstsight.settings import Settings
from firstsight.utils.files import Contents, check_new_file, write_together
from firstsight.utils.spreadsheet import write_csv

REPORT_FILE, PREDICTIONS_FILE = "report.html", "predictions.csv"
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class OutOfFold:
    paths: list[str]
    labels: np.ndarray  # places in the model's classes, or -1 for a class that it lacks
    probabilities: np.ndarray  # (images, classes)


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """`model`, `test`, `record`, `predictions`, `out_of_fold` and `save` are public."""

    sources: Sources
    settings: Settings
    earlier: StoredRun | None
    images: ImageSet
    labels: Labels
    audit: Audit
    fit: Fit
    model: Model
    validated: Assessment | None  # the winner's, and so a little optimistic
    tested: Assessment | None
    unfamiliar: dict[str, Any] | None
    learning_curve: dict[str, Any] | None
    sampled: list[dict[str, Any]]  # the backbones that --effort best tried
    held_out: list[ScoredRows]  # every answer of a model that had not seen the image
    suspects: list[Suspect]
    findings: list[Finding]
    seconds: dict[str, float]

    @property
    def test(self) -> Scores | None:
        """None after `test_size=0`, when `record["validation"]` is all there is."""
        return self.tested.scores if self.tested else None

    @cached_property
    def record(self) -> dict[str, Any]:
        """What run.json holds."""
        return run_record(self)

    @cached_property
    def predictions(self) -> list[dict[str, Any]]:
        """What predictions.csv holds: a row for each test and out-of-fold image."""
        return prediction_rows(self.held_out, self.images.names, self.labels, self.model.classes)

    def out_of_fold(self) -> OutOfFold:
        """Each image's probabilities from a fit that never saw it. It refits on each fold."""
        labels = encode(self.labels.values, self.model.classes)[0]
        labels[labels >= len(self.model.classes)] = -1
        return OutOfFold(
            list(self.images.names),
            labels,
            out_of_fold_probabilities(self.fit, self.labels.rows_in(TRAIN)),
        )

    def _repr_html_(self) -> str:
        return as_html(run_summary(self.record), self.record["warnings"])

    def __repr__(self) -> str:
        accuracy = f"accuracy {self.test.accuracy:.1%}" if self.test else "untested"
        return f"<Run: {self.model!r}, {accuracy}, {len(self.findings)} warnings>"

    def save(self, folder: PathLike, *, force: bool = False) -> Path:
        """Writes the run's four files. An earlier run there needs `force`."""
        from firstsight.report.page import run_report

        folder = Path(folder).expanduser()
        check_output(folder, force)
        contents: Contents = {
            REPORT_FILE: run_report(self),
            RUN_FILE: self._write_record,
            PREDICTIONS_FILE: self._write_predictions,
            MODEL_FILE: partial(write_model, self.model),
        }
        check_output(folder, force)  # another run may have ended while the report was drawn
        write_together(folder, contents)
        return folder

    def _write_record(self, path: Path) -> None:
        with path.open("w") as file:
            json.dump(self.record, file, indent=1)

    def _write_predictions(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, PREDICTION_COLUMNS, self.predictions)


def check_output(folder: Path, force: bool) -> None:
    for name in (MODEL_FILE, RUN_FILE, REPORT_FILE, PREDICTIONS_FILE):
        check_new_file(folder / name, force)
