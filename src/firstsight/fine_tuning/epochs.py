"""The loop of training: AdamW on one cycle, with a checkpoint after every epoch."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.fine_tuning.last_blocks import LastBlocks, pytorch
from firstsight.fine_tuning.patch_sampling import draw
from firstsight.fine_tuning.recipe import Recipe
from firstsight.fine_tuning.tokens import TokenStore
from firstsight.record import Epoch
from firstsight.selection.candidates.trials import Judge, Judgement
from firstsight.selection.splits.folds import Fold
from firstsight.selection.task import Task
from firstsight.utils.files import replacing
from firstsight.utils.parallel import thread_count
from firstsight.utils.progress import tracked

BATCH = 16
_WARM_UP, _SMOOTHING = 0.15, 0.1
_FEWEST_WARMING_STEPS = 40  # a few full steps, before Adam knows the gradients, can undo a network
_PATIENCE = 3  # rises of the validation loss in a row. One or two are usual while steps are large.


def _one_cycle(step: float, steps: int) -> float:
    """The share of the largest rate: a line up, and a line down to nothing."""
    rising = step / max(_FEWEST_WARMING_STEPS, _WARM_UP * steps)
    return min(rising, (1 - step / steps) / (1 - _WARM_UP))


@dataclass
class Progress:
    epochs: list[dict[str, Any]] = field(default_factory=list)  # from 0, which is before any step
    best: dict[str, Any] = field(default_factory=dict)  # the weights of the lowest validation loss

    @property
    def _losses(self) -> list[float]:
        return [epoch["validation_loss"] for epoch in self.epochs]

    @property
    def is_at_best(self) -> bool:
        return bool(np.argmin(self._losses) == len(self.epochs) - 1)

    def is_hopeless(self, count: int, frozen_loss: float) -> bool:
        """If it keeps getting worse, or half way through has never matched the frozen model."""
        keeps_worsening = (np.diff(self._losses)[-_PATIENCE:] > 0).sum() == _PATIENCE
        is_half_done = len(self.epochs) - 1 >= max(2, count / 2)
        return bool(keeps_worsening or (is_half_done and min(self._losses[1:]) > frozen_loss))


@dataclass(frozen=True)
class Trainer:
    network: LastBlocks
    store: TokenStore
    task: Task
    fold: Fold
    recipe: Recipe
    mirrors: bool
    frozen: Judgement  # on the held-out rows

    def run(self, checkpoint: Path) -> tuple[dict[str, np.ndarray], list[Epoch]]:
        """The best weights, and each epoch's figures. It goes on from the checkpoint, if any."""
        torch, count = pytorch(), self.recipe.epochs(len(self.fold.train))
        optimiser = self.network.optimiser(self.recipe.step)
        progress = Progress()
        weights = self.network.weights
        rates = [group["lr"] for group in optimiser.param_groups]
        with suppress(FileNotFoundError), torch.no_grad():
            saved = torch.load(checkpoint, "cpu", weights_only=True)
            optimiser.load_state_dict(saved["optimiser"])
            progress = Progress(saved["epochs"], saved["best"])
            for name, weight in weights.items():
                weight.copy_(saved["weights"][name])
        with _threads(torch):
            while (epoch := len(progress.epochs)) <= count:
                if progress.is_hopeless(count, self.frozen.log_loss):
                    break
                loss = self._epoch(optimiser, rates, progress, count) if epoch else None
                progress.epochs.append({"epoch": epoch, "training_loss": loss} | self._validated())
                if progress.is_at_best:
                    progress.best = {name: w.detach().cpu().clone() for name, w in weights.items()}
                with replacing(checkpoint) as draft:
                    torch.save(
                        vars(progress) | {"weights": weights, "optimiser": optimiser.state_dict()},
                        draft,
                    )
        best = {name: weight.numpy() for name, weight in progress.best.items()}
        return best, [Epoch(**epoch) for epoch in progress.epochs]

    def _epoch(self, optimiser: Any, rates: list[float], progress: Progress, count: int) -> float:
        epoch = len(progress.epochs)
        objective = self.task.target.objective
        losses = []
        random = np.random.default_rng([self.task.seed, epoch])
        batches = np.array_split(
            random.permutation(self.fold.train), ceil(len(self.fold.train) / BATCH)
        )
        title = f"Epoch {epoch} of {count}, at {progress.epochs[-1]['validation_score']:.1%}"
        for step, rows in enumerate(tracked(batches, title, len(batches))):
            share = _one_cycle((epoch - 1) * len(batches) + step + 0.5, count * len(batches))
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * share
            batch = self._batch(rows, random)
            logits = self.network.logits(*batch, random, self.recipe.stochastic_depth)
            values = logits.detach().cpu().numpy().astype(float)
            loss, gradient = objective.loss(values, self.task.truth[rows], _SMOOTHING)
            logits.backward(logits.new_tensor(gradient))
            optimiser.step()
            optimiser.zero_grad()  # which frees their memory for the next forward pass
            losses.append(loss)
        return float(np.mean(losses))

    def _batch(
        self, rows: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        tokens = []
        shares = []
        count = self.recipe.patches_seen(self.store.backbone.patches)
        for row in rows:
            own = self.store.read(row, self.mirrors and random.random() < 0.5)
            others = len(own.values) - len(own.rarities)  # a class token is always kept
            places, weights = draw(own.rarities, count, random)
            kept = np.append(np.arange(others), others + places)
            tokens.append(own.values[kept])
            shares.append(self.network.shares(own)[:, kept] * np.append(np.ones(others), weights))
        return np.stack(tokens), np.stack(shares)

    def _validated(self) -> dict[str, float]:
        """Of what would be saved: the calibrated network, or its average with the frozen model."""
        rows, scores = self.fold.held_out, []
        with pytorch().no_grad():
            for own in (self.store.read(row, False) for row in rows):
                shares = self.network.shares(own)
                scores += self.network.logits(own.values[None], shares[None]).tolist()
        judge = Judge(self.task, [self.fold])
        alone = judge.judge(np.array(scores))
        average = judge.judge((alone.answers.outputs + self.frozen.answers.outputs) / 2)
        best = min(alone, average, key=lambda one: one.log_loss)
        return {"validation_loss": best.log_loss, "validation_score": best.accuracy}


@contextmanager
def _threads(torch: Any) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(thread_count())
    try:
        yield
    finally:
        torch.set_num_threads(before)
