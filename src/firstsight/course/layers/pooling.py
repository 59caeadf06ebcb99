"""Fractional max pooling, which shrinks an image by a factor between 1 and 2. x is (N, C, H, W).

Each output is the largest value in a 2×2 window. Along an axis, as in PyTorch, window i starts at

    floor((i + u) * stride) - floor(u * stride),   stride = (input size - 2) / (output size - 1)

so each starts 1 or 2 after the last. Training draws the offset u from [0, 1) for each batch and
axis, which distorts the images a little. A test is given u, and a network averages over several.
Where the stride is a whole number, u changes nothing.
"""

import numpy as np

from firstsight.course.layers.basic import Settings, is_training, uniform
from firstsight.errors import FirstsightError


def fractional_max_pool_forward(x: np.ndarray, pool_param: Settings) -> tuple[np.ndarray, tuple]:
    """`pool_param` holds "mode" and "output_size", as (H, W), and may hold "offset" (½)."""
    if x.ndim != 4:
        raise FirstsightError(f"x must be (N, C, H, W), not {x.shape}.")
    if np.shape(size := pool_param["output_size"]) != (2,):
        raise FirstsightError(f"output_size must be (height, width), not {size}.")
    if is_training(pool_param):
        row_offset, column_offset = uniform((2,), pool_param)
    else:
        row_offset = column_offset = pool_param.get("offset", 0.5)
    rows = window_starts(x.shape[2], size[0], row_offset)
    columns = window_starts(x.shape[3], size[1], column_offset)
    # The largest of 2×2 is the larger of each row's larger one.
    narrowed, across = _max_of_pairs(x, columns, axis=3)
    out, down = _max_of_pairs(narrowed, rows, axis=2)
    return out, (across, down)


def fractional_max_pool_backward(dout: np.ndarray, cache: tuple) -> np.ndarray:
    """Each window's gradient goes to its largest value. One that wins several gets their sum."""
    across, down = cache
    return _to_winners(_to_winners(dout, down, axis=2), across, axis=3)


def window_starts(input_size: int, output_size: int, offset: float) -> np.ndarray:
    if not input_size / 2 <= output_size < input_size:
        raise FirstsightError(
            f"Fractional pooling shrinks by more than 1 and at most 2, so it cannot make "
            f"{output_size} of {input_size}."
        )
    # stride = span / steps. In whole numbers, so that rounding cannot move a window.
    span, steps = input_size - 2, max(1, output_size - 1)
    shift = int(offset * span)
    return (np.arange(output_size) * span + shift) // steps - shift // steps


def _max_of_pairs(x: np.ndarray, starts: np.ndarray, axis: int) -> tuple[np.ndarray, tuple]:
    x = x.swapaxes(0, axis)
    first, second = x[starts], x[starts + 1]
    return np.maximum(first, second).swapaxes(0, axis), (x, starts, first >= second)


def _to_winners(dout: np.ndarray, cache: tuple, axis: int) -> np.ndarray:
    x, starts, first_won = cache
    dx, dout = np.zeros_like(x, dout.dtype), dout.swapaxes(0, axis)
    dx[starts] += dout * first_won
    dx[starts + 1] += dout * ~first_won
    return dx.swapaxes(0, axis)
