"""A run or an evaluation in a few lines, each a heading and a text. The verdict comes first."""

from html import escape

from firstsight.report import formatting
from firstsight.report.advice import first_fix, other_ways
from firstsight.report.formatting import Lines, Record, aligned, between, under
from firstsight.report.kinds import KINDS
from firstsight.utils.text import counted, some_of


def run_summary(record: Record) -> Lines:
    counts, scores = record["counts"], record["test"] or record["validation"]
    yield from _verdict(record, scores, "Test" if record["test"] else "Validation")
    if series := formatting.lower_on_new_series(record):
        share = f"{series['accuracy']:.1%} ({between(series['interval'])})"
        yield (
            "New series",
            f"The photos come in series. On a new shelf, place or day, expect {share}.",
        )
    yield "Model", formatting.model_in_words(record["best"]["classifier"], record["features"])
    if tuning := record.get("fine_tuning"):
        yield "", formatting.tuning_in_words(tuning)
    if "recall" in record["best"]:
        yield "", f"Its search finds {record['best']['recall']:.1%} of the 10 nearest, on a sample."
    compared = record["compared"] if len(record["compared"]) > 1 else []
    yield from under(
        "Features", map("{accuracy:6.1%} ± {standard_error:.1%}  {features}".format_map, compared)
    )
    things = "vectors" if record["features"]["kind"] == "vectors" else "images"
    parts = ", ".join(f"{count:,} {split}" for split, count in counts.items() if count)
    kinds = f" in {len(record['classes']):,} {record['target']}" * (record["target"] != "defects")
    yield "Data", f"{sum(counts.values()):,} {things}{kinds}: {parts}"
    if related := record["related"]:
        groups = counted(len(related), "group")
        yield (
            "",
            f"{sum(map(len, related)):,} related {things} stay together, in {groups}",
        )
    if changes := record["changes"]:
        yield "Changes", _changes(changes)
    yield from KINDS[record["target"]].details(scores) if scores else ()
    yield from under("Target", map(formatting.target_in_words, record["recall_targets"]))
    yield from under("Threshold", detection_in_words(record))
    suspects, how_many = formatting.sure_suspects(record)
    if suspects:
        yield "Check", f"{how_many} that may be wrong, or just hard: {some_of(suspects, 2)}"
    curve = record["learning_curve"]
    more = [curve["advice"]] if curve and curve["trend"] != "unclear" else []
    yield from under("To improve", [first_fix(record, scores), *more, *other_ways(record, scores)])


def evaluation_summary(record: Record) -> Lines:
    scores = record if record["count"] else None
    yield from _verdict(record, scores, "Test")
    yield from KINDS[record["target"]].details(scores) if scores else ()
    yield from under("Target", map(outcome_in_words, record["recall_targets"]))
    if shares := record["shares"]:
        yield "Shares", f"of {shares['count']:,} images, with {shares['labelled']:,} labelled"
        yield from under("", aligned(list(map(_share, shares["per_class"].items()))))
        if not shares["is_random"]:
            yield (
                "",
                "For intervals, label a random sample, and add --random-sample.",
            )


def decision_summary(result: Record) -> Lines:
    for table in result["decisions"]:
        weight = f" A miss costs {table['weight']:.3g}." * (table["weight"] != 1)
        yield (
            "Class",
            "{label}: {count:,} held-out images of it, {others:,} of others.".format_map(table)
            + weight,
        )
        yield "", "threshold   misses   false alarms   cost per image"
        figures = "{misses:9,}{false_alarms:15,}{cost:17.3f}".format_map
        for row in table["rows"]:
            yield "", f"{row['threshold']:9.1%}{figures(row)}{'   now' * row['is_current']}"
        name = "always" if table["constant"]["is_always"] else "never"
        yield "", f"{name:>9}{figures(table['constant'])}   the best constant answer"
    yield from under("Target", map(formatting.target_in_words, result["recall_targets"]))
    if "path" in result:
        yield from under(
            "Test", KINDS[result["target"]].verdict(result["test"]) if result["test"] else []
        )
        yield "Saved", result["path"]


def outcome_in_words(target: Record) -> str:
    wanted = "{label}, recall of {target:.0%}".format_map(target)
    if target["recall"] is None:
        return f"{wanted}: there is no image of it here."
    could_be_chance = target["interval"][1] >= target["target"]
    outcome = "met" if target["is_met"] else "not met" + ", which could be chance" * could_be_chance
    return f"{wanted}: {outcome}. It is {target['recall']:.1%} ({between(target['interval'])})."


def detection_in_words(record: Record) -> list[str]:
    if not (found := record.get("detection")):
        return []
    lines = [
        "A score above {threshold:.2f} is a defect. About {false_alarms:.0%} of new good images "
        "will pass that by mistake, and fewer with a lower --false-alarms.".format_map(found),
        "Promising that rate takes {needed:,} good images that are not copies of each other, and "
        "there are {count:,}.".format_map(found),
    ]
    if maps := found["maps"]:
        lines.append(
            "The hottest point is on the mask for {hits:.0%} of {count:,} defects.".format_map(maps)
        )
    return lines


def _verdict(record: Record, scores: Record | None, heading: str) -> Lines:
    verdict = KINDS[record["target"]].verdict
    if scores:
        yield from under(
            heading, filter(None, [*verdict(scores), formatting.source_in_words(record, scores)])
        )
    else:
        yield "Test", "There is no figure: no image could fairly be tested."
    if everyone := formatting.on_all(record):
        yield "With leaks", f"{verdict(everyone)[0]}, counting those that the model or you had seen"


def _share(pair: tuple[str, Record]) -> tuple[str, str]:
    name, row = pair
    return name, f"{row['share']:6.1%}" + (
        f"  ({between(row['interval'])})" if row["interval"] else ""
    )


def robustness_summary(robustness: Record) -> Lines:
    yield (
        "Robustness",
        "simulated on {count} images, of which {baseline:.1%} are right as they are".format_map(
            robustness
        ),
    )
    yield "", formatting.worst_condition(robustness)
    yield "", f"{'':26}  mild  medium  strong"
    for name, accuracies in robustness["challenges"].items():
        yield (
            "",
            f"{name:24}" + "".join(f"{'-' if a is None else f'{a:.0%}':>8}" for a in accuracies),
        )


def as_html(lines: Lines, warnings: list[str]) -> str:
    """For a notebook, whose own styles it takes."""
    cells = '<tr><th>{}</th><td style="text-align:left;white-space:pre-wrap"><tt>{}</tt></td></tr>'
    rows = [*lines, *(("Warning", warning) for warning in warnings)]
    # Jupyter reads what stands between two dollar signs as mathematics, but not in these classes.
    body = "".join(cells.format(escape(heading), escape(text)) for heading, text in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def _changes(changes: Record) -> str:
    parts = [f"{n:,} {what}" for what in ("added", "removed", "relabelled") if (n := changes[what])]
    for what in ("added", "removed"):
        if names := changes[f"classes_{what}"]:
            parts.append(f"classes {what}: {some_of(names)}")
    for name, values in changes["settings"].items():
        parts.append("--{} from {} to {}".format(name.replace("_", "-"), *map(as_flag, values)))
    text = f"{', '.join(parts) or 'none'} since the earlier run"
    then = changes["earlier_accuracy"]
    return text if then is None else f"{text} (it scored {then:.1%})"


def as_flag(value: object) -> str:
    if value is None or value == []:
        return "its default"
    if isinstance(value, dict):
        value = [f"{name}={number}" for name, number in value.items()]
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
