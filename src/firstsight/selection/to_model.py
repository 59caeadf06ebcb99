"""A fit as a model that can be saved: with its extractor, and an index of its training images."""

import numpy as np

from firstsight.features.extractor import Extractor
from firstsight.images.image_set import ImageSet
from firstsight.model.heads import NeighborHead
from firstsight.model.model import Model
from firstsight.model.training_index import DECLINED_SHARE, Landmarks, TrainingIndex, relative_names
from firstsight.selection.fit import Fit
from firstsight.selection.task import TransformedFold
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.scratch import taken

_THRESHOLD_SAMPLE = 4000


def to_model(fit: Fit, images: ImageSet, extractor: Extractor) -> Model:
    task, rows = fit.task, fit.train_rows
    landmarks = _landmarks(fit, fit.transform(task.X, rows))
    hashes = np.frombuffer(bytes.fromhex("".join(images.hashes[rows])), np.uint8).reshape(-1, 16)
    prints = None if images.fingerprints is None else taken(images.fingerprints, rows)
    names, limit = relative_names(images.names[rows]), _unknown_threshold(fit)
    index = TrainingIndex(landmarks, names, task.labels[rows], hashes, prints, limit)
    parts = fit.transform, fit.head, fit.calibration, index
    return Model(task.classes, task.class_weights, extractor, task.X.shape[1], *parts)


def _landmarks(fit: Fit, rows: np.ndarray) -> Landmarks:
    is_knn = isinstance(head := fit.head, NeighborHead)
    return Landmarks(rows, head.metric) if is_knn else Landmarks.sketch(rows)  # type: ignore[union-attr]


def _unknown_threshold(fit: Fit) -> float | None:
    """The distance to the nearest training row that only 5% of held-out rows exceed."""
    distances = []
    for fold in (
        TransformedFold.fit(fit.task, f, fit.spec.scale, fit.spec.reduce) for f in fit.folds
    ):
        sample = fixed_sample(len(fold.held_out), _THRESHOLD_SAMPLE // len(fit.folds) + 1)
        distances += [*_landmarks(fit, fold.train).nearest(fold.held_out[sample], 1).distances]
    return (
        float(np.quantile(distances, 1 - DECLINED_SHARE, method="weibull")) if distances else None
    )
