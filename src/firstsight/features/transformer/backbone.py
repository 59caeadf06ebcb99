"""A built-in vision transformer, from the Hugging Face hub or a folder of weights."""

import json
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image
from safetensors import safe_open

from firstsight.errors import FirstsightError, check_choice, damage_in
from firstsight.features import hub, weights
from firstsight.features.extractor import USUAL_SIZE, Extractor, View
from firstsight.features.halves import copy_half
from firstsight.features.onnx_resizing import ANY_SIZE
from firstsight.features.runners.native import NativeNetwork, fits_the_kernels, pack_network
from firstsight.features.runners.onnx import FusedNetwork, OnnxNetwork, Rounding
from firstsight.features.runners.packed_onnx import PackedOnnxNetwork
from firstsight.features.runners.quantising import with_rounded_weights
from firstsight.features.runners.torch import TorchNetwork, has_torch_gpu
from firstsight.features.transformer.network import Network, Pool
from firstsight.features.transformer.tuning import PEAK_POOL, TunedBlocks
from firstsight.features.weights import CONFIG, PUBLISHED, WEIGHTS, Published, check_hash, file_hash
from firstsight.utils.files import derived, write_together
from firstsight.utils.onnx_graph import Graph, OnnxFeatures, open_session
from firstsight.utils.parallel import parallel_map, thread_count

PRECISIONS = ("int8", "int4", "float32")
# A saved model that names none of these has these values.
_UNWRITTEN = {"oversampling": 1, "resample": "bicubic", "patch_size": None}
_DERIVED_VERSION = 6  # raised when the graph or the packing changes, even if the features do not


@dataclass(frozen=True)
class Backbone(Extractor):
    default_scale: ClassVar = "whiten"
    is_backbone: ClassVar = True
    sees_all: ClassVar = True  # or else a crop
    usual_patch: ClassVar[int]
    usual_pools: ClassVar[tuple[Pool, ...]]

    precision: str
    sha256: str
    repository: str | None = None
    revision: str | None = None
    path: str | None = None
    config_sha256: str | None = None
    # What runs 8 bits. The two round differently, so a saved model keeps the one that trained it.
    kernels: str = "onnx"
    tuning: TunedBlocks | None = None
    # A JPEG is decoded at this many times the size. At 1, its features differ more from those of
    # the whole picture, which an app gives to the export, than the 8-bit rounding makes them.
    oversampling: int = 1
    resample: str = "bicubic"
    patch_size: int | None = None  # if it is not the family's usual one

    def __post_init__(self) -> None:
        self._check_size(self.size, 2 * self.patch)
        check_choice("The precision", self.precision, PRECISIONS)
        check_choice("The resampling", self.resample, ("bicubic", "bilinear"))
        check_choice("The kernels", self.kernels, ("native", "onnx"))
        if self.path is None:  # a model file must not be able to start just any download
            check_choice(
                "The backbone", self.repository, [p.repository for p in PUBLISHED.values()]
            )
            weights.check_revision(self.repository, self.revision)

    @classmethod
    def named(cls, name: str, size: int, precision: str) -> Self:
        """Nothing is downloaded until an image needs it."""
        if published := PUBLISHED.get(name):
            source: dict[str, Any] = {
                key: getattr(published, key) for key in ("sha256", "repository", "revision")
            }
        else:
            folder = Path(name).expanduser().resolve()
            hashes = {
                "sha256": file_hash(folder / WEIGHTS),
                "config_sha256": file_hash(folder / CONFIG),
            }
            source = hashes | {"path": str(folder)} | cls._settings_in(folder)
            published = weights.published_with(hashes["sha256"])
        source = {"resample": published.resample if published else "bicubic"} | source
        kernels = "onnx" if precision == "float32" else "native"
        return cls(size, precision, **source, kernels=kernels, oversampling=2)

    @classmethod
    def _settings_in(cls, folder: Path) -> dict[str, Any]:
        """Fields that a folder of weights sets for itself."""
        return {}

    @property
    def patch(self) -> int:
        return self.patch_size or self.usual_patch

    @property
    def pools(self) -> tuple[Pool, ...]:
        return self.tuning.pools(self.usual_pools) if self.tuning else self.usual_pools

    @property
    def is_rounded(self) -> bool:
        return self.precision != "float32"

    @property
    def name(self) -> str:
        base = self.path or self._published_name
        return base if self.precision == "int8" else f"{base}:{self.precision}"

    @property
    def sized_name(self) -> str:
        return self.name if self.size == USUAL_SIZE else super().sized_name

    @property
    def decode_side(self) -> int:
        return self.oversampling * self.size

    @property
    def patches(self) -> int:
        return round(self.size / self.patch) ** 2

    @property
    def has_tokens(self) -> bool:
        """Whether `tokens` works, and they cover the whole picture."""
        return self.kernels == "native" and self.sees_all

    @property
    def width(self) -> int:
        is_known = not self.path  # without loading it
        return (
            len(self.pools) * PUBLISHED[self._published_name].width if is_known else super().width
        )

    @property
    def published(self) -> Published | None:
        """Its row of the table, even if the weights have been copied into a folder."""
        if self.path:
            return weights.published_with(self.sha256)
        row = PUBLISHED[self._published_name]
        if (self.revision, self.sha256) == (row.revision, row.sha256):
            return row
        return row._replace(revision=str(self.revision), sha256=self.sha256, halves={})

    def spec(self) -> dict[str, Any]:
        """A tuning's blocks are arrays, which the model file holds beside this."""
        fields = Extractor.spec(replace(self, tuning=None))
        del fields["tuning"]
        fields = {name: v for name, v in fields.items() if (name, v) not in _UNWRITTEN.items()}
        return fields | ({"tuning": self.tuning.sha256} if self.tuning else {})

    @property
    def part_name(self) -> str:
        return f"{super().part_name} (tuned)" if self.tuning else super().part_name

    def download_bytes(self) -> int:
        if self.path or not self.published or weights.is_downloaded(self.published):
            return 0
        return min(size for _, _, size in self.published.files("vision"))

    def views(self, width: int) -> list[View]:
        """Early layers tell textures apart, and only distract where the classes are objects."""
        if self.pools != self.usual_pools:
            return super().views(width)
        layers, each = [pool.twelfths for pool in self.pools], width // len(self.pools)
        return [
            View("all", 0, width, "whiten"),
            View("last", layers.index(12) * each, width, "center"),
            View("early", 0, layers.index(9) * each, "standard", is_for_ridge=True),
        ]

    def with_weights_in(self, folder: Path) -> Self:
        if self.published and self.published.halves:
            copy_half(self.weights_file, "vision", folder / WEIGHTS)
        else:
            weights.copy_files(self.weights_file.parent, [WEIGHTS], folder)
        write_together(folder, {CONFIG: self._config_file.read_bytes()})
        return replace(self, path=str(folder), config_sha256=file_hash(folder / CONFIG))

    def on_gpu(self) -> Self:
        """The 8-bit kernels are a CPU's. Half precision gives nearly float32's features."""
        self._refuse_four_bits()
        return replace(self, device="cuda", precision="float32", kernels="onnx")

    def saved_on_gpu(self) -> Self:
        """A head that was fitted on 8-bit weights keeps them: float32's would shift its answers."""
        self._refuse_four_bits()
        return replace(self, device="cuda")

    def identity(self) -> dict[str, Any]:
        """Nearly is not the same, so a GPU's features are cached apart."""
        return super().identity() | ({} if self.device == "cpu" else {"device": self.device})

    def prepare(self) -> None:
        _ = self._runner

    def __call__(self, image: Image.Image) -> np.ndarray:
        return self._runner.run(np.asarray(self.fitted(image)))

    def each(self, images: Iterable[Image.Image]) -> Iterator[np.ndarray]:
        if not isinstance(self._runner, TorchNetwork):
            return super().each(images)
        return iter(self._runner.run_many([np.asarray(self.fitted(image)) for image in images]))

    def seconds_per_image(self) -> float:
        """With all the threads at work. It serves only to tell the user how long a job will be."""
        blank = Image.new("RGB", (self.size, self.size))
        self(blank)
        count, start = 4 * thread_count(), time.perf_counter()
        list(parallel_map(self, [blank] * count))
        return (time.perf_counter() - start) / count

    def tokens(self, image: Image.Image | np.ndarray, twelfths: Sequence[int]) -> np.ndarray:
        """As `NativeNetwork.tokens`, of a picture whose sides are whole patches."""
        if not isinstance(self._runner, NativeNetwork):
            raise FirstsightError(f"This needs a built-in backbone in 8 bits, and not {self.name}.")
        return self._runner.tokens(np.asarray(image), twelfths)

    def evidence(
        self, image: Image.Image, direction: np.ndarray, mean: np.ndarray
    ) -> np.ndarray | None:
        """A peak pool says where it looked. Painting out part of a long crack leaves its peak."""
        if PEAK_POOL not in self.pools or not isinstance(self._runner, NativeNetwork):
            return None
        return self._runner.peak_evidence(np.asarray(self.fitted(image)), direction)

    def network(self, tensors: Any, config: Mapping[str, Any]) -> Network:
        published = self._network(tensors, config)
        return self.tuning.applied_to(published) if self.tuning else published

    def onnx(self) -> OnnxFeatures:
        """In standard operators, with the rounding of whatever runs it here."""
        built, graph = self.standard_network(self.pools), Graph()
        features = graph.include(built.graph, built.features, self._onnx_fitted(graph))
        return OnnxFeatures(graph, features, self._resize_rule)

    def onnx_inputs(self, image: Image.Image) -> list[np.ndarray]:
        return [np.asarray(self.fitted(image))]

    def export_bytes(self) -> int:
        """For a published backbone it is worked out, a little high, with no download."""
        if self.path or not self.is_rounded:
            return super().export_bytes()
        return self.bytes_of_layers(12) + PUBLISHED[self._published_name].outer_bytes

    def bytes_of_layers(self, count: int) -> int:
        width = PUBLISHED[self._published_name].width
        weights = 12 * width**2 // (2 if self.precision == "int4" else 1)
        return count * (weights + 105 * width + 14_000)  # with their steps, biases and operators

    def standard_network(self, pools: tuple[Pool, ...]) -> OnnxNetwork:
        """It takes an image of whole patches."""
        if packed := self._for_our_kernels():
            return PackedOnnxNetwork(packed, pools)
        return self._onnx_network(OnnxNetwork, pools)

    @contextmanager
    def reading_weights(self, file: Path | None = None) -> Iterator[tuple[Any, dict[str, Any]]]:
        """The publisher's tensors and settings. `file` is for SigLIP's text half."""
        import ml_dtypes  # noqa: F401, which teaches NumPy bfloat16

        # A mapped file counts as memory in use, but only a map serves a few rows of a vocabulary.
        backend = "mmap" if file else "pread"
        config_file, file = self._config_file, file or self.weights_file
        with damage_in(file.parent, f"a folder of {self.kind} weights"):
            config = json.loads(config_file.read_bytes())
            with safe_open(file, "numpy", backend=backend) as tensors:
                yield tensors, config

    @property
    def weights_file(self) -> Path:
        """Checked, and downloaded first if need be. Of SigLIP, it may hold only the vision half."""
        return self._checked_weights

    def derived(self, what: str, build: Callable[[], bytes]) -> bytes:
        """What is built from the weights is cached. Published ones are then not needed again."""
        if self.path:  # a folder that has changed is refused, even if the cache could serve
            _ = self.weights_file
        config = file_hash(self._config_file) if self.path else self.revision
        inputs = _DERIVED_VERSION, self.version, self.sha256, config, self.precision, self.kernels
        what += f"-{self.tuning.sha256}" if self.tuning else ""
        return derived(f"{self.kind}-{what}-{sha256(repr(inputs).encode()).hexdigest()}", build)

    def _refuse_four_bits(self) -> None:
        if self.precision == "int4":
            raise FirstsightError("A backbone in 4 bits runs only on the CPU. Leave out --device.")

    @abstractmethod
    def _network(self, tensors: Any, config: Mapping[str, Any]) -> Network: ...

    @property
    def _network_variant(self) -> str:
        """Tells networks of the same weights apart, if they differ by size."""
        return ""

    @property
    @abstractmethod
    def _resize_rule(self) -> dict[str, Any] | None: ...

    @abstractmethod
    def _onnx_fitted(self, graph: Graph) -> str:
        """As `fitted`, of the graph's image."""

    @abstractmethod
    def fitted(self, image: Image.Image) -> Image.Image: ...

    @property
    def _published_name(self) -> str:
        return next(name for name, one in PUBLISHED.items() if one.repository == self.repository)

    @cached_property
    def _checked_weights(self) -> Path:
        if self.published and not self.path:
            return hub.published_weights(self.published)
        files = self.published.files("vision") if self.published else []
        path = Path(str(self.path), WEIGHTS)
        check_hash(path, self.sha256, *(digest for _, digest, _ in files))
        return path

    @cached_property
    def _config_file(self) -> Path:
        if self.published and not self.path:  # a revision on the hub fixes its content
            return hub.published_config(self.published)
        path = Path(str(self.path), CONFIG)
        if self.config_sha256:
            check_hash(path, self.config_sha256)
        return path

    @cached_property
    def _runner(self) -> "NativeNetwork | TorchNetwork | _OnnxRunner":
        if self.device != "cpu":
            return self._gpu_runner()
        if packed := self._for_our_kernels():
            return NativeNetwork(packed, self.pools)
        return _OnnxRunner(open_session(self.derived(f"graph{self._network_variant}", self._graph)))

    def _for_our_kernels(self) -> bytes:
        name = f"packed{self._network_variant}"
        return self.derived(name, self._packed) if self.kernels == "native" else b""

    def _gpu_runner(self) -> "TorchNetwork | _OnnxRunner":
        """In floats. If a head was fitted on 8 bits, exact weights would shift its answers."""
        with self.reading_weights() as read:
            network = self.network(*read)
            if self.precision == "int8":
                network = with_rounded_weights(network, bounds_norms=self.kernels == "native")
            if has_torch_gpu():
                return TorchNetwork(network, self.pools, self.device)
            graph = _serialised(FusedNetwork(network, self.pools, "none"))
        return _OnnxRunner(open_session(graph, self.device))

    def _packed(self) -> bytes:
        """Empty if the network has a shape that only ONNX Runtime can run."""
        with self.reading_weights() as read:
            network = self.network(*read)
            if fits_the_kernels(network.shape):
                return pack_network(network, has_four_bits=self.precision == "int4")
        if self.precision == "int4":
            raise FirstsightError(f"{self.path} cannot run in 4 bits: its heads are not 64 wide.")
        return b""

    def _graph(self) -> bytes:
        return _serialised(self._onnx_network(FusedNetwork, self.pools))

    def _onnx_network(self, kind: type[OnnxNetwork], pools: tuple[Pool, ...]) -> OnnxNetwork:
        rounding: Rounding = "per image" if self.kernels == "onnx" else "per image, bounded"
        with self.reading_weights() as read:
            return kind(self.network(*read), pools, rounding if self.is_rounded else "none")


def _serialised(built: OnnxNetwork) -> bytes:
    """For images of any shape, since DINOv2 keeps each photo's own."""
    return built.graph.serialised({"image": ANY_SIZE}, {"features": (built.features, None)})


@dataclass(frozen=True)
class _OnnxRunner:
    session: Any

    def run(self, pixels: np.ndarray) -> np.ndarray:
        return self.session.run(["features"], {"image": pixels[None]})[0][0]
