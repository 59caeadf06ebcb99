"""A transformer's published weights, folded into the fewest matrices. No result changes.

Layer norms' gains and layer scales go into the neighbouring matrices. And the residual stream is
rotated, which spreads its few huge channels over all of them, so that 8 bits lose less.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np


class Dense(NamedTuple):
    """x @ matrix + bias"""

    matrix: np.ndarray
    bias: np.ndarray


class Block(NamedTuple):
    """One layer: x += output(attention(query, key, value)), then x += contract(gelu(expand))."""

    query: Dense
    key: Dense
    value: Dense
    output: Dense
    expand: Dense
    contract: Dense

    @property
    def qkv(self) -> Dense:
        return Dense(*map(np.hstack, zip(self.query, self.key, self.value, strict=True)))


class Weights:
    """Tensors are read as they are needed. Their names may have the `prefix` or not."""

    def __init__(self, file: Any, width: int, prefix: str) -> None:
        self._file, self.rotation = file, rotation(width)
        self._names = {name.removeprefix(prefix): name for name in file.keys()}  # noqa: SIM118

    def __getitem__(self, name: str) -> np.ndarray:
        return self._file.get_tensor(self._names[name]).astype(float)

    def dense(self, name: str) -> Dense:
        return Dense(self[f"{name}.weight"].T, self[f"{name}.bias"])

    def reading(self, norm: str, dense: Dense) -> Dense:
        """(x R' * gain + shift) W + b = x (R' * gain W) + (shift W + b), for a normed stream x."""
        matrix = rotated(dense.matrix.T * self[f"{norm}.weight"]).T
        return Dense(matrix, self[f"{norm}.bias"] @ dense.matrix + dense.bias)

    def writing(self, dense: Dense, scale: str | None = None) -> Dense:
        """(h W + b) * scale R = h (W * scale R) + b * scale R, which is added to the stream."""
        gain = self[scale] if scale else 1
        return Dense(rotated(dense.matrix * gain), rotated(dense.bias * gain))

    def unrotating(self) -> Dense:
        return Dense(self.rotation.T, np.zeros(len(self.rotation)))


@cache
def rotation(width: int) -> np.ndarray:
    """Dense and orthogonal. It leaves (1, ..., 1) in place, and so commutes with a layer norm."""
    cosines = np.cos(np.outer(np.arange(width), np.arange(width) + 0.5) * np.pi / width)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    return cosines.T * _signs(width) @ cosines


def rotated(rows: np.ndarray) -> np.ndarray:
    """rows @ rotation(width), several times faster by cosine transforms."""
    from scipy.fft import dct, idct

    spectra = dct(np.ascontiguousarray(rows), norm="ortho")
    spectra *= _signs(rows.shape[-1])
    return idct(spectra, norm="ortho", overwrite_x=True)


@cache
def _signs(width: int) -> np.ndarray:
    """Whether each number is a square modulo a prime: as good as random, and the same for ever."""
    return np.array([1.0 if pow(n, 32768, 65537) < 2 else -1.0 for n in range(width)])
