"""A model's answers on test images, and which of them are fair to score."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from firstsight.data.clips.frames import Frame, is_scenery
from firstsight.data.labels import Labels
from firstsight.evaluation.leaks import are_enough
from firstsight.images.image_set import ImageSet
from firstsight.labelled import LabelledImages
from firstsight.model.model import Model
from firstsight.targets.answers import Answers
from firstsight.targets.subjects import Subjects, members_of_subjects
from firstsight.targets.target import Scores, Target


@dataclass(frozen=True)
class Assessment:
    answers: Answers
    is_fair: np.ndarray  # false for an image that leaked, or is not blind
    method: str
    # The same rows' answers from fits that may have been helped by a leak, and so are too good.
    best_case: Answers | None = None

    @property
    def fair_answers(self) -> Answers | None:
        """None if too few are left for a figure."""
        if self.is_fair.all():
            return self.answers
        return self.answers.take(self.is_fair) if are_enough(self.is_fair) else None

    def scores(self, target: Target, labels: np.ndarray) -> tuple[Scores | None, Scores | None]:
        """The headline, and the scores on all the images if those differ."""

        def score(answers: Answers) -> Scores:
            return target.score(answers, labels[answers.rows], self.method)

        on_all = None if self.is_fair.all() else score(self.answers)
        if not (fair := self.fair_answers):
            return None, on_all
        scores = score(fair)
        if self.best_case and scores.interval:
            ends = [*scores.interval, *(score(self.best_case.take(self.is_fair)).interval or [])]
            scores = replace(scores, interval=[min(ends), max(ends)])
        return scores, on_all


def scores_by_group(model: Model, test: Assessment, labels: Labels) -> Scores | None:
    """With one answer for each given group, if the label is the same throughout each."""
    if not (fair := test.fair_answers):
        return None
    if not (members := members_of_subjects(labels.groups[fair.rows], labels.values[fair.rows])):
        return None
    subjects = model.subjects or Subjects.as_images(model.target)
    answers = subjects.answers(fair, members)
    return subjects.target.score(answers, labels.values[answers.rows], test.method)


def answers_of(model: Model, data: LabelledImages, rows: np.ndarray) -> Answers:
    truth = model.target.encode(data.labels.values[rows])
    outputs = model.outputs_of(data.images, rows)
    return by_clip(model.target.answer(rows, outputs, truth, data.groups[rows]), data, model.target)


def by_clip(answers: Answers, data: LabelledImages, target: Target) -> Answers:
    """The frames of each clip become one answer, at the row of its first."""
    if not data.images.has_clips:
        return answers
    order = np.argsort(answers.rows)
    places, outputs = pooled_by_clip(
        data.images, answers.rows[order], answers.outputs[order], target
    )
    firsts = answers.take(order[places])
    return target.answer(firsts.rows, outputs, firsts.truth, firsts.groups)


def pooled_by_clip(
    images: ImageSet, rows: np.ndarray, outputs: np.ndarray, target: Target
) -> tuple[np.ndarray, np.ndarray]:
    """The places among `rows` of the photos and of each clip's first frame, and their outputs."""
    members = defaultdict(list)
    for place, row in enumerate(rows.tolist()):
        item = images.items[row]
        members[item.file if isinstance(item, Frame) else row].append(place)
    are_scenery = np.array([is_scenery(images.items[row]) for row in rows])
    are_scenery[[places[0] for places in members.values()]] = False  # if no other frame was read
    pooled = [target.pooled_frames(outputs[some], are_scenery[some]) for some in members.values()]
    return np.array([places[0] for places in members.values()]), np.array(pooled)


def are_mistakes(answers: Answers, labels: np.ndarray, target: Target) -> np.ndarray:
    pairs = zip(labels[answers.rows], target.decode(answers.decisions), strict=True)
    return np.array([target.is_mistake(label, answer) for label, answer in pairs], bool)


def prediction_rows(
    parts: list[Answers], data: LabelledImages, target: Target
) -> list[dict[str, Any]]:
    """What predictions.csv holds. Of two answers for one image, the earlier stands."""
    found: dict[int, dict[str, Any]] = {}
    for answers in reversed(parts):
        columns = {
            "path": data.images.names[answers.rows],
            "split": data.labels.splits[answers.rows],
            "label": data.labels.values[answers.rows],
            "predicted": target.decode(answers.decisions),
            **{name: values.tolist() for name, values in target.details(answers).items()},
        }
        for row, *cells in zip(answers.rows.tolist(), *columns.values(), strict=True):
            found[row] = dict(zip(columns, cells, strict=True))
    return [found[row] for row in sorted(found)]
