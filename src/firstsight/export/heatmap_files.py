"""Heat maps as PNG files, each named after its photo. Nothing is overwritten."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from firstsight.data.decoding.decode import decode
from firstsight.data.decoding.reading import TO_LOOK_AT
from firstsight.errors import UnreadableImage
from firstsight.export.sorting import FreeNames
from firstsight.features.cache import Cache
from firstsight.model.heatmaps import heat_picture
from firstsight.model.model import Model
from firstsight.targets.target import Prediction
from firstsight.utils.files import check_writable

_SIDE, _CONTEXT = 256, 5  # a patch is shown among so many, across


def with_heatmaps(
    answers: Iterable[Prediction],
    model: Model,
    folder: Path,
    output: int | None,
    training_files: dict[str, Path],
) -> Iterator[Prediction]:
    """The same answers, each with `heatmap`, the file that was written for it.

    A detector's worst patch is drawn beside its nearest good one, if the answer names them.
    """
    check_writable(folder)
    names = FreeNames()

    def written(picture: Image.Image, name: str) -> str:
        picture.save(buffer := io.BytesIO(), "png")
        return str(names.write(folder / name, buffer.getvalue()))

    with Cache() as cache:
        for answer in answers:
            photo = Path(answer["path"])
            try:
                if "error" not in answer:
                    answer["heatmap"] = written(
                        heat_picture(model, photo, None, output, cache), f"{photo.stem}.png"
                    )
            except UnreadableImage as error:
                answer = {"path": answer["path"], "error": str(error)}
            if "worst_patch" in answer and training_files:
                with suppress(UnreadableImage):  # the good image may be gone
                    (near,) = answer["nearest"]
                    pair = (
                        _patch(photo, answer["worst_patch"]),
                        _patch(training_files[near["path"]], near["patch"]),
                    )
                    answer["patches"] = written(
                        Image.fromarray(np.hstack(pair)), f"{photo.stem} patch.png"
                    )
            yield answer


def _patch(path: Path, box: list[float]) -> np.ndarray:
    picture = decode(path, None, TO_LOOK_AT)
    first, last = np.reshape(box, (2, 2)) * picture.size
    margin = (_CONTEXT - 1) / 2 * (last - first)
    left, top, right, bottom = np.append(first - margin, last + margin).round().tolist()
    shown = picture.crop((left, top, right, bottom)).resize(
        (_SIDE, _SIDE), Image.Resampling.BICUBIC
    )
    ends = [_SIDE * (1 + sign / _CONTEXT) / 2 for sign in (-1, -1, 1, 1)]
    ImageDraw.Draw(shown).rectangle(ends, outline=(255, 200, 0))
    return np.pad(np.asarray(shown), [(0, 0), (2, 2), (0, 0)], constant_values=255)
