"""Which flipped images to learn from. A scan may be either way up, and a b is not a d."""

import numpy as np
from PIL import Image

from firstsight.images.image_set import ImageSet
from firstsight.selection.candidates.trials import Judgement
from firstsight.selection.fit import Fit
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.parallel import parallel_map

Flip = tuple[int, ...]  # the axes of a picture's array that are reversed
UPSIDE_DOWN, MIRROR = 0, 1
_IMAGES_TRIED = 100
_NEARLY_BLIND = 0.85
_HARMFUL_RATIO, _HARMLESS_RISE = 1.5, 0.05  # of the loss, which upside-down clothes treble


def harmless_axes(frozen: Fit, judged: Judgement, weakness: float, images: ImageSet) -> Flip:
    """Those along which held-out images can be flipped, and the frozen model still knows them."""
    if weakness > _NEARLY_BLIND:  # it would not notice a flip that changes the label
        return ()
    task, rows = frozen.task, judged.answers.rows
    rows = rows[fixed_sample(len(rows), _IMAGES_TRIED)]

    def flipped(row: int) -> list[np.ndarray]:
        pictures = [(part, np.asarray(images.picture(row, part))) for part in task.extractor.parts]
        return [
            np.concatenate([part(Image.fromarray(np.flip(one, axis))) for part, one in pictures])
            for axis in (UPSIDE_DOWN, MIRROR)
        ]

    def loss(X: np.ndarray) -> float:
        outputs = judged.calibration(frozen.head.scores(frozen.transform(X)))
        return task.target.objective.loss(outputs, task.truth[rows])[0]

    task.extractor.prepare()
    upright = loss(task.X[rows])
    half_way_to_blind = upright + (1 / max(weakness, 1e-3) - 1) * judged.log_loss / 2
    limit = min(_HARMFUL_RATIO * upright + _HARMLESS_RISE, half_way_to_blind)
    by_axis = np.stack(list(parallel_map(flipped, rows)), axis=1)
    return tuple(axis for axis, X in enumerate(by_axis) if loss(X) <= limit)


def random_flip(axes: Flip, random: np.random.Generator) -> Flip:
    return tuple(axis for axis in axes if random.random() < 0.5)
