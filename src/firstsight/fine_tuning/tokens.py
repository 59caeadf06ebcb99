"""What the tuned blocks see of an image, from the kernels that the saved model will run on."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.tuning import FROZEN_TWELFTHS
from firstsight.fine_tuning.flips import Flip, random_flip
from firstsight.fine_tuning.patch_sampling import draw, rarity
from firstsight.images.image_set import ImageSet
from firstsight.utils.files import write_new


@dataclass(frozen=True)
class TokenSource:
    """Tokens are (count, width), and the patches come last, after any class token.

    Each picture is kept in `folder` at the backbone's size, so that it is decoded only once.
    """

    folder: Path
    images: ImageSet
    backbone: Backbone
    flip_axes: Flip
    patches_seen: int

    def whole(self, row: int) -> np.ndarray:
        """After the frozen blocks."""
        return self.backbone.tokens(self._pixels(row), [FROZEN_TWELFTHS])[0]

    def drawn(
        self, row: int, random: np.random.Generator, twelfths: int = FROZEN_TWELFTHS
    ) -> np.ndarray:
        """Some of the patches of a picture that may be flipped, after that layer."""
        pixels = np.flip(self._pixels(row), random_flip(self.flip_axes, random))
        early, wanted = self.backbone.tokens(pixels, [FROZEN_TWELFTHS, twelfths])
        first_patch = len(early) - pixels[..., 0].size // self.backbone.patch**2
        places = draw(rarity(early[first_patch:]), self.patches_seen, random)
        return wanted[np.append(np.arange(first_patch), first_patch + places)]

    def _pixels(self, row: int) -> np.ndarray:
        if (path := self.folder / f"{self.images.hashes[row]}.npy").exists():
            return np.load(path)
        pixels = np.asarray(self.backbone.fitted(self.images.picture(row, self.backbone)))
        np.save(content := io.BytesIO(), pixels)
        write_new(path, content.getvalue())
        return pixels
