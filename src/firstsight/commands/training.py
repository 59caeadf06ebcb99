"""One run: read, split, extract, select, refit, test, save."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.cluster import use_cluster
from firstsight.commands.detecting import detector_run, good_class
from firstsight.commands.splitting import split
from firstsight.data.dataset import Dataset
from firstsight.data.decoding.survey import readings_for
from firstsight.data.labels import TEST, TRAIN, VAL
from firstsight.data.reading import PAIR_HINT, Data, Sources, is_source, read_sources
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import Assessment, assess
from firstsight.evaluation.audit import Suspect, find_suspects
from firstsight.features.choose import fitted_to
from firstsight.findings import collect_findings
from firstsight.fine_tuning.choice import check_can_fine_tune, fine_tuned
from firstsight.labelled import LabelledImages, open_dataset
from firstsight.runs.held_out import StoredScores
from firstsight.runs.record import selection_record
from firstsight.runs.request import Request
from firstsight.runs.run import PathLike, Run, check_output
from firstsight.runs.stored import StoredRun
from firstsight.selection import effort, plan
from firstsight.selection.class_names import with_class_names
from firstsight.selection.decisions import HeldOut, check_worth, decision_tables
from firstsight.selection.fit import Fit, held_out_logits, label_check_answers, nested_answers, tune
from firstsight.selection.learning_curve import learning_curve
from firstsight.selection.series import accuracy_on_new_series
from firstsight.selection.task import Task
from firstsight.selection.to_model import to_model
from firstsight.settings import Settings
from firstsight.targets.scored_rows import ScoredRows
from firstsight.utils.parallel import use_threads
from firstsight.utils.progress import Stopwatch

_MOST_SCORES_STORED = 1 << 24


def train(
    data: Data | None = None,
    *more: Data,
    groups: Any = None,
    val: Data | None = None,
    test: Data | None = None,
    output: PathLike | None = None,
    force: bool = False,
    from_run: PathLike | None = None,
    add: Data | list[Data] | None = None,
    channel_order: str = "rgb",
    threads: int | None = None,
    device: str = "cpu",
    cluster: str | None = None,
    **flags: Any,
) -> Run:
    """Tunes, refits and tests a model, as `firstsight train` does.

    Args:
        data, more, val, test: A path, a DataFrame, or a pair (X, y). X holds images or vectors.
        groups: For a pair, each row's patient, object or scene. A group stays in one split.
        output: A folder to save the run in. Without it nothing is written but the cache.
        from_run: An earlier run, whose data, settings and splits are the defaults for this one.
        add: Data that joins the earlier run's, or a list of such.
        channel_order: "bgr" for arrays from OpenCV.
        threads, device, cluster: Where the work runs. A run does not record them.
        **flags: The command's other flags, such as `features="hog"` or `k=[1, 3, 5]`.
    """
    if not all(map(is_source, more)):
        raise FirstsightError(f"train takes one argument for each DATA. {PAIR_HINT}")
    added = () if add is None else tuple(add) if isinstance(add, list) else (add,)
    if added and not from_run:
        raise FirstsightError("--add goes with --from. Without an earlier run, give several DATA.")
    earlier = StoredRun.read(Path(from_run).expanduser()) if from_run else None
    sources = Sources(data, val, test, groups, more, channel_order)
    sources = earlier.sources_for(sources, added) if earlier else sources
    if sources.data is None:
        raise FirstsightError(
            "DATA is missing: give a folder of class folders, a table or an .npz."
        )
    settings = Settings.parse(earlier.settings_for(sources, flags) if earlier else flags)
    if output is not None:
        check_output(Path(output).expanduser(), force)
    with use_threads(threads):
        with use_cluster(cluster), collect_findings() as findings:
            request = Request(sources, settings, earlier, device, flags)
            dataset = _read(request)
            good = good_class(dataset, settings)
            run = (
                _classifier_run(dataset, request)
                if good is None
                else detector_run(dataset, request, good)
            )
        run = replace(run, findings=findings)
        if output is not None:
            run.save(output, force=force)
    return run


def _classifier_run(dataset: Dataset, request: Request) -> Run:
    clock, settings = Stopwatch(), request.settings
    # Whatever can be refused is refused before the images are opened.
    plan.check_before_work(dataset.labels, settings)
    check_can_fine_tune(dataset, settings, request.device)
    extractors = effort.candidates(dataset, settings, request.device)
    data = open_dataset(dataset, settings.strict, settings.related)
    clock.lap("read")

    splits = split(data, request)
    data, settings = splits.data, splits.request.settings
    train_rows, val_rows, test_rows = map(data.labels.rows_in, (TRAIN, VAL, TEST))
    clock.lap("split")

    readings = readings_for(data.images.items, train_rows, settings.channels)
    extractors, sampled = effort.pick_on_a_sample(extractors, readings, data, settings)
    extractors = [fitted_to(extractor, readings) for extractor in extractors]
    effort.say_cost("Features", extractors, data.images, settings)
    tasks = [Task.of(data, extractor, settings) for extractor in extractors]
    if settings.effort == "best":
        tasks = [with_class_names(task, len(train_rows)) for task in tasks]
    clock.lap("features")

    frozen = tune(tasks, train_rows, val_rows, settings)
    clock.lap("select")
    fit, tuning = (
        fine_tuned(frozen, data, settings, request.device) if settings.fine_tune else (frozen, None)
    )
    fit.check()
    model = to_model(fit, data)
    validated = (
        Assessment.of(fit.validated, data, fit.target, fit.method) if fit.validated else None
    )
    clock.lap("fine-tune" if tuning else "model")

    everyone = assess(model, data, test_rows) if len(test_rows) else None
    if not splits.is_test_given and plan.needs_nested_estimate(data.labels, settings):
        everyone = _nested_estimate(tasks, data, settings, everyone)
    tested, on_all, not_blind = splits.fair_scores(everyone, model.target)
    if shown := tested or validated:
        shown.scores.check()
    scores = _stored_scores(fit, data, everyone, tested)
    decisions = (
        decision_tables(fit.target, scores.validation, settings.named_classes) if scores else []
    )
    check_worth(decisions if settings.named_classes else [])
    clock.lap("test")

    studies = {
        "sampled": sampled,
        "fine_tuning": tuning,
        "decisions": decisions,
        "not_blind": not_blind,
        "unfamiliar": accuracy_on_new_series(frozen),
        "learning_curve": learning_curve(frozen),
    }
    checked = label_check_answers(frozen, train_rows) if len(val_rows) else []
    suspects = _suspects(frozen, checked, data)
    clock.lap("studies")
    return Run(
        request=splits.request,
        data=data,
        audit=splits.audit,
        fit=frozen,
        scores=scores,
        model=model,
        tested=tested,
        on_all=on_all,
        validated=validated,
        held_out=[part.answers for part in (everyone, validated) if part] + checked,
        suspects=suspects,
        studies=studies | selection_record(frozen, fit) | {"seconds": clock.seconds},
    )


def _read(request: Request) -> Dataset:
    layout, normal = request.settings.layout, request.settings.normal
    if normal is None:
        dataset = read_sources(request.sources, layout)
    else:
        dataset = read_sources(request.sources, replace(layout, target="classes"), 0, [normal])
    is_named = layout.group_column not in (None, "none")
    return replace(dataset, grouped_by=(str(layout.group_column),)) if is_named else dataset


def _nested_estimate(
    tasks: list[Task], data: LabelledImages, settings: Settings, tested: Assessment | None
) -> Assessment | None:
    nested = nested_answers(tasks, data.labels.rows_in(TRAIN), data.labels.rows_in(VAL), settings)
    if nested is None:
        return tested
    answers = ScoredRows.joined([nested, tested.answers] if tested else [nested])
    return Assessment.of(answers, data, tasks[0].target, "nested cross-validation")


def _stored_scores(
    fit: Fit, data: LabelledImages, everyone: Assessment | None, tested: Assessment | None
) -> StoredScores | None:
    if not fit.folds or len(data.groups) * len(fit.target.classes) > _MOST_SCORES_STORED:
        return None
    validation = fit.held_out or held_out_logits(fit, [])
    if not everyone or everyone.scores.method != "test set":
        return StoredScores(validation, None, None)
    rows = everyone.answers.rows
    logits = fit.target.calibration.logits(fit.scores(rows)).astype(np.float32)
    test = HeldOut(rows, logits, fit.target.encode(data.labels.values[rows]), data.groups[rows])
    return StoredScores(validation, test, np.isin(rows, tested.answers.rows if tested else []))


def _suspects(fit: Fit, checked: list[ScoredRows], data: LabelledImages) -> list[Suspect]:
    """Test images are never suspects: correcting only the disputed ones would inflate the score."""
    plain = fit.winner and Assessment.of(fit.winner.answers, data, fit.target, fit.method)
    doubted = [plain.answers, *checked] if plain and plain.scores.can_doubt_labels else []
    return find_suspects(doubted, data, fit.target)
