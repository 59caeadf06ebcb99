"""The second kind of model: good, or defective."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firstsight.data.dataset import ImageSource
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.model.detection.scoring import WIDTH, PatchScores
from firstsight.model.heads import LinearHead
from firstsight.model.model import Model
from firstsight.model.predictions import Prediction, PredictOptions
from firstsight.model.training_index import TrainingIndex
from firstsight.targets.defects import Defects
from firstsight.transforms.affine import Affine


@dataclass(frozen=True, repr=False, eq=False)
class Detector(Model):
    """It is used as a classifier is, but gives scores and no probabilities."""

    extractor: PatchScores
    target: Defects

    @classmethod
    def of(cls, scores: PatchScores, target: Defects, index: TrainingIndex) -> "Detector":
        head = LinearHead("nearest patch", np.outer([0, 1], np.eye(WIDTH)[0]), np.zeros(2))
        return cls(scores, WIDTH, Affine(), head, target, index)

    def __repr__(self) -> str:
        return f"<Model: detector of defects on {self.extractor.sized_name}>"

    def predict_proba(self, images: Any, *, channel_order: str = "rgb") -> np.ndarray:
        raise FirstsightError("A detector has no probabilities. predict_details gives its scores.")

    def check(self, options: PredictOptions) -> None:
        if options.unknown:
            raise FirstsightError("A detector needs no --unknown: what is unknown is a defect.")
        super().check(options)

    def heatmap(
        self, source: ImageSource, place: int | None = None, cache: Cache | None = None
    ) -> np.ndarray:
        """Each patch's distance, as a share of the threshold."""
        return self.extractor.distances(self.extractor.picture(source))[0] / self.target.threshold

    @property
    def heat_range(self) -> tuple[float, float]:
        return 0.6, 1.5

    def predictions(
        self, X: np.ndarray, are_images: bool = False, *, options: PredictOptions
    ) -> list[Prediction]:
        """With `explain`, boxes are left, top, right and bottom, as shares of the picture."""
        predictions = list(self.target.described(self.scores(X), 1))
        memory = self.extractor.memory
        for prediction, row in zip(predictions, X if options.explain else (), strict=False):
            nearest, half = int(row[5]), row[3:5] / 2
            ours, theirs = (
                np.concatenate([(centre - half)[::-1], (centre + half)[::-1]])
                .astype(float)
                .round(4)
                .tolist()
                for centre in (row[1:3], memory.places[nearest])
            )
            prediction["worst_patch"] = ours
            prediction["nearest"] = [self.example(memory.images[nearest]) | {"patch": theirs}]
        return predictions
