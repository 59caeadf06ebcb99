"""JSON and XML, as labelling tools export them, as the rows of a label table.

An image takes the classes of its choices, tags, boxes and other shapes.
"""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from firstsight.data.tables import label_studio
from firstsight.data.tables.columns import Rows, Table, has_image_suffix, read_text
from firstsight.data.tables.frames import column_cells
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
        images = ElementTree.parse(path).getroot().findall("image")
        subsets_of = defaultdict(set)
        for image in images:
            subsets_of[image.attrib["name"]].add(image.get("subset"))
        records = []
        for image in images:
            name, subset = image.attrib["name"], image.get("subset", "")
            if len(subsets_of[name]) > 1:  # a project keeps each subset in a folder of its own
                name = f"{subset}/{name}"
            labels = [shape.get("label") for shape in image]
            records.append(
                {"image": name, "label": labels, "subset": subset.replace("default", "")}
            )
    return _rows(path, records)


def with_studio_answers(table: Table) -> Table:
    """Unchanged, unless it is Label Studio's CSV."""
    has_json = any(cell.startswith(('{"', '[{"')) for _, cells in table.rows for cell in cells)
    if not has_json and "annotation_id" not in table.headings:
        return table
    records = [dict(zip(table.headings, cells, strict=True)) for _, cells in table.rows]
    (_, headings), *body = _rows(Path(table.path), label_studio.from_flat(records))
    rows = [(line, cells) for (line, _), (_, cells) in zip(table.rows, body, strict=True)]
    image_column = headings.index(table.headings[table.image_column])
    return replace(table, headings=headings, rows=rows, image_column=image_column)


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
    if any(map(label_studio.is_task, content)):
        return label_studio.from_tasks(content)
    return label_studio.from_flat(content)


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


def _rows(path: Path, records: list[Record]) -> Rows:
    if not records:
        raise FirstsightError(f"{path} lists no images in a known form: {KNOWN_EXPORTS}.")
    headings = list(dict.fromkeys(key for record in records for key in record))
    columns = [column_cells([record.get(key) for record in records], None, "") for key in headings]
    return list(enumerate([headings, *map(list, zip(*columns, strict=True))]))
