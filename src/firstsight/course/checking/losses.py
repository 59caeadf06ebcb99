"""Checking a student's loss or distances, and naming the likely mistake."""

from collections.abc import Callable

import numpy as np

from firstsight.course.checking.common_mistakes import catalogue
from firstsight.course.checking.distances import distance_mistakes, gives_distances
from firstsight.course.checking.student_layer import takes
from firstsight.course.checking.verdict import Verdict, matching, slips_in
from firstsight.errors import FirstsightError, check_choice

LossFunction = Callable[[np.ndarray, np.ndarray, np.ndarray, float], tuple[float, np.ndarray]]

_FORM = (
    "The function must take (W, X, y, reg) and return (loss, dW), or take (scores, y) and return "
    "(loss, dscores), or compute distances."
)
_KINDS = ("svm", "softmax")
_ROWS, _FEATURES, _CLASSES, _REG = 11, 7, 4, 0.3  # all different, so that a mix-up shows


def check(fn: Callable, loss: str | None = None) -> Verdict:
    """Compares a function with the reference, and prints what it finds.

    `fn` is a loss, `fn(W, X, y, reg) -> (loss, dW)` or `fn(scores, y) -> (loss, dscores)`. Or it
    gives L2 distances: a classifier's `compute_distances_...` method, or `fn(X, X_train)`.
    `loss` is "svm" or "softmax". Without it, the name of `fn` decides, or else its answers.
    """
    if callable(loss) or getattr(fn, "__name__", "").endswith(("_forward", "_backward")):
        raise FirstsightError("To check a layer, call check_layer(forward, backward).")
    if loss is not None:
        check_choice("loss", loss := loss.lower(), _KINDS)
    if takes(fn, 4):
        verdict = _check_loss(fn, loss, "dW")
    elif loss is None and (takes(fn, 1) or takes(fn, 2)) and gives_distances(fn):
        verdict = Verdict("distances", distance_mistakes(fn))
    elif takes(fn, 2):
        verdict = _check_loss(_on_weights(fn), loss, "dscores")
        if _changes_scores(fn):
            verdict.slips.append("It changes the scores or y in place, and so its caller's arrays.")
    else:
        raise FirstsightError(_FORM)
    print(verdict)
    return verdict


def _on_weights(of_scores: Callable) -> LossFunction:
    """A loss of the scores as a loss of W, with the right penalty."""

    def loss(W: np.ndarray, X: np.ndarray, y: np.ndarray, reg: float) -> tuple[float, np.ndarray]:
        value, slopes = _checked(of_scores(X @ W, y.copy()), "dscores", (len(X), W.shape[1]))
        return float(value + reg * np.sum(W**2)), X.T @ slopes + 2 * reg * W

    loss.__name__ = getattr(of_scores, "__name__", "")
    return loss


def _changes_scores(fn: Callable) -> bool:
    scores, y = np.arange(9.0).reshape(3, 3), np.arange(3)
    fn(given := scores.copy(), labels := y.copy())
    return not (np.array_equal(given, scores) and np.array_equal(labels, y))


def _check_loss(fn: LossFunction, loss: str | None, gradient_name: str) -> Verdict:
    random = np.random.default_rng(0)
    W = random.normal(size=(_FEATURES, _CLASSES))
    X = random.normal(size=(_ROWS, _FEATURES))
    y = np.arange(_ROWS) % _CLASSES
    if gradient_name == "dscores":  # then W is the scores
        W, X = X @ W, np.eye(_ROWS)

    # The answer at reg = 0 is the data's part, and what reg adds to it is the penalty's.
    (data_loss, data_gradient), (total, gradient) = (_call(fn, W, X, y, reg) for reg in (0.0, _REG))
    found = {
        "data loss": data_loss,
        "data gradient": data_gradient,
        "penalty": total - data_loss,
        "penalty's gradient": gradient - data_gradient,
    }

    known = {kind: catalogue(kind, W, X, y, _REG) for kind in _KINDS}
    # A penalty that lacks its factor reg is there at reg = 0 too, and hides in the data's part.
    for data, penalty, whole in (
        ("data loss", "penalty", np.sum(W**2)),
        ("data gradient", "penalty's gradient", 2 * W),
    ):
        if any(matching(found[data] - whole, known[kind][data]) is not None for kind in _KINDS):
            found[data], found[penalty] = found[data] - whole, found[penalty] + whole

    def likeness(kind: str) -> tuple[bool, ...]:
        explained = (
            matching(found[p], known[kind][p]) is not None for p in ("data loss", "data gradient")
        )
        return kind in getattr(fn, "__name__", "").lower(), *explained

    kind = loss or max(_KINDS, key=likeness)
    slips = []
    for part, value in found.items():
        slips += slips_in(part, value, known[kind][part], gradient_name)
    if kind == "softmax" and _overflows(fn):
        slips.append(
            "Scores such as 123, 456 and 789 overflow exp. Subtract each row's own largest score "
            "first, which changes no probability."
        )
    if kind == "svm" and not slips and _drops_tied_classes(fn):
        slips.append(
            "It drops wrong classes whose score equals the true one's, so at W = 0 the loss is not "
            "C - 1. Skip the true class by its index, not by the value of its margin."
        )
    if _changes_its_arguments(fn, W, X, y):
        slips.append("It changes W, X or y in place, and so its caller's arrays.")
    return Verdict(kind, slips)


def _call(
    fn: LossFunction, W: np.ndarray, X: np.ndarray, y: np.ndarray, reg: float
) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(all="ignore"):
        return _checked(fn(W.copy(), X.copy(), y.copy(), reg), "dW", W.shape)


def _checked(result: object, name: str, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(result, tuple | list) or len(result) != 2 or any(r is None for r in result):
        raise FirstsightError(_FORM)
    value, dW = (np.asarray(part, float) for part in result)
    if value.size != 1:
        raise FirstsightError(f"The loss must be one number, and has shape {value.shape}.")
    if dW.shape != shape:
        whose = "W's shape {}, which is (D, C)" if name == "dW" else "the scores' shape {}"
        raise FirstsightError(f"{name} must have {whose.format(shape)}, not {dW.shape}.")
    return value.reshape(()), dW


def _overflows(fn: LossFunction) -> bool:
    """The second row also defeats one shift for the whole matrix."""
    X = np.array([[123.0, 456, 789], [-789, -456, -123]])
    y = np.array([2, 2])
    try:
        return not all(np.isfinite(part).all() for part in _call(fn, np.eye(3), X, y, 0.0))
    except (OverflowError, ZeroDivisionError):  # as Python's own arithmetic reports it
        return True


def _drops_tied_classes(fn: LossFunction) -> bool:
    return not np.isclose(_call(fn, np.zeros((3, 3)), np.eye(3), np.arange(3), 0.0)[0], 2)


def _changes_its_arguments(fn: LossFunction, *arrays: np.ndarray) -> bool:
    W, X, y = given = [array.copy() for array in arrays]
    with np.errstate(all="ignore"):
        fn(W, X, y, _REG)
    return not all(map(np.array_equal, given, arrays))
