"""Calibrating a model for subjects, on those that were held out."""

from firstsight.data.labels import Labels
from firstsight.findings import collect_findings
from firstsight.selection.decisions.goal import decide_for
from firstsight.settings.groups import Goal
from firstsight.targets.answers import Answers
from firstsight.targets.subjects import Subjects, members_of_subjects
from firstsight.targets.target import Target

_FEWEST_SUBJECTS = 8


def fit_subjects(
    goal: Goal, target: Target, held_out: Answers | None, labels: Labels
) -> Subjects | None:
    """None unless the given groups are subjects, each with one label."""
    if not held_out:
        return None
    members = members_of_subjects(labels.groups[held_out.rows], labels.values[held_out.rows])
    if len(members) < _FEWEST_SUBJECTS:
        return None
    pooled = Subjects.as_images(target).answers(held_out, members)
    calibration = target.calibration_for(pooled)
    calibrated = Subjects(calibration, target).answers(held_out, members)
    with collect_findings():  # the images' decision has given the same warnings
        return Subjects(calibration, decide_for(goal, target, calibrated).target)
