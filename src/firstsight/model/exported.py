"""An exported ONNX file as a model again, so that `predict` and `evaluate` run what is shipped."""

import json
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import numpy as np

from firstsight.data.samples import Sample
from firstsight.errors import FirstsightError, damage_in
from firstsight.features.cache import Cache
from firstsight.features.choose import extractor_from
from firstsight.features.extractor import Extractor
from firstsight.features.transformer.patches import Patches
from firstsight.features.weights import file_hash
from firstsight.model.model import Features, Model
from firstsight.model.predictions import PredictOptions, Response
from firstsight.model.training_images import TrainingImages
from firstsight.targets.kinds import restored_target
from firstsight.utils.container import Contents
from firstsight.utils.onnx_graph import Graph, open_session


def input_name(number: int) -> str:
    return f"image_{number + 1}" if number else "image"


@dataclass(frozen=True)
class _Graph(Extractor):
    """It gives the outputs, and then how unfamiliar the image is."""

    kind: ClassVar = "export"
    is_backbone: ClassVar = True

    path: str
    sha256: str
    inputs: tuple[Extractor, ...] = field(repr=False)  # which only resize

    @property
    def knows_unfamiliar(self) -> bool:
        return any(output.name == "unknown" for output in self.session.get_outputs())

    @cached_property
    def session(self) -> Any:
        return open_session(self.path)

    def spec(self) -> dict[str, Any]:
        return {"kind": self.kind, "path": self.path, "sha256": self.sha256}

    def prepare(self) -> None:
        _ = self.session

    def picture(self, source: Sample) -> Any:
        return [part.picture(source) for part in self.inputs]

    def __call__(self, image: Any) -> np.ndarray:
        found = [self._run(feeds) for feeds in self._feeds(image)]
        return np.max(found, axis=0)

    def _run(self, feeds: dict[str, np.ndarray]) -> np.ndarray:
        if self.knows_unfamiliar:
            return np.append(*self.session.run(["logits", "unknown"], feeds))
        return np.append(self.session.run(["logits"], feeds), np.float32(0))

    def _feeds(self, pictures: Any) -> Iterator[dict[str, np.ndarray]]:
        each = [part.onnx_inputs(one) for part, one in zip(self.inputs, pictures, strict=True)]
        for arrays in zip(*each, strict=True):
            yield {input_name(number): array[None] for number, array in enumerate(arrays)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "session"}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ExportedModel(Model):
    extractor: _Graph
    method: str

    @property
    def classifier(self) -> str:
        return self.method

    def check(self, options: PredictOptions) -> None:
        if options.explain:
            _refuse("--explain")
        if options.unknown and not self.extractor.knows_unfamiliar:
            raise FirstsightError("This export cannot tell unfamiliar images, as --unknown needs.")
        super().check(options)

    def outputs(self, features: Features) -> np.ndarray:
        if isinstance(features, np.ndarray):
            raise FirstsightError("An export needs images, and not their features.")
        return np.array(features, float)[:, :-1]

    def responses(self, features: Features, options: PredictOptions) -> list[Response]:
        is_unfamiliar = [bool(found[-1] > 1) for found in features]
        return list(map(Response, self.outputs(features), is_unfamiliar))

    def heatmap(self, sample: Sample, output: int | None, cache: Cache) -> np.ndarray:
        _refuse("A heat map")

    def stored(self) -> dict[str, Any]:
        _refuse("export")

    def onnx(self, graph: Graph, features: str) -> dict[str, str]:
        _refuse("export")


def _refuse(what: str) -> NoReturn:
    raise FirstsightError(f"{what} needs the run's folder, and not its export.")


def load_export(path: Path) -> Model:
    digest, session = file_hash(path), open_session(str(path))
    notes = session.get_modelmeta().custom_metadata_map
    if "firstsight_model" not in notes:
        raise FirstsightError(f"{path} was not exported by this firstsight. Export its run again.")
    with damage_in(path, "a firstsight export"):
        facts = json.loads(notes["firstsight_model"])
        arrays = {
            "class_weights": np.array(facts["weights"]),
            "decision": np.array(facts["decision"]),
            "false_alarms": None,
        }
        target = restored_target(Contents(facts | arrays, classes=json.loads(notes["classes"])))
        inputs: Any = tuple(map(extractor_from, facts["inputs"]))
        if target.kind == "defects":
            inputs = (Patches.of(inputs[0], ()),)
        hashes = np.frombuffer(b64decode(facts["hashes"]), np.uint8).reshape(-1, 16)
    graph = _Graph(inputs[0].size, str(path.absolute()), digest, inputs)
    vars(graph)["session"] = session
    return ExportedModel(
        extractor=graph,
        target=target,
        training_images=TrainingImages(hashes),
        saved_as=notes["model"],
        method=facts["classifier"],
    )
