"""What a detector's threshold promises."""

from math import ceil

from firstsight.data.labels import ON_PAGE, Labels
from firstsight.errors import FirstsightError
from firstsight.findings import CRITICAL, warn
from firstsight.record import DetectorFacts, RunRecord
from firstsight.settings.groups import Goal
from firstsight.targets.answers import Answers
from firstsight.targets.defects import DEFECT, FALSE_ALARMS, Defects


def check_goal(goal: Goal) -> None:
    if goal.class_weight:
        raise FirstsightError("--class-weight does nothing for a detector. Use --false-alarms.")
    if set(goal.min_recall or ()) - {DEFECT}:
        raise FirstsightError(f"For a detector, --min-recall must be like {DEFECT}=0.95.")


def promise_of(target: Defects, held_out: Answers) -> DetectorFacts:
    """A recall target may have lowered the threshold, and so raised the rate."""
    if target.min_recall and not held_out.truth.values.any():
        raise FirstsightError(
            "--min-recall needs defects that a person has labelled, outside a test set that was "
            "given. Review some with firstsight label, and add them with train --from and --add."
        )
    good, rate = held_out.take(held_out.truth.values == 0), target.false_alarms or FALSE_ALARMS
    if target.threshold < target.fit_decision(held_out).threshold:
        alarms = target.decide(good.outputs).sum()
        rate = max(rate, float((alarms + 1) / (len(good.rows) + 1)))
    needed = ceil(1 / rate - 1)
    if good.group_count < needed:
        message = (
            f"A rate of {rate:.1%} false alarms cannot be promised: that takes {needed:,} "
            f"unrelated good images, and there are {good.group_count:,}."
        )
        warn("false-alarms-unsure", message, "The threshold is an estimate. Add good images.")
    return DetectorFacts(target.threshold, rate, good.group_count, needed)


def check_promise(run: RunRecord) -> None:
    if run.broken_promise is not None:
        assert run.detection
        message = (
            f"{run.broken_promise:.0%} of the good test images raised a false alarm, and the "
            f"threshold was set for {run.detection.false_alarms:.1%}. They differ from the "
            "training images, perhaps in their light or their batch."
        )
        advice = "Add good images like them to the training, or lower --false-alarms."
        warn("false-alarms-unmet", message, advice, CRITICAL)


def check_reviewed_defects(held_out: Answers, labels: Labels) -> None:
    """Whoever reviews alarms finds the defects that raised one, and few of the others."""
    givers = labels.given_by[held_out.rows[held_out.truth.values == 1]]
    if reviewed := int((givers == ON_PAGE).sum()):
        message = (
            f"{reviewed:,} of the {len(givers):,} held-out defects were found by reviewing alarms, "
            "so their recall is too high. The defects that it misses are not among them."
        )
        warn("recall-unsure", message, "To measure recall, label every image of one shift.")
