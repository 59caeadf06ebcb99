"""Predictions for files, folders and .npz archives."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from firstsight.data.arrays.npz import read_npz
from firstsight.data.dataset import Items, Skipped
from firstsight.data.files.walk import list_images
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.model.model import Model
from firstsight.model.on_features.familiarity import UNFAMILIAR_SHARE
from firstsight.model.predictions import PredictOptions
from firstsight.report.kinds.kind import Kind
from firstsight.targets.target import Prediction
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
            found, skipped = images_under(path, exclude, outputs)
            files += found
            unusable += [{"path": str(path / s.path), "error": s.reason} for s in skipped]
        elif not os.path.lexists(path):
            raise FirstsightError(f"{path} does not exist.")
        else:
            (archives if path.suffix.lower() == ".npz" else files).append(path)
    if not (files or archives or unusable):
        raise FirstsightError(f"There are no images in {some_of(paths)}.")
    yield from unusable
    batches: list[tuple[Any, Items]] = [(files, list(files))] if files else []
    for archive in archives:
        packed = read_npz(archive, needs_labels=False, reads_labels=False)
        model.check_made_by(packed.made_by, archive)
        batches.append((packed.names, packed.items))
    with Cache() as cache:
        for names, items in batches:
            responses = tracked(model.respond(items, options, cache), "Predicting", len(names))
            for name, response in zip(names, responses, strict=True):
                yield {"path": str(name)} | model.to_row(response, options)


def images_under(
    folder: Path, exclude: tuple[str, ...], outputs: list[Path]
) -> tuple[list[Path], list[Skipped]]:
    listing, root = list_images(folder, exclude), folder.resolve()
    inside = tuple(
        f"{o.resolve().relative_to(root).as_posix()}/"
        for o in outputs
        if root in o.resolve().parents
    )
    return [
        folder / name for name in listing.images if not name.startswith(inside)
    ], listing.skipped


class Tally:
    """What was answered, for the end of a command."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self.labels: Counter[str] = Counter()
        self.images = self.errors = self.unfamiliar = 0

    def add(self, answer: Prediction) -> None:
        if "error" in answer:
            self.errors += 1
            return
        self.images += 1
        self.unfamiliar += "unfamiliar" in answer
        if "declined" in answer:
            self.labels[answer["declined"]] += 1
        else:
            self.labels.update(self._kind.counted_as(answer))

    @property
    def has_drifted(self) -> bool:
        """Whether far more are unfamiliar than the one in twenty that should be."""
        expected = UNFAMILIAR_SHARE * self.images
        return self.unfamiliar > max(3 * expected, expected + 4 * expected**0.5 + 2)
