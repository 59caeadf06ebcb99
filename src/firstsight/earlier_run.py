"""Reading a run.json, for --from."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from firstsight.data.labels import TEST, VAL, Labels
from firstsight.data.reading import TABLE_FLAGS, Sources
from firstsight.errors import FirstsightError, damage_in
from firstsight.images.image_set import ImageSet
from firstsight.settings import Settings

FORMAT_VERSION = 1
RUN_FILE = "run.json"


@dataclass(frozen=True)
class EarlierRun:
    sources: list[str | None]  # DATA, --val and --test
    settings: dict[str, Any]
    images: list[dict[str, Any]]
    accuracy: float | None

    @classmethod
    def read(cls, path: Path) -> "EarlierRun":
        path = path / RUN_FILE if path.is_dir() else path
        with damage_in(path, "a firstsight run.json"):
            record = json.loads(path.read_text("utf-8-sig"))
            if record["format_version"] > FORMAT_VERSION:
                raise FirstsightError(
                    f"{path} has a newer format than this firstsight reads. Upgrade firstsight."
                )
            sources, keys = record["sources"], ("path", "hash", "label", "split")
            return cls(
                [sources[name] and str(sources[name]) for name in ("data", VAL, TEST)],
                Settings.parse(record["settings"]).flat(),
                [{key: str(image[key]) for key in keys} for image in record["images"]],
                record["test"] and float(record["test"]["accuracy"]),
            )

    def sources_for(self, given: Sources) -> Sources:
        pairs = zip(given.named.items(), self.sources, strict=True)
        return replace(given, **{name: then for (name, now), then in pairs if now is None})

    def settings_for(self, sources: Sources, flags: dict[str, Any]) -> dict[str, Any]:
        """Those given now, and the earlier ones that still apply."""
        given = {name: value for name, value in flags.items() if value is not None}
        outdated = ["size"] * ("features" in given) + [*TABLE_FLAGS] * (not sources.has_table)
        return self.settings | dict.fromkeys(outdated) | given

    def splits(self, images: ImageSet) -> list[str | None]:
        """Each image's earlier split: by hash, and for a file that was edited since, by name."""
        known = {image[key]: image["split"] for image in self.images for key in ("path", "hash")}
        pairs = zip(images.hashes, images.names, strict=True)
        return [known.get(digest) or known.get(name) for digest, name in pairs]

    def changes(self, images: ImageSet, labels: Labels) -> dict[str, Any]:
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
            "earlier_accuracy": self.accuracy,
        }


def training_folder(model: Path) -> Path | None:
    """Where the run.json beside a model says that its training images were, if it says."""
    with suppress(FirstsightError):
        earlier = EarlierRun.read(model if model.is_dir() else model.parent)
        if data := earlier.sources[0]:
            folder = Path(data) if Path(data).is_dir() else Path(data).parent
            return Path(earlier.settings["images"] or folder)
    return None
