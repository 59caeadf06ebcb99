"""What is wrong with the data: duplicates, leaks and labels that look mistaken."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firstsight.data.dataset import Skipped
from firstsight.findings import Finding
from firstsight.labelled import LabelledImages
from firstsight.targets.scored_rows import ScoredRows
from firstsight.targets.target import Target
from firstsight.utils.groups import members_of

MOST_SUSPECTS = 1000
Groups = list[list[int]]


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
    leaks: list[list[int]]  # groups that came in more than one split

    @classmethod
    def of(cls, data: LabelledImages, conflicts: Groups, leaks: Groups) -> "Audit":
        copies = members_of(data.images.relations.copies)
        return cls(members_of(data.groups), copies, conflicts, leaks)

    def record(self, names: np.ndarray) -> dict[str, list[list[str]]]:
        return {kind: [list(names[rows]) for rows in found] for kind, found in vars(self).items()}


def find_suspects(
    held_out: list[ScoredRows], data: LabelledImages, target: Target
) -> list[Suspect]:
    """Rows that a model which never saw them labels otherwise, the most surely first."""
    if not held_out:
        return []
    answers = ScoredRows.joined([part.brief() for part in held_out])
    is_doubted, better, sure, own = answers.doubts()
    wrong = np.flatnonzero(is_doubted)
    wrong = wrong[np.argsort((own - sure)[wrong], kind="stable")[:MOST_SUSPECTS]]
    columns = (column[wrong].tolist() for column in (answers.rows, sure, own))
    return [
        Suspect(row, data.images.names[row], data.labels.values[row], guess, *confidences)
        for guess, row, *confidences in zip(target.named(better[wrong]), *columns, strict=True)
    ]


def findings_record(findings: list[Finding], skipped: list[Skipped]) -> dict[str, Any]:
    return {
        "findings": [dict(vars(finding)) for finding in findings],
        "warnings": list(map(str, findings)),
        "skipped": [dict(vars(skip)) for skip in skipped],
    }
