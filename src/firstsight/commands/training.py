"""The story of every run: read, split, fit, test, save."""

import os
import platform
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from firstsight import __version__
from firstsight.cluster import use_cluster
from firstsight.commands.clips import decided_by_clip
from firstsight.commands.request import Request
from firstsight.commands.run import PathLike, Run, check_output, figures_of
from firstsight.commands.splitting import Splits, assess, split
from firstsight.data.decoding.channels import with_enough_channels
from firstsight.data.labels import TEST, TRAIN, VAL
from firstsight.data.reading import PAIR_HINT, Data, Sources, is_source
from firstsight.errors import FirstsightError
from firstsight.evaluation.audit import audit, find_suspects
from firstsight.evaluation.shortcuts import find_shortcut
from firstsight.findings import collect_findings
from firstsight.images.clips import with_frames
from firstsight.labelled import open_dataset
from firstsight.learners.learner import Learned
from firstsight.record import RunRecord, SourcePaths
from firstsight.runs.held_out import HeldOut
from firstsight.runs.retraining import Retraining
from firstsight.runs.saved import SavedRun, image_records, images_folder
from firstsight.selection.decisions.false_alarms import check_promise
from firstsight.selection.decisions.subjects import fit_subjects
from firstsight.settings.groups import Features, Goal
from firstsight.settings.settings import Settings
from firstsight.utils.folders import holding
from firstsight.utils.parallel import instruction_set, use_threads
from firstsight.utils.progress import Stopwatch

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "scikit-image", "pillow", "onnxruntime")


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
    if not all(map(is_source, more)) or flags.keys() & {"X", "y"}:
        raise FirstsightError(f"train takes one argument for each DATA. {PAIR_HINT}")
    if add is not None and not from_run:
        raise FirstsightError("--add goes with --from. Without an earlier run, give several DATA.")
    sources, earlier = Sources(data, val, test, groups, more, channel_order), None
    given = Settings.parse(flags)
    if from_run:
        added = tuple(one for one in (add if isinstance(add, list) else [add]) if one is not None)
        earlier = Retraining(SavedRun.read(Path(from_run)), data is not None, bool(added))
        sources = earlier.sources(sources, added, given)
    request = Request(sources, given, earlier, device)
    if output is not None:
        check_output(Path(output).expanduser(), force)

    with (
        use_threads(threads),
        nullcontext() if output is None else holding(Path(output).expanduser()),
    ):
        with use_cluster(cluster), collect_findings() as findings:
            run = _run(request)
        run = replace(run, contents=replace(run.contents, findings=findings))
        if output is not None:
            run.save(output, force=force)
    return run


def _run(request: Request) -> Run:
    clock, layout = Stopwatch(), request.layout
    dataset = request.read()
    learner, settings = request.learner(dataset)
    dataset = with_enough_channels(learner.prepare(dataset), settings.group(Features).channels)
    data = open_dataset(with_frames(dataset), layout.strict, layout.related)
    clock.lap("read")

    splits = split(data, learner, request)
    clock.lap("split")

    learned = learner.fit(splits.data, may_nest=not splits.is_test_given)
    goal, labels = settings.group(Goal), splits.data.labels
    out_of_fold, learned = learned.out_of_fold, decided_by_clip(learned, splits.data, goal)
    subjects = fit_subjects(goal, learned.model.target, learned.held_out, labels)
    learned = replace(learned, model=learned.model.with_subjects(subjects))
    clock.lap("fit")

    test, not_blind = assess(learned, splits.data, request)
    held_out = HeldOut(learned.held_out, test)
    record = _record(request, settings, splits, learned, held_out, not_blind)
    if record.headline:
        record.headline.check()
    check_promise(record)
    clock.lap("test")

    record = replace(record, seconds=clock.seconds)
    return Run(learned.model, record, splits.data, held_out, out_of_fold)


def _record(
    request: Request,
    settings: Settings,
    splits: Splits,
    learned: Learned,
    held_out: HeldOut,
    not_blind: list[str],
) -> RunRecord:
    model, data, earlier = learned.model, splits.data, request.earlier
    method = learned.tested(data, held_out.test.answers) if held_out.test else learned.method
    figures = figures_of(held_out, data, model, learned.validated_by)
    # Test images are never suspects: correcting only the disputed ones would inflate the score.
    suspects = find_suspects(learned.held_out, data, model.target) if learned.held_out else []
    tested = held_out.test.fair_answers if held_out.test else None
    paths = {name: _place(one) for name, one in request.sources.named.items()}
    more = map(_place, (*request.sources.added_before, *request.sources.more))
    sources = SourcePaths(**paths, more=list(dict.fromkeys(more)))
    images = image_records(data, images_folder(sources.data, request.layout))
    flags = settings.to_json() | learned.feature_flags
    features = {
        "name": model.extractor.name,
        "width": model.width,
        "computed": data.images.computed,
    }
    return RunRecord(
        model=model.identifier,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        parent=earlier.run.record.model or None if earlier else None,
        target=model.target.kind,
        classes=model.classes,
        counts={name: len(data.labels.rows_in(name)) for name in (TRAIN, VAL, TEST)},
        **vars(method),
        **figures,
        **audit(data, splits.conflicts, splits.leaks),
        shortcut=find_shortcut(data, [tested, learned.held_out], model.target),
        suspects=suspects,
        not_blind=not_blind,
        changes=earlier.changes(images, model.classes, flags) if earlier else None,
        features=model.extractor.spec() | features,
        sources=sources,
        settings=flags,
        seconds={},
        versions={
            "firstsight": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in _LIBRARIES},
            "instruction_set": instruction_set(),
        },
        images=images,
    )


def _place(data: object) -> str | None:
    return str(Path(data).expanduser().absolute()) if isinstance(data, str | os.PathLike) else None
