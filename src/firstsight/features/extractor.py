"""What every kind of features provides."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np
from PIL import Image

from firstsight.data.dataset import Items
from firstsight.data.decoding.decode import decode
from firstsight.data.decoding.reading import Reading
from firstsight.data.samples import Sample
from firstsight.errors import FirstsightError
from firstsight.features.onnx_resizing import ANY_SIZE
from firstsight.utils.onnx_graph import OnnxFeatures

USUAL_SIZE, LARGEST_SIZE = 224, 2048
IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406])
IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225])


class View(NamedTuple):
    """Some columns of the features, and a way to scale them, that selection should try."""

    pools: str
    start: int
    stop: int
    scale: str
    part: int = 0  # of combined features
    is_for_ridge: bool = False  # and for no other classifier


@dataclass(frozen=True)
class Extractor(ABC):
    """Its fields are all that decides its output. They key the cache and go in the model file.

    They include a hash of every file that it reads. A change to what a kind computes needs a new
    `version`, and saved models need the old one to go on working.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    default_scale: ClassVar[str] = "standard"
    is_backbone: ClassVar[bool] = False
    dtype: ClassVar[type] = np.float32

    size: int
    device: str = field(default="cpu", kw_only=True)  # where it runs, and so no part of its spec
    reading: Reading | None = field(default=Reading(), kw_only=True)

    def __post_init__(self) -> None:
        self._check_size(self.size, 1)

    @property
    def name(self) -> str:
        return self.kind

    @property
    def sized_name(self) -> str:
        """As a part of --features A+B."""
        return f"{self.name}@{self.size}"

    @property
    def part_name(self) -> str:
        """It tells apart the parts that differ only in their channels."""
        channels = ",".join(map(str, self.reading.channels if self.reading else ()))
        return f"{self.sized_name}[{channels}]" if channels else self.sized_name

    @property
    def parts(self) -> tuple["Extractor", ...]:
        return (self,)

    @property
    def channels(self) -> list[int]:
        """Those that its parts read, counting from 1. None are named for an ordinary picture."""
        return [n for part in self.parts if part.reading for n in part.reading.channels]

    @property
    def width(self) -> int:
        return len(self(Image.new("RGB", (64, 64))))

    def download_bytes(self) -> int:
        return 0

    def views(self, width: int) -> list[View]:
        scales = ["whiten", "center"] if self.is_backbone else [self.default_scale]
        return [View("all", 0, width, scale) for scale in scales]

    def evidence(
        self, image: Image.Image, direction: np.ndarray, mean: np.ndarray
    ) -> np.ndarray | None:
        """(features - mean) . direction over a grid, if each feature comes from one place."""
        return None

    @property
    def decode_side(self) -> int:
        """The shortest side at which a JPEG needs to be decoded."""
        return max(2 * self.size, 128)

    @property
    def images_in_task(self) -> int:
        return 1 if self.is_backbone and self.device == "cpu" else 32

    @property
    def pixel_shape(self) -> tuple[int, int, int] | None:
        """The shape of the picture, if the features are themselves one."""
        return None

    def ready_made(self, items: Items) -> np.ndarray | None:
        """The items as rows, if they are features already."""
        shape = None if self.reading and self.reading.channels else self.pixel_shape
        if isinstance(items, np.ndarray) and (items.ndim == 2 or items.shape[1:] == shape):
            return items if items.ndim == 2 else items.reshape(len(items), -1)
        return None

    def settings(self) -> dict[str, Any]:
        """The flags that would choose it again."""
        return {"features": self.name, "size": self.size}

    def onnx(self) -> OnnxFeatures:
        raise FirstsightError(
            f"A model on {self.kind} cannot be exported. Models on DINOv2, SigLIP and pixels can."
        )

    def export_bytes(self) -> int:
        """What it adds to an export's size."""
        found = self.onnx()
        graph = found.graph.compact() if self.is_rounded else found.graph
        return len(graph.serialised({"image": ANY_SIZE}, {"features": (found.output, None)}))

    @property
    def is_rounded(self) -> bool:
        """Whether it works in 8 bits, so that nothing after it needs to be exact."""
        return False

    def onnx_inputs(self, image: Image.Image) -> list[np.ndarray]:
        """The picture as an export of format version 3 takes it. Those did not resize."""
        return [np.asarray(image)]

    def spec(self) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if name != "device"}
        del fields["reading"]
        if self.reading:  # as it comes back from a file
            fields["reading"] = json.loads(json.dumps(self.reading.stored()))
        return {"kind": self.kind, "version": self.version} | fields

    def identity(self) -> dict[str, Any]:
        """All that the features depend on, which is not where the weights are kept."""
        return {key: value for key, value in self.spec().items() if key != "path"}

    def with_weights_in(self, folder: Path) -> Self:
        """The same extractor, after the files that it needs are copied into a new `folder`."""
        return self

    def on_gpu(self) -> Self:
        if not self.is_backbone:
            raise FirstsightError(f"--device cuda runs only backbones, and not {self.name}.")
        return replace(self, device="cuda")

    def saved_on_gpu(self) -> Self:
        """For a head that is fitted already, which needs the features that it was fitted on."""
        return self.on_gpu()

    def prepare(self) -> None:  # noqa: B027, as most have nothing to load
        """Loads what it needs, before threads race to."""

    def picture(self, source: Sample) -> Image.Image:
        return decode(source, self.decode_side, self.reading)

    @abstractmethod
    def __call__(self, image: Image.Image) -> np.ndarray: ...

    def each(self, images: Iterable[Image.Image]) -> Iterator[np.ndarray]:
        return map(self, images)

    def __getstate__(self) -> dict[str, Any]:
        """Sessions cannot be pickled, and are opened again on demand."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _check_size(self, size: int, least: int) -> None:
        if type(size) is not int or not least <= size <= LARGEST_SIZE:
            raise FirstsightError(
                f"--size must be from {least} to {LARGEST_SIZE} for {self.kind}, not {size!r}."
            )


@dataclass(frozen=True)
class Vectors(Extractor):
    """Features that were computed elsewhere."""

    kind: ClassVar = "vectors"
    default_scale: ClassVar = "none"

    size: int = 1

    @property
    def sized_name(self) -> str:
        return self.name

    def spec(self) -> dict[str, Any]:
        return {"kind": self.kind}

    def settings(self) -> dict[str, Any]:
        return {}

    def prepare(self) -> NoReturn:
        raise FirstsightError("This model was trained on vectors, not on images.")

    def __call__(self, image: Image.Image) -> np.ndarray:
        self.prepare()


def squashed(image: Image.Image, width: int, height: int, resample: str = "bicubic") -> Image.Image:
    """The whole picture at that size. Nothing is cropped."""
    return image.resize((width, height), Image.Resampling[resample.upper()])
