"""A prediction as text, JSON or CSV."""

import csv
import io
import json
import os
import sys
from contextlib import suppress
from typing import Any, TextIO

from firstsight.cli.terminal import printable
from firstsight.model.predictions import Prediction, PredictOptions
from firstsight.targets.target import Target
from firstsight.utils.spreadsheet import cell


def print_json(answer: Prediction) -> None:
    _print_whole([json.dumps(answer)])


def print_text(answer: Prediction) -> None:
    lines = [f"{answer['path']}  {_verdict(answer)}"]
    lines += [f"    heat map {answer['heatmap']}"] if "heatmap" in answer else []
    for near in answer.get("nearest", []):
        if "patch" in near:
            ours, theirs = (_place(box) for box in (answer["worst_patch"], near["patch"]))
            lines.append(f"    its worst patch, {ours}, is nearest to {near['path']}, {theirs}")
        else:
            lines.append("    near {path} ({label}, distance {distance:.4g})".format_map(near))
    lines += [f"    the two patches {answer['patches']}"] if "patches" in answer else []
    _print_whole(list(map(printable, lines)))


class CsvRows:
    """The table can be corrected, and given to `train`."""

    def __init__(self, options: PredictOptions, target: Target, may_go_on: bool) -> None:
        ranks = range(2, min(options.top, len(target.classes)) + 1)
        ranked = [f"{what}_{rank}" for rank in ranks for what in ("label", "confidence")]
        columns = ["path"] + {
            "classes": ["label", "confidence", *ranked],
            "tags": ["labels", *(f"confidence_{tag}" for tag in target.classes)],
            "defects": ["label", "score"],
        }[target.kind]
        columns += ["declined"] * (options.unknown or options.min_confidence > 0)
        columns += ["nearest"] * options.explain + ["error"]
        columns += ["closest"] * ("declined" in columns and target.kind == "classes")
        self._writer = csv.DictWriter(csv_output(), columns, extrasaction="ignore")
        self._has_header = False
        with suppress(OSError):  # a file that is being added to has its header
            self._has_header = may_go_on and os.fstat(sys.stdout.fileno()).st_size > 0

    def __call__(self, answer: Prediction) -> None:
        if not self._has_header:
            self._writer.writeheader()
            self._has_header = True
        row = {**answer, "nearest": "; ".join(near["path"] for near in answer.get("nearest", []))}
        row["closest"] = answer["top"][0]["label"] if "top" in answer else None
        row["labels"] = ";".join(answer.get("labels") or ())
        row |= {f"confidence_{tag}": p for tag, p in answer.get("probabilities", {}).items()}
        for rank, guess in enumerate(answer.get("top", [])[1:], start=2):
            row |= {f"{what}_{rank}": value for what, value in guess.items()}
        self._writer.writerow({column: cell(value) for column, value in row.items()})
        sys.stdout.flush()


def csv_output() -> TextIO:
    """The csv module ends its own lines, and Windows would add a second carriage return."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="", encoding="utf-8", errors="backslashreplace")
    return sys.stdout


def _verdict(answer: Prediction) -> str:
    if "error" in answer:
        return f"error: {answer['error']}"
    if "score" in answer:
        return "{label}, score {score:.2f} (the threshold is {threshold:.2f})".format_map(answer)
    if "top" in answer:
        verdict = ", ".join(map("{label} {confidence:.1%}".format_map, answer["top"]))
    else:
        chances = answer["probabilities"]
        verdict = (
            ", ".join(f"{tag} {chances[tag]:.1%}" for tag in answer["labels"] or ()) or "no tags"
        )
    if "declined" in answer:
        return answer["declined"] + f" (closest: {verdict})" * ("top" in answer)
    return verdict + "  (unlike anything it was trained on)" * ("unfamiliar" in answer)


def _place(box: list[Any]) -> str:
    return f"{(box[0] + box[2]) / 2:.0%} across and {(box[1] + box[3]) / 2:.0%} down"


def _print_whole(lines: list[str]) -> None:
    """In one write, so that a kill leaves no half of an answer."""
    sys.stdout.write("".join(f"{line}\n" for line in lines))
    sys.stdout.flush()
