"""One response for a clip, from those for its frames."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from firstsight.data.clips.frames import Frame, is_clip
from firstsight.data.samples import Sample
from firstsight.errors import UnreadableImage
from firstsight.features.cache import Cache
from firstsight.images.clips import frames_of
from firstsight.model.predictions import Response
from firstsight.targets.target import Target

Responses = Iterator[Response | UnreadableImage]


def with_clips_whole(
    respond: Callable[[Iterable[Sample]], Responses],
    samples: Iterable[Sample],
    target: Target,
    cache: Cache,
) -> Responses:
    """A response for each sample, in order. `respond` meets only pictures, and may read ahead."""
    waiting: deque[list[Frame] | UnreadableImage | None] = deque()  # None for a picture

    def pictures() -> Iterator[Sample]:
        for sample in samples:
            waiting.append(frames := frames_of(sample, cache) if is_clip(sample) else None)
            if frames is None:
                yield sample
            elif not isinstance(frames, UnreadableImage):
                yield from frames

    responses = respond(pictures())
    for first in responses:
        while isinstance(frames := waiting.popleft(), UnreadableImage):
            yield frames
        if frames is None:
            yield first
        else:
            yield _of_clip(frames, [first, *(next(responses) for _ in frames[1:])], target)
    yield from (fault for fault in waiting if isinstance(fault, UnreadableImage))


def _of_clip(
    frames: list[Frame], responses: list[Response | UnreadableImage], target: Target
) -> Response | UnreadableImage:
    """It is explained by the frame that speaks most for its answer."""
    if fault := next((one for one in responses if isinstance(one, UnreadableImage)), None):
        return fault
    found = [one for one in responses if isinstance(one, Response)]
    of_frames = np.array([one.outputs for one in found])
    outputs = target.pooled_frames(of_frames, np.array([frame.is_scenery for frame in frames]))
    leading = int(of_frames[:, target.leading_output(outputs)].argmax())
    return replace(
        found[leading],
        outputs=outputs,
        is_unfamiliar=2 * sum(one.is_unfamiliar for one in found) > len(found),
        hash=frames[0].clip_hash,
        frames={frame.time: one.outputs for frame, one in zip(frames, found, strict=True)},
        leading_frame=frames[leading],
    )
