"""image -> features -> transform -> head -> calibration -> outputs"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from firstsight.data.samples import Sample
from firstsight.errors import FirstsightError, check_choice
from firstsight.features.cache import Cache
from firstsight.features.stream import features_of
from firstsight.model.model import Features, Model
from firstsight.model.on_features.familiarity import Familiarity, Sketch
from firstsight.model.on_features.heads import HEADS, AverageHead, Head, LinearHead, NeighborHead
from firstsight.model.on_features.occlusion import occlusion_map
from firstsight.model.predictions import PredictOptions, Response
from firstsight.targets.answers import Truth
from firstsight.targets.calibration import Calibration
from firstsight.transforms.affine import Affine
from firstsight.utils.container import FLOATS, Contents, require
from firstsight.utils.onnx_graph import Graph

_NEAREST_NAMED = 3


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class FeatureModel(Model):
    feature_count: int
    transform: Affine
    head: Head
    calibration: Calibration
    truth: Truth  # of the training images
    familiarity: Familiarity
    examples: Sketch | None  # of each training image, for --explain

    @property
    def classifier(self) -> str:
        return self.head.classifier

    @property
    def width(self) -> int:
        return self.feature_count

    @property
    def holds_pictures(self) -> bool:
        has_pixels = any(part.pixel_shape for part in self.extractor.parts)
        return has_pixels and isinstance(self.head, NeighborHead)

    def outputs(self, features: Features) -> np.ndarray:
        return self.calibration(self.head.scores(self.transform(self._checked(features))))

    def check(self, options: PredictOptions) -> None:
        if options.unknown and self.familiarity.limit is None:
            raise FirstsightError("--unknown needs held-out images, and this model had too few.")
        super().check(options)

    def responses(self, features: Features, options: PredictOptions) -> list[Response]:
        X = self._checked(features)
        # Beside an image's features the search costs nothing. For given vectors it could be all.
        are_given = isinstance(features, np.ndarray)
        is_unfamiliar = np.zeros(len(X), bool)
        if options.unknown or not are_given:
            is_unfamiliar = self.familiarity.is_unfamiliar(X)
        explanations = self._nearest(X) if options.explain else [{}] * len(X)
        return list(map(Response, self.outputs(X), is_unfamiliar.tolist(), explanations))

    def heatmap(self, sample: Sample, output: int | None, cache: Cache) -> np.ndarray:
        x = features_of([sample], self.extractor, cache)
        if output is None:
            output = self.target.leading_output(self.outputs(x)[0])
        template = self.head.template(
            self.transform(x)[0], output, self.target.objective, self.truth
        )
        direction = self.transform.pulled_back(template)
        mean = np.zeros(self.width) if self.transform.mean is None else self.transform.mean
        exact = self.extractor.evidence(self.extractor.picture(sample), direction, mean)
        return occlusion_map(sample, self.extractor, direction, cache) if exact is None else exact

    def embedding(self, features: Features) -> np.ndarray:
        # An average's own transform only centres, so its outputs tell more.
        if isinstance(self.head, AverageHead) and self.target.objective.width > 2:
            return self.outputs(features)
        return self.transform(self._checked(features))

    def templates(self) -> np.ndarray | None:
        shape = self.extractor.pixel_shape
        if not shape or not isinstance(self.head, LinearHead):
            return None
        return self.transform.pulled_back(self.head.coef).reshape(-1, *shape)

    def onnx(self, graph: Graph, features: str) -> dict[str, str]:
        scores = self.head.onnx(graph, self.transform.onnx(graph, features))
        scaled = graph.op("Mul", scores, self.calibration.slopes)
        outputs = graph.op("Add", scaled, self.calibration.offsets)
        return self.target.onnx(graph, outputs) | self._shareable_familiarity.onnx(graph, features)

    def stored(self) -> dict[str, Any]:
        return {
            "width": self.width,
            **vars(self.transform),
            **self.head.stored(),
            "sharpness": self.calibration.slopes,
            "offsets": self.calibration.offsets,
            "labels": self.truth.codes,
            **self._shareable_familiarity.stored(),
        }

    def stored_examples(self) -> dict[str, Any]:
        is_in_the_model = self.examples is self._shareable_familiarity.sketch
        own = {} if is_in_the_model or not self.examples else self.examples.stored()
        return super().stored_examples() | own

    @classmethod
    def restored(cls, file: Contents, examples: Contents | None, **shared: Any) -> Self:
        """`shared` are the fields that every model has."""
        width, objective = file["width"], shared["target"].objective
        require(type(width) is int and width > 0, "its width is wrong")
        count = len(shared["training_images"].hashes)
        truth = objective.restored_truth(file, "labels", count)
        transform = Affine.restored(file, width)
        check_choice("the classifier", file["classifier"], HEADS)
        head = HEADS[file["classifier"]].restored(
            file, transform.width_for(width), objective, truth
        )
        familiarity, sketch = Familiarity.restored(file, width), None
        if examples:
            sketch = (
                Sketch.restored(examples, width)
                if "sketch_rows" in examples
                else familiarity.sketch
            )
            require(len(sketch.rows) == count, "its examples are wrong")
        return cls(
            **shared,
            feature_count=width,
            transform=transform,
            head=head,
            calibration=_restored_calibration(file, objective.width),
            truth=truth,
            familiarity=familiarity,
            examples=sketch,
        )

    def _fitted_values(self) -> list[Any]:
        parts = vars(self.transform), self.head.stored(), vars(self.calibration)
        return [value for part in parts for value in part.values()]

    @property
    def _shareable_familiarity(self) -> Familiarity:
        """No picture can be worked out from a backbone's features, but one can from pixels."""
        if self.extractor.is_backbone or len(self.familiarity.sketch.rows) < len(self.truth):
            return self.familiarity
        return self.familiarity.with_centres(self.training_images.groups)

    def _checked(self, features: Features) -> np.ndarray:
        X = np.asarray(features)
        if X.shape[1] != self.width:
            raise FirstsightError(
                f"This model takes vectors of {self.width} numbers, not {X.shape[1]}."
            )
        return X

    def _nearest(self, X: np.ndarray) -> list[dict[str, Any]]:
        """The nearest training images. For k-NN they are those that vote."""
        names = self.training_images.names
        assert names and self.examples
        found = self.head.nearest(self.transform(X), _NEAREST_NAMED)
        found = found or self.examples.nearest(X, _NEAREST_NAMED)

        def described(row: int, distance: float) -> dict[str, Any]:
            (label,) = self.target.decode(self.truth.values[[row]])
            return {"path": names[row], "label": label, "distance": distance}

        pairs = zip(found.rows.tolist(), found.distances.tolist(), strict=True)
        return [{"nearest": list(map(described, *pair))} for pair in pairs]


def _restored_calibration(file: Contents, width: int) -> Calibration:
    slopes = file["sharpness"]
    if isinstance(slopes, np.ndarray):
        file.array("sharpness", FLOATS, width)
    else:
        require(isinstance(slopes, float) and 0 < slopes < 1e100, "its calibration is wrong")
    return Calibration(slopes, file.array("offsets", FLOATS, width))
