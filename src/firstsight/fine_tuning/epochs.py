"""The loop that tunes the blocks, with a checkpoint after every epoch."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import islice
from math import ceil
from typing import Any

import numpy as np

from firstsight.fine_tuning.one_cycle import OneCycle
from firstsight.fine_tuning.recipe import Recipe
from firstsight.fine_tuning.tensors import our_thread_count, pytorch
from firstsight.fine_tuning.tokens import TokenSource
from firstsight.fine_tuning.tuned_network import TunedNetwork
from firstsight.record import Epoch
from firstsight.selection.task import Task
from firstsight.utils.arrays import batched, fixed_sample
from firstsight.utils.files import replacing
from firstsight.utils.parallel import parallel_map
from firstsight.utils.progress import tracked

_BATCH = 16
_IMAGES_IN_TURN, _IMAGES_FOR_EXCESS = 128, 100
TokensOf = Callable[[int], np.ndarray]  # a row's tokens


class Trainer:
    """It goes on from the checkpoint in the source's folder, if there is one."""

    def __init__(
        self,
        network: TunedNetwork,
        source: TokenSource,
        task: Task,
        recipe: Recipe,
        prior: np.ndarray,
    ) -> None:
        self.network, self._source, self._task, self._recipe = network, source, task, recipe
        self._cycle = OneCycle(network.parameter_groups(recipe.step), task, prior)
        self._checkpoint = source.folder / "checkpoint.pt"
        self.epochs: list[Epoch] = []
        self.held_out_scores: list[list[float]] = []
        with suppress(FileNotFoundError):
            self._resume()

    def train(self, rows: np.ndarray, numbers: range, held_out: np.ndarray | None = None) -> None:
        """One cycle, of those epochs that are not done yet. The first of all is number 1."""
        for number in range(max(numbers.start, len(self.epochs) + 1), numbers.stop):
            with our_thread_count():
                self.epochs.append(Epoch(number, self._epoch(rows, number, numbers)))
                if number == numbers[-1]:
                    self._measure_excess(rows[fixed_sample(len(rows), _IMAGES_FOR_EXCESS)])
                if number == numbers[-1] and held_out is not None:
                    peaks = self._peaks(self._source.whole, held_out, "Validating")
                    self.held_out_scores = self.network.head.logits(peaks).tolist()
            self._save()

    def _epoch(self, rows: np.ndarray, number: int, numbers: range) -> float:
        random, losses = np.random.default_rng([self._task.seed, number]), []
        batches = np.array_split(random.permutation(rows), ceil(len(rows) / _BATCH))
        before, steps = numbers.index(number) * len(batches), len(numbers) * len(batches)
        images = _in_turns(partial(self._drawn, number), np.concatenate(batches))
        for step, batch in enumerate(tracked(batches, f"Epoch {number}", len(batches))):
            tokens = list(islice(images, len(batch)))
            peaks = self.network.peaks(tokens, random, self._recipe.stochastic_depth)
            logits = self.network.head.logits(peaks, random)
            losses.append(self._cycle.step(logits, batch, before + step, steps))
        return float(np.mean(losses))

    def _drawn(self, epoch: int, row: int) -> np.ndarray:
        return self._source.drawn(row, np.random.default_rng([self._task.seed, epoch, row]))

    def _measure_excess(self, rows: np.ndarray) -> None:
        """The highest of all an image's patches is higher than that of the few that a step sees."""
        whole = self._peaks(self._source.whole, rows, "Adjusting to whole images")
        drawn = self._peaks(partial(self._drawn, 0), rows, "Adjusting to whole images")
        self.network.head.tensors["excess"] = (whole - drawn).mean(dim=0)

    def _peaks(self, tokens_of: TokensOf, rows: np.ndarray, activity: str) -> Any:
        torch, images = pytorch(), tracked(_in_turns(tokens_of, rows), activity, len(rows))
        with torch.no_grad():
            return torch.cat([self.network.peaks([tokens]) for tokens in images])

    def _save(self) -> None:
        saved = {
            "tensors": self.network.tensors,
            "optimiser": self._cycle.optimiser.state_dict(),
            "epochs": list(map(asdict, self.epochs)),
            "held_out_scores": self.held_out_scores,
        }
        with replacing(self._checkpoint) as draft:
            pytorch().save(saved, draft)

    def _resume(self) -> None:
        saved = pytorch().load(self._checkpoint, "cpu", weights_only=True)
        self._cycle.optimiser.load_state_dict(saved["optimiser"])
        self.epochs = [Epoch(**epoch) for epoch in saved["epochs"]]
        self.held_out_scores = saved["held_out_scores"]
        with pytorch().no_grad():
            for name, values in self.network.tensors.items():
                values.copy_(saved["tensors"][name])


def _in_turns(tokens_of: TokensOf, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Many are computed at once, so that our threads and PyTorch's seldom run together."""
    for some in batched(rows, _IMAGES_IN_TURN):
        yield from list(parallel_map(tokens_of, some))
