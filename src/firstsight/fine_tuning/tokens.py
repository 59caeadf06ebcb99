"""What the tuned blocks see of an image, from the kernels that the saved model will run on."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.network import Pool, patch_shares
from firstsight.features.transformer.tuning import FROZEN_TWELFTHS
from firstsight.fine_tuning.flips import Flip, random_flip
from firstsight.fine_tuning.patch_sampling import draw, rarity
from firstsight.images.image_set import ImageSet
from firstsight.utils.files import write_new


class Tokens(NamedTuple):
    layers: np.ndarray  # (layers, tokens, width). The patches come last, after any class token.
    shares: np.ndarray  # (pools, tokens): what each token counts for in each pool


@dataclass(frozen=True)
class TokenSource:
    """Each picture is kept in `folder` at the backbone's size, so that it is decoded only once."""

    folder: Path
    images: ImageSet
    backbone: Backbone
    pools: list[Pool]
    positions_side: int
    flip_axes: Flip
    patches_seen: int

    def whole(self, row: int) -> Tokens:
        """After the frozen blocks."""
        layers, grid = self._through(self._pixels(row), [])
        patches = grid[0] * grid[1]
        return self._taken(layers, grid, np.arange(patches), np.ones(patches))

    def drawn(self, row: int, random: np.random.Generator, later: Sequence[int] = ()) -> Tokens:
        """Some of them, of a picture that may be flipped. Also after the `later` twelfths."""
        flip = random_flip(self.flip_axes, random)
        layers, grid = self._through(np.flip(self._pixels(row), flip), later)
        rarities = rarity(layers[0, -grid[0] * grid[1] :])
        return self._taken(layers, grid, *draw(rarities, self.patches_seen, random))

    def _through(
        self, pixels: np.ndarray, later: Sequence[int]
    ) -> tuple[np.ndarray, tuple[int, int]]:
        grid = pixels.shape[0] // self.backbone.patch, pixels.shape[1] // self.backbone.patch
        return self.backbone.tokens(pixels, [FROZEN_TWELFTHS, *later]), grid

    def _taken(
        self, layers: np.ndarray, grid: tuple[int, int], places: np.ndarray, counts: np.ndarray
    ) -> Tokens:
        """Any class token, and the patches at those places, which each stand for so many."""
        others = layers.shape[1] - grid[0] * grid[1]
        kept = np.append(np.arange(others), others + places)
        shares = np.zeros((len(self.pools), len(kept)), np.float32)
        for row, pool in zip(shares, self.pools, strict=True):
            if pool.pooling == "class":
                row[0] = pool.gain
            else:
                own = patch_shares(pool.pooling, self.positions_side, *grid)[places] * counts
                row[others:] = pool.gain * own / own.sum()
        return Tokens(layers[:, kept], shares)

    def _pixels(self, row: int) -> np.ndarray:
        if (path := self.folder / f"{self.images.hashes[row]}.npy").exists():
            return np.load(path)
        pixels = np.asarray(self.backbone.fitted(self.images.picture(row, self.backbone)))
        np.save(content := io.BytesIO(), pixels)
        write_new(path, content.getvalue())
        return pixels
