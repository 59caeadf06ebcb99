"""The decision that suits a goal and some held-out answers."""

from dataclasses import dataclass, replace

import numpy as np

from firstsight.findings import collect_findings
from firstsight.record import DetectorFacts, RecallTarget, ThresholdTable
from firstsight.selection.decisions.false_alarms import promise_of
from firstsight.selection.decisions.recall_targets import meet_targets
from firstsight.selection.decisions.tables import check_worth, threshold_tables
from firstsight.settings.groups import Goal
from firstsight.targets.answers import Answers
from firstsight.targets.classification import Classification
from firstsight.targets.defects import Defects
from firstsight.targets.target import Target

_FOLDS = 5


@dataclass(frozen=True)
class Decision:
    target: Target
    recall_targets: list[RecallTarget]
    tables: list[ThresholdTable]
    detection: DetectorFacts | None = None


def decide_for(goal: Goal, target: Target, held_out: Answers) -> Decision:
    """The target has the goal's class weights already."""
    target, reached = _fitted(goal, target, held_out)
    if not isinstance(target, Classification):
        return Decision(target, [], [])
    tables = threshold_tables(target, target.decide_again(held_out), goal.named_classes)
    if isinstance(target, Defects):
        return Decision(target, reached, tables, promise_of(target, held_out))
    if goal.named_classes:
        check_worth(tables)
    return Decision(target, reached, tables)


def cross_decided(goal: Goal, target: Target, answers: Answers) -> Answers:
    """Each answer by a decision that was set on other groups, so that all of them can test it."""
    fold_of = np.unique(answers.groups, return_inverse=True)[1] % _FOLDS
    decisions = target.decide(answers.outputs)
    with collect_findings():  # the saved decision gives its own warnings
        for fold in np.unique(fold_of) if fold_of.any() else []:
            others, _ = _fitted(goal, target, answers.take(fold_of != fold))
            decisions[fold_of == fold] = others.decide(answers.outputs[fold_of == fold])
    return replace(answers, decisions=decisions)


def _fitted(goal: Goal, target: Target, held_out: Answers) -> tuple[Target, list[RecallTarget]]:
    target = target.fit_decision(held_out)
    if not goal.min_recall:
        return target, []
    return meet_targets(target.as_classification("--min-recall"), held_out, goal.min_recall)
