"""A prediction as text, JSON or CSV."""

import csv
import io
import json
import os
import sys
from collections import defaultdict
from contextlib import suppress
from typing import TextIO

from firstsight.cli.terminal import printable
from firstsight.model.predictions import PredictOptions
from firstsight.report.kinds import KINDS
from firstsight.targets.target import Prediction, Target
from firstsight.utils.spreadsheet import cell
from firstsight.utils.text import counted


def print_json(answer: Prediction) -> None:
    _print_whole([json.dumps(answer)])


def print_text(target: Target, answer: Prediction) -> None:
    if "error" in answer:
        return _print_whole([printable(f"{answer['path']}  error: {answer['error']}")])
    name = answer.get("path") or f"{answer['group']} ({counted(len(answer['images']), 'image')})"
    lines = [f"{name}  {KINDS[target.kind].answer_in_words(answer)}"]
    if "unfamiliar" in answer and "declined" not in answer:
        lines[0] += "  (unlike anything it was trained on)"
    if frames := answer.get("frames"):
        lines.append(f"    {_frames_in_words(frames)}")
    if "heatmap" in answer:
        lines.append(f"    heat map {answer['heatmap']}")
    for near in answer.get("nearest", []):
        if "patch" in near:
            ours, theirs = _place(answer["worst_patch"]), _place(near["patch"])
            lines.append(f"    its worst patch, {ours}, is nearest to {near['path']}, {theirs}")
        else:
            lines.append("    near {path} ({label}, distance {distance:.4g})".format_map(near))
    if "patches" in answer:
        lines.append(f"    the two patches {answer['patches']}")
    _print_whole(list(map(printable, lines)))


class CsvRows:
    """The table can be corrected, and given to `train`."""

    def __init__(
        self, options: PredictOptions, target: Target, may_go_on: bool, by_group: bool
    ) -> None:
        self._kind = KINDS[target.kind]
        columns = ["group", "images"] if by_group else ["path"]
        columns += self._kind.columns(target, options.top, options.may_decline)
        if options.may_decline:
            columns.append("declined")
        if options.explain:
            columns.append("nearest")
        self._writer = csv.DictWriter(csv_output(), [*columns, "error"], extrasaction="ignore")
        self._has_header = False
        with suppress(OSError):  # a file that is being added to has its header
            self._has_header = may_go_on and os.fstat(sys.stdout.fileno()).st_size > 0

    def __call__(self, answer: Prediction) -> None:
        if not self._has_header:
            self._writer.writeheader()
            self._has_header = True
        row = answer if "error" in answer else answer | self._kind.cells(answer)
        row = row | {"nearest": "; ".join(near["path"] for near in answer.get("nearest", []))}
        row |= {"group": row.get("group", row.get("path")), "images": len(row.get("images", ()))}
        self._writer.writerow({column: cell(value) for column, value in row.items()})
        sys.stdout.flush()


def csv_output() -> TextIO:
    """The csv module ends its own lines, and Windows would add a second carriage return."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="", encoding="utf-8", errors="backslashreplace")
    return sys.stdout


def _frames_in_words(frames: list[Prediction]) -> str:
    """The times of each answer, as in "empty at 0.5, 9.5 s; fox at 4.2 s"."""
    times = defaultdict(list)
    for frame in frames:
        names = frame.get("labels", [frame["label"]] if "label" in frame else ["frames"])
        for name in names or ["no tags"]:
            times[name].append(f"{frame['time']:.1f}")
    return "; ".join(f"{name} at {', '.join(own)} s" for name, own in times.items())


def _place(box: list[float]) -> str:
    return f"{(box[0] + box[2]) / 2:.0%} across and {(box[1] + box[3]) / 2:.0%} down"


def _print_whole(lines: list[str]) -> None:
    """In one write, so that a kill leaves no half of an answer."""
    sys.stdout.write("".join(f"{line}\n" for line in lines))
    sys.stdout.flush()
