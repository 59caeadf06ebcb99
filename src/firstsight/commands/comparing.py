"""Two saved runs, side by side, on the test images that they share."""

import csv
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.labels import TEST
from firstsight.errors import FirstsightError, damage_in
from firstsight.features.cache import Cache
from firstsight.features.stream import Extracted, extract_each
from firstsight.model.storage import load
from firstsight.report.formatting import describe
from firstsight.runs.run import PREDICTIONS_FILE
from firstsight.runs.stored import RUN_FILE, StoredRun
from firstsight.utils.groups import united
from firstsight.utils.spreadsheet import cell, uncell
from firstsight.utils.statistics import paired_interval


@dataclass(frozen=True)
class _Tested:
    path: str
    label: str
    predicted: str
    group: int | None


@dataclass(frozen=True)
class _SavedRun:
    summary: dict[str, Any]
    tested: dict[str, _Tested]  # by hash


def compare(paths: list[Path]) -> dict[str, Any]:
    """What `compare --json` prints. Each later run is set against the first."""
    if len(paths) < 2:
        raise FirstsightError("Give two runs or more, as in: firstsight compare run/ run-2/")
    first, *others = runs = [_read(path.parent if path.is_file() else path) for path in paths]
    return {
        "runs": [run.summary for run in runs],
        "comparisons": [_against(first, other) for other in others],
    }


def _against(first: _SavedRun, second: _SavedRun) -> dict[str, Any]:
    pairs = [(one, second.tested[key]) for key, one in first.tested.items() if key in second.tested]
    before, after = first.summary["settings"], second.summary["settings"]
    result: dict[str, Any] = {
        "runs": [first.summary["path"], second.summary["path"]],
        "settings": {
            name: [value, after[name]] for name, value in before.items() if value != after[name]
        },
        "same_test_set": 0 < len(pairs) == len(first.tested) == len(second.tested),
        "shared": len(pairs),
        "relabelled": sum(one.label != other.label for one, other in pairs),
    }
    if not pairs:
        return result | dict.fromkeys(["accuracies", "difference", "interval"]) | {"changed": []}
    right = np.array([[image.predicted == image.label for image in pair] for pair in pairs], float)
    groups = united(*(np.array([pair[side].group for pair in pairs]) for side in (0, 1)))
    gains = right[:, 1] - right[:, 0]
    changed = [
        {
            "path": other.path,
            "label": other.label,
            "answers": [one.predicted, other.predicted],
            "gain": int(gain),
        }
        for (one, other), gain in zip(pairs, gains, strict=True)
        if one.predicted != other.predicted
    ]
    return result | {
        "accuracies": right.mean(axis=0).tolist(),
        "difference": float(gains.mean()),
        "interval": paired_interval(gains, groups),
        "changed": sorted(changed, key=lambda image: (image["gain"], image["path"])),
    }


def _read(folder: Path) -> _SavedRun:
    earlier = StoredRun.read(folder / RUN_FILE)
    with damage_in(folder / RUN_FILE, "a firstsight run.json"):
        record = json.loads((folder / RUN_FILE).read_text("utf-8-sig"))
        test = record["test"] or {}
        summary = {
            "path": str(folder),
            "features": record["features"]["name"],
            "chosen": describe(record["best"]),
            "train": record["counts"]["train"],
            **{key: test.get(key) for key in ("count", "accuracy", "interval")},
            "settings": earlier.settings,
        }
        group_of = {path: n for n, paths in enumerate(record["related"]) for path in paths}
    splits = (TEST, "train") if test.get("method") == "nested cross-validation" else (TEST,)
    images = [image for image in earlier.images if image["split"] in splits]
    has_table = (folder / PREDICTIONS_FILE).exists()
    answers = _stored_answers(folder, images) if has_table else _fresh_answers(folder, images)
    tested = {
        image["hash"]: _Tested(image["path"], image["label"], answer, group_of.get(image["path"]))
        for image, answer in zip(images, answers, strict=True)
        if answer is not None
    }
    return _SavedRun(summary | {"answers": len(tested)}, tested)


def _stored_answers(folder: Path, images: list[dict[str, str]]) -> list[str | None]:
    path = folder / PREDICTIONS_FILE
    with (
        damage_in(path, "a run's predictions"),
        path.open(encoding="utf-8-sig", newline="") as file,
    ):
        rows = [row for row in csv.DictReader(file) if row["confidence"]]
    answers = {row["path"]: uncell(row["predicted"]) for row in rows}
    lacking = [i for i in images if i["split"] == TEST and cell(i["path"]) not in answers]
    if lacking:
        raise FirstsightError(
            f"{path} is cut short or was edited: it lacks {len(lacking):,} of the run's test "
            f"images, such as {lacking[0]['path']}. Compare with --on DATA, or train again."
        )
    return [answers.get(cell(image["path"])) for image in images]


def _fresh_answers(folder: Path, images: list[dict[str, str]]) -> list[str | None]:
    """Early releases kept no predictions. Their test images may be where they were."""
    answers: list[str | None] = [None] * len(images)
    places = [place for place, image in enumerate(images) if image["split"] == TEST]
    with suppress(FirstsightError), Cache() as cache:
        model, root = load(folder), StoredRun.read(folder).training_folder or folder
        files, hashes = ([images[p][key] for p in places] for key in ("path", "hash"))
        results = extract_each(map(root.joinpath, files), model.extractor, cache, hashes)
        for place, result in zip(places, results, strict=True):
            if isinstance(result, Extracted) and result.hash == images[place]["hash"]:
                answers[place] = str(model.predict(result.vector[None])[0])
    return answers
