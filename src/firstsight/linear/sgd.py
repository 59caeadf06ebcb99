"""The lecture's mini-batch gradient descent."""

from dataclasses import dataclass

import numpy as np

from firstsight.errors import FirstsightError
from firstsight.linear.losses import Loss
from firstsight.linear.penalties import Penalty
from firstsight.linear.problem import Problem
from firstsight.utils.parallel import serial_blas

_DIVERGED = 100  # times the loss of a model that knows nothing


@dataclass(frozen=True)
class GradientDescent:
    loss: Loss
    penalty: Penalty
    learning_rate: float
    batch_size: int
    dropout: float
    random: np.random.RandomState

    def descend(self, problem: Problem, W: np.ndarray, steps: int) -> list[float]:
        """Moves W in place, through the rows in shuffled order. Returns each batch's objective."""
        history: list[float] = []
        with serial_blas():
            while len(history) < steps:
                order = self.random.permutation(len(problem.rows))
                for start in range(0, len(order), self.batch_size)[: steps - len(history)]:
                    batch = self._batch(problem, order[start : start + self.batch_size])
                    history.append(self._step(batch, W))
        return history

    def check(self, objective: float, class_count: int) -> None:
        if not objective < _DIVERGED * self.loss.at_zero(class_count):
            raise FirstsightError(
                f"Gradient descent diverged: the objective reached {objective:.3g} at "
                f"learning_rate={self.learning_rate:g}. Lower the learning rate, or use "
                'solver="auto", which needs none.'
            )

    def _batch(self, problem: Problem, picked: np.ndarray) -> Problem:
        X, rows = problem.X, problem.rows[picked]
        if self.dropout:
            kept = self.random.random_sample((len(rows), X.shape[1])) >= self.dropout
            X, rows = X[rows] * kept / (1 - self.dropout), np.arange(len(rows))
        # Scaled by the whole set's mean weight, so that the gradient is unbiased.
        weights = problem.weights[picked] * (len(problem.rows) / len(picked))
        labels = problem.labels[picked]
        return Problem(X, problem.centre, rows, labels, weights, problem.class_count)

    def _step(self, batch: Problem, W: np.ndarray) -> float:
        data = self.loss.run_pass(batch, W, False)
        objective = data.loss + self.penalty.value(W)
        self.check(objective / max(1, batch.weights.sum()), batch.class_count)
        self.penalty.descend(W, data.gradient, self.learning_rate)
        return objective


def safe_learning_rate(X: np.ndarray, reg: float) -> float:
    """The inverse of a bound on the objective's curvature."""
    sample = X[:: max(1, len(X) // 500)].astype(float)
    return float(1 / (np.vdot(sample, sample) / len(sample) + 1 + 2 * reg))
