"""Where in a picture the evidence for the model's answer lies."""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from firstsight.data.dataset import ImageSource
from firstsight.data.decode import decode
from firstsight.model.heads import LinearHead
from firstsight.utils.arrays import unit_rows

if TYPE_CHECKING:
    from firstsight.model.model import Model

_RIVALS = 50  # neighbours among which a k-NN model's rival class is sought
_SMALLEST_SIDE, _LARGEST_SIDE = 256, 1024
_HEAT = np.array([[120, 20, 110], [230, 70, 30], [255, 235, 90]])  # from warm to hot


def heatmap(model: "Model", source: ImageSource, x: np.ndarray | None = None) -> np.ndarray:
    """A grid over the whole picture. Positive cells speak for the answer, and negative against.

    `x` is the picture's features, if they are at hand.
    """
    image = decode(source, model.extractor.decode_side)
    x = model.extractor(image) if x is None else x
    direction = model.transform.pulled_back(_direction(model, x[None]))
    mean = np.zeros(len(x)) if model.transform.mean is None else model.transform.mean
    return model.extractor.evidence(image, direction, mean)


def _direction(model: "Model", x: np.ndarray) -> np.ndarray:
    """In the transformed space: the answer's template less its rivals', each by its probability.

    A linear model's templates are its rows of weights. A k-NN model has none, so they are the means
    of each class's rows among the picture's neighbours.
    """
    probabilities = model.probabilities(x)[0] + 1e-300
    answer, head = probabilities.argmax(), model.head
    if isinstance(head, LinearHead):
        templates = model.calibration.inverse_temperature * head.coef
    else:
        near = model.nearest(x, max(head.k, _RIVALS)).rows[0]
        rows, templates = (
            head.rows[near].astype(float),
            np.zeros((head.class_count, head.rows.shape[1])),
        )
        for label in np.unique(head.labels[near]):
            templates[label] = rows[head.labels[near] == label][: head.k].mean(axis=0)
        templates = unit_rows(templates)
    rivals = np.where(np.arange(len(probabilities)) == answer, 0, probabilities)
    return templates[answer] - rivals @ templates / rivals.sum()


def overlaid(image: Image.Image, grid: np.ndarray, side: int | None = None) -> Image.Image:
    """The picture in grey, with colour where the evidence for the answer is above its median."""
    scale = (side or np.clip(max(image.size), _SMALLEST_SIDE, _LARGEST_SIDE)) / max(image.size)
    width, height = (max(1, round(length * scale)) for length in image.size)
    grey = np.asarray(image.convert("L").resize((width, height)))[..., None]
    lowest = max(0, np.median(grid))
    levels = ((grid - lowest) / max(grid.max() - lowest, 1e-30)).clip(0, 1).astype(np.float32)
    heat = np.asarray(Image.fromarray(levels).resize((width, height), Image.Resampling.BICUBIC))
    colours = np.stack([np.interp(heat, [0, 0.55, 1], channel) for channel in _HEAT.T], axis=2)
    cover = 0.75 * heat.clip(0, 1)[..., None] ** 0.8
    return Image.fromarray((grey * (1 - cover) + colours * cover).astype(np.uint8))
