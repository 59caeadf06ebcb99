"""One run: read, split, extract, select, refit, test, save."""

from functools import partial
from pathlib import Path
from typing import Any

from firstsight.cluster import use_cluster
from firstsight.data.labels import TEST, TRAIN, VAL
from firstsight.data.reading import PAIR_HINT, Data, Sources, read_sources
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import Assessment, assess
from firstsight.evaluation.audit import audit, find_suspects
from firstsight.evaluation.scored_rows import ScoredRows
from firstsight.findings import collect_findings
from firstsight.images.image_set import open_dataset
from firstsight.runs.run import PathLike, Run, check_output
from firstsight.runs.stored import StoredRun
from firstsight.selection import effort, plan
from firstsight.selection.fit import label_check_answers, nested_answers, tune
from firstsight.selection.learning_curve import learning_curve
from firstsight.selection.task import Task
from firstsight.selection.to_model import to_model
from firstsight.selection.unfamiliar import unfamiliar_accuracy
from firstsight.settings import Settings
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
            run = _run(sources, settings, earlier, device)
        if output is not None:
            run.save(output, force=force)
    return run


def _run(sources: Sources, settings: Settings, earlier: StoredRun | None, device: str) -> Run:
    clock = Stopwatch()
    with collect_findings() as findings:
        dataset = read_sources(sources, settings.layout)
        plan.check_before_work(dataset.labels, settings)
        extractors = effort.candidates(dataset, settings, device)
        images, labels = open_dataset(dataset, settings.strict, settings.related)
        plan.check_before_work(labels, settings)  # skipped files may have emptied a class
        clock.lap("read")

        groups, is_test_given = images.groups(labels.groups), TEST in labels.splits
        before, settings = None, plan.applicable(settings, labels)
        if earlier and not is_test_given:
            before, settings = earlier.kept_splits(images, settings)
        labels = plan.with_test_split(labels, groups, settings, before)
        train_rows, val_rows, test_rows = map(labels.rows_in, (TRAIN, VAL, TEST))
        plan.check_classes(labels, groups, settings)
        related = audit(images, labels, groups)
        clock.lap("split")

        sampled: list[dict] = []
        if effort.compares_backbones(dataset, settings):
            extractors[0], sampled = effort.pick_on_a_sample(
                extractors[0], images, labels, groups, settings
            )
        effort.say_cost("Features", extractors, images, settings)
        copies = images.relations.copies
        tasks = [
            Task.of(images.features(e), labels, groups, copies, e, settings) for e in extractors
        ]
        clock.lap("features")

        fit = tune(tasks, train_rows, val_rows, settings)
        fit.check()
        model = to_model(fit, images, images.group_keys(labels.groups))
        judged = partial(Assessment.of, labels=labels, classes=model.classes, groups=groups)
        validation = judged(fit.validated, method=fit.method) if fit.validated else None
        clock.lap("select")

        test = assess(model, fit.task.X, test_rows, labels, groups) if len(test_rows) else None
        needs_more = not is_test_given and plan.needs_nested_estimate(labels, settings)
        if needs_more and (nested := nested_answers(tasks, train_rows, val_rows, settings)):
            answers = ScoredRows.joined([nested, test.answers] if test else [nested])
            test = judged(answers, method="nested cross-validation")
        unfamiliar = unfamiliar_accuracy(fit, model.training_index.sketch)
        if shown := test or validation:
            shown.check()
        if earlier and test:
            earlier.check_blind(images, labels, test.answers.rows)
        clock.lap("test")

        curve = learning_curve(fit)
        clock.lap("learning curve")

        # Test images are never suspects: correcting only the disputed ones would inflate the score.
        validated = [fit.winner.answers] if fit.winner else []  # with no recall target
        can_doubt = validated and judged(validated[0], method=fit.method).can_doubt_labels
        checked = label_check_answers(fit, train_rows) if len(val_rows) else []
        doubted = validated + checked if can_doubt else []
        suspects = find_suspects(doubted, images.names, labels, model.classes)
        held_out = [part.answers for part in (test, validation) if part] + checked
        clock.lap("audit")
    return Run(
        sources, settings, earlier, images, labels, related, fit, model, validation, test,
        unfamiliar, curve, sampled, held_out, suspects, findings, clock.seconds,
    )  # fmt: skip
