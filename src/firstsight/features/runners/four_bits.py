"""A network's matrices in 4 bits. They expand to 8-bit codes, so the same kernels run them.

    weight = step[column] * LEVELS[gain[row]][index[row, column]]

Each row's rounding error is made up for by the rows after it, as in GPTQ (Frantar et al., 2023).
That needs typical inputs, which come from drawn pictures, so the result depends on no one's data.
"""

from collections.abc import Iterator

import numpy as np

from firstsight import _native
from firstsight.features.runners.quantising import (
    Quantised,
    half_norms,
    in_whole_runs,
    outlier_units,
)
from firstsight.features.transformer.folding import Block, Dense
from firstsight.features.transformer.network import Network, layer_norm
from firstsight.utils.arrays import blocks
from firstsight.utils.onnx_graph import INT32, Graph
from firstsight.utils.parallel import parallel_map

# Lloyd and Max's 16 levels for a normal distribution, which rotated weights nearly follow.
_NORMAL_LEVELS = np.array([0.128, 0.388, 0.657, 0.942, 1.256, 1.618, 2.069, 2.733])
_GAINS = np.arange(4, 24)  # a row's standard deviation, in codes
LEVELS = np.rint(np.outer(_GAINS, np.r_[-_NORMAL_LEVELS[::-1], _NORMAL_LEVELS])).astype(np.int8)
_USUAL_GAIN = 15
_PICTURES, _PATCHES_ACROSS, _DISCS = 24, 10, 300
_DAMPING, _ROWS_AT_ONCE = 0.3, 64


def in_four_bits(network: Network) -> Iterator[tuple[Block, list[Quantised]]]:
    """Each block, and its qkv, output, expand and contract. Outlier units are left out of those.

    It is all in float64, so that every machine rounds alike.
    """
    shape = network.shape
    x = network.outer.tokens(_dead_leaves(network.outer.patch * _PATCHES_ACROSS))
    for number in range(shape.depth):
        block = in_whole_runs(network.block(number))
        is_usual = ~outlier_units(block.expand)
        normed = layer_norm(x, shape.epsilon)
        mixed = _attention(_through(normed, block.qkv), shape.heads)
        x = x + _through(mixed, block.output)
        normed_again = layer_norm(x, shape.epsilon)
        hidden = _through(normed_again, block.expand)
        hidden *= (1 + np.tanh(0.7978846 * hidden * (1 + 0.044715 * hidden * hidden))) / 2
        x = x + _through(hidden, block.contract)
        pairs = [
            (block.qkv.matrix, normed),
            (block.output.matrix, mixed),
            (block.expand.matrix * is_usual, normed_again),
            (block.contract.matrix * is_usual[:, None], hidden * is_usual),
        ]
        yield block, list(parallel_map(lambda pair: _rounded(*pair), pairs))


def onnx_codes(graph: Graph, codes: np.ndarray, gains: np.ndarray) -> str:
    """The codes, from two indexes a byte. A runtime expands them once, as it loads the file."""
    index_of = np.zeros((len(LEVELS), 256), np.uint8)
    np.put_along_axis(index_of, LEVELS.view(np.uint8), np.arange(16, dtype=np.uint8), axis=1)
    indexes = index_of[gains[:, None], codes.view(np.uint8)]
    pairs = graph.op("Cast", indexes[:, ::2] * 16 + indexes[:, 1::2], to=INT32)
    places = graph.op(
        "Add", pairs, graph.op("Mul", graph.op("Cast", gains[:, None], to=INT32), np.int32(256))
    )
    table = np.stack([LEVELS.repeat(16, axis=1), np.tile(LEVELS, 16)], axis=2).reshape(-1, 2)
    return graph.op("Reshape", graph.op("Gather", table, places), codes.shape)


def _rounded(matrix: np.ndarray, inputs: np.ndarray) -> Quantised:
    steps = np.sqrt(np.square(matrix).mean(axis=0)) / _USUAL_GAIN + 1e-30
    spreads = np.sqrt(np.square(matrix / steps).mean(axis=1))
    gains = np.abs(1.05 * spreads[:, None] - _GAINS).argmin(axis=1).astype(np.uint8)
    inputs = inputs.reshape(-1, len(matrix))
    hessian = inputs.T @ inputs
    order = np.argsort(-np.diag(hessian), kind="stable")  # the loudest inputs are rounded first
    hessian[np.diag_indices_from(hessian)] += _DAMPING * np.median(np.diag(hessian)) + 1e-9
    shares = np.linalg.cholesky(np.linalg.inv(hessian[np.ix_(order, order)])).T
    shares /= np.diag(shares)[:, None].copy()

    codes, left = np.zeros(matrix.shape, np.int8), np.arange(matrix.shape[1])
    while len(left):  # a column whose codes are too long for the kernels gets a larger step
        wanted = matrix[np.ix_(order, left)] / steps[left]
        codes[np.ix_(order, left)] = _passing_errors_on(wanted, LEVELS[gains[order]], shares)
        left = left[half_norms(codes[:, left]) > _native.WEIGHT_NORM]
        steps[left] *= 1.15
    return Quantised(codes, steps, gains)


def _passing_errors_on(wanted: np.ndarray, levels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    codes = np.empty(wanted.shape)
    borders = (levels[:, 1:].astype(float) + levels[:, :-1]) / 2
    for part in blocks(len(wanted), 1, _ROWS_AT_ONCE):
        errors = np.zeros((part.stop - part.start, wanted.shape[1]))
        for place, row in enumerate(range(part.start, part.stop)):
            values = wanted[row] - shares[part.start : row, row] @ errors[:place]
            codes[row] = levels[row, np.searchsorted(borders[row], values)]
            errors[place] = values - codes[row]
        wanted[part.stop :] -= shares[part, part.stop :].T @ errors
    return codes


def _through(x: np.ndarray, dense: Dense) -> np.ndarray:
    return (x.reshape(-1, x.shape[-1]) @ dense.matrix + dense.bias).reshape(*x.shape[:-1], -1)


def _attention(qkv: np.ndarray, heads: int) -> np.ndarray:
    query, key, value = qkv.reshape(*qkv.shape[:2], 3, heads, -1).transpose(2, 0, 3, 1, 4)
    logits = query @ key.swapaxes(2, 3) / np.sqrt(query.shape[-1])
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    mixed = odds / odds.sum(axis=-1, keepdims=True) @ value
    return mixed.swapaxes(1, 2).reshape(*qkv.shape[:2], -1)


def _dead_leaves(side: int) -> np.ndarray:
    """Shaded discs of every size that hide each other, which have the statistics of photos."""
    random = np.random.RandomState(0)  # whose stream never changes
    down, across = np.indices((side, side)) / side
    pictures = np.empty((_PICTURES, side, side, 3))
    for picture in pictures:
        colour, vividness = random.uniform(60, 200, 3), random.uniform(0, 45)
        picture[:] = colour
        radii = 0.5 / np.sqrt(np.arange(1, 1 + _DISCS ** random.uniform(0.3, 1)))
        for radius in radii:
            y, x, stretch = *random.uniform(0, 1, 2), np.exp(random.normal(0, 0.7))
            is_inside = np.hypot((down - y) * stretch, (across - x) / stretch) < radius
            shade = random.normal(0, 45) + random.normal(0, 30) * (down[is_inside] - y) / radius
            picture[is_inside] = colour + random.normal(0, vividness, 3) + shade[:, None]
        picture += random.normal(0, random.uniform(0, 10), (side, side, 1))
    return pictures.clip(0, 255)
