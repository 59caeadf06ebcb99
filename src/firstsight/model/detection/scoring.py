"""A backbone and a memory as one extractor, so that scores stream and cache as features do."""

from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from firstsight.features.extractor import Extractor
from firstsight.features.transformer.backbone import ANY_SIZE, Backbone
from firstsight.model.container import FLOATS, Contents, require
from firstsight.model.detection.memory import WORST_PATCHES, Memory, image_score
from firstsight.model.detection.patches import STEPS_IN_DEVIATION, TWELFTHS, WINDOW, patches_of
from firstsight.utils.onnx_graph import FLOAT, OnnxFeatures

WIDTH = 6  # of what `PatchScores` gives


@dataclass(frozen=True)
class PatchScores(Extractor):
    """Gives log(the score), the worst patch's centre, its share of each side, and its nearest."""

    kind: ClassVar = "patches"
    is_backbone: ClassVar = True

    backbone: Backbone
    sha256: str  # of the memory
    memory: Memory = field(repr=False, compare=False)

    @classmethod
    def of(cls, backbone: Backbone, memory: Memory) -> Self:
        digest = sha256(memory.patches.tobytes() + memory.scales.tobytes()).hexdigest()
        return cls(backbone.size, backbone, digest, memory, reading=backbone.reading)

    @classmethod
    def restored(cls, backbone: Extractor, file: Contents) -> Self:
        require(isinstance(backbone, Backbone), "its backbone is wrong")
        count, layers, _ = (patches := file.array("patches", ("uint8",), None, 4, None)).shape
        images = file.array("patch_images", ("int32",), count)
        require(
            images.min() >= 0 and images.max() < len(file["hashes"]), "a patch's image is wrong"
        )
        scales = file.array("scales", FLOATS, layers)
        places = file.array("places", FLOATS, count, 2)
        return cls.of(backbone, Memory(patches, scales, images, places))  # type: ignore[arg-type]

    def stored(self) -> dict[str, np.ndarray]:
        arrays = self.memory.patches, self.memory.scales, self.memory.images, self.memory.places
        return dict(zip(("patches", "scales", "patch_images", "places"), arrays, strict=True))

    @property
    def name(self) -> str:
        return self.backbone.name

    @property
    def decode_side(self) -> int:
        return self.backbone.decode_side

    def spec(self) -> dict[str, Any]:
        return self.backbone.spec() | {"memory": self.sha256}

    def with_weights_in(self, folder: Path) -> Self:
        return self.of(self.backbone.with_weights_in(folder), self.memory)

    def prepare(self) -> None:
        self.backbone.prepare()

    def onnx(self) -> OnnxFeatures:
        """For one window. It gives the log of the score, and zeros for the rest."""
        (graph, layers) = self.backbone.onnx_tokens(TWELFTHS)
        memory = self.memory
        found = []
        op = graph.op
        for tokens, patches, scale in zip(
            layers, memory.patches.swapaxes(0, 1), memory.scales, strict=True
        ):
            codes = op(
                "Clip", op("Round", op("Mul", tokens, float(STEPS_IN_DEVIATION))), -128.0, 127.0
            )
            theirs = (patches.T.astype(np.int16) - 128).astype(np.int8)
            products = op("MatMul", op("Mul", codes, -2.0), op("Cast", theirs, to=FLOAT))
            nearest = op(
                "ReduceMin", op("Add", products, np.square(theirs, dtype=float).sum(axis=0)), [2]
            )
            squared = op("Add", nearest, op("ReduceSumSquare", codes, [2]))
            found.append(op("Div", op("Reshape", squared, [-1]), -scale))
        score = op("Neg", op("ReduceMean", graph.top_k(op("Mean", *found), WORST_PATCHES)[0]))
        features = op("Mul", op("Log", op("Max", score, 1e-6)), np.eye(1, WIDTH))
        rule = {"patch": self.backbone.patch, "patches": self.backbone.patches, "window": WINDOW}
        return OnnxFeatures(graph, features, ANY_SIZE, rule)

    def distances(self, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        """For each patch, its distance, and its nearest in the layer where it is farthest."""
        by_layer, nearest = self.memory.search(patches_of(self.backbone, image))
        worst = by_layer.argmax(axis=2)[..., None]
        return by_layer.mean(axis=2), np.take_along_axis(nearest, worst, 2)[..., 0]

    def __call__(self, image: Image.Image) -> np.ndarray:
        distances, nearest = self.distances(image)
        worst = np.unravel_index(distances.argmax(), distances.shape)
        shares = 1 / np.array(distances.shape)
        place = (np.add(worst, 0.5) * shares).tolist()
        return np.array(
            [np.log(image_score(distances)), *place, *shares, nearest[worst]], np.float32
        )
