"""Model files of earlier format versions, brought up to date as they are read."""

from typing import Any

import numpy as np

from firstsight.features.transformer.patches import window_counts
from firstsight.images import fingerprint
from firstsight.model.model import identifier_of
from firstsight.transforms.affine import Affine
from firstsight.utils.container import Contents


def migrated(file: Contents) -> Contents:
    for migrate in (_from_version_1, _from_version_2, _from_version_3)[
        file["format_version"] - 1 :
    ]:
        file.update(migrate(file))
    return file


def _from_version_1(file: Contents) -> dict[str, Any]:
    """Its sketch is its training rows after its own transform, and then any projection."""
    transform = Affine(*map(file.get, ("mean", "gains", "matrix")))
    if (signs := file.get("projection")) is not None:
        transform = transform.then(signs / np.float32(np.sqrt(signs.shape[1])))
    sketch = {f"sketch_{name}": part for name, part in vars(transform).items()}
    return sketch | {"sketch_metric": file["metric"], "sketch_rows": file["rows"]}


def _from_version_2(file: Contents) -> dict[str, Any]:
    """Its class weights and recall targets are in its offsets, and so in its probabilities."""
    waves = file.get("fingerprints")
    return {
        "decision": np.zeros(len(file["classes"])),
        "fingerprints": None if waves is None else fingerprint.signs_of(waves - np.float32(128)),
        "target": "classes",
        "min_recall": {},
        "related": None,
        "grouped_by": None,
    }


def _from_version_3(file: Contents) -> dict[str, Any]:
    """It holds no identifier. A detector's was worked out from a head that it no longer has."""
    if file["target"] != "defects":
        return {"kind": "FeatureModel", "identifier": None}
    features = file["features"]
    names = "mean", "gains", "matrix", "classifier", "coef", "intercept", "sharpness", "offsets"
    identity = {name: value for name, value in features.items() if name != "path"}
    backbone = {name: value for name, value in features.items() if name != "memory"}
    values = [file[name] for name in (*names, "decision")]
    first = file["places"][file["patch_images"] == file["patch_images"][0]]
    rows, columns = np.rint(0.5 / first.min(axis=0)).astype(int).tolist()
    return {
        "kind": "Detector",
        "mixes": 1 / len(file["scales"]) / file["scales"][:, None],
        "windows": window_counts(rows, columns),
        "false_alarms": None,
        "identifier": identifier_of([identity], file["classes"], values),
        "features": backbone | {"layers": [3, 6, 9, 12]},
    }
