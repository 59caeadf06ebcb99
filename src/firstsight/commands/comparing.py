"""Runs side by side, on the test images that they share or on fresh ones, by their own goal."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.commands.evaluating import evaluate
from firstsight.commands.run import PathLike, Run
from firstsight.data.labels import TEST, TRAIN
from firstsight.data.reading import Data
from firstsight.errors import FirstsightError
from firstsight.evaluation.comparison import (
    Comparisons,
    Contender,
    RunSummary,
    Tested,
    compare_two,
)
from firstsight.labelled import LabelledImages
from firstsight.model.model import Model
from firstsight.record import NESTED, Outcome, to_json
from firstsight.report.formatting import describe
from firstsight.runs.saved import PREDICTIONS_FILE, SavedRun
from firstsight.settings.settings import Settings
from firstsight.utils.spreadsheet import cell


def compare(run: Run | PathLike, *others: Run | PathLike, on: Data | None = None) -> dict[str, Any]:
    """What `firstsight compare --json` prints. Each of the others is set against the first.

    With `on`, they are scored on that data, less the images that either has met.
    """
    return to_json(comparisons([run, *others], on))


def comparisons(runs: list[Any], on: Data | None) -> Comparisons:
    if len(runs) < 2:
        raise FirstsightError("Give two runs or more, as in: firstsight compare run/ run-2/")
    first, *rest = everyone = [_contender(run, n, on) for n, run in enumerate(runs, start=1)]
    return Comparisons([one.summary for one in everyone], [compare_two(first, one) for one in rest])


def _contender(run: Run | PathLike, number: int, on: Data | None) -> Contender:
    if isinstance(run, Run):
        name, record, model = f"run {number}", run.contents, run.model
    else:
        saved = SavedRun.read(Path(run))
        name, record, model = str(saved.folder), saved.record, saved.model()

    outcome: Outcome = record
    if on is not None:
        result = evaluate(run, on)
        outcome, data, answers = result.contents, result.data, _by_path(result.predictions)
        if not outcome.test:
            raise FirstsightError(
                f"{name} trained on most of the images in --on, or on their relatives. "
                "Compare on images that neither run has met."
            )
    elif isinstance(run, Run):
        data, answers = run.data, _by_path(run.predictions)
    else:
        data = saved.labelled_images()
        answers = _saved_answers(saved, model, data)
    tested = _fair_tests(outcome, data, answers, record.not_blind if on is None else [])

    test = outcome.test
    summary = RunSummary(
        path=name,
        target=record.target,
        features=record.features["name"],
        chosen=describe(record.best),
        train=record.counts[TRAIN],
        count=test.count if test else None,
        interval=test.interval if test else None,
        accuracy=test.figure if test else None,
        settings=Settings.parse(record.settings).to_json(),
        answers=len(tested),
    )
    return Contender(summary, model.target, tested)


def _by_path(predictions: list[dict[str, Any]]) -> dict[str, Any]:
    return {row["path"]: row["predicted"] for row in predictions}


def _fair_tests(
    outcome: Outcome, data: LabelledImages, answers: dict[str, Any], not_blind: list[str]
) -> dict[str, Tested]:
    """By hash. Images that leaked, or were not blind, say nothing of which run is better."""
    unfair = set(not_blind)
    if outcome.test_on_all:
        unfair.update(path for finding in outcome.findings_with("leak") for path in finding.images)
    is_nested = outcome.test and outcome.test.method == NESTED
    rows = data.labels.rows_in(TEST, TRAIN) if is_nested else data.labels.rows_in(TEST)
    group_of = {path: number for number, paths in enumerate(outcome.related) for path in paths}
    images, labels = data.images, data.labels.values
    return {
        images.hashes[row]: Tested(path, labels[row], answers[path], group_of.get(path))
        for row, path in zip(rows, images.names[rows], strict=True)
        if path in answers and path not in unfair
    }


def _saved_answers(run: SavedRun, model: Model, data: LabelledImages) -> dict[str, Any]:
    rows, written = data.labels.rows_in(TEST), run.predicted()
    names, target = data.images.names, model.target
    if written is None:  # its test images may still be where they were
        with suppress(FirstsightError):
            answers = target.decode(target.decide(model.outputs_of(data.images, rows)))
            return dict(zip(names[rows], answers, strict=True))
        return {}
    rows = np.setdiff1d(rows, np.flatnonzero([one.is_later_frame for one in run.record.images]))
    lacking = [name for name in names[rows] if cell(name) not in written]
    if lacking or (run.record.test and not written):
        raise FirstsightError(
            f"{run.folder / PREDICTIONS_FILE} is cut short or was edited: it lacks images of the "
            f"run, such as {[*lacking, *names][0]}. Compare with --on DATA, or train again."
        )
    return {name: target.parse(written[cell(name)]) for name in names if cell(name) in written}
