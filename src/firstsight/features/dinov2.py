"""DINOv2 (Oquab et al., 2023), which learned from images alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import sqrt
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from firstsight.errors import FirstsightError
from firstsight.features.backbone import Backbone
from firstsight.features.dinov2_graph import POOLS, build_graph
from firstsight.features.extractor import Extractor, View, squashed
from firstsight.features.graph import OnnxFeatures

PATCH = 14


@dataclass(frozen=True)
class Dinov2(Backbone):
    """The image keeps its shape, and gets as many patches as a square of side `size` would."""

    kind: ClassVar = "dinov2"
    patch: ClassVar = PATCH
    pools: ClassVar = POOLS

    def resized(self, width: int, height: int) -> tuple[int, int]:
        short = max(1, round(sqrt(self.patches * min(width, height) / max(width, height))))
        sides = short * PATCH, round(self.patches / short) * PATCH
        return sides if width < height else sides[::-1]

    def _fitted(self, image: Image.Image) -> Image.Image:
        return squashed(image, *self.resized(*image.size))

    def _build(self, tensors: Any, config: Mapping[str, Any]) -> OnnxFeatures:
        kind = config["model_type"], config.get("patch_size"), config.get("use_swiglu_ffn", False)
        if kind != ("dinov2", PATCH, False):
            raise FirstsightError(
                f"{self.name} does not hold DINOv2 small, base or large, or SigLIP. Export other "
                "backbones to ONNX, and give the .onnx file as --features."
            )
        graph, output, tokens = build_graph(tensors, config, self.precision == "int8", self.pools)
        return OnnxFeatures(graph, output, [1, "height", "width", 3], self._resize_rule, tokens)

    @property
    def _resize_rule(self) -> dict[str, int]:
        return {"patch": PATCH, "patches": self.patches}


@dataclass(frozen=True)
class ClassToken(Dinov2):
    """The last class token of the centre crop, as the publisher's own evaluation takes it."""

    kind: ClassVar = "dinov2-class"
    pools: ClassVar[tuple] = ()

    @property
    def name(self) -> str:
        return f"{super().name}:class"

    @property
    def decode_side(self) -> int:
        return 4 * self.size

    def views(self, width: int) -> list[View]:
        return Extractor.views(self, width)

    def evidence(self, image: Image.Image, direction: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return Extractor.evidence(self, image, direction, mean)

    def _fitted(self, image: Image.Image) -> Image.Image:
        shortest, crop = self._resize_rule.values()
        # So that a long strip is not enlarged whole.
        image = _centre(image, *(min(side, 8 * min(image.size)) for side in image.size))
        width, height = (side * shortest // min(image.size) for side in image.size)
        return _centre(squashed(image, width, height), crop, crop)

    @property
    def _resize_rule(self) -> dict[str, int]:
        crop = round(self.size / PATCH) * PATCH
        return {"shortest_side": round(crop * 256 / 224), "crop": crop}


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))
