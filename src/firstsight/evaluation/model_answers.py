"""A model's own answers may train the next model, but never test or calibrate it.

That holds for corrected ones too. A person who changes only what looks wrong leaves the model's
other mistakes in, and a model that repeats them would be scored as right.
"""

import numpy as np

from firstsight.data.labels import MODEL, TEST, TRAIN, UNASSIGNED, UNUSED, VAL
from firstsight.errors import FirstsightError
from firstsight.findings import NOTE, warn
from firstsight.labelled import LabelledImages
from firstsight.utils.text import counted

BLIND_LABELS = (
    "For more labels that can test, run firstsight label on new photos, and choose “Measure on "
    "more photos”. If a person has checked every row, use --keep answers."
)


def with_answers_in_training(data: LabelledImages) -> LabelledImages:
    """Those for a copy of a person's image, or a relative of a held-out one, are left out."""
    labels, copies = data.labels, data.images.relations.copies
    is_answer = labels.given_by == MODEL
    if not is_answer.any():
        return data
    for split in (VAL, TEST):
        if split in labels.splits and split not in labels.splits[~is_answer]:
            raise refusal(f"The {split} set")
    is_held_out = np.isin(labels.splits, (VAL, TEST)) & ~is_answer
    is_unused = np.isin(copies, copies[~is_answer]) | np.isin(data.groups, data.groups[is_held_out])
    splits = np.where(labels.splits == UNASSIGNED, UNASSIGNED, TRAIN).astype(object)
    splits[is_unused] = UNUSED
    warn_of_answers(int(is_answer.sum()), "train the model, but do not test or calibrate it")
    return data.with_splits(np.where(is_answer, splits, labels.splits))


def warn_of_answers(count: int, use: str) -> None:
    message = f"{counted(count, 'label')} began as a model's answers, so they {use}."
    warn("model-answers", message, BLIND_LABELS, NOTE)


def refusal(what: str) -> FirstsightError:
    return FirstsightError(
        f"{what} holds only a model's answers, which cannot test a model even when corrected. "
        f"{BLIND_LABELS}"
    )
