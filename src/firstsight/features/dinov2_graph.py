"""DINOv2 as an ONNX graph, built from the publisher's weights.

It takes one image of bytes, (1, height, width, 3), whose sides are any multiples of the patch size.
It gives the pooled tokens that `POOLS` lists, each taken after a layer norm without gain or bias.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from firstsight.features.folding import Block, Weights
from firstsight.features.graph import Graph
from firstsight.features.vit import Pool, Transformer, centre_profile

IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406])
IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225])

# The layer (in twelfths of the depth), the pooling, and a gain. Early layers see texture and late
# ones objects. "mean" weighs all patches alike; "centre" favours where a subject usually is.
# Early tokens vary little from image to image, and the gains make up part of that.
POOLS = (
    (3, "mean", 2.0),
    (6, "class", 3.0),
    (6, "mean", 2.0),
    (9, "class", 3.0),
    (9, "mean", 2.0),
    (11, "class", 3.0),
    (11, "centre", 2.0),
    (12, "class", 1.0),
    (12, "mean", 1.25),
    (12, "centre", 1.25),
)


def build_graph(
    tensors: Any, config: Mapping[str, Any], int8: bool, pools: tuple[Pool, ...]
) -> tuple[Graph, str, str]:
    """The graph, and the names in it of the features and of the last layer's tokens.

    With no pools, the features are the last class token, after the publisher's last layer norm.
    """
    width, heads, depth = (
        config[key] for key in ("hidden_size", "num_attention_heads", "num_hidden_layers")
    )
    network = Transformer(width, heads, config["layer_norm_eps"], int8, "Gelu")
    op, weights = network.graph.op, Weights(tensors, width, "dinov2.")
    tokens, poolings = _embed(network, weights)
    normed = network.encode(tokens, (_block(weights, f"encoder.layer.{n}") for n in range(depth)))
    if not pools:
        token = op("MatMul", op("MatMul", poolings["class"], normed[-1]), weights.rotation.T)
        token = op("Add", op("Mul", token, weights["layernorm.weight"]), weights["layernorm.bias"])
        return network.graph, op("Reshape", token, [1, -1]), normed[-1]
    pooled = network.pool(normed, pools, poolings)
    return network.graph, network.features(pooled, weights.rotation), normed[-1]


def _block(weights: Weights, layer: str) -> Block:
    def dense(name: str) -> Any:
        return weights.dense(f"{layer}.{name}")

    return Block(
        weights.reading(f"{layer}.norm1", dense("attention.attention.query")),
        weights.reading(f"{layer}.norm1", dense("attention.attention.key")),
        weights.reading(f"{layer}.norm1", dense("attention.attention.value")),
        weights.writing(dense("attention.output.dense"), f"{layer}.layer_scale1.lambda1"),
        weights.reading(f"{layer}.norm2", dense("mlp.fc1")),
        weights.writing(dense("mlp.fc2"), f"{layer}.layer_scale2.lambda1"),
    )


def _embed(network: Transformer, weights: Weights) -> tuple[str, dict[str, str]]:
    """The tokens, and for each pooling a row of weights over them."""
    op, R, name = network.graph.op, weights.rotation, "embeddings.patch_embeddings.projection"
    kernel, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    patches = network.patches(IMAGENET_MEAN, IMAGENET_STD, kernel, bias, R)
    positions = weights["embeddings.position_embeddings"][0] @ R
    side = round((len(positions) - 1) ** 0.5)

    def interpolation(axis: int) -> str:
        """Bicubic resizing as a matrix. Resizing all the positions directly is 100 times slower."""
        size = op("Concat", op("Shape", patches, start=axis, end=axis + 1), [side], axis=0)
        return op("Resize", np.eye(side), "", "", size, mode="cubic")

    down, across = interpolation(2), interpolation(3)
    stretched = op("MatMul", down, positions[1:].reshape(side, -1))
    stretched = op("MatMul", across, op("Reshape", stretched, [-1, side, network.width]))
    placed = op("Add", op("Transpose", patches, perm=[0, 2, 3, 1]), stretched)
    first = weights["embeddings.cls_token"] @ R + positions[0]
    tokens = op("Concat", first, op("Reshape", placed, [1, -1, network.width]), axis=1)

    def pooling(profile: np.ndarray) -> str:
        grid = op("MatMul", op("MatMul", down, np.outer(profile, profile)), op("Transpose", across))
        shares = op("Div", op("Reshape", grid, [1, -1]), op("ReduceSum", grid))
        return op("Concat", [[0.0]], shares, axis=1)

    mean = pooling(np.ones(side))
    class_token = op("Sub", 1.0, op("Sign", mean))
    return tokens, {"class": class_token, "mean": mean, "centre": pooling(centre_profile(side))}
