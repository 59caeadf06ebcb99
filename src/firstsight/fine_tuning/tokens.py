"""The frozen blocks' tokens of each image, on disk, so that an epoch runs only the tuned blocks."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageOps

from firstsight.features.transformer.backbone import Backbone
from firstsight.fine_tuning.patch_sampling import rarity
from firstsight.images.image_set import ImageSet
from firstsight.utils.files import write_new
from firstsight.utils.parallel import parallel_map
from firstsight.utils.progress import tracked

FROZEN_TWELFTHS = 4


class Tokens(NamedTuple):
    values: np.ndarray  # the patches come last, after any class token
    grid: tuple[int, int]  # the patches' rows and columns
    rarities: np.ndarray  # of the patches


@dataclass(frozen=True)
class TokenStore:
    """A file for each image and each mirror image. Those of an interrupted run are used again."""

    folder: Path
    images: ImageSet
    backbone: Backbone

    def fill(self, rows: np.ndarray, is_mirrored: bool) -> None:
        """The tokens come from the kernels that the saved model will run on."""

        def store(row: int) -> None:
            picture = self.backbone.fitted(self.images.picture(row, self.backbone))
            picture = ImageOps.mirror(picture) if is_mirrored else picture
            tokens = self.backbone.tokens(picture, [FROZEN_TWELFTHS])[0]
            grid = np.array(picture.size[::-1]) // self.backbone.patch
            rarities, content = rarity(tokens[-grid.prod() :]), io.BytesIO()
            np.savez(content, values=tokens.astype(np.float16), grid=grid, rarities=rarities)
            write_new(self._path(row, is_mirrored), content.getvalue())

        self.folder.mkdir(parents=True, exist_ok=True)
        self.backbone.prepare()
        missing = [row for row in rows if not self._path(row, is_mirrored).exists()]
        for _ in tracked(parallel_map(store, missing), "Tokens of the frozen blocks", len(missing)):
            pass

    def read(self, row: int, is_mirrored: bool) -> Tokens:
        with np.load(self._path(row, is_mirrored)) as file:
            return Tokens(file["values"], tuple(file["grid"].tolist()), file["rarities"])

    def _path(self, row: int, is_mirrored: bool) -> Path:
        ending = "-mirrored.npz" if is_mirrored else ".npz"
        return self.folder / (self.images.hashes[row] + ending)
