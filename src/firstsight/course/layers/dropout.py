"""Dropout, which drops single units, and stochastic depth, which drops a whole residual branch.

    dropout            out = mask * x
    stochastic depth   out = x + mask * branch

In training the mask is 1 / p with probability p, and otherwise 0. Its mean is 1, and that is the
mask of a test. As in the assignment, p is the chance to *keep*: PyTorch's p is the chance to drop.
"""

import numpy as np

from firstsight.course.layers.basic import Settings, is_training, uniform
from firstsight.errors import FirstsightError


def dropout_forward(x: np.ndarray, dropout_param: Settings) -> tuple[np.ndarray, np.ndarray]:
    """`dropout_param` holds "mode" and "p"."""
    mask = _mask(x.shape, x.dtype, dropout_param)
    return mask * x, mask


def dropout_backward(dout: np.ndarray, cache: np.ndarray) -> np.ndarray:
    return cache * dout


def stochastic_depth_forward(
    x: np.ndarray, branch: np.ndarray, depth_param: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """`branch` is what the block computed from x. `depth_param` holds "mode" and "p"."""
    if x.shape != branch.shape:
        raise FirstsightError(f"branch must have x's shape {x.shape}, not {branch.shape}.")
    one_for_each_row = (len(x),) + (1,) * (x.ndim - 1)
    mask = _mask(one_for_each_row, branch.dtype, depth_param)
    return x + mask * branch, mask


def stochastic_depth_backward(dout: np.ndarray, cache: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns dx and dbranch. The shortcut is never dropped, so dx is all of dout."""
    return dout, cache * dout


def _mask(shape: tuple[int, ...], dtype: np.dtype, settings: Settings) -> np.ndarray:
    if not 0 < (p := settings["p"]) <= 1:
        raise FirstsightError(f"p is the chance to keep: above 0 and at most 1, not {p}.")
    mask = (uniform(shape, settings) < p) / p if is_training(settings) else np.ones(shape)
    return mask.astype(np.result_type(dtype, np.float32))  # a float32 network stays float32
