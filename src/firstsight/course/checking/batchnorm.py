"""Checking a student's batch normalisation against the value that each usual mistake would give."""

import numpy as np

from firstsight.course.checking.common_mistakes import RIGHT
from firstsight.course.checking.student_layer import StudentLayer
from firstsight.course.checking.verdict import matching, slips_in
from firstsight.course.layers.basic import Settings

_ROWS, _FEATURES = 7, 4
_EPS, _MOMENTUM = 0.1, 0.8  # an eps so large that it shows where it is added


def batchnorm_mistakes(layer: StudentLayer) -> list[str]:
    random = np.random.default_rng(0)
    x = random.normal(3, 2, (_ROWS, _FEATURES))
    dout = random.normal(size=(_ROWS, _FEATURES))
    gamma, beta, running_mean, running_var = random.uniform(0.5, 2, (4, _FEATURES))
    inputs, mean, var = [x, gamma, beta], x.mean(axis=0), x.var(axis=0)

    def settings(mode: str) -> Settings:
        running = {"running_mean": running_mean.copy(), "running_var": running_var.copy()}
        return {"mode": mode, "eps": _EPS, "momentum": _MOMENTUM, **running}

    def scaled(normalised: np.ndarray) -> np.ndarray:
        return gamma * normalised + beta

    with_batch = _outputs(x, gamma, beta, mean, var)
    with_running = _outputs(x, gamma, beta, running_mean, running_var)

    out, cache = layer.forward(inputs, trained := settings("train"))
    known = with_batch | {
        "uses the running averages, where it should use the batch's own": with_running[RIGHT],
        "divides the variance by N - 1, where it should by N": scaled(
            (x - mean) / np.sqrt(x.var(axis=0, ddof=1) + _EPS)
        ),
        "normalises each row, which is layer normalisation: use axis=0": scaled(
            (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + _EPS)
        ),
        "has one mean and variance for all features: use axis=0": scaled(
            (x - x.mean()) / np.sqrt(x.var() + _EPS)
        ),
    }
    slips = slips_in("training output", out, known, "out")
    if not slips:  # what follows is built on the batch's mean and variance
        slips += _running_mistakes("running_mean", trained, running_mean, mean)
        slips += _running_mistakes("running_var", trained, running_var, var)
        slips += _gradient_mistakes(layer.backward(dout, cache, inputs), dout, x, gamma)

    out, _ = layer.forward(inputs, tested := settings("test"))
    known = with_running | {
        "uses the batch's own mean and variance, and not the running averages": with_batch[RIGHT]
    }
    slips += slips_in("test output", out, known, "out")
    if not all(np.array_equal(tested.get(key, ()), v) for key, v in settings("test").items()):
        slips.append("A test changes the running averages. Only training may.")
    return slips


def _outputs(
    x: np.ndarray, gamma: np.ndarray, beta: np.ndarray, mean: np.ndarray, var: np.ndarray
) -> dict[str, np.ndarray]:
    std = np.sqrt(var + _EPS)
    divisors = {
        RIGHT: std,
        'does not add bn_param["eps"] to the variance': np.sqrt(var),
        "adds eps outside the square root, where it belongs inside": np.sqrt(var) + _EPS,
        "divides by the variance, and not by its square root": var + _EPS,
    }
    return {words: gamma * (x - mean) / divisor + beta for words, divisor in divisors.items()} | {
        "lacks gamma and beta": (x - mean) / std,
        "lacks the shift beta": gamma * (x - mean) / std,
        "lacks the scale gamma": (x - mean) / std + beta,
        "does not subtract the mean": gamma * x / std + beta,
    }


def _running_mistakes(
    name: str, settings: Settings, before: np.ndarray, batch: np.ndarray
) -> list[str]:
    def moved_to(value: np.ndarray, momentum: float = _MOMENTUM) -> np.ndarray:
        return momentum * before + (1 - momentum) * value

    found = np.asarray(settings.get(name, before), float)
    if found.size != before.size:
        return [f"The {name} must have shape {before.shape}, not {found.shape}."]
    known = {
        RIGHT: moved_to(batch),
        f'is not updated: store it in bn_param["{name}"]': before,
        "is the last batch's alone: keep momentum times the old value": batch,
        "has its weights swapped: momentum is the old value's": moved_to(batch, 1 - _MOMENTUM),
    }
    if name == "running_var":
        pytorchs = {RIGHT: moved_to(batch * _ROWS / (_ROWS - 1))}
        if matching(found, pytorchs) == RIGHT:
            return []
        known["averages the standard deviation, and not the variance"] = moved_to(np.sqrt(batch))
        known["includes eps, which a test then adds again"] = moved_to(batch + _EPS)
    return slips_in(name, found.ravel(), known, name)


def _gradient_mistakes(
    found: list[np.ndarray], dout: np.ndarray, x: np.ndarray, gamma: np.ndarray
) -> list[str]:
    std = np.sqrt(x.var(axis=0) + _EPS)
    normalised = (x - x.mean(axis=0)) / std
    direct = gamma / std * dout
    by_mean = -direct.mean(axis=0)
    by_var = -normalised * (direct * normalised).mean(axis=0)
    dx = direct + by_mean + by_var
    dgamma = (dout * normalised).sum(axis=0)
    dbeta = dout.sum(axis=0)
    averaged = "is a mean over the rows, where it should be a sum"
    known = {
        "x": {
            RIGHT: dx,
            "treats the batch's mean and variance as constants, but both depend on x": direct,
            "lacks the path through the variance": direct + by_mean,
            "lacks the path through the mean": direct + by_var,
            "lacks the 1 / N of the mean and the variance": direct + _ROWS * (by_mean + by_var),
            "lacks the factor gamma": dx / gamma,
            "is not divided by the standard deviation": dx * std,
        },
        "gamma": {
            RIGHT: dgamma,
            averaged: dgamma / _ROWS,
            "uses x, where it should use the normalised x": (dout * x).sum(axis=0),
            "is beta's: return dx, dgamma, dbeta": dbeta,
        },
        "beta": {
            RIGHT: dbeta,
            averaged: dbeta / _ROWS,
            "is gamma's: return dx, dgamma, dbeta": dgamma,
        },
    }
    slips = []
    for (name, values), gradient in zip(known.items(), found, strict=True):
        values["is all zeros: it is not computed yet"] = np.zeros(gradient.shape)
        slips += slips_in(f"gradient in {name}", gradient, values, f"d{name}")
    return slips
