"""The mistakes by pair of classes, and the confusion matrix, cut down to what can be read."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

_MOST_CLASSES = 100
_MOST_PAIRS = 200


@dataclass(frozen=True)
class Pair:
    """The images of one class that were taken for another."""

    names: tuple[str, str]
    places: list[int]  # among the answers, the most confident first


@dataclass(frozen=True)
class Cell:
    count: int
    share: float  # of its row
    pair: int | None  # a place in the pairs


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    cells: dict[tuple[int, int], Cell]  # by row and column; none is empty
    pairs: list[Pair]  # the commonest first
    pair_count: int
    left_out: int

    @classmethod
    def of(
        cls, truth: np.ndarray, guesses: np.ndarray, confidence: np.ndarray, classes: list[Any]
    ) -> "Confusion":
        counts = Counter(zip(truth.tolist(), guesses.tolist(), strict=True))
        wrong, places_of = np.flatnonzero(truth != guesses), defaultdict(list)
        for place in wrong[np.argsort(-confidence[wrong], kind="stable")].tolist():
            places_of[int(truth[place]), int(guesses[place])].append(place)
        ranked = sorted(places_of, key=lambda cell: -len(places_of[cell]))
        pairs = [
            Pair((str(classes[a]), str(classes[b])), places_of[a, b])
            for a, b in ranked[:_MOST_PAIRS]
        ]
        pair_of = {cell: n for n, cell in enumerate(ranked[:_MOST_PAIRS])}

        by_trouble = dict.fromkeys([c for cell in ranked for c in cell] + list(range(len(classes))))
        at = {c: i for i, c in enumerate(sorted(list(by_trouble)[:_MOST_CLASSES]))}
        totals = np.bincount(truth)
        cells = {
            (at[t], at[g]): Cell(count, count / totals[t], pair_of.get((t, g)))
            for (t, g), count in counts.items()
            if t in at and g in at
        }
        return cls([str(classes[c]) for c in at], cells, pairs, len(ranked), len(classes) - len(at))
