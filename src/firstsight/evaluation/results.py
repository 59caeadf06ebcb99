"""What is known of a model on some labelled images. A run and an evaluation each have this."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from firstsight.evaluation.assessment import Assessment, prediction_rows
from firstsight.evaluation.audit import Audit, Suspect, findings_record
from firstsight.findings import Finding
from firstsight.labelled import LabelledImages
from firstsight.model.model import Model
from firstsight.targets.scored_rows import ScoredRows


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Results:
    model: Model
    data: LabelledImages
    audit: Audit
    tested: Assessment | None  # the headline
    on_all: Assessment | None = None  # with the images that were leaked or are not blind, if any
    validated: Assessment | None = None  # the winner's, and so a little optimistic
    held_out: list[ScoredRows]  # every answer of a model that had not seen the image
    suspects: list[Suspect]
    findings: list[Finding] = field(default_factory=list)
    training_folder: Path | None = None  # where the training images are, if not in `data`

    @property
    def scored(self) -> Assessment:
        """The answers that the report shows."""
        found = self.tested or self.validated or self.on_all
        assert found
        return found

    @cached_property
    def predictions(self) -> list[dict[str, Any]]:
        """What predictions.csv holds: a row for each test and out-of-fold image."""
        return prediction_rows(self.held_out, self.data, self.model.target)

    @property
    def faults(self) -> dict[str, Any]:
        """What is wrong with the data, as run.json holds it."""
        images = self.data.images
        suspects = [suspect.record() for suspect in self.suspects]
        found = findings_record(self.findings, images.skipped)
        return found | {"suspects": suspects} | self.audit.record(images.names)
