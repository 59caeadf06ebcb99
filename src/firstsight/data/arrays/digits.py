"""The handwritten digits that scikit-learn ships (Alpaydin and Kaynak; CC BY 4.0), as files."""

from pathlib import Path

import numpy as np
from PIL import Image


def digits() -> tuple[np.ndarray, np.ndarray]:
    """1,797 images of 8×8 bytes, and their labels."""
    from sklearn.datasets import load_digits

    bunch = load_digits()
    return np.rint(bunch.images * 255 / 16).astype(np.uint8), bunch.target


def write_digits(folder: Path) -> Path:
    """Writes a class folder for each digit, and returns one image's path."""
    for number, (image, label) in enumerate(zip(*digits(), strict=True)):
        path = folder / str(label) / f"{number:04}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return path
