"""Scoring a saved model on labelled data."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.cluster import use_cluster
from firstsight.data.dataset import Dataset, Layout
from firstsight.data.labels import TEST, UNASSIGNED, VAL
from firstsight.data.reading import Data, Sources, labelled_only, merged, read_sources
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import assess
from firstsight.evaluation.audit import Audit, find_suspects
from firstsight.evaluation.conflicts import without_conflicts
from firstsight.evaluation.leaks import seen_in_training, warn_of_leak
from firstsight.evaluation.pile_shares import pile_shares
from firstsight.evaluation.results import Results
from firstsight.export.exported_model import load_any
from firstsight.findings import NOTE, collect_findings, warn
from firstsight.labelled import open_dataset
from firstsight.model.model import Model
from firstsight.report.summary import as_html, evaluation_summary
from firstsight.runs.run import PathLike, Run
from firstsight.runs.stored import StoredRun
from firstsight.settings import READING_FLAGS, Settings
from firstsight.targets.classes import Classes
from firstsight.utils.parallel import use_threads

_FEWEST_IN_PILE = 5  # images with no label, for shares to be worth giving


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Evaluation(Results):
    """The scores' fields, `predictions` and `record` are public."""

    shares: dict[str, Any] | None  # of each class, where some images have no label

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
        target, per_class = self.model.target, scores["per_class"] or {}
        return {
            **scores,
            "count": scores["count"] or 0,
            "test": self.tested and dict(scores),
            "on_all": on_all,
            "model": self.model.identifier,
            "target": target.kind,
            "recall_targets": [_outcome(*pair, per_class) for pair in target.min_recall.items()],
            "shares": self.shares,
            **self.faults,
        }

    def __repr__(self) -> str:
        figure = f"{self.headline} of {self.count:,}" if self.tested else "no fair figure"
        return f"<Evaluation: {figure}, {len(self.findings)} warnings>"

    def _repr_html_(self) -> str:
        return as_html(evaluation_summary(self.record), self.record["warnings"])


def evaluate(
    model: Model | Run | PathLike,
    data: Data,
    *,
    groups: Any = None,
    random_sample: bool = False,
    channel_order: str = "rgb",
    threads: int | None = None,
    device: str = "cpu",
    cluster: str | None = None,
    **flags: Any,
) -> Evaluation:
    """On the test split if the data has one, or else the validation split, or else all of it.

    `data` and `groups` are as for `train`, and `flags` are those that say how to read the data.
    Where only some images have labels, `random_sample` says that those were drawn at random.
    """
    Settings.parse(flags)
    if strays := sorted(set(flags) - set(READING_FLAGS)):
        raise FirstsightError(f"{strays[0]} is a setting of train, and does not apply to evaluate.")
    model, then, folder = _with_its_run(model, device)
    index = model.training_index
    given = {name: v for name, v in flags.items() if v is not None}
    settings = Settings.parse({"related": index.related or then.get("related")} | given)
    layout = replace(settings.layout, target=model.target.reads)
    with use_threads(threads), use_cluster(cluster), collect_findings() as findings:
        sources = Sources(data, groups=groups, channel_order=channel_order)
        dataset, pile = _read(model, sources, layout, then.get("merge", []))
        opened = open_dataset(dataset, settings.strict, settings.related)
        opened, conflicts = without_conflicts(opened, layout)
        is_seen = seen_in_training(opened, index, folder)
        rows = opened.labels.rows_in(TEST)
        if not len(rows):
            raise FirstsightError("No labelled image is left to use.")
        what = "images were trained on, or have relatives that were"
        warn_of_leak(opened.images.names[rows], is_seen[rows], what, layout)
        everyone = assess(model, opened, rows)
        tested, on_all = everyone.without(
            is_seen & (not layout.keeps("leaks")), opened, model.target
        )
        seen = set(opened.images.names[is_seen])
        shares = pile_shares(model, pile, seen, random_sample) if pile else None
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
        shares=shares,
    )


def _with_its_run(
    model: Model | Run | PathLike, device: str
) -> tuple[Model, dict[str, Any], Path | None]:
    """The model and, if its run is at hand, that run's settings and the folder of its images."""
    if isinstance(model, Run):
        return model.model, model.request.settings.flat(), None
    if isinstance(model, Model):
        return model, {}, None
    run = StoredRun.beside(Path(model).expanduser())
    loaded = load_any(model, device)
    return (loaded, run.settings, run.training_folder) if run else (loaded, {}, None)


def _read(
    model: Model, sources: Sources, layout: Layout, merges: list[str]
) -> tuple[Dataset, Dataset | None]:
    """The images to score, merged as in training. And all of them, if only some have labels."""
    everything = read_sources(sources, layout, 0, model.classes, model.training_index.grouped_by)
    if not everything.labels.is_given.any():
        read_sources(sources, layout, 1, model.classes)  # which says where labels were looked for
    everything = merged(everything, merges, may_lack_classes=True)
    model.check_made_by(everything.made_by, sources.data)
    labels, dataset = everything.labels, labelled_only(everything)
    has_pile = (~labels.is_given & (labels.splits == UNASSIGNED)).sum() >= _FEWEST_IN_PILE
    splits = set(dataset.labels.splits)
    if len(splits) > 1 and (split := TEST if TEST in splits else VAL) in splits:
        warn("one-split", f"DATA has splits, so only its {split} split is scored.", "", NOTE)
        dataset = dataset.take(dataset.labels.splits == split)
    dataset = replace(dataset, labels=dataset.labels.all_in(TEST))
    if not has_pile or model.target.kind != Classes.kind:
        return dataset, None
    unlabelled = set(everything.names[~labels.is_given])
    return replace(
        dataset, skipped=[s for s in dataset.skipped if s.path not in unlabelled]
    ), everything


def _outcome(label: str, wanted: float, per_class: dict[str, Any]) -> dict[str, Any]:
    recall, ends = (per_class.get(label, {}).get(key) for key in ("recall", "recall_interval"))
    is_met = None if recall is None else recall >= wanted
    return {"label": label, "target": wanted, "recall": recall, "interval": ends, "is_met": is_met}
