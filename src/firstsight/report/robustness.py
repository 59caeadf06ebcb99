"""What `evaluate --robustness` found, in words."""

from firstsight.evaluation.robustness import Robustness
from firstsight.report.formatting import Lines

_CLEAR_FALL = 0.1


def worst_condition(robustness: Robustness) -> str:
    name, accuracies = next(iter(robustness.challenges.items()))
    lowest = min(accuracy or 0 for accuracy in accuracies)
    if lowest > robustness.baseline - _CLEAR_FALL:
        return "No condition lowers the accuracy by much."
    return (
        f"The worst condition is {name}, where it falls to {lowest:.0%}. If real photos will vary "
        "in that way, add some that do."
    )


def robustness_summary(robustness: Robustness) -> Lines:
    baseline = f"of which {robustness.baseline:.1%} are right as they are"
    yield "Robustness", f"simulated on {robustness.count} images, {baseline}"
    yield "", worst_condition(robustness)
    yield "", f"{'':26}  mild  medium  strong"
    for name, accuracies in robustness.challenges.items():
        cells = ("-" if accuracy is None else f"{accuracy:.0%}" for accuracy in accuracies)
        yield "", f"{name:24}" + "".join(f"{cell:>8}" for cell in cells)
