"""CIFAR-10, in the form that the assignment starts from."""

import os
from pathlib import Path

import numpy as np

from firstsight.data.arrays.cifar import CIFAR10, read_splits
from firstsight.errors import FirstsightError


def load_CIFAR10(
    root: str | os.PathLike[str],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Xtr, ytr, Xte, yte from the Python or the binary batches. Images are (N, 32, 32, 3) floats.

    Nothing is unpickled, so a batch cannot run code.
    """
    splits, missing = read_splits(Path(root).expanduser(), CIFAR10)
    if missing or len(splits) < 2:
        raise FirstsightError(f"{root} should hold data_batch_1 to data_batch_5, and test_batch.")
    (Xtr, ytr), (Xte, yte) = splits.values()
    return Xtr.astype(float, order="C"), ytr, Xte.astype(float, order="C"), yte
