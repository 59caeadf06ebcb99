"""From a frozen backbone and its classifier to a tuned backbone and a head for it."""

import shutil
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
from PIL import ImageOps

from firstsight.features.stream import cache_prefix
from firstsight.features.transformer.backbone import Backbone
from firstsight.fine_tuning.epochs import Trainer
from firstsight.fine_tuning.last_blocks import LastBlocks, split_weights, tuned_pools
from firstsight.fine_tuning.recipe import Recipe
from firstsight.fine_tuning.tokens import TokenStore
from firstsight.images.image_set import ImageSet
from firstsight.model.on_features.heads import LinearHead
from firstsight.record import Epoch
from firstsight.selection.candidates.trials import Judgement
from firstsight.selection.fit import Fit
from firstsight.selection.search import plain_linear_spec
from firstsight.selection.splits.folds import Fold
from firstsight.selection.task import Task
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.files import cache_folder
from firstsight.utils.parallel import parallel_map
from firstsight.utils.progress import announce
from firstsight.utils.statistics import standard_error
from firstsight.utils.text import duration

_VERSION = 3  # raised when the training changes, so that no old checkpoint is resumed
_MIRRORS_TRIED = 120


@dataclass(frozen=True)
class Tuned:
    backbone: Backbone
    head: LinearHead  # on all of its features, less their `mean`
    mean: np.ndarray
    recipe: Recipe
    epochs: list[Epoch]
    blocks: int
    mirrors: bool


def tune_backbone(
    backbone: Backbone, frozen: Fit, judged: Judgement, images: ImageSet, fold: Fold, device: str
) -> Tuned:
    """`frozen` was fitted on the fold's training rows, and `judged` on the others."""
    task, (pools, columns) = frozen.task, tuned_pools(backbone)
    recipe = Recipe.after(judged.answers, task.target.objective)
    seconds = backbone.seconds_per_image() * recipe.work(len(fold.train), backbone.patches, device)
    announce(
        f"Fine-tuning {backbone.sized_name} should take about {duration(seconds)}. If it is "
        "stopped, the same command goes on from the last epoch."
    )
    start_head, start_mean = _starting_head(frozen, backbone, columns, fold)
    store = TokenStore(
        cache_folder() / "tuning" / _key(task, backbone, images, fold), images, backbone
    )
    mirrors = _mirrors_do_no_harm(frozen, judged, images, fold.held_out)
    store.fill(np.union1d(fold.train, fold.held_out), is_mirrored=False)
    if mirrors:
        store.fill(fold.train, is_mirrored=True)
    with backbone.reading_weights() as (tensors, config):
        network = LastBlocks(
            backbone.network(tensors, config), pools, start_head, start_mean, device
        )
    trainer = Trainer(network, store, task, fold, recipe, mirrors, judged)
    weights, epochs = trainer.run(store.folder / "checkpoint.pt")
    shutil.rmtree(store.folder, ignore_errors=True)

    blocks, head = split_weights(weights)
    coef, mean = np.zeros((len(head.coef), backbone.width)), np.zeros(backbone.width, np.float32)
    coef[:, columns], mean[columns] = head.coef, start_mean
    head = replace(start_head, coef=coef, intercept=head.intercept)
    tuned = replace(backbone, tuning=blocks)
    return Tuned(tuned, head, mean, recipe, epochs, len(network.numbers), mirrors)


def _starting_head(
    frozen: Fit, backbone: Backbone, columns: slice, fold: Fold
) -> tuple[LinearHead, np.ndarray]:
    """A linear model on those of the backbone's columns, and their mean."""
    task, parts = frozen.task, frozen.task.extractor.parts
    start = sum(part.width for part in parts[: parts.index(backbone)])
    narrow = replace(task, X=task.X[:, start + columns.start : start + columns.stop])
    spec = plain_linear_spec(task)
    fit = Fit.of(narrow, fold.train, spec, frozen.calibration, task.target)
    assert isinstance(fit.head, LinearHead) and fit.transform.mean is not None
    return fit.head, fit.transform.mean


def _key(task: Task, backbone: Backbone, images: ImageSet, fold: Fold) -> str:
    """The same only for the same training."""
    rows = images.hashes.tolist(), task.truth.codes.tolist(), fold.train.tolist()
    return sha256(repr([_VERSION, cache_prefix(backbone), task.seed, rows]).encode()).hexdigest()[
        :24
    ]


def _mirrors_do_no_harm(frozen: Fit, judged: Judgement, images: ImageSet, rows: np.ndarray) -> bool:
    """Whether the frozen model does as well on the mirror images of rows that it never saw."""
    rows, task = rows[fixed_sample(len(rows), _MIRRORS_TRIED)], frozen.task

    def mirrored(row: int) -> np.ndarray:
        parts = task.extractor.parts
        return np.concatenate([part(ImageOps.mirror(images.picture(row, part))) for part in parts])

    def merits(X: np.ndarray) -> np.ndarray:
        outputs = judged.calibration(frozen.head.scores(frozen.transform(X)))
        return judged.target.merits(task.answers(judged.target, rows, outputs))

    task.extractor.prepare()
    losses = 1.0 * merits(task.X[rows]) - merits(np.stack(list(parallel_map(mirrored, rows))))
    return bool(losses.mean() <= min(0.05, 0.01 + standard_error(losses, task.groups[rows])))
