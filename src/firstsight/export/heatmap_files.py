"""Heat maps as PNG files, each named after its photo. Nothing is overwritten."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from firstsight.data.decoding.decode import decode
from firstsight.export.sorting import FreeNames
from firstsight.model.heatmaps import overlaid
from firstsight.model.model import Model
from firstsight.model.predictions import Prediction
from firstsight.utils.arrays import batched
from firstsight.utils.files import check_writable
from firstsight.utils.parallel import parallel_map

_SHORTEST_SIDE = 512


def with_heatmaps(
    answers: Iterable[Prediction], model: Model, folder: Path
) -> Iterator[Prediction]:
    """The same answers, each with `heatmap`, the file that was written for it."""
    check_writable(folder)
    model.extractor.prepare()
    names = FreeNames()

    def draw(answer: Prediction) -> bytes | None:
        if "error" in answer:
            return None
        photo, buffer = Path(answer["path"]), io.BytesIO()
        overlaid(decode(photo, _SHORTEST_SIDE), model.heatmap(photo)).save(buffer, "png")
        return buffer.getvalue()

    for batch in batched(answers, 16):
        for answer, content in zip(batch, parallel_map(draw, batch), strict=True):
            wanted = folder / f"{Path(answer['path']).stem}.png"
            yield answer | {"heatmap": str(names.write(wanted, content))} if content else answer
