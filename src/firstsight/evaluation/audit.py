"""What is wrong with the data: duplicates, leaks and labels that look mistaken."""

from typing import Any

from firstsight.labelled import LabelledImages
from firstsight.record import Suspect
from firstsight.targets.answers import Answers
from firstsight.targets.target import Target
from firstsight.utils.groups import members_of

MOST_SUSPECTS = 1000
Groups = list[list[int]]  # the rows of each


def audit(data: LabelledImages, conflicts: Groups, leaks: Groups) -> dict[str, Any]:
    """The fields of an `Outcome` that tell of the data."""
    groups = {
        "related": members_of(data.groups),
        "copies": members_of(data.images.relations.copies),
        "conflicts": conflicts,
        "leaks": leaks,
    }
    names = data.images.names
    paths = {kind: [names[rows].tolist() for rows in found] for kind, found in groups.items()}
    return paths | {"skipped": data.images.skipped}


def find_suspects(answers: Answers, data: LabelledImages, target: Target) -> list[Suspect]:
    """Labels that a model which never saw them contradicts, the most surely first."""
    plain = target.fit_decision(answers)  # without any recall target
    scores = plain.score(plain.decide_again(answers), data.labels.values[answers.rows], "")
    if not scores.can_doubt_labels:
        return []
    doubts = sorted(target.doubts(answers), key=lambda one: one.label_confidence - one.confidence)
    names, labels = data.images.names, data.labels.values
    return [Suspect(names[row], labels[row], *rest) for row, *rest in doubts[:MOST_SUSPECTS]]
