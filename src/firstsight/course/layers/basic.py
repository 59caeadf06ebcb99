"""The parts of a network. A forward function returns (out, cache). Its backward function takes that
cache and dout, the gradient of the loss in out, and returns the gradient in each input.

As in the assignment, a regulariser's settings are a dict. Its "mode" is "train" or "test", and a
"seed" makes it repeat its random choices, which a numerical gradient needs.
"""

from typing import Any

import numpy as np
from scipy.special import log_softmax

from firstsight.course.shapes import as_labels
from firstsight.errors import check_choice

Settings = dict[str, Any]


def is_training(settings: Settings) -> bool:
    check_choice("mode", settings.get("mode"), ("train", "test"))
    return settings["mode"] == "train"


def uniform(shape: tuple[int, ...], settings: Settings) -> np.ndarray:
    """Random numbers in [0, 1). Without a "seed", `np.random.seed` repeats them."""
    if "seed" in settings:
        return np.random.RandomState(settings["seed"]).random(shape)
    return np.random.random(shape)


def affine_forward(x: np.ndarray, W: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, tuple]:
    """out = xW + b, where x is (N, D), W is (D, M) and b is (M,)."""
    return x @ W + b, (x, W)


def affine_backward(dout: np.ndarray, cache: tuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns dx, dW and db."""
    x, W = cache
    return dout @ W.T, x.T @ dout, dout.sum(axis=0)


def relu_forward(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """out = max(0, x)."""
    return np.maximum(0, x), x


def relu_backward(dout: np.ndarray, cache: np.ndarray) -> np.ndarray:
    return dout * (cache > 0)


def softmax_loss(scores: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean of -ln p_y, and its gradient in the scores: (p, less 1 at y) / N."""
    y, rows = as_labels(y, scores), np.arange(len(scores))
    log_probabilities = log_softmax(scores, axis=1)
    slopes = np.exp(log_probabilities)
    slopes[rows, y] -= 1
    return float(-log_probabilities[rows, y].mean()), slopes / len(scores)
