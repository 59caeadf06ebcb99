"""image -> patches -> each one's distance from the memory of good ones -> a score"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from firstsight.data.samples import Sample
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.features.stream import features_of
from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.patches import Patches
from firstsight.model.detection.memory import Memory, image_score
from firstsight.model.model import Features, Model
from firstsight.model.predictions import PredictOptions, Response
from firstsight.targets.defects import Defects
from firstsight.utils.container import Contents, require
from firstsight.utils.onnx_graph import Graph
from firstsight.utils.parallel import parallel_map


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Detector(Model):
    extractor: Patches
    target: Defects
    memory: Memory

    @property
    def classifier(self) -> str:
        return "nearest patch"

    @property
    def heat_range(self) -> tuple[float, float]:
        return 0.6, 1.5

    def predict_proba(self, images: Any, *, channel_order: str = "rgb") -> np.ndarray:
        raise FirstsightError("A detector has no probabilities. predict_details gives its scores.")

    def check(self, options: PredictOptions) -> None:
        if options.unknown:
            raise FirstsightError("A detector needs no --unknown: what is unknown is a defect.")
        super().check(options)

    def outputs(self, features: Features) -> np.ndarray:
        return np.stack([one.outputs for one in self.responses(features, PredictOptions())])

    def responses(self, features: Features, options: PredictOptions) -> list[Response]:
        if isinstance(features, np.ndarray):
            raise FirstsightError("A detector needs images, and not their features.")

        def respond(patches: np.ndarray) -> Response:
            distances, nearest = self.memory.distances(self.extractor.grid(patches))
            (logits,) = Defects.logits_of([image_score(distances)])
            explanation = self._worst_patch(distances, nearest) if options.explain else {}
            return Response(logits, explanation=explanation)

        return list(parallel_map(respond, features))

    def heatmap(self, sample: Sample, output: int | None, cache: Cache) -> np.ndarray:
        """Each patch's distance, as a share of the threshold."""
        (patches,) = features_of([sample], self.extractor, cache)
        return self.memory.distances(self.extractor.grid(patches))[0] / self.target.threshold

    def onnx(self, graph: Graph, features: str) -> dict[str, str]:
        log_score = graph.op("Log", self.memory.onnx_score(graph, features))
        return self.target.onnx(graph, graph.op("Mul", log_score, [[0.0, 1.0]]))

    def stored(self) -> dict[str, Any]:
        return self.memory.stored()

    @classmethod
    def restored(cls, file: Contents, examples: Contents | None, **shared: Any) -> Self:
        backbone, layers = shared.pop("extractor"), tuple(file["features"]["layers"])
        require(isinstance(backbone, Backbone), "its backbone is wrong")
        require(set(layers) <= set(range(1, 13)), "its layers are wrong")
        memory = Memory.restored(file, len(layers), len(shared["training_images"].hashes))
        return cls(**shared, extractor=Patches.of(backbone, layers), memory=memory)

    def _worst_patch(self, distances: np.ndarray, nearest: np.ndarray) -> dict[str, Any]:
        """A box is left, top, right and bottom, as shares of the picture."""
        names = self.training_images.names
        assert names
        worst = np.unravel_index(distances.argmax(), distances.shape)
        height, width = 1 / np.array(distances.shape)

        def box(down: float, across: float) -> list[float]:
            sides = across - width / 2, down - height / 2, across + width / 2, down + height / 2
            return [round(float(side), 4) for side in sides]

        good = {
            "path": names[self.memory.images[nearest[worst]]],
            "label": self.classes[0],
            "patch": box(*self.memory.places[nearest[worst]]),
        }
        own = box((worst[0] + 0.5) * height, (worst[1] + 0.5) * width)
        return {"worst_patch": own, "nearest": [good]}
