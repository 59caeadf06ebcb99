"""An exported ONNX file as a model again, so that `predict` and `evaluate` run what is shipped."""

import json
import os
from base64 import b64decode
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from firstsight.data.dataset import ImageSource
from firstsight.errors import FirstsightError, damage_in
from firstsight.export.onnx_inputs import inputs_for
from firstsight.features.cache import Cache
from firstsight.features.choose import extractor_from
from firstsight.features.extractor import Extractor
from firstsight.features.weights import file_hash
from firstsight.model.heads import LinearHead
from firstsight.model.model import Model
from firstsight.model.predictions import PredictOptions
from firstsight.model.storage import load
from firstsight.model.training_index import Sketch, TrainingIndex
from firstsight.targets.calibration import Calibration
from firstsight.targets.defects import Defects
from firstsight.targets.kinds import TARGETS
from firstsight.transforms.affine import Affine
from firstsight.utils.onnx_graph import open_session


def load_any(path: str | os.PathLike[str], device: str = "cpu") -> Model:
    """A run's folder, a model file, or an export."""
    is_export = Path(path).suffix.lower() == ".onnx"
    return load_export(Path(path).expanduser()) if is_export else load(path, device=device)


@dataclass(frozen=True)
class _GraphOutputs(Extractor):
    """The logits, and then how unfamiliar the image is."""

    kind: ClassVar = "export"
    is_backbone: ClassVar = True

    path: str
    sha256: str
    inputs: tuple[Extractor, ...] = field(repr=False)  # which only resize
    is_detector: bool

    def spec(self) -> dict[str, Any]:
        return {"kind": self.kind, "path": self.path, "sha256": self.sha256}

    def prepare(self) -> None:
        _ = self._session

    def picture(self, source: ImageSource) -> Any:
        return [part.picture(source) for part in self.inputs]

    def __call__(self, image: Any) -> np.ndarray:
        names = ["logits", *{"unknown"} & {output.name for output in self._session.get_outputs()}]
        feeds = inputs_for(self.inputs, image, self.is_detector)
        found = [np.concatenate(self._session.run(names, feed), axis=None) for feed in feeds]
        return np.append(np.max(found, axis=0), [0] * (2 - len(names))).astype(np.float32)

    @cached_property
    def _session(self) -> Any:
        return open_session(self.path)


@dataclass(frozen=True, repr=False, eq=False)
class _Export(Model):
    original: str  # the identifier of the model that was exported

    @property
    def identifier(self) -> str:
        return self.original

    def check(self, options: PredictOptions) -> None:
        if options.explain:
            raise FirstsightError("--explain needs the run's folder, and not its export.")
        super().check(options)

    def is_unknown(self, X: np.ndarray) -> np.ndarray:
        return X[:, -1] > 1

    def heatmap(
        self, source: ImageSource, place: int | None = None, cache: Cache | None = None
    ) -> np.ndarray:
        raise FirstsightError("Heat maps need the run's folder, and not its export.")


def load_export(path: Path) -> Model:
    digest, session = file_hash(path), open_session(str(path))
    notes = session.get_modelmeta().custom_metadata_map
    if "firstsight_model" not in notes:
        raise FirstsightError(f"{path} was not exported by this firstsight. Export its run again.")
    with damage_in(path, "a firstsight export"):
        facts = json.loads(notes["firstsight_model"])
        classes = json.loads(notes["classes"])
        weights = np.array(facts["weights"])
        decision = np.array(facts["decision"])
        zeros = np.zeros(len(classes))
        target = TARGETS[facts["target"]](
            classes, weights, Calibration(1.0, zeros), decision, facts["min_recall"]
        )
        inputs = tuple(map(extractor_from, facts["inputs"]))
        hashes = np.frombuffer(b64decode(facts["hashes"]), np.uint8).reshape(-1, 16)
    outputs = _GraphOutputs(
        inputs[0].size, str(path.absolute()), digest, inputs, isinstance(target, Defects)
    )
    outputs.__dict__["_session"] = session
    beyond = 1.0 if "unknown" in (output.name for output in session.get_outputs()) else None
    nothing = Sketch(Affine(), np.zeros((0, 1), np.float32), "l2")
    index = TrainingIndex(nothing, beyond, np.zeros(0, int), hashes, None, None, None)
    head = LinearHead(facts["classifier"], np.eye(len(classes), len(classes) + 1), zeros)
    return _Export(outputs, len(classes) + 1, Affine(), head, target, index, notes["model"])
