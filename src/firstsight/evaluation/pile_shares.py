"""Each class's share of a pile in which only some images have labels."""

from collections.abc import Collection
from typing import Any

import numpy as np

from firstsight.data.dataset import Dataset
from firstsight.data.labels import encode
from firstsight.labelled import open_dataset
from firstsight.model.model import Model
from firstsight.utils.shares import class_shares


def pile_shares(
    model: Model, pile: Dataset, seen: Collection[str], is_random: bool
) -> dict[str, Any]:
    """The sample is the labelling page's own, or with `is_random` every labelled image.

    `seen` names images that the model has met, whose answers would hide its bias.
    """
    opened = open_dataset(pile)
    labels = opened.labels
    chances = model.probabilities(opened.images.features(model.extractor))
    given = np.flatnonzero(labels.is_given)
    truth, classes = encode(labels.values[given], model.classes)
    chances = np.pad(chances, [(0, 0), (0, len(classes) - chances.shape[1])])
    is_sample = np.array([name not in seen for name in opened.images.names[given]], bool)
    if not is_random and (is_drawn := labels.is_drawn[given].astype(bool)).any():
        is_sample, is_random = is_sample & is_drawn, True
    chances[given[~is_sample]] = truth[~is_sample, None] == np.arange(
        len(classes)
    )  # known outright
    is_random = is_random and bool(is_sample.any())
    shares = class_shares(chances, given[is_sample], truth[is_sample], is_random)
    return {
        "count": len(chances),
        "labelled": len(given),
        "is_random": is_random,
        "per_class": dict(zip(map(str, classes), shares, strict=True)),
    }
