"""Predictions for files, folders and .npz archives."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from firstsight.data.arrays.npz import read_npz
from firstsight.data.dataset import Items
from firstsight.data.files.walk import list_images
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.model.model import Model
from firstsight.model.predictions import Prediction, PredictOptions, predict_items
from firstsight.utils.progress import tracked
from firstsight.utils.text import some_of


def predict_paths(
    model: Model,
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
            answers = predict_items(model.predictor(options), items, cache)
            for name, answer in zip(names, tracked(answers, "Predicting", len(names)), strict=True):
                yield {"path": str(name), **answer}
