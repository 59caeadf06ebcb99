"""A run's held-out logits, from which `decide` moves the decision without fitting again."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from firstsight.errors import FirstsightError, damage_in
from firstsight.model import container
from firstsight.selection.decisions import HeldOut

HELD_OUT_FILE = "held-out.safetensors"
_PARTS = "rows", "logits", "truth", "groups"


@dataclass(frozen=True)
class StoredScores:
    """Rows are places in run.json's `images`."""

    validation: HeldOut
    test: HeldOut | None
    is_fair: np.ndarray | None  # for each test row, whether it counts in the headline

    def write(self, model: str, path: Path) -> None:
        arrays = {
            "model": model,
            "is_fair": None if self.is_fair is None else np.uint8(self.is_fair),
        }
        for split, part in {"validation": self.validation, "test": self.test}.items():
            arrays |= {f"{split}_{name}": getattr(part, name) for name in _PARTS if part}
        container.pack(arrays, path)

    @classmethod
    def read(cls, folder: Path, model: str) -> "StoredScores":
        """`model` is the identifier of the model that they must belong to."""
        if not (path := folder / HELD_OUT_FILE).exists():
            raise FirstsightError(
                f"{folder} holds no held-out scores. To get them, train it again: "
                f"firstsight train --from {folder} -o NEW_RUN"
            )
        file = container.unpack(path)
        with damage_in(path, "a run's held-out scores"):
            if file["model"] != model:
                raise FirstsightError(f"{path} belongs to another model than the one beside it.")
            validation, test = (
                HeldOut(*(file[f"{split}_{name}"] for name in _PARTS))
                if f"{split}_rows" in file
                else None
                for split in ("validation", "test")
            )
            assert validation
            return cls(validation, test, file["is_fair"] == 1 if test else None)
