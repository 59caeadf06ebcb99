"""What the labels so far say of every photo."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from firstsight.labelling.guessing.quick_model import QuickModel
from firstsight.labelling.pile import Features
from firstsight.selection.splits.folds import cross_folds

_CAPTION_SCALE = 100  # from a cosine to a logit, about as SigLIP learned it
_CAPTION_WORTH, _MODEL_WORTH = 3, 30
_LEAST_CHANCE = 1e-6
_FOLDS = 4


@dataclass(frozen=True, eq=False)
class Prior:
    """What is known of every photo before any label."""

    logits: np.ndarray  # NaN for a class that it knows nothing of
    worth: float  # labels a class, at which it counts half

    @classmethod
    def of_names(cls, photos: np.ndarray, captions: np.ndarray) -> "Prior":
        return cls(_CAPTION_SCALE * photos @ captions.T, _CAPTION_WORTH)

    @classmethod
    def of_model(cls, chances: np.ndarray) -> "Prior":
        return cls(np.log(chances.clip(_LEAST_CHANCE)), _MODEL_WORTH)


@dataclass(frozen=True, eq=False)
class Guesses:
    """Test labels are never learned from."""

    features: Features
    classes: list[str]
    rows: np.ndarray  # that it learns from, in the table's order
    labels: np.ndarray  # theirs, as places in the classes
    prior: Prior | None

    @cached_property
    def model(self) -> QuickModel | None:
        if len(np.unique(self.labels)) < 2:
            return None
        return QuickModel.fit(self.features, self.rows, self.labels, len(self.classes))

    @property
    def exist(self) -> bool:
        return bool(self.model or self.prior)

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """The prior counts for less as labels come. It alone speaks for a class with none."""
        logits = np.zeros((len(rows), len(self.classes)), np.float32)
        if self.model:
            logits = self.model.logits(self.features.Z[rows])
        if self.prior:
            sizes = np.bincount(self.labels, minlength=len(self.classes))
            before = self.prior.logits[rows]
            # A class that is new to the prior ties with its answer, so that the labels decide.
            tie = np.nanmax(before, axis=1, keepdims=True)
            before = np.where(
                np.isnan(before), np.where(sizes > 0, tie, tie + np.log(_LEAST_CHANCE)), before
            )
            trust = self.prior.worth / (self.prior.worth + np.median(sizes)) if self.model else 1
            logits = (1 - trust) * np.where(sizes > 0, logits, 0) + trust * before
        return softmax(logits, axis=1)

    def unseen_probabilities(self, rows: np.ndarray) -> np.ndarray:
        """As `probabilities`, but for a photo that was learned from, by a fit without it."""
        chances = self.probabilities(rows)
        for fold in (0, 1) if self.model else ():
            is_out = np.arange(len(self.rows)) % 2 == fold
            fitted = replace(self, rows=self.rows[~is_out], labels=self.labels[~is_out])
            if (is_asked := np.isin(rows, self.rows[is_out])).any():
                chances[is_asked] = fitted.probabilities(rows[is_asked])
        return chances

    def held_out_probabilities(self, groups: np.ndarray) -> np.ndarray:
        """For each labelled photo, from a fit without it or its relatives. NaN for the others."""
        chances = np.full((len(groups), len(self.classes)), np.nan, np.float32)
        if not self.model:
            return chances
        places = np.arange(len(self.rows))
        for fold in cross_folds(places, self.labels, groups[self.rows], _FOLDS, 0):
            known = self.rows[fold.train], self.labels[fold.train], len(self.classes)
            rows = self.rows[fold.held_out]
            logits = QuickModel.fit(self.features, *known).logits(self.features.Z[rows])
            chances[rows] = softmax(logits, axis=1)
        return chances
