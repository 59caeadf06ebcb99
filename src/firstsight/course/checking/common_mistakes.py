"""The usual ways to get a loss wrong, each with the value that it would give."""

from itertools import product

import numpy as np
from scipy.special import log_softmax

RIGHT = ""


def catalogue(
    kind: str, W: np.ndarray, X: np.ndarray, y: np.ndarray, reg: float
) -> dict[str, dict[str, np.ndarray]]:
    """For each part of the objective, from the words for a slip to its value. RIGHT comes first."""
    (count, width), classes = X.shape, W.shape[1]
    scores, is_true = X @ W, np.eye(classes)[y]
    hinges, hinge_slopes = _svm(scores, is_true)
    losses, slopes = (hinges, hinge_slopes) if kind == "svm" else _softmax(scores, is_true)
    if kind == "softmax":
        slopes["is the SVM's: softmax's slopes are the probabilities, less 1 at the true class"] = (
            hinge_slopes[RIGHT]
        )
    divisors = {
        RIGHT: count,
        "is a sum over the rows, where it should be a mean: divide by N": 1,
        "is divided by N twice": count**2,
        "is averaged over the classes as well: divide by N alone": count * classes,
        "is divided by the number of features, not of rows": width,
        "is divided by the number of classes, not of rows": classes,
        "has the wrong sign": -count,
    }
    gradients = _each_divided({words: X.T @ value for words, value in slopes.items()}, divisors)
    squares = np.sum(W**2)
    return {
        "data loss": _each_divided(
            {words: terms.sum() for words, terms in losses.items()}, divisors
        ),
        "data gradient": gradients | {"is all zeros: it is not computed yet": 0 * W},
        "penalty": {
            RIGHT: reg * squares,
            "is missing: add reg * sum(W**2)": 0 * squares,
            "is not multiplied by reg": squares,
            "is halved: this objective has no factor ½": reg * squares / 2,
            "is doubled: the 2 belongs in its gradient": 2 * reg * squares,
            "is divided by N: add it after taking the mean": reg * squares / count,
            "is added once for each row: add it after taking the mean": reg * squares * count,
            "is subtracted, where it should be added": -reg * squares,
            "is a mean over W, where it should be a sum": reg * squares / W.size,
            "is the norm of W, which should be squared": reg * np.sqrt(squares),
            "is L1, where L2 is expected": reg * np.abs(W).sum(),
            "is the sum of W, which should be the sum of its squares": reg * W.sum(),
        },
        "penalty's gradient": {
            RIGHT: 2 * reg * W,
            "is missing: add 2 * reg * W": 0 * W,
            "is not multiplied by reg": 2 * W,
            "is halved: the derivative of W**2 is 2 * W": reg * W,
            "is divided by N: add it after taking the mean": 2 * reg * W / count,
            "is added once for each row: add it after taking the mean": 2 * reg * W * count,
            "is subtracted, where it should be added": -2 * reg * W,
            "is L1's, where L2's is expected": reg * np.sign(W),
        },
    }


def _svm(scores: np.ndarray, is_true: np.ndarray) -> tuple[dict, dict]:
    """Terms of the loss, and its slopes in the scores."""
    is_wrong = 1 - is_true
    lead = scores - (scores * is_true).sum(axis=1, keepdims=True)
    hinge = np.maximum(0, lead + 1) * is_wrong
    losses = {
        RIGHT: hinge,
        "counts the true class in the hinge, which adds Δ to each row: skip j = y": hinge + is_true,
        "leaves out the margin Δ = 1": np.maximum(0, lead),
        "subtracts the wrong way round: the margin is s_j - s_y + Δ": np.maximum(0, 1 - lead)
        * is_wrong,
        "does not clamp margins at zero": (lead + 1) * is_wrong,
        "squares the hinge": hinge**2,
        "takes the largest margin (Crammer and Singer's loss), not their sum": hinge.max(axis=1),
    }
    violated = (hinge > 0).astype(float)
    pull = is_true * violated.sum(axis=1, keepdims=True)
    slopes = {
        RIGHT: violated - pull,
        "lacks the true class's column, which gets -x for each violated margin": violated,
        "lacks the wrong classes' columns, which get +x where the margin is violated": -pull,
        "gives the true class -x once, not once for each violated margin": violated - is_true,
        "counts the true class among the violated margins": violated - pull - is_true,
        "uses the margins' sizes, not just whether they are above zero": hinge
        - is_true * hinge.sum(axis=1, keepdims=True),
    }
    return losses, slopes


def _softmax(scores: np.ndarray, is_true: np.ndarray) -> tuple[dict, dict]:
    logs = log_softmax(scores, axis=1)
    down_columns = log_softmax(scores, axis=0)
    wrong_axis = "normalises over the rows, where it should over the classes: use axis=1"
    losses = {
        RIGHT: -logs * is_true,
        "uses the logarithm to base 10, not the natural one": -logs * is_true / np.log(10),
        "uses the logarithm to base 2, not the natural one": -logs * is_true / np.log(2),
        "takes -ln p of every class, not of the true class alone": -logs,
        wrong_axis: -down_columns * is_true,
    }
    slopes = {
        RIGHT: np.exp(logs) - is_true,
        "does not subtract 1 from the true class's probability": np.exp(logs),
        "changes only the true class's column": (np.exp(logs) - 1) * is_true,
        wrong_axis: np.exp(down_columns) - is_true,
    }
    return losses, slopes


def _each_divided(sums: dict, divisors: dict[str, int]) -> dict[str, np.ndarray]:
    return {
        "; and it ".join(filter(None, (form, scale))): sums[form] / divisors[scale]
        for form, scale in product(sums, divisors)
    }
