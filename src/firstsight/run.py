"""A finished run, and its folder."""

import json
import os
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from firstsight.data.labels import Labels
from firstsight.data.reading import Sources
from firstsight.earlier_run import RUN_FILE, EarlierRun
from firstsight.evaluation.assessment import Assessment
from firstsight.evaluation.audit import Audit, Suspect
from firstsight.evaluation.metrics import Scores
from firstsight.findings import Finding
from firstsight.images.image_set import ImageSet
from firstsight.model.model import Model
from firstsight.model.storage import MODEL_FILE, write_model
from firstsight.record import run_record
from firstsight.selection.fit import Fit
from firstsight.settings import Settings
from firstsight.utils.files import Contents, check_new_file, write_together

REPORT_FILE = "report.html"
PathLike = str | os.PathLike[str]


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """`model`, `test`, `record` and `save` are public."""

    sources: Sources
    settings: Settings
    earlier: EarlierRun | None
    images: ImageSet
    labels: Labels
    audit: Audit
    fit: Fit
    model: Model
    validated: Assessment | None  # the winner's, and so a little optimistic
    tested: Assessment | None
    suspects: list[Suspect]
    findings: list[Finding]
    seconds: dict[str, float]

    @property
    def test(self) -> Scores | None:
        """None after `test_size=0`, when `record["validation"]` is all there is."""
        return self.tested.scores if self.tested else None

    @cached_property
    def record(self) -> dict[str, Any]:
        """What run.json holds."""
        return run_record(self)

    def __repr__(self) -> str:
        accuracy = f"accuracy {self.test.accuracy:.1%}" if self.test else "untested"
        return f"<Run: {self.model!r}, {accuracy}, {len(self.findings)} warnings>"

    def save(self, folder: PathLike, *, force: bool = False) -> Path:
        """Writes the model, run.json and the report. An earlier run there needs `force`."""
        from firstsight.report.page import run_report

        folder = Path(folder).expanduser()
        check_output(folder, force)
        contents: Contents = {
            REPORT_FILE: run_report(self),
            RUN_FILE: self._write_record,
            MODEL_FILE: partial(write_model, self.model),
        }
        check_output(folder, force)  # another run may have ended while the report was drawn
        write_together(folder, contents)
        return folder

    def _write_record(self, path: Path) -> None:
        with path.open("w") as file:
            json.dump(self.record, file, indent=1)


def check_output(folder: Path, force: bool) -> None:
    for name in (MODEL_FILE, RUN_FILE, REPORT_FILE):
        check_new_file(folder / name, force)
