"""From a frozen backbone to a tuned one: a trial on most images, then a refit on all."""

import shutil
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from firstsight.features.stream import cache_prefix
from firstsight.features.transformer.backbone import Backbone
from firstsight.fine_tuning.epochs import Trainer
from firstsight.fine_tuning.flips import harmless_axes
from firstsight.fine_tuning.recipe import Recipe, weakness_of
from firstsight.fine_tuning.starting_head import starting_head
from firstsight.fine_tuning.tokens import TokenSource
from firstsight.fine_tuning.tuned_network import TunedNetwork
from firstsight.images.image_set import ImageSet
from firstsight.model.on_features.heads import LinearHead
from firstsight.selection.candidates.trials import Judgement
from firstsight.selection.fit import Fit
from firstsight.selection.splits.folds import Fold
from firstsight.selection.task import Task
from firstsight.utils.files import cache_folder
from firstsight.utils.progress import announce
from firstsight.utils.text import duration

_VERSION = 4  # raised when the training changes, so that no old checkpoint is resumed


@dataclass(frozen=True)
class Tuned:
    backbone: Backbone
    head: LinearHead  # on its features


class Tuner:
    """`frozen` was fitted on the fold's training rows, and `judged` on the others."""

    def __init__(
        self,
        backbone: Backbone,
        frozen: Fit,
        judged: Judgement,
        images: ImageSet,
        fold: Fold,
        device: str,
    ) -> None:
        task, count = frozen.task, len(fold.train) + len(fold.held_out)
        self._backbone, self._fold = backbone, fold
        weakness = weakness_of(judged.answers, task.target.objective)
        self.recipe = recipe = Recipe.after(weakness)
        self._trial_epochs, self._refit_epochs = recipe.epochs(count)
        seconds = backbone.seconds_per_image() * recipe.work(count, backbone.patches, device)
        announce(
            f"Fine-tuning {backbone.sized_name} should take about {duration(seconds)}. If it is "
            "stopped, the same command goes on from the last epoch."
        )
        self.prior = task.target.objective.log_prior(task.truth[fold.train])
        self.flip_axes = harmless_axes(frozen, judged, weakness, images)
        self._folder = cache_folder() / "tuning" / _key(task, backbone, images, fold)
        self._folder.mkdir(parents=True, exist_ok=True)
        seen = recipe.patches_seen(backbone.patches)
        source = TokenSource(self._folder, images, backbone, self.flip_axes, seen)
        with backbone.reading_weights() as read:
            published = backbone.network(*read)
            epsilon = published.shape.epsilon
            head = starting_head(source, task, fold.train, self.prior, epsilon, device)
            network = TunedNetwork(published, head, device)
        self.trainer = Trainer(network, source, task, recipe, self.prior)

    def trial(self) -> np.ndarray:
        """The scores of the fold's held-out rows."""
        self.trainer.train(self._fold.train, self._trial_epochs, self._fold.held_out)
        return np.array(self.trainer.held_out_scores)

    def refit(self, rows: np.ndarray) -> Tuned:
        """It goes on from the trial."""
        self.trainer.train(rows, self._refit_epochs)
        blocks, head = self.trainer.network.folded()
        backbone = replace(self._backbone, tuning=blocks)
        coef = np.pad(head.coef, [(0, 0), (backbone.width - head.coef.shape[1], 0)])
        return Tuned(backbone, replace(head, coef=coef))

    def discard_checkpoint(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _key(task: Task, backbone: Backbone, images: ImageSet, fold: Fold) -> str:
    """The same only for the same training."""
    rows = images.hashes.tolist(), task.truth.codes.tolist(), fold.train.tolist()
    features = [cache_prefix(part) for part in (backbone, *task.extractor.parts)]
    return sha256(repr([_VERSION, features, task.seed, rows]).encode()).hexdigest()[:24]
