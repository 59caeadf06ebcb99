"""JSON and XML, as labelling tools export them, as the rows of a label table.

An image takes the classes of its choices, tags, boxes and other shapes.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from firstsight.data.tables.columns import Rows, has_image_suffix, read_text
from firstsight.data.tables.frames import as_cell
from firstsight.errors import FirstsightError, damage_in

Record = dict[str, Any]
KNOWN_EXPORTS = "Label Studio's JSON or CSV, COCO's JSON, CVAT's XML, or a list of records"


def json_rows(path: Path, is_peek: bool) -> Rows:
    text = read_text(path)
    with damage_in(path, "JSON"):
        try:
            content = json.loads(text)
        except json.JSONDecodeError as error:  # an object on each line, as in metadata.jsonl
            if error.msg != "Extra data":
                raise
            content = [json.loads(line) for line in text.split("\n") if line.strip()]
    with damage_in(path, KNOWN_EXPORTS):
        return _rows(path, _records(content))


def xml_rows(path: Path, is_peek: bool) -> Rows:
    with damage_in(path, "CVAT's XML"):
        records = [
            {"image": image.attrib["name"], "label": [shape.get("label") for shape in image]}
            | {"subset": image.get("subset", "").replace("default", "")}
            for image in ElementTree.parse(path).getroot().iterfind("image")
        ]
    return _rows(path, records)


def studio_cell(cell: str) -> str:
    """In its CSV, Label Studio writes several choices, and all shapes, as JSON in a cell."""
    if cell.startswith(('{"', '[{"')):
        try:
            return as_cell(list(_studio_classes(json.loads(cell)))) or cell
        except json.JSONDecodeError:
            pass
    return cell


def _records(content: Any) -> list[Record]:
    if isinstance(content, dict):
        if {"images", "annotations", "categories"} <= content.keys():
            return _coco(content)
        lists = [value for value in content.values() if isinstance(value, list)]
        if sum(map(has_image_suffix, content)) > len(content) / 2:  # from each name to its label
            return [
                {"image": name} | (value if isinstance(value, dict) else {"label": value})
                for name, value in content.items()
            ]
        is_wrapped = len(lists) == 1 and all(isinstance(entry, dict) for entry in lists[0])
        content = lists[0] if is_wrapped else [content]
    return [
        _studio_task(record) if isinstance(record.get("data"), dict) else _flat(record)
        for record in content
    ]


def _coco(content: Record) -> list[Record]:
    names = {kind["id"]: kind["name"] for kind in content["categories"]}
    classes = defaultdict(list)
    for annotation in content["annotations"]:
        classes[annotation["image_id"]].append(names[annotation["category_id"]])
    return [
        {"image": image["file_name"], "label": classes[image["id"]]}
        | {key: image[key] for key in ("seq_id", "location", "video_id") if key in image}
        for image in content["images"]
    ]


def _studio_task(task: Record) -> Record:
    """Predictions and cancelled answers are no labels. Those who disagree each have a say."""
    answers = task.get("annotations") or task.get("completions") or []
    answers = [answer for answer in answers if not answer.get("was_cancelled")]
    answers = [answer for answer in answers if answer.get("ground_truth")] or answers
    values = [part.get("value") for answer in answers for part in answer.get("result", [])]
    return task["data"] | {"label": list(_studio_classes(values))}


def _flat(record: Record) -> Record:
    """Label Studio's short form has its answers, nested, under the name of each control."""
    return {key: list(_studio_classes(value)) or value for key, value in record.items()}


def _studio_classes(value: Any) -> Iterator[str]:
    for part in value if isinstance(value, list) else [value]:
        for key, names in part.items() if isinstance(part, dict) else ():
            if key == "taxonomy":
                yield from (path[-1] for path in names)
            elif key == "choices" or key.endswith("labels"):
                yield from names


def _rows(path: Path, records: list[Record]) -> Rows:
    if not records:
        raise FirstsightError(f"{path} lists no images in a known form: {KNOWN_EXPORTS}.")
    headings = list(dict.fromkeys(key for record in records for key in record))
    body = ([as_cell(record.get(key)) for key in headings] for record in records)
    return list(enumerate([headings, *body]))
