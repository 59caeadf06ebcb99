"""The loop that tunes the blocks, with a checkpoint after every epoch."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import chain, islice
from math import ceil

import numpy as np

from firstsight.fine_tuning.one_cycle import OneCycle
from firstsight.fine_tuning.recipe import Recipe
from firstsight.fine_tuning.tensors import our_thread_count, pytorch
from firstsight.fine_tuning.tokens import Tokens, TokenSource
from firstsight.fine_tuning.tuned_network import TunedNetwork
from firstsight.record import Epoch
from firstsight.selection.candidates.trials import Judge
from firstsight.selection.task import Task
from firstsight.utils.arrays import batched
from firstsight.utils.files import replacing
from firstsight.utils.parallel import parallel_map
from firstsight.utils.progress import tracked

_BATCH = 16
_BATCHES_AT_ONCE = 8  # so that our threads and PyTorch's take long turns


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
        self._prior = prior
        self._cycle = OneCycle(network.parameter_groups(recipe.step), task, prior)
        self._checkpoint = source.folder / "checkpoint.pt"
        self.epochs: list[Epoch] = []
        self.held_out_scores: list[list[float]] = []  # after the last epoch that was judged
        with suppress(FileNotFoundError):
            self._resume()

    def train(self, rows: np.ndarray, numbers: range, judge: Judge | None) -> None:
        """One cycle, of those epochs that are not done yet. The first of all is number 1."""
        for number in range(max(numbers.start, len(self.epochs) + 1), numbers.stop):
            with our_thread_count():
                loss = self._epoch(rows, number, numbers)
                validated = self._validated(judge) if judge else (None, None)
            self.epochs.append(Epoch(number, loss, *validated))
            self._save()

    def _epoch(self, rows: np.ndarray, number: int, numbers: range) -> float:
        random, losses = np.random.default_rng([self._task.seed, number]), []
        batches = np.array_split(random.permutation(rows), ceil(len(rows) / _BATCH))
        before, steps = numbers.index(number) * len(batches), len(numbers) * len(batches)
        inputs = tracked(self._inputs(batches, number), f"Epoch {number}", len(batches))
        for step, images in enumerate(inputs):
            logits = self.network.logits(images, random, self._recipe.stochastic_depth)
            losses.append(self._cycle.step(logits, batches[step], before + step, steps))
        return float(np.mean(losses))

    def _inputs(self, batches: list[np.ndarray], epoch: int) -> Iterator[list[Tokens]]:
        def drawn(row: int) -> Tokens:
            return self._source.drawn(row, np.random.default_rng([self._task.seed, epoch, row]))

        for some in batched(batches, _BATCHES_AT_ONCE):
            ready = iter(list(parallel_map(drawn, chain(*some))))
            yield from (list(islice(ready, len(rows))) for rows in some)

    def _validated(self, judge: Judge) -> tuple[float, float]:
        """The loss after calibration, and the mean merit."""
        rows, scores = tracked(judge.rows, "Validating", len(judge.rows)), []
        with pytorch().no_grad():
            for some in batched(rows, _BATCHES_AT_ONCE * _BATCH):
                for own in list(parallel_map(self._source.whole, some)):
                    scores += self.network.logits([own]).tolist()
        self.held_out_scores, judged = scores, judge.judge(np.array(scores), self._prior)
        return judged.log_loss, judged.accuracy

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
