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
    given: Target,
    scores: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    wanted: dict[str, float],
) -> tuple[Target, list[RecallTarget]]:
    """`scores`, `labels` and `groups` are of held-out rows. Offsets only ever favour a class."""
    classes = given.classes
    targets = {list(map(str, classes)).index(name): share for name, share in wanted.items()}
    logits, offsets = given.calibration.logits(scores) + given.decision, np.zeros(len(classes))
    counts = {place: len(np.unique(groups[labels == place])) for place in targets}
    for _ in range(_MOST_ROUNDS):  # favouring one class takes images from another
        before = offsets.copy()
        for place in (place for place in targets if counts[place]):
            own = logits[labels == place] + offsets
            shortfalls = np.sort(np.delete(own, place, axis=1).max(axis=1) - own[:, place])[::-1]
            missed = max(0, (counts[place] + 1) * (1 - targets[place]) - 1)
            shortfall = shortfalls[floor(missed * len(own) / counts[place] + 1e-9)]
            offsets[place] += shortfall + _HAIR if shortfall >= 0 else 0
        if np.array_equal(offsets, before):
            break

    answers = (logits + offsets).argmax(axis=1), logits.argmax(axis=1)
    results = [
        RecallTarget(
            classes[place], target, counts[place], ceil(target / (1 - target) - 1e-9),
            float(offsets[place]),
            *(share for answer in answers for share in _shares(answer == place, labels == place)),
        )
        for place, target in targets.items()
    ]  # fmt: skip
    return replace(given, decision=given.decision + offsets), results


def _shares(is_answer: np.ndarray, is_true: np.ndarray) -> list[float | None]:
    """Recall and precision."""
    hits = int((is_answer & is_true).sum())
    return [hits / int(total.sum()) if total.any() else None for total in (is_true, is_answer)]
