"""What `label --model RUN` starts from: the model, and the labels that its run found doubtful."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from firstsight.data.labels import CLASSES, TAGS, TEST
from firstsight.errors import FirstsightError
from firstsight.features.extractor import Vectors
from firstsight.labelling.pile import Pile
from firstsight.model.model import Model
from firstsight.model.storage import load
from firstsight.record import Suspect
from firstsight.runs.saved import RUN_FILE, SavedRun

Listed = list[tuple[int, Suspect]]  # each with its row in the pile


@dataclass(frozen=True)
class EarlierRun:
    model: Model
    hashes: dict[str, str]  # of the run's images, by their paths
    suspects: list[Suspect]  # less those of the test set
    time: float  # when it was saved

    @classmethod
    def read(cls, path: Path) -> "EarlierRun":
        """A model file with no run.json beside it has no suspects."""
        model = load(path)
        if (
            model.target.kind not in (CLASSES, TAGS)
            or not model.width
            or isinstance(model.extractor, Vectors)
        ):
            raise FirstsightError(f"--model needs a classifier of images, and {path} is not one.")
        run = SavedRun.of_model(path, model.identifier)
        if not run:
            return cls(model, {}, [], 0)
        tested = {image.path for image in run.record.images if image.split == TEST}
        return cls(
            model,
            {image.path: image.hash for image in run.record.images},
            [suspect for suspect in run.record.suspects if suspect.path not in tested],
            (run.folder / RUN_FILE).stat().st_mtime,
        )

    @property
    def target(self) -> str:
        return self.model.target.kind

    @property
    def classes(self) -> list[str]:
        return list(map(str, self.model.classes))

    def class_chances(
        self, chances: np.ndarray, classes: list[str], current_name: Callable[[str], str]
    ) -> np.ndarray:
        """The model's probabilities under the page's classes. NaN for a class that it lacks."""
        names = np.array(list(map(current_name, self.classes)), object)
        is_part = names[:, None] == np.array(classes, object)
        return np.where(is_part.any(axis=0), chances @ is_part.astype(np.float32), np.nan)

    def suspects_in(self, pile: Pile) -> Listed | None:
        """None if the pile holds none of the run's images."""
        by_hash = {digest: row for row, digest in enumerate(pile.hashes) if digest}
        found = []
        for suspect in self.suspects:
            digest = self.hashes.get(suspect.path)
            row = pile.row_of.get(suspect.path)
            if row is None or pile.hash_of(row) != digest:
                row = by_hash.get(digest)
            if row is not None:
                found.append((row, suspect))
        return found if found or by_hash.keys() & self.hashes.values() else None
