"""Features for a stream of images: hash and look up here, then compute on threads or on workers."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat, starmap, tee
from pathlib import Path
from typing import NoReturn

import numpy as np
from PIL import Image

from firstsight.data.dataset import Items
from firstsight.data.decoding.opening import read_file
from firstsight.data.files.hashes import content_hash, is_large_file
from firstsight.data.samples import Sample, file_of
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.features.cache import Cache
from firstsight.features.extractor import Extractor
from firstsight.utils.arrays import batched
from firstsight.utils.parallel import parallel_map, serial_blas, stop_if_abandoned
from firstsight.utils.scratch import allocate
from firstsight.utils.workers import current_workers, distributed_map

_LARGER_ON_WORKERS = 8  # a task there costs milliseconds to schedule
_LOOKED_UP_AT_ONCE = 8
_DECODING_VERSION = 2  # raised when any file gives another picture than it did
_preparing = threading.Lock()


@dataclass(frozen=True)
class Extracted:
    hash: str
    vector: np.ndarray
    was_cached: bool


@dataclass(frozen=True)
class _Wanted:
    hash: str
    source: Sample


def extract_each(
    sources: Iterable[Sample], extractor: Extractor, cache: Cache, hashes: Iterable[str] = ()
) -> Iterator[Extracted | UnreadableImage]:
    """In order, and a few at a time, so that any number of images can stream through.

    An image whose hash is given is read only if the cache lacks it.
    """
    if len(parts := extractor.parts) > 1:
        streams = map(
            extract_each, tee(sources, len(parts)), parts, repeat(cache), tee(hashes, len(parts))
        )
        yield from starmap(_side_by_side, zip(*streams, strict=True))
        return
    is_remote = current_workers() is not None
    prefix = cache_prefix(extractor)

    def look_up(source: Sample, digest: str | None) -> Extracted | UnreadableImage | _Wanted:
        try:
            digest = digest or content_hash(source)
        except UnreadableImage as error:
            return UnreadableImage(str(error))
        if (stored := cache.get(prefix + digest)) is None:
            return _Wanted(digest, source.absolute() if isinstance(source, Path) else source)
        return Extracted(digest, np.frombuffer(stored, extractor.dtype), True)

    size = extractor.images_in_task * (_LARGER_ON_WORKERS if is_remote else 1)
    batches = batched(zip(sources, chain(hashes, repeat(None)), strict=False), _LOOKED_UP_AT_ONCE)
    entries = chain.from_iterable(parallel_map(lambda some: list(starmap(look_up, some)), batches))
    looked_up, to_sift = tee(batched(entries, size))

    def wanted_in(task: list[Extracted | UnreadableImage | _Wanted]) -> list[_Wanted]:
        wanted = [entry for entry in task if isinstance(entry, _Wanted)]
        if wanted and not is_remote:  # here, where a download shows its progress and can be stopped
            with _preparing:
                extractor.prepare()
        return wanted

    tasks = map(wanted_in, to_sift)
    computed = distributed_map(partial(_compute, extractor, is_remote), tasks, parallel_map)
    with serial_blas():
        for task, results in zip(looked_up, computed, strict=True):
            for result in results:
                if isinstance(result, Extracted):
                    cache.put(prefix + result.hash, result.vector.tobytes())
            fresh = iter(results)
            yield from (next(fresh) if isinstance(entry, _Wanted) else entry for entry in task)


def stack_features(
    results: Iterable[Extracted | UnreadableImage], count: int, fail: Callable[[int, str], None]
) -> tuple[np.ndarray, np.ndarray, int]:
    """X, the hashes, and how many were not cached. `fail` gets a row and a cause, and may raise."""
    X = np.empty((count, 0))
    hashes = np.full(count, "", object)
    computed = 0
    for row, result in enumerate(results):
        if isinstance(result, UnreadableImage):
            fail(row, str(result))
            continue
        if not X.size:
            X = allocate((count, len(result.vector)), result.vector.dtype)
        X[row], hashes[row] = result.vector, result.hash
        computed += not result.was_cached
    return X, hashes, computed


def features_of(items: Items, extractor: Extractor, cache: Cache) -> np.ndarray:
    """A row for every item. One that cannot be read is an error."""
    if (ready := extractor.ready_made(items)) is not None:
        return ready
    results = extract_each(items, extractor, cache)
    return stack_features(results, len(items), partial(_refuse, items))[0]


def features_of_each(items: Items, extractor: Extractor, cache: Cache) -> Iterator[np.ndarray]:
    """As `features_of`, one at a time, so the rows may differ in length."""
    for row, result in enumerate(extract_each(items, extractor, cache)):
        if isinstance(result, UnreadableImage):
            _refuse(items, row, str(result))
        yield result.vector


def _refuse(items: Items, row: int, cause: str) -> NoReturn:
    raise UnreadableImage(f"{file_of(items[row]) or f'Image {row}'}: {cause}.")


def cache_prefix(extractor: Extractor) -> str:
    identity = json.dumps([_DECODING_VERSION, extractor.identity()], sort_keys=True)
    return content_hash(identity.encode())[:16]


def _side_by_side(*parts: Extracted | UnreadableImage) -> Extracted | UnreadableImage:
    found = [part for part in parts if isinstance(part, Extracted)]
    if len(found) < len(parts):
        return next(part for part in parts if isinstance(part, UnreadableImage))
    vector = np.concatenate([part.vector for part in found], dtype=np.float32)
    return Extracted(found[0].hash, vector, all(part.was_cached for part in found))


def _compute(
    extractor: Extractor, is_remote: bool, task: list[_Wanted]
) -> list[Extracted | UnreadableImage]:
    if not task:  # so that cached features need no weights
        return []
    with _preparing if is_remote else nullcontext():
        extractor.prepare()
    decoded: list[str | UnreadableImage] = []

    def images() -> Iterator[Image.Image]:
        for wanted in task:
            stop_if_abandoned()
            try:
                digest, source = _reopened(wanted, is_remote)
                image = extractor.picture(source)
                if isinstance(source, Path) and content_hash(source) != digest:
                    raise UnreadableImage("it changed while it was read")
            except UnreadableImage as error:
                decoded.append(UnreadableImage(str(error)))  # its traceback holds the picture
                continue
            decoded.append(digest)
            yield image

    vectors = iter(list(extractor.each(images())))
    return [
        d if isinstance(d, UnreadableImage) else Extracted(d, next(vectors), False) for d in decoded
    ]


def _reopened(wanted: _Wanted, is_remote: bool) -> tuple[str, Sample]:
    """A file is hashed again, as it may have changed since it was looked up."""
    if not isinstance(path := wanted.source, Path):
        return wanted.hash, wanted.source
    if is_large_file(path):
        return content_hash(path), path
    try:
        content = read_file(path)
    except UnreadableImage as error:
        if is_remote:
            raise FirstsightError(
                f"A worker cannot see {path} ({error}). Every machine needs the images at the "
                "same path, on a shared file system."
            ) from None
        raise
    return content_hash(content), content
