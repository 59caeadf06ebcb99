"""Checking a student's dropout and stochastic depth.

Their random draws are their own, so the mask is read back from the output. The gradient is judged
by that mask, and only once the training pass is right.
"""

import numpy as np

from firstsight.course.checking.common_mistakes import RIGHT
from firstsight.course.checking.student_layer import StudentLayer
from firstsight.course.checking.verdict import slips_in

_KEEP = 0.62  # p, 1 - p, p² and the chance that randn is below p are all far apart
_SHARE_TOLERANCE = 0.05  # over 4 standard errors, with _DRAWS draws
_DRAWS = 2000
_TRAIN, _TEST = {"mode": "train", "p": _KEEP}, {"mode": "test", "p": _KEEP}
_DROPS_IN_TEST = 'A test drops at random. Draw a mask only where the mode is "train".'
_NEW_MASK = "The backward pass draws a new mask. Keep the forward pass's in the cache."
_SAME_MASK = 'Each call draws the same mask. Seed the generator only if the settings hold a "seed".'


def dropout_mistakes(layer: StudentLayer) -> list[str]:
    random = np.random.default_rng(0)
    x, dout = _away_from_zero(random, (2, 100, 40))
    out, cache = layer.forward([x], dict(_TRAIN))
    slips = _dropout_mask_mistakes(mask := out / x)
    if not slips:
        slips = _dropout_gradient_mistakes(layer.backward(dout, cache, [x])[0], dout, mask)
    if 0 < np.mean(mask != 0) < 1 and np.array_equal(out, layer.forward([x], dict(_TRAIN))[0]):
        slips.append(_SAME_MASK)

    out, cache = layer.forward([x], dict(_TEST))
    if 0 < np.mean(out == 0) < 1:
        return [*slips, _DROPS_IN_TEST]
    scaled = {
        "is multiplied by p: inverted dropout scales in training, and a test returns x": _KEEP,
        "is divided by p: inverted dropout scales in training, and a test returns x": 1 / _KEEP,
    }
    known = {RIGHT: x} | {words: factor * x for words, factor in scaled.items()}
    if in_test := slips_in("test output", out, known, "out"):
        return slips + in_test
    known = {RIGHT: dout} | {words: factor * dout for words, factor in scaled.items()}
    return slips + slips_in("test gradient", layer.backward(dout, cache, [x])[0], known, "dx")


def _dropout_mask_mistakes(mask: np.ndarray) -> list[str]:
    kept = mask != 0
    if 0 < kept.mean() < 1 and (np.all(kept == kept[0]) or np.all(kept == kept[:, :1])):
        return ["It drops whole rows or columns. Draw a mask of x's own shape."]
    return _share_mistakes(mask) or _scale_mistakes(mask, 1 / _KEEP)


def _dropout_gradient_mistakes(dx: np.ndarray, dout: np.ndarray, mask: np.ndarray) -> list[str]:
    if _has_another_mask(dx, mask):
        return [_NEW_MASK]
    return slips_in("gradient", dx, _masked_gradients(dout, mask), "dx")


def stochastic_depth_mistakes(layer: StudentLayer) -> list[str]:
    """As Huang et al. have it, one draw may serve a batch, and the test may do the scaling."""
    x, branch, dout = _away_from_zero(np.random.default_rng(0), (3, 4, 3, 2, 5))
    inputs = [x, branch]
    tested = np.array([layer.forward(inputs, dict(_TEST))[0] for _ in range(30)])
    trained = np.array([layer.forward(inputs, dict(_TRAIN))[0] for _ in range(_DRAWS)])
    masks = ((trained - x) / branch).reshape(_DRAWS, len(x), -1)  # (call, row, value)
    masks[np.abs(masks) < 1e-5] = 0

    if np.any(trained == 0):
        return ["It drops the shortcut. The mask multiplies the branch alone: x + mask * branch."]
    if np.allclose(trained, np.where(masks.reshape(trained.shape), (x + branch) / _KEEP, x), 1e-4):
        return ["It divides the shortcut by p. The mask multiplies the branch alone."]
    if np.any(masks.any(axis=2) != masks.all(axis=2)):
        return ["It drops single values, as dropout does. Keep or drop all of a row's branch."]
    if np.all(masks == masks[0]):
        return [_SAME_MASK] if 0 < np.mean(masks != 0) < 1 else _share_mistakes(masks)

    scales_in_test = np.allclose(tested[0], x + _KEEP * branch, 1e-4, 1e-5)
    scales_in_training = not np.allclose(masks[masks != 0], 1, 1e-3)
    scale = 1 if scales_in_test and not scales_in_training else 1 / _KEEP
    slips = _share_mistakes(masks) or _scale_mistakes(masks, scale)
    slips = slips or _depth_gradient_mistakes(layer, inputs, dout, scale)

    if np.any(tested != tested[0]):
        return [*slips, _DROPS_IN_TEST]
    known = {
        RIGHT: x + _KEEP * scale * branch,
        "multiplies the branch by p, though training has scaled it already": x + _KEEP * branch,
        "divides the branch by p, which only training does": x + branch / _KEEP,
        "lacks the branch, which a test always keeps": x,
    }
    return slips + slips_in("test output", tested[0], known, "out")


def _depth_gradient_mistakes(
    layer: StudentLayer, inputs: list[np.ndarray], dout: np.ndarray, scale: float
) -> list[str]:
    """Many batches, so that some keep the branch and some drop it."""
    passes = []
    for _ in range(30):
        out, cache = layer.forward(inputs, dict(_TRAIN))
        mask = scale * (np.abs(out - inputs[0]) > 1e-3)
        passes.append((mask, *layer.backward(dout, cache, inputs)))
    mask, dx, dbranch = map(np.concatenate, zip(*passes, strict=True))
    dout = np.concatenate([dout] * len(passes))
    masked = "is masked. The shortcut is never dropped, so dx is dout"
    known = {RIGHT: dout, masked: dout * mask, "includes the branch's": dout + dout * mask}
    slips = slips_in("shortcut's gradient", dx, known, "dx")
    if _has_another_mask(dbranch, mask):
        return [*slips, _NEW_MASK]
    return slips + slips_in("branch's gradient", dbranch, _masked_gradients(dout, mask), "dbranch")


def _away_from_zero(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """So that a zero in the output can only be a drop."""
    return random.uniform(1, 2, shape) * random.choice([-1, 1], shape)


def _share_mistakes(mask: np.ndarray) -> list[str]:
    share = np.mean(mask != 0)
    if share == 1:
        return ["Training drops nothing."]
    if abs(share - _KEEP) < _SHARE_TOLERANCE:
        return []
    found = f"It keeps {share:.0%} at p = {_KEEP}"
    if abs(share - (1 - _KEEP)) < _SHARE_TOLERANCE:
        return [f"{found}. Here p is the chance to keep, not to drop."]
    if abs(share - 0.732) < _SHARE_TOLERANCE:  # the chance that a standard normal is below _KEEP
        return [f"{found}, as randn < p would. Use rand, which is uniform."]
    return [f"{found}, and should keep {_KEEP:.0%}."]


def _scale_mistakes(mask: np.ndarray, scale: float) -> list[str]:
    factors = mask[mask != 0]
    mistakes = {
        "What is kept is not divided by p, so training's mean is not the test's.": 1,
        "What is kept is divided by 1 - p. Here p is the chance to keep: divide by p.": (
            1 / (1 - _KEEP)
        ),
        "What is kept is multiplied by p, where it should be divided.": _KEEP,
    }
    if np.allclose(factors, scale, 1e-3):
        return []
    known = (words for words, factor in mistakes.items() if np.allclose(factors, factor, 1e-3))
    worst = factors[np.abs(factors - scale).argmax()]
    return [next(known, f"A kept value is multiplied by {worst:.6g}, and not by {scale:.6g}.")]


def _has_another_mask(gradient: np.ndarray, mask: np.ndarray) -> bool:
    """About as many zeros as the mask has, but in other places."""
    agreement = np.mean((gradient == 0) == (mask == 0))
    return bool(0.1 < np.mean(gradient == 0) < 0.9 and 0 < agreement < 1)


def _masked_gradients(dout: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
    return {
        RIGHT: dout * mask,
        "ignores the mask: what was dropped gets no gradient": dout,
        "lacks the factor 1 / p that the forward pass has": dout * mask * _KEEP,
        "is divided by p once more than the forward pass is": dout * mask / _KEEP,
        "is not multiplied by dout": mask,
        "is all zeros: it is not computed yet": 0 * dout,
    }
