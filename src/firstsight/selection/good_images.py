"""From good images to a detector, with a threshold that needs no bad one."""

from typing import Any

import numpy as np

from firstsight.data.labels import TRAIN
from firstsight.features.transformer.backbone import Backbone
from firstsight.findings import warn
from firstsight.labelled import LabelledImages
from firstsight.model.detection.coreset import learn, odd_above
from firstsight.model.detection.detector import Detector
from firstsight.model.detection.patches import patches_of
from firstsight.model.detection.scoring import WIDTH, PatchScores
from firstsight.model.training_index import Sketch, unusual_beyond
from firstsight.selection.to_model import training_index
from firstsight.targets.defects import Defects
from firstsight.targets.scored_rows import ScoredRows
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import rank_in_class
from firstsight.utils.parallel import parallel_map
from firstsight.utils.progress import tracked
from firstsight.utils.text import counted, some_of

_HELD_OUT = 200  # images that set the threshold, or more for a low rate
_SURELY_ODD = 4.0  # robust standard deviations, past which an image does not set the threshold


def fit_detector(
    backbone: Backbone, data: LabelledImages, good: Any, false_alarms: float, seed: int
) -> tuple[Detector, ScoredRows, int]:
    """The detector, its answers for good images held out by group, and their number of groups."""
    rows = np.random.default_rng(seed).permutation(data.labels.rows_in(TRAIN))
    rows = rows[np.argsort(rank_in_class(data.groups[rows]), kind="stable")]  # each group in turn
    groups = data.groups[rows]
    backbone.prepare()
    grids = parallel_map(lambda row: patches_of(backbone, data.images.picture(row, backbone)), rows)
    most_held = max(_HELD_OUT, round(5 / false_alarms))
    learned = learn(tracked(grids, "Remembering good patches", len(rows)), groups, most_held)

    scores, is_final = learned.scores, learned.is_final
    usual = np.where(is_final, np.median(scores[is_final]), np.median(scores[-_HELD_OUT:]))
    limit = odd_above(scores[is_final], _SURELY_ODD) / np.median(scores[is_final])
    is_odd = scores / usual > limit
    if len(names := data.images.names[rows[np.argsort(-scores / usual)[: is_odd.sum()]]]):
        message = (
            f"{counted(len(names), 'training image')} may be defective: {some_of(names, 3)}. "
            "The odd patches are kept out of the memory."
        )
        warn("odd-images", message, "Look at them, and move those that are.", images=names)
    counts = is_final & ~is_odd
    count = len(np.unique(groups[counts]))
    target = Defects.above(good, unusual_beyond(scores[counts], count, false_alarms))

    blank = Sketch(Affine(matrix=np.zeros((WIDTH, 1), "f")), np.zeros((len(rows), 1), "f2"), "l2")
    index = training_index(data, rows, np.zeros(len(rows), int), blank, None)
    logits = np.outer(np.log(scores[is_final]), [0, 1])
    answers = target.scored(rows[is_final], logits, np.zeros(len(logits), int))
    return Detector.of(PatchScores.of(backbone, learned.memory), target, index), answers, count
