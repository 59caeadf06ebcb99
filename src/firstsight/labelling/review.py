"""Which labels deserve a second look."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from firstsight.data.labels import TEST
from firstsight.labelling.entries import NO, YES
from firstsight.labelling.guesses import Suspect
from firstsight.labelling.workbench import Workbench


@dataclass(frozen=True)
class Doubts:
    """Test photos are never suspects."""

    suspects: list[Suspect]
    conflicts: list[list[int]]  # copies with different labels
    disputed: list[int]  # photos whose rows give different labels
    are_the_runs: bool = False


def doubts(bench: Workbench) -> Doubts:
    """If --model names a run on these photos, its list and no other."""
    if (listed := _runs_suspects(bench)) is not None:
        return Doubts(listed, [], [], are_the_runs=True)
    now, guesses, copies = bench.standing(), bench.guesses(), defaultdict(list)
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


def _runs_suspects(bench: Workbench) -> list[Suspect] | None:
    """Less those that a person has changed or kept since the run."""
    if not (run := bench.earlier) or (listed := run.suspects_in(bench.pile)) is None:
        return None
    ledger, suspects = bench.ledger, []
    reviewed = ledger.reviewed(bench.tag, since=run.time)
    for row, record in listed:
        label, guess = (ledger.current_name(str(record[key])) for key in ("label", "predicted"))
        if bench.tag:  # a tag that is given and doubted, or one that is predicted and missing
            if bench.tag not in (label, guess):
                continue
            label, guess = (YES, NO) if label == bench.tag else (NO, YES)
        is_changed = bench.answer(row) not in (label, "")
        if not (row in reviewed or is_changed or ledger.entry(row).split == TEST):
            suspects.append(Suspect(row, guess, record["confidence"]))
    return suspects
