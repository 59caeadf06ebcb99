"""The loop of training: AdamW on one cycle, with a checkpoint after every epoch.

Each step sees a random half of an image's patches, which halves its cost and regularises as dropout
does. Validation sees them all.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.fine_tuning.last_blocks import LastBlocks, pytorch
from firstsight.fine_tuning.tokens import TokenStore
from firstsight.selection.splits import Fold
from firstsight.selection.task import Task
from firstsight.utils.files import replacing
from firstsight.utils.parallel import thread_count
from firstsight.utils.progress import tracked

BATCH, PATCHES_SEEN = 16, 0.5
_IMAGES_SEEN, _FEWEST_EPOCHS, _MOST_EPOCHS = 5000, 3, 8
_WARM_UP, _SMOOTHING = 0.15, 0.1
_PATIENCE = 3  # epochs with no lower validation loss


def epoch_count(images: int) -> int:
    return int(np.clip(round(_IMAGES_SEEN / images), _FEWEST_EPOCHS, _MOST_EPOCHS))


@dataclass
class Progress:
    epochs: list[dict[str, Any]] = field(default_factory=list)  # from 0, which is before any step
    best: dict[str, Any] = field(default_factory=dict)  # the weights of the lowest validation loss

    @property
    def since_best(self) -> int:
        return len(self.epochs) - 1 - int(np.argmin([e["validation_loss"] for e in self.epochs]))


@dataclass(frozen=True)
class Trainer:
    network: LastBlocks
    store: TokenStore
    task: Task
    fold: Fold
    mirrors: bool

    def run(self, checkpoint: Path) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        """The best weights, and each epoch's figures. It goes on from the checkpoint, if any."""
        torch, count = pytorch(), epoch_count(len(self.fold.train))
        optimiser = self.network.optimiser()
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
            while (epoch := len(progress.epochs)) <= count and (
                not epoch or progress.since_best < _PATIENCE
            ):
                loss = self._epoch(optimiser, rates, progress, count) if epoch else None
                progress.epochs.append({"epoch": epoch, "training_loss": loss} | self._validated())
                if not progress.since_best:
                    progress.best = {name: w.detach().cpu().clone() for name, w in weights.items()}
                with replacing(checkpoint) as draft:
                    torch.save(
                        vars(progress) | {"weights": weights, "optimiser": optimiser.state_dict()},
                        draft,
                    )
        return {name: weight.numpy() for name, weight in progress.best.items()}, progress.epochs

    def _epoch(self, optimiser: Any, rates: list[float], progress: Progress, count: int) -> float:
        epoch = len(progress.epochs)
        target = self.task.target.for_logits()
        losses = []
        random = np.random.default_rng([self.task.seed, epoch])
        batches = np.array_split(
            random.permutation(self.fold.train), ceil(len(self.fold.train) / BATCH)
        )
        title = f"Epoch {epoch} of {count}, at {progress.epochs[-1]['validation_score']:.1%}"
        for step, rows in enumerate(tracked(batches, title, len(batches))):
            done = (epoch - 1 + (step + 0.5) / len(batches)) / count
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            logits = self.network.logits(*self._batch(rows, random), random)
            values = logits.detach().cpu().numpy().astype(float)
            loss, gradient = target.log_loss(values, self.task.truth[rows])
            to_even = (target.probabilities(values) - target.probabilities(0 * values)) / len(rows)
            optimiser.zero_grad()
            logits.backward(logits.new_tensor((1 - _SMOOTHING) * gradient + _SMOOTHING * to_even))
            optimiser.step()
            losses.append(loss)
        return float(np.mean(losses))

    def _batch(
        self, rows: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        tokens = []
        shares = []
        count = max(2, round(PATCHES_SEEN * self.store.backbone.patches))
        for row in rows:
            own, grid = self.store.read(row, self.mirrors and random.random() < 0.5)
            others = len(own) - grid[0] * grid[1]  # a class token is always kept
            kept = np.append(
                np.arange(others), np.resize(others + random.permutation(len(own) - others), count)
            )
            tokens.append(own[kept])
            shares.append(self.network.shares(len(own), grid)[:, kept])
        return np.stack(tokens), np.stack(shares)

    def _validated(self) -> dict[str, float]:
        """The loss is after calibration, as the saved model's will be."""
        rows, scores = self.fold.held_out, []
        with pytorch().no_grad():
            for tokens, grid in (self.store.read(row, False) for row in rows):
                shares = self.network.shares(len(tokens), grid)
                scores.append(
                    self.network.logits(tokens[None], shares[None], None)[0].cpu().numpy()
                )
        logits, truth = np.array(scores, float), self.task.truth[rows]
        target, loss = self.task.target.calibrated(logits, truth)
        score = np.average(
            target.scored(rows, logits, truth).right, weights=target.row_weights(truth)
        )
        return {"validation_loss": loss, "validation_score": float(score)}


@contextmanager
def _threads(torch: Any) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(thread_count())
    try:
        yield
    finally:
        torch.set_num_threads(before)
