"""SigLIP (Zhai et al., 2023), which learned from images and their captions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from firstsight.errors import FirstsightError
from firstsight.features.backbone import Backbone
from firstsight.features.extractor import squashed
from firstsight.features.folding import Block, Dense, Weights
from firstsight.features.graph import OnnxFeatures
from firstsight.features.vit import Transformer, centre_profile

SIDE, PATCH = 224, 16
# "attention" is the publisher's own pooled output, which shares a space with its text.
POOLS = (
    (3, "mean", 1.0),
    (6, "mean", 1.0),
    (9, "mean", 1.0),
    (9, "centre", 1.0),
    (12, "mean", 1.0),
    (12, "centre", 1.0),
    (12, "attention", 1.0),
)
_DEFAULTS = {
    "hidden_size": 768,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "layer_norm_eps": 1e-6,
}
_HALF = np.full(3, 127.5)


@dataclass(frozen=True)
class Siglip(Backbone):
    """The image is squashed to a square, as in SigLIP's training."""

    kind: ClassVar = "siglip"
    patch: ClassVar = PATCH
    pools: ClassVar = POOLS

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size != SIDE:
            raise FirstsightError(
                f"SigLIP takes only --size {SIDE}. To give another backbone a size of its own, "
                "write it as in --features dinov2-small@308+siglip-base."
            )

    def _fitted(self, image: Image.Image) -> Image.Image:
        return squashed(image, SIDE, SIDE)

    def _build(self, tensors: Any, config: Mapping[str, Any]) -> OnnxFeatures:
        network, weights, depth = tower(tensors, config, "vision", self.precision == "int8")
        op, R, side = network.graph.op, weights.rotation, SIDE // PATCH
        kernel, bias = (weights[f"embeddings.patch_embedding.{n}"] for n in ("weight", "bias"))
        patches = op("Transpose", network.patches(_HALF, _HALF, kernel, bias, R), perm=[0, 2, 3, 1])
        positions = weights["embeddings.position_embedding.weight"].reshape(side**2, -1) @ R
        tokens = op("Add", op("Reshape", patches, [1, -1, network.width]), positions)
        normed = network.encode(tokens, (block(weights, n) for n in range(depth)))

        bell = np.outer(centre_profile(side), centre_profile(side)).reshape(1, -1)
        shares = {"mean": np.full_like(bell, 1 / bell.size), "centre": bell / bell.sum()}
        pooled = network.pool(normed, POOLS[:-1], shares)
        pooled.append(_attention_pool(network, weights, normed[-1]))
        output = network.features(pooled, R)
        return OnnxFeatures(
            network.graph, output, [1, SIDE, SIDE, 3], {"size": [SIDE, SIDE]}, normed[-1]
        )


def tower(
    tensors: Any, config: Mapping[str, Any], which: str, int8: bool
) -> tuple[Transformer, Weights, int]:
    """An empty network, the weights and the depth, of the "vision" or the "text" half."""
    settings = _DEFAULTS | config.get(f"{which}_config", config)
    width, heads, depth, epsilon = (settings[key] for key in _DEFAULTS)
    network = Transformer(width, heads, epsilon, int8, "FastGelu")
    return network, Weights(tensors, width, f"{which}_model."), depth


def block(weights: Weights, number: int) -> Block:
    layer = f"encoder.layers.{number}"
    query, key, value = (
        weights.reading(f"{layer}.layer_norm1", weights.dense(f"{layer}.self_attn.{part}_proj"))
        for part in "qkv"
    )
    output = weights.writing(weights.dense(f"{layer}.self_attn.out_proj"))
    return Block(query, key, value, output, *_mlp(weights, layer, "layer_norm2"))


def _mlp(weights: Weights, layer: str, norm: str) -> tuple[Dense, Dense]:
    expand = weights.reading(f"{layer}.{norm}", weights.dense(f"{layer}.mlp.fc1"))
    return expand, weights.writing(weights.dense(f"{layer}.mlp.fc2"))


def _attention_pool(network: Transformer, weights: Weights, normed: str) -> str:
    """A learned probe attends to the patches, and goes through one more MLP. It is one token."""
    matrices = np.split(weights["head.attention.in_proj_weight"].T, 3, axis=1)
    query, *parts = map(Dense, matrices, np.split(weights["head.attention.in_proj_bias"], 3))
    key, value = (
        network.dense(normed, weights.reading("post_layernorm", p), network.int8) for p in parts
    )
    mixed = network.attention(weights["head.probe"] @ query.matrix + query.bias, key, value)
    token = network.dense(mixed, weights.writing(weights.dense("head.attention.out_proj")), False)
    return network.graph.op(
        "Add", token, network.mlp(network.norm(token), *_mlp(weights, "head", "layernorm"), False)
    )
