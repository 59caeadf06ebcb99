"""What a model remembers of its training images: enough to name the nearest, and to know them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firstsight.neighbors.exact import ExactIndex
from firstsight.neighbors.packed import Neighbors
from firstsight.transforms.affine import Affine


@dataclass(frozen=True)
class Sketch:
    """The training rows, roughly, in a space of their own.

    Whitening draws the rows that it was fitted on together, and the more so the fewer they are. So
    this space uses no labels, and a new image is as far from the training rows as they are apart.
    """

    transform: Affine
    rows: np.ndarray
    metric: str

    def nearest(self, X: np.ndarray, count: int) -> Neighbors:
        return self.index.search(self.transform(X), min(count, len(self.rows)))

    @cached_property
    def index(self) -> ExactIndex:
        return ExactIndex(self.rows, self.metric)


@dataclass(frozen=True)
class TrainingIndex:
    """The arrays have a row for each training image. Copies have one between them."""

    sketch: Sketch
    unknown_beyond: float | None  # the distance in the sketch that 5% of new images exceed
    names: list[str]
    labels: np.ndarray
    hashes: np.ndarray  # (N, 16) bytes
    groups: np.ndarray | None  # as `group_keys` names them
    fingerprints: np.ndarray | None

    @cached_property
    def hex_hashes(self) -> np.ndarray:
        return np.array([row.tobytes().hex() for row in self.hashes], object)
