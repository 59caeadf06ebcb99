"""Where in a picture the evidence lies, found by painting out one region at a time.

A transformer's late tokens each carry the whole picture, so a token's share of a score says little
of its own pixels. Here the picture is cut into regions of like patches, and a region's heat is how
far the score falls without it, for its area. The features without each region depend on no head,
and are cached.
"""

import numpy as np
from PIL import Image

from firstsight.data.files.hashes import content_hash
from firstsight.data.samples import Sample
from firstsight.features.cache import Cache
from firstsight.features.extractor import Extractor
from firstsight.features.stream import cache_prefix
from firstsight.features.transformer.backbone import Backbone
from firstsight.images.miniature import blurred, gaussian_rows
from firstsight.utils.arrays import unit_rows
from firstsight.utils.parallel import parallel_map

_REGIONS, _GRID = 12, 16
_TWELFTHS = (3, 6, 9)
_NEARNESS = 1.0  # how much a patch's place counts, against how it looks
_SMOOTHING = 0.7  # patches, so that a region is hottest in its middle
_SIDE = 32  # of the blurred picture that paints a region out


def occlusion_map(
    source: Sample, extractor: Extractor, direction: np.ndarray, cache: Cache
) -> np.ndarray:
    """`direction` is that of the score, among the features."""
    key = f"regions-1 {cache_prefix(extractor)} {content_hash(source)}"
    if not (cells := cache.get(f"{key} cells")) or not (drops := cache.get(f"{key} drops")):
        pictures = [part.picture(source) for part in extractor.parts]
        found = _regions(extractor.parts[0], pictures[0])

        def without(region: int) -> np.ndarray:
            painted = (_painted_out(picture, found == region) for picture in pictures)
            return np.concatenate([p(one) for p, one in zip(extractor.parts, painted, strict=True)])

        whole, *others = parallel_map(without, range(-1, found.max() + 1))
        cells = np.append(found.shape[1], found).astype(np.int16).tobytes()
        drops = (whole - np.array(others, np.float32)).astype(np.float32).tobytes()
        cache.put(f"{key} cells", cells)
        cache.put(f"{key} drops", drops)
    columns, *numbers = np.frombuffer(cells, np.int16)
    regions = np.reshape(numbers, (-1, columns))
    falls = np.frombuffer(drops, np.float32).reshape(-1, len(direction)) @ direction
    down, across = (gaussian_rows(n, n, _SMOOTHING) for n in regions.shape)
    return down @ (falls / np.bincount(regions.ravel()))[regions] @ across.T


def _regions(extractor: Extractor, picture: Image.Image) -> np.ndarray:
    """For each patch. k-means starts from the farthest points, so a speck gets its own."""
    if isinstance(extractor, Backbone) and extractor.has_tokens:
        picture = extractor.fitted(picture)
        columns, rows = (side // extractor.patch for side in picture.size)
        layers = extractor.tokens(picture, _TWELFTHS)[:, -rows * columns :]
    else:
        rows = columns = _GRID
        colours = np.asarray(picture.resize((_GRID, _GRID), Image.Resampling.BOX), np.float32)
        layers = np.column_stack([colours.reshape(-1, 3), np.full(_GRID**2, 128)])[None]
    looks = unit_rows(layers)
    looks -= looks.mean(axis=1, keepdims=True)
    looks /= np.sqrt(np.square(looks).sum(axis=2).mean(axis=1))[:, None, None] + 1e-9
    places = np.indices((rows, columns)).reshape(2, -1).T / np.sqrt(rows * columns / 6)
    points = np.hstack([*looks / np.sqrt(len(looks)), _NEARNESS * places])

    def distances(centres: np.ndarray) -> np.ndarray:
        return np.square(centres).sum(axis=1) - 2 * points @ centres.T + lengths[:, None]

    lengths = np.square(points).sum(axis=1)
    centres = points.mean(axis=0, keepdims=True)
    while len(centres) < _REGIONS:
        centres = np.vstack([centres, points[distances(centres).min(axis=1).argmax()]])
    for _ in range(4):
        regions = np.unique(distances(centres).argmin(axis=1), return_inverse=True)[1]
        centres = np.stack([points[regions == n].mean(axis=0) for n in range(regions.max() + 1)])
    return regions.reshape(rows, columns)


def _painted_out(picture: Image.Image, is_hidden: np.ndarray) -> Image.Image:
    """With the colours that surround it."""
    if not is_hidden.any():
        return picture
    mask = Image.fromarray(is_hidden.astype(np.uint8) * 255)
    size = (_SIDE, _SIDE)
    shown = 1 - np.asarray(mask.resize(size, Image.Resampling.BOX)) / np.float32(255)
    planes = np.asarray(picture.resize(size, Image.Resampling.BOX)).transpose(2, 0, 1) * shown
    sums, totals = (blurred(x, 2) + 1e-3 * blurred(x, 12) for x in (planes, shown[None]))
    ground = np.rint(sums / (totals + 1e-12)).clip(0, 255).astype(np.uint8).transpose(1, 2, 0)
    cover = mask.resize(picture.size, Image.Resampling.BILINEAR).point(lambda v: min(255, 2 * v))
    return Image.composite(Image.fromarray(ground).resize(picture.size), picture, cover)
