"""A trained model: features, transform, classifier and calibration."""

import json
from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import numpy as np

from firstsight.data.arrays.in_memory import ONE_IMAGE, as_images, as_items, in_rgb
from firstsight.data.dataset import ImageSource, Items, are_vectors, differing_key
from firstsight.errors import FirstsightError, check_choice
from firstsight.features.cache import Cache
from firstsight.features.extractor import Extractor, Vectors
from firstsight.features.stream import features_of
from firstsight.model.heads import Head, NeighborHead
from firstsight.model.occlusion import occlusion_map
from firstsight.model.predictions import Prediction, PredictOptions, Predictor, predict_items
from firstsight.model.training_index import TrainingIndex
from firstsight.neighbors.packed import Neighbors
from firstsight.targets.classes import Classes
from firstsight.targets.target import Target
from firstsight.transforms.affine import Affine
from firstsight.utils.parallel import parallel_map
from firstsight.utils.scratch import filled

_EXPLAINED_BY = 3
HOLDS_PICTURES = "A k-NN model on pixels holds its training images, and so does its export."


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """`classes`, `predict`, `predict_proba`, `predict_details` and `heatmaps` are public.

    They take a folder, or one image or many as paths, PIL images or arrays, and answer with a row
    for each. They take vectors of features too.
    """

    extractor: Extractor
    width: int  # of the features
    transform: Affine
    head: Head
    target: Target
    training_index: TrainingIndex

    @property
    def classes(self) -> list[Any]:
        return self.target.classes

    @property
    def holds_pictures(self) -> bool:
        has_pixels = any(part.pixel_shape for part in self.extractor.parts)
        return has_pixels and isinstance(self.head, NeighborHead)

    def shareable(self) -> Self:
        """As it is saved and exported. A backbone's features give no picture back."""
        index = self.training_index
        return (
            self
            if self.extractor.is_backbone
            else replace(self, training_index=index.with_centres())
        )

    def __repr__(self) -> str:
        what = f"{len(self.classes)} {self.target.reads}"
        return f"<Model: {self.head.classifier} on {self.extractor.name}, {what}>"

    @cached_property
    def identifier(self) -> str:
        """Short, and the same wherever the model gives the same answers."""
        parts = [part.identity() for part in self.extractor.parts]
        digest = sha256(json.dumps([parts, self.classes], sort_keys=True).encode())
        fitted = vars(self.transform) | self.head.stored() | vars(self.target.calibration)
        for value in [*fitted.values(), self.target.decision]:
            digest.update(np.asarray(value).tobytes() if np.ndim(value) else str(value).encode())
        return digest.hexdigest()[:10]

    def predict(self, images: Any, *, channel_order: str = "rgb") -> np.ndarray:
        """A class for each image. For tags, a row of 1 and 0, with a column for each."""
        answers = self.target.decide(self.scores(self._features(images, channel_order)))
        return np.array(self.classes)[answers] if answers.ndim == 1 else answers.astype(int)

    def predict_proba(self, images: Any, *, channel_order: str = "rgb") -> np.ndarray:
        """Calibrated probabilities, with a column for each of `classes`."""
        return self.probabilities(self._features(images, channel_order))

    def predict_details(
        self,
        images: Any,
        *,
        top: int = 3,
        unknown: bool = False,
        min_confidence: float = 0.0,
        explain: bool = False,
        channel_order: str = "rgb",
    ) -> list[dict[str, Any]]:
        """For each image, all that `firstsight predict --json` says of it, with the same flags."""
        self.check(options := PredictOptions(top, unknown, min_confidence, explain))
        items = in_rgb(self._as_batch(images), channel_order)
        answers = predict_items(self.predictor(options), items, Cache(enabled=False))
        paths = [str(item) if isinstance(item, Path) else None for item in items]
        return [{"path": path, **answer} for path, answer in zip(paths, answers, strict=True)]

    def heatmaps(
        self, images: Any, *, label: Any = None, channel_order: str = "rgb"
    ) -> list[np.ndarray]:
        """For each image, a grid over it of the evidence for the answer, or for `label`."""
        if are_vectors(items := in_rgb(self._as_batch(images), channel_order)):
            raise FirstsightError("Heat maps need images, and not their features.")
        self.extractor.prepare()
        return list(parallel_map(partial(self.heatmap, place=self.place_of(label)), items))

    def place_of(self, label: Any) -> int | None:
        if label is None:
            return None
        check_choice("The label", str(label), names := list(map(str, self.classes)))
        return names.index(str(label))

    def heatmap(
        self, source: ImageSource, place: int | None = None, cache: Cache | None = None
    ) -> np.ndarray:
        """A grid over the picture. Positive cells speak for a class, and negative ones against.

        The class is the one at `place`, or else the answer, or the likeliest tag.
        """
        cache = cache or Cache(enabled=False)
        extractor = self.extractor
        target = self.target
        x = features_of([source], extractor, cache)
        if place is None:
            place = int((target.calibration.logits(self.scores(x)) + target.decision).argmax())
        template = self.head.template(
            self.transform(x)[0], place, target, self.training_index.labels
        )
        direction = self.transform.pulled_back(template)
        mean = self.transform.mean
        mean = np.zeros(self.width) if mean is None else mean
        exact = extractor.evidence(extractor.picture(source), direction, mean)
        return occlusion_map(source, extractor, direction, cache) if exact is None else exact

    @property
    def heat_range(self) -> tuple[float, float] | None:
        """From where a map is warm to where it is hottest, if that is the same for all images."""
        return None

    def check(self, options: PredictOptions) -> None:
        if options.unknown and self.training_index.unknown_beyond is None:
            raise FirstsightError("--unknown needs held-out images, and this model had too few.")
        if options.min_confidence and self.target.kind != Classes.kind:
            raise FirstsightError("--min-confidence applies to a model of one class an image.")
        if options.explain and not self.training_index.examples:
            raise FirstsightError(
                "--explain needs the run's whole folder: a model file holds no names of images."
            )

    def predictor(self, options: PredictOptions) -> Predictor:
        """A large model's rows are read again for each batch, which must be worth that."""
        least_batch = len(self.training_index.labels) // 128
        return Predictor(self.extractor, partial(self.predictions, options=options), least_batch)

    def predictions(
        self, X: np.ndarray, are_images: bool = False, *, options: PredictOptions
    ) -> list[Prediction]:
        """Each has `label`, `confidence`, `top`, and maybe `unfamiliar`, `declined`, `nearest`."""
        scores, index, predictions = self.scores(X), self.training_index, []
        # Beside an image's features the search costs nothing. For given vectors it could be all.
        is_checked = options.unknown or (are_images and index.unknown_beyond is not None)
        is_unknown = self.is_unknown(X) if is_checked else np.zeros(len(X), bool)
        near = self.nearest(X, _EXPLAINED_BY) if options.explain else None
        for row, prediction in enumerate(self.target.described(scores, options.top)):
            if is_unknown[row]:
                prediction["unfamiliar"] = True
            if is_unknown[row] and options.unknown:
                answer = "label" if "label" in prediction else "labels"
                prediction |= {answer: None, "declined": "unknown"}
            elif prediction.get("confidence", 1) < options.min_confidence:
                prediction |= {"label": None, "declined": "unsure"}
            if near:
                found = zip(near.rows[row], near.distances[row].tolist(), strict=True)
                prediction["nearest"] = [self.example(i) | {"distance": far} for i, far in found]
            predictions.append(prediction)
        return predictions

    def example(self, row: int) -> dict[str, Any]:
        """A training image's `path` and `label`."""
        examples, label = self.training_index.examples, self.training_index.labels[[row]]
        label = label if label.ndim == 1 else label == 1
        return {"path": examples and examples.names[row], "label": self.target.named(label)[0]}

    def probabilities(self, X: np.ndarray) -> np.ndarray:
        scores = self.scores(X)
        return filled(scores.shape, float, lambda part: self.target.probabilities(scores[part]))

    def scores(self, X: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        if X.shape[1] != self.width:
            raise FirstsightError(
                f"This model takes vectors of {self.width} numbers, not {X.shape[1]}."
            )
        return self.head.scores(self.transform(X, rows))

    def nearest(self, X: np.ndarray, count: int) -> Neighbors:
        """Places in the training index. For k-NN they are those that vote."""
        voters = self.head.nearest(self.transform(X), count)
        examples = self.training_index.examples
        assert examples
        return voters or examples.sketch.nearest(X, count)

    def is_unknown(self, X: np.ndarray) -> np.ndarray:
        index = self.training_index
        return index.sketch.nearest(X, 1).distances[:, 0] > index.unknown_beyond

    def check_made_by(self, theirs: dict[str, Any] | None, source: object) -> None:
        """Refuses vectors that `embed` made in another way."""
        ours = self.extractor.spec()
        if theirs and "size" in theirs and "size" in ours and (key := differing_key(ours, theirs)):
            flags = " ".join(
                f"--{name} {value}" for name, value in self.extractor.settings().items()
            )
            raise FirstsightError(
                f"{source} holds features whose {key} is {theirs.get(key)}, and this model's is "
                f"{ours.get(key)}. Embed with {flags}, or give the images."
            )

    def _features(self, images: Any, channel_order: str) -> np.ndarray:
        if not len(items := in_rgb(self._as_batch(images), channel_order)):
            return np.empty((0, self.width), np.float32)
        return features_of(items, self.extractor, Cache(enabled=False))

    def _as_batch(self, images: Any) -> Items:
        if isinstance(images, ONE_IMAGE):
            return as_images(images)
        if not hasattr(images, "__array__") or (array := np.asarray(images)).dtype.kind in "OU":
            return as_items(images)
        if array.ndim == 1 or isinstance(self.extractor, Vectors):
            return as_items(np.atleast_2d(array))
        pixels = self.extractor.pixel_shape
        if array.ndim == 2:
            is_features = array.shape[1] == self.width and (pixels or array.dtype.kind == "f")
            return as_items(array if is_features else [array])
        if array.ndim != 3 or (*array.shape[1:], 1) == pixels:
            return as_items(array)
        bands = max(
            max(p.reading.channels, default=0) if p.reading else 0 for p in self.extractor.parts
        )
        if bands > 3 or array.shape[2] in (1, 3, 4) or array.shape == (3, *(pixels or ())[:2]):
            return as_items([array])
        if array.shape[0] == 3:
            raise FirstsightError(
                f"Shape {array.shape} could be one colour image or three grey ones. Give a list."
            )
        return as_items(array)
