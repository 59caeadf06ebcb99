"""Predictions for a stream of images or vectors, in batches, on threads or on workers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from firstsight.data.dataset import ImageSource, Items, are_vectors
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.features.cache import Cache
from firstsight.features.extractor import Extractor
from firstsight.features.stream import Extracted, extract_each
from firstsight.utils.arrays import batched, blocks
from firstsight.utils.workers import distributed_map

Prediction = dict[str, Any]

_VECTORS_IN_BATCH = 1024


@dataclass(frozen=True)
class PredictOptions:
    top: int = 3
    unknown: bool = False
    min_confidence: float = 0.0
    explain: bool = False

    def __post_init__(self) -> None:
        if self.top < 1 or not 0 <= self.min_confidence <= 1:
            raise FirstsightError("--top must be at least 1, and --min-confidence from 0 to 1.")


@dataclass(frozen=True)
class Predictor:
    """A model, with its options, as a stream needs it."""

    extractor: Extractor
    predict: Callable[[np.ndarray, bool], list[Prediction]]  # from rows, and whether of images
    least_batch: int


def predict_items(predictor: Predictor, items: Items, cache: Cache) -> Iterator[Prediction]:
    if not are_vectors(items):
        return predict_images(predictor, items, cache)
    parts = blocks(len(items), 1, max(_VECTORS_IN_BATCH, predictor.least_batch))
    return chain.from_iterable(distributed_map(partial(_of_block, predictor, items), parts))


def predict_images(
    predictor: Predictor, sources: Iterable[ImageSource], cache: Cache
) -> Iterator[Prediction]:
    size = max(16 * predictor.extractor.images_in_task, predictor.least_batch)
    batches = batched(extract_each(sources, predictor.extractor, cache), size)
    return chain.from_iterable(distributed_map(partial(_of_images, predictor), batches))


def _of_block(predictor: Predictor, X: Any, block: slice) -> list[Prediction]:
    return predictor.predict(X[block], False)


def _of_images(predictor: Predictor, batch: list[Extracted | UnreadableImage]) -> list[Prediction]:
    vectors = [result.vector for result in batch if isinstance(result, Extracted)]
    answers = iter(predictor.predict(np.stack(vectors), True) if vectors else [])
    return [next(answers) if isinstance(r, Extracted) else {"error": str(r)} for r in batch]
