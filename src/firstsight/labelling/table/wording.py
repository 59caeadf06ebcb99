"""A step of the journal, as the page names it when it is undone."""

from firstsight.data.journal.journal import MERGE, OUTSIDE, Step
from firstsight.utils.text import counted, quoted


def step_in_words(step: Step) -> str:
    before, after = step.classes or ([], [])
    if step.kind == OUTSIDE:
        return "the save from outside this page"
    if step.kind == MERGE:
        return "putting back what an older copy lacked"
    if step.renamed:
        old, new = step.renamed
        if not new:
            return f"removing “{old}”"
        return f"merging “{old}” into “{new}”" if new in before else f"renaming “{old}” to “{new}”"
    if step.changes:
        return counted(len(step.changes), "label")
    return f"adding {quoted([name for name in after if name not in before])}"
