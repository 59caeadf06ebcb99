"""A fitted head as a model that can be saved, with what it remembers of its training images."""

import numpy as np

from firstsight.findings import warn
from firstsight.labelled import LabelledImages
from firstsight.model.model import HOLDS_PICTURES
from firstsight.model.on_features.familiarity import UNFAMILIAR_SHARE, Familiarity, Sketch
from firstsight.model.on_features.feature_model import FeatureModel
from firstsight.model.on_features.heads import Head
from firstsight.model.training_images import TrainingImages
from firstsight.selection.splits.folds import Fold
from firstsight.selection.task import Task
from firstsight.targets.calibration import Calibration
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import column_means, fixed_sample
from firstsight.utils.scratch import filled
from firstsight.utils.statistics import upper_limit

_SKETCH_WIDTH, _LIMIT_SAMPLE = 512, 4000


def to_model(
    task: Task,
    rows: np.ndarray,
    transform: Affine,
    head: Head,
    calibration: Calibration,
    folds: list[Fold],
    data: LabelledImages,
) -> FeatureModel:
    """`rows` are those that it was fitted on."""
    sketch = _sketch(task, rows, transform)
    images = TrainingImages.of(data.images, data.labels.groups, data.grouped_by, rows)
    familiarity = Familiarity(sketch, _limit(task, rows, folds, sketch) if folds else None)
    if not task.extractor.is_backbone:
        familiarity = familiarity.with_centres(images.groups)
    model = FeatureModel(
        extractor=task.extractor,
        target=task.target,
        training_images=images,
        feature_count=task.X.shape[1],
        transform=transform,
        head=head,
        calibration=calibration,
        truth=task.truth[rows],
        familiarity=familiarity,
        examples=sketch,
    )
    if model.holds_pictures:
        warn("holds-pictures", HOLDS_PICTURES, "To share it, train with --classifier softmax.")
    return model


def _sketch(task: Task, rows: np.ndarray, own_transform: Affine) -> Sketch:
    """In float16. Many wide rows are projected at random, which keeps their distances."""
    X, width, is_backbone = task.X, task.X.shape[1], task.extractor.is_backbone
    mean = None if is_backbone else column_means(X, rows)
    # Columns that the model standardises may be in different units.
    gains = np.ones(width, np.float32) if own_transform.gains is None else own_transform.gains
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
    return Sketch(transform, placed, "cosine" if is_backbone else "l2")


def _limit(task: Task, train_rows: np.ndarray, folds: list[Fold], sketch: Sketch) -> float:
    """The 95th percentile of held-out rows' distances to the nearest unrelated training row."""
    rows = np.concatenate([fold.held_out for fold in folds])
    rows = rows[fixed_sample(len(rows), _LIMIT_SAMPLE)]
    groups = task.groups[train_rows], task.groups[rows]
    found = sketch.index.search(sketch.transform(task.X, rows), 1, *groups).distances[:, 0]
    return upper_limit(found, len(np.unique(task.groups[rows])), UNFAMILIAR_SHARE)
