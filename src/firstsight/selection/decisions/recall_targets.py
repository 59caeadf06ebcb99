"""--min-recall: moving a class's threshold until enough of its held-out images are caught.

The threshold is the class's entry in the target's decision. The probabilities do not move.

Of n held-out images of a class, let the threshold miss the m hardest and just catch the next. A new
image is equally likely to fall in any of the n + 1 gaps, so its chance of being missed is
(m + 1) / (n + 1). The largest m that keeps this within the target is taken.
"""

from dataclasses import replace
from math import ceil, floor

import numpy as np

from firstsight.findings import warn
from firstsight.record import RecallTarget
from firstsight.targets.answers import Answers
from firstsight.targets.classification import Classification

_MOST_ROUNDS = 30
_SLACK = 1e-3  # past the image that sets the threshold


def meet_targets(
    given: Classification, held_out: Answers, wanted: dict[str, float]
) -> tuple[Classification, list[RecallTarget]]:
    """A threshold only ever moves in its class's favour."""
    shares = {given.names.index(name): share for name, share in wanted.items()}
    own = {n: held_out.take(given.objective.is_positive(held_out.truth, n).values) for n in shares}
    target = replace(given, decision=given.decision.copy(), min_recall=wanted)
    for _ in range(_MOST_ROUNDS):  # favouring one class takes images from another
        before = target.decision.copy()
        for place, share in shares.items():
            if groups := own[place].group_count:
                margins = np.sort(target.margins(own[place].outputs, place))
                missed = max(0, (groups + 1) * (1 - share) - 1)
                hardest = margins[floor(missed * len(margins) / groups + 1e-9)]
                if hardest + target.decision[place] <= 0:
                    target.decision[place] = _SLACK - hardest
        if np.array_equal(target.decision, before):
            break

    results = [
        RecallTarget(
            given.classes[place],
            share,
            own[place].group_count,
            ceil(share / (1 - share) - 1e-9),
            float(target.decision[place] - given.decision[place]),
            *_recall_and_precision(target, held_out, place),
            *_recall_and_precision(given, held_out, place),
        )
        for place, share in shares.items()
    ]
    for result in results:
        _check(result)
    return target, results


def _recall_and_precision(
    target: Classification, held_out: Answers, place: int
) -> tuple[float | None, float | None]:
    positive = target.objective.is_positive(held_out.truth, place)
    is_answer = target.margins(held_out.outputs, place) + target.decision[place] > 0
    found, right = is_answer[positive.values], positive.values[is_answer & positive.is_known]
    return float(found.mean()) if len(found) else None, float(right.mean()) if len(right) else None


def _check(result: RecallTarget) -> None:
    if result.count < result.needed:
        message = (
            f"A recall of {result.target:.0%} for {result.label} cannot be promised. That takes "
            f"{result.needed:,} unrelated images of it, and there are {result.count:,}."
        )
        warn("recall-unsure", message, "Add images of it, or lower --min-recall.")
    elif (result.recall or 0) < result.target:
        message = f"The recall of {result.label} is {result.recall:.1%}, under its target."
        warn("recall-unmet", message, "The targets work against each other. Lower one.")
