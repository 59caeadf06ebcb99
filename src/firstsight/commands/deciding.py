"""Moving a saved run's decision, from its held-out outputs. Nothing is fitted again."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.commands.run import Run, check_output, figures_of
from firstsight.data.labels import TRAIN
from firstsight.errors import FirstsightError
from firstsight.findings import collect_findings
from firstsight.record import NESTED, TEST_SET, DecisionRecord, RunRecord
from firstsight.runs.held_out import HeldOut
from firstsight.runs.saved import SavedRun
from firstsight.selection.decisions.false_alarms import (
    check_goal,
    check_promise,
    check_reviewed_defects,
)
from firstsight.selection.decisions.goal import Decision, cross_decided, decide_for
from firstsight.selection.decisions.subjects import fit_subjects
from firstsight.settings.groups import Detection, Goal
from firstsight.settings.settings import Settings
from firstsight.targets.defects import Defects

# Findings that a new decision makes anew.
_OF_THE_DECISION = (
    "recall-unsure",
    "recall-unmet",
    "no-better-than-constant",
    "false-alarms-unsure",
    "false-alarms-unmet",
)


def decide(
    path: Path, output: Path | None, force: bool, **flags: Any
) -> tuple[DecisionRecord, RunRecord | None]:
    """The decision, and the run that is saved. Given flags replace the run's, whose others stay."""
    given = Settings.parse(flags)
    if output and not given.given:
        raise FirstsightError("-o saves a new decision. Give the goal too, such as --min-recall.")
    if output:
        check_output(output, force)
    saved = SavedRun.read(path)
    model = saved.model()
    target = model.target.as_classification("decide")
    tested = saved.record.test or saved.record.test_on_all
    held_out = HeldOut.read(saved.folder, model, tested.method if tested else TEST_SET)
    if not held_out.validation:
        raise FirstsightError(f"{path} had too few images to hold any out, which decide needs.")

    settings, data = saved.settings | given, saved.labelled_images()
    if "false_alarms" in given.given and "min_recall" not in given.given:
        settings = settings.without(["min_recall"])  # which would override it
    goal = settings.group(Goal)
    goal.check_names(target.names)
    if isinstance(target, Defects):
        check_goal(goal)
        target = replace(target, false_alarms=settings.group(Detection).false_alarms)
    elif "false_alarms" in given.given:
        raise FirstsightError("--false-alarms applies to a detector. Use --min-recall.")
    if "class_weight" in given.given:
        training = target.encode(data.labels.values[data.labels.rows_in(TRAIN)])
        target = target.weighted(goal.class_weight, training)
    with collect_findings() as findings:
        decision = decide_for(goal, target, held_out.validation)
        if decision.detection:
            check_reviewed_defects(held_out.validation, data.labels)
    result = DecisionRecord(
        decision.tables, decision.recall_targets, findings, target.kind, decision.detection
    )
    if not output:
        return result, None

    model, held_out = model.with_target(decision.target), _decided_again(held_out, goal, decision)
    model = model.with_subjects(fit_subjects(goal, model.target, held_out.validation, data.labels))
    record = saved.record
    assert record.validation
    record = replace(
        record,
        **figures_of(held_out, data, model, record.validation.method),
        model=model.identifier,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        parent=record.model,
        settings=settings.to_json(),
        decisions=decision.tables,
        recall_targets=decision.recall_targets,
        findings=[one for one in record.findings if one.code not in _OF_THE_DECISION] + findings,
        detection=record.detection
        and decision.detection
        and replace(decision.detection, maps=record.detection.maps),
        changes=None,
    )
    with collect_findings() as broken:
        check_promise(record)
    record = replace(record, findings=broken + record.findings)
    Run(model, record, data, held_out).save(output, force=force)
    return replace(
        result, model=record.model, findings=broken + findings, test=record.test, path=str(output)
    ), record


def _decided_again(held_out: HeldOut, goal: Goal, decision: Decision) -> HeldOut:
    target, test = decision.target, held_out.test
    if test and test.method == NESTED:  # these images also set the decision
        test = replace(test, answers=cross_decided(goal, target, test.answers))
    elif test:
        answers = target.decide_again(test.answers)
        if goal.min_recall and held_out.validation:  # a detector's defects both set it and test it
            crossed = cross_decided(goal, target, held_out.validation)
            _, ours, theirs = np.intersect1d(answers.rows, crossed.rows, return_indices=True)
            answers.decisions[ours] = crossed.decisions[theirs]
        test = replace(test, answers=answers)
    return HeldOut(held_out.validation and target.decide_again(held_out.validation), test)
