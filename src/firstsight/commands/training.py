"""One run: read, split, extract, select, refit, test, save."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.cluster import use_cluster
from firstsight.data.decoding.survey import readings_for
from firstsight.data.labels import TEST, TRAIN, VAL
from firstsight.data.reading import PAIR_HINT, Data, Sources, read_sources
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import Assessment, assess
from firstsight.evaluation.audit import Audit, Suspect, find_suspects
from firstsight.evaluation.conflicts import without_conflicts
from firstsight.evaluation.leaks import (
    groups_across_splits,
    leaked_into_test,
    with_clean_validation,
)
from firstsight.features.choose import fitted_to
from firstsight.features.extractor import Extractor
from firstsight.findings import collect_findings
from firstsight.labelled import LabelledImages, open_dataset
from firstsight.runs.request import Request
from firstsight.runs.run import PathLike, Run, check_output
from firstsight.runs.stored import StoredRun
from firstsight.selection import effort, plan
from firstsight.selection.fit import Fit, label_check_answers, nested_answers, tune
from firstsight.selection.learning_curve import learning_curve
from firstsight.selection.task import Task
from firstsight.selection.to_model import to_model
from firstsight.selection.unfamiliar import unfamiliar_accuracy
from firstsight.settings import Settings
from firstsight.targets.scored_rows import ScoredRows
from firstsight.utils.parallel import use_threads
from firstsight.utils.progress import Stopwatch


def train(
    data: Data | None = None,
    *misplaced: Any,
    groups: Any = None,
    val: Data | None = None,
    test: Data | None = None,
    output: PathLike | None = None,
    force: bool = False,
    from_run: PathLike | None = None,
    threads: int | None = None,
    device: str = "cpu",
    cluster: str | None = None,
    **flags: Any,
) -> Run:
    """Tunes, refits and tests a classifier, as `firstsight train` does.

    Args:
        data, val, test: A path, a DataFrame, or a pair (X, y) of images or vectors and labels.
        groups: For a pair, each row's patient, object or scene. A group stays in one split.
        output: A folder to save the run in. Without it nothing is written but the cache.
        from_run: An earlier run, whose data, settings and splits are the defaults for this one.
        threads, device, cluster: Where the work runs. A run does not record them.
        **flags: The command's other flags, such as `features="hog"` or `k=[1, 3, 5]`.
    """
    if misplaced:
        raise FirstsightError(f"train takes one argument for the data. {PAIR_HINT}")
    earlier = StoredRun.read(Path(from_run).expanduser()) if from_run else None
    sources = Sources(data, val, test, groups)
    sources = earlier.sources_for(sources) if earlier else sources
    if sources.data is None:
        raise FirstsightError(
            "DATA is missing: give a folder of class folders, a table or an .npz."
        )
    settings = Settings.parse(earlier.settings_for(sources, flags) if earlier else flags)
    if output is not None:
        check_output(Path(output).expanduser(), force)
    with use_threads(threads):
        with use_cluster(cluster):
            run = _run(Request(sources, settings, earlier, device))
        if output is not None:
            run.save(output, force=force)
    return run


def _run(request: Request) -> Run:
    clock = Stopwatch()
    with collect_findings() as findings:
        data, extractors = _read(request)
        clock.lap("read")

        is_test_given = TEST in data.labels.splits
        data, request, audit = _split(data, request)
        settings = request.settings
        train_rows, val_rows, test_rows = map(data.labels.rows_in, (TRAIN, VAL, TEST))
        clock.lap("split")

        readings = readings_for(data.images.items, train_rows, settings.channels)
        extractors = [fitted_to(extractor, readings) for extractor in extractors]
        extractors, sampled = effort.pick_on_a_sample(extractors, data, settings)
        effort.say_cost("Features", extractors, data.images, settings)
        tasks = [Task.of(data, extractor, settings) for extractor in extractors]
        clock.lap("features")

        fit = tune(tasks, train_rows, val_rows, settings)
        fit.check()
        model = to_model(fit, data)
        validated = (
            Assessment.of(fit.validated, data, fit.target, fit.method) if fit.validated else None
        )
        clock.lap("select")

        tested = assess(model, data, test_rows) if len(test_rows) else None
        if not is_test_given and plan.needs_nested_estimate(data.labels, settings):
            tested = _nested_estimate(tasks, data, settings, tested)
        is_leaked, is_seen = (
            leaked_into_test(data, settings.layout),
            np.zeros_like(data.groups, bool),
        )
        if request.earlier and tested and not settings.layout.keeps("leaks"):
            is_seen = request.earlier.not_blind(data.images, data.labels, tested.answers.rows)
        tested, on_all = (
            tested.without(is_leaked | is_seen, data, fit.target) if tested else (None, None)
        )
        if shown := tested or validated:
            shown.scores.check()
        unfamiliar = unfamiliar_accuracy(fit, model.training_index.sketch)
        clock.lap("test")

        curve = learning_curve(fit)
        clock.lap("learning curve")

        checked = label_check_answers(fit, train_rows) if len(val_rows) else []
        suspects = _suspects(fit, checked, data)
        clock.lap("audit")
    studies = {"unfamiliar": unfamiliar, "learning_curve": curve, "sampled": sampled}
    studies["not_blind"] = data.images.names[is_seen].tolist()
    return Run(
        request=request,
        data=data,
        audit=audit,
        fit=fit,
        model=model,
        tested=tested,
        on_all=on_all,
        validated=validated,
        held_out=[part.answers for part in (on_all or tested, validated) if part] + checked,
        suspects=suspects,
        findings=findings,
        studies=studies | {"seconds": clock.seconds},
    )


def _read(request: Request) -> tuple[LabelledImages, list[Extractor]]:
    """Whatever can be refused is refused before the images are opened."""
    settings = request.settings
    dataset = read_sources(request.sources, settings.layout)
    plan.check_before_work(dataset.labels, settings)
    extractors = effort.candidates(dataset, settings, request.device)
    if settings.layout.group_column not in (None, "none"):
        dataset = replace(dataset, grouped_by=(settings.layout.group_column,))
    return open_dataset(dataset, settings.strict, settings.related), extractors


def _split(data: LabelledImages, request: Request) -> tuple[LabelledImages, Request, Audit]:
    """Every image gets a split. The request loses the flags that the splits overrule."""
    data, conflicts = without_conflicts(data, request.settings.layout)
    leaks = groups_across_splits(data)
    data = with_clean_validation(data, request.settings.layout)
    before, settings = None, plan.applicable(request.settings, data.labels)
    plan.check_before_work(data.labels, settings)  # what was left out may have emptied a class
    if request.earlier and TEST not in data.labels.splits:
        before, settings = request.earlier.kept_splits(data.images, settings)
    data = data.with_splits(plan.with_test_split(data.labels, data.groups, settings, before))
    plan.check_classes(data.labels, data.groups, settings)
    audit = Audit.of(data, conflicts, leaks or groups_across_splits(data))
    return data, replace(request, settings=settings), audit


def _nested_estimate(
    tasks: list[Task], data: LabelledImages, settings: Settings, tested: Assessment | None
) -> Assessment | None:
    nested = nested_answers(tasks, data.labels.rows_in(TRAIN), data.labels.rows_in(VAL), settings)
    if nested is None:
        return tested
    answers = ScoredRows.joined([nested, tested.answers] if tested else [nested])
    return Assessment.of(answers, data, tasks[0].target, "nested cross-validation")


def _suspects(fit: Fit, checked: list[ScoredRows], data: LabelledImages) -> list[Suspect]:
    """Test images are never suspects: correcting only the disputed ones would inflate the score."""
    plain = fit.winner and Assessment.of(fit.winner.answers, data, fit.target, fit.method)
    doubted = [plain.answers, *checked] if plain and plain.scores.can_doubt_labels else []
    return find_suspects(doubted, data, fit.target)
