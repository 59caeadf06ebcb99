"""`embed` as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from firstsight.commands.embedding import embed_with, extractor_for
from firstsight.data.arrays.in_memory import as_images
from firstsight.data.dataset import Items


class ImageFeatures(TransformerMixin, BaseEstimator):
    """From paths, PIL images or arrays to rows of features, as `firstsight.embed`.

    It learns nothing from the images, but for the size at which small ones are used. Features are
    cached, so cross-validation computes each image's only once.
    """

    def __init__(
        self, features: str | None = None, *, size: int | None = None, device: str = "cpu"
    ) -> None:
        self.features = features
        self.size = size
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        self.extractor_ = extractor_for(as_images(X), self.features, self.size, self.device)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self._embed(as_images(X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        width = self._embed([np.zeros((32, 32, 3), np.uint8)]).shape[1]
        return np.array([f"imagefeatures{column}" for column in range(width)], object)

    def _embed(self, items: Items) -> np.ndarray:
        if not (extractor := getattr(self, "extractor_", None)):
            extractor = extractor_for(items, self.features, self.size, self.device)
        return embed_with(extractor, items)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags
