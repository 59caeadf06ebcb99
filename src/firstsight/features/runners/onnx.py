"""A network as an ONNX graph, in 8 bits or in float32.

It takes one image of bytes, (1, height, width, 3), whose sides are any multiples of the patch size.
`OnnxNetwork` writes only standard operators, for exports. `FusedNetwork` is for our own runs.
"""

from functools import partial
from typing import Any, Literal

import numpy as np

from firstsight.features.runners.quantising import RUN, outlier_units, quantised
from firstsight.features.transformer.folding import Block, Dense
from firstsight.features.transformer.network import Network, Pool, pooling_profile, through_layers
from firstsight.utils.onnx_graph import FLOAT, RUNTIME_OPS, Graph

# ONNX Runtime gives all of an image's activations one 8-bit scale. The weights' norms are bounded,
# as for our own kernels, in a network whose shape those cannot run.
Rounding = Literal["none", "per image", "per image, bounded"]


class OnnxNetwork:
    """`features` and each pool's normed `patches` are names in `graph`."""

    def __init__(self, network: Network, pools: tuple[Pool, ...], rounding: Rounding) -> None:
        self.graph = Graph()
        self._shape = network.shape
        self._outer = network.outer
        self._op, self._rounding, self._int8 = self.graph.op, rounding, rounding != "none"
        tokens, shares = self._embed()
        blocks = (partial(self._block, network.block(n)) for n in range(self._shape.depth))
        layers = self._shape.layers(pools)
        normed = {number: self._norm(x) for number, x in through_layers(tokens, blocks, layers)}
        self.patches = [self._patches_of(normed[n]) for n in layers]
        pooled = [self._pool(normed[n], p, shares) for n, p in zip(layers, pools, strict=True)]
        features = self._affine(
            self._op("Concat", *pooled, axis=1), self._outer.readout, is_coarse=True
        )
        self.features = self._op("Reshape", features, [1, -1])

    def _embed(self) -> tuple[str, dict[str, str]]:
        """The tokens, and for each pooling a row of shares over them."""
        op, outer, width = self._op, self._outer, self._shape.width
        patch, side = outer.patch, len(outer.positions)
        planes = op("Transpose", op("Cast", "image", to=FLOAT), perm=[0, 3, 1, 2])
        kernel = outer.patch_matrix.reshape(patch, patch, 3, width).transpose(3, 2, 0, 1)
        patches = op("Conv", planes, kernel, strides=[patch, patch])

        def resizing(axis: int) -> str:
            """Bicubic resizing as a matrix. Resizing all the positions is 100 times slower."""
            size = op("Concat", op("Shape", patches, start=axis, end=axis + 1), [side], axis=0)
            return op("Resize", np.eye(side), "", "", size, mode="cubic")

        down, across = resizing(2), resizing(3)
        positions = op("MatMul", down, outer.positions.reshape(side, -1))
        positions = op("MatMul", across, op("Reshape", positions, [-1, side, width]))
        tokens = op("Add", op("Transpose", patches, perm=[0, 2, 3, 1]), positions)
        tokens, shares = op("Reshape", tokens, [1, -1, width]), {}
        for pooling in ("mean", "centre"):
            profile = pooling_profile(pooling, side)
            grid = op("MatMul", down, np.outer(profile, profile))
            grid = op("MatMul", grid, op("Transpose", across))
            shares[pooling] = op("Div", op("Reshape", grid, [1, -1]), op("ReduceSum", grid))
        if outer.class_token is not None:
            tokens = op("Concat", outer.class_token.reshape(1, 1, width), tokens, axis=1)
            shares = {name: op("Concat", [[0.0]], row, axis=1) for name, row in shares.items()}
            shares["class"] = op("Sub", 1.0, op("Sign", shares["mean"]))
        return tokens, shares

    def _block(self, block: Block, tokens: str) -> str:
        op, mixed = self._op, self._attention(self._norm(tokens), block)
        tokens = op("Add", tokens, self._dense(mixed, block.output, self._int8))
        return op("Add", tokens, self._mlp(self._norm(tokens), block.expand, block.contract))

    def _attention(self, normed: str, block: Block) -> str:
        return self._mixed(self._dense(normed, block.qkv, self._int8))

    def _mixed(self, qkv: str) -> str:
        op, heads, width = self._op, self._shape.heads, self._shape.width
        by_head = op(
            "Transpose", op("Reshape", qkv, [-1, 3, heads, width // heads]), perm=[1, 2, 0, 3]
        )
        query, key, value = (op("Slice", by_head, [part], [part + 1], [0]) for part in range(3))
        query = op("Mul", query, (width / heads) ** -0.5)
        shares = op("Softmax", op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2])))
        mixed = op("Transpose", op("MatMul", shares, value), perm=[0, 2, 1, 3])
        return op("Reshape", mixed, [1, -1, width])

    def _gelu(self, x: str, is_exact: bool) -> str:
        """x Φ(x), or its form with tanh. The operator Gelu is too new for many runtimes."""
        op = self._op
        if is_exact:
            twice_phi = op("Add", op("Erf", op("Div", x, 2**0.5)), 1.0)
            return op("Mul", op("Mul", x, twice_phi), 0.5)
        cubic = op("Add", x, op("Mul", op("Pow", x, 3.0), 0.044715))
        twice_phi = op("Add", op("Tanh", op("Mul", cubic, (2 / np.pi) ** 0.5)), 1.0)
        return op("Mul", op("Mul", x, 0.5), twice_phi)

    def _mlp(self, normed: str, expand: Dense, contract: Dense) -> str:
        def through(expand: Dense, contract: Dense, int8: bool) -> str:
            is_exact = self._shape.has_exact_gelu and not int8
            hidden = self._gelu(self._dense(normed, expand, int8), is_exact)
            return self._dense(hidden, contract, int8)

        outliers = self._int8 & outlier_units(expand)
        usual_part = through(
            Dense(expand.matrix * ~outliers, expand.bias * ~outliers),
            Dense(contract.matrix * ~outliers[:, None], contract.bias),
            self._int8,
        )
        if not outliers.any():
            return usual_part
        outlier_part = through(
            Dense(expand.matrix[:, outliers], expand.bias[outliers]),
            Dense(contract.matrix[outliers], 0 * contract.bias),
            int8=False,
        )
        return self._op("Add", usual_part, outlier_part)

    def _pool(self, normed: str, pool: Pool, shares: dict[str, str]) -> str:
        op, outer = self._op, self._outer
        if pool.pooling == "peak":
            responses = self._affine(self._patches_of(normed), outer.peaks)
            return op("Mul", op("ReduceMax", responses, [1]), pool.gain)
        if pool.pooling != "attention":
            return op("MatMul", op("Mul", shares[pool.pooling], pool.gain), normed)
        logits = op("Transpose", op("MatMul", normed, outer.probes), perm=[2, 0, 1])
        by_head = op(
            "MatMul", op("MatMul", op("Softmax", logits), normed), self.graph.coarse(outer.values)
        )
        token = self._affine(op("Reshape", by_head, [1, 1, -1]), outer.output, is_coarse=True)
        hidden = self._gelu(
            self._affine(self._norm(token), outer.expand, is_coarse=True), is_exact=False
        )
        return op(
            "Mul", op("Add", token, self._affine(hidden, outer.contract, is_coarse=True)), pool.gain
        )

    def _patches_of(self, tokens: str) -> str:
        return self._op("Slice", tokens, [int(self._outer.class_token is not None)], [2**31], [1])

    def _norm(self, tokens: str) -> str:
        ones = np.ones(self._shape.width)
        return self._op("LayerNormalization", tokens, ones, epsilon=self._shape.epsilon)

    def _affine(self, x: str, matrix_and_bias: Any, is_coarse: bool = False) -> str:
        matrix = self.graph.coarse(matrix_and_bias[:-1]) if is_coarse else matrix_and_bias[:-1]
        return self._op("Add", self._op("MatMul", x, matrix), matrix_and_bias[-1])

    def _dense(self, x: str, dense: Dense, int8: bool) -> str:
        op, (matrix, bias) = self._op, dense
        if not int8:
            return op("Add", op("MatMul", x, matrix), bias)
        is_bounded = self._rounding != "per image" and len(matrix) % RUN == 0
        return self._dense_in_8_bits(x, *quantised(matrix, is_bounded)[:2], bias)

    def _dense_in_8_bits(
        self, x: str, codes: np.ndarray, steps: np.ndarray, bias: np.ndarray
    ) -> str:
        op = self._op
        x_codes, step, zero = self.graph.op_with_outputs(3, "DynamicQuantizeLinear", x)
        sums = op("Cast", op("MatMulInteger", x_codes, codes, zero), to=FLOAT)
        return op("Add", op("Mul", op("Mul", sums, step), steps), bias)


class FusedNetwork(OnnxNetwork):
    """With ONNX Runtime's own operators, which are faster there."""

    def _attention(self, normed: str, block: Block) -> str:
        parts = [self._dense(normed, part, self._int8) for part in block[:3]]
        return self._op(
            "MultiHeadAttention", *parts, num_heads=self._shape.heads, domain=RUNTIME_OPS
        )

    def _gelu(self, x: str, is_exact: bool) -> str:
        return self._op("Gelu" if is_exact else "FastGelu", x, domain=RUNTIME_OPS)

    def _dense_in_8_bits(
        self, x: str, codes: np.ndarray, steps: np.ndarray, bias: np.ndarray
    ) -> str:
        return self._op("DynamicQuantizeMatMul", x, codes, steps, "", bias, domain=RUNTIME_OPS)
