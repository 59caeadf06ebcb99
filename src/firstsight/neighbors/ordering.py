"""Putting like rows side by side. A tile of queries and rows is then near or far as a whole, and
the kernels can abandon a far one early. The order never changes an answer.
"""

import numpy as np

from firstsight.utils.arrays import blocks, fixed_sample, unit_rows

_COLUMNS, _SAMPLE_ROWS, _AXES = 96, 512, 8


class Ordering:
    """The leaves of a k-d tree, on the principal axes of a sample of the columns."""

    def __init__(self, rows: np.ndarray, metric: str) -> None:
        self._columns = fixed_sample(rows.shape[1], _COLUMNS)
        self._is_cosine = metric == "cosine"
        sample = self._narrowed(rows[fixed_sample(len(rows), _SAMPLE_ROWS)])
        sample -= sample.mean(axis=0)
        self._axes = np.linalg.eigh(sample.T.astype(float) @ sample)[1][:, -_AXES:].astype("f")

    def leaves(self, rows: np.ndarray, size: int) -> list[np.ndarray]:
        """Row numbers. Each leaf but the last has `size` of them."""
        parts = (self._narrowed(rows[block]) @ self._axes for block in blocks(*rows.shape))
        places, leaves = np.concatenate(list(parts)), []
        pending = [np.arange(len(rows))]
        while pending:
            if len(members := pending.pop()) <= size:
                leaves.append(members)
                continue
            widest = np.ptp(places[members[:: len(members) // 32 + 1]], axis=0).argmax()
            half = max(1, len(members) // size // 2) * size
            members = members[np.argpartition(places[members, widest], half)]
            pending += members[half:], members[:half]
        return leaves

    def _narrowed(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            narrow = rows.take(self._columns, axis=1).astype(np.float32).clip(-1e15, 1e15)
        return unit_rows(narrow) if self._is_cosine else narrow
