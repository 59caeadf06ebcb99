"""What the labels so far say of every photo."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from firstsight.data.labels import TEST
from firstsight.features.transformer.siglip_text import Captions
from firstsight.labelling.label_table import Entries
from firstsight.labelling.learner import Learner
from firstsight.labelling.pile import Features, Pile
from firstsight.selection.splits import cross_folds

_CAPTION_SCALE = 100  # from a cosine to a logit, about as SigLIP learned it
_CAPTION_WORTH = 3  # labels a class, at which a class's name counts half
_SUSPECT_LEAD = 0.5


@dataclass(frozen=True, eq=False)
class Guesses:
    """Test labels are never learned from."""

    features: Features
    classes: list[str]
    rows: np.ndarray  # that it learns from, in the table's order
    labels: np.ndarray  # theirs, as places in the classes
    by_name: np.ndarray | None  # every photo's logits from the classes' names alone

    @classmethod
    def of(
        cls, pile: Pile, entries: Entries, classes: list[str], captions: Captions | None
    ) -> "Guesses | None":
        if not (features := pile.features):
            return None
        place = {name: number for number, name in enumerate(classes)}
        pairs = [
            (pile.row_of[n], place[e.label])
            for n, e in entries.items()
            if e.label and e.split != TEST
        ]
        rows, labels = np.array(pairs, int).reshape(-1, 2).T
        by_name, is_ready = None, features.is_ready[rows]
        if captions and pile.caption_vectors is not None and len(classes) > 1:
            texts = captions(f"a photo of {name}" for name in classes)
            by_name = _CAPTION_SCALE * pile.caption_vectors @ texts.T
        return cls(features, classes, rows[is_ready], labels[is_ready], by_name)

    @cached_property
    def learner(self) -> Learner | None:
        if len(np.unique(self.labels)) < 2:
            return None
        return Learner.fit(self.features, self.rows, self.labels, len(self.classes))

    @property
    def exist(self) -> bool:
        return bool(self.learner) or self.by_name is not None

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """The names count for less as labels come. Only a name speaks for a class with none."""
        logits = np.zeros((len(rows), len(self.classes)), np.float32)
        if self.learner:
            logits = self.learner.logits(self.features.Z[rows])
        if self.by_name is not None:
            sizes = np.bincount(self.labels, minlength=len(self.classes))
            trust = _CAPTION_WORTH / (_CAPTION_WORTH + np.median(sizes))
            logits = (1 - trust) * np.where(sizes > 0, logits, 0) + trust * self.by_name[rows]
        return softmax(logits, axis=1)

    def suspects(self, groups: np.ndarray) -> list[tuple[int, str, float]]:
        """Labelled photos that a fit without them puts elsewhere, with its guess and confidence."""
        places, found = np.arange(len(self.rows)), []
        for fold in (
            cross_folds(places, self.labels, groups[self.rows], 4, 0) if self.learner else []
        ):
            known = self.rows[fold.train], self.labels[fold.train], len(self.classes)
            rows, labels = self.rows[fold.held_out], self.labels[fold.held_out]
            chances = softmax(Learner.fit(self.features, *known).logits(self.features.Z[rows]), 1)
            leads = chances.max(axis=1) - chances[np.arange(len(rows)), labels]
            for i in np.flatnonzero(leads > _SUSPECT_LEAD):
                guess = self.classes[chances[i].argmax()]
                found.append((leads[i], (int(rows[i]), guess, float(chances[i].max()))))
        return [suspect for _, suspect in sorted(found, reverse=True)]
