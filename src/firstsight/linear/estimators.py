"""The SVM, softmax and sigmoid estimators."""

import warnings
from math import ceil
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from firstsight.errors import FirstsightError, check_choice
from firstsight.linear.conditioning import far_offsets, tamed
from firstsight.linear.losses import CrossEntropy, Hinge, Loss, Sigmoid
from firstsight.linear.penalties import Penalty
from firstsight.linear.problem import Problem, scores
from firstsight.linear.sgd import GradientDescent, safe_learning_rate
from firstsight.linear.solver import MAX_PASSES, Solution, Solver
from firstsight.linear.spectrum import Spectrum
from firstsight.linear.weights import ClassWeight, row_weights
from firstsight.utils.arrays import checked_rows, checked_tags, column_means

_RULES: dict[str, tuple[type, Any, str]] = {
    "reg": (Real, lambda x: 0 <= x < np.inf, "a number from 0 up"),
    "delta": (Real, lambda x: 0 < x < np.inf, "a number above 0"),
    "l1_ratio": (Real, lambda x: 0 <= x <= 1, "a number from 0 to 1"),
    "tol": (Real, lambda x: x > 0, "a number above 0"),
    "max_iter": (Integral, lambda x: x >= 1, "a whole number from 1 up"),
    "learning_rate": (Real, lambda x: 0 < x < np.inf, 'a number above 0, or "auto"'),
    "batch_size": (Integral, lambda x: x >= 1, "a whole number from 1 up"),
    "dropout": (Real, lambda x: 0 <= x < 1, "a number from 0 to below 1"),
}


class _LinearClassifier(ClassifierMixin, BaseEstimator):
    def __init__(
        self,
        reg: float = 1e-4,
        *,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        solver: str = "auto",
        tol: float = CrossEntropy.default_tol,
        max_iter: int = MAX_PASSES,
        random_state: int | np.random.RandomState | None = None,
        learning_rate: float | str = "auto",
        batch_size: int = 200,
        dropout: float = 0.0,
    ) -> None:
        self.reg = reg
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.dropout = dropout

    def _loss(self) -> Loss:
        return CrossEntropy()

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self._check_settings()
        rows, labels = self._checked(X, y)
        self._set_classes(labels)
        offsets = far_offsets(rows) * (self.fit_intercept and self.solver != "sgd")
        rows = rows - offsets if offsets.any() else rows
        rows, factors = (rows, 1) if self.solver == "sgd" else tamed(rows, self.reg, self.l1_ratio)
        spectrum = Spectrum.of(rows)
        problem = self._problem(rows, labels, sample_weight, spectrum.centre)
        if self.solver == "sgd":
            self._start_descent(problem)
            solution = self._descend(problem, spectrum, self.max_iter)
        else:
            solver = Solver(problem, spectrum, self._loss(), self.l1_ratio, self.fit_intercept)
            solution = solver.solve(self.reg, self.tol, self.max_iter)
        self._adopt(solution)
        self.coef_ *= factors
        self.intercept_ -= self.coef_ @ offsets
        if not self.converged_ and not self.dropout:  # dropout aims at another optimum
            warnings.warn(
                f"The fit stopped after {self.n_iter_} iterations at an objective of "
                f"{self.objective_:.6g}, which may be {self.gap_:.2g} above the optimum. "
                "Raise max_iter, reg or tol.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    @available_if(lambda self: self.solver == "sgd")
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """One epoch over these rows. The first call names all the `classes`."""
        self._check_settings()
        first = not hasattr(self, "loss_history_")
        rows, labels = checked_rows(self, X, y, reset=first)
        if first and classes is None:
            raise FirstsightError("classes must be passed on the first call to partial_fit.")
        if isinstance(self.class_weight, str):
            raise FirstsightError("partial_fit cannot balance what it has not seen: pass a dict.")
        if first:
            self._set_classes(np.asarray(classes))
        named = labels if classes is None else np.concatenate([labels, np.asarray(classes)])
        if len(unknown := np.setdiff1d(named, self.classes_)):
            raise FirstsightError(f"The labels {unknown} were not in the first call's classes.")
        problem = self._problem(rows, labels, sample_weight, column_means(rows))
        if first:
            self._start_descent(problem)
        self._adopt(self._descend(problem, None, ceil(len(rows) / self.batch_size)))
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Each class's score. For two, as in scikit-learn, the second's less the first's."""
        both = self._scores(X)
        return both[:, 1] - both[:, 0] if len(self.classes_) == 2 else both

    def predict(self, X: ArrayLike) -> np.ndarray:
        winners = self._scores(X).argmax(axis=1)
        return self.classes_[winners]

    def _checked(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        return checked_rows(self, X, y)

    def _scores(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "coef_")
        return scores(checked_rows(self, X, reset=False), self.coef_, self.intercept_)

    def _check_settings(self) -> None:
        check_choice("solver", self.solver, ("auto", "sgd"))
        for name, value in self.get_params().items():
            if name in _RULES and (name, value) != ("learning_rate", "auto"):
                kind, holds, expected = _RULES[name]
                if not isinstance(value, kind) or not holds(value):
                    raise FirstsightError(f"{name} must be {expected}, not {value!r}.")
        if self.dropout and self.solver != "sgd":
            raise FirstsightError('dropout needs solver="sgd".')

    def _set_classes(self, labels: np.ndarray) -> None:
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise FirstsightError("A classifier needs two classes or more, and y has one class.")

    def _problem(
        self, X: np.ndarray, y: np.ndarray, sample_weight: ArrayLike | None, centre: np.ndarray
    ) -> Problem:
        labels = np.searchsorted(self.classes_, y)
        weights = row_weights(labels, self.classes_.tolist(), self.class_weight, sample_weight)
        return Problem.of(X, centre, labels, weights, len(self.classes_))

    def _start_descent(self, problem: Problem) -> None:
        self._random = check_random_state(self.random_state)
        self._safe_rate = safe_learning_rate(problem.X, self.reg)
        self.coef_ = np.zeros(problem.shape)[:, 1:]
        self.intercept_ = np.zeros(problem.class_count)
        self.loss_history_: list[float] = []

    def _descend(self, problem: Problem, spectrum: Spectrum | None, steps: int) -> Solution:
        loss, W = self._loss(), np.column_stack([self.coef_, self.intercept_])
        penalty = Penalty.of(self.reg, self.l1_ratio, loss.penalised, self.fit_intercept)
        rate = self._safe_rate if self.learning_rate == "auto" else float(self.learning_rate)
        descent = GradientDescent(loss, penalty, rate, self.batch_size, self.dropout, self._random)
        self.loss_history_ += descent.descend(problem, W, steps)
        data = loss.run_pass(problem, W, False)
        objective = data.loss + penalty.value(W)
        descent.check(objective, problem.class_count)
        lower_bound = max(loss.lower_bound(W, data, penalty, spectrum), 0) if spectrum else 0
        return Solution(W, objective, abs(objective - lower_bound), len(self.loss_history_))

    def _adopt(self, solution: Solution) -> None:
        self.coef_, self.intercept_ = self._loss().split(solution.coefficients)
        self.objective_, self.gap_ = solution.objective, solution.gap
        self.n_iter_ = solution.passes
        self.converged_ = solution.meets(self.tol)


class SoftmaxClassifier(_LinearClassifier):
    """Minimises  mean cross-entropy + reg * (l1_ratio * sum|W| + (1 - l1_ratio) * sum W^2).

    The intercepts are not penalised, and sum to zero.

    Args:
        class_weight: None, "balanced", or a weight for each label.
        solver: "auto" solves to the optimum. "sgd" is the lecture's mini-batch descent, and alone
            uses `learning_rate`, `batch_size`, `dropout` and `random_state`.
        tol: The fit ends when `gap_` is at most `tol * objective_`.
        max_iter: The most passes over the data or, for "sgd", the number of steps.

    Attributes:
        coef_, intercept_: Of shapes (classes, features) and (classes,), for two classes too.
        objective_, gap_: The objective reached, and how far above the optimum it may be.
        converged_: Whether `tol` was met. If not, `fit` warns.
        loss_history_: For "sgd", the objective on each batch.
    """

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return softmax(self._scores(X), axis=1)

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        return log_softmax(self._scores(X), axis=1)


class SigmoidClassifier(_LinearClassifier):
    """Logistic regression for each of T tags, all fitted in one pass over X.

    `y` is (N, T): 1 for yes, 0 for no, and -1 or NaN for unknown, which is left out of the loss.
    The objective is the mean, over rows, of the sum of the tags' losses, plus the penalty. All else
    is as in `SoftmaxClassifier`, but there is no `class_weight` and no `partial_fit`.
    """

    partial_fit = available_if(lambda _: False)(_LinearClassifier.fit)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        return self._scores(X)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return expit(self._scores(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        return (self._scores(X) > 0).astype(int)

    def _loss(self) -> Loss:
        return Sigmoid()

    def _checked(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        return (rows := checked_rows(self, X)), checked_tags(y, len(rows))

    def _set_classes(self, labels: np.ndarray) -> None:
        if self.class_weight is not None:
            raise FirstsightError("Tags take no class_weight. Move a tag's threshold instead.")
        self.classes_ = np.arange(labels.shape[1])

    def _problem(
        self, X: np.ndarray, y: np.ndarray, sample_weight: ArrayLike | None, centre: np.ndarray
    ) -> Problem:
        weights = row_weights(np.zeros(len(y), int), [0], None, sample_weight)
        return Problem.of(X, centre, y, weights, y.shape[1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags


class SVMClassifier(_LinearClassifier):
    """The Weston-Watkins SVM, whose loss is  sum over j != y of max(0, s_j - s_y + delta).

    All else is as in `SoftmaxClassifier`, except that the intercepts are penalised, as in
    LIBLINEAR, and that scores are not probabilities. A column that lies over a thousand times its
    range from zero counts from its middle.
    """

    def __init__(
        self,
        reg: float = 1e-4,
        *,
        delta: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        solver: str = "auto",
        tol: float = Hinge.default_tol,
        max_iter: int = MAX_PASSES,
        random_state: int | np.random.RandomState | None = None,
        learning_rate: float | str = "auto",
        batch_size: int = 200,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            reg, l1_ratio=l1_ratio, fit_intercept=fit_intercept, class_weight=class_weight,
            solver=solver, tol=tol, max_iter=max_iter, random_state=random_state,
            learning_rate=learning_rate, batch_size=batch_size, dropout=dropout,
        )  # fmt: skip
        self.delta = delta

    def _loss(self) -> Loss:
        return Hinge(self.delta)
