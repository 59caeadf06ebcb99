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
from firstsight.model.detection.views import Views
from firstsight.model.model import Features, Model
from firstsight.model.predictions import PredictOptions, Response
from firstsight.targets.defects import Defects
from firstsight.utils.container import Contents, require
from firstsight.utils.onnx_graph import Graph
from firstsight.utils.parallel import parallel_map, serial_blas


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Detector(Model):
    extractor: Patches
    target: Defects
    views: Views | None
    memory: Memory

    @property
    def classifier(self) -> str:
        return "nearest patch"

    @property
    def heat_range(self) -> tuple[float, float]:
        return 0.5, 1.3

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
            maps, nearest = self._search(patches)
            (logits,) = Defects.logits_of([image_score(maps)])
            explanation = self._worst_patch(maps, nearest) if options.explain else {}
            return Response(logits, explanation=explanation)

        _ = self.memory.indexes  # packed once, before the threads ask
        with serial_blas():
            return list(parallel_map(respond, features))

    def vectors(self, features: Features) -> np.ndarray:
        means = [self.extractor.grid(one).mean(axis=(0, 1), dtype=np.float32) for one in features]
        return np.reshape(means, (len(means), -1))

    def heatmap(self, sample: Sample, output: int | None, cache: Cache) -> np.ndarray:
        """Each patch's distance, as a share of the threshold."""
        (patches,) = features_of([sample], self.extractor, cache)
        return self._search(patches)[0].mean(axis=2) / self.target.threshold

    def onnx(self, graph: Graph, features: str) -> dict[str, str]:
        codes = self.views.onnx(graph, features) if self.views else features
        score = self.memory.onnx_score(graph, codes, self.extractor.usual_windows)
        log_score = graph.op("Log", score)
        return self.target.onnx(graph, graph.op("Mul", log_score, [[0.0, 1.0]]))

    def stored(self) -> dict[str, Any]:
        views = self.views.stored() if self.views else {}
        return self.memory.stored() | views | {"windows": self.extractor.usual_windows}

    @classmethod
    def restored(cls, file: Contents, examples: Contents | None, **shared: Any) -> Self:
        backbone, layers = shared.pop("extractor"), tuple(file["features"]["layers"])
        require(isinstance(backbone, Backbone), "its backbone is wrong")
        require(set(layers) <= set(range(1, 13)), "its layers are wrong")
        memory = Memory.restored(file, len(layers), len(shared["training_images"].hashes))
        down, across = file["windows"]
        require({down, across} <= set(range(1, 100)), "its windows are wrong")
        patches = Patches.of(backbone, layers, (down, across))
        return cls(**shared, extractor=patches, views=Views.restored(file), memory=memory)

    def _search(self, patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grid = self.extractor.grid(patches)
        return self.memory.search(self.views(grid) if self.views else grid)

    def _worst_patch(self, maps: np.ndarray, nearest: np.ndarray) -> dict[str, Any]:
        """A box is left, top, right and bottom, as shares of the picture."""
        names = self.training_images.names
        assert names
        worst = np.unravel_index(maps.mean(axis=2).argmax(), maps.shape[:2])
        height, width = 1 / np.array(maps.shape[:2])
        patch = nearest[worst][maps[worst].argmax()]

        def box(down: float, across: float) -> list[float]:
            sides = across - width / 2, down - height / 2, across + width / 2, down + height / 2
            return [round(float(side), 4) for side in sides]

        good = {
            "path": names[self.memory.images[patch]],
            "label": self.classes[0],
            "patch": box(*self.memory.places[patch]),
        }
        own = box((worst[0] + 0.5) * height, (worst[1] + 0.5) * width)
        return {"worst_patch": own, "nearest": [good]}
