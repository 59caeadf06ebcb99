"""A run's folder, and what its run.json says."""

import csv
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from firstsight.data.clips.frames import Frame
from firstsight.data.dataset import Dataset, Layout
from firstsight.data.files.hashes import hash_of_file
from firstsight.data.labels import EARLIER_RUN, TAGS, Labels, TagSet
from firstsight.data.samples import file_of
from firstsight.errors import FirstsightError, damage_in
from firstsight.images.image_set import ImageSet
from firstsight.labelled import LabelledImages
from firstsight.model.model import Model
from firstsight.model.storage import load
from firstsight.record import FORMAT_VERSION, ImageRecord, RunRecord
from firstsight.runs.added_images import kept_copy
from firstsight.runs.migrations import migrated
from firstsight.settings.settings import Settings
from firstsight.targets.kinds import TARGETS
from firstsight.utils.folders import finish_replacing
from firstsight.utils.spreadsheet import uncell

RUN_FILE, REPORT_FILE, PREDICTIONS_FILE = "run.json", "report.html", "predictions.csv"


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    record: RunRecord
    settings: Settings

    @classmethod
    def read(cls, path: Path) -> "SavedRun":
        """From the folder, or from any file in it."""
        path = path.expanduser()
        if path.suffix != ".json":
            path = (path.parent if path.is_file() else path) / RUN_FILE
        finish_replacing(path.parent)
        with damage_in(path, "a firstsight run.json"):
            fields = json.loads(path.read_text("utf-8-sig"))
            if fields["format_version"] > FORMAT_VERSION:
                raise FirstsightError(
                    f"{path} has a newer format than this firstsight reads. Upgrade firstsight."
                )
            fields = migrated(fields, path.parent)
            # The target says which kind of scores these are.
            names = "test", "test_on_all", "test_by_group", "validation"
            kind = TARGETS[fields["target"]].scores_type
            scores: Any = {name: msgspec.convert(fields.get(name), kind | None) for name in names}
            record = replace(msgspec.convert(fields | dict.fromkeys(names), RunRecord), **scores)
            return cls(path.parent, record, Settings.parse(record.settings))

    @classmethod
    def of_model(cls, path: Path, identifier: str) -> "SavedRun | None":
        """The run beside a model, if there is one and it made that model."""
        with suppress(FirstsightError):
            run = cls.read(path)
            if run.record.model in (identifier, ""):
                return run
        return None

    def model(self) -> Model:
        model = load(self.folder)
        if self.record.model not in (model.identifier, ""):
            raise FirstsightError(
                f"The files in {self.folder} are from two runs: {RUN_FILE} tells of model "
                f"{self.record.model}, and the model there is {model.identifier}. Train it again."
            )
        return model

    @property
    def images_folder(self) -> Path | None:
        return images_folder(self.record.sources.data, self.settings.group(Layout))

    @cached_property
    def files(self) -> dict[str, Path]:
        """Where each image was, by its path in the record. Images given in Python have none."""
        folder = self.images_folder
        files = {}
        for image in self.record.images:
            if image.file or folder:
                files[image.path] = Path(image.file or Path(folder or "", image.path))
            copy = kept_copy(self.folder.absolute(), image) if image.is_added else None
            if copy and copy.exists() and hash_of_file(files.get(image.path, copy)) != image.hash:
                files[image.path] = copy
        return files

    def sample_of(self, image: ImageRecord) -> Path | bytes | Frame:
        file = self.files.get(image.path, b"")
        return file if image.time is None else Frame(file, image.time)

    def dataset(self) -> Dataset:
        """Its images and labels, as they were."""
        images = self.record.images
        labels = Labels.of(
            [label_of(image, self.record.target) for image in images],
            EARLIER_RUN,
            [image.split for image in images],
            [image.group for image in images],
            given_by=[image.given_by for image in images],
            is_added=[image.is_added for image in images],
        )
        files: list = list(map(self.sample_of, images))
        names = np.array([image.path for image in images], object)
        return Dataset(files, names, replace(labels, read_as=TARGETS[self.record.target].read_as))

    def labelled_images(self) -> LabelledImages:
        """No file is opened. What is not in the cache is read when it is needed."""
        dataset, hashes = self.dataset(), np.array([one.hash for one in self.record.images], object)
        images = ImageSet(dataset.items, dataset.names, hashes, None, self.record.skipped)
        return LabelledImages(images, dataset.labels)

    def predicted(self) -> dict[str, str] | None:
        """By path, the answers in predictions.csv. The first release wrote no such file."""
        path = self.folder / PREDICTIONS_FILE
        if not path.exists():
            return None
        with (
            damage_in(path, "a run's predictions"),
            path.open(encoding="utf-8-sig", newline="") as file,
        ):
            rows = [row for row in csv.DictReader(file) if None not in row.values()]
            return {row["path"]: uncell(row["predicted"]) for row in rows}


def images_folder(data: str | None, layout: Layout) -> Path | None:
    """Where the paths of DATA's images start."""
    if not data:
        return None
    return Path(
        layout.images
        or (Path(data).parent if Path(data).suffix and not Path(data).is_dir() else data)
    )


def image_records(data: LabelledImages, folder: Path | None) -> list[ImageRecord]:
    images, labels = data.images, data.labels

    def record(row: int) -> ImageRecord:
        name, label, group = images.names[row], labels.values[row], labels.groups[row]
        item = images.items[row] if isinstance(images.items, list) else None
        file = file_of(item)
        is_usual = file is None or (folder is not None and file.absolute() == folder / name)
        return ImageRecord(
            name,
            images.hashes[row],
            label,
            labels.splits[row],
            sorted(label.unknown) if isinstance(label, TagSet) else [],
            labels.given_by[row],
            labels.is_added[row],
            None if group is None else str(group),
            None if is_usual or not file else str(file.absolute()),
            item.time if isinstance(item, Frame) else None,
        )

    return list(map(record, range(len(images.names))))


def label_of(image: ImageRecord, target: str) -> object:
    return TagSet.of(image.label.split(";"), image.unknown) if target == TAGS else image.label
