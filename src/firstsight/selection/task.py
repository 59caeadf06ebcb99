"""All that a fit may see, and one fold of it as a classifier sees it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from firstsight.data.labels import MODEL, TEST, TRAIN
from firstsight.features.extractor import Extractor, Vectors, View
from firstsight.labelled import LabelledImages
from firstsight.linear.spectrum import Spectrum
from firstsight.linear.weights import ClassWeight
from firstsight.record import GIVEN_VALIDATION
from firstsight.selection.splits import plan
from firstsight.selection.splits.folds import Fold, cross_folds, one_fold
from firstsight.targets.answers import Answers, Truth
from firstsight.targets.kinds import target_for
from firstsight.targets.target import Target
from firstsight.transforms.affine import Affine
from firstsight.transforms.fitting import fit_transform

_MOST_VALIDATED = 50_000


@dataclass(frozen=True)
class Task:
    X: np.ndarray
    truth: Truth
    groups: np.ndarray
    target: Target
    seed: int = 0
    extractor: Extractor = field(default_factory=Vectors)
    is_repeat: np.ndarray | None = None  # a training row that copies an earlier one and its label
    # SigLIP's vector for each class's name, under the pools that end in its pooled output.
    name_vectors: dict[str, np.ndarray] = field(default_factory=dict)
    is_answer: np.ndarray | None = None  # a row that a model labelled, which is never held out
    spare_bytes: int | None = None  # that its export may hold beside a linear head
    is_for_validation: bool = False  # its fits are only scored, and never saved

    @classmethod
    def of(
        cls, data: LabelledImages, extractor: Extractor, class_weight: ClassWeight, seed: int
    ) -> "Task":
        """Test labels are erased, so that nothing fitted can depend on them."""
        labels, copies = data.labels, data.images.relations.copies
        first_of = dict[tuple[int, object], int]()
        for row in labels.rows_in(TRAIN):
            first_of.setdefault((copies[row], labels.values[row]), row)
        distinct = np.array(list(first_of.values()))
        is_repeat = labels.splits == TRAIN
        is_repeat[distinct] = False
        target = target_for(labels, distinct)
        truth = target.encode(labels.values).erased(labels.rows_in(TEST))
        if class_weight:
            target = target.as_classification("--class-weight")
            target = target.weighted(class_weight, truth[distinct])
        X = data.images.features(extractor)
        return cls(
            X,
            truth,
            data.groups,
            target,
            seed,
            extractor,
            is_repeat,
            is_answer=labels.given_by == MODEL,
        )

    @cached_property
    def strata(self) -> np.ndarray:
        return self.target.strata(self.truth)

    def folds(self, rows: np.ndarray, count: int) -> list[Fold]:
        folds = cross_folds(self._by_people(rows), self.strata, self.groups, count, self.seed)
        return [self._with_answers(fold, rows) for fold in folds]

    def one_fold(self, rows: np.ndarray, share: float) -> list[Fold]:
        folds = one_fold(self._by_people(rows), self.strata, self.groups, share, self.seed)
        return [self._with_answers(fold, rows) for fold in folds]

    def validation_folds(
        self, train: np.ndarray, val: np.ndarray, count: int | None
    ) -> tuple[list[Fold], str]:
        """The folds, and a name for the method."""
        if len(val):
            return [Fold(train, val)], GIVEN_VALIDATION
        if count is None and (size := len(self._by_people(train))) > plan.LARGE:
            share = min(0.2, _MOST_VALIDATED / size)
            return self.one_fold(train, share), "one validation split, as the data is large"
        folds = self.folds(train, count or plan.FOLDS)
        return folds, f"{len(folds)}-fold cross-validation"

    def answers(self, target: Target, rows: np.ndarray, outputs: np.ndarray) -> Answers:
        return target.answer(rows, outputs, self.truth[rows], self.groups[rows])

    @cached_property
    def views(self) -> list[View]:
        return self.extractor.views(self.X.shape[1])

    def columns(self, pools: str) -> slice:
        found = (slice(view.start, view.stop) for view in self.views if view.pools == pools)
        return slice(None) if pools == "all" else next(found)

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        """Copies count once in whatever is fitted."""
        return rows if self.is_repeat is None else rows[~self.is_repeat[rows]]

    def _by_people(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.is_answer is None else rows[~self.is_answer[rows]]

    def _with_answers(self, fold: Fold, rows: np.ndarray) -> Fold:
        if self.is_answer is None:
            return fold
        answers = rows[self.is_answer[rows]]
        unrelated = answers[~np.isin(self.groups[answers], self.groups[fold.held_out])]
        return Fold(np.union1d(fold.train, unrelated), fold.held_out)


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
        truth = task.truth[rows]
        transform = fit_transform(scale, reduce, task.X, rows, task.target, truth, task.seed)
        return cls(task, rows, fold.held_out, transform)

    def along(self, axes: np.ndarray) -> "TransformedFold":
        return replace(self, transform=self.transform.then(axes))

    @property
    def truth(self) -> Truth:
        """Of the training rows."""
        return self.task.truth[self.train_rows]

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
