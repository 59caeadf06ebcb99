"""Scoring a saved model on labelled data."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.cluster import use_cluster
from firstsight.data.dataset import Dataset, Layout
from firstsight.data.labels import TEST, VAL
from firstsight.data.reading import Data, Sources, merged, read_sources
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import assess
from firstsight.evaluation.audit import Audit, find_suspects
from firstsight.evaluation.conflicts import without_conflicts
from firstsight.evaluation.leaks import seen_in_training, warn_of_leak
from firstsight.evaluation.results import Results
from firstsight.findings import NOTE, collect_findings, warn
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

    def __getattr__(self, name: str) -> Any:
        """The scores are None if too few images were fair to score."""
        tested, on_all = (object.__getattribute__(self, part) for part in ("tested", "on_all"))
        value = getattr((tested or on_all).scores, name)
        return value if tested else None

    @cached_property
    def record(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        on_all = self.on_all and dict(vars(self.on_all.scores))
        scores = vars(self.tested.scores) if self.tested else dict.fromkeys(on_all or ())
        return scores | {"count": scores["count"] or 0, "on_all": on_all} | self.faults

    def __repr__(self) -> str:
        figure = f"{self.headline} of {self.count:,}" if self.tested else "no fair figure"
        return f"<Evaluation: {figure}, {len(self.findings)} warnings>"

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
    Settings.parse(flags)
    if strays := sorted(set(flags) - set(READING_FLAGS)):
        raise FirstsightError(f"{strays[0]} is a setting of train, and does not apply to evaluate.")
    model, then, folder = _with_its_run(model, device)
    index, given = model.training_index, {name: v for name, v in flags.items() if v is not None}
    settings = Settings.parse({"related": index.related or then.get("related")} | given)
    layout = replace(settings.layout, target=model.target.reads)
    with use_threads(threads), use_cluster(cluster), collect_findings() as findings:
        dataset = _read(model, Sources(data, groups=groups), layout, then.get("merge", []))
        opened = open_dataset(dataset, settings.strict, settings.related)
        opened, conflicts = without_conflicts(opened, layout)
        is_seen, rows = seen_in_training(opened, index, folder), opened.labels.rows_in(TEST)
        if not len(rows):
            raise FirstsightError("No labelled image is left to use.")
        what = "images were trained on, or have relatives that were"
        warn_of_leak(opened.images.names[rows], is_seen[rows], what, layout)
        everyone = assess(model, opened, rows)
        tested, on_all = everyone.without(
            is_seen & (not layout.keeps("leaks")), opened, model.target
        )
    doubted = [everyone.answers] if everyone.scores.can_doubt_labels else []
    leaks = [np.flatnonzero(opened.groups == n).tolist() for n in np.unique(opened.groups[is_seen])]
    return Evaluation(
        model=model,
        data=opened,
        audit=Audit.of(opened, conflicts, leaks),
        tested=tested,
        on_all=on_all,
        held_out=[everyone.answers],
        suspects=find_suspects(doubted, opened, model.target),
        findings=findings,
        training_folder=folder,
    )


def _with_its_run(
    model: Model | Run | PathLike, device: str
) -> tuple[Model, dict[str, Any], Path | None]:
    """The model and, if its run is at hand, that run's settings and the folder of its images."""
    if isinstance(model, Run):
        return model.model, model.request.settings.flat(), None
    if isinstance(model, Model):
        return model, {}, None
    run, loaded = StoredRun.beside(Path(model).expanduser()), load(model, device=device)
    return (loaded, run.settings, run.training_folder) if run else (loaded, {}, None)


def _read(model: Model, sources: Sources, layout: Layout, merges: list[str]) -> Dataset:
    """With the classes merged as they were in training, and all in the test split."""
    headings = model.training_index.grouped_by
    dataset = read_sources(sources, layout, 1, model.classes, headings)
    dataset = merged(dataset, merges, may_lack_classes=True)
    model.check_made_by(dataset.made_by, sources.data)
    splits = set(dataset.labels.splits)
    if len(splits) > 1 and (split := TEST if TEST in splits else VAL) in splits:
        warn("one-split", f"DATA has splits, so only its {split} split is scored.", "", NOTE)
        dataset = dataset.take(dataset.labels.splits == split)
    return replace(dataset, labels=dataset.labels.all_in(TEST))
