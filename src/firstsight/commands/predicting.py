"""Predictions for files, folders, tables and .npz archives."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from firstsight.data.arrays.npz import read_npz
from firstsight.data.dataset import Items, Layout, Skipped
from firstsight.data.decoding.opening import check_extras
from firstsight.data.files.walk import list_images
from firstsight.data.reading import groups_in_names
from firstsight.data.tables.listing import listed_images
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.features.cache import Cache
from firstsight.model.model import Model
from firstsight.model.on_features.familiarity import UNFAMILIAR_SHARE
from firstsight.model.predictions import Answered, PredictOptions, Response
from firstsight.report.kinds.kind import Kind
from firstsight.targets.target import Prediction
from firstsight.utils.progress import tracked
from firstsight.utils.text import some_of

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl")


@dataclass(frozen=True)
class _Batch:
    names: list[str]
    items: Items
    groups: list[str | None]


def predict_paths(
    model: Model, paths: list[Path], options: PredictOptions, layout: Layout, outputs: list[Path]
) -> Iterator[Answered]:
    """An answer for each image, or if the layout gives groups, for each of those.

    The `outputs` are folders that the command writes in, which may lie inside those that it reads.
    """
    batches, unusable = _batches(model, paths, layout, outputs)
    yield from (Answered({"path": skip.path, "error": skip.reason}) for skip in unusable)
    subjects = defaultdict[str, dict[str, Response]](dict)
    with Cache() as cache:
        for batch in batches:
            responses = model.respond(batch.items, options, cache)
            for name, item, group, response in zip(
                batch.names,
                batch.items,
                batch.groups,
                tracked(responses, "Predicting", len(batch.names)),
                strict=True,
            ):
                if isinstance(response, UnreadableImage):
                    yield Answered({"path": name, "error": str(response)})
                elif layout.group_column or layout.group_pattern:
                    subjects[group or name][name] = response
                else:
                    row = {"path": name} | model.to_row(response, options)
                    yield Answered(row, response.leading_frame or item, response.hash)
    for group, members in subjects.items():
        row = model.to_subject_row(list(members.values()), options)
        hashes = [one.hash for one in members.values() if one.hash]
        yield Answered({"group": group, "images": list(members)} | row, hash=hashes)


def _batches(
    model: Model, paths: list[Path], layout: Layout, outputs: list[Path]
) -> tuple[list[_Batch], list[Skipped]]:
    """The files together, and each archive apart. Then what cannot be used."""
    files: list[tuple[Path, str | None]] = []
    batches, unusable = list[_Batch](), list[Skipped]()
    for path in paths:
        is_table = path.suffix.lower() in _TABLES and not path.is_dir()
        if not os.path.lexists(path):
            raise FirstsightError(f"{path} does not exist.")
        if layout.group_column and not is_table:
            raise FirstsightError(f"--group-column needs a table, not {path}. Try --group-pattern.")
        if is_table:
            listed, missing = listed_images(path, layout)
            files += listed.items()
            unusable += missing
        elif path.is_dir():
            found, skipped = images_under(path, layout.exclude, outputs)
            files += [(file, None) for file in found]
            unusable += [Skipped(str(path / skip.path), skip.reason) for skip in skipped]
        elif path.suffix.lower() == ".npz":
            packed = read_npz(path, needs_labels=False, reads_labels=False)
            model.check_made_by(packed.made_by, path)
            batches.append(_Batch(list(map(str, packed.names)), packed.items, [None] * len(packed)))
        else:
            files.append((path, None))
    if files:
        items, groups = map(list, zip(*files, strict=True))
        check_extras(items)
        batches.insert(0, _Batch(list(map(str, items)), items, groups))
    if not (batches or unusable):
        raise FirstsightError(f"There are no images in {some_of(paths)}.")
    for batch in batches if layout.group_pattern else []:
        names = [_inside(name, paths, layout) for name in batch.names]
        batch.groups[:] = groups_in_names(names, str(layout.group_pattern), [True] * len(names))
    return batches, unusable


def _inside(name: str, paths: list[Path], layout: Layout) -> str:
    """The name that `train` would give an image, so that one pattern serves both commands."""
    folders = (path if path.is_dir() else Path(layout.images or path.parent) for path in paths)
    folder = next((one for one in folders if Path(name).is_relative_to(one)), None)
    return Path(name).relative_to(folder).as_posix() if folder else name


def images_under(
    folder: Path, exclude: tuple[str, ...], outputs: list[Path]
) -> tuple[list[Path], list[Skipped]]:
    listing, root = list_images(folder, exclude), folder.resolve()
    inside = tuple(
        f"{o.resolve().relative_to(root).as_posix()}/"
        for o in outputs
        if root in o.resolve().parents
    )
    return [
        folder / name for name in listing.images if not name.startswith(inside)
    ], listing.skipped


class Tally:
    """What was answered, for the end of a command."""

    def __init__(self, kind: Kind, noun: str) -> None:
        self._kind, self.noun = kind, noun
        self.labels: Counter[str] = Counter()
        self.images = self.errors = self.unfamiliar = 0

    def add(self, answer: Prediction) -> None:
        if "error" in answer:
            self.errors += 1
            return
        self.images += 1
        self.unfamiliar += "unfamiliar" in answer
        if "declined" in answer:
            self.labels[answer["declined"]] += 1
        else:
            self.labels.update(self._kind.counted_as(answer))

    @property
    def has_drifted(self) -> bool:
        """Whether far more are unfamiliar than the one in twenty that should be."""
        expected = UNFAMILIAR_SHARE * self.images
        return self.unfamiliar > max(3 * expected, expected + 4 * expected**0.5 + 2)
