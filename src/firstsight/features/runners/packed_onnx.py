"""What our kernels compute, in ONNX's standard operators, from the very codes that they run."""

from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from firstsight import _native
from firstsight.features.runners.four_bits import onnx_codes
from firstsight.features.runners.native import unpacked_ends, unpacked_matrix
from firstsight.features.runners.onnx import OnnxNetwork
from firstsight.features.runners.quantising import RUN
from firstsight.features.transformer.network import Network, Pool
from firstsight.utils.onnx_graph import FLOAT, UINT8

_ACTIVATION_NORM = 32767 // _native.WEIGHT_NORM


class PackedOnnxNetwork(OnnxNetwork):
    """A block is known by its number."""

    def __init__(self, packed: bytes, pools: tuple[Pool, ...]) -> None:
        self._arrays = safetensors.load(packed)
        number_itself: Any = int
        super().__init__(Network(*unpacked_ends(self._arrays), number_itself), pools, "none")

    def _block(self, block: Any, tokens: str) -> str:
        op = self._op
        mixed = self._mixed(self._product(self._norm(tokens), f"{block}.qkv"))
        tokens = op("Add", tokens, self._product(mixed, f"{block}.output"))
        normed = self._norm(tokens)
        hidden = self._gelu(self._product(normed, f"{block}.expand"), is_exact=False)
        tokens = op("Add", tokens, self._product(hidden, f"{block}.contract"))
        if not (contract := self._arrays[f"{block}.outlier_contract"]).size:
            return tokens
        hidden = self._affine(normed, self._arrays[f"{block}.outlier_expand"])
        hidden = self._gelu(hidden, self._shape.has_exact_gelu)
        return op("Add", tokens, op("MatMul", hidden, contract))

    def _product(self, x: str, name: str) -> str:
        op, (codes, steps, gains) = self._op, unpacked_matrix(self._arrays, name)
        x_codes, step, zero = self._quantised_by_token(x)
        weights = codes if gains is None else onnx_codes(self.graph, codes, gains)
        totals = codes.sum(axis=0, dtype=np.int32)
        totals = op(
            "Cast", totals.astype(np.int16) if abs(totals).max() < 2**15 else totals, to=FLOAT
        )
        sums = op("Cast", op("MatMulInteger", x_codes, weights), to=FLOAT)
        sums = op("Sub", sums, op("Mul", zero, totals))
        return op("Add", op("Mul", op("Mul", sums, step), steps), self._arrays[f"{name}.bias"])

    def _quantised_by_token(self, x: str) -> tuple[str, str, str]:
        """x is about step * (codes - zero). This is `quantise` of native/backbone/bytes.h."""
        op = self._op
        high = op("Relu", op("ReduceMax", x, [2]))
        depth = op("Relu", op("Neg", op("ReduceMin", x, [2])))
        squares = op("Reshape", op("Mul", x, x), [0, 0, -1, RUN])
        halves = op("MatMul", squares, np.eye(2)[np.arange(RUN) // 2 % 2])
        largest_norm = op("Sqrt", op("ReduceMax", op("Reshape", halves, [0, 0, -1]), [2]))
        by_range = op("Div", op("Add", high, depth), 253.0)
        by_norm = op("Div", largest_norm, _ACTIVATION_NORM - 3.0)
        step = op("Add", op("Max", by_range, by_norm), 1e-30)
        zero = op("Add", op("Floor", op("Div", depth, step)), 1.0)
        # The cast rounds down, and every value is positive.
        shifted = op("Add", op("Mul", x, op("Reciprocal", step)), op("Add", zero, 0.5))
        return op("Cast", shifted, to=UINT8), step, zero
