"""Heat maps as PNG files, each named after its photo. Nothing is overwritten."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from firstsight.data.decoding.decode import decode
from firstsight.data.decoding.reading import TO_LOOK_AT
from firstsight.data.samples import Sample
from firstsight.errors import UnreadableImage
from firstsight.export.sorting import FreeNames
from firstsight.features.cache import Cache
from firstsight.model.heatmaps import heat_picture
from firstsight.model.model import Model
from firstsight.model.predictions import Answered
from firstsight.utils.files import check_writable

_SIDE, _CONTEXT = 256, 5  # a patch is shown among so many, across


def with_heatmaps(
    answers: Iterable[Answered],
    model: Model,
    folder: Path,
    output: int | None,
    training_files: dict[str, Path],
) -> Iterator[Answered]:
    """The same answers, each with `heatmap`, the file that was written for it.

    A detector's worst patch is drawn beside its nearest good one, if the answer names them.
    """
    check_writable(folder)
    names = FreeNames()

    def written(picture: Image.Image, name: str) -> str:
        picture.save(buffer := io.BytesIO(), "png")
        return str(names.write(folder / name, buffer.getvalue()))

    with Cache() as cache:
        for answered in answers:
            row, sample, stem = answered.row, answered.sample, Path(answered.row["path"]).stem
            if sample is None:
                yield answered
                continue
            try:
                picture = heat_picture(model, sample, None, output, cache)
            except UnreadableImage as error:
                yield Answered({"path": row["path"], "error": str(error)})
                continue
            row["heatmap"] = written(picture, f"{stem}.png")
            if "worst_patch" in row and training_files:
                with suppress(UnreadableImage):  # the good image may be gone
                    (near,) = row["nearest"]
                    own = _patch(sample, row["worst_patch"])
                    good = _patch(training_files[near["path"]], near["patch"])
                    pair = Image.fromarray(np.hstack([own, good]))
                    row["patches"] = written(pair, f"{stem} patch.png")
            yield answered


def _patch(sample: Sample, box: list[float]) -> np.ndarray:
    picture = decode(sample, None, TO_LOOK_AT)
    first, last = np.reshape(box, (2, 2)) * picture.size
    margin = (_CONTEXT - 1) / 2 * (last - first)
    left, top, right, bottom = np.append(first - margin, last + margin).round().tolist()
    shown = picture.crop((left, top, right, bottom)).resize(
        (_SIDE, _SIDE), Image.Resampling.BICUBIC
    )
    ends = [_SIDE * (1 + sign / _CONTEXT) / 2 for sign in (-1, -1, 1, 1)]
    ImageDraw.Draw(shown).rectangle(ends, outline=(255, 200, 0))
    return np.pad(np.asarray(shown), [(0, 0), (2, 2), (0, 0)], constant_values=255)
