"""A block's matrices in 8 bits. native/backbone/layer.h gives the reasons for their bounds."""

from dataclasses import replace
from typing import NamedTuple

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
    return gains > _OUTLIER_GAIN * np.median(gains[gains > 0] if gains.any() else gains)


class Quantised(NamedTuple):
    """A matrix is about codes * steps, with a step for each column."""

    codes: np.ndarray
    steps: np.ndarray
    gains: np.ndarray | None = None  # in 4 bits, which 16 codes each row uses


def quantised(matrix: np.ndarray, bounds_norms: bool) -> Quantised:
    steps = np.maximum(np.abs(matrix).max(axis=0), 1e-30) / _native.WEIGHT_REACH
    if bounds_norms:  # rounding 32 numbers adds less than 3 to their norm
        steps = np.maximum(steps, half_norms(matrix) / (_native.WEIGHT_NORM - 3))
    return Quantised(np.rint(matrix / steps).astype(np.int8), steps)


def in_eight_bits(block: Block) -> tuple[Block, list[Quantised]]:
    """The block, and its qkv, output, expand and contract. Outlier units are left out of those."""
    block = in_whole_runs(block)
    is_usual = ~outlier_units(block.expand)
    expand, contract = block.expand.matrix * is_usual, block.contract.matrix * is_usual[:, None]
    matrices = block.qkv.matrix, block.output.matrix, expand, contract
    return block, [quantised(matrix, bounds_norms=True) for matrix in matrices]


def in_whole_runs(block: Block) -> Block:
    """With as many more hidden units, all zero, as the kernels need."""
    (expand, bias), spare = block.expand, -len(block.expand.bias) % RUN
    return block._replace(
        expand=Dense(np.pad(expand, [(0, 0), (0, spare)]), np.pad(bias, (0, spare))),
        contract=Dense(np.pad(block.contract.matrix, [(0, spare), (0, 0)]), block.contract.bias),
    )


def half_norms(matrix: np.ndarray) -> np.ndarray:
    """For each column, the largest norm of the 32 weights that a 16-bit lane sums."""
    squares = np.square(matrix, dtype=float).reshape(-1, RUN // 4, 2, 2, matrix.shape[1])
    return np.sqrt(squares.sum(axis=(1, 3)).max(axis=(0, 1)))


def with_rounded_weights(network: Network, bounds_norms: bool) -> Network:
    """The 8-bit weights as floats. Their rounding is most of what sets 8-bit features apart."""

    def rounded(dense: Dense, is_exact: np.ndarray | bool = False) -> Dense:
        usual = np.where(is_exact, 0, dense.matrix)
        codes, steps, _ = quantised(usual, bounds_norms and len(usual) % RUN == 0)
        return Dense(np.where(is_exact, dense.matrix, codes * steps), dense.bias)

    def block(number: int) -> Block:
        *attention, expand, contract = network.block(number)
        outliers = outlier_units(expand)
        mlp = rounded(expand, outliers), rounded(contract, outliers[:, None])
        return Block(*map(rounded, attention), *mlp)  # type: ignore[call-arg]

    return replace(network, block=block)
