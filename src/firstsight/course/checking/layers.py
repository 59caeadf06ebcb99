"""Checking a student's regulariser: its training, its test and its gradient."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from firstsight.course.checking.batchnorm import batchnorm_mistakes
from firstsight.course.checking.dropout import dropout_mistakes, stochastic_depth_mistakes
from firstsight.course.checking.pooling import pooling_mistakes
from firstsight.course.checking.student_layer import StudentLayer
from firstsight.course.checking.verdict import Verdict
from firstsight.errors import FirstsightError, check_choice


@dataclass(frozen=True)
class _Layer:
    title: str
    hint: str  # in the name of a student's function
    inputs: tuple[str, ...]
    mistakes: Callable[[StudentLayer], list[str]]


_LAYERS = {
    "dropout": _Layer("dropout", "dropout", ("x",), dropout_mistakes),
    "batchnorm": _Layer("batch normalisation", "norm", ("x", "gamma", "beta"), batchnorm_mistakes),
    "stochastic_depth": _Layer(
        "stochastic depth", "depth", ("x", "branch"), stochastic_depth_mistakes
    ),
    "fractional_max_pool": _Layer("fractional max pooling", "pool", ("x",), pooling_mistakes),
}


def check_layer(forward: Callable, backward: Callable, layer: str | None = None) -> Verdict:
    """Compares a regulariser's two functions with the reference's, and prints what it finds.

    They take and return what the reference's do, but the cache and the random draws are their own.
    `layer` is "dropout", "batchnorm", "stochastic_depth" or "fractional_max_pool". Without it, the
    name of `forward` decides.
    """
    check_choice("layer", layer := layer or _named_by(forward), _LAYERS)
    kind = _LAYERS[layer]
    student = StudentLayer(forward, backward, kind.inputs)
    callers_state = np.random.get_state()
    np.random.seed(0)  # so that the verdict repeats
    try:
        slips = kind.mistakes(student)
    finally:
        np.random.set_state(callers_state)
    if student.changes_arguments:
        slips.append("It changes an input or dout in place, and so its caller's arrays.")
    print(verdict := Verdict(kind.title, slips))
    return verdict


def _named_by(forward: Callable) -> str:
    for name, kind in _LAYERS.items():
        if kind.hint in getattr(forward, "__name__", "").lower():
            return name
    raise FirstsightError(f"Say which layer this is, with layer= one of {', '.join(_LAYERS)}.")
