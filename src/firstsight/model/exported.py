"""An exported ONNX file as a model again, so that `predict` and `evaluate` run what is shipped."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import numpy as np
from PIL import Image

from firstsight.data.decoding.reading import Reading
from firstsight.data.samples import Sample
from firstsight.errors import FirstsightError, damage_in
from firstsight.features.cache import Cache
from firstsight.features.choose import extractor_from
from firstsight.features.extractor import Extractor
from firstsight.features.transformer.patches import Patches
from firstsight.model.model import Features, Model
from firstsight.model.predictions import PredictOptions, Response
from firstsight.model.training_images import TrainingImages
from firstsight.targets.kinds import restored_target
from firstsight.targets.subjects import Subjects
from firstsight.utils.container import Contents
from firstsight.utils.onnx_graph import Graph, open_session

UNSEALED = "0" * 64
_EXPECTED = "a firstsight export"
Json = dict[str, Any]


def input_name(number: int) -> str:
    return f"image_{number + 1}" if number else "image"


@dataclass(frozen=True)
class _Whole(Extractor):
    """The picture as it is decoded. `size` is the side that a JPEG is decoded at."""

    kind: ClassVar = "whole"

    def __post_init__(self) -> None:
        pass  # it may be larger than any size of features

    @property
    def decode_side(self) -> int:
        return self.size

    def __call__(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image)


@dataclass(frozen=True)
class _Graph(Extractor):
    """It gives the outputs, and then how unfamiliar the image is."""

    kind: ClassVar = "export"
    is_backbone: ClassVar = True

    path: str
    sha256: str
    inputs: tuple[Extractor, ...] = field(repr=False)  # which only decode

    @property
    def knows_unfamiliar(self) -> bool:
        return any(output.name == "unknown" for output in self.session.get_outputs())

    @cached_property
    def session(self) -> Any:
        return open_session(self.path)

    @property
    def decode_side(self) -> int:
        return self.inputs[0].decode_side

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


def sealed(content: bytes) -> bytes:
    """With its hash in the place of the zeros that stood for it."""
    before, _, after = content.rpartition(UNSEALED.encode())
    return before + sha256(content).hexdigest().encode() + after


def load_export(path: Path) -> Model:
    with damage_in(path, _EXPECTED):
        content = path.read_bytes()
    try:
        session = open_session(content)
    except FirstsightError as error:
        raise FirstsightError(f"{path} is damaged, or is not {_EXPECTED}.") from error
    with damage_in(path, _EXPECTED):
        notes = session.get_modelmeta().custom_metadata_map
        if "firstsight_model" not in notes:
            raise FirstsightError(f"{path} is damaged, or was not exported by this firstsight.")
        facts = json.loads(notes["firstsight_model"])
        if "inputs" in facts:
            facts, inputs = _from_version_3(facts, notes)
        else:
            _check_seal(path, content, notes["sha256"])
            names = (one.name.replace("image", "resize") for one in session.get_inputs())
            rules = (json.loads(notes[name]) for name in names)
            inputs = tuple(
                _Whole(one["draft"], reading=Reading.restored(one["reading"])) for one in rules
            )
        file = Contents(facts | {name: np.array(a, float) for name, a in facts["arrays"].items()})
        target = restored_target(file)
        graph = _Graph(1, str(path.absolute()), sha256(content).hexdigest(), inputs)
        vars(graph)["session"] = session
        return ExportedModel(
            extractor=graph,
            target=target,
            subjects=Subjects.restored(file, target),
            training_images=TrainingImages(np.empty((0, 16), np.uint8)),
            saved_as=notes["model"],
            method=facts["classifier"],
        )


def _check_seal(path: Path, content: bytes, digest: str) -> None:
    before, _, after = content.rpartition(digest.encode())
    if sha256(before + UNSEALED.encode() + after).hexdigest() != digest:
        raise FirstsightError(
            f"{path} was altered or damaged after it was exported: its checksum is wrong."
        )


def _from_version_3(facts: Json, notes: dict[str, str]) -> tuple[Json, tuple[Extractor, ...]]:
    """It has no checksum, and an input for each part of its features, which must come resized."""
    inputs: Any = tuple(map(extractor_from, facts["inputs"]))
    if facts["target"] == "defects":
        inputs = (Patches.of(inputs[0], ()),)
    arrays = {"class_weights": facts["weights"], "decision": facts["decision"]}
    more = {"arrays": arrays, "classes": json.loads(notes["classes"]), "false_alarms": None}
    return facts | more, inputs
