"""Preconditioned L-BFGS. It knows nothing of classifiers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy.linalg.blas import dtrsv

Detail = TypeVar("Detail")
Precondition = Callable[[np.ndarray], np.ndarray]

_SUFFICIENT_DECREASE = 1e-4
_FLATTER = 0.9
_LINE_SEARCH_TRIES = 20
_RESCALE_EVERY = 3  # steps; it costs a second preconditioning


@dataclass(frozen=True)
class Point(Generic[Detail]):
    position: np.ndarray
    value: float
    gradient: np.ndarray
    detail: Detail


class History:
    """The last few steps and the changes of gradient along them."""

    def __init__(self, size: int, length: int = 12) -> None:
        self._steps = np.empty((length, size))
        self._changes = np.empty((length, size))
        self._products = np.zeros((length, length))  # step i . change j, for i no newer than j
        self._order: list[int] = []  # places in the arrays, oldest first
        self._scale = 1.0

    def __len__(self) -> int:
        return len(self._order)

    def clear(self) -> None:
        self._order = []

    def remember(self, before: Point, after: Point) -> None:
        step, change = (after.position - before.position), (after.gradient - before.gradient)
        if np.vdot(step, change) <= 0:
            return
        place = self._order.pop(0) if len(self) == len(self._steps) else len(self)
        self._order.append(place)
        self._steps[place], self._changes[place] = step.ravel(), change.ravel()
        self._products[: len(self), place] = self._steps[: len(self)] @ change.ravel()

    def direction(self, gradient: np.ndarray, precondition: Precondition) -> np.ndarray:
        """The two-loop recursion, with each loop as a triangular solve."""
        if not self._order:
            return -precondition(gradient)
        order, shape = self._order, gradient.shape
        steps, changes = self._steps[: len(self)], self._changes[: len(self)]
        products = self._products[np.ix_(order, order)]
        weights = np.empty(len(self))
        weights[order] = first = dtrsv(products, (steps @ gradient.ravel())[order])
        if len(self) <= _RESCALE_EVERY or order[-1] % _RESCALE_EVERY == 0:
            newest = changes[order[-1]].reshape(shape)
            self._scale = products[-1, -1] / np.vdot(newest, precondition(newest))
        result = self._scale * precondition(gradient - (weights @ changes).reshape(shape))
        missing = products.diagonal() * first - (changes @ result.ravel())[order]
        weights[order] = dtrsv(products, missing, trans=1)
        return -(result + (weights @ steps).reshape(shape))


def line_search(
    evaluate: Callable[[np.ndarray], Point[Detail]],
    start: Point[Detail],
    direction: np.ndarray,
    noise: float,
) -> Point[Detail] | None:
    """A point that meets Wolfe's conditions on a convex function, or None if none is found.

    Values that differ by less than `noise` cannot be compared, and then the slope decides.
    """
    slope = np.vdot(start.gradient, direction)
    low, low_slope, high, high_slope, length = 0.0, slope, np.inf, 0.0, 1.0
    for _ in range(_LINE_SEARCH_TRIES if slope < 0 else 0):
        point = evaluate(start.position + length * direction)
        new_slope = np.vdot(point.gradient, direction)
        gain = start.value - point.value
        decreased = gain >= -_SUFFICIENT_DECREASE * length * slope or (
            gain >= -noise and new_slope <= -_FLATTER * slope
        )
        if decreased and new_slope >= _FLATTER * slope:
            return point
        if decreased:
            low, low_slope = length, new_slope
        else:
            high, high_slope = length, new_slope
        if np.isinf(high):
            length *= 5
        else:  # where the slope would vanish if it were linear
            share = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.1
            length = low + (high - low) * min(max(share, 0.05), 0.6)
    return None
