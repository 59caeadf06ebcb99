"""Two runs' answers for the same images. docs/files.md describes the fields."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from firstsight.errors import FirstsightError
from firstsight.targets.classification import Classification
from firstsight.targets.target import Target
from firstsight.utils.groups import united
from firstsight.utils.statistics import interval, paired_interval


@dataclass(frozen=True)
class Tested:
    path: str
    label: Any
    answer: Any
    group: int | None


@dataclass(frozen=True)
class RunSummary:
    path: str
    target: str
    features: str
    chosen: str
    train: int
    count: int | None
    interval: list[float] | None
    accuracy: float | None  # its test's figure
    settings: dict[str, Any]
    answers: int


@dataclass(frozen=True)
class Contender:
    summary: RunSummary
    target: Target
    tested: dict[str, Tested]  # by hash


@dataclass(frozen=True)
class ClassChange:
    """Each list has the first run's value, and then the other's."""

    count: int
    recalls: list[float | None]
    false_alarms: list[int]


@dataclass(frozen=True)
class ChangedAnswer:
    path: str
    label: str
    answers: list[str]
    gain: int  # 1 if it is right now, and -1 if it was


@dataclass(frozen=True)
class Comparison:
    runs: list[str]
    settings: dict[str, list[Any]]
    goal: dict[str, Any]
    same_test_set: bool
    shared: int
    relabelled: int
    # These need an image that both were tested on.
    accuracies: list[float] | None = None
    difference: float | None = None
    interval: list[float] | None = None
    costs: list[float] | None = None
    saving_interval: list[float] | None = None
    meets_recall: list[bool] = field(default_factory=list)
    better: str | None = None
    per_class: dict[str, ClassChange] = field(default_factory=dict)
    changed: list[ChangedAnswer] = field(default_factory=list)


@dataclass(frozen=True)
class Comparisons:
    runs: list[RunSummary]
    comparisons: list[Comparison]


def compare_two(first: Contender, second: Contender) -> Comparison:
    """The goal is the later run's, if it has one."""
    if first.target.kind != second.target.kind:
        raise FirstsightError(
            f"A model of {first.target.kind} cannot be set against one of {second.target.kind}."
        )
    shared = [digest for digest in first.tested if digest in second.tested]
    sides = [[run.tested[digest] for digest in shared] for run in (first, second)]
    before, after = first.summary.settings, second.summary.settings
    judge = second if after["class_weight"] or after["min_recall"] else first
    target, goal = judge.target, judge.summary.settings
    result = Comparison(
        runs=[first.summary.path, second.summary.path],
        settings={name: [old, after[name]] for name, old in before.items() if old != after[name]},
        goal={name: goal[name] for name in ("class_weight", "min_recall")},
        same_test_set=0 < len(shared) == len(first.tested) == len(second.tested),
        shared=len(shared),
        relabelled=sum(str(a.label) != str(b.label) for a, b in zip(*sides, strict=True)),
    )
    if not shared:
        return result

    groups = united(*(np.array([image.group for image in side]) for side in sides))
    costs = np.array(
        [[target.cost(one.label, one.answer) for one in side] for side in sides], float
    )
    unit = costs.max() or 1
    saving = [unit * end for end in paired_interval((costs[0] - costs[1]) / unit, groups)]
    better = None
    if saving[0] > 0 or saving[1] < 0:
        better = result.runs[int(saving[0] > 0)]
    result = replace(
        result, costs=costs.mean(axis=1).tolist(), saving_interval=saving, better=better
    )
    if isinstance(target, Classification):
        return _with_classes(result, target, sides, costs == 0, groups)
    return result


def _with_classes(
    result: Comparison,
    target: Classification,
    sides: list[list[Tested]],
    is_right: np.ndarray,
    groups: np.ndarray,
) -> Comparison:
    """A run that is nearer to the recall targets is the better, whatever its costs."""
    gains = is_right[1].astype(int) - is_right[0]
    gaps = [_recall_gap(target, side, groups, result.goal["min_recall"] or {}) for side in sides]
    changed = [
        ChangedAnswer(new.path, str(new.label), [str(old.answer), str(new.answer)], gain)
        for old, new, gain in zip(*sides, gains.tolist(), strict=True)
        if str(old.answer) != str(new.answer)
    ]
    return replace(
        result,
        accuracies=is_right.mean(axis=1).tolist(),
        difference=float(gains.mean()),
        interval=paired_interval(gains, groups),
        meets_recall=[gap == 0 for gap in gaps],
        better=result.better if gaps[0] == gaps[1] else result.runs[int(np.argmin(gaps))],
        per_class=_per_class(target, sides),
        changed=sorted(changed, key=lambda image: (image.gain, image.path)),
    )


def _recall_gap(
    target: Classification, images: list[Tested], groups: np.ndarray, wanted: dict[str, float]
) -> float:
    """How far the recalls are below their targets, beyond what chance explains."""
    total = 0.0
    for name, share in wanted.items():
        if rows := [n for n, one in enumerate(images) if name in target.names_of(one.label)]:
            is_caught = np.array([name in target.names_of(images[n].answer) for n in rows])
            total += max(0, share - interval(is_caught, groups[rows])[1])
    return total


def _per_class(target: Classification, sides: list[list[Tested]]) -> dict[str, ClassChange]:
    def counted(images: list[Tested]) -> tuple[Counter[str], Counter[str], Counter[str]]:
        sizes, hits, false_alarms = Counter[str](), Counter[str](), Counter[str]()
        for image in images:
            has, given = target.names_of(image.label), target.names_of(image.answer)
            sizes.update(has)
            hits.update(has & given)
            false_alarms.update(target.wrongly_given(image.label, image.answer))
        return sizes, hits, false_alarms

    counts = list(map(counted, sides))
    return {
        name: ClassChange(
            max(sizes[name] for sizes, _, _ in counts),
            [hits[name] / sizes[name] if sizes[name] else None for sizes, hits, _ in counts],
            [false_alarms[name] for _, _, false_alarms in counts],
        )
        for name in sorted({*counts[0][0], *counts[1][0]})
    }
