"""Where in a picture the evidence for the model's answer lies."""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from firstsight.data.dataset import ImageSource
from firstsight.data.decoding.decode import decode
from firstsight.model.heads import LinearHead
from firstsight.neighbors.exact import ExactIndex
from firstsight.utils.arrays import fixed_sample

if TYPE_CHECKING:
    from firstsight.model.model import Model

_OTHER_ROWS = 1000
_SMALLEST_SIDE, _LARGEST_SIDE = 256, 1024
_HEAT = np.array([[120, 20, 110], [230, 70, 30], [255, 235, 90]])  # from warm to hot


def heatmap(
    model: "Model", source: ImageSource, x: np.ndarray | None = None, place: int | None = None
) -> np.ndarray:
    """A grid over the whole picture. Positive cells speak for a class, and negative ones against.

    `x` is its features, if they are at hand. The class is the answer, or the one at `place`.
    """
    image = decode(source, model.extractor.decode_side)
    x = model.extractor(image) if x is None else x
    place = int(model.probabilities(x[None]).argmax()) if place is None else place
    direction = model.transform.pulled_back(_template(model, x, place))
    mean = np.zeros(len(x)) if model.transform.mean is None else model.transform.mean
    return model.extractor.evidence(image, direction, mean)


def _template(model: "Model", x: np.ndarray, place: int) -> np.ndarray:
    """What sets the class apart from the others, in the transformed space.

    For a linear model, that is its row of weights less the other classes', each by its size. k-NN
    has no weights: the class's k rows that are nearest to the picture, less the other rows' mean.
    """
    head, labels = model.head, model.training_index.labels
    if isinstance(head, LinearHead):
        sizes = np.bincount(labels[labels != place], minlength=len(head.coef))
        return model.calibration.inverse_temperature * (
            head.coef[place] - sizes @ head.coef / sizes.sum()
        )
    own, others = (np.flatnonzero(is_in) for is_in in (labels == place, labels != place))
    nearest = ExactIndex(head.rows[own], head.metric).search(
        model.transform(x[None]), min(head.k, len(own))
    )
    rest = head.rows[others[fixed_sample(len(others), _OTHER_ROWS)]]
    return head.rows[own[nearest.rows[0]]].mean(axis=0) - rest.mean(axis=0)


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
