"""Calling a student's layer: on copies of the arrays, with the form of each answer checked."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature

import numpy as np

from firstsight.course.layers.basic import Settings
from firstsight.errors import FirstsightError


def takes(fn: Callable, count: int) -> bool:
    try:
        signature(fn).bind(*range(count))
    except TypeError:
        return False
    return True


@dataclass
class StudentLayer:
    """`inputs` names the arrays that the forward function takes before its settings."""

    forward_function: Callable
    backward_function: Callable
    inputs: tuple[str, ...]
    changes_arguments: bool = False

    def __post_init__(self) -> None:
        if not takes(self.forward_function, len(self.inputs) + 1):
            raise FirstsightError(
                f"The forward function must take ({', '.join(self.inputs)}, param)."
            )
        if not takes(self.backward_function, 2):
            raise FirstsightError("The backward function must take (dout, cache).")

    def forward(
        self, arrays: list[np.ndarray], settings: Settings, shape: tuple[int, ...] | None = None
    ) -> tuple[np.ndarray, object]:
        """`shape` is the output's, where that is not the first array's."""
        result = self._call(self.forward_function, arrays, settings)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise FirstsightError("The forward function must return (out, cache).")
        name = f'out in mode "{settings["mode"]}"'
        return _as_array(result[0], name, shape or arrays[0].shape), result[1]

    def backward(
        self, dout: np.ndarray, cache: object, arrays: list[np.ndarray]
    ) -> list[np.ndarray]:
        """The gradient in each of the `arrays` that the forward function was given."""
        result = self._call(self.backward_function, [dout], cache)
        names = self.inputs
        gradients = result if isinstance(result, tuple | list) else [result]
        if len(gradients) != len(names):
            raise FirstsightError(f"The backward function must return d{', d'.join(names)}.")
        return [
            _as_array(gradient, f"d{name}", array.shape)
            for gradient, name, array in zip(gradients, names, arrays, strict=True)
        ]

    def _call(self, fn: Callable, arrays: list[np.ndarray], last: object) -> object:
        copies = [array.copy() for array in arrays]
        with np.errstate(all="ignore"):
            result = fn(*copies, last)
        self.changes_arguments |= not all(map(np.array_equal, copies, arrays))
        return result


def _as_array(value: object, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if value is None:
        raise FirstsightError(f"{name} is None: it is not computed yet.")
    if (array := np.array(value, float)).shape != shape:
        raise FirstsightError(f"{name} must have shape {shape}, not {array.shape}.")
    return array
