"""All that a fit may see, and one fold of it as a classifier sees it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from firstsight.data.labels import TEST, TRAIN, Labels
from firstsight.evaluation.metrics import encode
from firstsight.features.extractor import Extractor, Vectors, View
from firstsight.linear.spectrum import Spectrum
from firstsight.linear.weights import class_weights
from firstsight.selection.splits import Fold
from firstsight.settings import Settings
from firstsight.transforms.affine import Affine
from firstsight.transforms.fitting import fit_transform


@dataclass(frozen=True)
class Task:
    X: np.ndarray
    labels: np.ndarray  # places in the classes, or else -1
    groups: np.ndarray
    classes: list[Any]
    class_weights: np.ndarray
    seed: int = 0
    extractor: Extractor = field(default_factory=Vectors)
    is_repeat: np.ndarray | None = None  # a training row that copies an earlier one and its label

    @classmethod
    def of(
        cls,
        X: np.ndarray,
        labels: Labels,
        groups: np.ndarray,
        copies: np.ndarray,
        extractor: Extractor,
        flags: Settings,
    ) -> "Task":
        """Test labels are erased, so that nothing fitted can depend on them."""
        train = labels.rows_in(TRAIN)
        classes = sorted(set(labels.values[train]))
        codes = encode(labels.values, classes)[0]
        codes[(codes >= len(classes)) | (labels.splits == TEST)] = -1
        train = train[np.unique(copies[train] * len(classes) + codes[train], return_index=True)[1]]
        is_repeat = (labels.splits == TRAIN) & ~np.isin(np.arange(len(X)), train)
        weights = class_weights(
            np.bincount(codes[train]), list(map(str, classes)), flags.class_weight
        )
        return cls(X, codes, groups, classes, weights, flags.seed, extractor, is_repeat)

    @cached_property
    def views(self) -> list[View]:
        return self.extractor.views(self.X.shape[1])

    def columns(self, pools: str) -> slice:
        found = (slice(view.start, view.stop) for view in self.views if view.pools == pools)
        return slice(None) if pools == "all" else next(found)

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        """Copies count once in whatever is fitted."""
        return rows if self.is_repeat is None else rows[~self.is_repeat[rows]]

    def weights(self, rows: np.ndarray) -> np.ndarray:
        return np.append(self.class_weights, 1)[self.labels[rows]]


@dataclass(frozen=True)
class TransformedFold:
    """The transform is fitted on the fold's training rows alone."""

    task: Task
    train_rows: np.ndarray
    held_out_rows: np.ndarray
    transform: Affine

    @classmethod
    def fit(cls, task: Task, fold: Fold, pools: str, scale: str, reduce: str) -> "TransformedFold":
        task = task if pools == "all" else replace(task, X=task.X[:, task.columns(pools)])
        rows = task.distinct(fold.train)
        transform = fit_transform(scale, reduce, task.X, rows, task.labels[rows], task.seed)
        return cls(task, rows, fold.held_out, transform)

    @cached_property
    def train(self) -> np.ndarray:
        return self.transform(self.task.X, self.train_rows)

    @cached_property
    def held_out(self) -> np.ndarray:
        return self.transform(self.task.X, self.held_out_rows)

    @property
    def train_in_place(self) -> tuple[np.ndarray, np.ndarray | None]:
        """An array, and which of its rows train. It is X itself where that saves a copy."""
        return (self.task.X, self.train_rows) if self.transform.is_identity else (self.train, None)

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(*self.train_in_place)
