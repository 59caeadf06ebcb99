"""Linear classifiers, trained by mini-batch gradient descent. `np.random.seed` repeats a run."""

import warnings
from abc import ABC, abstractmethod

import numpy as np

from firstsight.course.losses import softmax_loss_vectorized, svm_loss_vectorized
from firstsight.course.shapes import as_labels, as_rows
from firstsight.errors import FirstsightError

_DIVERGED = 100  # times the first loss


def warn_if_diverged(history: list[float], learning_rate: float) -> None:
    """A warning and no error, so that a grid search goes on to its next setting."""
    if history and not history[-1] < _DIVERGED * max(1, history[0]):
        message = (
            f"Gradient descent diverged: the loss went from {history[0]:.3g} to "
            f"{history[-1]:.3g}. Lower the learning rate, now learning_rate={learning_rate:g}."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)


class LinearClassifier(ABC):
    def __init__(self) -> None:
        self.W: np.ndarray | None = None

    def train(
        self,
        X: np.ndarray,
        y: np.ndarray,
        learning_rate: float = 1e-3,
        reg: float = 1e-5,
        num_iters: int = 100,
        batch_size: int = 200,
        verbose: bool = False,
    ) -> list[float]:
        """Returns the loss at each step. A second call goes on from the same W."""
        X, y = as_rows(X), as_labels(y, X)
        if self.W is None:
            self.W = 0.001 * np.random.randn(X.shape[1], np.max(y) + 1)
        history = []
        for step in range(num_iters):
            batch = np.random.choice(len(X), batch_size)
            with np.errstate(over="ignore", invalid="ignore"):
                loss, dW = self.loss(X[batch], y[batch], reg)
                self.W -= learning_rate * dW
            history.append(loss)
            if verbose and step % 100 == 0:
                print(f"step {step} of {num_iters}: loss {loss:f}")
        warn_if_diverged(history, learning_rate)
        return history

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.argmax(as_rows(X) @ self._weights(), axis=1)

    @abstractmethod
    def loss(self, X: np.ndarray, y: np.ndarray, reg: float) -> tuple[float, np.ndarray]:
        """The objective on these rows, and its gradient in W."""

    def _weights(self) -> np.ndarray:
        if self.W is None:
            raise FirstsightError("There is no W yet. Call train first.")
        return self.W


class LinearSVM(LinearClassifier):
    def loss(self, X: np.ndarray, y: np.ndarray, reg: float) -> tuple[float, np.ndarray]:
        return svm_loss_vectorized(self._weights(), X, y, reg)


class Softmax(LinearClassifier):
    def loss(self, X: np.ndarray, y: np.ndarray, reg: float) -> tuple[float, np.ndarray]:
        return softmax_loss_vectorized(self._weights(), X, y, reg)
