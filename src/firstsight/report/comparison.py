"""What `compare` found, in lines for the terminal."""

from firstsight.report.formatting import Record
from firstsight.report.summary import Lines, as_flag
from firstsight.utils.text import counted

_CHANGES_SHOWN = 10


def comparison_summary(result: Record) -> Lines:
    for run in result["runs"]:
        yield "Run", "{path}: {chosen}; {features}; {train:,} training images".format_map(run)
        if run["accuracy"] is not None:
            share, (low, high) = "{accuracy:.1%} of {count:,}".format_map(run), run["interval"]
            yield "", f"{share} right (95% interval {low:.1%} to {high:.1%})"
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
        yield from _under("Settings", flags or ["the same"])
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
    better = pair["runs"][low > 0]
    yield "", "That could be chance." if low <= 0 <= high else f"{better} is better."
    for heading, gain in (("Now right", 1), ("Now wrong", -1), ("Other", 0)):
        lines = [
            "{path} is {label}. The answer went from {answers[0]} to {answers[1]}.".format_map(
                image
            )
            for image in pair["changed"]
            if image["gain"] == gain
        ]
        more = [f"and {len(lines) - _CHANGES_SHOWN:,} more, which --json lists"]
        yield from _under(heading, lines[:_CHANGES_SHOWN] + more * (len(lines) > _CHANGES_SHOWN))


def _under(heading: str, lines: list[str]) -> Lines:
    return (("" if place else heading, line) for place, line in enumerate(lines))
