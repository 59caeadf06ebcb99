"""What a model remembers of its training images: enough to name the nearest, and to know them."""

from dataclasses import dataclass
from functools import cached_property
from os.path import commonpath
from pathlib import PurePath

import numpy as np

from firstsight.neighbors.exact import ExactIndex
from firstsight.neighbors.packed import Neighbors
from firstsight.transforms.affine import Affine
from firstsight.utils.scratch import converted

SKETCH_WIDTH = 512
DECLINED_SHARE = 0.05


@dataclass(frozen=True)
class Landmarks:
    """The training rows after the transform. A k-NN model's are its own rows.

    A linear model needs them only roughly. It keeps float16, and projects wide rows at random.
    """

    rows: np.ndarray
    metric: str
    projection: np.ndarray | None = None

    @classmethod
    def sketch(cls, rows: np.ndarray) -> "Landmarks":
        width = rows.shape[1]
        signs = np.random.default_rng(0).choice(
            np.array([-1, 1], np.int8), (width, SKETCH_WIDTH // 2)
        )
        projection = signs if width > SKETCH_WIDTH else None
        placed = _placed(rows, projection)
        fits = 1e-2 < max(-float(placed.min()), float(placed.max())) < 6e4
        return cls(converted(placed, np.float16) if fits else placed, "l2", projection)

    def nearest(self, rows: np.ndarray, count: int) -> Neighbors:
        return self._index.search(_placed(rows, self.projection), min(count, len(self.rows)))

    @cached_property
    def _index(self) -> ExactIndex:
        return ExactIndex(self.rows, self.metric)


@dataclass(frozen=True)
class TrainingIndex:
    """The arrays have a row for each training image."""

    landmarks: Landmarks
    names: list[str]
    labels: np.ndarray
    hashes: np.ndarray  # (N, 16) bytes
    fingerprints: np.ndarray | None
    unknown_beyond: float | None  # the distance that only 5% of held-out images exceeded


def relative_names(names: np.ndarray) -> list[str]:
    """A model may be passed on, and should not tell where on a disk its images were."""
    absolute = [name for name in names if PurePath(name).is_absolute()]
    root = PurePath(commonpath(absolute) if absolute else "").parent
    return [
        PurePath(n).relative_to(root).as_posix() if PurePath(n).is_absolute() else n for n in names
    ]


def _placed(rows: np.ndarray, projection: np.ndarray | None) -> np.ndarray:
    if projection is None:
        return rows
    return Affine(matrix=projection / np.float32(np.sqrt(projection.shape[1])))(rows)
