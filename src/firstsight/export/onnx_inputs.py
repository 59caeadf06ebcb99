"""From pictures to the inputs of an exported graph, by the rules that its metadata states."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from firstsight.features.classic import Pixels
from firstsight.features.extractor import Extractor
from firstsight.features.transformer.backbone import Backbone
from firstsight.model.detection.patches import window_pictures


def input_name(number: int) -> str:
    return f"image_{number + 1}" if number else "image"


def inputs_for(
    parts: Sequence[Extractor], pictures: Sequence[Image.Image], is_detector: bool
) -> Iterator[dict[str, np.ndarray]]:
    """One set of inputs, or for a detector one for each window."""
    if is_detector:
        assert isinstance(parts[0], Backbone)
        for _, window in window_pictures(parts[0], pictures[0]):
            yield {"image": np.asarray(window)[None]}
    else:
        pairs = enumerate(zip(parts, pictures, strict=True))
        yield {input_name(n): _resized(part, picture)[None] for n, (part, picture) in pairs}


def _resized(part: Extractor, picture: Image.Image) -> np.ndarray:
    if isinstance(part, Pixels):
        return part(picture).reshape(part.pixel_shape)
    assert isinstance(part, Backbone)
    return np.asarray(part.fitted(picture))
