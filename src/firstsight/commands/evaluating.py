"""Scoring a saved model on labelled data."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from firstsight.cluster import use_cluster
from firstsight.data.labels import TEST, VAL
from firstsight.data.reading import Data, Sources, merged, read_sources
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import Assessment, assess
from firstsight.evaluation.audit import audit, find_suspects
from firstsight.evaluation.leaks import check_seen_in_training
from firstsight.evaluation.results import Results
from firstsight.findings import collect_findings, warn
from firstsight.labelled import open_dataset
from firstsight.model.model import Model
from firstsight.model.storage import load
from firstsight.report.summary import as_html, score_summary
from firstsight.runs.run import PathLike, Run
from firstsight.runs.stored import StoredRun
from firstsight.settings import READING_FLAGS, Settings
from firstsight.utils.parallel import use_threads


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Evaluation(Results):
    """The scores' fields, `predictions` and `record` are public."""

    tested: Assessment

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "tested").scores, name)

    @cached_property
    def record(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        return vars(self.tested.scores) | self.faults

    def __repr__(self) -> str:
        return f"<Evaluation: {self.headline} of {self.count:,}, {len(self.findings)} warnings>"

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
        merges, model = list(model.request.settings.layout.merge), model.model
    elif not isinstance(model, Model):
        if earlier := StoredRun.beside(Path(model).expanduser()):
            folder, merges = earlier.training_folder, earlier.settings["merge"]
        model = load(model, device=device)
    with use_threads(threads), use_cluster(cluster), collect_findings() as findings:
        dataset = read_sources(Sources(data, groups=groups), settings.layout, 1, model.classes)
        dataset = merged(dataset, merges, may_lack_classes=True)  # as it was in training
        model.check_made_by(dataset.made_by, data)
        splits = set(dataset.labels.splits)
        if len(splits) > 1 and (split := TEST if TEST in splits else VAL) in splits:
            warn("one-split", f"DATA has splits, so only its {split} split is scored.")
            dataset = dataset.take(dataset.labels.splits == split)
        dataset = replace(dataset, labels=dataset.labels.all_in(TEST))
        opened = open_dataset(dataset, settings.strict, settings.related)
        check_seen_in_training(opened.images, opened.labels.groups, model.training_index, folder)
        related, tested = audit(opened), assess(model, opened, opened.labels.rows_in(TEST))
    doubted = [tested.answers] if tested.scores.can_doubt_labels else []
    return Evaluation(
        model=model,
        data=opened,
        audit=related,
        tested=tested,
        held_out=[tested.answers],
        suspects=find_suspects(doubted, opened, model.classes),
        findings=findings,
        training_folder=folder,
    )
