"""A network as an ONNX graph, in 8 bits or in float32.

It takes one image of bytes, (1, height, width, 3), whose sides are any multiples of the patch size.
"""

from typing import Any

import numpy as np

from firstsight.features.runners.quantising import RUN, outlier_units, quantised
from firstsight.features.transformer.folding import Block, Dense
from firstsight.features.transformer.network import Network, Pool, pooling_profile
from firstsight.utils.onnx_graph import RUNTIME_OPS, Graph


class OnnxNetwork:
    """`features` and `last_tokens` are names in `graph`.

    With `like_native`, the weights are rounded as they are for our own kernels.
    """

    def __init__(self, network: Network, pools: tuple[Pool, ...], int8: bool, like_native: bool):
        self.graph, self._shape, self._ends = Graph(), network.shape, network.ends
        self._op, self._int8, self._like_native = self.graph.op, int8, like_native
        tokens, shares = self._embed()
        normed = [self._norm(tokens)]
        for block in map(network.block, range(self._shape.depth)):
            tokens = self._block(tokens, normed[-1], block)
            normed.append(self._norm(tokens))
        pooled = [self._pool(normed[pool.layer(len(normed) - 1)], pool, shares) for pool in pools]
        features = self._affine(self._op("Concat", *pooled, axis=1), self._ends.readout)
        self.features, self.last_tokens = self._op("Reshape", features, [1, -1]), normed[-1]

    def _embed(self) -> tuple[str, dict[str, str]]:
        """The tokens, and for each pooling a row of shares over them."""
        op, ends, width = self._op, self._ends, self._shape.width
        patch, side = ends.patch, len(ends.positions)
        planes = op("Transpose", op("Cast", "image", to=1), perm=[0, 3, 1, 2])
        kernel = ends.patch_matrix.reshape(patch, patch, 3, width).transpose(3, 2, 0, 1)
        patches = op("Conv", planes, kernel, strides=[patch, patch])

        def resizing(axis: int) -> str:
            """Bicubic resizing as a matrix. Resizing all the positions is 100 times slower."""
            size = op("Concat", op("Shape", patches, start=axis, end=axis + 1), [side], axis=0)
            return op("Resize", np.eye(side), "", "", size, mode="cubic")

        down, across = resizing(2), resizing(3)
        positions = op("MatMul", down, ends.positions.reshape(side, -1))
        positions = op("MatMul", across, op("Reshape", positions, [-1, side, width]))
        tokens = op("Add", op("Transpose", patches, perm=[0, 2, 3, 1]), positions)
        tokens, shares = op("Reshape", tokens, [1, -1, width]), {}
        for pooling in ("mean", "centre"):
            profile = pooling_profile(pooling, side)
            grid = op("MatMul", down, np.outer(profile, profile))
            grid = op("MatMul", grid, op("Transpose", across))
            shares[pooling] = op("Div", op("Reshape", grid, [1, -1]), op("ReduceSum", grid))
        if ends.class_token is not None:
            tokens = op("Concat", ends.class_token.reshape(1, 1, width), tokens, axis=1)
            shares = {name: op("Concat", [[0.0]], row, axis=1) for name, row in shares.items()}
            shares["class"] = op("Sub", 1.0, op("Sign", shares["mean"]))
        return tokens, shares

    def _block(self, tokens: str, normed: str, block: Block) -> str:
        op, parts = self._op, [self._dense(normed, part, self._int8) for part in block[:3]]
        mixed = op("MultiHeadAttention", *parts, num_heads=self._shape.heads, domain=RUNTIME_OPS)
        tokens = op("Add", tokens, self._dense(mixed, block.output, self._int8))
        return op("Add", tokens, self._mlp(self._norm(tokens), block.expand, block.contract))

    def _mlp(self, normed: str, expand: Dense, contract: Dense) -> str:
        def through(expand: Dense, contract: Dense, int8: bool) -> str:
            gelu = "Gelu" if self._shape.has_exact_gelu and not int8 else "FastGelu"
            hidden = self._op(gelu, self._dense(normed, expand, int8), domain=RUNTIME_OPS)
            return self._dense(hidden, contract, int8)

        loud = self._int8 & outlier_units(expand)
        quiet_part = through(
            Dense(expand.matrix * ~loud, expand.bias * ~loud),
            Dense(contract.matrix * ~loud[:, None], contract.bias),
            self._int8,
        )
        if not loud.any():
            return quiet_part
        loud_part = through(
            Dense(expand.matrix[:, loud], expand.bias[loud]),
            Dense(contract.matrix[loud], 0 * contract.bias),
            int8=False,
        )
        return self._op("Add", quiet_part, loud_part)

    def _pool(self, normed: str, pool: Pool, shares: dict[str, str]) -> str:
        op, ends = self._op, self._ends
        if pool.pooling != "attention":
            return op("MatMul", op("Mul", shares[pool.pooling], pool.gain), normed)
        logits = op("Transpose", op("MatMul", normed, ends.probes), perm=[2, 0, 1])
        by_head = op("MatMul", op("MatMul", op("Softmax", logits), normed), ends.values)
        token = self._affine(op("Reshape", by_head, [1, 1, -1]), ends.output)
        hidden = op("FastGelu", self._affine(self._norm(token), ends.expand), domain=RUNTIME_OPS)
        return op("Mul", op("Add", token, self._affine(hidden, ends.contract)), pool.gain)

    def _norm(self, tokens: str) -> str:
        ones = np.ones(self._shape.width)
        return self._op("LayerNormalization", tokens, ones, epsilon=self._shape.epsilon)

    def _affine(self, x: str, matrix_and_bias: Any) -> str:
        return self._dense(x, Dense(matrix_and_bias[:-1], matrix_and_bias[-1]), int8=False)

    def _dense(self, x: str, dense: Dense, int8: bool) -> str:
        op, (matrix, bias) = self._op, dense
        if not int8:
            return op("Add", op("MatMul", x, matrix), bias)
        codes, steps = quantised(matrix, self._like_native and len(matrix) % RUN == 0)
        return op("DynamicQuantizeMatMul", x, codes, steps, "", bias, domain=RUNTIME_OPS)
