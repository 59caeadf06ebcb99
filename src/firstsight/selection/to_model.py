"""A fit as a model that can be saved: with its extractor, and an index of its training images."""

from os.path import commonpath
from pathlib import PurePath

import numpy as np

from firstsight.images.fingerprint import fingerprints
from firstsight.labelled import LabelledImages
from firstsight.model.model import Model
from firstsight.model.training_index import Sketch, TrainingIndex
from firstsight.selection.fit import Fit
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import column_means, fixed_sample
from firstsight.utils.scratch import filled, taken

DECLINED_SHARE = 0.05
_SKETCH_WIDTH, _THRESHOLD_SAMPLE = 512, 4000


def to_model(fit: Fit, data: LabelledImages) -> Model:
    task, rows, sketch, images = fit.task, fit.train_rows, _sketch(fit), data.images
    index = TrainingIndex(
        sketch,
        _unknown_threshold(fit, sketch) if fit.folds else None,
        _relative_names(images.names[rows]),
        task.truth[rows],
        np.frombuffer(bytes.fromhex("".join(images.hashes[rows])), np.uint8).reshape(-1, 16),
        images.group_keys(data.labels.groups)[rows],
        None if images.miniatures is None else taken(fingerprints(images.miniatures), rows),
    )
    return Model(task.extractor, task.X.shape[1], fit.transform, fit.head, fit.target, index)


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
    threshold = np.quantile(found, 1 - DECLINED_SHARE, method="median_unbiased")
    # A new image passes the largest of n with chance 1/(n+1). Past it, the tail is exponential.
    count = len(np.unique(task.groups[rows]))
    if (too_likely := 1 / (count + 1) / (1.4 * DECLINED_SHARE)) > 1:
        threshold += np.log(too_likely) * (found.max() - np.median(found)) / np.log(count + 1)
    return float(threshold)


def _relative_names(names: np.ndarray) -> list[str]:
    """A model may be passed on, and should not tell where on a disk its images were."""
    paths, roots = list(map(PurePath, names)), dict[str, PurePath]()
    for anchor in {path.anchor for path in paths if path.is_absolute()}:  # each Windows drive
        roots[anchor] = PurePath(commonpath([p for p in paths if p.anchor == anchor])).parent
    return [
        path.relative_to(roots[path.anchor]).as_posix() if path.is_absolute() else name
        for name, path in zip(names, paths, strict=True)
    ]
