"""The blocks that fine-tuning changed, which take the place of the published ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256

import numpy as np

from firstsight.features.transformer.folding import Block, Dense
from firstsight.features.transformer.network import Network


@dataclass(frozen=True)
class TunedBlocks:
    """The arrays are in float16, folded as folding.py does, and named as in `8.query.matrix`."""

    sha256: str
    arrays: Mapping[str, np.ndarray] = field(repr=False, compare=False)

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "TunedBlocks":
        arrays = {name: np.ascontiguousarray(a, np.float16) for name, a in arrays.items()}
        digest = sha256()
        for name in sorted(arrays):
            digest.update(name.encode() + arrays[name].tobytes())
        return cls(digest.hexdigest(), arrays)

    def applied_to(self, network: Network) -> Network:
        def dense(name: str) -> Dense:
            return Dense(*(self.arrays[f"{name}.{part}"].astype(float) for part in Dense._fields))

        def block(number: int) -> Block:
            if f"{number}.query.matrix" not in self.arrays:
                return network.block(number)
            return Block(*(dense(f"{number}.{name}") for name in Block._fields))

        return replace(network, block=block)
