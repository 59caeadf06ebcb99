"""What `train --from` takes from the earlier run: its data, its settings and its splits."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from firstsight.data.dataset import Dataset, Layout
from firstsight.data.files.hashes import content_hash
from firstsight.data.files.walk import excluded
from firstsight.data.label_names import folded
from firstsight.data.labels import CLASSES, GRADES, NUMBERS, TEST, UNASSIGNED, UNUSED, Labels
from firstsight.data.reading import TABLE_FLAGS, Data, Sources
from firstsight.data.samples import file_of
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.evaluation.leaks import are_enough
from firstsight.findings import CRITICAL, NOTE, WARNING, warn
from firstsight.images.image_set import ImageSet
from firstsight.record import Changes, ImageRecord
from firstsight.runs.saved import SavedRun
from firstsight.settings.settings import Settings
from firstsight.utils.text import counted, some_of

_CHOOSE_FEATURES = "effort", "normal", "max_size"
_LEAST_KEPT = 0.5
_FEW_EDITS = 0.01  # of a test set, which is also the most that leaving them out can add


@dataclass(frozen=True)
class Retraining:
    run: SavedRun
    is_data_given: bool
    is_adding: bool

    def sources(self, given: Sources, added: tuple[Data, ...], settings: Settings) -> Sources:
        then = self.run.record.sources
        same: dict[str, Any] = {
            name: getattr(then, name) for name, now in given.named.items() if now is None
        }
        if given.data is None and None in then.more and not self._are_files(self._kept(settings)):
            raise FirstsightError("Part of that run's DATA was given in Python. Give it again.")
        if self.is_adding or given.data is None:
            same["added_before"] = tuple(path for path in then.more if path and Path(path).exists())
        return replace(given, **same, more=given.more + added, kept=self._still_there(settings))

    def settings(self, sources: Sources, given: Settings) -> Settings:
        """Those given now, and the earlier ones that still apply."""
        then, now = self.run.settings, given.given
        if "keep" in then.given and (self.is_adding or self.is_data_given):
            # That one table of answers was checked says nothing of the next.
            then |= Settings({"keep": tuple(k for k in then.given["keep"] if k != "answers")})
        if self.run.record.target in (NUMBERS, GRADES):  # new rows alone might not show it
            then |= Settings({"target": self.run.record.target})
        if "features" in now:
            then = then.without(["size"])
        if any(name in now and now[name] != then.given.get(name) for name in _CHOOSE_FEATURES):
            then = then.without(["features", "size"])
        if "size" in now and "features" in then.given:  # or each part would keep its own size
            then |= Settings({"features": re.sub(r"@\d+(?=[+,]|$)", "", then.given["features"])})
        is_same_data = (
            isinstance(sources.data, str) and sources.data == self.run.record.sources.data
        )
        if not is_same_data and not sources.tables:
            then = then.without(TABLE_FLAGS)
        return then | given

    def check_none_is_lost(self, images: ImageSet, settings: Settings) -> None:
        """An image of DATA may have been edited. An added one is known by its content alone."""
        hashes, names = set(images.hashes), set(images.names)
        layout = (self.run.settings | settings).group(Layout)
        ignored = {label.casefold() for label in layout.ignore_label}
        lost = [
            str(self.run.files.get(one.path, one.path))
            for one in compress(self._images, self._kept(settings))
            if one.hash not in hashes and (one.is_added or one.path not in names)
            if one.split != UNUSED and str(one.label).casefold() not in ignored
        ]
        if lost:
            raise FirstsightError(
                f"The earlier run learned from {counted(len(lost), 'image')} that are gone, or "
                f"were overwritten: {some_of(lost)}. Put them back, or to go on without them, "
                "name them or their folder with --exclude."
            )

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
            is_renamed = labels.read_as in (CLASSES, GRADES) and str(then.label) not in classes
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

    def _kept(self, settings: Settings) -> np.ndarray:
        """For each earlier image, whether this run must keep its label.

        With --add nothing is taken away. Without it, DATA is read as it is now.
        """
        patterns = (self.run.settings | settings).group(Layout).exclude

        def is_kept(image: ImageRecord) -> bool:
            path = PurePath(self.run.files.get(image.path, image.path))
            places = [image.path, *(place.as_posix() for place in (path, *path.parents))]
            if any(excluded(place, pattern) for place in places for pattern in patterns):
                return False
            if image.is_added:
                return self.is_adding or not self.is_data_given
            return self.is_adding and not self.is_data_given

        return np.array(list(map(is_kept, self._images)), bool)

    def _are_files(self, is_one: np.ndarray) -> bool:
        return all(image.path in self.run.files for image in compress(self._images, is_one))

    def _still_there(self, settings: Settings) -> Dataset | None:
        """The kept images whose files are as they were. A clip is one file again."""
        is_there, files = self._kept(settings), self.run.files

        def is_intact(image: ImageRecord) -> bool:
            with suppress(UnreadableImage):
                return content_hash(self.run.sample_of(image)) == image.hash
            return False

        for row in np.flatnonzero(is_there):
            image = self._images[row]
            is_there[row] = image.path in files and not image.is_later_frame and is_intact(image)
        if not is_there.any():
            return None
        dataset = self.run.dataset().take(is_there)
        splits = np.where(dataset.labels.splits == TEST, TEST, UNASSIGNED).astype(object)
        whole: list = list(map(file_of, dataset.items))
        return replace(dataset, items=whole, labels=replace(dataset.labels, splits=splits))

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
