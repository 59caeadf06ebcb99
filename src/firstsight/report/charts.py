"""The report's plots, as SVG in data URIs. Class names stay out of them, and in the page's text.

They are written out directly, since matplotlib would add two seconds to every run.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from html import escape
from math import ceil
from operator import attrgetter
from typing import Any

import numpy as np

from firstsight.record import Candidate, CurvePoint
from firstsight.report.pictures import data_uri
from firstsight.utils.statistics import reliability

# These can be read on white and on the dark theme alike.
INK, ACCENT, WRONG = "#7a8497", "#3d84d6", "#e0642a"
_CURVE_COLOURS = (ACCENT, "#c08a2b", "#3a9d6c")
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 18, 10, 38  # margins


class Plot:
    """`ticks` and `levels` name places along x and y."""

    def __init__(
        self, size: tuple[int, int], x_range: Sequence[float], y_range: Sequence[float]
    ) -> None:
        self._size = size
        self._ranges = (x_range, y_range)
        self._marks = list[str]()
        self._legends = 0

    def axes(self, ticks: Mapping[Any, str], levels: Mapping[Any, str], name: str) -> None:
        (left, right), (low, high) = self._ranges
        for y, text in levels.items():
            self.line([left, right], [y, y], INK, opacity=0.25, width=0.7)
            self._text(_LEFT - 5, self._at([left], [y])[0, 1] + 4, text, "end")
        for x, text in ticks.items():
            self.line([x, x], [low, high], INK, opacity=0.25, width=0.7)
            self._text(self._at([x], [low])[0, 0], self._size[1] - _BOTTOM + 15, text)
        self._text((self._size[0] + _LEFT - _RIGHT) / 2, self._size[1] - 5, name)

    def line(self, x: Any, y: Any, colour: str, opacity: float = 1, width: float = 1.8) -> None:
        paint = f'fill="none" stroke="{colour}" stroke-width="{width}" opacity="{opacity}"'
        self._marks.append(f'<polyline points="{self._points(x, y)}" {paint}/>')

    def band(self, x: Any, low: Any, high: Any, colour: str, opacity: float = 0.15) -> None:
        points = self._points([*x, *x[::-1]], [*low, *high[::-1]])
        self._marks.append(f'<polygon points="{points}" fill="{colour}" opacity="{opacity}"/>')

    def dots(self, x: Any, y: Any, colours: Any, radii: Any = 2.8, is_ring: bool = False) -> None:
        columns = self._at(x, y), np.broadcast_to(colours, len(x)), np.broadcast_to(radii, len(x))
        for (across, down), colour, radius in zip(*columns, strict=True):
            paint = (
                f'fill="none" stroke="{colour}"' if is_ring else f'fill="{colour}" opacity=".85"'
            )
            self._marks.append(
                f'<circle cx="{across:.1f}" cy="{down:.1f}" r="{radius:.1f}" {paint}/>'
            )

    def legend(self, text: str, colour: str, is_at_top: bool = False) -> None:
        self._legends += 1
        down = (
            _TOP + 14 * self._legends
            if is_at_top
            else self._size[1] - _BOTTOM + 7 - 14 * self._legends
        )
        self._text(self._size[0] - _RIGHT - 4, down, text, "end", colour)

    def uri(self) -> str:
        frame = 'xmlns="http://www.w3.org/2000/svg" width="{}" height="{}"'.format(*self._size)
        font = 'font-family="system-ui, sans-serif" font-size="11.5"'
        view = 'viewBox="0 0 {} {}"'.format(*self._size)
        return data_uri(
            f"<svg {frame} {view} {font}>{''.join(self._marks)}</svg>".encode(), "svg+xml"
        )

    def _text(self, x: float, y: float, text: str, anchor: str = "middle", fill: str = INK) -> None:
        place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
        self._marks.append(f'<text {place} fill="{fill}">{escape(text)}</text>')

    def _at(self, x: Any, y: Any) -> np.ndarray:
        across = np.interp(x, self._ranges[0], [_LEFT, self._size[0] - _RIGHT])
        return np.column_stack(
            [across, np.interp(y, self._ranges[1], [self._size[1] - _BOTTOM, _TOP])]
        )

    def _points(self, x: Any, y: Any) -> str:
        return " ".join(f"{across:.1f},{down:.1f}" for across, down in self._at(x, y))


def validation_curves(trials: list[Candidate], chosen: Candidate) -> dict[str, str]:
    """For each classifier, accuracy over k or reg, with a band from the worst fold to the best."""
    accuracies = [accuracy for trial in trials for accuracy in trial.fold_accuracies]
    low, high = np.quantile(accuracies, 0.05), max(accuracies)
    margin, charts = max(0.005, 0.08 * (high - low)), {}
    for classifier in {trial.classifier for trial in trials if not trial.members}:
        own = [trial for trial in trials if trial.classifier == classifier]
        ends = min(low, max(trial.accuracy for trial in own)) - margin, high + margin
        charts[classifier] = _curves(own, chosen, ends)
    return charts


def learning_plot(points: list[CurvePoint], are_shares: bool) -> str:
    images, accuracies = [point.images for point in points], [point.accuracy for point in points]
    x = np.log(images)
    (low, high) = np.transpose([point.interval for point in points])
    plot = Plot((440, 270), padded(x), ends := padded([*low, *high]))
    levels = _percents(ends) if are_shares else short_numbers(ends)
    plot.axes(dict(zip(x, map("{:,}".format, images), strict=True)), levels, "training images")
    plot.band(x, low, high, ACCENT)
    plot.line(x, accuracies, ACCENT)
    plot.dots(x, accuracies, ACCENT)
    return plot.uri()


def calibration_plot(confidence: np.ndarray, right: np.ndarray) -> str:
    sizes, stated, actual = reliability(confidence, right)
    plot, marks = Plot((400, 370), (0, 1.03), (0, 1.03)), _percents((0, 1))
    plot.axes(marks, marks, "confidence, against the share that is right")
    plot.line([0, 1], [0, 1], INK, width=1)
    plot.dots(stated, actual, ACCENT, np.sqrt(6 + 130 * sizes / sizes.sum()))
    return plot.uri()


def score_plot(good: np.ndarray, defective: np.ndarray, threshold: float) -> str:
    """Two histograms on a scale of logarithms, each by its own share."""
    ends = padded(np.log([*good, *defective, threshold]))
    plot, edges = Plot((560, 250), ends, (0, 1.25)), np.linspace(*ends, 41)
    ticks = [
        a * 10.0**n for n in range(-6, 7) for a in ((1, 2, 3, 5) if np.ptp(ends) < 6 else (1,))
    ]
    plot.axes(
        {np.log(t): f"{t:g}" for t in ticks if ends[0] <= np.log(t) <= ends[1]}, {0: ""}, "score"
    )
    for name, scores, colour in (("good", good, ACCENT), ("defective", defective, WRONG)):
        if len(scores):
            heights = np.histogram(np.log(scores), edges)[0].repeat(2)
            plot.band(edges.repeat(2)[1:-1], 0 * heights, heights / heights.max(), colour, 0.55)
            plot.legend(name, colour, is_at_top=True)
    plot.line(np.log([threshold] * 2), [0, 1.25], INK)
    return plot.uri()


def class_colours(count: int) -> list[str]:
    """Steps of the golden angle keep neighbouring classes' colours far apart."""
    return [
        f"hsl({(212 + 137.5 * n) % 360:.0f},62%,{(48, 64, 36)[n // 6 % 3]}%)" for n in range(count)
    ]


def data_map(rows: np.ndarray, colours: list[str], right: np.ndarray) -> str | None:
    """t-SNE, with a ring around each mistake."""
    from firstsight.report.tsne import tsne  # which imports SciPy, as `predict` should not

    if min(rows.shape) < 2 or len(rows) < 5 or (rows == rows[0]).all():
        return None
    x, y = tsne(rows).T
    plot = Plot((400, 370), padded(x), padded(y))
    plot.dots(x, y, colours)
    plot.dots(x[~right], y[~right], INK, 4.4, is_ring=True)
    return plot.uri()


def _curves(trials: list[Candidate], chosen: Candidate, ends: tuple[float, float]) -> str:
    setting = "k" if trials[0].k else "reg"
    value_of = attrgetter(setting)
    others = "metric", "vote", "l1_ratio", "scale", "reduce"
    varying = [name for name in others if len({getattr(trial, name) for trial in trials}) > 1]
    curves = defaultdict(list)
    for trial in sorted(trials, key=value_of):
        curves[", ".join(str(getattr(trial, name)) for name in varying)].append(trial)
    ranked = sorted(curves.items(), key=lambda curve: -max(t.accuracy for t in curve[1]))
    values = sorted(set(map(value_of, trials)))
    plot = Plot((330, 250), padded(range(len(values))), ends)
    step = ceil(len(values) / 5)
    plot.axes({n: f"{values[n]:g}" for n in range(0, len(values), step)}, _percents(ends), setting)
    for (label, curve), colour in zip(ranked, _CURVE_COLOURS, strict=False):
        x, y = [values.index(value_of(t)) for t in curve], [t.accuracy for t in curve]
        folds = np.array([trial.fold_accuracies for trial in curve])
        plot.band(x, folds.min(axis=1), folds.max(axis=1), colour, 0.12)
        plot.line(x, y, colour)
        plot.dots(x, y, colour)
        plot.legend(label, colour)
    # A tuned model is on no curve. Earlier releases kept the frozen model's trials beside it.
    if chosen.classifier == trials[0].classifier and value_of(chosen) in values:
        plot.dots([values.index(value_of(chosen))], [chosen.accuracy], WRONG, 7, is_ring=True)
    return plot.uri()


def padded(values: Any) -> tuple[float, float]:
    margin = 0.04 * (max(values) - min(values)) or 0.01
    return min(values) - margin, max(values) + margin


def _round_numbers(low: float, high: float) -> list[float]:
    unit = 10 ** np.floor(np.log10((high - low) / 6))
    step = next(n * unit for n in (1, 2, 5, 10) if (high - low) / (n * unit) <= 6)
    return [
        float(f"{n * step:.9g}")
        for n in range(int(np.ceil(low / step)), int(np.floor(high / step + 1e-9)) + 1)
    ]


def short_numbers(ends: Sequence[float]) -> dict[float, str]:
    """Round numbers for an axis, with k for thousands and M for millions."""
    largest = max(map(abs, ends))
    unit, letter = (1e6, "M") if largest >= 2e6 else (1e3, "k") if largest >= 1e4 else (1, "")
    return {y: f"{y / unit:g}{letter if y else ''}" for y in _round_numbers(*ends)}


def _percents(ends: Sequence[float]) -> dict[float, str]:
    return {y: f"{100 * y:g}%" for y in _round_numbers(*ends) if 0 <= y <= 1}
