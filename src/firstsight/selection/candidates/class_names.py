"""With few labels, what the classes are called is evidence too.

SigLIP's vector for "a photo of NAME" is a linear classifier that needs no image. It joins the
average as one more member, so held-out images decide what it is worth.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from firstsight.data.label_names import are_words
from firstsight.features.transformer.siglip import Siglip
from firstsight.features.transformer.siglip_text import Captions
from firstsight.features.weights import WeightsUnavailable, is_downloaded
from firstsight.findings import warn
from firstsight.model.on_features.heads import LinearHead
from firstsight.selection.candidates.trials import Untuned
from firstsight.selection.task import Task, TransformedFold
from firstsight.utils.progress import announce

_FEW_IN_CLASS = 50  # training images, past which names add next to nothing


@dataclass(frozen=True)
class ClassNameSpec(Untuned):
    """Its pools end in SigLIP's pooled output."""

    def fit(self, fold: TransformedFold) -> tuple[LinearHead, dict[str, Any]]:
        vectors, width = fold.task.name_vectors[self.pools], fold.task.X.shape[1]
        coef = np.pad(vectors.astype(float), [(0, 0), (width - vectors.shape[1], 0)])
        return LinearHead("softmax", coef, np.zeros(len(coef))), {}


def with_class_names(task: Task, train_count: int) -> Task:
    """Unchanged if the labels are many, the classes have no real names, or no part is a SigLIP."""
    classes, parts = task.target.classes, task.extractor.parts
    views = [
        view
        for view in task.views
        if isinstance(parts[view.part], Siglip) and not view.is_for_ridge
    ]
    if (
        not views
        or not classes
        or train_count > _FEW_IN_CLASS * len(classes)
        or not are_words(classes)
    ):
        return task
    siglip = parts[views[-1].part]
    assert isinstance(siglip, Siglip)
    if (published := siglip.published) and not siglip.path and not is_downloaded(published, "text"):
        size = published.halves["text"].size / 1e6
        announce(f"To read the classes' names, it downloads {size:,.0f} MB more, once.")
    try:
        vectors = Captions(siglip)(f"a photo of {re.sub('[_-]', ' ', str(c))}." for c in classes)
    except WeightsUnavailable as error:
        warn("backbone-missing", f"The run goes on without reading the classes' names. {error}")
        return task
    return replace(task, name_vectors={views[-1].pools: vectors})
