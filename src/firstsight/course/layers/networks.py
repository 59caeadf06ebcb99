"""Two small networks with the softmax loss, in float32. `np.random.seed` repeats a run.

The objective is  mean of L_i + reg * sum of W²,  over the matrices W1, W2 and so on.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import softmax

from firstsight.course.classifiers import warn_if_diverged
from firstsight.course.layers.basic import (
    Settings,
    affine_backward,
    affine_forward,
    relu_backward,
    relu_forward,
    softmax_loss,
)
from firstsight.course.layers.batchnorm import batchnorm_backward, batchnorm_forward
from firstsight.course.layers.dropout import (
    dropout_backward,
    dropout_forward,
    stochastic_depth_backward,
    stochastic_depth_forward,
)
from firstsight.course.layers.pooling import (
    fractional_max_pool_backward,
    fractional_max_pool_forward,
)
from firstsight.course.penalties import l2_penalty
from firstsight.course.shapes import as_labels
from firstsight.errors import FirstsightError

Parameters = dict[str, np.ndarray]

_MOMENTUM = 0.9
_TEST_OFFSETS = (1 / 8, 3 / 8, 5 / 8, 7 / 8)


class Network(ABC):
    input_shape: tuple[int, ...]
    params: Parameters

    @abstractmethod
    def forward(self, X: np.ndarray, mode: str) -> tuple[np.ndarray, dict]:
        """The scores, and each layer's cache."""

    @abstractmethod
    def backward(self, dscores: np.ndarray, caches: dict) -> Parameters:
        """The gradient in each parameter."""

    def loss(self, X: np.ndarray, y: np.ndarray, reg: float = 0.0) -> tuple[float, Parameters]:
        scores, caches = self.forward(self._as_input(X), "train")
        loss, dscores = softmax_loss(scores, y)
        grads = self.backward(dscores, caches)
        for name, value in self.params.items():
            if name.startswith("W"):
                R, dR = l2_penalty(value)
                loss += reg * R
                grads[name] += reg * dR
        return loss, grads

    def train(
        self,
        X: np.ndarray,
        y: np.ndarray,
        learning_rate: float = 5e-3,
        reg: float = 0.0,
        num_iters: int = 100,
        batch_size: int = 200,
    ) -> list[float]:
        """Gradient descent with momentum. Returns the loss at each step.

        The learning rate falls to 0 in a line, so that the last batches' noise does not decide.
        """
        X, y = self._as_input(X), as_labels(y, X)
        velocity = {name: np.zeros_like(value) for name, value in self.params.items()}
        history = []
        for step in range(num_iters):
            batch = np.random.choice(len(X), batch_size)
            with np.errstate(over="ignore", invalid="ignore"):
                loss, grads = self.loss(X[batch], y[batch], reg)
                for name, grad in grads.items():
                    velocity[name] = _MOMENTUM * velocity[name] + grad
                    self.params[name] -= learning_rate * (1 - step / num_iters) * velocity[name]
            history.append(loss)
        warn_if_diverged(history, learning_rate)
        return history

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return softmax(self.forward(self._as_input(X), "test")[0], axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)

    def _as_input(self, X: np.ndarray) -> np.ndarray:
        if np.shape(X)[1:] != self.input_shape:
            sizes = ", ".join(map(str, self.input_shape))
            raise FirstsightError(f"X must be (N, {sizes}), not {np.shape(X)}.")
        return np.asarray(X, self.params["W1"].dtype)


class TwoLayerNet(Network):
    """One hidden layer: scores = max(0, X W1 + b1) W2 + b2."""

    def __init__(self, input_dim: int, hidden_dim: int, num_classes: int) -> None:
        self.input_shape = (input_dim,)
        self.params = _affine(1, input_dim, hidden_dim) | _affine(2, hidden_dim, num_classes)

    def forward(self, X: np.ndarray, mode: str) -> tuple[np.ndarray, dict]:
        params, caches = self.params, dict[str, object]()
        x, caches["hidden"] = affine_forward(X, params["W1"], params["b1"])
        x, caches["relu"] = relu_forward(x)
        scores, caches["scores"] = affine_forward(x, params["W2"], params["b2"])
        return scores, caches

    def backward(self, dscores: np.ndarray, caches: dict) -> Parameters:
        grads = {}
        dx, grads["W2"], grads["b2"] = affine_backward(dscores, caches["scores"])
        dx = relu_backward(dx, caches["relu"])
        _, grads["W1"], grads["b1"] = affine_backward(dx, caches["hidden"])
        return grads


class ResidualNet(Network):
    """The least that all four regularisers need: a hidden layer, with a grid and a shortcut.

        x = relu(batchnorm(patches W1 + b1))     the same weights for each patch: a convolution
        x = x + relu(x W2 + b2)                  stochastic depth drops the second term
        scores = dropout(pool(x)) W3 + b3        pooling shrinks the grid by √2

    X is (N, height, width, channels). Each regulariser is off unless asked for: without
    `fractional_pooling` the windows never move, so the network's size is always the same.
    """

    def __init__(
        self,
        input_shape: tuple[int, int, int],
        hidden_dim: int,
        num_classes: int,
        *,
        patch_size: int = 4,
        dropout_keep: float = 1.0,
        batchnorm: bool = False,
        branch_keep: float = 1.0,
        fractional_pooling: bool = False,
    ) -> None:
        height, width, channels = self.input_shape = tuple(input_shape)
        self.grid = height // patch_size, width // patch_size
        if height % patch_size or width % patch_size or min(self.grid) < 2:
            raise FirstsightError(
                f"Images of {height}×{width} do not divide into 2×2 or more patches with "
                f"patch_size={patch_size}."
            )
        if fractional_pooling and max(self.grid) < 5:
            raise FirstsightError(
                "Pooling windows cannot move on a grid of fewer than 5 patches a side. Lower "
                f"patch_size, now {patch_size}."
            )
        # 5 would round to 4, at which the stride is 1 and the windows never move.
        self.pooled_grid = tuple(3 if size == 5 else round(size / 2**0.5) for size in self.grid)
        self.patch_size, self.dropout_keep, self.branch_keep = patch_size, dropout_keep, branch_keep
        self.batchnorm, self.fractional_pooling = batchnorm, fractional_pooling
        self.bn_param: Settings = {}
        self.params = (
            _affine(1, patch_size**2 * channels, hidden_dim)
            | _affine(2, hidden_dim, hidden_dim)
            | _affine(3, self.pooled_grid[0] * self.pooled_grid[1] * hidden_dim, num_classes)
        )
        self.params["W3"] *= 0.01  # so that the first loss is about ln C
        if batchnorm:
            self.params["gamma"] = np.ones(hidden_dim, np.float32)
            self.params["beta"] = np.zeros(hidden_dim, np.float32)

    def forward(self, X: np.ndarray, mode: str, offset: float = 0.5) -> tuple[np.ndarray, dict]:
        params, caches = self.params, dict[str, object]()
        x, caches["patches"] = affine_forward(self._patches(X), params["W1"], params["b1"])
        if self.batchnorm:
            self.bn_param["mode"] = mode
            x, caches["norm"] = batchnorm_forward(x, params["gamma"], params["beta"], self.bn_param)
        x, caches["relu"] = relu_forward(x)

        branch, caches["branch"] = affine_forward(x, params["W2"], params["b2"])
        branch, caches["branch relu"] = relu_forward(branch)
        x, caches["depth"] = stochastic_depth_forward(
            self._to_maps(x), self._to_maps(branch), {"mode": mode, "p": self.branch_keep}
        )

        pool_mode = mode if self.fractional_pooling else "test"
        x, caches["pool"] = fractional_max_pool_forward(
            x, {"mode": pool_mode, "output_size": self.pooled_grid, "offset": offset}
        )
        x, caches["dropout"] = dropout_forward(
            x.reshape(len(X), -1), {"mode": mode, "p": self.dropout_keep}
        )
        scores, caches["scores"] = affine_forward(x, params["W3"], params["b3"])
        return scores, caches

    def backward(self, dscores: np.ndarray, caches: dict) -> Parameters:
        grads = {}
        dx, grads["W3"], grads["b3"] = affine_backward(dscores, caches["scores"])
        dx = dropout_backward(dx, caches["dropout"])
        dx = fractional_max_pool_backward(
            dx.reshape(len(dx), -1, *self.pooled_grid), caches["pool"]
        )

        dshortcut, dbranch = map(self._to_rows, stochastic_depth_backward(dx, caches["depth"]))
        dbranch = relu_backward(dbranch, caches["branch relu"])
        dx, grads["W2"], grads["b2"] = affine_backward(dbranch, caches["branch"])

        dx = relu_backward(dx + dshortcut, caches["relu"])
        if self.batchnorm:
            dx, grads["gamma"], grads["beta"] = batchnorm_backward(dx, caches["norm"])
        _, grads["W1"], grads["b1"] = affine_backward(dx, caches["patches"])
        return grads

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """After training with moving windows, the mean over several places for them."""
        X = self._as_input(X)
        offsets = _TEST_OFFSETS if self.fractional_pooling else (0.5,)
        return np.mean([softmax(self.forward(X, "test", u)[0], axis=1) for u in offsets], axis=0)

    def _patches(self, X: np.ndarray) -> np.ndarray:
        """One row for each patch of each image."""
        (rows, columns), size = self.grid, self.patch_size
        patches = X.reshape(len(X), rows, size, columns, -1).swapaxes(2, 3)
        return patches.reshape(len(X) * rows * columns, -1)

    def _to_maps(self, rows: np.ndarray) -> np.ndarray:
        """From one row for each patch to (N, C, H, W)."""
        return rows.reshape(-1, *self.grid, rows.shape[1]).transpose(0, 3, 1, 2)

    def _to_rows(self, maps: np.ndarray) -> np.ndarray:
        return maps.transpose(0, 2, 3, 1).reshape(-1, maps.shape[1])


def _affine(number: int, inputs: int, outputs: int) -> Parameters:
    """He's initialisation: a variance of 2 / inputs keeps the signal's size through a ReLU."""
    W = np.sqrt(2 / inputs) * np.random.randn(inputs, outputs)
    return {f"W{number}": W.astype(np.float32), f"b{number}": np.zeros(outputs, np.float32)}
