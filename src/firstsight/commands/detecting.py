"""A run that learns from good images alone: read, split, remember, set the threshold, test."""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from firstsight.commands.splitting import split
from firstsight.data.dataset import Dataset, are_vectors
from firstsight.data.decoding.decode import size_of
from firstsight.data.decoding.survey import readings_for
from firstsight.data.label_names import folded
from firstsight.data.labels import TEST, TRAIN, UNASSIGNED, UNUSED, VAL
from firstsight.data.reading import labelled_only
from firstsight.data.tags import are_tags
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import Assessment
from firstsight.evaluation.masks import map_hits
from firstsight.features.choose import choose_extractor, fitted_to
from firstsight.features.transformer.backbone import Backbone
from firstsight.findings import NOTE, warn
from firstsight.labelled import LabelledImages, open_dataset
from firstsight.model.detection.detector import Detector
from firstsight.model.detection.patches import size_for
from firstsight.runs.request import Request
from firstsight.runs.run import Run
from firstsight.selection import plan
from firstsight.selection.good_images import fit_detector
from firstsight.settings import Settings
from firstsight.targets.defects import DEFECT
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.progress import Stopwatch
from firstsight.utils.text import some_of

FALSE_ALARMS = 0.05
_FEWEST_TO_TEST = 30  # good images, for some to be spared for a test
_NOT_FOR_DETECTORS = ("min_recall", "class_weight", "fine_tune", "k", "reg", "scale", "metric")


def good_class(dataset: Dataset, settings: Settings) -> Any:
    """The class that --normal names, or the only one of a training split that is given."""
    labels = dataset.labels
    classes = set(labels.values) - {None}
    trained = set(labels.values[labels.rows_in(TRAIN)])
    if settings.normal is None:
        is_one_class = len(trained) == 1 and trained < classes and UNASSIGNED not in labels.splits
        if not is_one_class or are_tags(labels.values) or are_vectors(dataset.items):
            if settings.false_alarms:
                raise FirstsightError(
                    "--false-alarms goes with --normal, which names the good class."
                )
            return None
        message = f"Training has only {min(trained)!r}, so the model learns what is unlike that."
        warn("detector", message, "", NOTE)
        return min(trained)
    matches = [name for name in classes if folded(str(name)) == folded(settings.normal)]
    if not matches and labels.is_given.all():
        names = some_of(sorted(map(str, classes)), 20)
        raise FirstsightError(f"--normal is {settings.normal!r}, but the classes are {names}.")
    return matches[0] if matches else settings.normal


def detector_run(dataset: Dataset, request: Request, good: Any) -> Run:
    clock = Stopwatch()
    settings = replace(request.settings, normal=str(good))
    _check_before_work(dataset, request, good)
    if good not in set(dataset.labels.values):  # then the images with no class are the good ones
        is_loose = ~dataset.labels.is_given & (dataset.labels.splits != TEST)
        dataset = dataset.relabelled(np.where(is_loose, good, dataset.labels.values).tolist())
    data = open_dataset(labelled_only(dataset), settings.strict, settings.related)
    clock.lap("read")

    splits = split(data, replace(request, settings=settings), partial(_good_ones_train, good))
    data, train_rows = splits.data, splits.data.labels.rows_in(TRAIN)
    backbone = _backbone(data, train_rows, settings)
    clock.lap("split")

    share = settings.false_alarms or FALSE_ALARMS
    model, answers, count = fit_detector(backbone, data, good, share, settings.seed)
    if count < (needed := ceil(1 / share - 1)):
        message = (
            f"A rate of {share:.1%} false alarms cannot be promised: that takes {needed:,} "
            f"unrelated good images, and there are {count:,}."
        )
        warn("false-alarms-unsure", message, "The threshold is a guess. Add good images.")
    validated = Assessment.of(answers, data, model.target, "good images held out by group")
    clock.lap("memory")

    test_rows = data.labels.rows_in(TEST)
    everyone, maps = _tested(model, data, test_rows) if len(test_rows) else (None, None)
    tested, on_all, not_blind = splits.fair_scores(everyone, model.target)
    if tested:
        tested.scores.check()
    detection = {
        "threshold": model.target.threshold,
        "false_alarms": share,
        "count": count,
        "needed": needed,
        "maps": maps,
    }
    clock.lap("test")
    return Run(
        request=splits.request,
        data=data,
        audit=splits.audit,
        fit=None,
        scores=None,
        model=model,
        tested=tested,
        on_all=on_all,
        validated=validated,
        held_out=[part.answers for part in (everyone, validated) if part],
        suspects=[],
        studies={"detection": detection, "not_blind": not_blind, "seconds": clock.seconds},
    )


def _tested(
    model: Detector, data: LabelledImages, rows: np.ndarray
) -> tuple[Assessment, dict[str, Any] | None]:
    """The training images are not scored again: that would take longer than the training."""
    images = data.images.take(rows)
    truth = model.target.encode(data.labels.values[rows])
    found = images.features(model.extractor)
    answers = model.target.scored(rows, model.scores(found), truth)
    defects = np.flatnonzero(truth == 1)
    maps = map_hits([images.items[row] for row in defects], found[defects])
    return Assessment.of(answers, data, model.target, "test set"), maps


def _check_before_work(dataset: Dataset, request: Request, good: Any) -> None:
    if are_vectors(dataset.items):
        raise FirstsightError("--normal needs images, and DATA holds vectors.")
    if str(good) == DEFECT:
        raise FirstsightError(f"--normal names the good class, and {DEFECT!r} is the other answer.")
    if request.device != "cpu":
        raise FirstsightError("A detector runs on the CPU's 8-bit kernels. Leave out --device.")
    for name in filter(request.flags.get, _NOT_FOR_DETECTORS):
        raise FirstsightError(
            f"--{name.replace('_', '-')} is for classifiers, and not for --normal."
        )


def _good_ones_train(
    good: Any, data: LabelledImages, settings: Settings, before: list[str | None] | None
) -> np.ndarray:
    """Other classes only test. Unless a test set is given, so do some good images, and all that are
    related to a defect.
    """
    labels, is_good = data.labels, data.labels.values == good
    splits = np.where(np.isin(labels.splits, (UNASSIGNED, VAL)), TRAIN, labels.splits)
    has_good_test = (is_good & (splits == TEST)).any()
    is_spoiled = np.isin(data.groups, data.groups[~is_good]) & (splits == TRAIN)
    splits[is_spoiled] = TEST if settings.test_size != 0 else UNUSED
    rows = np.flatnonzero(splits == TRAIN)
    if not has_good_test and len(rows):
        usual = plan.TEST_SIZE * (len(np.unique(data.groups[rows])) >= _FEWEST_TO_TEST)
        size = replace(
            settings, test_size=usual if settings.test_size is None else settings.test_size
        )
        earlier = before and [before[row] for row in rows]
        splits[rows] = plan.with_test_split(
            labels.take(rows).all_in(TRAIN), data.groups[rows], size, earlier
        )
    splits = plan.with_shots(replace(labels, splits=splits), data.groups, settings)
    if len(np.unique(data.groups[splits == TRAIN])) < 2:
        raise FirstsightError(
            f"A detector needs two unrelated images of {good} to learn from, and better twenty. "
            "If those here are not really related, use --related copies."
        )
    return splits


def _backbone(data: LabelledImages, rows: np.ndarray, settings: Settings) -> Backbone:
    items = data.images.items
    readings = readings_for(items, rows, settings.channels)
    if len(readings) > 1:
        raise FirstsightError(
            "A detector sees three channels. Choose them, as in --channels 4,3,2."
        )
    backbone = fitted_to(choose_extractor(settings.features, settings.size, items), readings)
    if not isinstance(backbone, Backbone) or backbone.kernels != "native" or not backbone.sees_all:
        raise FirstsightError(
            f"--normal needs one DINOv2 or SigLIP in 8 bits, not {backbone.name}."
        )
    if settings.size or "@" in (settings.features or ""):
        return backbone
    sizes = [size for n in fixed_sample(len(rows), 32) if (size := size_of(items[rows[n]]))]
    return replace(backbone, size=size_for(sizes, backbone.patch))
