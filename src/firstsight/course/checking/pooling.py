"""Checking a student's fractional max pooling.

Any rule for placing the 2×2 windows will do, if they cover the image and move in training. Where
they lay is read back from the output: an image that brightens towards its last row and column
gives each window's last pixel.
"""

import numpy as np

from firstsight.course.checking.common_mistakes import RIGHT
from firstsight.course.checking.student_layer import StudentLayer
from firstsight.course.checking.verdict import slips_in

_SHAPE, _OUTPUT_SIZE = (2, 3, 10, 13), (7, 9)
_OUTPUT_SHAPE = _SHAPE[:2] + _OUTPUT_SIZE
_CALLS = 20


def pooling_mistakes(layer: StudentLayer) -> list[str]:
    random = np.random.default_rng(0)
    ramp = np.arange(np.prod(_SHAPE), dtype=float).reshape(_SHAPE)
    # All different, so that a value tells its place. Mostly negative, so that a floor at 0 shows.
    x = random.permutation(ramp.ravel()).reshape(_SHAPE) - 0.75 * ramp.size + 0.25

    def pool(image: np.ndarray, mode: str) -> tuple[np.ndarray, object]:
        return layer.forward([image], {"mode": mode, "output_size": _OUTPUT_SIZE}, _OUTPUT_SHAPE)

    out, cache = pool(x, "train")
    if not np.isin(out, x).all():
        if np.any(out == 0) and out.min() == 0:
            return ["A window of negative values gives 0. Start its maximum at -inf, not at 0."]
        return ["Some outputs are not among the inputs. Take each window's maximum, not its mean."]
    trained = np.array([pool(ramp, "train")[0] for _ in range(_CALLS)])
    slips = _window_mistakes(trained, "training")
    slips = slips or _maximum_mistakes(x, out)
    slips = slips or _gradient_mistakes(layer, x, out, cache, random.uniform(1, 2, out.shape))
    windows_are_right = not slips
    if np.all(trained == trained[0]):
        slips.append("Training always uses the same windows. Draw a new offset in each call.")

    tested = np.array([pool(ramp, "test")[0] for _ in range(_CALLS)])
    if np.any(tested != tested[0]):
        slips.append('A test draws its windows at random. Use pool_param.get("offset", 0.5).')
    elif windows_are_right:
        slips += _window_mistakes(tested, "a test") or _maximum_mistakes(x, pool(x, "test")[0])
    return slips


def _window_mistakes(pooled_ramps: np.ndarray, when: str) -> list[str]:
    """`pooled_ramps` is (call, N, C, output height, output width)."""
    height, width = _SHAPE[2:]
    plane, pixel = np.divmod(np.round(pooled_ramps), height * width)
    if np.any(plane != np.arange(_SHAPE[0] * _SHAPE[1]).reshape(*_SHAPE[:2], 1, 1)):
        return [f"In {when}, a window mixes images or channels. Pool over the last two axes."]
    for ends, size, axis in ((pixel // width, height, -2), (pixel % width, width, -1)):
        if np.any(ends.take(0, axis) == 0):
            return [f"In {when}, the first window does not give the largest of its 2×2 values."]
        if np.any(ends.take(0, axis) != 1) or np.any(ends.take(-1, axis) != size - 1):
            return [
                f"In {when}, the windows miss an edge of the image. The first starts at 0, and "
                "the last at the size less 2."
            ]
        if not np.isin(np.diff(ends, axis=axis), (1, 2)).all():
            return [f"In {when}, a window does not start 1 or 2 after the last."]
    return []


def _maximum_mistakes(x: np.ndarray, out: np.ndarray) -> list[str]:
    """The ramp cannot tell a window's largest value from its last."""
    largest = np.lib.stride_tricks.sliding_window_view(x, (2, 2), axis=(2, 3)).max(axis=(4, 5))
    return [] if np.isin(out, largest).all() else ["An output is not the largest of a 2×2 window."]


def _gradient_mistakes(
    layer: StudentLayer, x: np.ndarray, out: np.ndarray, cache: object, dout: np.ndarray
) -> list[str]:
    order = x.argsort(axis=None)
    winners = order[np.searchsorted(x.ravel(), out.ravel(), sorter=order)]
    summed = np.bincount(winners, dout.ravel(), x.size).reshape(x.shape)
    wins = np.bincount(winners, minlength=x.size).reshape(x.shape)
    (dx,) = layer.backward(dout, cache, [x])
    if np.any(dx[wins == 0]):
        return [
            "The gradient reaches values that won no window. Give each window's to its largest "
            "value alone, and keep the forward pass's windows in the cache."
        ]
    is_right, has_lost_one = np.isclose(dx, summed, 1e-4), dx < summed - 0.99  # dout is at least 1
    if has_lost_one.any() and is_right[wins > 0].any() and np.all(is_right | has_lost_one):
        return ["The gradient is overwritten where windows overlap. Add to dx, with np.add.at."]
    known = {
        RIGHT: summed,
        "is not multiplied by dout": wins,
        "is all zeros: it is not computed yet": 0 * x,
    }
    return slips_in("gradient", dx, known, "dx")
