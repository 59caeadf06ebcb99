"""Small pictures for the report, as data URIs."""

import io
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from math import sqrt
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from firstsight.data.dataset import are_vectors
from firstsight.data.decoding.decode import decode
from firstsight.data.decoding.reading import TO_LOOK_AT
from firstsight.data.files.hashes import content_hash
from firstsight.data.samples import Sample
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.features.cache import Cache
from firstsight.labelled import LabelledImages
from firstsight.model.heatmaps import heat_picture, overlaid
from firstsight.model.model import Model
from firstsight.model.predictions import PredictOptions
from firstsight.targets.answers import Answers
from firstsight.utils.parallel import parallel_map

THUMBNAIL_SIDE = 224
_MOST_TEMPLATES, _MAPPED = 40, 4
_LARGE_SIDE, _LONGEST_SIDE = 320, 1000  # the first is of a square with as many pixels
_EXPLAIN = PredictOptions(explain=True)


@dataclass(frozen=True)
class Evidence:
    """What the report draws its pictures from."""

    model: Model
    data: LabelledImages
    answers: Answers | None  # those of the headline
    training_files: dict[str, Path] = field(default_factory=dict)  # if they are not in `data`


@dataclass(frozen=True)
class Picture:
    name: str
    label: object
    uri: str | None  # None for a vector, or for a file that is gone


@dataclass(frozen=True)
class Explained:
    picture: Picture
    heat_map: str | None
    nearest: list[Picture]  # training images


@dataclass(frozen=True)
class Mapped:
    """A picture and its heat map, both large enough to judge."""

    picture: Picture
    heat_map: str | None = None
    is_wide: bool = False


class Thumbnails:
    """Finds a picture in the cache, among the data or, for a training image, where it was."""

    def __init__(self, evidence: Evidence, cache: Cache) -> None:
        self._images, self._labels = evidence.data.images, evidence.data.labels
        self._model, self._training_files = evidence.model, evidence.training_files
        self._cache = cache
        self._row_of_hash = {digest: row for row, digest in enumerate(self._images.hashes)}
        self._row_of_name = {name: row for row, name in enumerate(self._images.names)}

    def rows_of(self, names: Iterable[str]) -> list[int]:
        return [self._row_of_name[name] for name in names]

    def of_rows(self, rows: list[int], drawn: int | None = None) -> list[Picture]:
        """Only the first `drawn` get an image."""
        uris = list(parallel_map(self._uri, self._images.hashes[rows[:drawn]].tolist()))
        return [
            Picture(self._images.names[row], self._labels.values[row], uri)
            for row, uri in zip_longest(rows, uris)
        ]

    def heat_maps(self, rows: np.ndarray, outputs: np.ndarray | None = None) -> list[str | None]:
        """None for vectors, and for a file that is gone."""

        def of(number: int) -> str | None:
            output = None if outputs is None else int(outputs[number])
            with suppress(FirstsightError):
                if (sample := self._sample(self._images.hashes[rows[number]])) is not None:
                    return as_uri(
                        heat_picture(self._model, sample, THUMBNAIL_SIDE, output, self._cache)
                    )
            return None

        return list(map(of, range(len(rows))))

    def mapped(self, row: int) -> Mapped:
        """A long picture gets as many pixels as a square one."""
        name, label = self._images.names[row], self._labels.values[row]
        with suppress(FirstsightError):
            if (sample := self._sample(self._images.hashes[row])) is not None:
                image = decode(sample, _LARGE_SIDE, TO_LOOK_AT)
                length = max(image.size) / min(image.size)
                side = min(_LONGEST_SIDE, round(_LARGE_SIDE * sqrt(length)))
                grid = self._model.heatmap(sample, None, self._cache)
                heat = overlaid(image, grid, side, self._model.heat_range)
                picture = Picture(name, label, as_uri(image, side))
                return Mapped(picture, as_uri(heat, side), image.width > 1.5 * image.height)
        return Mapped(Picture(name, label, None))

    def explained(self, rows: np.ndarray, outputs: np.ndarray | None = None) -> list[Explained]:
        """Each with its nearest training images, and the first few with a heat map."""
        heat_maps = self.heat_maps(rows[:_MAPPED], outputs)
        nearest: list[list[Picture]] = []
        with suppress(FirstsightError):  # the images may be gone, or the model may hold no names
            self._model.check(_EXPLAIN)
            for batch in self._model.batches(self._images, rows):
                responses = self._model.responses(batch, _EXPLAIN)
                nearest += [
                    list(map(self._of_example, r.explanation["nearest"])) for r in responses
                ]
        pictures = self.of_rows(rows.tolist())
        # After cross-validation the final model has trained on the image itself.
        return [
            Explained(picture, heat, [other for other in near or () if other.name != picture.name])
            for picture, heat, near in zip_longest(pictures, heat_maps, nearest)
        ]

    def _of_example(self, near: dict[str, Any]) -> Picture:
        known = self._model.training_images
        assert known.names
        digest = known.hex_hashes[known.names.index(near["path"])]
        return Picture(near["path"], near["label"], self._uri(digest, near["path"]))

    def _uri(self, digest: str, name: str = "") -> str | None:
        key = f"preview-2 {digest}"
        if stored := self._cache.get(key):
            return stored.decode()
        with suppress(UnreadableImage):
            if (sample := self._sample(digest, name)) is not None:
                uri = as_uri(decode(sample, THUMBNAIL_SIDE, TO_LOOK_AT))
                self._cache.put(key, uri.encode())
                return uri
        return None

    def _sample(self, digest: str, name: str = "") -> Sample | None:
        """Only if it is still that very picture."""
        sample: Sample | None = self._training_files.get(name)
        if digest in self._row_of_hash and not are_vectors(self._images.items):
            sample = self._images.items[self._row_of_hash[digest]]
        return sample if sample is not None and content_hash(sample) == digest else None


def as_uri(image: Image.Image, side: int = THUMBNAIL_SIDE) -> str:
    """Tiny images stay lossless, and are enlarged in whole pixels."""
    buffer, is_tiny = io.BytesIO(), max(image.size) <= 48
    if is_tiny:
        times = side // max(image.size)
        image = image.resize((image.width * times, image.height * times), Image.Resampling.NEAREST)
    else:
        image = image.copy()
        image.thumbnail((side, side))
    image.info.clear()
    image.save(buffer, kind := "png" if is_tiny else "jpeg", quality=72)
    return data_uri(buffer.getvalue(), kind)


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def class_templates(model: Model) -> list[Picture]:
    """Each row of a linear model on pixels, as the image that it looks for."""
    weights = model.templates()
    if weights is None:
        return []
    weights = weights[:_MOST_TEMPLATES]
    reach = np.quantile(np.abs(weights), 0.995, axis=(1, 2, 3), keepdims=True) + 1e-300
    images = (127.5 + 127.5 * np.clip(weights / reach, -1, 1)).astype(np.uint8)
    return [
        Picture("", label, as_uri(Image.fromarray(image.repeat(3 // image.shape[2], axis=2))))
        for label, image in zip(model.classes, images, strict=False)
    ]
