"""What `compare` found, in lines for the terminal."""

import numpy as np

from firstsight.report.formatting import Lines, Record, aligned, under
from firstsight.report.summary import as_flag
from firstsight.utils.text import counted

_CHANGES_SHOWN, _CLASSES_SHOWN = 10, 20


def comparison_summary(result: Record) -> Lines:
    for run in result["runs"]:
        yield "Run", "{path}: {chosen}; {features}; {train:,} training images".format_map(run)
        if run["accuracy"] is not None:
            share = "{accuracy:.1%} of {count:,}".format_map(run)
            (low, high) = run["interval"]
            yield "", f"{share} (95% interval {low:.1%} to {high:.1%})"
        if not run["answers"]:
            why = "its test images are gone" if run["count"] else "it has no test set"
            yield "", f"It has no answers to compare: {why}."
    for pair in result["comparisons"]:
        yield "", ""
        yield "Compared", "{1} against {0}".format(*pair["runs"])
        flags = [
            f"--{name.replace('_', '-')}: {as_flag(new)}, against {as_flag(old)}"
            for name, (old, new) in pair["settings"].items()
        ]
        yield from under("Settings", flags or ["the same"])
        yield from _difference(pair)


def _difference(pair: Record) -> Lines:
    shared = counted(pair["shared"], "image")
    if not pair["same_test_set"]:
        rest = (
            f"Only the {shared} in both are compared." if pair["shared"] else "No image is in both."
        )
        yield "Test sets", f"They differ. {rest}"
        yield "", f"To keep a run's test set, train with --from {pair['runs'][0]}"
    if pair["relabelled"]:
        yield "Labels", f"{pair['relabelled']:,} differ. Each run is scored by its own."
    if not pair["shared"]:
        return
    low, high = (100 * end for end in pair["interval"])
    points = f"{100 * pair['difference']:+.1f} points on {shared}"
    yield "Difference", f"{points} (95% interval {low:+.1f} to {high:+.1f})"
    if not np.allclose(np.add(pair["costs"], pair["accuracies"]), 1):
        yield (
            "Cost",
            "{1:.3f} an image, against {0:.3f}, by the weights of the mistakes".format(
                *pair["costs"]
            ),
        )
    if wanted := pair["goal"]["min_recall"]:
        meets = zip(pair["runs"], pair["meets_recall"], strict=True)
        who = " and ".join(run for run, is_met in meets if is_met) or "neither"
        yield "Target", f"A recall of {as_flag(wanted)} is met, within chance, by {who}."
    yield (
        "Verdict",
        f"{pair['better']} is better." if pair["better"] else "The difference could be chance.",
    )
    rows = sorted(
        pair["per_class"].items(),
        key=lambda row: -abs(np.diff([r or 0 for r in row[1]["recalls"]])[0]),
    )
    yield from under(
        "Recall", aligned([(name, _class_change(row)) for name, row in rows[:_CLASSES_SHOWN]])
    )
    for heading, gain in (("Now right", 1), ("Now wrong", -1), ("Other", 0)):
        lines = [
            "{path} is {label}. The answer went from {answers[0]} to {answers[1]}.".format_map(
                image
            )
            for image in pair["changed"]
            if image["gain"] == gain
        ]
        more = [f"and {len(lines) - _CHANGES_SHOWN:,} more, which --json lists"]
        yield from under(heading, lines[:_CHANGES_SHOWN] + more * (len(lines) > _CHANGES_SHOWN))


def _class_change(row: Record) -> str:
    before, after = ("none" if share is None else f"{share:.1%}" for share in row["recalls"])
    alarms = "false alarms from {:,} to {:,}".format(*row["false_alarms"])
    return f"from {before:>6} to {after:>6} of {row['count']:<5,} {alarms}"
