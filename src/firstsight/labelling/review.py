"""Which labels deserve a second look."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firstsight.data.journal.entries import NO, YES
from firstsight.data.labels import TEST
from firstsight.data.tags import split_cell
from firstsight.labelling.guessing.earlier_run import EarlierRun, Listed
from firstsight.labelling.guessing.guesses import Suspect
from firstsight.labelling.table.ledger import Ledger
from firstsight.labelling.workbench import Workbench


@dataclass(frozen=True)
class Doubts:
    """Test photos are never suspects."""

    suspects: list[Suspect]
    conflicts: list[list[int]]  # copies with different labels
    disputed: list[int]  # photos whose rows give different labels
    are_the_runs: bool = False
    other_tags: Sequence[str] = ()  # of which the run has suspects too


def doubts(bench: Workbench) -> Doubts:
    """If --model names a run on these photos, its list and no other."""
    if (run := bench.earlier) and (listed := run.suspects_in(bench.pile)) is not None:
        others = [tag for tag in bench.ledger.classes if bench.tag and tag != bench.tag]
        others = [tag for tag in others if _runs_suspects(bench, run, listed, tag)]
        return Doubts(_runs_suspects(bench, run, listed, bench.tag), [], [], True, others)
    now = bench.standing()
    guesses = bench.guesses()
    copies = defaultdict(list)
    if relations := bench.pile.relations:
        for row in np.flatnonzero(now.is_labelled).tolist():
            copies[relations.copies[row]].append(row)

    reviewed = bench.ledger.reviewed(bench.tag)
    conflicts = [
        rows
        for rows in copies.values()
        if len(set(map(bench.answer, rows))) > 1 and not reviewed.issuperset(rows)
    ]
    settled = reviewed.union(*conflicts)
    suspects = guesses.suspects(now.groups) if guesses else []
    entries = bench.ledger.table.entries
    disputed = [bench.pile.row_of[name] for name, entry in entries.items() if entry.disputed]
    return Doubts([s for s in suspects if s.row not in settled], conflicts, disputed)


def _runs_suspects(bench: Workbench, run: EarlierRun, listed: Listed, tag: str) -> list[Suspect]:
    """Less those that a person has changed or kept since the run."""
    ledger, suspects = bench.ledger, []
    reviewed = ledger.reviewed(tag, since=run.time)
    for row, record in listed:
        label, guess = (_answer(ledger, one, tag) for one in (record.label, record.predicted))
        is_changed = (entry := ledger.entry(row)).answer(tag) not in (label, "")
        if label != guess and not (row in reviewed or is_changed or entry.split == TEST):
            suspects.append(Suspect(row, guess, record.confidence))
    return suspects


def _answer(ledger: Ledger, label: object, tag: str) -> str:
    """A label in run.json, under the names that the classes have now."""
    if not tag:
        return ledger.current_name(str(label))
    names = label if isinstance(label, list) else split_cell(str(label), ";").present
    return YES if tag in map(ledger.current_name, names) else NO
