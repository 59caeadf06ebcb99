"""A folder that is being labelled, and which of its photos to show."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.files.walk import list_images
from firstsight.data.labels import TEST
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.features.choose import choose_extractor
from firstsight.features.transformer.siglip_text import Captions
from firstsight.labelling import blind_sample
from firstsight.labelling.choosing import choose, margin_doubt
from firstsight.labelling.guesses import Guesses
from firstsight.labelling.inherited import inherited_labels
from firstsight.labelling.label_table import SUFFIXES, LabelTable
from firstsight.labelling.ledger import CONFIRMED, PERSON, REVIEWED, Ledger
from firstsight.labelling.pile import Pile
from firstsight.settings import Settings
from firstsight.utils.arrays import fixed_sample, unit_rows

DEFAULT_TABLE = "labels.csv"
_SMALLEST_BATCH = 24
_MOST_CONSIDERED = 20_000


@dataclass(frozen=True)
class Standing:
    """Each array has an entry for each photo."""

    is_labelled: np.ndarray
    is_test: np.ndarray
    groups: np.ndarray
    lots: np.ndarray
    is_reserved: np.ndarray  # for the blind sample, and not yet labelled
    is_open: np.ndarray  # unlabelled, readable and not skipped
    by_person: int  # training labels


class Workbench:
    """Call `load` once, on this thread or another. All other calls must take turns."""

    def __init__(self, folder: Path, table: Path | None, settings: Settings, cache: Cache) -> None:
        if folder.suffix.lower() in SUFFIXES and folder.is_file() and not table:
            folder, table = folder.parent, folder
        table = table or folder / DEFAULT_TABLE
        if not folder.is_dir():
            raise FirstsightError(f"{folder} is not a folder.")
        if table.suffix.lower() not in SUFFIXES:
            raise FirstsightError(f"--labels must be a .csv or a .tsv file, not {table}.")
        if not (listing := list_images(folder, settings.layout.exclude)).images:
            raise FirstsightError(f"There are no images in {folder}.")
        some: list = [folder / listing.images[i] for i in fixed_sample(len(listing.images), 32)]
        extractor = choose_extractor(settings.features, settings.size, some)

        self.settings = settings
        self.pile = pile = Pile(folder, listing.images, extractor, cache)
        inherited = inherited_labels(folder, listing, settings.layout, table)
        self.ledger = Ledger(
            LabelTable(
                table, folder, pile.names, settings.layout,
                lambda name: pile.hash_of(pile.row_of[name]), inherited,
            ),
            pile,
        )  # fmt: skip
        self.skipped: set[int] = set()
        self.captions: Captions | None = None
        self._order = pile.loading_order([pile.row_of[n] for n in self.ledger.table.entries])
        self._guesses: tuple[object, Guesses | None] = None, None
        for row in self._order[: 4 * _SMALLEST_BATCH]:  # enough for a first screen
            pile.hash_of(row)

    def load(self) -> None:
        if self.pile.siglip:
            self.captions = Captions(self.pile.siglip)
        self.pile.load(self._order)

    def guesses(self) -> Guesses | None:
        """Refitted when the labels have changed, or more features have come."""
        state = self.ledger.version, id(self.pile.features), self.captions
        if state != self._guesses[0]:
            entries, classes = self.ledger.table.entries, self.ledger.classes
            self._guesses = state, Guesses.of(self.pile, entries, classes, self.captions)
        return self._guesses[1]

    def standing(self) -> Standing:
        pile, count, inherited, by_person = self.pile, len(self.pile.names), 0, 0
        is_labelled, is_test = np.zeros((2, count), bool)
        for name, (label, split, source) in self.ledger.table.entries.items():
            if label:
                is_labelled[row := pile.row_of[name]], is_test[row] = True, split == TEST
                inherited += not source.startswith(PERSON)
                by_person += source.startswith(PERSON) and split != TEST
        groups = pile.relations.related if pile.relations else np.arange(count)
        lots = blind_sample.lots(pile.hashes, groups)
        is_drawn = lots < blind_sample.reserve_share(count - inherited, inherited)
        is_drawn |= np.isin(groups, groups[is_test])
        is_reserved = is_drawn & ~is_labelled & ~np.isin(groups, groups[is_labelled & ~is_test])
        is_open = ~is_labelled
        is_open[[*self.skipped, *list(pile.unreadable)]] = False
        return Standing(is_labelled, is_test, groups, lots, is_reserved, is_open, by_person)

    def next_batch(self, most: int) -> tuple[np.ndarray, bool]:
        """The rows, and whether they are to be labelled blind.

        Early batches are small, as each refit then changes what is worth asking.
        """
        now = self.standing()
        tested, is_last = int(now.is_test.sum()), not (now.is_open & ~now.is_reserved).any()
        is_due = blind_sample.is_due(tested, now.by_person)
        if is_due or (is_last and tested < blind_sample.USUAL_SIZE):
            wanted = min(most, blind_sample.BATCH)
            if len(rows := self.blind_batch(wanted, now)):
                return rows, True
        count = min(most, max(_SMALLEST_BATCH, int(now.is_labelled.sum()) // 4))
        return self.most_useful(count, now.is_open & (is_last | ~now.is_reserved)), False

    def suggestions(self, count: int) -> np.ndarray:
        """For labelling elsewhere, where there is no blind sample unless the page began one."""
        now = self.standing()
        is_free = now.is_open & ~(now.is_reserved & now.is_test.any())
        return self.most_useful(count, is_free if is_free.sum() >= count else now.is_open)

    def blind_batch(self, count: int, now: Standing) -> np.ndarray:
        """The lowest lots, and one photo of each group."""
        is_new = now.is_reserved & now.is_open & ~np.isin(now.groups, now.groups[now.is_test])
        rows = np.flatnonzero(is_new)
        return rows[np.unique(now.lots[rows], return_index=True)[1][:count]]

    def most_useful(self, count: int, is_free: np.ndarray) -> np.ndarray:
        guesses = self.guesses()
        if not guesses or not (is_free & guesses.features.is_ready).any():
            return self._order[is_free[self._order]][:count]
        free = np.flatnonzero(is_free & guesses.features.is_ready)
        free = np.random.default_rng(len(guesses.rows)).permutation(free)[:_MOST_CONSIDERED]
        doubt = margin_doubt(guesses.probabilities(free)) if guesses.exist else np.ones(len(free))
        return choose(guesses.features.Z, free, doubt, guesses.rows, count)

    def most_like(self, row: int, count: int) -> np.ndarray:
        if not (features := self.pile.features) or not features.is_ready[row]:
            raise FirstsightError("This photo's features have not been computed yet.")
        lengths = np.sqrt(np.einsum("nd,nd->n", features.Z, features.Z)) + 1e-9
        return self._best_open(features.Z @ unit_rows(features.Z[row]) / lengths, count)

    def matching(self, phrase: str, count: int) -> np.ndarray:
        """By what the photos show if the features are SigLIP's, and else by their names."""
        if not self.pile.siglip:
            has = [phrase.casefold() in name.casefold() for name in self.pile.names]
            now = self.standing()
            return np.flatnonzero(has & now.is_open & ~now.is_reserved)[:count]
        if not self.captions or self.pile.caption_vectors is None or not self.pile.features:
            raise FirstsightError("Searching can start once the first features are computed.")
        return self._best_open(self.pile.caption_vectors @ self.captions([phrase])[0], count)

    def to_review(self) -> tuple[list[list[int]], list[tuple[int, str, float]]]:
        """Copies with different labels, and suspect labels. Test photos are never suspects."""
        now, guesses, copies = self.standing(), self.guesses(), defaultdict(list)
        for row in np.flatnonzero(now.is_labelled).tolist() if self.pile.relations else []:
            copies[self.pile.relations.copies[row]].append(row)  # type: ignore[union-attr]

        def is_new(row: int) -> bool:
            return self.ledger.entry(row).source != REVIEWED

        conflicts = [
            rows
            for rows in copies.values()
            if len({self.ledger.entry(row).label for row in rows}) > 1 and any(map(is_new, rows))
        ]
        shown = {row for rows in conflicts for row in rows}
        suspects = guesses.suspects(now.groups) if guesses else []
        return conflicts, [s for s in suspects if is_new(s[0]) and s[0] not in shown]

    def estimate(self) -> dict[str, Any] | None:
        if not (guesses := self.guesses()):
            return None
        now = self.standing()
        rows = np.flatnonzero(now.is_test & guesses.features.is_ready)
        rows = rows[[self.ledger.entry(row).source != CONFIRMED for row in rows]]
        labels = np.array([guesses.classes.index(self.ledger.entry(row).label) for row in rows])
        return blind_sample.estimate(guesses, rows, labels, now.groups)

    def describe(self, rows: Any, may_guess: Any = True) -> list[dict[str, Any]]:
        """`may_guess` is one truth value, or one for each row."""
        rows, guesses = np.asarray(rows, int), self.guesses()
        groups = self.pile.relations.related if self.pile.relations else np.arange(len(self._order))
        sizes = np.bincount(groups)[groups[rows]].tolist()
        photos = [
            {"id": row, "name": self.pile.names[row], "label": self.ledger.entry(row).label}
            | {"guess": None, "confidence": None, "near_copies": size - 1}
            for row, size in zip(rows.tolist(), sizes, strict=True)
        ]
        if guesses and guesses.exist:
            places = np.flatnonzero(may_guess & guesses.features.is_ready[rows])
            for place, chances in zip(places, guesses.probabilities(rows[places]), strict=True):
                if not photos[place]["label"]:
                    guess = guesses.classes[chances.argmax()]
                    photos[place] |= {"guess": guess, "confidence": float(chances.max())}
        return photos

    def _best_open(self, scores: np.ndarray, count: int) -> np.ndarray:
        assert self.pile.features
        now = self.standing()
        rows = np.flatnonzero(now.is_open & ~now.is_reserved & self.pile.features.is_ready)
        return rows[np.argsort(-scores[rows], kind="stable")[:count]]
