"""A finished run, and writing its folder."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.labels import TRAIN, VAL
from firstsight.evaluation.assessment import are_mistakes, prediction_rows, scores_by_group
from firstsight.labelled import LabelledImages
from firstsight.model.model import Model
from firstsight.model.storage import EXAMPLES_FILE, MODEL_FILE, write_examples, write_model
from firstsight.record import GIVEN_VALIDATION, RunRecord, to_json
from firstsight.report.pictures import Evidence
from firstsight.report.summary import as_html, headline_of, run_summary
from firstsight.runs.added_images import keep_added_images
from firstsight.runs.held_out import HELD_OUT_FILE, HeldOut
from firstsight.runs.saved import PREDICTIONS_FILE, REPORT_FILE, RUN_FILE
from firstsight.targets.answers import Answers
from firstsight.targets.target import Scores
from firstsight.utils.files import check_new_file
from firstsight.utils.folders import finish_replacing, holding, replace_files
from firstsight.utils.scratch import stacked, taken
from firstsight.utils.spreadsheet import write_csv

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class OutOfFold:
    paths: list[str]
    labels: np.ndarray  # places in the model's classes, or -1 for a class that it lacks
    probabilities: np.ndarray  # (images, classes)


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """`model`, `test`, `record`, `predictions`, `out_of_fold` and `save` are public."""

    model: Model
    contents: RunRecord
    data: LabelledImages
    held_out: HeldOut
    training_outputs: Callable[[LabelledImages], tuple[np.ndarray, np.ndarray]] | None = None

    @property
    def test(self) -> Scores | None:
        """None after `test_size=0`, or if too few test images are fair to score."""
        return self.contents.test

    @cached_property
    def record(self) -> dict[str, Any]:
        """What run.json holds."""
        return to_json(self.contents)

    @cached_property
    def predictions(self) -> list[dict[str, Any]]:
        """What predictions.csv holds: a row for each test and out-of-fold image."""
        return prediction_rows(self.held_out.parts, self.data, self.model.target)

    def out_of_fold(self) -> OutOfFold:
        """Each image's probabilities from a fit that never saw it.

        A fine-tuned model is fitted only once, so the images that tuned it are left out.
        """
        target, data = self.model.target.as_classification("out_of_fold"), self.data
        assert self.training_outputs
        rows, outputs = self.training_outputs(data)
        others = np.setdiff1d(np.flatnonzero(data.labels.splits != TRAIN), rows)
        rows = np.concatenate([rows, others])
        outputs = stacked([outputs, self.model.outputs_of(data.images, others)])
        order = np.argsort(rows)
        labels = target.encode(data.labels.values[rows[order]]).codes
        paths = data.images.names[rows[order]].tolist()
        return OutOfFold(paths, labels, target.probabilities(taken(outputs, order)))

    def save(self, folder: PathLike, *, force: bool = False) -> Path:
        """Writes the run's files. An earlier run there needs `force`."""
        from firstsight.report.page import run_report

        folder = Path(folder).expanduser()
        check_output(folder, force)
        evidence = Evidence(self.model, self.data, self._shown_answers())
        contents: dict[str, Any] = {
            REPORT_FILE: run_report(self.contents, evidence, folder),
            RUN_FILE: self._write_record,
            PREDICTIONS_FILE: self._write_predictions,
            HELD_OUT_FILE: partial(self.held_out.write, self.model.identifier),
            MODEL_FILE: partial(write_model, self.model, folder=folder),
        }
        if self.model.training_images.names:
            contents[EXAMPLES_FILE] = partial(write_examples, self.model)
        with holding(folder):
            check_output(folder, force)  # another run may have ended while the report was drawn
            if self.contents.detection:
                keep_added_images(self.contents, self.data.images.items, folder)
            replace_files(folder, contents)
        return folder

    def __repr__(self) -> str:
        figure = headline_of(self.contents) if self.test else "untested"
        return f"<Run: {self.model!r}, {figure}, {len(self.contents.findings)} warnings>"

    def _repr_html_(self) -> str:
        return as_html(run_summary(self.contents), self.contents.findings)

    def _shown_answers(self) -> Answers | None:
        """Those of the headline."""
        test, validated = self.held_out.test, self.contents.validation
        method = validated.method if validated else ""
        return (test and test.fair_answers) or _validation_part(self.held_out, self.data, method)

    def _write_record(self, path: Path) -> None:
        with path.open("w") as file:
            json.dump(self.record, file, indent=1)

    def _write_predictions(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, self.predictions)


def figures_of(
    held_out: HeldOut, data: LabelledImages, model: Model, validated_by: str
) -> dict[str, Any]:
    """The fields of a run's record that follow from its held-out answers."""
    labels, figures = data.labels.values, dict[str, Any](test=None, test_on_all=None, mistakes=[])
    target = model.target
    if held_out.test:
        answers = held_out.test.answers
        figures["test_by_group"] = scores_by_group(model, held_out.test, data.labels)
        figures["test"], figures["test_on_all"] = held_out.test.scores(target, labels)
        wrong = answers.rows[are_mistakes(answers, labels, target)]
        figures["mistakes"] = data.images.names[wrong].tolist()
    validated = _validation_part(held_out, data, validated_by)
    figures["validation"] = validated and target.score(
        validated, labels[validated.rows], validated_by
    )
    return figures


def check_output(folder: Path, force: bool) -> None:
    finish_replacing(folder)
    for name in (MODEL_FILE, RUN_FILE, REPORT_FILE, PREDICTIONS_FILE):
        check_new_file(folder / name, force)


def _validation_part(held_out: HeldOut, data: LabelledImages, method: str) -> Answers | None:
    """A validation set that was given stands alone, though training images are held out too."""
    answers = held_out.validation
    if answers and method == GIVEN_VALIDATION:
        return answers.take(data.labels.splits[answers.rows] == VAL)
    return answers
