"""A photo's look-alikes in a folder. It needs no model and no labels."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from firstsight.commands.embedding import extractor_for
from firstsight.data.arrays.in_memory import as_images
from firstsight.data.decoding.decode import decode
from firstsight.data.decoding.reading import TO_LOOK_AT
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.features.stream import extract_each, features_of, stack_features
from firstsight.neighbors.exact import ExactIndex
from firstsight.utils.progress import tracked
from firstsight.utils.scratch import taken

_TILE, _CAPTION, _COLUMNS = 220, 18, 5


def similar(
    photo: Path, folder: Path, count: int, features: str | None, size: int | None
) -> list[dict[str, Any]]:
    """Each has a `path` and the cosine `similarity` of its features, the most alike first."""
    if not folder.is_dir():
        raise FirstsightError(f"{folder} is not a folder.")
    everything: Any = as_images(folder)
    paths = [path for path in everything if path.resolve() != photo.resolve()]
    extractor = extractor_for(everything, features, size, "cpu")
    with Cache() as cache:
        query = features_of([photo], extractor, cache)
        results = tracked(extract_each(paths, extractor, cache), "Computing features", len(paths))
        X, hashes, _ = stack_features(results, len(paths), lambda *_: None)
    if not len(rows := np.flatnonzero(hashes != "")):
        raise FirstsightError(f"There is no other image in {folder} that can be read.")
    found = ExactIndex(taken(X, rows), "cosine").search(query, min(count, len(rows)))
    pairs = zip(rows[found.rows[0]], found.distances[0].tolist(), strict=True)
    return [{"path": str(paths[row]), "similarity": 1 - distance} for row, distance in pairs]


def contact_sheet(photo: Path, found: list[dict[str, Any]], suffix: str) -> bytes:
    """The photo itself comes first, in a frame."""
    tiles = [(photo, photo.name)]
    tiles += [(path := Path(one["path"]), f"{one['similarity']:.2f}  {path.name}") for one in found]
    columns = min(_COLUMNS, len(tiles))
    step = (_TILE + 6, _TILE + _CAPTION + 6)
    sheet = Image.new(
        "RGB", (columns * step[0] + 6, -(-len(tiles) // columns) * step[1] + 6), "white"
    )
    draw = ImageDraw.Draw(sheet)
    for number, (path, caption) in enumerate(tiles):
        left, top = 6 + number % columns * step[0], 6 + number // columns * step[1]
        sheet.paste(
            ImageOps.pad(decode(path, _TILE, TO_LOOK_AT), (_TILE, _TILE), color="#eee"), (left, top)
        )
        draw.text(
            (left, top + _TILE + 2),
            caption[:32].encode(errors="replace").decode(),
            "black",
            font_size=12,
        )
    draw.rectangle((3, 3, _TILE + 8, _TILE + 8), outline="#e0642a", width=3)
    sheet.save(buffer := io.BytesIO(), Image.registered_extensions()[suffix.lower()])
    return buffer.getvalue()
