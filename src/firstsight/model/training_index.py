"""What a model remembers of its training images: enough to know them, and what is unlike them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from firstsight.neighbors.exact import ExactIndex
from firstsight.neighbors.packed import Neighbors
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import fixed_sample

DECLINED_SHARE = 0.05
_GROUPS_IN_CENTRE, _MOST_GROUPS, _FOLDS = 10, 4000, 5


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
class Examples:
    """Each training image's name and rough features. They stay in the run's folder."""

    names: list[str]
    sketch: Sketch


@dataclass(frozen=True)
class TrainingIndex:
    """The arrays have a row for each training image. Copies have one between them."""

    sketch: Sketch  # of each image, or of centres
    unknown_beyond: float | None  # the distance in the sketch that 5% of new images exceed
    labels: np.ndarray
    hashes: np.ndarray  # (N, 16) bytes
    groups: np.ndarray | None  # as `group_keys` names them
    fingerprints: np.ndarray | None
    examples: Examples | None
    related: str | None = None  # the run's --related
    grouped_by: list[str] | None = None  # the headings of the columns that gave its groups

    @cached_property
    def hex_hashes(self) -> np.ndarray:
        return np.array([row.tobytes().hex() for row in self.hashes], object)

    def with_centres(self) -> "TrainingIndex":
        """Pixels can be worked out from a sketch of them, but not from means of unrelated ones."""
        rows = self.sketch.rows
        if len(rows) < len(self.labels):
            return self
        groups = np.arange(len(rows)) if self.groups is None else self.groups
        _, first = np.unique(groups, return_index=True)
        points = rows[first[fixed_sample(len(first), _MOST_GROUPS)]].astype(np.float32)
        sketch = Sketch(self.sketch.transform, _centres(points), "l2")
        beyond = None
        if self.unknown_beyond is not None and len(points) > 1:
            fold_of = np.arange(len(points)) % _FOLDS
            found = [
                ExactIndex(_centres(points[fold_of != n]), "l2").search(points[fold_of == n], 1)
                for n in np.unique(fold_of)
            ]
            distances = np.concatenate([near.distances[:, 0] for near in found])
            beyond = unusual_beyond(distances, len(points), DECLINED_SHARE)
        return replace(self, sketch=sketch, unknown_beyond=beyond)


def unusual_beyond(distances: np.ndarray, count: int, share: float) -> float:
    """What that share of new images will exceed, from held-out ones in `count` groups."""
    threshold = np.quantile(distances, 1 - share, method="weibull")
    # A new image passes the largest of n with chance 1/(n+1). Past it, the tail is exponential.
    if (too_likely := 1 / (count + 1) / share) > 1:
        scale = (distances.max() - np.median(distances)) / np.log(count + 1)
        threshold += np.log(too_likely) * scale
    return float(threshold)


def _centres(points: np.ndarray) -> np.ndarray:
    """The means of the leaves of a tree that halves the points along their widest axis."""
    if len(points) < 2 * _GROUPS_IN_CENTRE:
        return points.mean(axis=0, keepdims=True)
    centred = points - points.mean(axis=0)
    places = centred @ centred[np.einsum("nd,nd->n", centred, centred).argmax()]
    for _ in range(3):
        places = centred @ (places / (np.abs(places).max() or 1) @ centred)
    halves = np.array_split(np.argsort(places, kind="stable"), 2)
    return np.vstack([_centres(points[half]) for half in halves])
