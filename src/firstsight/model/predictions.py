"""What a model says of each image in a stream, for the command line and the server."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from firstsight.data.arrays.npz import read_npz
from firstsight.data.dataset import ImageSource, Items, are_vectors
from firstsight.data.files.walk import list_images
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.features.cache import Cache
from firstsight.features.stream import Extracted, extract_each
from firstsight.utils.arrays import batched, blocks
from firstsight.utils.progress import tracked
from firstsight.utils.text import some_of
from firstsight.utils.workers import distributed_map

if TYPE_CHECKING:
    from firstsight.model.model import Model

Prediction = dict[str, Any]

_EXPLAINED_BY = 3
_VECTORS_IN_BATCH = 1024


@dataclass(frozen=True)
class PredictOptions:
    top: int = 3
    unknown: bool = False
    min_confidence: float = 0.0
    explain: bool = False

    def check(self, model: "Model") -> None:
        if self.top < 1 or not 0 <= self.min_confidence <= 1:
            raise FirstsightError("--top must be at least 1, and --min-confidence from 0 to 1.")
        if self.unknown and model.training_index.unknown_beyond is None:
            raise FirstsightError("--unknown needs held-out images, and this model had too few.")


def predict_paths(
    model: "Model",
    paths: list[Path],
    options: PredictOptions,
    exclude: tuple[str, ...],
    outputs: list[Path],
) -> Iterator[Prediction]:
    """An answer, with its `path`, for each image file, in each folder, and in each .npz.

    The `outputs` are folders that the command writes in, which may lie inside those that it reads.
    """
    files: list[Path] = []
    archives: list[Path] = []
    unusable = []
    for path in paths:
        if path.is_dir():
            listing = list_images(path, exclude)
            root = path.resolve()
            inside = [o.resolve().relative_to(root) for o in outputs if root in o.resolve().parents]
            files += [
                path / name
                for name in listing.images
                if not any(map(Path(name).is_relative_to, inside))
            ]
            unusable += [{"path": str(path / s.path), "error": s.reason} for s in listing.skipped]
        elif not os.path.lexists(path):
            raise FirstsightError(f"{path} does not exist.")
        else:
            (archives if path.suffix.lower() == ".npz" else files).append(path)
    if not (files or archives or unusable):
        raise FirstsightError(f"There are no images in {some_of(paths)}.")
    yield from unusable
    batches: list[tuple[Any, Items]] = [(files, list(files))] if files else []
    for archive in archives:
        found = read_npz(archive, needs_labels=False, reads_labels=False)
        model.check_made_by(found.made_by, archive)
        batches.append((found.names, found.items))
    with Cache() as cache:
        for names, items in batches:
            answers = predict_items(model, items, options, cache)
            for name, answer in zip(names, tracked(answers, "Predicting", len(names)), strict=True):
                yield {"path": str(name), **answer}


def predict_items(
    model: "Model", items: Items, options: PredictOptions, cache: Cache
) -> Iterator[Prediction]:
    if not are_vectors(items):
        return predict_images(model, items, options, cache)
    parts = blocks(len(items), 1, _batch_size(model, _VECTORS_IN_BATCH))
    return chain.from_iterable(
        distributed_map(partial(_answer_block, model, options, np.asarray(items)), parts)
    )


def predict_images(
    model: "Model", sources: Iterable[ImageSource], options: PredictOptions, cache: Cache
) -> Iterator[Prediction]:
    size = _batch_size(model, 16 * model.extractor.images_in_task)
    batches = batched(extract_each(sources, model.extractor, cache), size)
    for answers in distributed_map(partial(_answer_images, model, options), batches):
        yield from answers


def _batch_size(model: "Model", least: int) -> int:
    """A large model's rows are read again for each batch, which must be worth that."""
    return max(least, len(model.training_index.names) // 128)


def _answer_block(
    model: "Model", options: PredictOptions, X: np.ndarray, block: slice
) -> list[Prediction]:
    return list(predict_vectors(model, X[block], options))


def _answer_images(
    model: "Model", options: PredictOptions, batch: list[Extracted | UnreadableImage]
) -> list[Prediction]:
    vectors = [result.vector for result in batch if isinstance(result, Extracted)]
    answers = predict_vectors(model, np.stack(vectors), options, True) if vectors else iter([])
    return [next(answers) if isinstance(r, Extracted) else {"error": str(r)} for r in batch]


def predict_vectors(
    model: "Model", X: np.ndarray, options: PredictOptions, are_images: bool = False
) -> Iterator[Prediction]:
    """For each row: `label`, `confidence`, `top`, and maybe `unfamiliar`, `declined`, `nearest`."""
    probabilities, index = model.probabilities(X), model.training_index
    # Beside an image's features the search costs nothing. For given vectors it could be all.
    is_checked = options.unknown or (are_images and index.unknown_beyond is not None)
    is_unknown = model.is_unknown(X) if is_checked else np.zeros(len(X), bool)
    near = model.nearest(X, _EXPLAINED_BY) if options.explain else None
    for row, chances in enumerate(probabilities):
        ranked = np.argsort(-chances, kind="stable")[: options.top]
        top = [{"label": model.classes[c], "confidence": float(chances[c])} for c in ranked]
        answer: Prediction = {**top[0], "top": top}
        if is_unknown[row]:
            answer["unfamiliar"] = True
        if is_unknown[row] and options.unknown:
            answer |= {"label": None, "declined": "unknown"}
        elif chances.max() < options.min_confidence:
            answer |= {"label": None, "declined": "unsure"}
        if near:
            answer["nearest"] = [
                {"path": index.names[i], "label": model.classes[index.labels[i]], "distance": far}
                for i, far in zip(near.rows[row], near.distances[row].tolist(), strict=True)
            ]
        yield answer
