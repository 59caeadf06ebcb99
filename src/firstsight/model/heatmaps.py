"""A heat map, drawn over its picture."""

import numpy as np
from PIL import Image

from firstsight.data.decoding.decode import decode
from firstsight.data.decoding.reading import TO_LOOK_AT
from firstsight.data.samples import Sample
from firstsight.features.cache import Cache
from firstsight.model.model import Model

_SMALLEST_SIDE, _LARGEST_SIDE = 256, 1024
_HEAT = np.array([[120, 20, 110], [230, 70, 30], [255, 235, 90]])  # from warm to hot


def overlaid(
    image: Image.Image,
    grid: np.ndarray,
    side: int | None = None,
    heat_range: tuple[float, float] | None = None,
) -> Image.Image:
    """The picture in grey, with colour over the `heat_range`, or else above the grid's median."""
    scale = (side or np.clip(max(image.size), _SMALLEST_SIDE, _LARGEST_SIDE)) / max(image.size)
    width, height = (max(1, round(length * scale)) for length in image.size)
    grey = np.asarray(image.convert("L").resize((width, height)))[..., None]
    lowest, highest = heat_range or (max(0, np.median(grid)), 0)
    levels = (grid - lowest) / max(max(highest, grid.max()) - lowest, 1e-30)
    levels = Image.fromarray(levels.clip(0, 1).astype(np.float32))
    heat = np.asarray(levels.resize((width, height), Image.Resampling.BICUBIC))
    colours = np.stack([np.interp(heat, [0, 0.55, 1], channel) for channel in _HEAT.T], axis=2)
    cover = 0.75 * heat.clip(0, 1)[..., None] ** 0.6
    return Image.fromarray((grey * (1 - cover) + colours * cover).astype(np.uint8))


def heat_picture(
    model: Model,
    source: Sample,
    side: int | None = None,
    output: int | None = None,
    cache: Cache | None = None,
) -> Image.Image:
    picture = decode(source, side or _LARGEST_SIDE // 2, TO_LOOK_AT)
    grid = model.heatmap(source, output, cache or Cache(enabled=False))
    return overlaid(picture, grid, side, model.heat_range)
