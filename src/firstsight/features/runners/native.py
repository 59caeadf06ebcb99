"""A network on our own 8-bit kernels. One image runs on one thread, or on all if they are free."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import starmap
from math import ceil

import numpy as np
from safetensors import numpy as safetensors

from firstsight import _native
from firstsight.features.runners.four_bits import in_four_bits
from firstsight.features.runners.quantising import (
    Quantised,
    in_eight_bits,
    outlier_units,
)
from firstsight.features.transformer.folding import Block
from firstsight.features.transformer.network import (
    Network,
    OuterLayers,
    Pool,
    Shape,
    layer_norm,
    through_layers,
    with_bias_last,
)
from firstsight.utils.arrays import blocks
from firstsight.utils.parallel import instruction_set, parallel_map, serial_blas, thread_count
from firstsight.utils.progress import tracked

_MATRICES = ("qkv", "output", "expand", "contract")
_PARTS = ("codes", "steps", "bias")
_PANEL = 16
_TOKENS_WORTH_A_THREAD = 24


def fits_the_kernels(shape: Shape) -> bool:
    return shape.width == 64 * shape.heads


def pack_network(network: Network, has_four_bits: bool) -> bytes:
    """As `NativeNetwork` reads it. The bytes suit every instruction set."""
    arrays = vars(network.outer.converted(partial(np.ascontiguousarray, dtype=np.float32)))
    arrays = {f"outer.{name}": array for name, array in arrays.items() if array is not None}
    if not has_four_bits:
        return safetensors.save(arrays | pack_blocks(network.shape, network.block))
    rounded = tracked(in_four_bits(network), "Rounding to 4 bits", network.shape.depth)
    with serial_blas():  # most of its products are small
        return safetensors.save(arrays | _numbered(network.shape, starmap(_packed, rounded)))


def pack_blocks(shape: Shape, block: Callable[[int], Block]) -> dict[str, np.ndarray]:
    packed = parallel_map(lambda n: _packed(*in_eight_bits(block(n))), range(shape.depth))
    return _numbered(shape, packed)


def _numbered(shape: Shape, layers: Iterable[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    arrays = {"shape": np.frombuffer(json.dumps(shape).encode(), np.uint8)}
    for number, packed in enumerate(layers):
        arrays |= {f"{number}.{name}": array for name, array in packed.items()}
    return arrays


class NativeBlocks:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.shape = Shape(*json.loads(arrays["shape"].tobytes()))
        self._layers = [
            _native.Layer(
                *(tuple(arrays[f"{n}.{matrix}.{part}"] for part in _PARTS) for matrix in _MATRICES),
                arrays[f"{n}.outlier_expand"],
                arrays[f"{n}.outlier_contract"],
                self.shape.epsilon,
            )
            for n in range(self.shape.depth)
        ]

    def normed(self, tokens: np.ndarray, layers: Collection[int]) -> dict[int, np.ndarray]:
        """The tokens, (count, width), after each of those layers. The first layer is 1."""
        return {n: layer_norm(x, self.shape.epsilon) for n, x in self.stream(tokens, layers)}

    def stream(
        self, tokens: np.ndarray, layers: Collection[int]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """The same before the norm. Each array is overwritten by the next layer."""
        count, width = tokens.shape
        attention = _native.Attention(count, width)
        simd = instruction_set()
        spans = _spans(count)
        padded = np.pad(np.float32(tokens), [(0, attention.padded - count), (0, 0)])

        def block(layer: _native.Layer, x: np.ndarray) -> np.ndarray:
            for step in (layer.project, layer.update):
                list(parallel_map(partial(_run_span, partial(step, simd, attention, x)), spans))
            return x

        outputs = through_layers(padded, (partial(block, layer) for layer in self._layers), layers)
        return ((number, x[:count]) for number, x in outputs)


class NativeNetwork:
    def __init__(self, packed: bytes, pools: tuple[Pool, ...]) -> None:
        arrays = safetensors.load(packed)
        self._outer = unpacked_ends(arrays)[1]
        self._blocks = NativeBlocks(arrays)
        self._pools = pools

    def run(self, pixels: np.ndarray) -> np.ndarray:
        """The features of one image."""
        outer, shape = self._outer, self._blocks.shape
        grid = pixels.shape[0] // outer.patch, pixels.shape[1] // outer.patch
        with serial_blas():
            tokens = outer.tokens(pixels[None].astype(np.float32))[0]
            normed = self._blocks.normed(tokens, shape.layers(self._pools))
            batch = {number: layer[None] for number, layer in normed.items()}
            return outer.features(batch, self._pools, shape, grid)[0]

    def tokens(self, pixels: np.ndarray, twelfths: Sequence[int]) -> np.ndarray:
        """(layers, tokens, width), before the norm. The patches come last, row by row."""
        layers = self._blocks.shape.layers(Pool(n, "mean", 1) for n in twelfths)
        with serial_blas():
            tokens = self._outer.tokens(pixels[None].astype(np.float32))[0]
            after = {number: x.copy() for number, x in self._blocks.stream(tokens, layers)}
        return np.stack([after[number] for number in layers])

    def peak_evidence(self, pixels: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """For each row and column of patches. The peak pool is the last of the features."""
        outer, shape = self._outer, self._blocks.shape
        rows, columns = pixels.shape[0] // outer.patch, pixels.shape[1] // outer.patch
        patches = self.tokens(pixels, [self._pools[-1].twelfths])[0, -rows * columns :]
        normed = layer_norm(patches, shape.epsilon)
        return outer.peak_evidence(normed, direction[-shape.width :]).reshape(rows, columns)


def _spans(count: int) -> list[slice]:
    size = max(_TOKENS_WORTH_A_THREAD, count / thread_count())
    return blocks(count, 1, ceil(size / _native.TOKEN_ALIGNMENT) * _native.TOKEN_ALIGNMENT)


def _run_span(step: Callable[[int, int], None], span: slice) -> None:
    step(span.start, span.stop)


def _packed(block: Block, matrices: list[Quantised]) -> dict[str, np.ndarray]:
    """Outlier units keep their places in the 8-bit matrices, where they give nothing."""
    outliers = outlier_units(block.expand)
    spare = -outliers.sum() % _PANEL
    floats = {
        "outlier_expand": np.pad(with_bias_last(block.expand)[:, outliers], [(0, 0), (0, spare)]),
        "outlier_contract": np.pad(block.contract.matrix[outliers], [(0, spare), (0, 0)]),
    }
    biases = block.qkv.bias, block.output.bias, block.expand.bias * ~outliers, block.contract.bias
    arrays = {}
    for name, (codes, steps, gains), bias in zip(_MATRICES, matrices, biases, strict=True):
        arrays[f"{name}.codes"] = codes.reshape(len(codes) // 4, 4, -1, _PANEL).transpose(
            2, 0, 3, 1
        )
        floats |= {f"{name}.steps": steps, f"{name}.bias": bias}
        if gains is not None:
            arrays[f"{name}.gains"] = gains
    arrays |= {name: array.astype(np.float32) for name, array in floats.items()}
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def unpacked_matrix(arrays: Mapping[str, np.ndarray], name: str) -> Quantised:
    panels = arrays[f"{name}.codes"]
    codes = panels.transpose(1, 3, 0, 2).reshape(-1, len(panels) * _PANEL)
    return Quantised(codes, arrays[f"{name}.steps"], arrays.get(f"{name}.gains"))


def unpacked_ends(arrays: Mapping[str, np.ndarray]) -> tuple[Shape, OuterLayers]:
    outer = {n.removeprefix("outer."): a for n, a in arrays.items() if n.startswith("outer.")}
    return Shape(*json.loads(arrays["shape"].tobytes())), OuterLayers(**outer)
