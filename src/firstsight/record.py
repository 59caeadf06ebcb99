"""What run.json and `evaluate --json` hold. docs/files.md describes each field."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from firstsight.data.dataset import Skipped
from firstsight.data.labels import PERSON
from firstsight.findings import Finding
from firstsight.targets.defects import DefectScores
from firstsight.targets.target import Scores

FORMAT_VERSION = 1
TEST_SET, NESTED = "test set", "nested cross-validation"  # how a test was made
LEAKS_UNCHECKED = "leaks-unchecked"  # the code of a finding
GIVEN_VALIDATION = "the given validation set"


class ImageRecord(Struct, omit_defaults=True, frozen=True):
    path: str
    hash: str
    label: Any
    split: str
    unknown: list[str] = []  # tags that it may or may not have
    given_by: str = PERSON
    is_added: bool = False  # whether its label is from --add
    group: str | None = None  # if one was given
    file: str | None = None  # if that is not `path` in DATA's folder
    time: float | None = None  # of a frame in its clip, in seconds

    @property
    def is_later_frame(self) -> bool:
        """A clip's first frame has the clip's own path, and stands for it."""
        return self.time is not None and self.path.endswith(f"#t={self.time:.3f}")


class Candidate(Struct, omit_defaults=True, frozen=True, kw_only=True):
    """A classifier's settings, and how it did. Each has only the fields that apply to it."""

    classifier: str
    scale: str | None = None
    reduce: str | None = None
    pools: str | None = None
    reg: float | None = None
    l1_ratio: float | None = None
    k: int | None = None
    metric: str | None = None
    vote: str | None = None
    search: str | None = None
    members: list["Candidate"] = []
    weight: float | None = None  # of a member
    features: str | None = None  # where several were compared
    rows: int | None = None  # that it was screened on
    # On held-out rows.
    accuracy: float = -1.0
    standard_error: float = -1.0
    fold_accuracies: list[float] = []
    log_loss: float = -1.0
    # Of the final fit.
    objective: float | None = None
    gap: float | None = None
    converged: bool | None = None
    recall: float | None = None  # of an approximate search


@dataclass(frozen=True)
class Suspect:
    path: str
    label: Any
    predicted: Any
    confidence: float  # in `predicted`
    label_confidence: float


@dataclass(frozen=True)
class BackboneWeight:
    features: str
    weight: float
    rows: int


@dataclass(frozen=True)
class Estimate:
    accuracy: float
    interval: list[float]


@dataclass(frozen=True)
class CurvePoint(Estimate):
    images: int
    per_class: int | None


@dataclass(frozen=True)
class LearningCurve:
    points: list[CurvePoint]
    trend: str
    classes: list[Any]
    advice: str


@dataclass(frozen=True)
class RecallTarget:
    """The shares are measured on the held-out rows, with and without the threshold."""

    label: Any
    target: float
    count: int  # of unrelated held-out images
    needed: int  # for the target to be promised
    offset: float
    recall: float | None
    precision: float | None
    recall_before: float | None
    precision_before: float | None


@dataclass(frozen=True)
class Errors:
    misses: int
    false_alarms: int
    cost: float


@dataclass(frozen=True)
class ThresholdRow(Errors):
    threshold: float
    is_current: bool


@dataclass(frozen=True)
class ConstantAnswer(Errors):
    is_always: bool


@dataclass(frozen=True)
class ThresholdTable:
    label: Any
    count: int
    others: int
    weight: float
    rows: list[ThresholdRow]
    constant: ConstantAnswer


@dataclass(frozen=True)
class Epoch:
    epoch: int
    training_loss: float | None
    # Only runs of earlier releases have these.
    validation_loss: float | None = None
    validation_score: float | None = None


@dataclass(frozen=True)
class FineTuning:
    epochs: list[Epoch]
    blocks: int
    mirrors: bool
    step: float
    stochastic_depth: float
    share_seen: float
    frozen: float
    tuned: float
    average: float
    count: int
    gain: float
    interval: list[float]
    chosen: str
    upside_down: bool = False


@dataclass(frozen=True)
class MapHits:
    count: int
    hits: float


@dataclass(frozen=True)
class DetectorFacts:
    threshold: float
    false_alarms: float
    count: int
    needed: int
    maps: MapHits | None = None


@dataclass(frozen=True)
class Giveaway:
    label: str
    clue: str  # in words
    share: float  # of that label's images that have it
    share_of_others: float


@dataclass(frozen=True)
class Shortcut:
    giveaways: list[Giveaway]
    # Of the held-out images in which the clue is absent or misleading. None if they are too few.
    count: int
    accuracy: float | None
    interval: list[float] | None


@dataclass(frozen=True)
class Changes:
    added: int
    removed: int
    relabelled: int
    classes_added: list[str]
    classes_removed: list[str]
    settings: dict[str, list[Any]]  # the earlier value and the new one
    earlier_accuracy: float | None


@dataclass(frozen=True)
class SourcePaths:
    """None stands for data that was given in Python."""

    data: str | None
    val: str | None
    test: str | None
    more: list[str | None] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Method:
    """What a learner says of how it made its model."""

    best: Candidate
    trials: list[Candidate] = field(default_factory=list)
    dropped: list[Candidate] = field(default_factory=list)
    compared: list[Candidate] = field(default_factory=list)
    sampled: list[BackboneWeight] = field(default_factory=list)
    unfamiliar: Estimate | None = None  # on new series
    learning_curve: LearningCurve | None = None
    decisions: list[ThresholdTable] = field(default_factory=list)
    recall_targets: list[RecallTarget] = field(default_factory=list)
    fine_tuning: FineTuning | None = None
    detection: DetectorFacts | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What is known of a model on some labelled images. A run and an evaluation each have this."""

    model: str
    target: str
    features: dict[str, Any]  # the extractor's own description of itself
    test: Scores | None
    test_on_all: Scores | None  # with the images that were leaked or are not blind, if any
    test_by_group: Scores | None = None  # with one answer for each subject
    validation: Scores | None = None
    shortcut: Shortcut | None = None
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped]
    suspects: list[Suspect]
    # Groups of paths.
    related: list[list[str]]
    copies: list[list[str]]
    conflicts: list[list[str]]
    leaks: list[list[str]]

    @property
    def headline(self) -> Scores | None:
        return self.test or self.validation

    @property
    def image_count(self) -> int:
        scores = self.test_on_all or self.test
        return scores.count if scores else 0

    def findings_with(self, *codes: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.code in codes]


@dataclass(frozen=True, kw_only=True)
class RunRecord(Method, Outcome):
    format_version: int = FORMAT_VERSION
    date: str | None  # when it was made, in UTC
    parent: str | None  # the model that --from or `decide` started from
    classes: list[Any]
    counts: dict[str, int]
    mistakes: list[str]
    not_blind: list[str]
    changes: Changes | None
    sources: SourcePaths
    settings: dict[str, Any]
    seconds: dict[str, float]
    versions: dict[str, str]
    images: list[ImageRecord]

    @property
    def image_count(self) -> int:
        return sum(self.counts.values())

    @property
    def broken_promise(self) -> float | None:
        """A detector's rate of false alarms, if the test shows it to be above the promised one."""
        if self.detection and isinstance(self.test, DefectScores):
            ends = self.test.false_alarms_interval
            if ends and ends[0] > self.detection.false_alarms:
                return self.test.false_alarms
        return None

    @property
    def has_goal(self) -> bool:
        return bool(self.settings["class_weight"] or self.settings["min_recall"])


@dataclass(frozen=True)
class RecallOutcome:
    label: str
    target: float
    recall: float | None
    interval: list[float] | None
    is_met: bool | None


@dataclass(frozen=True)
class Share:
    share: float
    interval: list[float] | None


@dataclass(frozen=True)
class Shares:
    count: int
    labelled: int
    is_random: bool
    per_class: dict[str, Share]


@dataclass(frozen=True, kw_only=True)
class EvaluationRecord(Outcome):
    recall_targets: list[RecallOutcome]
    shares: Shares | None


@dataclass(frozen=True)
class DecisionRecord:
    decisions: list[ThresholdTable]
    recall_targets: list[RecallTarget]
    findings: list[Finding]
    target: str
    detection: DetectorFacts | None
    # Of the run that -o saved.
    path: str | None = None
    model: str | None = None
    test: Scores | None = None


def to_json(value: Any) -> Any:
    """As dicts, lists, text and numbers. Findings are also given as text, under `warnings`."""
    plain = msgspec.to_builtins(value, enc_hook=_as_builtin)
    if hasattr(value, "findings"):
        plain["warnings"] = list(map(str, value.findings))
    return plain


def _as_builtin(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)
