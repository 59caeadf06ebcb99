"""What is wrong with the data: duplicates, leaks and labels that look mistaken."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from firstsight.data.dataset import Skipped
from firstsight.findings import CRITICAL, Finding, warn
from firstsight.labelled import LabelledImages
from firstsight.targets.scored_rows import UNRANKED, ScoredRows

MOST_SUSPECTS = 1000
KEEP_OUT = "Keep related images out of the test set."


@dataclass(frozen=True)
class Suspect:
    row: int
    path: str
    label: Any
    predicted: Any
    confidence: float  # in `predicted`
    label_confidence: float

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "row"}


@dataclass(frozen=True)
class Audit:
    """Each entry lists the rows of one group."""

    related: list[list[int]]
    copies: list[list[int]]
    conflicts: list[list[int]]  # copies with different labels
    leaks: list[list[int]]  # groups that lie in more than one split

    def record(self, names: np.ndarray) -> dict[str, list[list[str]]]:
        return {kind: [list(names[rows]) for rows in found] for kind, found in vars(self).items()}


def audit(data: LabelledImages) -> Audit:
    images, labels, groups = data.images, data.labels, data.groups

    def example(rows: list[int], differing: np.ndarray) -> str:
        return " and ".join(list({differing[row]: images.names[row] for row in rows}.values())[:2])

    related, copies = _members(groups), _members(images.relations.copies)
    if leaks := [rows for rows in related if len(set(labels.splits[rows])) > 1]:
        message = (
            f"Leak: {sum(map(len, leaks)):,} related images lie in more than one "
            f"split, such as {example(leaks[0], labels.splits)}. They may flatter the accuracy."
        )
        warn("leak", message, KEEP_OUT, CRITICAL, images.names[np.concatenate(leaks)])
    found = _members(images.relations.related) if labels.groups.any() and not leaks else []
    apart = [rows for rows in found if len(set(labels.splits[rows])) > 1]
    if (count := sum(map(len, apart))) > len(groups) / 10:
        message = (
            f"The given groups part {count:,} images that look related, such as "
            f"{example(apart[0], labels.splits)}."
        )
        warn("narrow-groups", message, "If they are, the accuracy is too high: give wider groups.")
    if conflicts := [rows for rows in copies if len(set(labels.values[rows])) > 1]:
        message = (
            f"Pictures whose copies have different labels: {len(conflicts):,}, such as "
            f"{example(conflicts[0], labels.values)}."
        )
        names = images.names[np.concatenate(conflicts)]
        warn("conflict", message, "Give each one label.", images=names)
    return Audit(related, copies, conflicts, leaks)


def find_suspects(
    held_out: list[ScoredRows], data: LabelledImages, classes: list[Any]
) -> list[Suspect]:
    """Rows that a model which never saw them puts in another class, the most surely first."""
    if not held_out:
        return []
    answers = ScoredRows.joined([part.brief() for part in held_out])
    sure, own = answers.confidence, answers.label_confidence
    wrong = np.flatnonzero(~answers.right & (answers.label_rank != UNRANKED))
    wrong = wrong[np.argsort((own - sure)[wrong], kind="stable")[:MOST_SUSPECTS]]
    columns = (column[wrong].tolist() for column in (answers.rows, answers.guesses, sure, own))
    return [
        Suspect(row, data.images.names[row], data.labels.values[row], classes[guess], *confidences)
        for row, guess, *confidences in zip(*columns, strict=True)
    ]


def findings_record(findings: list[Finding], skipped: list[Skipped]) -> dict[str, Any]:
    return {
        "findings": [dict(vars(finding)) for finding in findings],
        "warnings": list(map(str, findings)),
        "skipped": [dict(vars(skip)) for skip in skipped],
    }


def _members(groups: np.ndarray) -> list[list[int]]:
    members = defaultdict(list)
    for row in np.flatnonzero(np.bincount(groups)[groups] > 1).tolist():
        members[groups[row]].append(row)
    return sorted(members.values(), key=len, reverse=True)
