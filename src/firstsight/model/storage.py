"""A model as plain arrays and JSON, and back. docs/files.md describes the format."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.files.names import relative_path
from firstsight.errors import FirstsightError, check_choice, damage_in
from firstsight.features.choose import extractor_from
from firstsight.features.combined import Combined
from firstsight.features.extractor import Extractor, Vectors
from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.tuning import TunedBlocks
from firstsight.model.detection.detector import Detector
from firstsight.model.exported import load_export
from firstsight.model.migrations import migrated
from firstsight.model.model import Model
from firstsight.model.on_features.feature_model import FeatureModel
from firstsight.model.training_images import TrainingImages
from firstsight.targets.kinds import restored_target
from firstsight.targets.subjects import Subjects
from firstsight.utils import container
from firstsight.utils.container import Contents, require
from firstsight.utils.folders import finish_replacing

MODEL_FILE, EXAMPLES_FILE = "model.safetensors", "examples.safetensors"
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (FeatureModel, Detector)}
_TUNED = "tuned."


def write_model(model: Model, path: Path, folder: Path | None = None) -> None:
    """`folder` is where the file will be, if it is to move."""
    contents = {
        "kind": type(model).__name__,
        "identifier": model.identifier,
        "target": model.target.kind,
        "max_size": model.max_size,
        **model.target.stored(),
        **(model.subjects.stored() if model.subjects else {}),
        **model.stored(),
        **model.training_images.stored(),
        **_stored_extractor(model.extractor, (folder or path.parent).resolve()),
    }
    container.pack(contents, path)


def write_examples(model: Model, path: Path) -> None:
    container.pack(model.stored_examples(), path)


def load(path: str | os.PathLike[str], *, device: str = "cpu") -> Model:
    """The model in a run's folder, a model file or an export. Its backbone runs on `device`."""
    check_choice("--device", device, ("cpu", "cuda"))
    path = Path(path).expanduser()
    finish_replacing(path if path.is_dir() else path.parent)
    if path.is_dir():
        model = _read(path / MODEL_FILE)
    else:
        model = load_export(path) if path.suffix.lower() == ".onnx" else _read(path)
    return model if device == "cpu" else model.with_extractor(model.extractor.saved_on_gpu())


def _read(path: Path) -> Model:
    file, folder = container.unpack(path), path.resolve().parent
    with damage_in(path, container.EXPECTED):
        try:
            file = migrated(file)
            # The first two format versions hold their own examples.
            examples = file if "names" in file else _examples_beside(file, folder)
            check_choice("the kind of model", file["kind"], _KINDS)
            return _KINDS[file["kind"]].restored(
                file,
                examples,
                extractor=_restored_extractor(file["features"], folder, file),
                target=(target := restored_target(file)),
                subjects=Subjects.restored(file, target),
                training_images=TrainingImages.restored(file, examples),
                max_size=file.get("max_size") and int(file["max_size"]),
                saved_as=file["identifier"] and str(file["identifier"]),
            )
        except FirstsightError as error:  # so that the message names the file
            raise ValueError(str(error).rstrip(".")) from error


def _examples_beside(file: Contents, folder: Path) -> Contents | None:
    with suppress(FirstsightError):  # the model is whole without them
        examples = container.unpack(folder / EXAMPLES_FILE)
        if np.array_equal(examples.get("hashes", ()), file["hashes"]):
            return examples
    return None


def _stored_extractor(extractor: Extractor, folder: Path) -> dict[str, Any]:
    spec = extractor.spec()
    for part in spec.get("parts", [spec]):
        if part.get("path"):  # a user's own backbone
            part["path"] = relative_path(part["path"], folder)
    contents: dict[str, Any] = {"features": None if isinstance(extractor, Vectors) else spec}
    for part in extractor.parts:
        if isinstance(part, Backbone) and part.tuning:
            contents |= {_TUNED + name: array for name, array in part.tuning.arrays.items()}
    return contents


def _restored_extractor(spec: dict[str, Any] | None, folder: Path, file: Contents) -> Extractor:
    if spec is None:
        return Vectors()
    if "parts" in spec:
        return Combined.of([_restored_extractor(part, folder, file) for part in spec["parts"]])
    if spec.get("path") is not None:  # where it was, seen from the model, or else beside the model
        places = folder / spec["path"], folder / Path(spec["path"]).name
        spec = {**spec, "path": str(next((p for p in places if p.exists()), places[0]).resolve())}
    extractor = extractor_from({k: v for k, v in spec.items() if k not in ("tuning", "layers")})
    if "tuning" not in spec:
        return extractor
    blocks = TunedBlocks.of(file.under(_TUNED))
    require(blocks.sha256 == spec["tuning"], "its tuned blocks are wrong")
    return replace(extractor, tuning=blocks)  # type: ignore[call-arg]
