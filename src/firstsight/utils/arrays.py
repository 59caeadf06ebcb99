"""Rows of numbers: checking them, and walking through them in blocks of bounded size."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from firstsight.errors import FirstsightError

Item = TypeVar("Item")

BLOCK_VALUES = 1 << 20


def blocks(count: int, width: int, values: int = BLOCK_VALUES) -> list[slice]:
    """Slices that cover `count` rows of `width` numbers, about `values` numbers at a time."""
    step = max(1, values // max(1, width))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def fixed_sample(count: int, size: int) -> np.ndarray:
    """Up to `size` of `count` row numbers, ascending, and the same at every call."""
    if count <= size:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


def spread_over(count: int, size: int) -> np.ndarray:
    """Up to `size` of `count` row numbers, each from the middle of an equal part."""
    size = min(size, count)
    return (2 * np.arange(size) + 1) * count // (2 * max(size, 1))


def rank_in_class(labels: np.ndarray) -> np.ndarray:
    """For each row, how many earlier ones have its label."""
    order = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def native_dtype(X: Any) -> type:
    """The smallest of the kernels' three number types that holds X without loss."""
    dtype = getattr(X, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "buif":
        return next((t for t in (np.uint8, np.float32) if np.can_cast(dtype, t)), np.float64)
    return np.float64


def checked_rows(estimator: Any, X: Any, y: Any = "no_validation", **options: Any) -> Any:
    """scikit-learn's validation, leaving bytes as bytes and float32 as float32."""
    from sklearn.utils.validation import validate_data

    return validate_data(estimator, X, y, dtype=native_dtype(X), order="C", **options)


def checked_tags(y: Any, count: int) -> np.ndarray:
    """(count, tags) in int8: 1 for yes, 0 for no, and -1 for unknown."""
    ticks = np.nan_to_num(np.asarray(y.toarray() if hasattr(y, "toarray") else y, float), nan=-1)
    if (
        ticks.ndim != 2
        or len(ticks) != count
        or ticks.shape[1] < 2
        or not np.isin(ticks, (1, 0, -1)).all()
    ):
        raise FirstsightError(
            f"y must have {count:,} rows of two tags or more, each 1, 0 or -1 for unknown. "
            f"Its shape is {ticks.shape}."
        )
    return ticks.astype(np.int8)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Each row at length 1, in floating point. A zero row stays zero."""
    rows = rows.astype(np.result_type(rows, np.float32), copy=False)
    lengths = np.sqrt(np.einsum("...d,...d->...", rows, rows))[..., None]
    return rows / np.where(lengths > 0, lengths, 1)


def column_means(X: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    if rows is None or len(rows) == len(X):
        return X.mean(axis=0, dtype=float)
    parts = blocks(len(rows), X.shape[1])
    return np.sum([X[rows[part]].sum(axis=0, dtype=float) for part in parts], axis=0) / len(rows)


def range_basis(matrix: np.ndarray, size: int) -> np.ndarray:
    """Orthonormal columns that roughly span the matrix's widest axes (Halko et al., 2011).

    scikit-learn has this too, but importing it would add a second to every run.
    """
    from scipy.linalg import qr

    noise = np.frombuffer(np.random.RandomState(0).bytes(matrix.shape[1] * size), np.int8)
    mixes = (noise.reshape(-1, size) + matrix.dtype.type(0.5)) / 128
    return qr(matrix @ mixes, mode="economic", check_finite=False)[0]
