"""Writing a vision transformer's layers as ONNX, in 8 bits or in float32."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from firstsight.features.folding import Block, Dense
from firstsight.features.graph import RUNTIME_OPS, Graph

# A few of dinov2-base's hidden units reach 100, and would take the whole of an 8-bit scale that
# they share with the rest. Units whose gain is this many times the median stay in float32.
LOUD_GAIN = 4
CENTRE_SPREAD = 0.2  # of the image's side

Pool = tuple[int, str, float]  # the layer, in twelfths of the depth; the pooling; a gain


def centre_profile(side: int) -> np.ndarray:
    """A bell over a row of patches, which favours where a subject usually is."""
    return np.exp(-((((np.arange(side) + 0.5) / side - 0.5) / CENTRE_SPREAD) ** 2) / 2)


@dataclass(frozen=True)
class Transformer:
    width: int
    heads: int
    epsilon: float
    int8: bool
    gelu: str  # ONNX Runtime's operator: Gelu is exact, and FastGelu is the form with tanh
    graph: Graph = field(default_factory=Graph)

    def patches(
        self, mean: np.ndarray, std: np.ndarray, kernel: np.ndarray, bias: np.ndarray, R: np.ndarray
    ) -> str:
        """From `image`, bytes of shape (1, H, W, 3), to (1, width, rows, columns), rotated by R."""
        op = self.graph.op
        pixels = op("Div", op("Sub", op("Cast", "image", to=1), mean), std)
        planes = op("Transpose", pixels, perm=[0, 3, 1, 2])
        return op("Conv", planes, np.tensordot(R.T, kernel, 1), bias @ R, strides=kernel.shape[2:])

    def encode(self, tokens: str, blocks: Iterable[Block]) -> list[str]:
        """The tokens before the first layer and after each, normed without gain or bias."""
        op, normed = self.graph.op, [self.norm(tokens)]
        for block in blocks:
            parts = [self.dense(normed[-1], part, self.int8) for part in block[:3]]
            tokens = op("Add", tokens, self.dense(self.attention(*parts), block.output, self.int8))
            tokens = op(
                "Add", tokens, self.mlp(self.norm(tokens), block.expand, block.contract, self.int8)
            )
            normed.append(self.norm(tokens))
        return normed

    def pool(
        self, normed: list[str], pools: Iterable[Pool], shares: Mapping[str, Any]
    ) -> list[str]:
        """gain * shares @ tokens, where each pooling has a row of shares over the tokens."""
        op, depth = self.graph.op, len(normed) - 1
        return [
            op("MatMul", op("Mul", shares[pooling], gain), normed[-(-twelfths * depth // 12)])
            for twelfths, pooling, gain in pools
        ]

    def features(self, pooled: list[str], R: np.ndarray) -> str:
        """The pooled tokens, rotated back, in one row."""
        op = self.graph.op
        return op("Reshape", op("MatMul", op("Concat", *pooled, axis=1), R.T), [1, -1])

    def attention(self, query: str | np.ndarray, key: str, value: str) -> str:
        return self.graph.op(
            "MultiHeadAttention", query, key, value, num_heads=self.heads, domain=RUNTIME_OPS
        )

    def mlp(self, normed: str, expand: Dense, contract: Dense, int8: bool) -> str:
        def through(units: np.ndarray, bias: np.ndarray, int8: bool) -> str:
            hidden = self.dense(normed, Dense(expand.matrix[:, units], expand.bias[units]), int8)
            hidden = self.graph.op("FastGelu" if int8 else self.gelu, hidden, domain=RUNTIME_OPS)
            return self.dense(hidden, Dense(contract.matrix[units], bias), int8)

        gains = np.linalg.norm(expand.matrix, axis=0)
        loud = int8 & (gains > LOUD_GAIN * np.median(gains))
        quiet_part = through(~loud, contract.bias, int8)
        if not loud.any():
            return quiet_part
        return self.graph.op("Add", quiet_part, through(loud, 0 * contract.bias, int8=False))

    def norm(self, tokens: str) -> str:
        ones = np.ones(self.width)
        return self.graph.op("LayerNormalization", tokens, ones, epsilon=self.epsilon)

    def dense(self, x: str, dense: Dense, int8: bool) -> str:
        op, (matrix, bias) = self.graph.op, dense
        if not int8:
            return op("Add", op("MatMul", x, matrix), bias)
        # Within ±64, AVX2's 16-bit pair sums cannot saturate, so every CPU gets the same integers.
        steps = np.maximum(np.abs(matrix).max(axis=0), 1e-30) / 64
        codes = np.rint(matrix / steps).astype(np.int8)
        return op("DynamicQuantizeMatMul", x, codes, steps, "", bias, domain=RUNTIME_OPS)
