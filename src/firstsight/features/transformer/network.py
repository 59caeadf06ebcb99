"""A vision transformer as plain arrays, which ONNX, our kernels and PyTorch can each run.

    patches -> tokens -> blocks -> pools of some layers' tokens -> features

`OuterLayers` is the embedding and the pooling. Its arithmetic is written once, for NumPy and for
PyTorch, on arrays whose first axis is the batch.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from firstsight.features.transformer.folding import Block, Dense

Tokens = TypeVar("Tokens")  # an array, a tensor, or a name in an ONNX graph

CENTRE_SPREAD = 0.2  # of the image's side


class Pool(NamedTuple):
    twelfths: int  # the layer, in twelfths of the depth
    pooling: str  # class, mean, centre, attention or peak
    gain: float


class Shape(NamedTuple):
    width: int
    heads: int
    depth: int
    epsilon: float
    has_exact_gelu: bool  # or else the form with tanh

    def layers(self, pools: Iterable[Pool]) -> list[int]:
        return [-(-pool.twelfths * self.depth // 12) for pool in pools]


@dataclass(frozen=True)
class OuterLayers:
    """The tokens are in the rotated space of folding.py."""

    patch_matrix: Any  # from a patch's bytes, in the order (row, column, channel)
    positions: Any  # (side, side, width), with the patches' bias
    readout: Any  # (width + 1, width), with the bias last: from a pooled token to its features
    class_token: Any = None
    # An attention pool: a learned probe attends to the patches, and goes through one more MLP.
    probes: Any = None  # (width, heads)
    values: Any = None  # (heads, width, width / heads)
    output: Any = None  # these three have their bias last
    expand: Any = None
    contract: Any = None
    # A peak pool, which only tuning adds: each unit's strongest response to any patch.
    peaks: Any = None  # (width + 1, width), with the bias last

    def converted(self, convert: Callable[[Any], Any]) -> "OuterLayers":
        return OuterLayers(**{name: convert(a) for name, a in vars(self).items() if a is not None})

    @property
    def patch(self) -> int:
        return round((len(self.patch_matrix) / 3) ** 0.5)

    def tokens(self, pixels: Any, xp: Any = np) -> Any:
        """From (N, height, width, 3), in floats from 0 to 255. `xp` is numpy or torch."""
        (count, height, width, _) = pixels.shape
        patch = self.patch
        side = len(self.positions)
        rows, columns = height // patch, width // patch
        patches = pixels.reshape(count, rows, patch, columns, 3 * patch).swapaxes(2, 3)
        down, across = (_like(pixels, resizing(side, n), xp) for n in (rows, columns))
        positions = across @ (down @ self.positions.reshape(side, -1)).reshape(rows, side, -1)
        tokens = patches.reshape(count, rows * columns, -1) @ self.patch_matrix
        tokens += positions.reshape(rows * columns, -1)
        if self.class_token is None:
            return tokens
        return xp.concatenate([xp.tile(self.class_token, (count, 1, 1)), tokens], axis=1)

    def features(
        self,
        normed: Mapping[int, Any],
        pools: Sequence[Pool],
        shape: Shape,
        grid: tuple[int, int],
        xp: Any = np,
    ) -> Any:
        """(N, pools × width), from the normed tokens of each layer that is pooled."""
        pairs = zip(shape.layers(pools), pools, strict=True)
        return xp.hstack(
            [self._pool(normed[n], pool, grid, shape.epsilon, xp) for n, pool in pairs]
        )

    def peak_evidence(self, patches: Any, direction: Any) -> Any:
        """What each normed patch says along a direction among the peak pool's features.

        The units are centred on their usual peaks, so only a response beyond those counts.
        """
        return _affine(patches, self.peaks).clip(0) @ (self.readout[:-1] @ direction)

    def _pool(self, normed: Any, pool: Pool, grid: tuple[int, int], epsilon: float, xp: Any) -> Any:
        if pool.pooling == "attention":
            token = self._attention_pool(normed, epsilon, xp)
        elif pool.pooling == "class":
            token = normed[:, 0]
        elif pool.pooling == "peak":
            responses = _affine(normed[:, -grid[0] * grid[1] :], self.peaks)
            token = xp.amax(responses, axis=1)
        else:
            shares = patch_shares(pool.pooling, len(self.positions), *grid)
            token = _like(normed, shares, xp) @ normed[:, -len(shares) :]
        return _affine(pool.gain * token, self.readout)

    def _attention_pool(self, normed: Any, epsilon: float, xp: Any) -> Any:
        logits = (normed @ self.probes).swapaxes(1, 2)
        odds = xp.exp(logits - xp.amax(logits, axis=2, keepdims=True))
        by_head = (odds / odds.sum(axis=2, keepdims=True) @ normed).swapaxes(0, 1) @ self.values
        token = _affine(by_head.swapaxes(0, 1).reshape(len(normed), -1), self.output)
        x = _affine(layer_norm(token, epsilon), self.expand)
        gelu = x * (1 + xp.tanh(0.7978846 * (x + 0.044715 * x * x * x))) / 2
        return token + _affine(gelu, self.contract)


@dataclass(frozen=True)
class Network:
    shape: Shape
    outer: OuterLayers
    block: Callable[[int], Block]  # by number, read when asked for: all at once would be large


def through_layers(
    tokens: Tokens, blocks: Iterable[Callable[[Tokens], Tokens]], wanted: Collection[int]
) -> Iterator[tuple[int, Tokens]]:
    """The tokens after each wanted layer, counted from 1. Every runner goes through this loop."""
    for number, block in zip(range(1, max(wanted) + 1), blocks, strict=False):
        tokens = block(tokens)
        if number in wanted:
            yield number, tokens


def layer_norm(tokens: Any, epsilon: float) -> Any:
    """(x - mean) / sqrt(variance + epsilon), without gain or bias."""
    centred = tokens - tokens.mean(axis=-1, keepdims=True)
    centred /= ((centred * centred).mean(axis=-1, keepdims=True) + epsilon) ** 0.5
    return centred


def with_bias_last(dense: Dense) -> np.ndarray:
    return np.vstack(dense)


def patch_embedding(
    kernel: np.ndarray, bias: np.ndarray, mean: np.ndarray, std: np.ndarray
) -> Dense:
    """A convolution of (bytes - mean) / std, as one matrix on a patch's bytes."""
    per_byte = kernel.transpose(2, 3, 1, 0) / std[:, None]
    return Dense(per_byte.reshape(-1, len(bias)), bias - (mean @ per_byte).sum(axis=(0, 1)))


def shape_of(config: Mapping[str, Any], has_exact_gelu: bool) -> Shape:
    keys = "hidden_size", "num_attention_heads", "num_hidden_layers", "layer_norm_eps"
    return Shape(*(config[key] for key in keys), has_exact_gelu)  # type: ignore[call-arg]


def pooling_profile(pooling: str, side: int) -> np.ndarray:
    """Over a row of patches: flat, or a bell that favours where a subject usually is."""
    bell = np.exp(-((((np.arange(side) + 0.5) / side - 0.5) / CENTRE_SPREAD) ** 2) / 2)
    return bell if pooling == "centre" else np.ones(side)


@lru_cache(maxsize=256)
def patch_shares(pooling: str, side: int, rows: int, columns: int) -> np.ndarray:
    profile = pooling_profile(pooling, side)
    grid = np.outer(resizing(side, rows) @ profile, resizing(side, columns) @ profile)
    return (grid.ravel() / grid.sum()).astype(np.float32)


@lru_cache(maxsize=256)
def resizing(given: int, wanted: int) -> np.ndarray:
    """Bicubic resizing as a (wanted, given) matrix. Keys' kernel has a = -0.75, as in PyTorch."""
    centres = (np.arange(wanted)[:, None] + 0.5) * given / wanted - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    t = np.abs(taps - centres)
    weights = np.where(t <= 1, (1.25 * t - 2.25) * t * t + 1, -0.75 * (t - 1) * (t - 2) ** 2)
    matrix = np.zeros((wanted, given), np.float32)
    np.add.at(matrix, (np.arange(wanted)[:, None], taps.clip(0, given - 1)), weights)
    return matrix


def _affine(x: Any, matrix_and_bias: Any) -> Any:
    return x @ matrix_and_bias[:-1] + matrix_and_bias[-1]


def _like(other: Any, array: np.ndarray, xp: Any) -> Any:
    return xp.asarray(array, device=other.device)
