"""An export on its run's test images: its own figures, and whether it answers as the model does."""

from dataclasses import dataclass

import numpy as np

from firstsight.data.labels import TEST
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import answers_of
from firstsight.model.model import Model
from firstsight.record import TEST_SET
from firstsight.runs.saved import SavedRun
from firstsight.targets.answers import Answers
from firstsight.targets.target import Scores
from firstsight.utils.arrays import fixed_sample

_IMAGES = 200


@dataclass(frozen=True)
class Check:
    count: int
    same: float  # the share of the answers
    # If the images are test images, the export's answers and scores, and then the model's.
    answers: tuple[Answers, Answers] | None
    scores: tuple[Scores, Scores] | None


def check_export(model: Model, export: Model, run: SavedRun) -> Check | None:
    """None if the images are no longer where they were."""
    data, record = run.labelled_images(), run.record
    unfair = {*record.not_blind, *(p for one in record.findings_with("leak") for p in one.images)}
    rows = [row for row in data.labels.rows_in(TEST) if data.images.names[row] not in unfair]
    is_test = bool(rows) and record.test is not None and record.test.method == TEST_SET
    chosen = np.array(rows) if is_test else np.arange(len(record.images))
    chosen = chosen[fixed_sample(len(chosen), _IMAGES)]
    try:
        theirs, ours = (answers_of(one, data, chosen) for one in (export, model))
    except FirstsightError:
        return None
    target, labels = model.target, data.labels.values[chosen]
    pairs = zip(target.decode(ours.decisions), target.decode(theirs.decisions), strict=True)
    same = float(np.mean([target.are_alike(*pair) for pair in pairs]))
    if not is_test:
        return Check(len(chosen), same, None, None)
    scores = target.score(theirs, labels, TEST_SET), target.score(ours, labels, TEST_SET)
    return Check(len(chosen), same, (theirs, ours), scores)
