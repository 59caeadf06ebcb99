"""What `compare` found, in lines for the terminal."""

import numpy as np

from firstsight.evaluation.comparison import ClassChange, Comparison, Comparisons, RunSummary
from firstsight.report.formatting import Lines, aligned, flag_value, under
from firstsight.report.kinds import KINDS
from firstsight.settings.settings import as_flag
from firstsight.utils.text import counted, with_unit

_CHANGES_SHOWN, _CLASSES_SHOWN = 10, 20


def comparison_summary(result: Comparisons) -> Lines:
    for run in result.runs:
        yield from under("Run", _run_lines(run))
    for pair in result.comparisons:
        yield "", ""
        yield "Compared", f"{pair.runs[1]} against {pair.runs[0]}"
        flags = [
            f"{as_flag(name)}: {flag_value(new)}, against {flag_value(old)}"
            for name, (old, new) in pair.settings.items()
        ]
        yield from under("Settings", flags or ["the same"])
        yield from _test_sets(pair)
        if pair.shared:
            yield from _difference(pair) if pair.accuracies else _difference_in_error(pair)
            better = (
                f"{pair.better} is better." if pair.better else "The difference could be chance."
            )
            yield "Verdict", better
            yield from _changes(pair)


def _run_lines(run: RunSummary) -> list[str]:
    kind = KINDS[run.target]
    lines = [f"{run.path}: {run.chosen}; {run.features}; {run.train:,} training images"]
    if run.accuracy is not None and run.interval:
        figure, low, high = map(kind.figure, [run.accuracy, *run.interval])
        lines.append(f"{kind.figure_name} {figure} on {run.count:,} (95% interval {low} to {high})")
    if not run.answers:
        why = "its test images are gone" if run.count else "it has no test set"
        lines.append(f"It has no answers to compare: {why}.")
    return lines


def _test_sets(pair: Comparison) -> Lines:
    if not pair.same_test_set:
        shared = f"Only the {counted(pair.shared, 'image')} in both are compared."
        yield "Test sets", f"They differ. {shared if pair.shared else 'No image is in both.'}"
        yield "", f"To keep a run's test set, train with --from {pair.runs[0]}"
    if pair.relabelled:
        yield "Labels", f"{pair.relabelled:,} differ. Each run is scored by its own."


def _difference(pair: Comparison) -> Lines:
    assert pair.costs and pair.accuracies and pair.interval and pair.difference is not None
    low, high = (100 * end for end in pair.interval)
    points = f"{100 * pair.difference:+.1f} points on {counted(pair.shared, 'image')}"
    yield "Difference", f"{points} (95% interval {low:+.1f} to {high:+.1f})"
    if not np.allclose(np.add(pair.costs, pair.accuracies), 1):
        before, after = pair.costs
        yield "Cost", f"{after:.3f} an image, against {before:.3f}, by the weights of the mistakes"
    if wanted := pair.goal["min_recall"]:
        meets = [run for run, is_met in zip(pair.runs, pair.meets_recall, strict=True) if is_met]
        who = " and ".join(meets) or "neither"
        yield "Target", f"A recall of {flag_value(wanted)} is met, within chance, by {who}."


def _difference_in_error(pair: Comparison) -> Lines:
    assert pair.costs and pair.saving_interval
    before, after = (with_unit(cost, like=max(pair.costs)) for cost in pair.costs)
    low, high = (with_unit(end, like=max(pair.costs)) for end in pair.saving_interval)
    errors = f"The mean error is {after}, against {before}, on {counted(pair.shared, 'image')}."
    yield "Difference", f"{errors} The 95% interval of its fall is {low} to {high}."


def _changes(pair: Comparison) -> Lines:
    def size(change: ClassChange) -> float:
        return abs((change.recalls[1] or 0) - (change.recalls[0] or 0))

    ranked = sorted(pair.per_class.items(), key=lambda row: -size(row[1]))[:_CLASSES_SHOWN]
    yield from under("Recall", aligned([(name, _class_change(row)) for name, row in ranked]))
    for heading, gain in (("Now right", 1), ("Now wrong", -1), ("Other", 0)):
        lines = [
            f"{one.path} is {one.label}. The answer went from {one.answers[0]} to {one.answers[1]}."
            for one in pair.changed
            if one.gain == gain
        ]
        if len(lines) > _CHANGES_SHOWN:
            lines[_CHANGES_SHOWN:] = [
                f"and {len(lines) - _CHANGES_SHOWN:,} more, which --json lists"
            ]
        yield from under(heading, lines)


def _class_change(change: ClassChange) -> str:
    before, after = ("none" if share is None else f"{share:.1%}" for share in change.recalls)
    wrong = "given wrongly from {:,} to {:,} times".format(*change.false_alarms)
    return f"from {before:>6} to {after:>6} of {change.count:<5,} {wrong}"
