"""The flags, in groups. Each part of a run takes only the groups that it uses.

A tuple is a list of values to try. None leaves the choice to a default that depends on the data.
The flags that say how to read the data are in `data.dataset.Layout`.
"""

from dataclasses import dataclass

from firstsight.errors import FirstsightError
from firstsight.utils.text import some_of

CLASSIFIERS = ("knn", "svm", "softmax")  # naming them all leaves the choice to the search


@dataclass(frozen=True)
class Splitting:
    test_size: float | None = None
    shots: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class Features:
    features: str | None = None
    size: int | None = None
    channels: tuple[int, ...] | None = None
    max_size: int | None = None  # of the export, in bytes


@dataclass(frozen=True)
class Search:
    effort: str | None = None
    folds: int | None = None
    classifier: tuple[str, ...] = CLASSIFIERS
    scale: tuple[str, ...] | None = None
    reduce: tuple[str, ...] = ("none",)
    k: tuple[int, ...] | None = None
    metric: tuple[str, ...] | None = None
    vote: tuple[str, ...] | None = None
    search: str = "exact"
    reg: tuple[float, ...] | None = None
    l1_ratio: tuple[float, ...] = (0.0,)

    def allows(self, classifier: str) -> bool:
        return classifier in self.classifier or set(CLASSIFIERS) <= set(self.classifier)


@dataclass(frozen=True)
class Goal:
    """What the decision aims for. `decide` changes it without a new fit."""

    class_weight: str | dict[str, float] | None = None
    min_recall: dict[str, float] | None = None

    @property
    def named_classes(self) -> list[str]:
        weights = self.class_weight if isinstance(self.class_weight, dict) else {}
        return [*weights, *(self.min_recall or {})]

    def check_names(self, names: list[str]) -> None:
        for flag, given in (
            ("--class-weight", self.class_weight),
            ("--min-recall", self.min_recall),
        ):
            if isinstance(given, dict) and (strays := some_of(sorted(set(given) - set(names)))):
                raise FirstsightError(
                    f"{flag} names {strays}, but the classes are {some_of(names, 20)}."
                )


@dataclass(frozen=True)
class Tuning:
    fine_tune: bool = False


@dataclass(frozen=True)
class Detection:
    normal: str | None = None
    false_alarms: float | None = None
