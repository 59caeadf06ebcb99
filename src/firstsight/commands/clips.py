"""A model learns from frames, but answers for clips. So its decision is set on whole clips."""

from dataclasses import replace

from firstsight.evaluation.assessment import by_clip
from firstsight.labelled import LabelledImages
from firstsight.learners.learner import Learned
from firstsight.selection.decisions.goal import cross_decided, decide_for
from firstsight.settings.groups import Goal


def decided_by_clip(learned: Learned, data: LabelledImages, goal: Goal) -> Learned:
    if not data.images.has_clips or not learned.held_out:
        return learned
    held_out = by_clip(learned.held_out, data, learned.model.target)
    decision = decide_for(goal, learned.model.target, held_out)
    target = decision.target
    nested, with_answers = (
        some and cross_decided(goal, target, by_clip(some, data, target))
        for some in (learned.nested, learned.nested_with_answers)
    )
    method = replace(
        learned.method,
        decisions=decision.tables,
        recall_targets=decision.recall_targets,
        detection=decision.detection,
    )
    return replace(
        learned,
        model=learned.model.with_target(target),
        method=method,
        held_out=target.decide_again(held_out),
        nested=nested,
        nested_with_answers=with_answers,
    )
