"""A model learns from frames, but answers for clips. So its decision is set on whole clips."""

from dataclasses import replace

import numpy as np

from firstsight.evaluation.assessment import by_clip
from firstsight.labelled import LabelledImages
from firstsight.learners.learner import Learned
from firstsight.selection.decisions.goal import cross_decided, decide_for
from firstsight.settings.groups import Goal
from firstsight.targets.answers import Answers


def decided_by_clip(learned: Learned, data: LabelledImages, goal: Goal) -> Learned:
    if not data.images.has_clips or not learned.held_out:
        return learned
    held_out = by_clip(learned.held_out, data, learned.model.target)
    decision = decide_for(goal, learned.model.target, held_out)
    target = decision.target

    def tested(frames: Answers | None) -> Answers | None:
        """A detector's are only its defects, and its threshold needs the good images too."""
        if not frames:
            return None
        clips = by_clip(frames, data, target)
        others = held_out.take(~np.isin(held_out.rows, clips.rows))
        return cross_decided(goal, target, Answers.joined([clips, others])).take(
            np.arange(len(clips.rows))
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
        nested=tested(learned.nested),
        nested_with_answers=tested(learned.nested_with_answers),
    )
