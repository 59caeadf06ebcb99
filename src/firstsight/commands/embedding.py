"""Features for their own sake: as an array, or as a file that `train` reads."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.arrays.in_memory import as_images, in_rgb
from firstsight.data.arrays.npz import write_npz
from firstsight.data.clips.frames import is_scenery
from firstsight.data.dataset import Dataset, Items, Layout, Skipped
from firstsight.data.decoding.channels import with_enough_channels
from firstsight.data.decoding.survey import readings_for
from firstsight.data.labels import TRAIN, UNASSIGNED
from firstsight.data.reading import Sources, read_sources
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.features.choose import choose_extractor, fitted_to, on_device
from firstsight.features.extractor import Extractor
from firstsight.features.stream import features_of
from firstsight.findings import Finding, collect_findings
from firstsight.images.clips import with_frames
from firstsight.labelled import open_dataset
from firstsight.settings.groups import Features
from firstsight.settings.settings import Settings
from firstsight.utils.files import check_new_file
from firstsight.utils.parallel import use_threads


@dataclass(frozen=True)
class Embedded:
    """What `embed --json` prints."""

    path: str
    count: int
    width: int
    findings: list[Finding]
    skipped: list[Skipped]


def embed(
    images: Any,
    features: str | None = None,
    *,
    size: int | None = None,
    threads: int | None = None,
    device: str = "cpu",
    channel_order: str = "rgb",
) -> np.ndarray:
    """An (N, D) array with a row for each image. docs/python.md gives the columns' order.

    `images` is a folder, or paths, PIL images or arrays. A folder's images come in the order of
    their relative paths. An image that cannot be read is an error, so that no row is missing.
    """
    items = in_rgb(as_images(images), channel_order)
    with use_threads(threads):
        return embed_with(extractor_for(items, features, size, device), items)


def extractor_for(items: Items, features: str | None, size: int | None, device: str) -> Extractor:
    settings = Settings.parse({"features": features, "size": size}).group(Features)
    extractor = choose_extractor(settings.features, settings.size, items)
    return on_device(fitted_to(extractor, readings_for(items, np.arange(len(items)), None)), device)


def embed_with(extractor: Extractor, items: Items) -> np.ndarray:
    if not len(items):
        raise FirstsightError("There are no images to embed.")
    with Cache() as cache:
        return features_of(items, extractor, cache)


def embed_to_file(data: Path, output: Path, force: bool, device: str, **flags: Any) -> Embedded:
    if output.suffix.lower() != ".npz":
        raise FirstsightError(
            f"-o must end in .npz, by which `train` knows the file, not {output}."
        )
    check_new_file(output, force)
    given = Settings.parse(flags)
    settings, layout = given.group(Features), given.group(Layout)
    with collect_findings() as findings:
        dataset = read_sources(Sources(data), layout, fewest_classes=0)
        extractor = choose_extractor(
            settings.features, settings.size, dataset.items, dataset.made_by
        )
        dataset = with_enough_channels(dataset, settings.channels)
        dataset = with_frames(dataset)
        dataset = dataset.take(np.array([not is_scenery(item) for item in dataset.items], bool))
        opened = open_dataset(dataset, layout.strict, layout.related)
        images, labels = opened.images, opened.labels
        rows = (
            labels.rows_in(TRAIN, UNASSIGNED)
            if TRAIN in labels.splits
            else np.arange(len(images.names))
        )
        extractor = fitted_to(extractor, readings_for(images.items, rows, settings.channels))
        extractor = on_device(extractor, device)
        X = images.features(extractor)
    labels = replace(labels, groups=images.group_keys(labels.groups))
    write_npz(output, Dataset(X, images.names, labels, made_by=extractor.spec()))
    return Embedded(str(output), len(X), X.shape[1], findings, images.skipped)
