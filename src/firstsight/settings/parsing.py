"""From what a user gives for each flag to its checked value."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.dataset import KEEPS
from firstsight.errors import FirstsightError, check_choice
from firstsight.neighbors.exact import METRICS
from firstsight.neighbors.searches import SEARCHES
from firstsight.neighbors.votes import VOTES
from firstsight.settings.groups import CLASSIFIERS
from firstsight.transforms.names import SCALES, parse_reduce
from firstsight.utils.text import composed

Parse = Callable[[str, Any], Any]  # from a flag's name and what was given, to the value


def _number(kind: type, holds: Callable[[float], bool], expected: str) -> Parse:
    def parse(flag: str, value: Any) -> Any:
        try:
            if (number := kind(value)) == float(value) and holds(number):
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        raise FirstsightError(f"{flag} must be {expected}, not {value!r}.")

    return parse


def _choice(choices: Collection[str]) -> Parse:
    def parse(flag: str, value: Any) -> str:
        check_choice(flag, value := str(value).lower(), choices)
        return str(value)

    return parse


def _listed(parse_one: Parse, separator: str | None = ",") -> Parse:
    def parse(flag: str, value: Any) -> tuple[Any, ...]:
        if isinstance(value, str) and separator:
            value = [part.strip() for part in value.split(separator) if part.strip()]
        entries = value if isinstance(value, list | tuple | set | range | np.ndarray) else [value]
        if separator and not len(entries):
            raise FirstsightError(f"{flag} needs a value.")
        return tuple(dict.fromkeys(parse_one(flag, entry) for entry in entries))

    return parse


def _text(_: str, value: Any) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _reduce(_: str, value: Any) -> str:
    parse_reduce(value := str(value).lower())
    return str(value)


def _bytes(flag: str, value: Any) -> int | None:
    """A number is in bytes, and text needs a unit. "none" takes off an earlier run's limit."""
    units = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
    text = str(value).strip().lower()
    if text == "none" or (type(value) is int and value > 0):
        return None if text == "none" else value
    if (match := re.fullmatch(r"(\d+\.?\d*)\s*([kmg]i?)b?", text)) and float(match[1]) >= 0.001:
        return int(float(match[1]) * units[f"{match[2]}b"])
    raise FirstsightError(f"{flag} must be a size such as 15MB, not {value!r}.")


def _per_class(parse_one: Parse, form: str) -> Parse:
    """A mapping, or NAME=VALUE, repeated or joined by commas. "none" takes off an earlier run's."""

    def parse(flag: str, value: Any) -> dict[str, float] | None:
        if _joined(value).strip().lower() == "none":
            return None
        if not isinstance(value, Mapping):
            if not re.search(r".=[^,=]+,?$", text := _joined(value)):
                raise FirstsightError(f"{flag} must be {form}, not {text!r}.")
            value = {name.strip(): v for name, v in re.findall(r"(.+?)=([^,=]+)(?:,|$)", text)}
        return {composed(str(name)): parse_one(flag, v) for name, v in value.items()}

    return parse


def _joined(value: Any) -> str:
    return value if isinstance(value, str) else ",".join(map(str, np.atleast_1d(value)))


def _class_weight(flag: str, value: Any) -> Any:
    if _joined(value).strip().lower() == "balanced":
        return "balanced"
    weight = _number(float, lambda w: 0 < w < np.inf, "a weight above 0")
    return _per_class(weight, "balanced or NAME=W")(flag, value)


def _merges(flag: str, value: Any) -> tuple[str, ...]:
    """A,B=C, repeated, or a mapping from each new name to the old ones."""
    if isinstance(value, Mapping):
        value = [f"{','.join(map(str, np.atleast_1d(old)))}={new}" for new, old in value.items()]
    merges = _listed(_text, None)(flag, value)
    if strays := [merge for merge in merges if not re.fullmatch(r".+=\s*[^=\s][^=]*", merge)]:
        raise FirstsightError(f"{flag} must be like A,B=C, not {strays[0]!r}.")
    return tuple(merges)


PARSERS: dict[str, Parse] = {
    "features": _text,
    "size": _number(int, lambda n: n >= 1, "a number of pixels"),
    "channels": _listed(_number(int, lambda n: n >= 1, "channels' numbers from 1 up")),
    "max_size": _bytes,
    "effort": _choice(("quick", "standard", "best")),
    "test_size": _number(float, lambda x: 0 <= x < 1, "a share from 0 to below 1"),
    "fine_tune": lambda _, value: bool(value),
    "normal": lambda flag, value: composed(_text(flag, value)),
    "false_alarms": _number(float, lambda x: 0 < x < 1, "a share above 0 and below 1"),
    "shots": _number(int, lambda n: n >= 1, "a whole number from 1 up"),
    "folds": _number(int, lambda n: n >= 2, "a whole number from 2 up"),
    "scale": _listed(_choice(SCALES)),
    "reduce": _listed(_reduce),
    "classifier": _listed(_choice((*CLASSIFIERS, "ridge"))),
    "k": _listed(_number(int, lambda n: n >= 1, "whole numbers from 1 up")),
    "metric": _listed(_choice(METRICS)),
    "vote": _listed(_choice(VOTES)),
    "search": _choice(SEARCHES),
    "reg": _listed(_number(float, lambda x: 0 <= x < np.inf, "numbers from 0 up")),
    "l1_ratio": _listed(_number(float, lambda x: 0 <= x <= 1, "numbers from 0 to 1")),
    "class_weight": _class_weight,
    "min_recall": _per_class(
        _number(float, lambda x: 0 < x < 1, "a share above 0 and below 1"), "like CLASS=0.95"
    ),
    "seed": _number(int, lambda n: 0 <= n < 2**32, "a whole number from 0 to 4294967295"),
    "strict": lambda _, value: bool(value),
    "related": _choice(("all", "copies", "none")),
    "exclude": _listed(_text, None),
    "classes": _choice(("top", "leaf")),
    "ignore_label": _listed(_text, None),
    "group_pattern": _text,
    "images": lambda flag, value: str(Path(_text(flag, value)).expanduser().absolute()),
    "image_column": _text,
    "label_column": _text,
    "group_column": _text,
    "split_column": _text,
    "label_pattern": _text,
    "merge": _merges,
    "keep": lambda flag, v: _listed(_choice(KEEPS))(flag, _joined(v)) if len(v) else (),
    "target": _choice(("classes", "tags", "numbers", "grades")),
}
