"""A fit as a model that can be saved: with its extractor, and an index of its training images."""

import numpy as np

from firstsight.findings import warn
from firstsight.images.fingerprint import fingerprints
from firstsight.labelled import LabelledImages
from firstsight.model.model import HOLDS_PICTURES, Model
from firstsight.model.training_index import (
    DECLINED_SHARE,
    Examples,
    Sketch,
    TrainingIndex,
    unusual_beyond,
)
from firstsight.selection.fit import Fit
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import column_means, fixed_sample
from firstsight.utils.scratch import filled

_SKETCH_WIDTH, _THRESHOLD_SAMPLE = 512, 4000


def to_model(fit: Fit, data: LabelledImages) -> Model:
    task, sketch = fit.task, _sketch(fit)
    beyond = _unknown_threshold(fit, sketch) if fit.folds else None
    index = training_index(data, fit.train_rows, task.truth[fit.train_rows], sketch, beyond)
    model = Model(task.extractor, task.X.shape[1], fit.transform, fit.head, fit.target, index)
    if model.holds_pictures:
        warn("holds-pictures", HOLDS_PICTURES, "To share it, train with --classifier softmax.")
    return model.shareable()


def training_index(
    data: LabelledImages, rows: np.ndarray, labels: np.ndarray, sketch: Sketch, beyond: float | None
) -> TrainingIndex:
    images = data.images
    return TrainingIndex(
        sketch,
        beyond,
        labels,
        hashes=np.frombuffer(bytes.fromhex("".join(images.hashes[rows])), "B").reshape(-1, 16),
        groups=images.own_group_keys(data.labels.groups)[rows],
        fingerprints=None if images.miniatures is None else fingerprints(images.miniatures)[rows],
        examples=Examples(images.names[rows].tolist(), sketch),
        related=images.related,
        grouped_by=list(data.grouped_by),
    )


def _sketch(fit: Fit) -> Sketch:
    """In float16. Many wide rows are projected at random, which keeps their distances."""
    X, rows, width = fit.task.X, fit.train_rows, fit.task.X.shape[1]
    extractor = fit.task.extractor
    mean = None if extractor.is_backbone else column_means(X, rows)
    # Columns that the model standardises may be in different units.
    gains = np.ones(width, np.float32) if fit.transform.gains is None else fit.transform.gains
    signs = None
    if min(width, len(rows)) > _SKETCH_WIDTH:
        shape = width, _SKETCH_WIDTH // (2 if len(rows) > 4096 else 1)
        signs = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), shape)
    sample = Affine(mean, gains, signs)(X, rows[fixed_sample(len(rows), 256)])
    size = np.sqrt(np.square(sample, dtype=float).mean()) or 1.0
    transform = Affine(mean, (gains / size).astype(np.float32), signs)

    def block(part: slice) -> np.ndarray:
        return transform(X, rows[part]).clip(-6e4, 6e4)

    placed = filled((len(rows), transform.width_for(width)), np.float16, block, width)
    return Sketch(transform, placed, "cosine" if extractor.is_backbone else "l2")


def _unknown_threshold(fit: Fit, sketch: Sketch) -> float:
    """The 95th percentile of held-out rows' distances to the nearest unrelated training row."""
    task = fit.task
    rows = np.concatenate([fold.held_out for fold in fit.folds])
    rows = rows[fixed_sample(len(rows), _THRESHOLD_SAMPLE)]
    is_train = np.isin(rows, np.concatenate([fit.train_rows, *(fold.train for fold in fit.folds)]))
    groups = task.groups[fit.train_rows], np.where(is_train, task.groups[rows], -1)
    found = sketch.index.search(sketch.transform(task.X, rows), 1, *groups).distances[:, 0]
    return unusual_beyond(found, len(np.unique(task.groups[rows])), DECLINED_SHARE)
