"""SigLIP (Zhai et al., 2023) and SigLIP 2, which learned from images and their captions."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import isqrt, log
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from firstsight.errors import damage_in
from firstsight.features.extractor import squashed
from firstsight.features.onnx_resizing import resized
from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.folding import Block, Dense, Weights
from firstsight.features.transformer.network import (
    Network,
    OuterLayers,
    Pool,
    Shape,
    patch_embedding,
    shape_of,
    with_bias_last,
)
from firstsight.features.weights import CONFIG
from firstsight.utils.onnx_graph import Graph

PATCH = 16
# "attention" is the publisher's own pooled output, which shares a space with its text.
POOLS = (
    Pool(3, "mean", 1.0),
    Pool(6, "mean", 1.0),
    Pool(9, "mean", 1.0),
    Pool(9, "centre", 1.0),
    Pool(12, "mean", 1.0),
    Pool(12, "centre", 1.0),
    Pool(12, "attention", 1.0),
)
_DEFAULTS = {
    "hidden_size": 768,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "layer_norm_eps": 1e-6,
}
_HALF = np.full(3, 127.5)
_SINK_LENGTH = 1.5  # of a position embedding, against the median


@dataclass(frozen=True)
class Siglip(Backbone):
    """The image is squashed to a square, as in SigLIP's training, of whole patches."""

    kind: ClassVar = "siglip"
    usual_patch: ClassVar = PATCH
    usual_pools: ClassVar = POOLS

    @classmethod
    def _settings_in(cls, folder: Path) -> dict[str, Any]:
        with damage_in(folder, "a folder of SigLIP's weights"):
            config = json.loads((folder / CONFIG).read_bytes())
            patch = config.get("vision_config", config).get("patch_size", PATCH)
            settings: dict[str, Any] = {} if patch == PATCH else {"patch_size": int(patch)}
            if (path := folder / "preprocessor_config.json").exists():
                resample = json.loads(path.read_bytes()).get("resample", Image.Resampling.BICUBIC)
                settings["resample"] = Image.Resampling(resample).name.lower()
        return settings

    @property
    def _side(self) -> int:
        return round(self.size / self.patch) * self.patch

    def fitted(self, image: Image.Image) -> Image.Image:
        return squashed(image, self._side, self._side, self.resample)

    def _onnx_fitted(self, graph: Graph) -> str:
        return resized(graph, "image", [self._side, self._side], self.resample)

    @property
    def _resize_rule(self) -> dict[str, Any] | None:
        return {"size": [self._side, self._side]} if self.resample == "bicubic" else None

    def _network(self, tensors: Any, config: Mapping[str, Any]) -> Network:
        shape, weights = tower(tensors, config, "vision")
        kernel, bias = (weights[f"embeddings.patch_embedding.{n}"] for n in ("weight", "bias"))
        patches = weights.writing(patch_embedding(kernel, bias, _HALF, _HALF))
        positions = weights["embeddings.position_embedding.weight"] @ weights.rotation
        side = isqrt(len(positions))
        positions, sharpness = positions.reshape(side, side, shape.width), 1.0
        if (wanted := self._side // self.patch) < side:
            positions = fewer_positions(positions, wanted)
            sharpness = log(wanted) / log(side)  # which keeps attention's entropy as in training
        outer = OuterLayers(
            patches.matrix,
            positions + patches.bias,
            with_bias_last(weights.unrotating()),
            **_attention_pool(weights, shape),
        )
        return Network(shape, outer, partial(block, weights, sharpness=sharpness))

    @property
    def _network_variant(self) -> str:
        return f"-{self._side}-{self.patch}" if self.patch_size else f"-{self._side}"


def fewer_positions(positions: np.ndarray, count: int) -> np.ndarray:
    """The embeddings of `count` whole rows and columns, evenly spread.

    SigLIP has learned to keep a few fixed patches as sinks for attention, and their embeddings are
    far longer than the rest. Interpolation would blur them away, so their lines are always kept.
    """
    from scipy.optimize import linear_sum_assignment

    side = len(positions)
    lengths = np.linalg.norm(positions - positions.mean(axis=(0, 1)), axis=2)
    is_sink = lengths > _SINK_LENGTH * np.median(lengths)
    # Where each new line lies among the old. The 0.001 gives a tie to the later one.
    places = (np.arange(count) + 0.5) * side / count - 0.5 + 0.001
    shifts = np.square(places[:, None] - np.arange(side))
    rows, columns = (
        linear_sum_assignment(shifts - side**3 * is_sink.any(axis=other))[1] for other in (1, 0)
    )
    return positions[np.ix_(rows, columns)]


def tower(tensors: Any, config: Mapping[str, Any], which: str) -> tuple[Shape, Weights]:
    """The "vision" or the "text" half."""
    shape = shape_of(_DEFAULTS | config.get(f"{which}_config", config), has_exact_gelu=False)
    return shape, Weights(tensors, shape.width, f"{which}_model.")


def block(weights: Weights, number: int, sharpness: float = 1.0) -> Block:
    """`sharpness` multiplies attention's logits."""
    layer = f"encoder.layers.{number}"
    query, key, value = (
        weights.reading(f"{layer}.layer_norm1", weights.dense(f"{layer}.self_attn.{part}_proj"))
        for part in "qkv"
    )
    output = weights.writing(weights.dense(f"{layer}.self_attn.out_proj"))
    query = Dense(sharpness * query.matrix, sharpness * query.bias)
    return Block(query, key, value, output, *_mlp(weights, layer, "layer_norm2"))


def _mlp(weights: Weights, layer: str, norm: str) -> tuple[Dense, Dense]:
    expand = weights.reading(f"{layer}.{norm}", weights.dense(f"{layer}.mlp.fc1"))
    return expand, weights.writing(weights.dense(f"{layer}.mlp.fc2"))


def _attention_pool(weights: Weights, shape: Shape) -> dict[str, np.ndarray]:
    """The probe is fixed, so it folds into the keys. Their bias adds the same to every logit."""
    matrices = np.split(weights["head.attention.in_proj_weight"].T, 3, axis=1)
    query, *parts = map(Dense, matrices, np.split(weights["head.attention.in_proj_bias"], 3))
    key, value = (weights.reading("post_layernorm", part) for part in parts)
    probe = weights["head.probe"].ravel() @ query.matrix + query.bias
    by_head = shape.width, shape.heads, shape.width // shape.heads
    output = weights.writing(weights.dense("head.attention.out_proj"))
    expand, contract = map(with_bias_last, _mlp(weights, "head", "layernorm"))
    return {
        "probes": (key.matrix * probe).reshape(by_head).sum(axis=2) / np.sqrt(by_head[2]),
        "values": value.matrix.reshape(by_head).swapaxes(0, 1),
        "output": np.vstack([output.matrix, output.bias + value.bias @ output.matrix]),
        "expand": expand,
        "contract": contract,
    }
