"""What is asked of a model for each image, and what it finds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from firstsight.data.samples import Sample
from firstsight.errors import FirstsightError


@dataclass(frozen=True)
class PredictOptions:
    top: int = 3
    unknown: bool = False
    min_confidence: float = 0.0
    explain: bool = False

    def __post_init__(self) -> None:
        if self.top < 1 or not 0 <= self.min_confidence <= 1:
            raise FirstsightError("--top must be at least 1, and --min-confidence from 0 to 1.")

    @property
    def may_decline(self) -> bool:
        return self.unknown or self.min_confidence > 0


@dataclass(frozen=True)
class Response:
    """What a model finds in one image, before any decision."""

    outputs: np.ndarray
    is_unfamiliar: bool = False
    explanation: dict[str, Any] = field(default_factory=dict)  # the fields that --explain adds
    hash: str | None = None  # of the image
    frames: dict[float, np.ndarray] = field(default_factory=dict)  # a clip's outputs, by time
    leading_frame: Sample | None = None  # the one that its answer rests on most


@dataclass(frozen=True)
class Answered:
    """A row of `predict`, and the very picture that it is for. Its file may have changed since."""

    row: dict[str, Any]
    sample: Sample | None = None
    hash: str | list[str] | None = None  # a subject has one for each image
