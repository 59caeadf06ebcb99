"""What `label --model RUN` starts from: the model, and what its run knew of each image."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from firstsight.errors import FirstsightError
from firstsight.features.extractor import Vectors
from firstsight.model.model import Model
from firstsight.model.storage import load
from firstsight.record import ImageRecord, Suspect
from firstsight.runs.saved import RUN_FILE, SavedRun
from firstsight.targets.classification import Classification
from firstsight.targets.defects import Defects


@dataclass(frozen=True)
class EarlierRun:
    """A model file with no run.json beside it has only the model."""

    model: Model
    folder: Path | None = None
    images: dict[str, ImageRecord] = field(default_factory=dict)  # by their hashes
    suspects: dict[str, Suspect] = field(default_factory=dict)  # by their hashes too
    time: float = 0  # when it was saved

    @classmethod
    def read(cls, path: Path) -> "EarlierRun":
        model = load(path)
        kind = model.target.kind
        if not isinstance(model.target, Classification):
            raise FirstsightError(
                f"{path} is a model of {kind}, which the labelling page cannot give to photos. "
                "Type them in a table, and use train --from with --add."
            )
        if isinstance(model.extractor, Vectors) or not (model.width or kind == Defects.kind):
            raise FirstsightError(f"--model needs a run on images, and {path} is not one.")
        run = SavedRun.of_model(path, model.identifier)
        if not run:
            return cls(model)
        hashes = {image.path: image.hash for image in run.record.images}
        return cls(
            model,
            run.folder,
            {image.hash: image for image in run.record.images},
            {hashes[one.path]: one for one in run.record.suspects if one.path in hashes},
            (run.folder / RUN_FILE).stat().st_mtime,
        )

    @property
    def is_detector(self) -> bool:
        return self.model.target.kind == Defects.kind

    @property
    def classes(self) -> list[str]:
        return list(map(str, self.model.classes))

    def class_chances(
        self, outputs: np.ndarray, classes: list[str], current_name: Callable[[str], str]
    ) -> np.ndarray:
        """The model's probabilities under the page's classes. NaN for a class that it lacks."""
        names = np.array(list(map(current_name, self.classes)), object)
        is_part = names[:, None] == np.array(classes, object)
        chances = self.model.target.as_classification("--model").probabilities(outputs)
        return np.where(is_part.any(axis=0), chances @ is_part, np.nan).astype(np.float32)
