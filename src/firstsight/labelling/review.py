"""Which labels deserve a second look.

Today's labels are compared with a quick model that did not learn from them, and with --model.
That model's run adds the labels that it doubted itself. No model is asked about a test photo:
to correct only the test labels that it disputes would inflate its score.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from firstsight.data.journal.entries import NO, YES
from firstsight.data.labels import PERSON, TEST, TRAIN
from firstsight.data.tags import split_cell
from firstsight.labelling.guessing.earlier_run import EarlierRun
from firstsight.labelling.table.ledger import Ledger
from firstsight.labelling.workbench import Workbench
from firstsight.record import ImageRecord

_SUSPECT_LEAD, _OTHER_TAGS = 0.5, 5
_LEAD_OF_A_CHANGE = 2  # a test label that differs from the run's ranks with two sure doubts


class Suspect(NamedTuple):
    row: int
    guess: str
    confidence: float | None  # None if the guess is the run's label, and no model's answer
    lead: float  # of the guess's probability over the label's


@dataclass(frozen=True)
class Doubts:
    suspects: list[Suspect]  # the most doubtful first
    conflicts: list[list[int]]  # copies with different labels
    disputed: list[int]  # photos whose rows give different labels
    labelled: int
    checked: int  # by a model that had not learned that label
    tested: int  # and so not checked
    other_tags: list[str]  # a few of which --model has doubts too


def doubts(bench: Workbench) -> Doubts:
    now, guesses = bench.standing(), bench.guesses()
    check = _Check(bench, bench.tag)
    if guesses:
        check.compare(guesses.held_out_probabilities(now.groups))
    conflicts = _conflicts(bench, now.is_labelled)
    in_conflict = {row for rows in conflicts for row in rows}
    entries = bench.ledger.table.entries
    others = bench.ledger.classes if bench.tag and bench.earlier else []
    doubted = (tag for tag in others if tag != bench.tag and _Check(bench, tag).suspects())
    return Doubts(
        [suspect for suspect in check.suspects() if suspect.row not in in_conflict],
        conflicts,
        [bench.pile.row_of[name] for name, entry in entries.items() if entry.disputed],
        labelled=int(now.is_labelled.sum()),
        checked=int(check.is_checked.sum()),
        tested=int((check.is_test & now.is_labelled).sum()),
        other_tags=list(islice(doubted, _OTHER_TAGS)),
    )


def _conflicts(bench: Workbench, is_labelled: np.ndarray) -> list[list[int]]:
    copies = defaultdict(list)
    if relations := bench.pile.relations:
        for row in np.flatnonzero(is_labelled).tolist():
            copies[relations.copies[row]].append(row)
    reviewed = bench.ledger.reviewed(bench.tag)
    return [
        rows
        for rows in copies.values()
        if len(set(map(bench.answer, rows))) > 1 and not reviewed.issuperset(rows)
    ]


class _Check:
    """The doubts about the classes, or about one tag. It starts with those of --model."""

    def __init__(self, bench: Workbench, tag: str) -> None:
        self._bench, self._tag, ledger = bench, tag, bench.ledger
        self._classes = [NO, YES] if tag else ledger.classes
        self._reviewed = ledger.reviewed(tag)
        self._found: list[Suspect] = []
        self._labels = np.full(len(bench.pile.names), -1)
        self.is_test, self.is_checked = np.zeros((2, len(self._labels)), bool)
        places = {name: place for place, name in enumerate(self._classes)}
        for name, entry in ledger.table.entries.items():
            row = bench.pile.row_of[name]
            self._labels[row] = places.get(entry.answer(tag), -1)
            self.is_test[row] = entry.split == TEST
        if bench.earlier:
            self._compare_with_run(bench.earlier)

    def compare(self, chances: np.ndarray) -> None:
        """`chances` has a row for each photo, with NaN where the model cannot say."""
        rows = np.flatnonzero((self._labels >= 0) & ~self.is_test)
        rows = rows[~np.isnan(chances[rows, self._labels[rows]])]
        self.is_checked[rows] = True
        for row in set(rows.tolist()) - self._reviewed:
            best = np.nanargmax(chances[row])
            confidence = float(chances[row, best])
            if (lead := confidence - chances[row, self._labels[row]]) > _SUSPECT_LEAD:
                self._found.append(Suspect(row, self._classes[best], confidence, float(lead)))

    def suspects(self) -> list[Suspect]:
        """Each photo once. One that is doubted twice comes before one that is doubted once."""
        by_row = defaultdict(list)
        for suspect in self._found:
            by_row[suspect.row].append(suspect)
        ranked = sorted(by_row.values(), key=lambda own: -sum(one.lead for one in own))
        return [max(own, key=lambda one: one.lead) for own in ranked]

    def _compare_with_run(self, run: EarlierRun) -> None:
        bench, ledger, tag = self._bench, self._bench.ledger, self._tag
        chances, settled = bench.model_chances(tag), ledger.reviewed(tag, since=run.time)
        for row, image in self._images_of(run):
            entry = ledger.entry(row)
            then = "" if tag in image.unknown else _answer(ledger, image.label, tag)
            is_changed = entry.answer(tag) not in (then, "")
            self.is_test[row] |= image.split == TEST
            if image.split == TRAIN and not is_changed:
                chances[row] = np.nan  # it learned this label, so to agree proves nothing
            if row in settled:
                continue
            if self.is_test[row]:
                if is_changed and then and not entry.source.startswith(PERSON):
                    self._found.append(Suspect(row, then, None, _LEAD_OF_A_CHANGE))
            elif not is_changed and (listed := run.suspects.get(image.hash)):
                guess = _answer(ledger, listed.predicted, tag)
                if then and guess not in (then, ""):
                    lead = listed.confidence - listed.label_confidence
                    self._found.append(Suspect(row, guess, listed.confidence, lead))
        self.compare(chances)

    def _images_of(self, run: EarlierRun) -> Iterator[tuple[int, ImageRecord]]:
        """The photos that the run had, each with its row in the pile."""
        for row in range(len(self._labels)) if run.images else ():
            if image := run.images.get(self._bench.pile.hashes[row]):
                yield row, image


def _answer(ledger: Ledger, label: object, tag: str) -> str:
    """A label in run.json, under the names that the classes have now."""
    if not tag:
        return ledger.current_name(str(label))
    names = label if isinstance(label, list) else split_cell(str(label), ";").present
    return YES if tag in map(ledger.current_name, names) else NO
