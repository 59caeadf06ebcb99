"""A prediction as text, JSON or CSV."""

import csv
import io
import json
import sys
from typing import Any, TextIO

from firstsight.cli.terminal import printable
from firstsight.model.predictions import Prediction, PredictOptions
from firstsight.utils.spreadsheet import cell


def print_json(answer: Prediction) -> None:
    print(json.dumps(answer), flush=True)


def print_text(answer: Prediction) -> None:
    if "error" in answer:
        verdict = f"error: {answer['error']}"
    else:
        verdict = ", ".join(map("{label} {confidence:.1%}".format_map, answer["top"]))
        if "declined" in answer:
            verdict = f"{answer['declined']} (closest: {verdict})"
        elif "unfamiliar" in answer:
            verdict += "  (unlike anything it was trained on)"
    print(printable(f"{answer['path']}  {verdict}"), flush=True)
    if "heatmap" in answer:
        print(printable(f"    heat map {answer['heatmap']}"))
    for near in answer.get("nearest", []):
        print(printable("    near {path} ({label}, distance {distance:.4g})".format_map(near)))


class CsvRows:
    def __init__(self, options: PredictOptions, classes: list[Any]) -> None:
        ranks = range(2, min(options.top, len(classes)) + 1)
        columns = ["path", "label", "confidence"]
        columns += [f"{what}_{rank}" for rank in ranks for what in ("label", "confidence")]
        columns += ["declined"] * (options.unknown or options.min_confidence > 0)
        columns += ["nearest"] * options.explain + ["error"]
        columns += ["closest"] * ("declined" in columns)  # the label that a declined row would have
        self._writer = csv.DictWriter(csv_output(), columns, extrasaction="ignore")
        self._started = False

    def __call__(self, answer: Prediction) -> None:
        if not self._started:
            self._writer.writeheader()
            self._started = True
        row = {**answer, "nearest": "; ".join(near["path"] for near in answer.get("nearest", []))}
        row["closest"] = answer["top"][0]["label"] if "top" in answer else None
        for rank, guess in enumerate(answer.get("top", [])[1:], start=2):
            row |= {f"{what}_{rank}": value for what, value in guess.items()}
        self._writer.writerow({column: cell(value) for column, value in row.items()})
        sys.stdout.flush()


def csv_output() -> TextIO:
    """The csv module ends its own lines, and Windows would add a second carriage return."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="", encoding="utf-8", errors="backslashreplace")
    return sys.stdout
