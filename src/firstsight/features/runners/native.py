"""A network on our own 8-bit kernels. One image runs on one thread, or on all if they are free."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from firstsight import _native
from firstsight.features.runners.quantising import RUN, outlier_units, quantised
from firstsight.features.transformer.folding import Block, Dense
from firstsight.features.transformer.network import (
    Network,
    OuterLayers,
    Pool,
    Shape,
    layer_norm,
    with_bias_last,
)
from firstsight.utils.parallel import instruction_set, parallel_map, serial_blas, thread_count

_MATRICES = ("qkv", "output", "expand", "contract")
_PARTS = ("codes", "steps", "bias")
_PANEL = 16
_TOKENS_WORTH_A_THREAD = 24


def fits_the_kernels(shape: Shape) -> bool:
    return shape.width == 64 * shape.heads


def pack_network(network: Network) -> bytes:
    """As `NativeNetwork` reads it. The bytes suit every instruction set."""
    arrays = vars(network.ends.converted(partial(np.ascontiguousarray, dtype=np.float32)))
    arrays = {f"ends.{name}": array for name, array in arrays.items() if array is not None}
    return safetensors.save(arrays | pack_blocks(network.shape, network.block))


def pack_blocks(shape: Shape, block: Callable[[int], Block]) -> dict[str, np.ndarray]:
    arrays = {"shape": np.frombuffer(json.dumps(shape).encode(), np.uint8)}
    for number, packed in enumerate(parallel_map(lambda n: _packed(block(n)), range(shape.depth))):
        arrays |= {f"{number}.{name}": np.ascontiguousarray(a) for name, a in packed.items()}
    return arrays


class NativeBlocks:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.shape = Shape(*json.loads(arrays["shape"].tobytes()))
        self._layers = [
            _native.Layer(
                *(tuple(arrays[f"{n}.{matrix}.{part}"] for part in _PARTS) for matrix in _MATRICES),
                arrays[f"{n}.loud_expand"],
                arrays[f"{n}.loud_contract"],
                self.shape.epsilon,
            )
            for n in range(self.shape.depth)
        ]

    def normed(self, tokens: np.ndarray, layers: Collection[int]) -> dict[int, np.ndarray]:
        """The tokens, (count, width), after each of those layers. The first layer is 1."""
        count, width = tokens.shape
        attention, simd, normed = _native.Attention(count, width), instruction_set(), {}
        x = np.zeros((attention.padded, width), np.float32)
        x[:count] = tokens
        spans = list(_spans(count))

        def run(step: Any, span: tuple[int, int]) -> None:
            step(simd, attention, x, *span)

        for number, layer in enumerate(self._layers, start=1):
            for step in (layer.project, layer.update):
                list(parallel_map(partial(run, step), spans))
            if number in layers:
                normed[number] = layer_norm(x[:count], self.shape.epsilon)
        return normed


class NativeNetwork:
    def __init__(self, packed: bytes, pools: tuple[Pool, ...]) -> None:
        arrays = safetensors.load(packed)
        ends = {name[5:]: array for name, array in arrays.items() if name.startswith("ends.")}
        self._ends, self._blocks, self._pools = OuterLayers(**ends), NativeBlocks(arrays), pools

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features of one image, and the last layer's normed tokens."""
        ends, (_, _, depth, epsilon, _) = self._ends, self._blocks.shape
        grid = pixels.shape[0] // ends.patch, pixels.shape[1] // ends.patch
        with serial_blas():
            tokens = ends.tokens(pixels[None].astype(np.float32))[0]
            normed = self._blocks.normed(tokens, {pool.layer(depth) for pool in self._pools})
            pooled = [
                ends.pool(normed[p.layer(depth)][None], p, grid, epsilon) for p in self._pools
            ]
        return np.concatenate(pooled, axis=None), normed[depth]


def _spans(count: int) -> Iterator[tuple[int, int]]:
    size = max(_TOKENS_WORTH_A_THREAD, count / thread_count())
    size = ceil(size / _native.TOKEN_ALIGNMENT) * _native.TOKEN_ALIGNMENT
    return ((first, min(first + size, count)) for first in range(0, count, size))


def _packed(block: Block) -> dict[str, np.ndarray]:
    """Loud units keep their places in the 8-bit matrices, as zeros."""
    expand, contract, loud = block.expand, block.contract, outlier_units(block.expand)
    spare, spare_loud = -len(loud) % RUN, -loud.sum() % _PANEL
    denses = (
        block.qkv,
        block.output,
        Dense(
            np.pad(expand.matrix * ~loud, [(0, 0), (0, spare)]),
            np.pad(expand.bias * ~loud, (0, spare)),
        ),
        Dense(np.pad(contract.matrix * ~loud[:, None], [(0, spare), (0, 0)]), contract.bias),
    )
    floats = {
        "loud_expand": np.pad(with_bias_last(expand)[:, loud], [(0, 0), (0, spare_loud)]),
        "loud_contract": np.pad(contract.matrix[loud], [(0, spare_loud), (0, 0)]),
    }
    panels = {}
    for name, (matrix, bias) in zip(_MATRICES, denses, strict=True):
        codes, steps = quantised(matrix, bounds_norms=True)
        panels[f"{name}.codes"] = codes.reshape(len(codes) // 4, 4, -1, _PANEL).transpose(
            2, 0, 3, 1
        )
        floats |= {f"{name}.steps": steps, f"{name}.bias": bias}
    return panels | {name: array.astype(np.float32) for name, array in floats.items()}
