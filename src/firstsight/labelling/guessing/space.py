"""Features cut down to a few hundred numbers, so that a refit takes a moment and a pile fits."""

from dataclasses import dataclass

import numpy as np

from firstsight.features.extractor import Extractor
from firstsight.transforms.affine import Affine
from firstsight.transforms.fitting import centring
from firstsight.transforms.pca import principal_axes

_WIDTH, _NARROWER_WIDTH = 256, 128


@dataclass(frozen=True)
class Space:
    """The principal components of each view's columns, side by side. It uses no labels."""

    projections: list[tuple[slice, Affine]]
    views: list[tuple[slice, str]]  # columns of the result, and the scale that suits them

    @classmethod
    def fit(cls, sample: np.ndarray, extractor: Extractor) -> "Space":
        rows = np.arange(len(sample))
        projections = list[tuple[slice, Affine]]()
        views = []
        places: dict[str, slice] = {}
        for view in extractor.views(sample.shape[1]):
            if view.pools not in places:
                columns = slice(view.start, view.stop)
                X = sample[:, columns]
                size = min(_WIDTH if view.pools.endswith("all") else _NARROWER_WIDTH, X.shape[1])
                scaled = centring(X, rows, standardises=view.scale == "standard")
                pca = scaled.then(principal_axes(scaled(X), size).T)
                projected = pca(X)
                # Each view gets a total variance of 1, so that they count alike in distances.
                spread = np.sqrt(projected.var(axis=0).sum()) or 1
                projections.append((columns, pca.then(np.eye(projected.shape[1]) / spread)))
                start = max((place.stop for place in places.values()), default=0)
                places[view.pools] = slice(start, start + projected.shape[1])
            views.append((places[view.pools], view.scale))
        return cls(projections, views)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([project(X[:, columns]) for columns, project in self.projections])
