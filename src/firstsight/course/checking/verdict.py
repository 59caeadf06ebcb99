"""What a checker found, and how it finds the words for a wrong value."""

from dataclasses import dataclass

import numpy as np

from firstsight.course.checking.common_mistakes import RIGHT


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if nothing is wrong. `subject` is "svm", "softmax", "distances" or a layer's name."""

    subject: str
    slips: list[str]

    def __bool__(self) -> bool:
        return not self.slips

    def __str__(self) -> str:
        if self.subject == "distances":
            passed = "The distances match the reference."
            failed = "The distances differ from the reference:"
        elif self.subject in ("svm", "softmax"):
            passed = f"The loss and the gradient match the reference {self.subject} loss."
            failed = f"This differs from the reference {self.subject} loss:"
        else:
            passed = f"The forward and the backward pass match the reference {self.subject}."
            failed = f"This differs from the reference {self.subject}:"
        return passed if self else "\n- ".join([failed, *self.slips])

    def __repr__(self) -> str:
        return f"<Verdict: {'passed' if self else 'failed'}>"


def matching(value: np.ndarray, known: dict[str, np.ndarray]) -> str | None:
    """The tolerance allows for float32, and for a small constant inside a logarithm."""
    return next((words for words, v in known.items() if np.allclose(value, v, 1e-4, 1e-5)), None)


def slips_in(
    part: str, value: np.ndarray, known: dict[str, np.ndarray], array_name: str
) -> list[str]:
    """Nothing if `value` is right. Otherwise the mistake that gives it, or its worst entry."""
    if (words := matching(value, known)) == RIGHT:
        return []
    if words is None and not value.ndim:
        words = f"is {value:.6g} on a small random problem, and should be {known[RIGHT]:.6g}"
    elif words is None:
        index = np.unravel_index(np.abs(value - known[RIGHT]).argmax(), value.shape)
        words = (
            f"is {value[index]:.6g} at {array_name}[{', '.join(map(str, index))}] on a small "
            f"random problem, and should be {known[RIGHT][index]:.6g}"
        )
    return [f"The {part} {words}."]
