"""A folder that is being labelled, and which of its photos to show."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.dataset import Layout
from firstsight.data.decoding.survey import readings_for
from firstsight.data.files.walk import list_images
from firstsight.data.folders.masks import without_masks
from firstsight.data.journal.entries import CONFIRMED, NO, YES, Entries
from firstsight.data.labels import NUMBERS, TAGS, TEST
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.features.choose import choose_extractor, fitted_to
from firstsight.features.transformer.siglip_text import Captions
from firstsight.features.weights import WeightsUnavailable
from firstsight.labelling.guessing.choosing import choose, margin_doubt
from firstsight.labelling.guessing.earlier_run import EarlierRun
from firstsight.labelling.guessing.guesses import Guesses, Prior
from firstsight.labelling.measuring import blind_sample
from firstsight.labelling.measuring.counting import class_shares
from firstsight.labelling.measuring.standing import Standing
from firstsight.labelling.measuring.stopping import Advice, advise, labels_before_advice
from firstsight.labelling.pile import Pile
from firstsight.labelling.table.inherited import inherited_labels
from firstsight.labelling.table.label_table import LabelTable
from firstsight.labelling.table.ledger import Ledger
from firstsight.labelling.table.sheet import SUFFIXES
from firstsight.settings.groups import Features
from firstsight.settings.settings import Settings
from firstsight.utils.arrays import fixed_sample, unit_rows

DEFAULT_TABLE = "labels.csv"
_SMALLEST_BATCH = 24
_MOST_CONSIDERED = 20_000


class Workbench:
    """Call `load` once, on this thread or another. All other calls must take turns.

    Among tags, it asks about one at a time, `tag`, as if the classes were NO and YES.
    """

    def __init__(
        self,
        folder: Path,
        table: Path | None,
        settings: Settings,
        cache: Cache,
        earlier: EarlierRun | None = None,
    ) -> None:
        if folder.suffix.lower() in SUFFIXES and folder.is_file() and not table:
            folder, table = folder.parent, folder
        table = table or folder / DEFAULT_TABLE
        if not folder.is_dir():
            raise FirstsightError(f"{folder} is not a folder.")
        if table.suffix.lower() not in SUFFIXES:
            raise FirstsightError(f"--labels must be a .csv or a .tsv file, not {table}.")
        if settings.group(Layout).target == NUMBERS:
            raise FirstsightError("The labelling page cannot give numbers. Type them in a table.")
        if not (listing := list_images(folder, settings.group(Layout).exclude)).images:
            raise FirstsightError(f"There are no images in {folder}.")
        listing = without_masks(folder, listing)
        if earlier:
            settings = _as_in(earlier, settings)
            extractor = earlier.model.extractor
        else:
            some: list = [folder / listing.images[i] for i in fixed_sample(len(listing.images), 32)]
            features = settings.group(Features)
            extractor = choose_extractor(features.features, features.size, some)
            extractor = fitted_to(
                extractor, readings_for(some, np.arange(len(some)), features.channels)
            )

        self.settings, self.earlier, layout = settings, earlier, settings.group(Layout)
        model = earlier.model if earlier else None
        self.pile = pile = Pile(folder, listing.images, extractor, cache, model)
        inherited = self._inheritable(inherited_labels(folder, listing, layout, table))
        offered = earlier.classes if earlier else []
        self.ledger = Ledger(LabelTable(table, pile, layout, inherited), pile, offered)
        self.tag = ""
        self.captions: Captions | None = None
        self._skipped: dict[str, set[int]] = defaultdict(set)
        self._order = pile.loading_order([pile.row_of[n] for n in self.ledger.table.entries])
        self._guesses: dict[str, tuple[object, Guesses | None]] = {}
        self._figures: dict[str, tuple[object, dict[str, Any]]] = {}
        self._advice: dict[str, Advice | None] = {}
        for row in self._order[: 4 * _SMALLEST_BATCH]:  # enough for a first screen
            pile.hash_of(row)

    def load(self) -> None:
        if self.pile.siglip:
            with suppress(WeightsUnavailable):  # then the search goes by file names
                (captions := Captions(self.pile.siglip)).prepare()
                self.captions = captions
        self.pile.load(self._order)

    def ask_about(self, tag: str) -> None:
        """The first tag stands in for one that is not there."""
        tags = self.ledger.classes if self.ledger.table.target == TAGS else []
        self.tag = (tag and self.ledger.current_name(tag)) or tags[0] if tags else ""

    def answer(self, row: int | np.integer) -> str:
        return self.ledger.entry(row).answer(self.tag)

    @property
    def skipped(self) -> set[int]:
        return self._skipped[self.tag]

    def standing(self) -> Standing:
        return Standing.of(self.pile, self.ledger.table.entries, self.tag, self.skipped)

    def guesses(self) -> Guesses | None:
        """Refitted when the labels have changed, or more features have come."""
        state = self.ledger.version, self.pile.features, self.captions
        if self.tag not in self._guesses or state != self._guesses[self.tag][0]:
            self._guesses[self.tag] = state, self._fit()
        return self._guesses[self.tag][1]

    def next_batch(self, most: int) -> tuple[np.ndarray, bool]:
        """The rows, and whether they are to be labelled blind.

        Early batches are small, as each refit then changes what is worth asking.
        """
        now = self.standing()
        tested = int(now.is_test.sum())
        is_last = not (now.is_open & ~now.is_reserved).any()
        is_due = blind_sample.is_due(tested, now.by_person)
        if is_due or (is_last and tested < blind_sample.USUAL_SIZE):
            wanted = min(most, blind_sample.BATCH)
            if len(rows := now.blind_batch(wanted)):
                return rows, True
        if is_last and self.tag:  # no guess may sway a photo that tests another tag
            tests = [r for r in np.flatnonzero(now.is_open) if self.ledger.entry(r).split == TEST]
            if tests:
                return np.array(tests[:most]), True
        count = min(most, max(_SMALLEST_BATCH, int(now.is_labelled.sum()) // 4))
        return self.most_useful(count, now.is_open & (is_last | ~now.is_reserved)), False

    def suggestions(self, count: int) -> np.ndarray:
        """For labelling elsewhere, where there is no blind sample unless the page began one."""
        now = self.standing()
        is_free = now.is_open & ~(now.is_reserved & now.is_test.any())
        return self.most_useful(count, is_free if is_free.sum() >= count else now.is_open)

    def most_useful(self, count: int, is_free: np.ndarray) -> np.ndarray:
        guesses = self.guesses()
        if not guesses or not (is_free & guesses.features.is_ready).any():
            return self._order[is_free[self._order]][:count]
        Z = guesses.features.Z
        free = np.flatnonzero(is_free & guesses.features.is_ready)
        if self.earlier and guesses.exist and not self.tag:
            return free[np.argsort(guesses.probabilities(free).max(axis=1), kind="stable")[:count]]
        free = np.random.default_rng(len(guesses.rows)).permutation(free)[:_MOST_CONSIDERED]
        if not guesses.exist:
            return choose(Z, free, np.ones(len(free)), guesses.rows, count)
        chances = guesses.probabilities(free)
        # Most photos lack any one tag, so half of a screenful is those likeliest to have it.
        likeliest = np.argsort(-chances[:, -1], kind="stable")[: count // 2 * bool(self.tag)]
        rest = np.delete(free, likeliest)
        doubt = np.delete(margin_doubt(chances), likeliest)
        chosen = choose(Z, rest, doubt, guesses.rows, count - len(likeliest))
        return np.concatenate([free[likeliest], chosen])

    def most_like(self, row: int, count: int) -> np.ndarray:
        if not (features := self.pile.features) or not features.is_ready[row]:
            raise FirstsightError("This photo's features have not been computed yet.")
        lengths = np.sqrt(np.einsum("nd,nd->n", features.Z, features.Z))
        now = self.standing()
        likeness = features.Z @ unit_rows(features.Z[row]) / (lengths + 1e-9)
        return _best(likeness, now.is_open & ~now.is_reserved & features.is_ready, count)

    def matching(self, phrase: str, count: int) -> np.ndarray:
        """Labelled or not: by their names, and then by what they show if SigLIP can tell."""
        named = np.flatnonzero([phrase.casefold() in name.casefold() for name in self.pile.names])
        if not self.pile.siglip or len(named) >= count:
            return named[:count]
        if not self.captions or self.pile.caption_vectors is None or not self.pile.features:
            raise FirstsightError("Searching can start once the first features are computed.")
        is_wanted = self.pile.features.is_ready & ~self.standing().is_reserved
        is_wanted[named] = False
        likeness = self.pile.caption_vectors @ self.captions([phrase])[0]
        return np.concatenate([named, _best(likeness, is_wanted, count - len(named))])

    def figures(self) -> dict[str, Any]:
        """The accuracy, the advice on when to stop, and the shares. Each is None at first.

        The rest says what they are waiting for.
        """
        guesses = self.guesses()
        state = guesses, id(self.pile.relations), self.pile.has_all_features, len(self.skipped)
        if self.tag not in self._figures or state != self._figures[self.tag][0]:
            now = self.standing()
            figures = self._measure(guesses, now) if guesses else {}
            tested, labelled = int(now.is_test.sum()), int(now.is_labelled.sum())
            wanted = labels_before_advice(labelled - tested, tested)
            figures |= {
                "can_measure": bool(len(now.blind_batch(1))),
                "tested": tested,
                "labels_before_advice": wanted if now.is_open.sum() > wanted else None,
            }
            self._figures[self.tag] = state, figures
        return dict.fromkeys(["estimate", "advice", "shares"]) | self._figures[self.tag][1]

    def describe(self, rows: Any, may_guess: Any = True) -> list[dict[str, Any]]:
        """`may_guess` is one truth value, or one for each row."""
        rows, guesses = np.asarray(rows, int), self.guesses()
        groups = self.pile.relations.related if self.pile.relations else np.arange(len(self._order))
        sizes = np.bincount(groups)[groups[rows]].tolist()
        photos = list[dict[str, Any]]()
        for row, size in zip(rows.tolist(), sizes, strict=True):
            entry = self.ledger.entry(row)
            photos.append(
                {"id": row, "name": self.pile.names[row], "label": entry.answer(self.tag)}
                | {
                    "tags": dict(entry.tags),
                    "disputed": sorted({*entry.disputed.split("\n")} - {""}),
                }
                | {"guess": None, "confidence": None, "near_copies": size - 1}
            )
        if guesses and guesses.exist:
            places = np.flatnonzero(may_guess & guesses.features.is_ready[rows])
            for place, chances in zip(places, guesses.probabilities(rows[places]), strict=True):
                if not photos[place]["label"] and not photos[place]["disputed"]:
                    guess = guesses.classes[chances.argmax()]
                    photos[place] |= {"guess": guess, "confidence": float(chances.max())}
        return photos

    def model_chances(self, tag: str) -> np.ndarray:
        """What --model gives each class, or NO and YES for a tag. NaN where it cannot say."""
        pile, names = self.pile, [tag] if tag else self.ledger.classes
        chances = np.full((len(pile.names), len(names)), np.nan, np.float32)
        if self.earlier and pile.model_outputs is not None:
            rows = np.flatnonzero(pile.has_output)
            outputs = pile.model_outputs[rows]
            chances[rows] = self.earlier.class_chances(outputs, names, self.ledger.current_name)
        return np.hstack([1 - chances, chances]) if tag else chances

    def why_fixed(self, name: str) -> str:
        """Why a class must keep its name, or nothing if it need not."""
        return ""

    def _inheritable(self, found: Entries) -> Entries:
        """Those of the folder's labels that count here."""
        return found

    def _fit(self) -> Guesses | None:
        if not (features := self.pile.features):
            return None
        classes = [NO, YES] if self.tag else self.ledger.classes
        place = {name: number for number, name in enumerate(classes)}
        pairs = [
            (self.pile.row_of[name], place[answer])
            for name, entry in self.ledger.table.entries.items()
            if (answer := entry.answer(self.tag)) and entry.split != TEST
        ]
        rows, labels = np.array(pairs, int).reshape(-1, 2).T
        is_ready = features.is_ready[rows]
        return Guesses(features, classes, rows[is_ready], labels[is_ready], self._prior())

    def _prior(self) -> Prior | None:
        pile = self.pile
        names = [self.tag] if self.tag else self.ledger.classes
        if self.earlier and (self.tag or len(names) > 1):
            chances = self.model_chances(self.tag)
            if not np.isnan(chances).all():
                return Prior.of_model(chances)
        if self.captions and pile.caption_vectors is not None and (self.tag or len(names) > 1):
            phrases = ["a photo"] * bool(self.tag) + [f"a photo of {name}" for name in names]
            return Prior.of_names(pile.caption_vectors, self.captions(phrases))
        return None

    def _measure(self, guesses: Guesses, now: Standing) -> dict[str, Any]:
        place = {name: number for number, name in enumerate(guesses.classes)}
        labels = np.full(len(now.groups), -1)
        known = np.flatnonzero(now.is_labelled)
        labels[known] = [place[self.answer(row)] for row in known]
        tested = np.flatnonzero(now.is_test & guesses.features.is_ready)
        tested = tested[[self.ledger.entry(row).source != CONFIRMED for row in tested]]
        figures = {"estimate": blind_sample.estimate(guesses, tested, labels[tested], now.groups)}
        if self.pile.has_all_features:
            advice = advise(guesses, self._advice.get(self.tag), int(now.is_test.sum()))
            self._advice[self.tag] = advice
            figures["advice"] = asdict(advice) if advice and now.is_open.any() else None
            figures["shares"] = class_shares(guesses, now, labels)
        return figures


def _as_in(run: EarlierRun, settings: Settings) -> Settings:
    """With the model's features and target, which the Train button then uses too."""
    if settings.group(Features) != Features():
        raise FirstsightError(
            "--model brings its own features. Leave out --features, --size and --channels."
        )
    target = run.model.target
    if settings.group(Layout).target not in (None, target.read_as):
        raise FirstsightError(f"--model names a model of {target.kind}. Leave out --target.")
    return settings | Settings.parse({"target": target.read_as} | run.model.extractor.settings())


def _best(scores: np.ndarray, is_wanted: np.ndarray, count: int) -> np.ndarray:
    rows = np.flatnonzero(is_wanted)
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]
