"""How one kind of target is put into words. Its template has the target's name."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from firstsight.record import Outcome, RunRecord
from firstsight.report.formatting import Lines
from firstsight.report.pictures import Evidence, Thumbnails
from firstsight.targets.answers import Answers
from firstsight.targets.target import Prediction, Target


class Verdict(NamedTuple):
    headline: str
    context: str  # what to read it against


class Fix(NamedTuple):
    stake: float  # the share of the figure that it could move
    advice: str


class Kind(ABC):
    """`scores` are of the target's own type."""

    figure_name: ClassVar[str]
    merit_name: ClassVar[str | None] = None  # what compares candidates, if that is not the figure
    next_flags: ClassVar[tuple[str, ...]] = ()  # for the command that is suggested after `train`

    def figure(self, value: float) -> str:
        return f"{value:.1%}"

    def data_in_words(self, run: RunRecord) -> str:
        """What follows the number of images."""
        return f" in {len(run.classes):,} {run.target}"

    @abstractmethod
    def verdict(self, scores: Any, record: Outcome, noun: str = "image") -> Verdict: ...

    @abstractmethod
    def details(self, scores: Any) -> Lines:
        """More lines for the terminal."""

    @abstractmethod
    def fixes(self, scores: Any, record: Outcome) -> Iterator[Fix]: ...

    def other_ways(self, scores: Any, run: RunRecord) -> Iterator[str]:
        """Other kinds of model that tend to help such a run."""
        return iter(())

    @abstractmethod
    def sections(
        self, evidence: Evidence, answers: Answers, thumbnails: Thumbnails
    ) -> dict[str, Any]:
        """What its template needs."""

    @abstractmethod
    def answer_in_words(self, row: Prediction) -> str: ...

    @abstractmethod
    def columns(self, target: Target, top: int, may_decline: bool) -> list[str]:
        """Those of `predict --csv` that hold the answer."""

    def cells(self, row: Prediction) -> dict[str, Any]:
        """By heading, the cells of those columns."""
        return row

    def counted_as(self, row: Prediction) -> list[str]:
        """The names under which an answer is counted, at the end of `predict`."""
        return [str(row["label"])]
