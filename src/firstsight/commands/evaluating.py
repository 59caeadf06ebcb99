"""Scoring a saved model on labelled data."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.cluster import use_cluster
from firstsight.commands.counting import count_classes
from firstsight.commands.run import PathLike, Run
from firstsight.data.dataset import Dataset, Layout
from firstsight.data.decoding.channels import with_enough_channels
from firstsight.data.labels import MODEL, TEST, UNASSIGNED, VAL
from firstsight.data.reading import Data, Sources, labelled_only, merged, read_sources
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import (
    Assessment,
    answers_of,
    prediction_rows,
    scores_by_group,
)
from firstsight.evaluation.audit import audit, find_suspects
from firstsight.evaluation.conflicts import without_conflicts
from firstsight.evaluation.leaks import seen_in_training, warn_of_leak
from firstsight.evaluation.model_answers import refusal, warn_of_answers
from firstsight.evaluation.shortcuts import find_shortcut
from firstsight.findings import CRITICAL, NOTE, collect_findings, warn
from firstsight.images.clips import with_frames
from firstsight.labelled import LabelledImages, open_dataset
from firstsight.model.exported import ExportedModel
from firstsight.model.model import Model
from firstsight.model.storage import load
from firstsight.record import LEAKS_UNCHECKED, TEST_SET, EvaluationRecord, RecallOutcome, to_json
from firstsight.report.summary import as_html, evaluation_summary, headline_of
from firstsight.runs.saved import SavedRun
from firstsight.settings.settings import Settings, names_in
from firstsight.targets.classification import Classification
from firstsight.utils.parallel import use_threads

_FEWEST_IN_PILE = 5  # images with no label, for shares to be worth giving


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The scores' fields, `predictions` and `record` are public."""

    model: Model
    contents: EvaluationRecord
    data: LabelledImages
    assessment: Assessment
    training_files: dict[str, Path]  # by their names, if the model's run is at hand

    def __getattr__(self, name: str) -> Any:
        """The scores are None if too few images were fair to score."""
        record = object.__getattribute__(self, "contents")
        value = getattr(record.test or record.test_on_all, name)
        return value if record.test else None

    @cached_property
    def record(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        record = to_json(self.contents)
        record["on_all"] = record.pop("test_on_all")
        names = [field.name for field in fields(self.model.target.scores_type)]
        return (record["test"] or dict.fromkeys(names) | {"count": 0}) | record

    @cached_property
    def predictions(self) -> list[dict[str, Any]]:
        return prediction_rows([self.assessment.answers], self.data, self.model.target)

    def __repr__(self) -> str:
        figure = headline_of(self.contents) if self.contents.test else "no fair figure"
        return f"<Evaluation: {figure}, {len(self.contents.findings)} warnings>"

    def _repr_html_(self) -> str:
        return as_html(evaluation_summary(self.contents), self.contents.findings)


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
    given = Settings.parse(flags)
    if strays := sorted(given.given.keys() - names_in([Layout])):
        raise FirstsightError(f"{strays[0]} is a setting of train, and does not apply to evaluate.")
    model, trained_with, files = _with_its_run(model, device)
    related = model.training_images.related or trained_with.related
    layout = (Settings({"related": related}) | given).group(Layout)
    layout = replace(layout, target=model.target.read_as)

    with use_threads(threads), use_cluster(cluster), collect_findings() as findings:
        sources = Sources(data, groups=groups, channel_order=channel_order)
        everything = _read(model, sources, layout, trained_with.merge)
        dataset = with_enough_channels(_to_score(everything), model.extractor.channels)
        opened = open_dataset(with_frames(dataset), layout.strict, layout.related)
        opened, conflicts = without_conflicts(opened, layout)
        rows = opened.labels.rows_in(TEST)
        if not len(rows):
            raise FirstsightError("No labelled image is left to use.")

        is_seen = seen_in_training(opened, model.training_images, files)
        if not len(model.training_images.hashes):
            message = "An export cannot tell whether it was trained on these images."
            advice = "To check, put the file in its run's folder, or evaluate that folder."
            warn(LEAKS_UNCHECKED, f"{message} If it was, the figure is too good.", advice, CRITICAL)
        what = "images were trained on, or have relatives that were"
        warn_of_leak(opened.images.names[rows], is_seen[rows], what, layout)
        answers = answers_of(model, opened, rows)
        is_fair = ~is_seen[answers.rows] | layout.keeps("leaks")
        assessment = Assessment(answers, is_fair, TEST_SET)
        shortcut = find_shortcut(opened, [assessment.fair_answers], model.target)
        test, on_all = assessment.scores(model.target, opened.labels.values)
        shares = None
        if random_sample or _has_pile(everything):
            seen = set(opened.images.names[is_seen])
            shares = count_classes(model, everything, layout, seen, random_sample)

    leaks = [np.flatnonzero(opened.groups == n).tolist() for n in np.unique(opened.groups[is_seen])]
    record = EvaluationRecord(
        model=model.identifier,
        target=model.target.kind,
        features=model.extractor.spec(),
        test=test,
        test_on_all=on_all,
        test_by_group=scores_by_group(model, assessment, opened.labels),
        shortcut=shortcut,
        findings=findings,
        suspects=find_suspects(assessment.answers, opened, model.target),
        **audit(opened, conflicts, leaks),
        recall_targets=_recall_outcomes(model, assessment),
        shares=shares,
    )
    return Evaluation(model, record, opened, assessment, files)


def _with_its_run(
    model: Model | Run | PathLike, device: str
) -> tuple[Model, Layout, dict[str, Path]]:
    """The model and, if its run is at hand, how that read its data and where its images were."""
    if isinstance(model, Run):
        return model.model, Settings.parse(model.contents.settings).group(Layout), {}
    if isinstance(model, Model):
        return model, Layout(), {}
    loaded = load(model, device=device)
    run = SavedRun.of_model(Path(model), loaded.identifier)
    if run and isinstance(loaded, ExportedModel):  # which knows nothing of its training images
        with suppress(FirstsightError):
            loaded = replace(loaded, training_images=run.model().training_images)
    return (loaded, run.settings.group(Layout), run.files) if run else (loaded, Layout(), {})


def _read(model: Model, sources: Sources, layout: Layout, merges: tuple[str, ...]) -> Dataset:
    """All the images, labelled or not, with their classes merged as in training."""
    dataset = read_sources(sources, layout, 0, model.classes, model.training_images.grouped_by)
    if not dataset.labels.is_known.any():
        read_sources(sources, layout, 1, model.classes)  # which says where labels were looked for
    model.check_made_by(dataset.made_by, sources.data)
    model.target.check_unit(dataset.labels.unit)
    return merged(dataset, merges, may_lack_classes=True)


def _has_pile(dataset: Dataset) -> bool:
    labels = dataset.labels
    return (~labels.is_known & (labels.splits == UNASSIGNED)).sum() >= _FEWEST_IN_PILE


def _to_score(everything: Dataset) -> Dataset:
    dataset = labelled_only(everything)
    if _has_pile(everything):  # its unlabelled images are counted, and so are not skipped
        dataset = replace(dataset, skipped=everything.skipped)
    if (is_answer := dataset.labels.given_by == MODEL).any():
        if is_answer.all():
            raise refusal("DATA")
        warn_of_answers(int(is_answer.sum()), "are not scored")
        dataset = dataset.take(~is_answer)
    splits = set(dataset.labels.splits)
    split = TEST if TEST in splits else VAL
    if len(splits) > 1 and split in splits:
        warn("one-split", f"DATA has splits, so only its {split} split is scored.", "", NOTE)
        dataset = dataset.take(dataset.labels.splits == split)
    return replace(dataset, labels=dataset.labels.all_in(TEST))


def _recall_outcomes(model: Model, assessment: Assessment) -> list[RecallOutcome]:
    target, answers = model.target, assessment.fair_answers
    if not isinstance(target, Classification):
        return []
    outcomes = []
    for name, wanted in target.min_recall.items():
        recall, ends = target.recall(answers, target.names.index(name)) if answers else (None, None)
        is_met = None if recall is None else recall >= wanted
        outcomes.append(RecallOutcome(name, wanted, recall, ends, is_met))
    return outcomes
