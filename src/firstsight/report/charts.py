"""The report's plots, as data URIs. Class names stay out of them, and in the page's own text."""

import io
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from firstsight.report.formatting import Record, kind_of
from firstsight.report.pictures import data_uri
from firstsight.utils.statistics import reliability

# These can be read on white and on the dark theme alike.
INK, ACCENT, WRONG = "#7a8497", "#3d84d6", "#e0642a"
_CURVE_COLOURS = (ACCENT, "#c08a2b", "#3a9d6c")
_STYLE: Any = {
    "font.size": 9.5, "text.color": INK, "axes.labelcolor": INK, "axes.edgecolor": INK,
    "xtick.color": INK, "ytick.color": INK, "axes.spines.top": False, "axes.spines.right": False,
    "axes.grid": True, "grid.color": INK, "grid.alpha": 0.18, "legend.frameon": False,
    "legend.fontsize": 8.5, "svg.hashsalt": "firstsight",
}  # fmt: skip


def validation_curves(record: Record) -> dict[str, str]:
    """For each classifier, accuracy over k or reg, with a band from the worst fold to the best."""
    accuracies = [a for trial in record["trials"] for a in trial["fold_accuracies"]]
    low, high = np.quantile(accuracies, 0.05), max(accuracies)
    margin = max(0.005, 0.08 * (high - low))
    charts = {}
    for classifier in ("knn", "svm", "softmax"):
        if trials := [trial for trial in record["trials"] if kind_of(trial) == classifier]:
            with rc_context(_STYLE):
                figure = Figure(figsize=(3.4, 2.6), layout="constrained")
                _draw_curves(axes := figure.subplots(), trials, record["best"])
                top = max(trial["accuracy"] for trial in trials)
                axes.set_ylim(min(low, top) - margin, high + margin)
                axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
                axes.yaxis.set_major_formatter(PercentFormatter(1, 1 if high - low < 0.04 else 0))
                charts[classifier] = _uri(figure, "svg")
    return charts


def learning_plot(points: list[Record]) -> str:
    images, accuracies = ([point[key] for point in points] for key in ("images", "accuracy"))
    low, high = np.transpose([point["interval"] for point in points])
    with rc_context(_STYLE):
        figure = Figure(figsize=(4.6, 2.8), layout="constrained")
        axes = figure.subplots()
        axes.fill_between(np.log(images), low, high, color=ACCENT, alpha=0.15, lw=0)
        axes.plot(np.log(images), accuracies, "o-", color=ACCENT, ms=4)
        axes.set_xticks(np.log(images), [f"{count:,}" for count in images], fontsize=8.5)
        axes.set_xlabel("training images")
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        return _uri(figure, "svg")


def calibration_plot(confidence: np.ndarray, right: np.ndarray) -> str:
    sizes, stated, actual = reliability(confidence, right)
    with rc_context(_STYLE):
        figure = Figure(figsize=(4.2, 3.9), layout="constrained")
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], color="#9aa2b1", linestyle="--", linewidth=1)
        areas = 12 + 380 * sizes / sizes.sum()
        axes.scatter(stated, actual, areas, ACCENT, alpha=0.8, zorder=3, clip_on=False)
        axes.set(xlim=(0, 1.03), ylim=(0, 1.03), xlabel="confidence", ylabel="share right")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        return _uri(figure, "svg")


def class_colours(count: int) -> list[str]:
    if count <= 20:
        return [to_hex(colormaps["tab20"](2 * i % 20 + i // 10)) for i in range(count)]
    return [to_hex(colormaps["turbo"](i * 0.618 % 1)) for i in range(count)]


def data_map(rows: np.ndarray, colours: list[str], right: np.ndarray) -> str | None:
    """t-SNE, with a ring around each mistake."""
    rows = rows - rows.mean(axis=0)
    if min(rows.shape) < 2 or len(rows) < 5 or not rows.any():
        return None
    points = PCA(min(30, *rows.shape), random_state=0).fit_transform(rows / np.abs(rows).max())
    if len(rows) >= 30 and points.shape[1] > 2:
        perplexity = min(25, len(rows) / 5)
        points = TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=0).fit_transform(
            points
        )
    figure = Figure(figsize=(4.2, 3.9), layout="constrained")
    axes = figure.subplots()
    axes.scatter(points[:, 0], points[:, 1], 14, colours, linewidths=0, alpha=0.85)
    axes.scatter(points[~right, 0], points[~right, 1], 26, "none", edgecolors=INK, linewidths=0.5)
    axes.set_axis_off()
    return _uri(figure, "png")


def _draw_curves(axes: Any, trials: list[Record], chosen: Record) -> None:
    knob = "k" if "k" in trials[0] else "reg"
    others = "metric", "vote", "l1_ratio", "scale", "reduce"
    varying = [name for name in others if len({trial.get(name) for trial in trials}) > 1]
    curves = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial[knob]):
        curves[", ".join(str(trial[name]) for name in varying)].append(trial)
    ranked = sorted(curves.items(), key=lambda curve: -max(t["accuracy"] for t in curve[1]))
    values = sorted({trial[knob] for trial in trials})
    for (label, curve), colour in zip(ranked, _CURVE_COLOURS, strict=False):
        x = [values.index(trial[knob]) for trial in curve]
        folds = np.array([trial["fold_accuracies"] for trial in curve])
        axes.fill_between(x, folds.min(axis=1), folds.max(axis=1), color=colour, alpha=0.12, lw=0)
        axes.plot(x, [t["accuracy"] for t in curve], "o-", color=colour, ms=3.5, label=label)
    if kind_of(chosen) == trials[0]["classifier"]:
        place = values.index(chosen[knob]), chosen["accuracy"]
        axes.scatter(*place, 130, "none", edgecolors=WRONG, linewidths=1.5, zorder=4)
    step = -(-len(values) // (10 if knob == "k" else 4))
    axes.set_xticks(range(0, len(values), step), [f"{value:g}" for value in values[::step]])
    axes.set_xlabel(knob)
    if varying:
        axes.legend()


def _uri(figure: Figure, kind: str) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=200, transparent=True)
    return data_uri(buffer.getvalue(), "svg+xml" if kind == "svg" else kind)
