"""DINOv2, from the Hugging Face hub or a folder of weights."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from math import sqrt
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from firstsight.errors import FirstsightError, check_choice, damage_in
from firstsight.features.dinov2_graph import build_graph
from firstsight.features.extractor import Extractor, squashed
from firstsight.features.graph import OnnxFeatures, open_session
from firstsight.features.weights import (
    CONFIG,
    WEIGHTS,
    check_hash,
    check_revision,
    file_hash,
    from_hub,
)
from firstsight.utils.files import derived

REPOSITORIES = {"dinov2-small": "facebook/dinov2-small", "dinov2-base": "facebook/dinov2-base"}
PRECISIONS = ("int8", "float32")
PATCH = 14


@dataclass(frozen=True)
class Dinov2(Extractor):
    """The image keeps its shape, and gets as many patches as a square of side `size` would."""

    kind: ClassVar = "dinov2"
    default_scale: ClassVar = "whiten"
    is_backbone: ClassVar = True
    is_plain: ClassVar[bool] = False

    precision: str
    sha256: str
    repository: str | None = None
    revision: str | None = None
    path: str | None = None
    config_sha256: str | None = None

    def __post_init__(self) -> None:
        self._check_size(self.size, 2 * PATCH)
        check_choice("The precision", self.precision, PRECISIONS)
        if self.path is None:  # a model file must not be able to start just any download
            check_choice("The backbone", self.repository, REPOSITORIES.values())
            check_revision(self.repository, self.revision)

    @classmethod
    def named(cls, name: str, size: int, precision: str) -> Self:
        if repository := REPOSITORIES.get(name):
            folder = from_hub(repository)
            return cls(size, precision, file_hash(folder / WEIGHTS), repository, folder.name)
        folder = Path(name).expanduser().resolve()
        weights, config = file_hash(folder / WEIGHTS), file_hash(folder / CONFIG)
        return cls(size, precision, weights, path=str(folder), config_sha256=config)

    @property
    def name(self) -> str:
        base = self.path or str(self.repository).removeprefix("facebook/")
        return base if self.precision == "int8" else f"{base}:{self.precision}"

    @property
    def decode_side(self) -> int:
        return self.size

    @property
    def patches(self) -> int:
        return round(self.size / PATCH) ** 2

    def resized(self, width: int, height: int) -> tuple[int, int]:
        short = max(1, round(sqrt(self.patches * min(width, height) / max(width, height))))
        sides = short * PATCH, round(self.patches / short) * PATCH
        return sides if width < height else sides[::-1]

    def on_gpu(self) -> Self:
        return replace(self, device="cuda", precision="float32")  # the 8-bit kernels are a CPU's

    def prepare(self) -> None:
        _ = self._session

    def __call__(self, image: Image.Image) -> np.ndarray:
        pixels = np.asarray(self._fitted(image))
        return self._session.run(None, {"image": pixels[None]})[0][0]

    def _fitted(self, image: Image.Image) -> Image.Image:
        return squashed(image, *self.resized(*image.size))

    def onnx(self) -> OnnxFeatures:
        from safetensors.numpy import load_file

        with damage_in(self._folder, "a folder of DINOv2 weights"):
            config = json.loads((self._folder / CONFIG).read_bytes())
            if (config["model_type"], config["patch_size"]) != ("dinov2", PATCH) or config.get(
                "use_swiglu_ffn"
            ):
                raise FirstsightError(
                    f"{self._folder} does not hold DINOv2 small, base or large. Export other "
                    "backbones to ONNX, and give the .onnx file as --features."
                )
            weights = {
                k.removeprefix("dinov2."): v for k, v in load_file(self._folder / WEIGHTS).items()
            }
            graph, output = build_graph(weights, config, self.precision == "int8", self.is_plain)
        resize = {"patch": PATCH, "patches": self.patches}
        return OnnxFeatures(graph, output, [1, "height", "width", 3], resize)

    @cached_property
    def _folder(self) -> Path:
        folder = Path(self.path) if self.path else from_hub(str(self.repository), self.revision)
        check_hash(folder / WEIGHTS, self.sha256)
        if self.config_sha256:  # a revision on the hub fixes its own
            check_hash(folder / CONFIG, self.config_sha256)
        return folder

    @cached_property
    def _session(self) -> Any:
        def build() -> bytes:
            graph, output, image_shape, _ = self.onnx()
            return graph.serialised(image_shape, output, "features", "columns")

        inputs = self.version, self.sha256, self.precision, file_hash(self._folder / CONFIG)
        key = sha256(repr(inputs).encode())
        return open_session(derived(f"{self.kind}-{key.hexdigest()}", build), self.device)


@dataclass(frozen=True)
class ClassToken(Dinov2):
    """The last class token of the centre crop, as the publisher's own evaluation takes it."""

    kind: ClassVar = "dinov2-class"
    is_plain: ClassVar = True

    @property
    def name(self) -> str:
        return f"{super().name}:class"

    @property
    def decode_side(self) -> int:
        return 4 * self.size

    @property
    def _rule(self) -> dict[str, int]:
        crop = round(self.size / PATCH) * PATCH
        return {"shortest_side": round(crop * 256 / 224), "crop": crop}

    def onnx(self) -> OnnxFeatures:
        return super().onnx()._replace(resize=self._rule)

    def _fitted(self, image: Image.Image) -> Image.Image:
        shortest, crop = self._rule.values()
        width, height = (side * shortest // min(image.size) for side in image.size)
        left, top = (width - crop) // 2, (height - crop) // 2
        scales = [image.width / width, image.height / height] * 2
        box = np.multiply([left, top, left + crop, top + crop], scales).clip(0, image.size * 2)
        return image.resize((crop, crop), Image.Resampling.BICUBIC, tuple(box))
