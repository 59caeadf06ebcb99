"""A heat map, drawn over its picture."""

import numpy as np
from PIL import Image

_SMALLEST_SIDE, _LARGEST_SIDE = 256, 1024
_HEAT = np.array([[120, 20, 110], [230, 70, 30], [255, 235, 90]])  # from warm to hot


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
