"""A model as plain arrays and JSON, and back. docs/files.md describes the format."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data import limits
from firstsight.data.files.names import relative_path
from firstsight.errors import FirstsightError, check_choice, damage_in
from firstsight.features.choose import extractor_from, on_device
from firstsight.features.combined import Combined
from firstsight.features.extractor import Extractor, Vectors
from firstsight.images import fingerprint
from firstsight.model import container
from firstsight.model.calibration import Calibration
from firstsight.model.heads import CLASSIFIERS, Head, LinearHead, NeighborHead
from firstsight.model.model import Model
from firstsight.model.training_index import Sketch, TrainingIndex
from firstsight.neighbors.exact import METRICS
from firstsight.neighbors.searches import SEARCHES
from firstsight.neighbors.votes import VOTES
from firstsight.transforms.affine import Affine

MODEL_FILE = "model.safetensors"
_FLOATS = ("float32", "float64")
_ROWS = ("uint8", *_FLOATS)


def write_model(model: Model, path: Path) -> None:
    head, index, folder = model.head, model.training_index, path.parent.resolve()
    features = model.extractor.spec()
    for part in features.get("parts", [features]):
        if part.get("path"):  # a user's own backbone
            part["path"] = relative_path(part["path"], folder)
    header = {
        "classes": model.classes,
        "features": features if "size" in features else None,
        "width": model.width,
        "classifier": head.classifier,
        "sharpness": model.calibration.inverse_temperature,
        "sketch_metric": index.sketch.metric,
        "unknown_beyond": index.unknown_beyond,
    }
    arrays = {
        **vars(model.transform),
        "class_weights": model.class_weights,
        "offsets": model.calibration.offsets,
        **{f"sketch_{name}": part for name, part in vars(index.sketch.transform).items()},
        "sketch_rows": index.sketch.rows,
        "groups": index.groups,
        "labels": index.labels.astype(np.int32),
        "names": np.frombuffer(json.dumps(index.names).encode(), np.uint8),
        "hashes": index.hashes,
        "fingerprints": index.fingerprints,
    }
    if isinstance(head, LinearHead):
        arrays |= {"coef": head.coef, "intercept": head.intercept}
    else:
        header |= {"k": head.k, "vote": head.vote, "search": head.search, "metric": head.metric}
        arrays["rows"] = head.rows
    container.pack(header, {name: a for name, a in arrays.items() if a is not None}, path)


def load(path: str | os.PathLike[str], *, device: str = "cpu") -> Model:
    """The model in a run's folder, or in a model file. Its backbone will run on `device`."""
    path = Path(path).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    header, arrays = container.unpack(path)
    with damage_in(path, container.EXPECTED):
        try:
            if header["format_version"] == 1:
                header, arrays = _from_version_1(header, arrays)
            model = _model(header, _Arrays(arrays), path.resolve().parent)
        except FirstsightError as error:  # so that the message names the file
            raise ValueError(str(error).rstrip(".")) from error
    return replace(model, extractor=on_device(model.extractor, device))


def _from_version_1(
    header: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its sketch is its training rows after its own transform, and then any projection."""
    transform = Affine(*map(arrays.get, ("mean", "gains", "matrix")))
    if (signs := arrays.get("projection")) is not None:
        transform = transform.then(signs / np.float32(np.sqrt(signs.shape[1])))
    sketch = {f"sketch_{name}": part for name, part in vars(transform).items() if part is not None}
    return header | {"sketch_metric": header["metric"]}, arrays | sketch | {
        "sketch_rows": arrays["rows"]
    }


@dataclass(frozen=True)
class _Arrays:
    """Hands out an array only if its type, shape and values are sound. None is any length."""

    stored: dict[str, np.ndarray]

    def get(self, name: str, types: tuple[str, ...], *shape: int | None) -> np.ndarray:
        array = self.stored[name]
        fits = array.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, array.shape, strict=True)
        )
        _require(
            fits and array.size > 0 and array.dtype.name in types,
            f"{name} has the wrong shape or type",
        )
        _require(
            abs(float(array.min())) < 1e30 and float(array.max()) < 1e30, f"{name} is not finite"
        )
        return array

    def optional(self, name: str, types: tuple[str, ...], *shape: int | None) -> np.ndarray | None:
        return self.get(name, types, *shape) if name in self.stored else None

    def transform(self, prefix: str, width: int) -> Affine:
        mean, gains = (self.optional(prefix + name, _FLOATS, width) for name in ("mean", "gains"))
        return Affine(
            mean, gains, self.optional(f"{prefix}matrix", (*_FLOATS, "int8"), width, None)
        )


def _model(header: dict[str, Any], arrays: _Arrays, folder: Path) -> Model:
    classes, width, sharpness = header["classes"], header["width"], header["sharpness"]
    _require(
        isinstance(classes, list) and 2 <= len(set(classes)) == len(classes) <= limits.CLASSES,
        "its classes are wrong",
    )
    _require({type(name) for name in classes} in ({str}, {int}, {bool}), "its classes are wrong")
    _require(type(width) is int and width > 0, "its width is wrong")
    _require(isinstance(sharpness, float) and 0 < sharpness < 1e100, "its calibration is wrong")
    transform = arrays.transform("", width)
    index = _training_index(header, arrays, width, len(classes))
    return Model(
        classes,
        arrays.get("class_weights", _FLOATS, len(classes)),
        _extractor(header["features"], folder),
        width,
        transform,
        _head(header, arrays, transform.width_for(width), index),
        Calibration(sharpness, arrays.get("offsets", _FLOATS, len(classes))),
        index,
    )


def _extractor(spec: dict[str, Any] | None, folder: Path) -> Extractor:
    if spec is None:
        return Vectors()
    if "parts" in spec:
        return Combined.of([_extractor(part, folder) for part in spec["parts"]])
    if spec.get("path") is not None:  # where it was, seen from the model, or else beside the model
        places = folder / spec["path"], folder / Path(spec["path"]).name
        spec = {**spec, "path": str(next((p for p in places if p.exists()), places[0]).resolve())}
    return extractor_from(spec)


def _training_index(
    header: dict[str, Any], arrays: _Arrays, width: int, class_count: int
) -> TrainingIndex:
    transform = arrays.transform("sketch_", width)
    rows = arrays.get("sketch_rows", (*_ROWS, "float16"), None, transform.width_for(width))
    labels = arrays.get("labels", ("int32",), len(rows))
    names = json.loads(arrays.get("names", ("uint8",), None).tobytes())
    _require(labels.min() >= 0 and labels.max() < class_count, "a label is out of range")
    _require(
        isinstance(names, list) and [type(n) for n in names] == [str] * len(rows),
        "its names are wrong",
    )
    _require(isinstance(header["unknown_beyond"], float | None), "its threshold is wrong")
    check_choice("the metric", header["sketch_metric"], METRICS)
    return TrainingIndex(
        Sketch(transform, rows, header["sketch_metric"]),
        header["unknown_beyond"],
        names,
        labels,
        arrays.get("hashes", ("uint8",), len(rows), 16),
        arrays.optional("groups", ("int64",), len(rows)),
        arrays.optional("fingerprints", ("uint8",), len(rows), fingerprint.LENGTH),
    )


def _head(header: dict[str, Any], arrays: _Arrays, width: int, index: TrainingIndex) -> Head:
    count = len(header["classes"])
    check_choice("the classifier", header["classifier"], CLASSIFIERS)
    if header["classifier"] != "knn":
        coef, intercept = (
            arrays.get("coef", _FLOATS, count, width),
            arrays.get("intercept", _FLOATS, count),
        )
        return LinearHead(header["classifier"], coef, intercept)
    rows, k = arrays.get("rows", _ROWS, len(index.labels), width), header["k"]
    _require(type(k) is int and 1 <= k <= len(rows), "its k is wrong")
    check_choice("the metric", header["metric"], METRICS)
    check_choice("the vote", header["vote"], VOTES)
    check_choice("the search", header["search"], SEARCHES)
    return NeighborHead(
        rows, index.labels, count, k, header["metric"], header["vote"], header["search"]
    )


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise FirstsightError(complaint)
