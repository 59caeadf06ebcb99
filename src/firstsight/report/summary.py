"""A run or an evaluation in a few lines, each a heading and a text."""

from collections.abc import Iterable, Iterator
from html import escape

from rich.cells import cell_len

from firstsight.report import formatting
from firstsight.report.formatting import Record, describe
from firstsight.utils.text import counted, some_of

Lines = Iterator[tuple[str, str]]
_CLASSES_SHOWN = 10
_RECALL = "{recall:6.1%} of {count:<5,} ({recall_interval[0]:.0%} to {recall_interval[1]:.0%})"


def run_summary(record: Record) -> Lines:
    counts, best, features = record["counts"], record["best"], record["features"]
    parts = ", ".join(f"{count:,} {split}" for split, count in counts.items() if count)
    things = "vectors" if features["kind"] == "vectors" else "images"
    yield (
        "Data",
        f"{sum(counts.values()):,} {things} in {len(record['classes']):,} classes: {parts}",
    )
    if related := record["related"]:
        groups = counted(len(related), "group")
        yield "Related", f"{sum(map(len, related)):,} {things} in {groups}, kept together"
    if changes := record["changes"]:
        yield "Changes", _changes(changes)
    if sampled := record["sampled"]:
        shares = ", ".join(map("{features} {weight:.0%}".format_map, sampled))
        yield "Sampled", f"on {sampled[0]['rows']:,} images, the weights were {shares}"
    for place, one in enumerate(record["compared"] if len(record["compared"]) > 1 else []):
        yield (
            "" if place else "Backbones",
            "{accuracy:6.1%} ± {standard_error:.1%}  {features}".format_map(one),
        )
    name, new = (
        features["name"] if things == "images" else None,
        counted(features["computed"], "image"),
    )
    computed = f", {new} newly computed" * (features["kind"] not in ("pixels", "vectors"))
    yield "Features", f"{name or 'as given'} ({features['width']:,} numbers{computed})"
    contenders = formatting.best_of_each(record) if record["trials"] else []
    if validation := record["validation"]:
        method = validation["method"] + ", weighted by class" * bool(
            record["settings"]["class_weight"]
        )
        yield "Compared", f"{counted(len(record['trials']), 'candidate')} by {method}"
        yield from (("", f"{trial['accuracy']:6.1%}  {describe(trial)}") for trial in contenders)
    if record["dropped"]:
        yield "Dropped", formatting.screening_in_words(record["dropped"])
    yield "Chosen", describe(best)
    if any(trial["accuracy"] > best["accuracy"] for trial in contenders):
        yield "", formatting.why_chosen(record)
    if "recall" in best:
        yield "Search", f"approximate: it finds {best['recall']:.1%} of the 10 nearest, on a sample"
    if scores := record["test"] or validation:
        yield from score_summary(scores, bool(record["test"]), _unfamiliar(record))
    for target in record["recall_targets"]:
        yield "Target", formatting.target_in_words(target)
    if curve := record["learning_curve"]:
        yield "More data", curve["advice"]
    suspects, how_many = formatting.sure_suspects(record)
    if suspects:
        yield "Check", f"{how_many} that may be wrong, or just hard: {some_of(suspects, 3)}"


def score_summary(
    scores: Record, is_test: bool = True, beside: Iterable[tuple[str, str]] = ()
) -> Lines:
    yield "Test" if is_test else "Validation", formatting.accuracy_in_words(scores)
    if not is_test:
        yield "", "There is no test set. This figure chose the model, so it is a little high."
    are_many = len(scores["classes"]) > _CLASSES_SHOWN
    figures = "balanced {balanced_accuracy:.1%}, " + "top-5 {top5_accuracy:.1%}, " * are_many
    yield "", (figures + "calibration error {calibration_error:.3f}").format_map(scores)
    yield from beside
    shown = formatting.weakest_classes(scores)[:_CLASSES_SHOWN]
    width, heading = max(cell_len(name) for name, _ in shown), "Weakest" if are_many else "Recall"
    for place, (name, row) in enumerate(shown):
        recall = _RECALL.format_map(row) if row["count"] else "not available"
        yield "" if place else heading, f"{name}{' ' * (width - cell_len(name))}  {recall}"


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


def _unfamiliar(record: Record) -> Lines:
    if unfamiliar := formatting.clearly_lower_unfamiliar(record):
        share, (low, high) = unfamiliar["accuracy"], unfamiliar["interval"]
        yield (
            "Unfamiliar",
            f"{share:.1%} right ({low:.1%} to {high:.1%}) with look-alikes held out",
        )
        yield "", "Expect the first figure for more images of the same objects and scenes."
        yield "", "For new objects, places or cameras it may fall as far as the second."


def _changes(changes: Record) -> str:
    parts = [f"{n:,} {what}" for what in ("added", "removed", "relabelled") if (n := changes[what])]
    for what in ("added", "removed"):
        if names := changes[f"classes_{what}"]:
            parts.append(f"classes {what}: {some_of(names)}")
    for name, values in changes["settings"].items():
        parts.append("--{} from {} to {}".format(name.replace("_", "-"), *map(as_flag, values)))
    text, then = f"{', '.join(parts) or 'none'} since the earlier run", changes["earlier_accuracy"]
    return text if then is None else f"{text} (it scored {then:.1%})"


def as_flag(value: object) -> str:
    if value is None or value == []:
        return "its default"
    if isinstance(value, dict):
        value = [f"{name}={number}" for name, number in value.items()]
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
