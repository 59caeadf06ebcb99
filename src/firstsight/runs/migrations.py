"""The run.json of earlier releases, given the fields that it lacks. No other code knows of them."""

from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.labels import TEST
from firstsight.findings import WARNING
from firstsight.runs.held_out import HELD_OUT_FILE
from firstsight.utils import container

Json = dict[str, Any]


def migrated(record: Json, folder: Path) -> Json:
    if "findings" not in record:
        record = _from_first_release(record)
    if "target" not in record:
        record = _from_second_release(record)
    if "date" not in record:
        record = _from_third_release(record, folder)
    return record


def _from_first_release(record: Json) -> Json:
    for scores in filter(None, (record["test"], record["validation"])):
        for row in scores["per_class"].values():
            row["recall_interval"] = None
    findings = [
        {"code": "", "severity": WARNING, "images": [], "message": text, "advice": ""}
        for text in record["warnings"]
    ]
    features = record["features"] | {"name": record["features"]["kind"]}
    return record | {"findings": findings, "features": features}


def _from_second_release(record: Json) -> Json:
    """Its suspects include its mistakes on the test, and one finding spoils the whole test."""
    tested = {image["path"] for image in record["images"] if image["split"] == TEST}
    is_spoiled = any(finding["code"] == "test-not-blind" for finding in record["findings"])
    for candidate in (record["best"], *record["trials"], *record.get("compared", ())):
        if "members" in candidate:
            candidate["classifier"] = "average"
    return record | {
        "model": "",
        "target": "classes",
        "test_on_all": None,
        "mistakes": [one["path"] for one in record["suspects"] if one["path"] in tested],
        "not_blind": sorted(tested) if is_spoiled else [],
    }


def _from_third_release(record: Json, folder: Path) -> Json:
    """Only its held-out scores say which tags were unknown. Added images have whole paths."""
    if record["target"] == "tags" and (folder / HELD_OUT_FILE).exists():
        file, tags = container.unpack(folder / HELD_OUT_FILE), np.array(record["classes"])
        for part in ("validation", "test"):
            for row, codes in zip(
                file.get(f"{part}_rows", ()), file.get(f"{part}_truth", ()), strict=True
            ):
                record["images"][row]["unknown"] = tags[codes < 0].tolist()
    for image in record["images"] if record["sources"].get("more") else []:
        if Path(image["path"]).is_absolute():
            image |= {"is_added": True, "file": image["path"]}
    return record | {"date": None, "parent": None}
