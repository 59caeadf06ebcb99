"""A run's held-out outputs, from which `decide` moves the decision without fitting again."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from firstsight.errors import FirstsightError, damage_in
from firstsight.evaluation.assessment import Assessment
from firstsight.model.model import Model
from firstsight.targets.answers import Answers, Truth
from firstsight.utils import container
from firstsight.utils.scratch import converted

HELD_OUT_FILE = "held-out.safetensors"


@dataclass(frozen=True)
class HeldOut:
    """Rows are places in run.json's `images`."""

    validation: Answers | None  # of training and validation images
    test: Assessment | None

    @property
    def parts(self) -> list[Answers]:
        return [part for part in (self.test and self.test.answers, self.validation) if part]

    def write(self, model: str, path: Path) -> None:
        contents = {"model": model, "is_fair": self.test and self.test.is_fair.astype(np.uint8)}
        for split, part in (
            ("validation", self.validation),
            ("test", self.test and self.test.answers),
        ):
            if part:
                contents[f"{split}_rows"] = part.rows
                contents[f"{split}_logits"] = converted(part.outputs, np.float32)
                contents[f"{split}_truth"] = part.truth.codes
                contents[f"{split}_groups"] = part.groups
        container.pack(contents, path)

    @classmethod
    def read(cls, folder: Path, model: Model, test_method: str) -> "HeldOut":
        path = folder / HELD_OUT_FILE
        if not path.exists():
            raise FirstsightError(
                f"{folder} holds no held-out scores. To get them, train it again: "
                f"firstsight train --from {folder} -o NEW_RUN"
            )
        file = container.unpack(path)

        def answers(split: str) -> Answers | None:
            if not (own := file.under(f"{split}_")):
                return None
            truth = Truth.from_codes(own["truth"])
            return model.target.answer(own["rows"], own["logits"], truth, own["groups"])

        with damage_in(path, "a run's held-out scores"):
            if file["model"] != model.identifier:
                raise FirstsightError(f"{path} belongs to another model than the one beside it.")
            test = answers("test")
            assessment = Assessment(test, file["is_fair"] == 1, test_method) if test else None
            return cls(answers("validation"), assessment)
