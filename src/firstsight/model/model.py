"""What every kind of model does: it answers for an image, draws a map, and saves itself."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import sha256
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any, Self

import numpy as np

from firstsight.data.arrays.in_memory import as_labels, in_rgb
from firstsight.data.clips.frames import is_clip
from firstsight.data.dataset import Items, are_vectors, differing_key
from firstsight.data.samples import Sample, file_of
from firstsight.errors import FirstsightError, UnreadableImage, check_choice
from firstsight.features.cache import Cache
from firstsight.features.extractor import Extractor
from firstsight.features.stream import Extracted, extract_each, features_of_each
from firstsight.images.image_set import ImageSet
from firstsight.model.clip_responses import with_clips_whole
from firstsight.model.inputs import as_batch
from firstsight.model.predictions import PredictOptions, Response
from firstsight.model.training_images import TrainingImages
from firstsight.targets.subjects import Subjects
from firstsight.targets.target import Prediction, Target
from firstsight.utils.arrays import batched, blocks
from firstsight.utils.onnx_graph import Graph
from firstsight.utils.parallel import parallel_map
from firstsight.utils.scratch import stacked, taken
from firstsight.utils.workers import distributed_map, worker_slots

Features = Sequence[np.ndarray] | np.ndarray  # what the extractor gave, for each image of a batch
HOLDS_PICTURES = "A k-NN model on pixels holds its training images, and so does its export."
_VECTORS_IN_BATCH = 1024
_OF_A_FRAME = "label", "labels", "value", "confidence", "score"


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Model(ABC):
    """`classes`, `predict`, `predict_proba`, `predict_details` and `heatmaps` are public.

    They take a folder, or one image or many as paths, PIL images or arrays, and answer with a row
    for each. A model on features takes those features too.
    """

    extractor: Extractor  # the slow part, whose results are cached
    target: Target
    training_images: TrainingImages
    subjects: Subjects | None = None  # if it was trained on subjects with several images
    max_size: int | None = None  # of its export, in bytes
    saved_as: str | None = None  # the identifier in its file

    @property
    def classes(self) -> list[Any]:
        return self.target.classes

    def predict(self, images: Any, *, channel_order: str = "rgb") -> np.ndarray:
        """A class or a number for each image. For tags, a row with 1 or 0 for each."""
        outputs = self._outputs_of_given(images, channel_order)
        return self.target.to_array(self.target.decide(outputs))

    def predict_proba(self, images: Any, *, channel_order: str = "rgb") -> np.ndarray:
        """Calibrated probabilities, with a column for each of `classes`."""
        target = self.target.as_classification("predict_proba")
        return target.probabilities(self._outputs_of_given(images, channel_order))

    def predict_details(
        self,
        images: Any,
        *,
        top: int = 3,
        unknown: bool = False,
        min_confidence: float = 0.0,
        explain: bool = False,
        groups: Any = None,
        channel_order: str = "rgb",
    ) -> list[dict[str, Any]]:
        """For each image, all that `firstsight predict --json` says of it, with the same flags.

        With `groups`, which names each image's subject, there is a row for each subject.
        """
        options = PredictOptions(top, unknown, min_confidence, explain)
        self.check(options)
        items = self._batch(images, channel_order)
        responses = self.respond(items, options, Cache(enabled=False))
        if groups is not None:
            return self._subject_rows(as_labels(groups), list(responses), options)
        return [
            {"path": str(item) if isinstance(item, Path) else None} | self.to_row(response, options)
            for item, response in zip(items, responses, strict=True)
        ]

    def heatmaps(
        self, images: Any, *, label: Any = None, channel_order: str = "rgb"
    ) -> list[np.ndarray]:
        """For each image, a grid over it of the evidence for the answer, or for `label`."""
        items = self._batch(images, channel_order)
        if are_vectors(items):
            raise FirstsightError("Heat maps need images, and not their features.")
        self.extractor.prepare()
        draw = partial(self.heatmap, output=self.output_for(label), cache=Cache(enabled=False))
        return list(parallel_map(draw, items))

    def __repr__(self) -> str:
        return f"<Model of {self.target.kind}: {self.classifier} on {self.extractor.name}>"

    # What each kind implements.

    @property
    @abstractmethod
    def classifier(self) -> str:
        """The name of its method, as run.json gives it."""

    @abstractmethod
    def outputs(self, features: Features) -> np.ndarray:
        """A row for each image, from which the target decides."""

    @abstractmethod
    def responses(self, features: Features, options: PredictOptions) -> list[Response]: ...

    @abstractmethod
    def heatmap(self, sample: Sample, output: int | None, cache: Cache) -> np.ndarray:
        """A grid over the picture, of the evidence for that output, or else for the answer."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """Its own part of the model file: arrays, and values for the header."""

    @abstractmethod
    def onnx(self, graph: Graph, features: str) -> dict[str, str]:
        """By name, the tensors that its export gives."""

    # What a kind may change.

    @property
    def width(self) -> int | None:
        """Of the vectors that it takes in place of images, if it takes any."""
        return None

    @property
    def heat_range(self) -> tuple[float, float] | None:
        """From where a map is warm to where it is hottest, if that is the same for all images."""
        return None

    @property
    def holds_pictures(self) -> bool:
        return False

    def check(self, options: PredictOptions) -> None:
        """Refuses options that have no meaning for it."""
        if options.min_confidence and not self.target.gives_confidence:
            raise FirstsightError("--min-confidence applies to a model of one class an image.")
        if options.explain and not self.training_images.names:
            raise FirstsightError(
                "--explain needs the run's whole folder: a model file holds no names of images."
            )

    def vectors(self, features: Features) -> np.ndarray:
        """The features as rows of one length."""
        return np.asarray(features)

    def embedding(self, features: Features) -> np.ndarray:
        """The images as points, which are near where the model finds them alike."""
        return self.outputs(features)

    def templates(self) -> np.ndarray | None:
        """For each output, its weights as a picture, if they are one."""
        return None

    def stored_examples(self) -> dict[str, Any]:
        """What --explain needs, and a model that is passed on should not give away."""
        return self.training_images.stored_names()

    def _fitted_values(self) -> list[Any]:
        return list(self.stored().values())

    # What is the same for all.

    @cached_property
    def identifier(self) -> str:
        """Short, and the same wherever the model gives the same answers."""
        return self.saved_as or identifier_of(
            [part.identity() for part in self.extractor.parts],
            self.classes,
            [*self._fitted_values(), self.target.stored()["decision"]],
        )

    def with_target(self, target: Target) -> Self:
        return replace(self, target=target, saved_as=None)

    def with_subjects(self, subjects: Subjects | None) -> Self:
        return replace(self, subjects=subjects)

    def with_extractor(self, extractor: Extractor) -> Self:
        """For the same features, from another place or device."""
        return replace(self, extractor=extractor, saved_as=self.identifier)

    def output_for(self, label: Any) -> int | None:
        if label is None:
            return None
        names = self.target.as_classification("--label").names
        check_choice("The label", str(label), names)
        return names.index(str(label))

    def batches(self, images: ImageSet, rows: np.ndarray) -> Iterable[Features]:
        """The features of those rows."""
        if (X := images.features_at_hand(self.extractor)) is None:
            return batched(images.stream(self.extractor, rows), self._images_in_batch)
        parts = blocks(len(rows), 1, ceil(len(rows) / worker_slots()))
        return (taken(X, rows[part]) for part in parts)

    def outputs_of(self, images: ImageSet, rows: np.ndarray) -> np.ndarray:
        return self._outputs_of_batches(self.batches(images, rows))

    def embedding_of(self, images: ImageSet, rows: np.ndarray) -> np.ndarray:
        return stacked(list(map(self.embedding, self.batches(images, rows))))

    def respond(
        self, items: Items | Iterable[Sample], options: PredictOptions, cache: Cache
    ) -> Iterator[Response | UnreadableImage]:
        """For each item, in order. Any number can stream through."""
        if isinstance(items, np.ndarray) and are_vectors(items):
            parts = blocks(len(items), 1, max(_VECTORS_IN_BATCH, self._images_in_batch))
            work = partial(self.responses, options=options)
            return chain.from_iterable(distributed_map(work, (items[part] for part in parts)))

        def to_pictures(samples: Iterable[Sample]) -> Iterator[Response | UnreadableImage]:
            batches = batched(extract_each(samples, self.extractor, cache), self._images_in_batch)
            return chain.from_iterable(distributed_map(partial(self._respond_to, options), batches))

        return with_clips_whole(to_pictures, items, self.target, cache)

    def to_row(self, response: Response | UnreadableImage, options: PredictOptions) -> Prediction:
        if isinstance(response, UnreadableImage):
            return {"error": str(response)}
        return _to_row(self.target, response, options)

    def to_subject_row(self, responses: list[Response], options: PredictOptions) -> Prediction:
        """One answer for several images. It is unfamiliar if most of them are."""
        subjects = self.subjects or Subjects.as_images(self.target)
        outputs = subjects.outputs(np.array([one.outputs for one in responses]))
        is_unfamiliar = 2 * sum(one.is_unfamiliar for one in responses) > len(responses)
        return _to_row(subjects.target, Response(outputs, is_unfamiliar), options)

    def check_made_by(self, theirs: dict[str, Any] | None, source: object) -> None:
        """Refuses vectors that `embed` made in another way."""
        ours = self.extractor.spec()
        if not theirs or "size" not in theirs or "size" not in ours:
            return
        if key := differing_key(ours, theirs):
            flags = " ".join(f"--{n} {value}" for n, value in self.extractor.settings().items())
            raise FirstsightError(
                f"{source} holds features whose {key} is {theirs.get(key)}, and this model's is "
                f"{ours.get(key)}. Embed with {flags}, or give the images."
            )

    @property
    def _images_in_batch(self) -> int:
        """A large model's rows are read again for each batch, which must be worth that."""
        return max(16 * self.extractor.images_in_task, len(self.training_images.hashes) // 128)

    def _subject_rows(
        self, groups: list[Any], found: list[Response | UnreadableImage], options: PredictOptions
    ) -> list[Prediction]:
        if len(groups) != len(found) or None in groups:
            raise FirstsightError(f"groups= must name a group for each of {len(found):,} images.")
        members: dict[Any, dict[int, Response]] = {}
        for place, (group, response) in enumerate(zip(groups, found, strict=True)):
            if isinstance(response, UnreadableImage):
                raise UnreadableImage(f"Image {place}: {response}.")
            members.setdefault(group, {})[place] = response
        return [
            {"group": group, "images": list(own)} | self.to_subject_row(list(own.values()), options)
            for group, own in members.items()
        ]

    def _respond_to(
        self, options: PredictOptions, batch: list[Extracted | UnreadableImage]
    ) -> list[Response | UnreadableImage]:
        features = [one.vector for one in batch if isinstance(one, Extracted)]
        found = iter(self.responses(features, options) if features else [])
        return [replace(next(found), hash=e.hash) if isinstance(e, Extracted) else e for e in batch]

    def _batch(self, images: Any, channel_order: str) -> Items:
        return in_rgb(as_batch(images, self.extractor, self.width), channel_order)

    def _outputs_of_given(self, images: Any, channel_order: str) -> np.ndarray:
        items = self._batch(images, channel_order)
        if (ready := self.extractor.ready_made(items)) is not None:
            return self.outputs(ready)
        if isinstance(items, list) and any(map(is_clip, items)):
            return self._outputs_with_clips(items)
        features = features_of_each(items, self.extractor, Cache(enabled=False))
        return self._outputs_of_batches(batched(features, self._images_in_batch))

    def _outputs_with_clips(self, items: list[Sample]) -> np.ndarray:
        outputs = []
        for row, response in enumerate(self.respond(items, PredictOptions(), Cache(enabled=False))):
            if isinstance(response, UnreadableImage):
                raise UnreadableImage(f"{file_of(items[row]) or f'Image {row}'}: {response}.")
            outputs.append(response.outputs)
        return np.array(outputs)

    def _outputs_of_batches(self, batches: Iterable[Features]) -> np.ndarray:
        parts = list(distributed_map(self.outputs, batches))
        return stacked(parts) if parts else np.empty((0, self.target.objective.width))


def identifier_of(extractors: list[dict[str, Any]], classes: list[Any], values: list[Any]) -> str:
    digest = sha256(json.dumps([extractors, classes], sort_keys=True).encode())
    for value in values:
        digest.update(np.asarray(value).tobytes() if np.ndim(value) else str(value).encode())
    return digest.hexdigest()[:10]


def _to_row(target: Target, response: Response, options: PredictOptions) -> Prediction:
    row = target.to_row(response.outputs, options.top)
    if response.is_unfamiliar:
        row["unfamiliar"] = True
    if response.is_unfamiliar and options.unknown:
        row = _declined(row, "unknown")
    elif row.get("confidence", 1) < options.min_confidence:
        row = _declined(row, "unsure")
    if response.frames:
        row["frames"] = [_frame_row(target, *frame) for frame in sorted(response.frames.items())]
    return row | response.explanation


def _frame_row(target: Target, time: float, outputs: np.ndarray) -> Prediction:
    row = target.to_row(outputs, 1)
    return {"time": time} | {name: row[name] for name in _OF_A_FRAME if name in row}


def _declined(row: Prediction, cause: str) -> Prediction:
    answer = dict.fromkeys(row.keys() & {"label", "labels", "value", "interval"})
    return row | answer | {"declined": cause}
