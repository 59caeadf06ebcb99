"""DINOv2 (Oquab et al., 2023), which learned from images alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import sqrt
from typing import Any, ClassVar

from PIL import Image

from firstsight.errors import FirstsightError
from firstsight.features.extractor import IMAGENET_MEAN, IMAGENET_STD, Extractor, View, squashed
from firstsight.features.onnx_resizing import centre, in_whole_patches, resized, sides_of
from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.folding import Block, Dense, Weights
from firstsight.features.transformer.network import (
    Network,
    OuterLayers,
    Pool,
    patch_embedding,
    shape_of,
    with_bias_last,
)
from firstsight.utils.onnx_graph import Graph

PATCH = 14
# Early layers see texture and late ones objects. "mean" weighs all patches alike; "centre" favours
# where a subject usually is. Early tokens vary little, and the gains make up part of that.
POOLS = (
    Pool(3, "mean", 2.0),
    Pool(6, "class", 3.0),
    Pool(6, "mean", 2.0),
    Pool(9, "class", 3.0),
    Pool(9, "mean", 2.0),
    Pool(11, "class", 3.0),
    Pool(11, "centre", 2.0),
    Pool(12, "class", 1.0),
    Pool(12, "mean", 1.25),
    Pool(12, "centre", 1.25),
)


@dataclass(frozen=True)
class Dinov2(Backbone):
    """The image keeps its shape, and gets as many patches as a square of side `size` would."""

    kind: ClassVar = "dinov2"
    usual_patch: ClassVar = PATCH
    usual_pools: ClassVar = POOLS

    def resized(self, width: int, height: int) -> tuple[int, int]:
        short = max(1, round(sqrt(self.patches * min(width, height) / max(width, height))))
        sides = short * PATCH, round(self.patches / short) * PATCH
        return sides if width < height else sides[::-1]

    def fitted(self, image: Image.Image) -> Image.Image:
        return squashed(image, *self.resized(*image.size))

    def _network(self, tensors: Any, config: Mapping[str, Any]) -> Network:
        kind = config["model_type"], config.get("patch_size"), config.get("use_swiglu_ffn", False)
        if kind != ("dinov2", PATCH, False):
            raise FirstsightError(
                f"{self.name} does not hold DINOv2 small, base or large, or SigLIP. Export other "
                "backbones to ONNX, and give the .onnx file as --features."
            )
        shape = shape_of(config, has_exact_gelu=True)
        weights = Weights(tensors, shape.width, "dinov2.")
        R, name = weights.rotation, "embeddings.patch_embeddings.projection"
        kernel, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        patches = weights.writing(patch_embedding(kernel, bias, IMAGENET_MEAN, IMAGENET_STD))
        positions = weights["embeddings.position_embeddings"][0] @ R
        side = round(sqrt(len(positions) - 1))
        outer = OuterLayers(
            patches.matrix,
            positions[1:].reshape(side, side, -1) + patches.bias,
            with_bias_last(self._readout(weights)),
            weights["embeddings.cls_token"].ravel() @ R + positions[0],
        )
        return Network(shape, outer, partial(_block, weights))

    def _readout(self, weights: Weights) -> Dense:
        return weights.unrotating()

    @property
    def _resize_rule(self) -> dict[str, Any] | None:
        return {"patch": PATCH, "patches": self.patches}

    def _onnx_fitted(self, graph: Graph) -> str:
        return in_whole_patches(graph, self.patches, PATCH)


@dataclass(frozen=True)
class ClassToken(Dinov2):
    """The last class token of the centre crop, as the publisher's own evaluation takes it."""

    kind: ClassVar = "dinov2-class"
    sees_all: ClassVar = False
    usual_pools: ClassVar[tuple] = (Pool(12, "class", 1.0),)

    @property
    def name(self) -> str:
        return f"{super().name}:class"

    @property
    def decode_side(self) -> int:
        return 4 * self.size

    def views(self, width: int) -> list[View]:
        return Extractor.views(self, width)

    def _readout(self, weights: Weights) -> Dense:
        """With the gain and bias of the publisher's last layer norm."""
        return Dense(weights.rotation.T * weights["layernorm.weight"], weights["layernorm.bias"])

    def fitted(self, image: Image.Image) -> Image.Image:
        shortest, crop = self._sides
        # So that a long strip is not enlarged whole.
        image = _centre(image, *(min(side, 8 * min(image.size)) for side in image.size))
        width, height = (side * shortest // min(image.size) for side in image.size)
        return _centre(squashed(image, width, height), crop, crop)

    def _onnx_fitted(self, graph: Graph) -> str:
        op, (shortest, crop) = graph.op, self._sides
        least = op("ReduceMin", sides := sides_of(graph, "image"))
        image = centre(graph, "image", sides := op("Min", sides, op("Mul", least, 8)))
        return centre(
            graph, resized(graph, image, op("Div", op("Mul", sides, shortest), least)), [crop, crop]
        )

    @property
    def _resize_rule(self) -> None:
        return None

    @property
    def _sides(self) -> tuple[int, int]:
        """The shortest after resizing, and the crop's."""
        crop = round(self.size / PATCH) * PATCH
        return round(crop * 256 / 224), crop


def _block(weights: Weights, number: int) -> Block:
    layer = f"encoder.layer.{number}"

    def dense(name: str) -> Dense:
        return weights.dense(f"{layer}.{name}")

    return Block(
        weights.reading(f"{layer}.norm1", dense("attention.attention.query")),
        weights.reading(f"{layer}.norm1", dense("attention.attention.key")),
        weights.reading(f"{layer}.norm1", dense("attention.attention.value")),
        weights.writing(dense("attention.output.dense"), f"{layer}.layer_scale1.lambda1"),
        weights.reading(f"{layer}.norm2", dense("mlp.fc1")),
        weights.writing(dense("mlp.fc2"), f"{layer}.layer_scale2.lambda1"),
    )


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))
