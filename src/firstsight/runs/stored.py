"""Reading a run.json, for --from."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.label_names import folded
from firstsight.data.labels import TEST, UNUSED, VAL, Labels
from firstsight.data.reading import TABLE_FLAGS, Data, Sources
from firstsight.data.tags import are_tags
from firstsight.errors import FirstsightError, damage_in
from firstsight.evaluation.leaks import are_enough
from firstsight.findings import CRITICAL, WARNING, warn
from firstsight.images.image_set import ImageSet
from firstsight.settings import Settings
from firstsight.utils.text import counted, some_of

FORMAT_VERSION = 1
RUN_FILE = "run.json"
_LEAST_KEPT = 0.5
_FEW_EDITS = 0.01  # of a test set, which is also the most that leaving them out can add
_NOT_BLIND = "test-not-blind"
_FIGURES = "accuracy", "mean_average_precision", "auroc"


def headline_figure(scores: dict[str, Any]) -> float | None:
    return next((float(scores[name]) for name in _FIGURES if scores.get(name) is not None), None)


@dataclass(frozen=True)
class StoredRun:
    sources: list[str | None]  # DATA, --val and --test
    more: list[str | None]  # further DATA
    settings: dict[str, Any]
    images: list[dict[str, Any]]
    accuracy: float | None
    suspects: set[str]  # their paths
    spoiled: set[str]  # the paths of test images that were no longer blind
    rights: set[str]  # and of those that it got right
    mistakes: set[str]

    @classmethod
    def read(cls, path: Path) -> "StoredRun":
        path = path / RUN_FILE if path.is_dir() else path
        with damage_in(path, "a firstsight run.json"):
            record = json.loads(path.read_text("utf-8-sig"))
            if record["format_version"] > FORMAT_VERSION:
                raise FirstsightError(
                    f"{path} has a newer format than this firstsight reads. Upgrade firstsight."
                )
            sources, keys = record["sources"], ("path", "hash", "label", "split")
            tested = {str(image["path"]) for image in record["images"] if image["split"] == TEST}
            was_blind = all(finding["code"] != _NOT_BLIND for finding in record.get("findings", []))
            mistakes = tested & {*record.get("mistakes", [s["path"] for s in record["suspects"]])}
            return cls(
                [sources[name] and str(sources[name]) for name in ("data", VAL, TEST)],
                [data and str(data) for data in sources.get("more", [])],
                Settings.parse(record["settings"]).flat(),
                [{key: str(image[key]) for key in keys} for image in record["images"]],
                record["test"] and headline_figure(record["test"]),
                {str(suspect["path"]) for suspect in record["suspects"]},
                set(record.get("not_blind", () if was_blind else tested)),
                tested - mistakes,
                mistakes,
            )

    @classmethod
    def beside(cls, model: Path) -> "StoredRun | None":
        with suppress(FirstsightError):
            return cls.read(model if model.is_dir() else model.parent)
        return None

    @property
    def training_folder(self) -> Path | None:
        if not (data := self.sources[0]):
            return None
        return Path(self.settings["images"] or (data if Path(data).is_dir() else Path(data).parent))

    def sources_for(self, given: Sources, added: tuple[Data, ...]) -> Sources:
        pairs = zip(given.named.items(), self.sources, strict=True)
        kept: dict[str, Any] = {name: then for (name, now), then in pairs if now is None}
        if given.data is None:
            if None in self.more:
                raise FirstsightError("Part of that run's DATA was given in Python. Give it again.")
            kept["more"] = tuple(self.more)
        sources = replace(given, **kept)
        return replace(sources, more=sources.more + added)

    def check_most_are_kept(self, images: ImageSet) -> None:
        """A table of corrections is easily given in place of the data that it should join."""
        kept = len({then["path"] for then in self._entries(images) if then})
        if kept < _LEAST_KEPT * len(self.images):
            raise FirstsightError(
                f"Only {kept:,} of the earlier run's {len(self.images):,} images are in this DATA. "
                "To keep them all, give new images with --add. To start afresh, leave out --from."
            )

    def settings_for(self, sources: Sources, flags: dict[str, Any]) -> dict[str, Any]:
        """Those given now, and the earlier ones that still apply."""
        given = {name: value for name, value in flags.items() if value is not None}
        is_other_data = not isinstance(sources.data, str) or sources.data != self.sources[0]
        outdated = ["size"] * ("features" in given) + [*TABLE_FLAGS] * (
            is_other_data and not sources.tables
        )
        outdated += ["features", "size"] * (
            given.get("effort", self.settings["effort"]) != self.settings["effort"]
        )
        outdated += ["features", "size"] * (
            given.get("normal") not in (None, self.settings["normal"])
        )
        return self.settings | dict.fromkeys(outdated) | given

    def kept_splits(
        self, images: ImageSet, settings: Settings
    ) -> tuple[list[str | None] | None, Settings]:
        """Each image's earlier split, and the settings less those that the splits overrule."""
        entries = self._entries(images)
        splits = [then["split"] if then and then["split"] != UNUSED else None for then in entries]
        is_resized = settings.test_size not in (0, self.settings["test_size"])
        if is_resized and TEST not in splits:
            return None, settings  # there is no test set to keep
        advice = "For a new split, train without --from."
        if is_resized:
            warn("unused-flag", "Old images keep their splits, so --test-size is not used.", advice)
            settings = replace(settings, test_size=self.settings["test_size"])
        if settings.seed != self.settings["seed"] and TEST in splits:
            warn("unused-flag", "Old images keep their splits, whatever the --seed.", advice)
        return splits, settings

    def not_blind(self, images: ImageSet, labels: Labels, scored: np.ndarray) -> np.ndarray:
        """For each image, whether a model's answer for it may have swayed the labels.

        If only the labels that a model disputes are corrected, its score can only rise, and it
        rises too if those images are just left out. So more than a few edits spoil all that
        were seen with them.
        """
        entries, classes = self._entries(images), set(map(str, labels.values))
        met = [(row, then) for row in scored if (then := entries[row])]
        edited = [
            images.names[row]
            for row, then in met
            if (then["split"] == TEST or then["path"] in self.suspects)
            and folded(then["label"]) != folded(str(labels.values[row]))
            and (then["label"] in classes or are_tags(labels.values))  # not a whole class renamed
        ]
        kept = {then["path"] for then in entries if then}
        gone_wrong, gone_right = self.mistakes - kept, self.rights - kept
        if len(gone_wrong) > len(gone_right):  # more than chance would take
            edited += sorted(gone_wrong)
        is_spoiled = np.zeros(len(entries), bool)
        are_few = len(edited) + len(self.spoiled) <= max(1, _FEW_EDITS * len(met))
        for row, then in met:
            is_edited = images.names[row] in edited if are_few else bool(edited)
            is_spoiled[row] = is_edited or then["path"] in self.spoiled
        if is_spoiled.any():
            which = f" ({some_of(edited, 2)})" if edited else ""
            message = (
                f"Test images were relabelled or removed after a model's answers were seen{which}, "
                f"so the figure leaves out {counted(int(is_spoiled.sum()), 'image')} of that test."
            )
            advice = "Test on new images, with --add or `firstsight evaluate`."
            severity = WARNING if are_enough(~is_spoiled[scored]) else CRITICAL
            warn(_NOT_BLIND, message, advice, severity, edited)
        return is_spoiled

    def _entries(self, images: ImageSet) -> list[dict[str, str] | None]:
        """By hash and name, or else by hash if it was moved, or else by name if it was edited."""
        known: dict[object, dict[str, str]] = {}
        for entry in self.images:
            known |= dict.fromkeys(
                [entry["path"], entry["hash"], (entry["hash"], entry["path"])], entry
            )
        pairs = zip(images.hashes, images.names, strict=True)
        return [known.get(pair) or known.get(pair[0]) or known.get(pair[1]) for pair in pairs]

    def changes(self, images: ImageSet, labels: Labels, settings: dict[str, Any]) -> dict[str, Any]:
        before = {(image["hash"], image["label"]) for image in self.images}
        now = set(zip(images.hashes, map(str, labels.values), strict=True))
        (old_hashes, old_classes), (hashes, classes) = (
            ({pair[0] for pair in pairs}, {pair[1] for pair in pairs}) for pairs in (before, now)
        )
        return {
            "added": len(hashes - old_hashes),
            "removed": len(old_hashes - hashes),
            "relabelled": len({digest for digest, _ in now - before} & old_hashes),
            "classes_added": sorted(classes - old_classes),
            "classes_removed": sorted(old_classes - classes),
            "settings": {
                name: [self.settings[name], value]
                for name, value in settings.items()
                if value != self.settings[name]
            },
            "earlier_accuracy": self.accuracy,
        }
