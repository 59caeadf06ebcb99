"""Least squares on a number, its square root and its logarithm, all in one fit.

Counts and prices vary more where they are larger, and a root or a logarithm evens that out. Which
of the three is best is left to held-out rows, as a ridge fits them all for the cost of one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from firstsight.targets.answers import Truth
from firstsight.targets.calibration import Calibration
from firstsight.targets.objectives import Objective, ridge_discriminants, subtract_effects
from firstsight.utils.container import Contents
from firstsight.utils.onnx_graph import Graph

FORMS = ("value", "square root", "logarithm")


@dataclass(frozen=True)
class Squares(Objective):
    """With u = (value - origin) / unit, the outputs are u, sqrt(u) and log(u + 0.05), rescaled."""

    solver_losses: ClassVar = {}
    has_order: ClassVar = True
    _LOG_SHIFT: ClassVar = 0.05  # so that a count of 0 has a logarithm

    lowest: float  # values are clipped to these two, in the fit and in the answers
    highest: float
    low_quartile: float
    median: float
    high_quartile: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """A value far beyond all the others, as a typing slip is, does not widen the range."""
        low, *quartiles, high = np.quantile(values, [0.02, 0.25, 0.5, 0.75, 0.98], method="nearest")
        reach = high - low if high > low else np.inf
        inside = values[(low - 2 * reach <= values) & (values <= high + 2 * reach)]
        return cls(len(FORMS), float(inside.min()), float(inside.max()), *map(float, quartiles))

    def outputs_for(self, values: np.ndarray) -> np.ndarray:
        centre, spread = self._rescaling
        return (self._forms(np.clip(values, self.lowest, self.highest)) - centre) / spread

    def values_from(self, outputs: np.ndarray, form: int) -> np.ndarray:
        centre, spread = self._rescaling
        ends = self.outputs_for(np.array([self.lowest, self.highest]))[:, form]
        z = np.clip(outputs[..., form], *ends) * spread[form] + centre[form]
        u = [z, np.square(z), np.exp(np.minimum(z, 80)) - self._LOG_SHIFT][form]
        return np.clip(self._origin + self._unit * u, self.lowest, self.highest)

    def onnx_values(self, graph: Graph, outputs: str, form: int) -> str:
        op, (centre, spread) = graph.op, self._rescaling
        ends = self.outputs_for(np.array([self.lowest, self.highest]))[:, form]
        z = op("Clip", op("Gather", outputs, form, axis=1), *ends)
        z = op("Add", op("Mul", z, spread[form]), centre[form])
        u = [z, op("Mul", z, z), op("Sub", op("Exp", z), self._LOG_SHIFT)][form]
        return op("Add", op("Mul", u, self._unit), self._origin)

    def loss(
        self, outputs: np.ndarray, truth: Truth, smoothing: float = 0
    ) -> tuple[float, np.ndarray]:
        errors = (outputs - self.outputs_for(truth.values)) * truth.is_known[:, None]
        return float(np.square(errors).mean()), 2 * errors / errors.size

    def calibrate(
        self, scores: np.ndarray, truth: Truth, offsets: np.ndarray | None = None
    ) -> tuple[Calibration, float]:
        """A straight line for each output. With few rows its slope stays near 1."""
        x, y = scores[truth.is_known], self.outputs_for(truth.values[truth.is_known])
        centred = x - x.mean(axis=0)
        slopes = ((centred * y).sum(axis=0) + 1) / (np.square(centred).sum(axis=0) + 1)
        slopes = slopes.clip(1e-3)
        calibration = Calibration(slopes, (y - slopes * x).mean(axis=0))
        return calibration, self.loss(calibration(scores), truth)[0]

    def vote(self, weights: np.ndarray, neighbours: Truth) -> np.ndarray:
        """The weighted mean of the neighbours."""
        shares = weights / weights.sum(axis=1, keepdims=True)
        return np.einsum("nk,nkf->nf", shares, self.outputs_for(neighbours.values))

    def onnx_vote(self, graph: Graph, weights: str, truth: Truth, nearest: str) -> str:
        return graph.op("MatMul", weights, graph.op("Gather", self.ridge_targets(truth), nearest))

    def subtract_label_effects(self, rows: np.ndarray, truth: Truth) -> np.ndarray:
        """The three forms are nearly the same, so the middle one stands for them."""
        return subtract_effects(rows, self._centred(truth)[:, 1:2])

    def discriminants(self, rows: np.ndarray, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
        return ridge_discriminants(rows, self._centred(truth))

    def ridge_targets(self, truth: Truth) -> np.ndarray:
        return self.outputs_for(truth.values)

    def is_positive(self, truth: Truth, output: int) -> Truth:
        is_high = (truth.values >= self.median) & (truth.values > self.lowest)
        return Truth(is_high, truth.is_known)

    def restored_truth(self, file: Contents, name: str, count: int) -> Truth:
        return Truth.from_codes(file.array(name, ("float64",), count))

    @property
    def _origin(self) -> float:
        return min(0.0, self.lowest)

    @property
    def _unit(self) -> float:
        return self.median - self._origin or self.highest - self._origin or 1.0

    def _forms(self, values: np.ndarray) -> np.ndarray:
        u = (values - self._origin) / self._unit
        return np.stack([u, np.sqrt(u), np.log(u + self._LOG_SHIFT)], axis=-1)

    @cached_property
    def _rescaling(self) -> tuple[np.ndarray, np.ndarray]:
        """Roughly each form's mean and standard deviation, so that all three count alike."""
        quartiles = [self.low_quartile, self.median, self.high_quartile]
        forms = self._forms(np.array([self.lowest, *quartiles, self.highest]))
        shares = np.array([0.03, 0.35, 0.24, 0.35, 0.03])
        centre = shares @ forms
        return centre, np.sqrt(shares @ np.square(forms - centre)) + 1e-12

    def _centred(self, truth: Truth) -> np.ndarray:
        outputs = self.outputs_for(truth.values)
        return (outputs - outputs.mean(axis=0)).astype(np.float32)
