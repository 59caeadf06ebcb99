"""A built-in vision transformer, from the Hugging Face hub or a folder of weights."""

import json
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image
from safetensors import safe_open

from firstsight.errors import check_choice, damage_in
from firstsight.features import weights
from firstsight.features.extractor import USUAL_SIZE, Extractor, View
from firstsight.features.folding import rotation
from firstsight.features.graph import OnnxFeatures, open_session
from firstsight.features.vit import Pool
from firstsight.features.weights import CONFIG, PUBLISHED, WEIGHTS, check_hash, file_hash
from firstsight.utils.files import derived

PRECISIONS = ("int8", "float32")
_GRAPH_VERSION = 3  # raised when the graph changes, even if its features do not


@dataclass(frozen=True)
class Backbone(Extractor):
    default_scale: ClassVar = "whiten"
    is_backbone: ClassVar = True
    patch: ClassVar[int]
    pools: ClassVar[tuple[Pool, ...]]

    precision: str
    sha256: str
    repository: str | None = None
    revision: str | None = None
    path: str | None = None
    config_sha256: str | None = None

    def __post_init__(self) -> None:
        self._check_size(self.size, 2 * self.patch)
        check_choice("The precision", self.precision, PRECISIONS)
        if self.path is None:  # a model file must not be able to start just any download
            check_choice(
                "The backbone", self.repository, [p.repository for p in PUBLISHED.values()]
            )
            weights.check_revision(self.repository, self.revision)

    @classmethod
    def named(cls, name: str, size: int, precision: str) -> Self:
        """Nothing is downloaded until an image needs it."""
        if published := PUBLISHED.get(name):
            return cls(size, precision, published.sha256, published.repository, published.revision)
        folder = Path(name).expanduser().resolve()
        digest, config = file_hash(folder / WEIGHTS), file_hash(folder / CONFIG)
        return cls(size, precision, digest, path=str(folder), config_sha256=config)

    @property
    def name(self) -> str:
        base = self.path or self._published_name
        return base if self.precision == "int8" else f"{base}:{self.precision}"

    @property
    def sized_name(self) -> str:
        return self.name if self.size == USUAL_SIZE else super().sized_name

    @property
    def decode_side(self) -> int:
        return self.size

    @property
    def patches(self) -> int:
        return round(self.size / self.patch) ** 2

    @property
    def work(self) -> float:
        return 0 if self.path else PUBLISHED[self._published_name].work * self.patches

    @property
    def width(self) -> int:
        is_known = self.pools and not self.path  # without loading it
        return (
            len(self.pools) * PUBLISHED[self._published_name].width if is_known else super().width
        )

    def download_bytes(self) -> int:
        if self.path or weights.is_downloaded(str(self.repository), self.revision):
            return 0
        return PUBLISHED[self._published_name].size

    def views(self, width: int) -> list[View]:
        """Early layers tell textures apart, and only distract where the classes are objects."""
        first = [layer for layer, _, _ in self.pools].index(12) * width // len(self.pools)
        last = [View("last", first, width, scale) for scale in ("whiten", "center")]
        return [View("all", 0, width, "whiten"), *last]

    def on_gpu(self) -> Self:
        return replace(self, device="cuda", precision="float32")  # the 8-bit kernels are a CPU's

    def prepare(self) -> None:
        _ = self._session

    def __call__(self, image: Image.Image) -> np.ndarray:
        pixels = np.asarray(self._fitted(image))[None]
        return self._session.run(["features"], {"image": pixels})[0][0]

    def evidence(self, image: Image.Image, direction: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The last layer's mean pool is mean_p(token_p), so patch p adds (token_p - mean) . w / P.

        That is a class activation map. The other pools are left out: class tokens cannot be split
        by patch, and early layers' patches add large amounts that mostly cancel.
        """
        fitted = self._fitted(image)
        columns, rows = (side // self.patch for side in fitted.size)
        tokens = self._session.run(["tokens"], {"image": np.asarray(fitted)[None]})[0][0]
        place = [pool[:2] for pool in self.pools].index((12, "mean"))
        w, mean = (vector.reshape(len(self.pools), -1)[place] for vector in (direction, mean))
        added = self.pools[place][2] * tokens[-rows * columns :] @ (w @ rotation(len(w))) - mean @ w
        return added.reshape(rows, columns) / added.size

    def onnx(self) -> OnnxFeatures:
        with damage_in(self._folder, f"a folder of {self.kind} weights"):
            config = json.loads((self._folder / CONFIG).read_bytes())
            with safe_open(self._folder / WEIGHTS, "numpy") as tensors:
                return self._build(tensors, config)

    @abstractmethod
    def _build(self, tensors: Any, config: Mapping[str, Any]) -> OnnxFeatures: ...

    @abstractmethod
    def _fitted(self, image: Image.Image) -> Image.Image: ...

    @property
    def _published_name(self) -> str:
        return next(name for name, one in PUBLISHED.items() if one.repository == self.repository)

    @cached_property
    def _folder(self) -> Path:
        folder = (
            Path(self.path) if self.path else weights.from_hub(str(self.repository), self.revision)
        )
        check_hash(folder / WEIGHTS, self.sha256)
        if self.config_sha256:  # a revision on the hub fixes its own
            check_hash(folder / CONFIG, self.config_sha256)
        return folder

    @cached_property
    def _session(self) -> Any:
        def build() -> bytes:
            found = self.onnx()
            outputs = {"features": (found.output, None), "tokens": (found.tokens, None)}
            return found.graph.serialised({"image": found.image_shape}, outputs)

        config = file_hash(self._folder / CONFIG) if self.path else self.revision
        inputs = _GRAPH_VERSION, self.version, self.sha256, config, self.precision
        key = sha256(repr(inputs).encode()).hexdigest()
        return open_session(derived(f"{self.kind}-{key}", build), self.device)
