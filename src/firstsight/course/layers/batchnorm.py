"""Batch normalisation. For each column of x, which is (N, D):

    out = gamma * (x - mean) / sqrt(var + eps) + beta

Training uses the batch's own mean and variance, so a row's output depends on the rows that it was
drawn with: that noise is what regularises. A test uses their running averages,

    running = momentum * running + (1 - momentum) * batch's

This is the assignment's convention. PyTorch's momentum is 1 - momentum, and its running variance
divides by N - 1.
"""

import numpy as np

from firstsight.course.layers.basic import Settings, is_training
from firstsight.errors import FirstsightError


def batchnorm_forward(
    x: np.ndarray, gamma: np.ndarray, beta: np.ndarray, bn_param: Settings
) -> tuple[np.ndarray, tuple]:
    """`bn_param` holds "mode", and may hold "eps" (1e-5) and "momentum" (0.9).

    Training writes "running_mean" and "running_var" into it, so pass the same dict each time.
    """
    if x.ndim != 2 or not np.shape(gamma) == np.shape(beta) == x.shape[1:]:
        raise FirstsightError(
            f"x must be (N, D), and gamma and beta (D,), not {x.shape}, {np.shape(gamma)} and "
            f"{np.shape(beta)}."
        )
    eps = bn_param.get("eps", 1e-5)
    momentum = bn_param.get("momentum", 0.9)
    running_mean = bn_param.get("running_mean", 0.0)
    running_var = bn_param.get("running_var", 1.0)
    if training := is_training(bn_param):
        mean, var = x.mean(axis=0), x.var(axis=0)
        bn_param["running_mean"] = momentum * running_mean + (1 - momentum) * mean
        bn_param["running_var"] = momentum * running_var + (1 - momentum) * var
    else:
        mean, var = running_mean, running_var
    std = (var + eps) ** 0.5
    normalised = (x - mean) / std
    return gamma * normalised + beta, (normalised, gamma, std, training)


def batchnorm_backward(dout: np.ndarray, cache: tuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns dx, dgamma and dbeta. In training x also moves the mean and the variance, and so

    dx = gamma / std * (dout - mean of dout - normalised * mean of (dout * normalised))
    """
    normalised, gamma, std, training = cache
    dgamma, dbeta = (dout * normalised).sum(axis=0), dout.sum(axis=0)
    if training:
        dout = dout - dbeta / len(dout) - normalised * (dgamma / len(dout))
    return gamma / std * dout, dgamma, dbeta
