"""What the examples share: their data, and how they draw.

    python examples/1_nearest_neighbours.py [DATA] [-o FOLDER]

In a notebook, give the path to `load` instead. This file alone uses firstsight's private readers.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from firstsight import FirstsightError
from firstsight.data.arrays.digits import digits
from firstsight.data.arrays.in_memory import from_arrays
from firstsight.data.dataset import Layout, are_vectors
from firstsight.data.reading import Sources, read_sources
from firstsight.features.choose import choose_extractor
from firstsight.labelled import open_dataset

IN_NOTEBOOK = "ipykernel" in sys.modules
parser = argparse.ArgumentParser()
parser.add_argument(
    "data", nargs="?", metavar="DATA", help="images, as firstsight train takes them"
)
parser.add_argument("-o", "--output", type=Path, default=Path("figures"), metavar="FOLDER")
parser.add_argument("--seeds", type=int, default=5, help="runs of each network in example 10")
arguments = parser.parse_args([] if IN_NOTEBOOK else None)

plt.rcParams |= {
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a class may be named $5
}


@dataclass
class Split:
    originals: list  # for extractors that want more than the small copies
    images: np.ndarray  # (N, height, width, channels), in bytes
    y: np.ndarray

    @property
    def X(self):
        return self.images.reshape(len(self.y), -1).astype(float)


def load(path=None, most=5000):
    """Training, validation and test splits, and the names of the classes.

    They are a random 60%, 20% and 20% of the data, with at most `most` images to train on.
    """
    path = path or arguments.data
    try:
        data = read_sources(Sources(path), Layout()) if path else from_arrays(*digits())
        if are_vectors(data.items):
            raise FirstsightError("The examples draw images, and DATA holds vectors.")
        random = np.random.default_rng(0)
        data = data.take(random.permutation(len(data)) < most / 0.6)
        pixels = choose_extractor("pixels", None, data.items)
        opened = open_dataset(data)
        found, labels = opened.images, opened.labels
    except FirstsightError as error:
        parser.exit(2, f"error: {error}\n")
    classes, y = np.unique(labels.values, return_inverse=True)
    images, items = found.features(pixels).reshape(-1, *pixels.pixel_shape), found.items
    parts = np.split(random.permutation(len(y)), [len(y) * 3 // 5, len(y) * 4 // 5])
    splits = [Split([items[row] for row in rows], images[rows], y[rows]) for rows in parts]
    return *splits, [str(name) for name in classes]


def centred(*splits):
    """Pixels from 0 to 1, less the first split's mean image."""
    mean = splits[0].X.mean(axis=0)
    return [(split.X - mean) / 255 for split in splits]


def hard_cases(seed=0):
    """The lecture's three sets of points that no hyperplane separates, each with its labels."""
    points = np.random.default_rng(seed).uniform(-1, 1, (1200, 2))
    modes = np.array([[-0.55, 0.5], [0.6, 0.3], [-0.1, -0.6]])
    return {
        "Opposite quadrants": (points, points.prod(axis=1) > 0),
        "A ring": (points, abs(np.linalg.norm(points, axis=1) - 0.7) < 0.2),
        "Three modes": (points, np.linalg.norm(points[:, None] - modes, axis=2).min(axis=1) < 0.35),
    }


def show_regions(axes, model, points, labels, title):
    """Points in the plane, over the class that the model gives to each place."""
    grid = np.meshgrid(*np.linspace(points.min(axis=0), points.max(axis=0), 300).T)
    regions = model.predict(np.stack(grid, axis=-1).reshape(-1, 2)).reshape(300, 300)
    colours = {"cmap": "tab10", "vmin": 0, "vmax": 9}
    extent = grid[0].min(), grid[0].max(), grid[1].min(), grid[1].max()
    axes.imshow(regions, alpha=0.2, extent=extent, origin="lower", aspect="auto", **colours)
    axes.scatter(*points.T, c=labels, s=6, **colours)
    axes.set(title=title, xticks=[], yticks=[])


def show(axes, image, title="", frame=None):
    axes.imshow(np.squeeze(image).clip(0, 255).astype(np.uint8), cmap="gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=8)
    for spine in axes.spines.values():
        spine.set(visible=bool(frame), color=frame or "none", linewidth=2.5)


def show_weights(axes, weights, shape, title=""):
    """Zero is mid-grey."""
    reach = np.quantile(np.abs(weights), 0.995) or 1
    show(axes, 127.5 + 127.5 * weights.reshape(shape) / reach, title)


def save(figure, name):
    arguments.output.mkdir(parents=True, exist_ok=True)
    figure.savefig(path := arguments.output / f"{name}.png", dpi=100)
    print(f"Saved {path}")
