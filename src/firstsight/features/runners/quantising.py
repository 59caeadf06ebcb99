"""A block's matrices in 8 bits. native/backbone/layer.h gives the reasons for their bounds."""

from dataclasses import replace

import numpy as np

from firstsight import _native
from firstsight.features.transformer.folding import Block, Dense
from firstsight.features.transformer.network import Network

# A few of dinov2-base's hidden units reach 100, and would take the whole of an 8-bit scale that
# they share with the rest. Units whose gain is this many times the median stay in float32.
_OUTLIER_GAIN = 4
RUN = 64


def outlier_units(expand: Dense) -> np.ndarray:
    gains = np.linalg.norm(expand.matrix, axis=0)
    return gains > _OUTLIER_GAIN * np.median(gains)


def quantised(matrix: np.ndarray, bounds_norms: bool) -> tuple[np.ndarray, np.ndarray]:
    """Codes, and a step for each column: the matrix is about codes * steps."""
    steps = np.maximum(np.abs(matrix).max(axis=0), 1e-30) / _native.WEIGHT_REACH
    if bounds_norms:
        squares = np.square(matrix).reshape(-1, RUN // 4, 2, 2, len(steps)).sum(axis=(1, 3))
        # Rounding 32 numbers adds less than 3 to their norm.
        steps = np.maximum(steps, np.sqrt(squares.max(axis=(0, 1))) / (_native.WEIGHT_NORM - 3))
    return np.rint(matrix / steps).astype(np.int8), steps


def with_rounded_weights(network: Network, bounds_norms: bool) -> Network:
    """The 8-bit weights as floats. Their rounding is most of what sets 8-bit features apart."""

    def rounded(dense: Dense, is_exact: np.ndarray | bool = False) -> Dense:
        usual = np.where(is_exact, 0, dense.matrix)
        codes, steps = quantised(usual, bounds_norms and len(usual) % RUN == 0)
        return Dense(np.where(is_exact, dense.matrix, codes * steps), dense.bias)

    def block(number: int) -> Block:
        *attention, expand, contract = network.block(number)
        outliers = outlier_units(expand)
        mlp = rounded(expand, outliers), rounded(contract, outliers[:, None])
        return Block(*map(rounded, attention), *mlp)  # type: ignore[call-arg]

    return replace(network, block=block)
