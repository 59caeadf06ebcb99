"""Small pictures for the report, as data URIs."""

import io
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from PIL import Image

from firstsight.data.dataset import ImageSource, are_vectors
from firstsight.data.decoding.decode import decode, read_file
from firstsight.data.decoding.reading import TO_LOOK_AT
from firstsight.data.files.hashes import content_hash
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.evaluation.results import Results
from firstsight.features.cache import Cache
from firstsight.model.heads import LinearHead
from firstsight.model.heatmaps import heat_picture
from firstsight.model.model import Model
from firstsight.utils.parallel import parallel_map

THUMBNAIL_SIDE = 224
_MOST_TEMPLATES = 40


@dataclass(frozen=True)
class Picture:
    name: str
    label: object
    uri: str | None  # None for a vector, or for a file that is gone


class Thumbnails:
    """Finds a picture among the examples or, for a training image, in the folder it came from."""

    def __init__(self, result: Results, cache: Cache) -> None:
        self._images, self._labels = result.data.images, result.data.labels
        self._model = result.model
        self._training_folder = result.training_folder
        self._cache = cache
        self._row_of = {digest: row for row, digest in enumerate(self._images.hashes)}

    def of_examples(self, rows: list[int], drawn: int | None = None) -> list[Picture]:
        """Only the first `drawn` get an image."""
        uris = list(parallel_map(self._uri, self._images.hashes[rows[:drawn]].tolist()))
        return [
            Picture(self._images.names[row], self._labels.values[row], uri)
            for row, uri in zip_longest(rows, uris)
        ]

    def of_training_image(self, row: int) -> Picture:
        index = self._model.training_index
        assert index.examples
        name, label = index.examples.names[row], self._model.classes[index.labels[row]]
        return Picture(name, label, self._uri(index.hex_hashes[row], name))

    def heat_maps(self, rows: np.ndarray, places: np.ndarray | None = None) -> list[str | None]:
        """None for vectors, and for a file that is gone."""

        def of(number: int) -> str | None:
            with suppress(FirstsightError):
                source = items[rows[number]]
                place = None if places is None else int(places[number])
                return as_uri(heat_picture(self._model, source, THUMBNAIL_SIDE, place, self._cache))
            return None

        items = self._images.items
        return [None] * len(rows) if are_vectors(items) else list(map(of, range(len(rows))))

    def _uri(self, digest: str, name: str = "") -> str | None:
        if stored := self._cache.get(key := f"preview-2 {digest}"):
            return stored.decode()
        try:
            if (source := self._source(digest, name)) is None:
                return None
            uri = as_uri(decode(source, THUMBNAIL_SIDE, TO_LOOK_AT))
        except UnreadableImage:
            return None
        self._cache.put(key, uri.encode())
        return uri

    def _source(self, digest: str, name: str) -> ImageSource | None:
        items = self._images.items
        if digest in self._row_of:
            return None if are_vectors(items) else items[self._row_of[digest]]
        content = self._training_folder and read_file(self._training_folder / name)
        return content if content and content_hash(content) == digest else None


def as_uri(image: Image.Image) -> str:
    """Tiny images stay lossless, and are enlarged in whole pixels."""
    buffer, is_tiny = io.BytesIO(), max(image.size) <= 48
    if is_tiny:
        times = THUMBNAIL_SIDE // max(image.size)
        image = image.resize((image.width * times, image.height * times), Image.Resampling.NEAREST)
    else:
        image = image.copy()
        image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.info.clear()
    image.save(buffer, kind := "png" if is_tiny else "jpeg", quality=72)
    return data_uri(buffer.getvalue(), kind)


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def class_templates(model: Model) -> list[Picture]:
    """Each row of a linear model on pixels, as the image that it looks for."""
    head, shape, transform = model.head, model.extractor.pixel_shape, model.transform
    if not isinstance(head, LinearHead) or not shape:
        return []
    weights = transform.pulled_back(head.coef[:_MOST_TEMPLATES])
    reach = np.quantile(np.abs(weights), 0.995, axis=1, keepdims=True) + 1e-300
    images = (127.5 + 127.5 * np.clip(weights / reach, -1, 1)).astype(np.uint8).reshape(-1, *shape)
    return [
        Picture("", label, as_uri(Image.fromarray(image.repeat(3 // image.shape[2], axis=2))))
        for label, image in zip(model.classes, images, strict=False)
    ]
