"""Decision regions of the real estimators on points in the square from -1 to 1."""

import warnings
from base64 import b64encode
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field
from sklearn.exceptions import ConvergenceWarning

from firstsight.linear.estimators import SoftmaxClassifier, SVMClassifier
from firstsight.neighbors.classifier import KNNClassifier

GRID = 160
_MOST_PASSES = 300  # a redraw has to keep up with a drag
_L1_RATIOS = {"l2": 0.0, "elastic": 0.5, "l1": 1.0}

Coordinate = Annotated[float, Field(ge=-1, le=1)]


class Drawing(BaseModel):
    points: list[tuple[Coordinate, Coordinate, Annotated[int, Field(ge=0, le=4)]]] = Field(
        min_length=1, max_length=500
    )
    classifier: Literal["knn", "svm", "softmax"] = "knn"
    k: int = Field(1, ge=1, le=25)
    metric: Literal["l1", "l2"] = "l2"
    penalty: Literal["l2", "elastic", "l1"] = "l2"
    reg: float = Field(0.01, ge=1e-4, le=10)
    delta: float = Field(1.0, ge=0.1, le=10)


class Regions(BaseModel):
    side: int
    labels: str = Field(description="Base64 of a byte for each cell, in rows from the top.")
    strengths: str = Field(
        description="Likewise, from 0 to 255: vote share, probability or margin."
    )
    accuracy: float
    objective: float | None = None
    converged: bool = True


def regions(drawing: Drawing) -> Regions:
    points = np.array(drawing.points)
    X, y = points[:, :2], points[:, 2].astype(int)
    axis = (np.arange(GRID) + 0.5) / GRID * 2 - 1
    cells = np.column_stack([np.tile(axis, GRID), np.repeat(-axis, GRID)])
    model = _estimator(drawing, y)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the page says so
        model.fit(X, y)
    if isinstance(model, SVMClassifier):
        scores = cells @ model.coef_.T + model.intercept_
        second, first = np.sort(scores, axis=1)[:, -2:].T
        strengths = np.where(first - second >= drawing.delta, 1, 0.25)  # shows the margin as a band
    else:
        scores = model.predict_proba(cells)
        strengths = np.interp(scores.max(axis=1), [1 / max(2, scores.shape[1]), 1], [0, 1])
    return Regions(
        side=GRID,
        labels=b64encode(model.classes_[scores.argmax(axis=1)].astype(np.uint8).tobytes()).decode(),
        strengths=b64encode((255 * strengths).astype(np.uint8).tobytes()).decode(),
        accuracy=float(np.mean(model.predict(X) == y)),
        objective=getattr(model, "objective_", None),
        converged=getattr(model, "converged_", True),
    )


def _estimator(drawing: Drawing, y: np.ndarray) -> Any:
    if drawing.classifier == "knn" or len(set(y)) < 2:
        return KNNClassifier(min(drawing.k, len(y)), metric=drawing.metric)
    settings: dict[str, Any] = {"l1_ratio": _L1_RATIOS[drawing.penalty], "max_iter": _MOST_PASSES}
    if drawing.classifier == "svm":
        return SVMClassifier(drawing.reg, delta=drawing.delta, tol=5e-3, **settings)
    return SoftmaxClassifier(drawing.reg, tol=1e-3, **settings)
