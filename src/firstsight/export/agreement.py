"""Whether an export answers as its model does, on images that the run held out."""

from dataclasses import dataclass

import numpy as np

from firstsight.data.labels import TEST
from firstsight.data.samples import file_of
from firstsight.features.cache import Cache
from firstsight.labelled import LabelledImages
from firstsight.model.model import Model
from firstsight.model.predictions import PredictOptions, Response
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.progress import tracked

_IMAGES = 200


@dataclass(frozen=True)
class Agreement:
    count: int
    same: float  # the share of the answers
    shift: float  # the largest change in a class's mean probability


def agreement(model: Model, export: Model, data: LabelledImages) -> Agreement | None:
    """None if none of the images is still where it was."""
    rows = (
        data.labels.rows_in(TEST)
        if TEST in data.labels.splits
        else np.arange(len(data.images.names))
    )
    files = (file_of(data.images.items[row]) for row in rows[fixed_sample(len(rows), _IMAGES)])
    paths = [path for path in files if path and path.is_file()]
    with Cache() as cache:
        both = [
            list(
                tracked(
                    one.respond(paths, PredictOptions(), cache), "Checking the export", len(paths)
                )
            )
            for one in (model, export)
        ]
    pairs = [
        (a.outputs, b.outputs)
        for a, b in zip(*both, strict=True)
        if isinstance(a, Response) and isinstance(b, Response)
    ]
    if not pairs:
        return None
    target = model.target.as_classification("export")
    ours, theirs = np.swapaxes(pairs, 0, 1)
    is_same = (target.decide(ours) == target.decide(theirs)).reshape(len(pairs), -1).all(axis=1)
    shifts = target.probabilities(ours) - target.probabilities(theirs)
    return Agreement(len(pairs), float(is_same.mean()), float(np.abs(shifts.mean(axis=0)).max()))
