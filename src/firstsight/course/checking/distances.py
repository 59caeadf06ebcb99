"""Checking a student's L2 distances between test rows and training rows."""

from collections.abc import Callable
from copy import copy
from inspect import ismethod, signature
from types import SimpleNamespace

import numpy as np


def gives_distances(fn: Callable) -> bool:
    """A loss of scores also takes two arguments, but its second is the labels."""
    names = [name.lower() for name in signature(fn).parameters]
    has_hint = any("train" in name or name == "self" for name in names)
    return (
        "dist" in getattr(fn, "__name__", "").lower()
        or has_hint
        or (ismethod(fn) and len(names) == 1)
    )


def distance_mistakes(fn: Callable) -> list[str]:
    random = np.random.default_rng(0)
    X, X_train = random.normal(size=(5, 7)), random.normal(size=(9, 7))
    gaps = X[:, None] - X_train
    squares, products = np.square(gaps).sum(axis=2), X @ X_train.T
    found = _call(fn, X, X_train)
    if found.shape != squares.shape:
        return [
            f"The result has shape {found.shape}, and should be (test rows, train rows): (5, 9)."
        ]
    if np.allclose(found, np.sqrt(squares), 1e-4):
        same = 100 * random.normal(size=(40, 7))
        if np.isnan(_call(fn, same, same)).any():
            return [
                "Equal rows give NaN, as a square rounds to below 0. Use np.maximum(squares, 0)."
            ]
        return []
    with np.errstate(invalid="ignore"):
        mistakes = {
            "They are all zeros: they are not computed yet.": 0 * squares,
            "They are squared. Take the square root.": squares,
            "They are L1 distances, where L2 is expected. Square before you sum.": np.abs(gaps).sum(
                axis=2
            ),
            "The differences are summed before they are squared.": np.abs(gaps.sum(axis=2)),
            "The squares are averaged, where they should be summed.": np.sqrt(squares / X.shape[1]),
            "The product lacks its factor 2: |a - b|² = |a|² - 2 a·b + |b|².": np.sqrt(
                squares + products
            ),
            "The product has the wrong sign: |a - b|² = |a|² - 2 a·b + |b|².": np.sqrt(
                squares + 4 * products
            ),
            "Each test row has one distance. Sum over the features alone, with axis=1.": np.sqrt(
                squares.sum(axis=1, keepdims=True)
            ),
        }
    known = (words for words, value in mistakes.items() if np.allclose(found, value, 1e-4))
    row, column = np.unravel_index(np.abs(found - np.sqrt(squares)).argmax(), found.shape)
    wrong, right = found[row, column], np.sqrt(squares[row, column])
    unknown = f"On a random problem, dists[{row}, {column}] is {wrong:.6g}, and not {right:.6g}."
    return [next(known, unknown)]


def _call(fn: Callable, X: np.ndarray, X_train: np.ndarray) -> np.ndarray:
    """A method runs on a copy of its classifier, which keeps its own training rows."""
    first, *_ = signature(fn).parameters
    with np.errstate(all="ignore"):
        if ismethod(fn) or first == "self":
            classifier = copy(fn.__self__) if ismethod(fn) else SimpleNamespace()
            vars(classifier).update(X_train=X_train.copy(), y_train=np.zeros(len(X_train), int))
            return np.asarray(getattr(fn, "__func__", fn)(classifier, X.copy()), float)
        arguments = X.copy(), X_train.copy()
        return np.asarray(fn(*arguments[:: -1 if "train" in first.lower() else 1]), float)
