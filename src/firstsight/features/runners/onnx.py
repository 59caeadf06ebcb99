"""A network as an ONNX graph, in 8 bits or in float32.

It takes one image of bytes, (1, height, width, 3), whose sides are any multiples of the patch size.
"""

from functools import partial
from typing import Any

import numpy as np

from firstsight.features.runners.quantising import RUN, outlier_units, quantised
from firstsight.features.transformer.folding import Block, Dense
from firstsight.features.transformer.network import Network, Pool, pooling_profile, through_layers
from firstsight.utils.onnx_graph import RUNTIME_OPS, Graph


class OnnxNetwork:
    """`features` and `last_tokens` are names in `graph`.

    With `like_native`, the weights are rounded as they are for our own kernels.
    """

    def __init__(self, network: Network, pools: tuple[Pool, ...], int8: bool, like_native: bool):
        self.graph, self._shape, self._outer = Graph(), network.shape, network.outer
        self._op, self._int8, self._like_native = self.graph.op, int8, like_native
        tokens, shares = self._embed()
        blocks = (partial(self._block, network.block(n)) for n in range(self._shape.depth))
        layers = self._shape.layers(pools)
        normed = {number: self._norm(x) for number, x in through_layers(tokens, blocks, layers)}
        pooled = [self._pool(normed[n], p, shares) for n, p in zip(layers, pools, strict=True)]
        features = self._affine(self._op("Concat", *pooled, axis=1), self._outer.readout)
        self.features, self.last_tokens = (
            self._op("Reshape", features, [1, -1]),
            normed[max(layers)],
        )

    def _embed(self) -> tuple[str, dict[str, str]]:
        """The tokens, and for each pooling a row of shares over them."""
        op, outer, width = self._op, self._outer, self._shape.width
        patch, side = outer.patch, len(outer.positions)
        planes = op("Transpose", op("Cast", "image", to=1), perm=[0, 3, 1, 2])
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
        normed = self._norm(tokens)
        op, parts = self._op, [self._dense(normed, part, self._int8) for part in block[:3]]
        mixed = op("MultiHeadAttention", *parts, num_heads=self._shape.heads, domain=RUNTIME_OPS)
        tokens = op("Add", tokens, self._dense(mixed, block.output, self._int8))
        return op("Add", tokens, self._mlp(self._norm(tokens), block.expand, block.contract))

    def _mlp(self, normed: str, expand: Dense, contract: Dense) -> str:
        def through(expand: Dense, contract: Dense, int8: bool) -> str:
            gelu = "Gelu" if self._shape.has_exact_gelu and not int8 else "FastGelu"
            hidden = self._op(gelu, self._dense(normed, expand, int8), domain=RUNTIME_OPS)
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
        if pool.pooling != "attention":
            return op("MatMul", op("Mul", shares[pool.pooling], pool.gain), normed)
        logits = op("Transpose", op("MatMul", normed, outer.probes), perm=[2, 0, 1])
        by_head = op("MatMul", op("MatMul", op("Softmax", logits), normed), outer.values)
        token = self._affine(op("Reshape", by_head, [1, 1, -1]), outer.output)
        hidden = op("FastGelu", self._affine(self._norm(token), outer.expand), domain=RUNTIME_OPS)
        return op("Mul", op("Add", token, self._affine(hidden, outer.contract)), pool.gain)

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
