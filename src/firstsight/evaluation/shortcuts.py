"""Whether the files give the labels away, as they do when each class has its own source.

Each clue sorts the images into a few kinds, such as sizes or cameras. For each label, an image is
guessed to have it if its kind is commoner among the images that do than among the others. The
counts leave out the image's own group. A clue whose guesses are mostly right is a shortcut: the
model may have learned the source. Only the images for which the guess is wrong can show otherwise.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log

import numpy as np

from firstsight.data.labels import NUMBERS, TRAIN, UNUSED, VAL, Labels, names_in
from firstsight.evaluation.assessment import are_mistakes
from firstsight.evaluation.clues import Clues, clues_of
from firstsight.findings import CRITICAL, WARNING, warn
from firstsight.labelled import LabelledImages
from firstsight.record import Giveaway, Shortcut
from firstsight.targets.answers import Answers
from firstsight.targets.target import Target
from firstsight.utils.arrays import fixed_sample, rank_in_class
from firstsight.utils.statistics import interval
from firstsight.utils.text import counted, quoted, some_of

_SAMPLE, _FEWEST_IN_CLASS = 400, 12  # images whose headers are read
_MOST_CHECKED = 5000  # answers, once a shortcut is found
_LEAST_GAP = 0.55  # between the shares of a label's images, and of others, that have the clue
_CHANCE = 0.001  # of any false finding
_FEWEST_EXCEPTIONS = 3  # unrelated ones
_BINS = 6


@dataclass(frozen=True)
class _Found:
    giveaway: Giveaway
    label: object
    clue: str


def find_shortcut(
    data: LabelledImages, parts: Sequence[Answers | None], target: Target
) -> Shortcut | None:
    """`parts` are answers for images that the model did not learn from, the best first."""
    items = data.images.items
    if isinstance(items, np.ndarray) or not (given := [part for part in parts if part]):
        return None
    names = _names(data.labels)
    sample = _sample(data, names)
    clues = {row: clues_of(items[row]) for row in sample.tolist()}
    kinds = _kinds(list(clues.values()), len(sample))
    found = list(_giveaways(kinds, [names[row] for row in sample], data.groups[sample]))
    if not found:
        return None

    answers = Answers.joined(given)
    places = np.unique(answers.rows, return_index=True)[1]
    answers = answers.take(places[fixed_sample(len(places), _MOST_CHECKED)])
    clues |= {row: clues_of(items[row]) for row in answers.rows.tolist() if row not in clues}
    rows, is_exception = np.array(list(clues)), np.zeros(len(names), bool)
    kinds = _kinds(list(clues.values()), len(sample))
    for one in found:
        has_label = np.array([one.label in names[row] for row in rows])
        guesses = _guesses(kinds[one.clue][0], has_label, data.groups[rows], len(sample))
        is_exception[rows[guesses != has_label]] = True
    exceptions = answers.take(is_exception[answers.rows])
    is_right = ~are_mistakes(exceptions, data.labels.values, target)
    is_enough = exceptions.group_count >= _FEWEST_EXCEPTIONS
    shortcut = Shortcut(
        [one.giveaway for one in found],
        len(is_right),
        float(is_right.mean()) if is_enough else None,
        interval(is_right.astype(float), exceptions.groups) if is_enough else None,
    )
    first = found[0]
    has_label = np.array([first.label in names[row] for row in rows])
    examples = data.images.names[rows[has_label & ~is_exception[rows]]][:20].tolist()
    _warn(shortcut, examples)
    return shortcut


def _names(labels: Labels) -> list[set[object]]:
    """Each image's classes or tags. Numbers are cut in thirds."""
    if labels.read_as != NUMBERS:
        return [set(names_in(value)) for value in labels.values]
    values = labels.values.astype(float)
    low, high = np.quantile(values, [1 / 3, 2 / 3])
    lowest, highest = {f"up to {low:g}"}, {f"over {high:g}"}
    return [{*(lowest if v <= low else highest if v > high else ["in between"])} for v in values]


def _sample(data: LabelledImages, names: list[set[object]]) -> np.ndarray:
    """Training images, as evenly as can be by label, and then by group.

    A detector trains on one class, and an evaluation on none. Then any image will do.
    """
    labels = data.labels
    rows = labels.rows_in(TRAIN, VAL)
    if len({frozenset(names[row]) for row in rows}) < 2:
        rows = np.flatnonzero(labels.splits != UNUSED)
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(rank_in_class(data.groups[rows]), kind="stable")]
    counts = Counter(name for row in rows for name in names[row])
    wanted = max(_SAMPLE // max(1, len(counts)), _FEWEST_IN_CLASS)
    taken, sample = Counter[object](), []
    for row in rows.tolist():
        if any(taken[name] < wanted for name in names[row] or [None]):
            taken.update(names[row] or [None])
            sample.append(row)
    return np.array(sample, int)


def _kinds(clues: list[Clues], learned: int) -> dict[str, tuple[np.ndarray, list[str]]]:
    """By clue, each image's kind, and the kinds in words. The first `learned` set any ranges."""

    def exact(texts: list[str]) -> tuple[np.ndarray, list[str]]:
        words, kinds = np.unique(texts, return_inverse=True)
        return kinds, words.tolist()

    def ranges(values: list[float], words: str) -> tuple[np.ndarray, list[str]]:
        edges = np.quantile(values[:learned], np.arange(1, _BINS) / _BINS, method="lower")
        kinds = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
        spans = (np.array(values)[kinds == kind] for kind in range(kinds.max() + 1))
        ends = ((f"{span.min():g}", f"{span.max():g}") for span in spans)
        return kinds, [words.format(" to ".join(dict.fromkeys(pair))) for pair in ends]

    shapes = [round(one.width / max(1, one.height), 2) for one in clues]
    cameras = [f"are from “{c.camera}”" if c.camera else "name no camera" for c in clues]
    sources = [
        f"are {c.width}×{c.height} {c.format}{f' at quality {c.quality}' if c.quality else ''}, "
        f"{camera} and carry {c.metadata or 'no metadata'}"
        for c, camera in zip(clues, cameras, strict=True)
    ]
    return {
        "camera": exact(cameras),
        "format": exact([f"are {one.format}" for one in clues]),
        "size": exact([f"are {one.width}×{one.height} pixels" for one in clues]),
        "quality": exact([f"have a JPEG quality of {one.quality or 'none'}" for one in clues]),
        "metadata": exact([f"carry {one.metadata or 'no metadata'}" for one in clues]),
        "width": ranges([one.width for one in clues], "are {} pixels wide"),
        "height": ranges([one.height for one in clues], "are {} pixels high"),
        "shape": ranges(shapes, "are {} times as wide as high"),
        "range of quality": ranges([one.quality for one in clues], "have a JPEG quality of {}"),
        "all together": exact(sources),
    }


def _giveaways(
    kinds: dict[str, tuple[np.ndarray, list[str]]], names: list[set[object]], groups: np.ndarray
) -> Iterator[_Found]:
    """For each label its best clue, if that is good enough. The plainest are first."""
    kinds = {clue: pair for clue, pair in kinds.items() if len(pair[1]) > 1}
    labels, found = sorted({name for own in names for name in own}, key=str), []
    weights = 1 / np.bincount(groups)[groups]  # a group is one sample
    for label in labels if kinds else []:
        has_label = np.array([label in own for own in names])
        if has_label.all():
            continue
        guesses = {c: _guesses(k, has_label, groups, len(groups)) for c, (k, _) in kinds.items()}
        gaps = {c: g[has_label].mean() - g[~has_label].mean() for c, g in guesses.items()}
        guess = guesses[clue := max(gaps, key=gaps.__getitem__)]
        needed = log(len(labels) * len(kinds) / _CHANCE)
        if gaps[clue] >= _LEAST_GAP and _evidence(guess, has_label, weights) > needed:
            found.append((gaps[clue], _described(label, clue, *kinds[clue], guess, has_label)))
    found.sort(key=lambda pair: (-pair[0], -pair[1].giveaway.share))
    return (one for _, one in found)


def _guesses(
    kinds: np.ndarray, has_label: np.ndarray, groups: np.ndarray, learned: int
) -> np.ndarray:
    """From the first `learned` images, less each one's own group."""
    groups = np.unique(groups, return_inverse=True)[1]
    pairs = np.unique(groups * (kinds.max() + 1) + kinds, return_inverse=True)[1]
    is_learned = np.arange(len(kinds)) < learned

    def share_in(side: np.ndarray) -> tuple[np.ndarray, float]:
        """Of that side's images, the share of each image's kind, and of kinds that occur once."""
        of_kind, of_pair, of_group = (np.bincount(k, side)[k] for k in (kinds, pairs, groups))
        counts = of_kind - of_pair
        novel = float((side * (counts == 0)).sum() / max(1, side.sum()))
        return counts / np.maximum(1, side.sum() - of_group), novel

    (ours, our_novel), (theirs, their_novel) = (
        share_in((side & is_learned).astype(float)) for side in (has_label, ~has_label)
    )
    # A kind that no other image has speaks for the side on which the kinds vary much more.
    return np.where(ours + theirs > 0, ours > theirs, our_novel > their_novel + 0.5)


def _evidence(guess: np.ndarray, has_label: np.ndarray, weights: np.ndarray) -> float:
    """Half the G statistic. Chance reaches x with a probability of about exp(−x) or less."""
    table = np.bincount(2 * guess + has_label, weights, 4).reshape(2, 2)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float((table[table > 0] * np.log(table[table > 0] / expected[table > 0])).sum())


def _described(
    label: object,
    clue: str,
    kinds: np.ndarray,
    words: list[str],
    guess: np.ndarray,
    has_label: np.ndarray,
) -> _Found:
    """By the commonest kinds that give the label away."""
    telling = [kind for kind, _ in Counter(kinds[guess & has_label].tolist()).most_common(2)]
    has_clue = np.isin(kinds, telling)
    shares = float(has_clue[has_label].mean()), float(has_clue[~has_label].mean())
    text = " or ".join(words[kind] for kind in sorted(telling))
    return _Found(Giveaway(str(label), text, *shares), label, clue)


def _warn(shortcut: Shortcut, examples: list[str]) -> None:
    first, *others = shortcut.giveaways
    message = (
        f"The files give the label away: {first.share:.0%} of the images of “{first.label}” "
        f"{first.clue}, and {first.share_of_others:.0%} of the others. Examples: "
        f"{some_of(examples, 2)}."
    )
    if others:
        message += f" They also give away {quoted(one.label for one in others)}."
    if shortcut.accuracy is None:
        few = f"Only {counted(shortcut.count, 'held-out image')}" if shortcut.count else "No image"
        message += (
            f" {few} broke that rule, so the model may have learned only where the files came "
            "from, and its figure cannot be trusted."
        )
    else:
        message += (
            f" Where the clue is absent or misleading, the model gets {shortcut.accuracy:.1%} of "
            f"{shortcut.count:,} held-out images right."
        )
    advice = "Add images of every label from every source. Resizing or converting only hides it."
    warn("shortcut", message, advice, CRITICAL if shortcut.accuracy is None else WARNING, examples)
