"""The plots of a model that predicts numbers. A dot outside its interval has another colour."""

from collections.abc import Sequence

import numpy as np

from firstsight.report.charts import ACCENT, INK, WRONG, Plot, padded, short_numbers

_SIZE = 420, 370


def predicted_against_true(
    truth: np.ndarray, values: np.ndarray, low: np.ndarray, high: np.ndarray
) -> str:
    ends = padded([*truth, *values])
    plot = Plot(_SIZE, ends, ends)
    plot.axes(short_numbers(ends), short_numbers(ends), "true value (across), and predicted (up)")
    plot.line(ends, ends, INK, width=1)
    plot.dots(truth, values, _colours(truth, low, high), _radius(truth))
    return plot.uri()


def errors_by_value(
    truth: np.ndarray, values: np.ndarray, low: np.ndarray, high: np.ndarray
) -> str:
    across, up = padded(values), padded([*(truth - values), *(low - values), *(high - values)])
    plot, order = Plot(_SIZE, across, up), np.argsort(values)
    name = "predicted value (across), and true less predicted (up)"
    plot.axes(short_numbers(across), short_numbers(up), name)
    plot.band(values[order], (low - values)[order], (high - values)[order], ACCENT)
    plot.line(across, [0, 0], INK, width=1)
    plot.dots(values, truth - values, _colours(truth, low, high), _radius(truth))
    return plot.uri()


def _colours(truth: np.ndarray, low: np.ndarray, high: np.ndarray) -> Sequence[str]:
    return np.where((low <= truth) & (truth <= high), ACCENT, WRONG).tolist()


def _radius(truth: np.ndarray) -> float:
    return 2.8 if len(truth) < 300 else 1.8
