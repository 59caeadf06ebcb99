"""Runs side by side, on the test images that they share or on fresh ones, by their own goal."""

import csv
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.commands.evaluating import evaluate
from firstsight.data.labels import TEST
from firstsight.data.reading import Data
from firstsight.data.tags import names_in
from firstsight.errors import FirstsightError, damage_in
from firstsight.evaluation.results import Results
from firstsight.features.cache import Cache
from firstsight.features.stream import Extracted, extract_each
from firstsight.model.model import Model
from firstsight.model.storage import load
from firstsight.report.formatting import describe
from firstsight.runs.run import PREDICTIONS_FILE, PathLike, Run
from firstsight.runs.stored import RUN_FILE, StoredRun, headline_figure
from firstsight.targets.target import Target
from firstsight.utils.groups import united
from firstsight.utils.spreadsheet import cell, uncell
from firstsight.utils.statistics import interval, paired_interval


@dataclass(frozen=True)
class _Tested:
    path: str
    label: str
    predicted: str
    group: int | None


@dataclass(frozen=True)
class _Contender:
    summary: dict[str, Any]
    target: Target
    tested: dict[str, _Tested]  # by hash


def compare(run: Run | PathLike, *others: Run | PathLike, on: Data | None = None) -> dict[str, Any]:
    """What `firstsight compare --json` prints. Each of the others is set against the first.

    With `on`, they are scored on that data, less the images that either has met.
    """
    if not others:
        raise FirstsightError("Give two runs or more, as in: firstsight compare run/ run-2/")
    first, *rest = runs = [_read(one, n, on) for n, one in enumerate([run, *others], start=1)]
    return {
        "runs": [one.summary for one in runs],
        "comparisons": [_against(first, other) for other in rest],
    }


def _against(first: _Contender, second: _Contender) -> dict[str, Any]:
    """The goal is the later run's, if it has one."""
    if first.target.kind != second.target.kind:
        raise FirstsightError(
            f"A model of {first.target.kind} cannot be set against one of {second.target.kind}."
        )
    pairs = [(one, second.tested[key]) for key, one in first.tested.items() if key in second.tested]
    before, after = first.summary["settings"], second.summary["settings"]
    has_goal = after["class_weight"] or after["min_recall"]
    target, flags = (second.target, after) if has_goal else (first.target, before)
    paths = [first.summary["path"], second.summary["path"]]
    result: dict[str, Any] = {
        "runs": paths,
        "settings": {
            name: [old, after[name]] for name, old in before.items() if old != after[name]
        },
        "goal": {name: flags[name] for name in ("class_weight", "min_recall")},
        "same_test_set": 0 < len(pairs) == len(first.tested) == len(second.tested),
        "shared": len(pairs),
        "relabelled": sum(one.label != other.label for one, other in pairs),
    }
    if not pairs:
        empty = dict.fromkeys(["accuracies", "costs", "difference", "interval", "better"])
        return result | empty | {"changed": [], "per_class": {}}
    sets = [[_as_sets(image, target) for image in pair] for pair in pairs]
    weight_of = dict(zip(map(str, target.classes), target.weights.tolist(), strict=True))
    right = np.array([[truth == answer for truth, answer in pair] for pair in sets], float)
    costs = np.array([[_cost(*one, weight_of, target) for one in pair] for pair in sets])
    groups = united(*(np.array([pair[side].group for pair in pairs]) for side in (0, 1)))
    gains, unit = right[:, 1] - right[:, 0], max(1, costs.max())
    saving = [unit * end for end in paired_interval((costs[:, 0] - costs[:, 1]) / unit, groups)]
    per_class = _per_class(sets)
    short = [
        _shortfall([pair[side] for pair in sets], groups, flags["min_recall"] or {})
        for side in (0, 1)
    ]
    if short[0] != short[1]:
        better = paths[int(np.argmin(short))]
    else:
        better = paths[1] if saving[0] > 0 else paths[0] if saving[1] < 0 else None
    changed = [
        {"path": other.path, "label": other.label, "answers": [one.predicted, other.predicted]}
        | {"gain": int(gain)}
        for (one, other), gain in zip(pairs, gains, strict=True)
        if one.predicted != other.predicted
    ]
    return result | {
        "accuracies": right.mean(axis=0).tolist(),
        "difference": float(gains.mean()),
        "interval": paired_interval(gains, groups),
        "costs": costs.mean(axis=0).tolist(),
        "saving_interval": saving,
        "meets_recall": [not gap for gap in short],
        "better": better,
        "per_class": per_class,
        "changed": sorted(changed, key=lambda image: (image["gain"], image["path"])),
    }


def _as_sets(image: _Tested, target: Target) -> tuple[set[str], set[str]]:
    truth, answer = (
        set(names_in(target.label_from(text))) for text in (image.label, image.predicted)
    )
    return truth, answer


def _cost(truth: set[str], answer: set[str], weight_of: dict[str, float], target: Target) -> float:
    """What is missed costs its weight. A tag that is given wrongly costs 1."""
    missed = sum(weight_of.get(name, 1) for name in truth - answer)
    return missed + len(answer - truth) * (target.reads == "tags")


def _shortfall(
    sets: list[tuple[set[str], set[str]]], groups: np.ndarray, wanted: dict[str, float]
) -> float:
    """How far the recalls are below their targets, beyond what chance explains."""
    total = 0.0
    for name, share in wanted.items():
        if rows := [row for row, (truth, _) in enumerate(sets) if name in truth]:
            is_caught = np.array([name in sets[row][1] for row in rows])
            total += max(0, share - interval(is_caught, groups[rows])[1])
    return total


def _per_class(sets: list[list[tuple[set[str], set[str]]]]) -> dict[str, dict[str, Any]]:
    names = sorted({name for pair in sets for truth, _ in pair for name in truth})
    place_of = {name: n for n, name in enumerate(names)}
    counts = np.zeros((len(names), 3, 2), int)
    for pair in sets:
        for side, (truth, answer) in enumerate(pair):
            for kind, some in enumerate((truth, truth & answer, answer - truth)):
                counts[[place_of[name] for name in some if name in place_of], kind, side] += 1
    return {
        name: {"count": max(own), "false_alarms": alarms}
        | {"recalls": [hit / size if size else None for hit, size in zip(hits, own, strict=True)]}
        for name, (own, hits, alarms) in zip(names, counts.tolist(), strict=True)
    }


def _read(run: Run | PathLike, number: int, on: Data | None) -> _Contender:
    if isinstance(run, Run):
        name = f"run {number}"
        record = run.record
        model = run.model
        settings = run.record["settings"]
        tested = _answers_of(run)
    else:
        run = path.parent if (path := Path(run).expanduser()).is_file() else path
        name = str(run)
        settings = StoredRun.read(run).settings
        model = load(run)
        record = json.loads((run / RUN_FILE).read_text("utf-8-sig"))
        tested = _stored_answers(run, record, model) if on is None else {}
    test = record["test"] or {}
    if on is not None:
        tested, test = _answers_of(result := evaluate(run, on)), result.record
        if not tested:
            raise FirstsightError(
                f"{name} trained on most of the images in --on, or on their relatives. "
                "Compare on images that neither run has met."
            )
    summary = {
        "path": name,
        "features": record["features"]["name"],
        "chosen": describe(record["best"]),
        "train": record["counts"]["train"],
        **{key: test.get(key) for key in ("count", "interval")},
        "accuracy": headline_figure(test),
        "settings": settings,
        "answers": len(tested),
    }
    return _Contender(summary, model.target, tested)


def _answers_of(result: Results) -> dict[str, _Tested]:
    if not result.tested:
        return {}
    data, answers = result.data, result.tested.answers
    pairs = zip(answers.rows.tolist(), result.model.target.named(answers.guesses), strict=True)
    return {
        data.images.hashes[row]: _Tested(
            data.images.names[row], str(data.labels.values[row]), str(guess), int(data.groups[row])
        )
        for row, guess in pairs
    }


def _stored_answers(folder: Path, record: dict[str, Any], model: Model) -> dict[str, _Tested]:
    """Those that leaked, or were not blind, say nothing of which is better."""
    with damage_in(folder / RUN_FILE, "a firstsight run.json"):
        group_of = {path: n for n, paths in enumerate(record["related"]) for path in paths}
        is_nested = (record["test"] or {}).get("method") == "nested cross-validation"
        unfair = {*record.get("not_blind", [])}
        unfair.update(
            *(
                f["images"]
                for f in record.get("findings", [])
                if f["code"] == "leak" and record.get("test_on_all")
            )
        )
    splits = (TEST, "train") if is_nested else (TEST,)
    run = StoredRun.read(folder)
    images = [one for one in run.images if one["split"] in splits and one["path"] not in unfair]
    has_table = (folder / PREDICTIONS_FILE).exists()
    answers = _from_table(folder, images) if has_table else _from_files(folder, run, model, images)
    return {
        image["hash"]: _Tested(image["path"], image["label"], answer, group_of.get(image["path"]))
        for image, answer in zip(images, answers, strict=True)
        if answer is not None
    }


def _from_table(folder: Path, images: list[dict[str, str]]) -> list[str | None]:
    path = folder / PREDICTIONS_FILE
    with (
        damage_in(path, "a run's predictions"),
        path.open(encoding="utf-8-sig", newline="") as file,
    ):
        rows = [row for row in csv.DictReader(file) if None not in row.values()]
        answers = {row["path"]: uncell(row["predicted"]) for row in rows}
    lacking = [one for one in images if one["split"] == TEST and cell(one["path"]) not in answers]
    if lacking or (images and not answers):
        raise FirstsightError(
            f"{path} is cut short or was edited: it lacks test images of the run, such as "
            f"{(lacking or images)[0]['path']}. Compare with --on DATA, or train again."
        )
    return [answers.get(cell(image["path"])) for image in images]


def _from_files(
    folder: Path, run: StoredRun, model: Model, images: list[dict[str, str]]
) -> list[str | None]:
    """The first release kept no predictions. Its test images may be where they were."""
    answers: list[str | None] = [None] * len(images)
    places = [place for place, image in enumerate(images) if image["split"] == TEST]
    with suppress(FirstsightError), Cache() as cache:
        files, hashes = ([images[p][key] for p in places] for key in ("path", "hash"))
        paths = map((run.training_folder or folder).joinpath, files)
        for place, result in zip(
            places, extract_each(paths, model.extractor, cache, hashes), strict=True
        ):
            if isinstance(result, Extracted) and result.hash == images[place]["hash"]:
                answers[place] = str(model.predict(result.vector[None])[0])
    return answers
