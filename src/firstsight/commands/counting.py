"""Each class's share of a pile in which only some images have labels."""

from collections.abc import Collection

import numpy as np

from firstsight.data.dataset import Dataset, Layout
from firstsight.data.labels import BLIND, MODEL, TAGS
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import pooled_by_clip
from firstsight.evaluation.shares import PartlyLabelled, pile_shares
from firstsight.images.clips import with_frames
from firstsight.labelled import open_dataset
from firstsight.model.model import Model
from firstsight.record import Shares
from firstsight.targets.answers import Truth
from firstsight.targets.classification import Classification


def count_classes(
    model: Model, pile: Dataset, layout: Layout, seen: Collection[str], is_random: bool
) -> Shares | None:
    """The sample is the labelling page's own, or else with `is_random` every labelled image.

    `seen` names images that the model has met, whose answers would hide its bias.
    """
    if not is_random and not isinstance(model.target, Classification):
        return None
    target = model.target.as_classification("--random-sample")
    if pile.labels.is_known.all():
        raise FirstsightError("--random-sample counts a pile, and every image here has a label.")
    is_answer = pile.labels.given_by == MODEL
    pile = pile.relabelled(np.where(is_answer, None, pile.labels.values).tolist())  # type: ignore[call-overload]
    data = open_dataset(with_frames(pile), related=layout.related)
    everyone = np.arange(len(data.groups))
    outputs = model.outputs_of(data.images, everyone)
    if data.images.has_clips:
        everyone, outputs = pooled_by_clip(data.images, everyone, outputs, target)
    labels = data.labels.take(everyone)
    is_blind = labels.given_by == BLIND
    is_seen = np.array([name in seen for name in data.images.names[everyone]], bool)
    is_sample = labels.is_known & ~is_seen & (is_blind if is_blind.any() else is_random)

    named = [target.names_of(label) if label is not None else () for label in labels.values]
    names = target.names + sorted({name for own in named for name in own} - {*target.names})
    column_of = {name: column for column, name in enumerate(names)}
    values = np.zeros((len(named), len(names)), np.int8)
    is_known = np.repeat(labels.is_known[:, None], len(names), axis=1)
    for row in np.flatnonzero(labels.is_known):
        values[row, [column_of[name] for name in named[row]]] = 1
        unknown = getattr(labels.values[row], "unknown", ())
        is_known[row, [column_of[name] for name in unknown if name in column_of]] = False
    chances = target.probabilities(outputs)
    partly_labelled = PartlyLabelled(
        np.pad(chances, [(0, 0), (0, len(names) - chances.shape[1])]),
        Truth(values, is_known),
        data.groups[everyone],
        is_sample,
        is_counted=labels.is_known & ~is_sample,
        is_drawn_by_image=not is_blind.any(),
    )
    shares = pile_shares(partly_labelled, sum_to_one=labels.read_as != TAGS)
    per_class = dict(zip(names, shares, strict=True))
    return Shares(len(everyone), int(labels.is_known.sum()), bool(is_sample.any()), per_class)
