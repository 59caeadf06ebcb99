"""Where each photo stands: labelled, held back for the blind sample, or free to be asked about."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from firstsight.data.journal.entries import CONFIRMED, Entries
from firstsight.data.labels import PERSON, TEST
from firstsight.labelling.measuring import blind_sample
from firstsight.labelling.pile import Pile


@dataclass(frozen=True)
class Standing:
    """Each array has an entry for each photo. Among tags, a label is an answer for one tag."""

    is_labelled: np.ndarray
    is_test: np.ndarray  # and labelled
    is_inherited: np.ndarray  # labelled, but not on the page
    is_blind: np.ndarray  # a test photo of the random sample, labelled with no guess shown
    groups: np.ndarray
    lots: np.ndarray
    is_reserved: np.ndarray  # for the blind sample, and not yet labelled
    is_open: np.ndarray  # unlabelled, readable and not skipped
    by_person: int  # training labels

    @classmethod
    def of(cls, pile: Pile, entries: Entries, tag: str, skipped: Collection[int]) -> "Standing":
        count = len(pile.names)
        is_labelled, is_tested, is_trained, is_own, is_swayed = np.zeros((5, count), bool)
        for name, entry in entries.items():
            if entry.is_answered:
                is_labelled[row := pile.row_of[name]] = bool(entry.answer(tag))
                (is_tested if entry.split == TEST else is_trained)[row] = True
                is_own[row] = entry.source.startswith(PERSON)
                is_swayed[row] = entry.source == CONFIRMED
        groups = pile.relations.related if pile.relations else np.arange(count)
        lots = blind_sample.lots(pile.hashes, groups)
        inherited = int(((is_tested | is_trained) & ~is_own).sum())
        is_drawn = lots < blind_sample.reserve_share(count - inherited, inherited)
        is_held = (is_drawn | np.isin(groups, groups[is_tested])) & ~is_labelled
        is_open = ~is_labelled
        is_open[[*skipped, *list(pile.unreadable)]] = False
        return cls(
            is_labelled,
            is_tested & is_labelled,
            is_labelled & ~is_own,
            is_tested & is_labelled & is_drawn & is_own & ~is_swayed,
            groups,
            lots,
            is_held & ~np.isin(groups, groups[is_trained]),
            is_open,
            int((is_labelled & is_trained & is_own).sum()),
        )

    def blind_batch(self, count: int) -> np.ndarray:
        """The lowest lots, and one photo of each group."""
        is_new = self.is_reserved & self.is_open & ~np.isin(self.groups, self.groups[self.is_test])
        rows = np.flatnonzero(is_new)
        return rows[np.unique(self.lots[rows], return_index=True)[1][:count]]
