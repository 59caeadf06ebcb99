"""A model as plain arrays and JSON, and back. docs/files.md describes the format."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data import limits
from firstsight.data.files.names import relative_path
from firstsight.errors import FirstsightError, check_choice, damage_in
from firstsight.features.choose import extractor_from
from firstsight.features.combined import Combined
from firstsight.features.extractor import Extractor, Vectors
from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.tuning import Tuning
from firstsight.images import fingerprint
from firstsight.model import container
from firstsight.model.container import FLOATS, Contents, require
from firstsight.model.detection.detector import Detector
from firstsight.model.detection.scoring import PatchScores
from firstsight.model.heads import HEADS
from firstsight.model.model import Model
from firstsight.model.training_index import Examples, Sketch, TrainingIndex
from firstsight.neighbors.exact import METRICS
from firstsight.targets.calibration import Calibration
from firstsight.targets.classes import Classes
from firstsight.targets.defects import Defects
from firstsight.targets.kinds import TARGETS
from firstsight.targets.target import Target
from firstsight.transforms.affine import Affine

_TUNED = "tuned."
MODEL_FILE, EXAMPLES_FILE = "model.safetensors", "examples.safetensors"


def write_model(model: Model, path: Path) -> None:
    model = model.shareable()
    target = model.target
    index = model.training_index
    folder = path.parent.resolve()
    features = model.extractor.spec()
    for part in features.get("parts", [features]):
        if part.get("path"):  # a user's own backbone
            part["path"] = relative_path(part["path"], folder)
    contents = {
        "features": features if "size" in features else None,
        "width": model.width,
        **vars(model.transform),
        **model.head.stored(),
        **_stored_with(model.extractor),
        "target": target.kind,
        "classes": model.classes,
        "class_weights": target.weights,
        "sharpness": target.calibration.inverse_temperature,
        "offsets": target.calibration.offsets,
        "decision": target.decision,
        "min_recall": target.min_recall,
        "unknown_beyond": index.unknown_beyond,
        **_stored_sketch(index.sketch),
        "related": index.related,
        "grouped_by": index.grouped_by,
        "groups": index.groups,
        "labels": index.labels.astype(np.int32 if index.labels.ndim == 1 else np.int8),
        "hashes": index.hashes,
        "fingerprints": index.fingerprints,
    }
    container.pack(contents, path)


def write_examples(model: Model, path: Path) -> None:
    """What --explain needs, and a model that is passed on should not give away."""
    index = model.training_index
    assert index.examples
    names = np.frombuffer(json.dumps(index.examples.names).encode(), np.uint8)
    own = {} if index.examples.sketch is index.sketch else _stored_sketch(index.examples.sketch)
    container.pack({"hashes": index.hashes, "names": names, **own}, path)


def _stored_with(extractor: Extractor) -> dict[str, np.ndarray]:
    """A detector's memory, or the blocks that were tuned."""
    if isinstance(extractor, PatchScores):
        return extractor.stored()
    tunings = [
        part.tuning for part in extractor.parts if isinstance(part, Backbone) and part.tuning
    ]
    return {_TUNED + name: array for tuning in tunings for name, array in tuning.arrays.items()}


def _stored_sketch(sketch: Sketch) -> dict[str, Any]:
    parts = vars(sketch.transform) | {"rows": sketch.rows, "metric": sketch.metric}
    return {f"sketch_{name}": part for name, part in parts.items()}


def load(path: str | os.PathLike[str], *, device: str = "cpu") -> Model:
    """The model in a run's folder, or in a model file. Its backbone will run on `device`."""
    path = Path(path).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    file = container.unpack(path)
    with damage_in(path, container.EXPECTED):
        try:
            for migrate in (_from_version_1, _from_version_2)[file["format_version"] - 1 :]:
                file.update(migrate(file))
            model = _model(file, path.resolve().parent)
        except FirstsightError as error:  # so that the message names the file
            raise ValueError(str(error).rstrip(".")) from error
    check_choice("--device", device, ("cpu", "cuda"))
    return model if device == "cpu" else replace(model, extractor=_on_gpu(model.extractor))


def _on_gpu(extractor: Extractor) -> Extractor:
    """A head that was fitted on 8-bit weights keeps them: float32's would shift its answers."""
    if isinstance(extractor, PatchScores):
        raise FirstsightError("A detector runs on the CPU's 8-bit kernels. Leave out --device.")
    parts = [
        replace(p, device="cuda") if isinstance(p, Backbone) else p.on_gpu()
        for p in extractor.parts
    ]
    return Combined.of(parts)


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
        "target": Classes.kind,
        "min_recall": {},
        "related": None,
        "grouped_by": None,
    }


def _model(file: Contents, folder: Path) -> Model:
    require(type(width := file["width"]) is int and width > 0, "its width is wrong")
    target, transform = _target(file), _transform(file, "", width)
    index = _training_index(file, width, len(target.classes), folder)
    extractor = _extractor(file["features"], folder, file)
    if isinstance(target, Defects):
        return Detector.of(PatchScores.restored(extractor, file), target, index)
    check_choice("the classifier", file["classifier"], HEADS)
    head = HEADS[file["classifier"]].restored(
        file, transform.width_for(width), target, index.labels
    )
    return Model(extractor, width, transform, head, target, index)


def _target(file: Contents) -> Target:
    classes, sharpness = file["classes"], file["sharpness"]
    is_list = isinstance(classes, list) and 2 <= len(set(classes)) == len(classes) <= limits.CLASSES
    require(is_list and set(map(type, classes)) in ({str}, {int}, {bool}), "its classes are wrong")
    if isinstance(sharpness, np.ndarray):
        file.array("sharpness", FLOATS, len(classes))
    require(
        np.ndim(sharpness) or (isinstance(sharpness, float) and 0 < sharpness < 1e100),
        "its calibration is wrong",
    )
    check_choice("the target", file["target"], TARGETS)
    weights, offsets, decision = (
        file.array(name, FLOATS, len(classes)) for name in ("class_weights", "offsets", "decision")
    )
    wanted = {str(name): float(share) for name, share in file["min_recall"].items()}
    calibration = Calibration(sharpness, offsets)
    return TARGETS[file["target"]](classes, weights, calibration, decision, wanted)


def _transform(file: Contents, prefix: str, width: int) -> Affine:
    mean, gains = (file.optional(prefix + name, FLOATS, width) for name in ("mean", "gains"))
    return Affine(mean, gains, file.optional(f"{prefix}matrix", (*FLOATS, "int8"), width, None))


def _extractor(spec: dict[str, Any] | None, folder: Path, file: Contents) -> Extractor:
    if spec is None:
        return Vectors()
    if "parts" in spec:
        return Combined.of([_extractor(part, folder, file) for part in spec["parts"]])
    if spec.get("path") is not None:  # where it was, seen from the model, or else beside the model
        places = folder / spec["path"], folder / Path(spec["path"]).name
        spec = {**spec, "path": str(next((p for p in places if p.exists()), places[0]).resolve())}
    extractor = extractor_from({k: v for k, v in spec.items() if k not in ("tuning", "memory")})
    if "tuning" not in spec:
        return extractor
    tuning = Tuning.of(file.under(_TUNED))
    require(
        isinstance(extractor, Backbone) and tuning.sha256 == spec["tuning"], "its tuning is wrong"
    )
    return replace(extractor, tuning=tuning)  # type: ignore[call-arg]


def _training_index(file: Contents, width: int, class_count: int, folder: Path) -> TrainingIndex:
    count = len(hashes := file.array("hashes", ("uint8",), None, 16))
    labels = file.array(
        "labels", ("int32", "int8"), count, *[class_count][: file["labels"].ndim - 1]
    )
    require(
        labels.min() >= 1 - labels.ndim and labels.max() < max(2, class_count), "a label is wrong"
    )
    require(isinstance(file["unknown_beyond"], float | None), "its threshold is wrong")
    sketch = _sketch(file, width)
    # Older files hold their own names.
    examples = _examples(file, sketch, width) if "names" in file else None
    if not examples and (folder / EXAMPLES_FILE).is_file():
        with suppress(FirstsightError):  # the model is whole without them
            beside = container.unpack(folder / EXAMPLES_FILE)
            if np.array_equal(beside.get("hashes", ()), hashes):
                examples = _examples(beside, sketch, width)
    return TrainingIndex(
        sketch,
        file["unknown_beyond"],
        labels,
        hashes,
        file.optional("groups", ("int64",), count),
        file.optional("fingerprints", ("uint8",), count, fingerprint.LENGTH),
        examples,
        file["related"] and str(file["related"]),
        file["grouped_by"] and list(map(str, file["grouped_by"])),
    )


def _sketch(file: Contents, width: int) -> Sketch:
    transform = _transform(file, "sketch_", width)
    types = ("uint8", "float16", *FLOATS)
    check_choice("the metric", metric := file["sketch_metric"], METRICS)
    return Sketch(
        transform, file.array("sketch_rows", types, None, transform.width_for(width)), metric
    )


def _examples(file: Contents, shared: Sketch, width: int) -> Examples:
    names = json.loads(file.array("names", ("uint8",), None).tobytes())
    sketch = _sketch(file, width) if "sketch_rows" in file else shared
    is_whole = len(names) == len(sketch.rows) == len(file["hashes"])
    require(is_whole and set(map(type, names)) == {str}, "its names are wrong")
    return Examples(names, sketch)
