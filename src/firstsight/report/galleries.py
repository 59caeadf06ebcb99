"""Which images the report draws, and which it only names. The limits bound the page's size."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from firstsight.data.labels import Labels
from firstsight.record import Suspect
from firstsight.report.confusion import Confusion
from firstsight.report.pictures import Picture, Thumbnails
from firstsight.targets.answers import Answers

_PAIR_PICTURES, _MOST_IN_PAIR, _PAIR_NAMES = 180, 24, 2000
_SUSPECTS = 24
_GROUPS, _GROUP_SIZE, _GROUP_NAMES = 6, 4, 2000


class Entry(NamedTuple):
    picture: Picture
    guess: Any
    confidence: float


@dataclass(frozen=True)
class Gallery:
    drawn: list[Entry]
    named: list[Entry]
    total: int


@dataclass(frozen=True)
class Groups:
    drawn: list[list[Picture]]
    named: list[list[str]]


def pair_galleries(
    confusion: Confusion,
    answers: Answers,
    confidence: np.ndarray,
    classes: list[Any],
    thumbnails: Thumbnails,
) -> list[Gallery]:
    sizes = [len(pair.places) for pair in confusion.pairs]
    drawn = _shared_out(_PAIR_PICTURES, sizes, _MOST_IN_PAIR)
    named = _shared_out(_PAIR_NAMES, sizes, 200)
    galleries = []
    for pair, pictures, names in zip(confusion.pairs, drawn, named, strict=True):
        places = pair.places[:names]
        found = thumbnails.of_rows(answers.rows[places].tolist(), pictures)
        guesses = [classes[guess] for guess in answers.decisions[places]]
        entries = list(map(Entry, found, guesses, confidence[places].tolist()))
        galleries.append(Gallery(entries[:pictures], entries[pictures:], len(pair.places)))
    return galleries


def suspect_gallery(suspects: list[Suspect], thumbnails: Thumbnails) -> Gallery:
    found = thumbnails.of_rows(thumbnails.rows_of(one.path for one in suspects), _SUSPECTS)
    entries = [
        Entry(p, one.predicted, one.confidence) for p, one in zip(found, suspects, strict=True)
    ]
    return Gallery(entries[:_SUSPECTS], entries[_SUSPECTS:], len(entries))


def group_gallery(groups: list[list[str]], labels: Labels, thumbnails: Thumbnails) -> Groups:
    drawn = [thumbnails.of_rows(_varied(thumbnails.rows_of(g), labels)) for g in groups[:_GROUPS]]
    named, room = [], _GROUP_NAMES
    for names in groups:
        if room > 0:
            named.append(names[:room])
        room -= len(names)
    return Groups(drawn, named)


def _shared_out(total: int, wanted: list[int], most: int) -> list[int]:
    """Each gets one while there are any, and the rest go in proportion to what is wanted."""
    claims = [
        (level > 1, level / count, place)
        for place, count in enumerate(wanted)
        for level in range(1, min(count, most) + 1)
    ]
    given = Counter(place for _, _, place in sorted(claims)[:total])
    return [given[place] for place in range(len(wanted))]


def _varied(rows: list[int], labels: Labels) -> list[int]:
    """A few of a group, with each of its labels and splits among them if possible."""
    firsts = {(labels.values[row], labels.splits[row]): row for row in rows}
    return list(dict.fromkeys([*firsts.values(), *rows]))[:_GROUP_SIZE]
