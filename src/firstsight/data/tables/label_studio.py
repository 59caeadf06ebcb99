"""Label Studio's three exports, JSON, JSON-MIN and CSV, as a row for each annotation.

Each question of the project, its `from_name`, is a column. An image takes the classes of its
choices, boxes and other shapes.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from firstsight.data.tables.columns import UNANSWERED, Question

Record = dict[str, Any]
_CLASS_KEYS = ("choices", "taxonomy", "labels")
_NUMBER_KEYS = ("number", "rating")


def is_task(record: Record) -> bool:
    return isinstance(record.get("data"), dict)


def from_tasks(tasks: list[Record]) -> list[Record]:
    """Predictions, drafts and cancelled annotations are no labels."""
    rows: list[tuple[Record, Record | None]] = []
    for task in tasks:
        annotations = task.get("annotations") or task.get("completions") or []
        given = [one for one in annotations if not one.get("was_cancelled")]
        given = [one for one in given if one.get("ground_truth")] or given
        for number, annotation in enumerate(given):
            answers: Record = defaultdict(list)
            for result in annotation.get("result") or []:
                if found := list(_answers_in(result.get("value"))):
                    answers[result.get("from_name", "label")] += found
            rows.append((task["data"] | {"annotator": number}, answers))
        if not given:
            rows.append((task["data"], None))
    return _with_questions(rows)


def from_flat(records: list[Record]) -> list[Record]:
    """JSON-MIN and CSV mix the answers with the task's own data. Other tables pass unchanged."""
    if not any(map(_has_nested_answer, records)) and not any("annotation_id" in r for r in records):
        return records
    questions = {key for record in records for key in _questions_of(record)}
    rows: list[tuple[Record, Record | None]] = []
    for record in records:
        data = {key: value for key, value in record.items() if key not in questions}
        answers = {key: _flat_answer(record[key]) for key in record if key in questions}
        is_done = record.get("annotation_id", True) not in (None, "") or any(answers.values())
        is_cancelled = str(record.get("was_cancelled")).lower() == "true"
        rows.append((data, answers if is_done and not is_cancelled else None))
    return _with_questions(rows) if questions else records


def _questions_of(record: Record) -> list[str]:
    """JSON-MIN has them between `id` and `annotator`. In a CSV, the usual name must tell."""
    keys = list(record)
    if "id" in keys and "annotator" in keys[keys.index("id") :]:
        between = keys[keys.index("id") + 1 : keys.index("annotator")]
        if between and keys.index("id") > 0:
            return [key for key in between if key != "annotation_id"]
    return [key for key in keys if key in ("choice", "choices") or _is_nested(record[key])]


def _has_nested_answer(record: Record) -> bool:
    return any(map(_is_nested, record.values()))


def _is_nested(value: Any) -> bool:
    return any(True for _ in _answers_in(_parsed(value)))


def _parsed(value: Any) -> Any:
    """In a CSV, several choices and all shapes are JSON in a cell."""
    if isinstance(value, str) and value.startswith(('{"', '[{"')):
        with suppress(json.JSONDecodeError):
            return json.loads(value)
    return value


def _flat_answer(value: Any) -> list[Any]:
    if found := list(_answers_in(_parsed(value))):
        return found
    return [] if value in (None, "") or not isinstance(value, str | int | float) else [value]


def _answers_in(value: Any) -> Iterator[Any]:
    """Names, numbers, and for a taxonomy the path down to each name."""
    for part in value if isinstance(value, list) else [value]:
        for key, answer in part.items() if isinstance(part, dict) else ():
            if key == "taxonomy":
                yield from map(tuple, answer)
            elif key.endswith(_CLASS_KEYS):
                yield from answer
            elif key in _NUMBER_KEYS:
                yield answer


def _with_questions(rows: list[tuple[Record, Record | None]]) -> list[Record]:
    """None stands for a task that nobody has answered."""
    given = [answers for _, answers in rows if answers]
    questions = list(dict.fromkeys(Question(name) for answers in given for name in answers))
    paths = {one for answers in given for own in answers.values() for one in own}
    name_of = _taxonomy_names({path for path in paths if isinstance(path, tuple)})
    records = []
    for data, answers in rows:
        record = {key: value for key, value in data.items() if key not in questions}
        for question in questions or [Question("label")]:
            own = None if answers is None else answers.get(question, [])
            record[question] = UNANSWERED if own is None else [name_of.get(a, a) for a in own]
        records.append(record)
    return records


def _taxonomy_names(paths: set[tuple[str, ...]]) -> dict[Any, str]:
    """A path goes by its last name, unless another ends alike, as cat/Other and dog/Other do."""
    ends = [path[-1] for path in paths]
    return {path: path[-1] if ends.count(path[-1]) == 1 else "/".join(path) for path in paths}
