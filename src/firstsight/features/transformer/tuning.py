"""What fine-tuning learned: blocks that take the place of the published ones, and one more pool."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256

import numpy as np

from firstsight.features.transformer.folding import Block, Dense
from firstsight.features.transformer.network import Network, Pool

# The middle blocks are tuned, and the later ones left out: they cost time, and gain nothing.
FROZEN_TWELFTHS, _LAST_TWELFTH = 4, 9
PEAKS, PEAK_POOL = "peaks", Pool(_LAST_TWELFTH, "peak", 1.0)


@dataclass(frozen=True)
class TunedBlocks:
    """The arrays are in float16, folded as folding.py does, and named as in `8.query.matrix`.

    One may be `peaks`, the matrix of the peak pool.
    """

    sha256: str
    arrays: Mapping[str, np.ndarray] = field(repr=False, compare=False)

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "TunedBlocks":
        arrays = {name: np.ascontiguousarray(a, np.float16) for name, a in arrays.items()}
        digest = sha256()
        for name in sorted(arrays):
            digest.update(name.encode() + arrays[name].tobytes())
        return cls(digest.hexdigest(), arrays)

    def pools(self, usual: tuple[Pool, ...]) -> tuple[Pool, ...]:
        """The head reads the peak pool. The others serve to find like and unfamiliar images."""
        if PEAKS not in self.arrays:  # as in format version 3, where every later block is tuned
            return usual
        return (*(pool for pool in usual if pool.twelfths == _LAST_TWELFTH), PEAK_POOL)

    def applied_to(self, network: Network) -> Network:
        def dense(name: str) -> Dense:
            return Dense(*(self.arrays[f"{name}.{part}"].astype(float) for part in Dense._fields))

        def block(number: int) -> Block:
            if f"{number}.query.matrix" not in self.arrays:
                return network.block(number)
            return Block(*(dense(f"{number}.{name}") for name in Block._fields))

        peaks = self.arrays[PEAKS].astype(float) if PEAKS in self.arrays else None
        return replace(network, block=block, outer=replace(network.outer, peaks=peaks))
