"""--min-recall: moving a class's threshold until enough of its held-out images are caught.

The threshold is the class's entry in the target's decision. The probabilities do not move.

Of n held-out images of a class, let the threshold miss the m hardest and just catch the next. A new
image is equally likely to fall in any of the n + 1 gaps, so its chance of being missed is
(m + 1) / (n + 1). The largest m that keeps this within the target is taken.
"""

from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np

from firstsight.findings import warn
from firstsight.selection.decisions import HeldOut
from firstsight.targets.target import Target

_MOST_ROUNDS = 30
_HAIR = 1e-3  # past the image that sets the threshold


@dataclass(frozen=True)
class RecallTarget:
    """The shares are measured on the held-out rows, with and without the threshold."""

    label: object
    target: float
    count: int  # of unrelated held-out images
    needed: int  # for the target to be promised
    offset: float
    recall: float | None
    precision: float | None
    recall_before: float | None
    precision_before: float | None

    def check(self) -> None:
        if self.count < self.needed:
            message = (
                f"A recall of {self.target:.0%} for {self.label} cannot be promised: that takes "
                f"{self.needed:,} unrelated images of it to set the threshold by, and there are "
                f"{self.count:,}."
            )
            warn("recall-unsure", message, "Add images of it, or lower --min-recall.")
        elif (self.recall or 0) < self.target:
            message = f"The recall of {self.label} is {self.recall:.1%}, under its target."
            warn("recall-unmet", message, "The targets pull against each other. Lower one.")


def meet_targets(
    given: Target, held_out: HeldOut, wanted: dict[str, float]
) -> tuple[Target, list[RecallTarget]]:
    """Offsets only ever favour a class."""
    classes, logits = given.classes, held_out.logits + given.decision
    targets = {list(map(str, classes)).index(name): share for name, share in wanted.items()}
    ticks = {place: given.is_named(held_out.truth, place) for place in targets}
    counts = {place: len(np.unique(held_out.groups[ticks[place] == 1])) for place in targets}
    offsets = np.zeros(len(classes))
    for _ in range(_MOST_ROUNDS):  # favouring one class takes images from another
        before = offsets.copy()
        for place in (place for place in targets if counts[place]):
            own = logits[ticks[place] == 1] + offsets
            shortfalls = np.sort(given.shortfalls(own, place))[::-1]
            missed = max(0, (counts[place] + 1) * (1 - targets[place]) - 1)
            shortfall = shortfalls[floor(missed * len(own) / counts[place] + 1e-9)]
            offsets[place] += shortfall + _HAIR if shortfall >= 0 else 0
        if np.array_equal(offsets, before):
            break
    results = []
    for place, target in targets.items():
        after, then = (given.shortfalls(logits + o, place) < 0 for o in (offsets, 0))
        needed, shares = ceil(target / (1 - target) - 1e-9), [after, then]
        figures = (share for is_answer in shares for share in _shares(is_answer, ticks[place]))
        results.append(
            RecallTarget(
                classes[place], target, counts[place], needed, float(offsets[place]), *figures
            )
        )
    return replace(given, decision=given.decision + offsets, min_recall=wanted), results


def _shares(is_answer: np.ndarray, ticks: np.ndarray) -> list[float | None]:
    """Recall and precision."""
    hits = int((is_answer & (ticks == 1)).sum())
    totals = (ticks == 1, is_answer & (ticks >= 0))
    return [hits / int(total.sum()) if total.any() else None for total in totals]
