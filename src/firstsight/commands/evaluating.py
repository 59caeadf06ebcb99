"""Scoring a saved model on labelled data."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.cluster import use_cluster
from firstsight.data.labels import TEST, VAL, Labels
from firstsight.data.reading import Data, Sources, merged, read_sources
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import Assessment, assess, prediction_rows
from firstsight.evaluation.audit import Audit, audit, findings_record
from firstsight.evaluation.leaks import check_seen_in_training
from firstsight.evaluation.metrics import Scores
from firstsight.findings import Finding, collect_findings, warn
from firstsight.images.image_set import ImageSet, open_dataset
from firstsight.model.model import Model
from firstsight.model.storage import load
from firstsight.report.summary import as_html, score_summary
from firstsight.runs.run import PathLike, Run
from firstsight.runs.stored import StoredRun
from firstsight.settings import READING_FLAGS, Settings
from firstsight.utils.parallel import use_threads


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Scores):
    """The scores' fields, `predictions` and `record` are public."""

    model: Model
    images: ImageSet
    labels: Labels
    audit: Audit
    tested: Assessment
    training_folder: Path | None
    findings: list[Finding]

    @cached_property
    def record(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        found = findings_record(self.findings, self.images.skipped)
        return vars(self.tested.scores) | found | self.audit.record(self.images.names)

    @cached_property
    def predictions(self) -> list[dict[str, Any]]:
        return prediction_rows(
            [self.tested.answers], self.images.names, self.labels, self.model.classes
        )

    def __repr__(self) -> str:
        return f"<Evaluation: {self.accuracy:.1%} of {self.count:,}, {len(self.findings)} warnings>"

    def _repr_html_(self) -> str:
        return as_html(score_summary(self.record), self.record["warnings"])


def evaluate(
    model: Model | Run | PathLike,
    data: Data,
    *,
    groups: Any = None,
    threads: int | None = None,
    device: str = "cpu",
    cluster: str | None = None,
    **flags: Any,
) -> Evaluation:
    """On the test split if the data has one, or else the validation split, or else all of it.

    `data` and `groups` are as for `train`, and `flags` are those that say how to read the data.
    """
    settings = Settings.parse(flags)
    if strays := sorted(set(flags) - set(READING_FLAGS)):
        raise FirstsightError(f"{strays[0]} is a setting of train, and does not apply to evaluate.")
    folder, merges = None, list[str]()
    if isinstance(model, Run):
        merges, model = list(model.settings.layout.merge), model.model
    elif not isinstance(model, Model):
        if earlier := StoredRun.beside(Path(model).expanduser()):
            folder, merges = earlier.training_folder, earlier.settings["merge"]
        model = load(model, device=device)
    with use_threads(threads), use_cluster(cluster), collect_findings() as findings:
        dataset = read_sources(Sources(data, groups=groups), settings.layout, known=model.classes)
        dataset = merged(dataset, merges, may_lack_classes=True)  # as it was in training
        model.check_made_by(dataset.made_by, data)
        splits = set(dataset.labels.splits)
        if len(splits) > 1 and (split := TEST if TEST in splits else VAL) in splits:
            warn("one-split", f"DATA has splits, so only its {split} split is scored.")
            dataset = dataset.take(dataset.labels.splits == split)
        images, labels = open_dataset(dataset, settings.strict, settings.related)
        labels = labels.all_in(TEST)
        X, groups = images.features(model.extractor), images.groups(labels.groups)
        check_seen_in_training(images, labels.groups, model.training_index, folder)
        related = audit(images, labels, groups)
        tested = assess(model, X, np.arange(len(X)), labels, groups)
    scores = vars(tested.scores).values()
    return Evaluation(*scores, model, images, labels, related, tested, folder, findings)  # type: ignore[call-arg]
