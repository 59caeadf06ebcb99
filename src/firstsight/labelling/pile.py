"""The photos in a folder. Their features and relatives arrive while the labelling goes on."""

import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from firstsight.data.decoding.decode import decode
from firstsight.data.files.hashes import hash_of_file
from firstsight.errors import UnreadableImage
from firstsight.features.cache import Cache
from firstsight.features.extractor import Extractor
from firstsight.features.stream import extract_each, stack_features
from firstsight.features.transformer.siglip import Siglip
from firstsight.images.miniature import Miniature
from firstsight.images.related import Relations, find_relations
from firstsight.images.thumbnail import LARGE_SIDE, Thumbnail
from firstsight.labelling.guessing.space import Space
from firstsight.model.heatmaps import heat_picture
from firstsight.model.model import Model
from firstsight.utils.arrays import batched, unit_rows
from firstsight.utils.progress import tracked
from firstsight.utils.scratch import taken

_FIRST_PHOTOS, _PHOTOS_FOR_SPACE = 32, 2048
_LABELLED_FIRST = 1000
_SLOW_FILE_BYTES = 700_000
_RELATIVES_AFTER, _RELATIVES_LAST_ABOVE = 256, 20_000


@dataclass(frozen=True, eq=False)
class Features:
    """The arrays have a row for every photo, which means something only where `is_ready`."""

    space: Space
    Z: np.ndarray
    is_ready: np.ndarray


class Pile:
    """One thread calls `load`, and others may read `features` and `relations` meanwhile."""

    def __init__(
        self,
        folder: Path,
        names: list[str],
        extractor: Extractor,
        cache: Cache,
        model: Model | None = None,
    ) -> None:
        self.folder, self.names, self.extractor, self._cache = folder, names, extractor, cache
        self.row_of = {name: row for row, name in enumerate(names)}
        self.hashes = np.full(len(names), "", object)
        self._sizes = np.zeros(len(names), int)
        self.unreadable: dict[int, str] = {}
        self.features: Features | None = None
        self.relations: Relations | None = None
        self.siglip = next((part for part in extractor.parts if isinstance(part, Siglip)), None)
        self.caption_vectors: np.ndarray | None = None  # in the space of SigLIP's text
        self._model = model
        self.model_outputs: np.ndarray | None = None
        self.has_output = np.zeros(len(names), bool)
        self.has_all_features = False
        self.stopping = threading.Event()

    def path(self, row: int) -> Path:
        return self.folder / self.names[row]

    def hash_of(self, row: int) -> str:
        """A file whose size and times are as they were is not read again."""
        if not self.hashes[row]:
            with suppress(OSError):
                facts = (path := self.path(row).absolute()).stat()
                key = f"hash {path!a} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
                if not (stored := self._cache.get(key)):
                    self._cache.put(key, stored := hash_of_file(path).encode())
                self.hashes[row], self._sizes[row] = stored.decode(), facts.st_size
        return str(self.hashes[row])

    def place_of(self, name: str, digest: str) -> str:
        """The name that a photo has now, or nothing if it is gone."""
        here = name if name in self.row_of else ""
        if not digest or (here and self.hash_of(self.row_of[name]) == digest):
            return here
        return self._name_by_hash.get(digest, here)

    @cached_property
    def _name_by_hash(self) -> dict[str, str]:
        return {self.hash_of(row): name for name, row in self.row_of.items()}

    def loading_order(self, labelled: Collection[int]) -> np.ndarray:
        """A few at random, then labelled ones, then the rest at random."""
        order = np.random.default_rng(0).permutation(len(self.names))
        turn = np.full(len(order), 2)
        turn[np.flatnonzero(np.isin(order, list(labelled)))[:_LABELLED_FIRST]] = 1
        turn[: 2 * _FIRST_PHOTOS] = 0
        return order[np.argsort(turn, kind="stable")]

    def load(self, order: np.ndarray) -> None:
        is_small = len(order) <= _RELATIVES_LAST_ABOVE
        for done in self._load_features(order):
            if is_small and done >= _RELATIVES_AFTER and not self.relations:
                self._find_relatives()
        self.has_all_features = not self.stopping.is_set()
        if not self.relations and not self.stopping.is_set():
            self._find_relatives()

    def picture(self, row: int, is_large: bool) -> bytes:
        if is_large:
            return Thumbnail(LARGE_SIDE)(decode(self.path(row), LARGE_SIDE // 2)).tobytes()
        (result,) = extract_each([self.path(row)], Thumbnail(), self._cache, [self.hash_of(row)])
        if isinstance(result, UnreadableImage):
            raise result
        return result.vector.tobytes()

    def heat_map(self, row: int, is_large: bool) -> bytes:
        assert self._model
        thumbnail = Thumbnail(LARGE_SIDE) if is_large else Thumbnail()
        side = None if is_large else thumbnail.size
        return thumbnail(
            heat_picture(self._model, self.path(row), side, None, self._cache)
        ).tobytes()

    def prepare_pictures(self) -> None:
        """Large files take too long to decode while someone waits for a screenful."""
        for _ in self._each(
            np.flatnonzero(self._sizes > _SLOW_FILE_BYTES), Thumbnail(), "Thumbnails"
        ):
            pass

    def _each(self, rows: np.ndarray, extractor: Extractor, activity: str) -> Iterator:
        results = extract_each(
            map(self.path, rows), extractor, self._cache, map(self.hash_of, rows)
        )
        for result in tracked(results, activity, len(rows)):
            if self.stopping.is_set():
                return
            yield result

    def _load_features(self, order: np.ndarray) -> Iterator[int]:
        """The space is fitted again each time that the photos have doubled, up to a limit."""
        sample: dict[int, np.ndarray] = {}
        fitted_on = done = 0
        results = zip(order.tolist(), self._each(order, self.extractor, "Features"), strict=False)
        for some in batched(results, _FIRST_PHOTOS):
            done += len(some)
            self.unreadable |= {row: str(r) for row, r in some if isinstance(r, UnreadableImage)}
            new = {row: result.vector for row, result in some if row not in self.unreadable}
            self._keep_caption_vectors(new)
            new = self._through_model(new)
            if fitted_on < _PHOTOS_FOR_SPACE:
                sample |= new
            if len(sample) >= max(2, fitted_on + 1 if done == len(order) else 2 * fitted_on):
                self._refit_space(sample)
                fitted_on = len(sample)
            elif new and (features := self.features):
                features.Z[list(new)] = features.space(np.stack(list(new.values())))
                (is_ready := features.is_ready.copy())[list(new)] = True
                self.features = replace(features, is_ready=is_ready)
            yield done

    def _refit_space(self, sample: dict[int, np.ndarray]) -> None:
        X, count = np.stack(list(sample.values())), len(self.names)
        placed = (space := Space.fit(X, self.extractor))(X)
        Z = np.zeros((count, placed.shape[1]), np.float32)
        is_ready = np.zeros(count, bool)
        Z[list(sample)], is_ready[list(sample)] = placed, True
        self.features = Features(space, Z, is_ready)

    def _keep_caption_vectors(self, new: dict[int, np.ndarray]) -> None:
        if self.siglip and new:
            parts = self.extractor.parts
            stop = sum(part.width for part in parts[: parts.index(self.siglip) + 1])
            width = self.siglip.width // len(self.siglip.pools)  # the last pool is SigLIP's own
            if self.caption_vectors is None:
                self.caption_vectors = np.zeros((len(self.names), width), np.float32)
            vectors = np.stack([vector[stop - width : stop] for vector in new.values()])
            self.caption_vectors[list(new)] = unit_rows(vectors)

    def _through_model(self, new: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        """Keeps its outputs, and gives its features as vectors, which a detector's are not yet."""
        if not self._model or not new:
            return new
        features = list(new.values())
        outputs = self._model.outputs(features)
        if self.model_outputs is None:
            self.model_outputs = np.zeros((len(self.names), outputs.shape[1]))
        self.model_outputs[list(new)] = outputs
        self.has_output[list(new)] = True
        return dict(zip(new, self._model.vectors(features), strict=True))

    def _find_relatives(self) -> None:
        everyone = np.arange(len(self.names))
        results = self._each(everyone, Miniature(), "Reading images")
        miniatures, hashes, _ = stack_features(results, len(everyone), self.unreadable.__setitem__)
        if not self.stopping.is_set():
            rows = np.flatnonzero(hashes != "")
            found = find_relations(hashes[rows], taken(miniatures, rows))
            copies, related = everyone + len(everyone), everyone + len(everyone)
            copies[rows], related[rows] = found.copies, found.related
            self.relations = Relations(copies, related)
