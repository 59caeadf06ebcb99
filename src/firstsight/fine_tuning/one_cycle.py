"""AdamW, at rates that go up along one line, and down to nothing along another."""

from typing import Any

import numpy as np

from firstsight.fine_tuning.tensors import as_array, pytorch
from firstsight.selection.task import Task

_WARM_UP, _SMOOTHING = 0.15, 0.1
_FEWEST_WARMING_STEPS = 20  # a few full steps, before Adam knows the gradients, can undo a network


class OneCycle:
    """The logits leave out the `prior`. Calibration sharpens them, and would exaggerate it."""

    def __init__(
        self, parameter_groups: list[dict[str, Any]], task: Task, prior: np.ndarray
    ) -> None:
        self._prior = prior
        self._rates, self._task = [group["lr"] for group in parameter_groups], task
        self.optimiser = pytorch().optim.AdamW(parameter_groups, fused=True)

    def step(self, logits: Any, rows: np.ndarray, done: int, steps: int) -> float:
        """Learns from those rows' labels, and returns their loss."""
        objective, truth = self._task.target.objective, self._task.truth[rows]
        loss, gradient = objective.loss(as_array(logits) + self._prior, truth, _SMOOTHING)
        logits.backward(logits.new_tensor(gradient))
        rising = (done + 0.5) / max(_FEWEST_WARMING_STEPS, _WARM_UP * steps)
        share = min(rising, (1 - (done + 0.5) / steps) / (1 - _WARM_UP))
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * share
        self.optimiser.step()
        self.optimiser.zero_grad()  # which frees their memory for the next forward pass
        return loss
