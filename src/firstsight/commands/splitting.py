"""Giving every image of a run its split, and knowing which test images are fair to score."""

from dataclasses import dataclass

import numpy as np

from firstsight.commands.request import Request
from firstsight.data.clips.frames import is_scenery
from firstsight.data.labels import EARLIER_RUN, PERSON, TEST, UNUSED, VAL, Labels
from firstsight.data.samples import file_of
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import Assessment, answers_of
from firstsight.evaluation.audit import Groups
from firstsight.evaluation.conflicts import without_conflicts
from firstsight.evaluation.leaks import (
    groups_across_splits,
    leaked_into_test,
    with_clean_validation,
)
from firstsight.evaluation.model_answers import with_answers_in_training
from firstsight.labelled import LabelledImages
from firstsight.learners.learner import Learned, Learner
from firstsight.record import NESTED, TEST_SET
from firstsight.targets.answers import Answers


@dataclass(frozen=True)
class Splits:
    data: LabelledImages
    conflicts: Groups  # copies with different labels
    leaks: Groups  # groups that are in more than one split
    is_test_given: bool


def split(data: LabelledImages, learner: Learner, request: Request) -> Splits:
    earlier, layout, given = request.earlier, request.layout, request.given.changed()
    data = with_answers_in_training(data)
    is_test_given = _has_own_test(data.labels, request)
    if is_test_given and "test_size" in given:
        raise FirstsightError("DATA has a test set, so --test-size does nothing. Leave it out.")
    if earlier:
        earlier.check_none_is_lost(data.images, request.given)
    if earlier and not given & {"exclude", "ignore_label"}:
        earlier.check_most_are_kept(data.images)
    data, conflicts = without_conflicts(data, layout)
    leaks = groups_across_splits(data)
    data = with_clean_validation(data, layout)
    if VAL in data.labels.splits and "folds" in given:
        raise FirstsightError("DATA has a validation set, so --folds does nothing. Leave it out.")
    before = earlier.splits(data.images, request.given) if earlier and not is_test_given else None
    data = _without_scenery(data.with_splits(learner.split(data, before)))
    return Splits(data, conflicts, leaks or groups_across_splits(data), is_test_given)


def _without_scenery(data: LabelledImages) -> LabelledImages:
    """A clip's label is not true of its frames of scenery, so only the test has them."""
    if not data.images.has_clips:
        return data
    is_unused = np.array(list(map(is_scenery, data.images.items))) & (data.labels.splits != TEST)
    return data.with_splits(np.where(is_unused, UNUSED, data.labels.splits))


def _has_own_test(labels: Labels, request: Request) -> bool:
    """Test images that are added, or are labelled on the page, join an earlier run's."""
    is_test = labels.splits == TEST
    if request.earlier:
        is_test &= (labels.given_by == PERSON) & (labels.origins != EARLIER_RUN)
        is_test &= ~labels.is_added.astype(bool) | (request.sources.test is not None)
    return bool(is_test.any())


def _rows_answered(answers: Answers | None, data: LabelledImages) -> np.ndarray:
    """With all the frames of a clip that has an answer."""
    if not answers or not data.images.has_clips:
        return answers.rows if answers else np.zeros(0, int)
    files = list(map(file_of, data.images.items))
    answered = {files[row] for row in answers.rows} - {None}
    return np.union1d(answers.rows, np.flatnonzero([file in answered for file in files]))


def assess(
    learned: Learned, data: LabelledImages, request: Request
) -> tuple[Assessment | None, list[str]]:
    """The test, and the names of the images in it that are no longer blind."""
    rows = data.labels.rows_in(TEST)
    parts = [learned.nested] if learned.nested else []
    if len(rows := np.setdiff1d(rows, _rows_answered(learned.nested, data))):
        parts.append(answers_of(learned.model, data, rows))
    if not parts:
        return None, []
    answers = Answers.joined(parts)
    is_swayed = np.zeros(len(data.groups), bool)
    if request.earlier and not request.layout.keeps("leaks"):
        is_swayed = request.earlier.not_blind(data.images, data.labels, answers.rows)
    is_fair = ~(leaked_into_test(data, request.layout) | is_swayed)[answers.rows]
    method = TEST_SET if (data.labels.splits[answers.rows] == TEST).all() else NESTED
    best_case = learned.nested_with_answers and Answers.joined(
        [learned.nested_with_answers, *parts[1:]]
    )
    return Assessment(answers, is_fair, method, best_case), data.images.names[is_swayed].tolist()
