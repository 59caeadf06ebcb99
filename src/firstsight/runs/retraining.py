"""What `train --from` takes from the earlier run: its data, its settings and its splits."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from firstsight.data.label_names import folded
from firstsight.data.labels import CLASSES, TEST, UNUSED, Labels
from firstsight.data.reading import TABLE_FLAGS, Data, Sources
from firstsight.errors import FirstsightError
from firstsight.evaluation.leaks import are_enough
from firstsight.findings import CRITICAL, NOTE, WARNING, warn
from firstsight.images.image_set import ImageSet
from firstsight.record import Changes, ImageRecord
from firstsight.runs.saved import SavedRun
from firstsight.settings.settings import Settings
from firstsight.utils.text import counted, some_of

_LEAST_KEPT = 0.5
_FEW_EDITS = 0.01  # of a test set, which is also the most that leaving them out can add


@dataclass(frozen=True)
class Retraining:
    run: SavedRun

    def sources(self, given: Sources, added: tuple[Data, ...]) -> Sources:
        then = self.run.record.sources
        kept: dict[str, Any] = {
            n: getattr(then, n) for n, now in given.named.items() if now is None
        }
        if given.data is None:
            if None in then.more:
                raise FirstsightError("Part of that run's DATA was given in Python. Give it again.")
            kept["more"] = tuple(then.more)
        sources = replace(given, **kept)
        return replace(sources, more=sources.more + added)

    def settings(self, sources: Sources, given: Settings) -> Settings:
        """Those given now, and the earlier ones that still apply."""
        then, now = self.run.settings, given.given
        if "features" in now:
            then = then.without(["size"])
        if any(name in now and now[name] != then.given.get(name) for name in ("effort", "normal")):
            then = then.without(["features", "size"])
        if "size" in now and "features" in then.given:  # or each part would keep its own size
            then |= Settings({"features": re.sub(r"@\d+(?=[+,]|$)", "", then.given["features"])})
        is_same_data = (
            isinstance(sources.data, str) and sources.data == self.run.record.sources.data
        )
        if not is_same_data and not sources.tables:
            then = then.without(TABLE_FLAGS)
        return then | given

    def check_most_are_kept(self, images: ImageSet) -> None:
        """A table of corrections is easily given in place of the data that it should join."""
        kept, count = len({then.path for then in self._matches(images) if then}), len(self._images)
        if kept < _LEAST_KEPT * count:
            raise FirstsightError(
                f"Only {kept:,} of the earlier run's {count:,} images are in this DATA. To keep "
                "them all, give new images with --add. To start afresh, leave out --from."
            )

    def splits(self, images: ImageSet, given: Settings) -> list[str | None] | None:
        """Each image's earlier split. None if a test set is asked for, and there was none."""
        matches = self._matches(images)
        splits = [then.split if then and then.split != UNUSED else None for then in matches]
        then, now = self.run.record.settings, given.given
        advice = "For a new split, train without --from."
        if now.get("test_size") not in (None, 0, then["test_size"]):
            if TEST not in splits:
                return None
            raise FirstsightError(
                f"Old images keep their splits, so --test-size does nothing. {advice}"
            )
        if now.get("seed") not in (None, then["seed"]) and TEST in splits:
            warn("unused-flag", "Old images keep their splits, whatever the --seed.", advice, NOTE)
        return splits

    def not_blind(self, images: ImageSet, labels: Labels, scored: np.ndarray) -> np.ndarray:
        """For each image, whether a model's answer for it may have swayed the labels.

        If only the labels that a model disputes are corrected, its score can only rise, and it
        rises too if those images are just left out. So more than a few edits spoil all that
        were seen with them.
        """
        record, matches = self.run.record, self._matches(images)
        suspects, spoiled = {suspect.path for suspect in record.suspects}, set(record.not_blind)
        classes = set(map(str, labels.values))

        def is_edited(row: int, then: ImageRecord) -> bool:
            was_shown = then.split == TEST or then.path in suspects
            is_renamed = labels.read_as == CLASSES and str(then.label) not in classes
            has_changed = folded(str(then.label)) != folded(str(labels.values[row]))
            return was_shown and has_changed and not is_renamed

        met = [(row, then) for row in scored if (then := matches[row])]
        edited = [images.names[row] for row, then in met if is_edited(row, then)]
        gone = {one.path for one in self._images if one.split == TEST}
        gone -= {then.path for then in matches if then}
        gone_wrong = gone & set(record.mistakes)
        if len(gone_wrong) > len(gone) / 2:  # more than chance would take
            edited += sorted(gone_wrong)

        is_spoiled = np.zeros(len(matches), bool)
        are_few = len(edited) + len(spoiled) <= max(1, _FEW_EDITS * len(met))
        for row, then in met:
            is_swayed = images.names[row] in edited if are_few else bool(edited)
            is_spoiled[row] = is_swayed or then.path in spoiled
        if is_spoiled.any():
            which = f" ({some_of(edited, 2)})" if edited else ""
            message = (
                f"Test images were relabelled or removed after a model's answers were seen{which}, "
                f"so the figure leaves out {counted(int(is_spoiled.sum()), 'image')} of that test."
            )
            advice = "Test on new images, with --add or `firstsight evaluate`."
            severity = WARNING if are_enough(~is_spoiled[scored]) else CRITICAL
            warn("test-not-blind", message, advice, severity, edited)
        return is_spoiled

    def changes(
        self, images: list[ImageRecord], classes: list[Any], settings: dict[str, Any]
    ) -> Changes:
        before, now = (
            {(one.hash, str(one.label)) for one in some} for some in (self._images, images)
        )
        old_hashes, hashes = ({digest for digest, _ in pairs} for pairs in (before, now))
        earlier, test = self.run.settings.to_json(), self.run.record.test
        old_classes = set(map(str, self.run.record.classes))
        return Changes(
            added=len(hashes - old_hashes),
            removed=len(old_hashes - hashes),
            relabelled=len({digest for digest, _ in now - before} & old_hashes),
            classes_added=sorted(set(map(str, classes)) - old_classes),
            classes_removed=sorted(old_classes - set(map(str, classes))),
            settings={
                n: [earlier[n], value] for n, value in settings.items() if value != earlier[n]
            },
            earlier_accuracy=test.figure if test else None,
        )

    @property
    def _images(self) -> list[ImageRecord]:
        return self.run.record.images

    def _matches(self, images: ImageSet) -> list[ImageRecord | None]:
        """By hash and name, or else by hash if it was moved, or else by name if it was edited."""
        by_both = {(one.hash, one.path): one for one in self._images}
        by_hash = {one.hash: one for one in self._images}
        by_name = {one.path: one for one in self._images}
        return [
            by_both.get((digest, name)) or by_hash.get(digest) or by_name.get(name)
            for digest, name in zip(images.hashes, images.names, strict=True)
        ]
