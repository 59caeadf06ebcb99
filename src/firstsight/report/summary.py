"""A run or an evaluation in a few lines, each a heading and a text. The verdict comes first."""

from html import escape

from firstsight.findings import Finding
from firstsight.record import (
    LEAKS_UNCHECKED,
    Changes,
    DecisionRecord,
    Errors,
    EvaluationRecord,
    Outcome,
    RunRecord,
    Share,
    ThresholdTable,
)
from firstsight.report import formatting
from firstsight.report.advice import first_fix, other_ways
from firstsight.report.formatting import Lines, aligned, between, flag_value, under
from firstsight.report.kinds import KINDS
from firstsight.settings.settings import as_flag
from firstsight.utils.text import counted, some_of


def headline_of(record: Outcome) -> str:
    return KINDS[record.target].verdict(record.headline, record).headline + distrust(record)


def distrust(record: Outcome) -> str:
    """What follows a headline that a shortcut or a leak may wholly explain."""
    if record.shortcut and record.shortcut.accuracy is None:
        return ". This cannot be trusted: the files give the labels away"
    if record.findings_with(LEAKS_UNCHECKED):
        return ". This cannot be trusted unless the model has met none of them"
    return ""


def figure_with_leaks(record: Outcome) -> str | None:
    """The headline on all the test images, if it would read differently."""
    kind, on_all = KINDS[record.target], record.test_on_all
    if not on_all:
        return None
    if record.test and record.test.figure is not None and on_all.figure is not None:
        is_the_same = kind.figure(record.test.figure) == kind.figure(on_all.figure)
        return None if is_the_same else kind.verdict(on_all, record).headline
    return kind.verdict(on_all, record).headline


def run_summary(run: RunRecord) -> Lines:
    kind = KINDS[run.target]
    yield from _verdict(run)
    if series := formatting.lower_on_new_series(run):
        share = f"{series.accuracy:.1%} ({between(series.interval)})"
        yield (
            "New series",
            f"The photos come in series. On a new shelf, place or day, expect {share}.",
        )
    yield from under("Model", _model_lines(run))
    if len(run.compared) > 1:
        rows = [f"{c.accuracy:6.1%} ± {c.standard_error:.1%}  {c.features}" for c in run.compared]
        yield from under("Features", [*rows, *filter(None, [kind.merit_name])])
    yield from under("Data", _data_lines(run))
    if run.changes:
        yield "Changes", _changes(run.changes, run.target)
    if run.headline:
        yield from kind.details(run.headline)
    yield from under("Target", map(formatting.target_in_words, run.recall_targets))
    if run.detection:
        yield from under("Threshold", formatting.detection_in_words(run.detection))
    if formatting.sure_suspects(run)[0]:
        suspects = [suspect.path for suspect in run.suspects]
        how_many = counted(len(suspects), "label")
        yield (
            "Check",
            f"{how_many} may be wrong, or just hard, the surest first: {some_of(suspects, 2)}",
        )
    advice = [first_fix(run)]
    if run.learning_curve and run.learning_curve.trend != "unclear":
        advice.append(run.learning_curve.advice)
    yield from under("To improve", advice + other_ways(run))


def evaluation_summary(record: EvaluationRecord) -> Lines:
    yield from _verdict(record)
    if record.test:
        yield from KINDS[record.target].details(record.test)
    yield from under("Target", map(formatting.outcome_in_words, record.recall_targets))
    if shares := record.shares:
        yield "Shares", f"of {shares.count:,} images, with {shares.labelled:,} labelled"
        yield from under("", aligned([(n, _share(one)) for n, one in shares.per_class.items()]))
        if not shares.is_random:
            yield "", "For intervals, label a random sample, and add --random-sample."


def decision_summary(result: DecisionRecord, saved: RunRecord | None) -> Lines:
    for table in result.decisions:
        yield from under("Class", _table_lines(table, are_scores=bool(result.detection)))
    if result.detection:
        yield from under("Threshold", formatting.detection_in_words(result.detection))
    yield from under("Target", map(formatting.target_in_words, result.recall_targets))
    if saved:
        yield from _verdict(saved)
        yield "Saved", str(result.path)


def as_html(lines: Lines, findings: list[Finding]) -> str:
    """For a notebook, whose own styles it takes."""
    cells = '<tr><th>{}</th><td style="text-align:left;white-space:pre-wrap"><tt>{}</tt></td></tr>'
    rows = [*lines, *(("Warning", str(finding)) for finding in findings)]
    # Jupyter reads what stands between two dollar signs as mathematics, but not in these classes.
    body = "".join(cells.format(escape(heading), escape(text)) for heading, text in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def _verdict(record: Outcome) -> Lines:
    if record.headline:
        context = KINDS[record.target].verdict(record.headline, record).context
        lines = [headline_of(record), context, formatting.source_in_words(record)]
        yield from under("Test" if record.test else "Validation", filter(None, lines))
    else:
        yield "Test", "There is no figure: no image could fairly be tested."
    if by_group := record.test_by_group:
        yield from under("By group", KINDS[record.target].verdict(by_group, record, "group"))
    if (shortcut := record.shortcut) and shortcut.interval:
        share = f"{shortcut.accuracy:.1%} ({between(shortcut.interval)})"
        yield "Shortcut", f"{share} of the {shortcut.count:,} images whose files give no hint"
    if figure := figure_with_leaks(record):
        yield "With leaks", f"{figure}, counting those that the model or you had seen"


def _model_lines(run: RunRecord) -> list[str]:
    lines = [formatting.model_in_words(run.best.classifier, run.features)]
    if run.fine_tuning:
        lines.append(formatting.tuning_in_words(run.fine_tuning))
        if merit := KINDS[run.target].merit_name:
            lines.append(f"Each of those is {merit.lower()}.")
    if run.best.recall is not None:
        lines.append(f"Its search finds {run.best.recall:.1%} of the 10 nearest, on a sample.")
    return lines


def _data_lines(run: RunRecord) -> list[str]:
    things = "vectors" if run.features["kind"] == "vectors" else "images"
    parts = ", ".join(f"{count:,} {split}" for split, count in run.counts.items() if count)
    lines = [f"{run.image_count:,} {things}{KINDS[run.target].data_in_words(run)}: {parts}"]
    if run.related:
        count, groups = sum(map(len, run.related)), counted(len(run.related), "group")
        lines.append(f"{count:,} related {things} stay together, in {groups}")
    return lines


def _table_lines(table: ThresholdTable, are_scores: bool) -> list[str]:
    def figures(row: Errors) -> str:
        if not are_scores:
            return f"{row.misses:9,}{row.false_alarms:15,}{row.cost:17.3f}"
        recall = f"{1 - row.misses / table.count:.1%}" if table.count else "unknown"
        rate = row.false_alarms / table.others
        return f"{row.misses:9,}{row.false_alarms:15,}{recall:>9}{rate:17.1%}"

    title = f"{table.label}: {table.count:,} held-out images of it, {table.others:,} of others."
    if table.weight != 1:
        title += f" A miss costs {table.weight:.3g}."
    last_headings = "recall   rate of alarms" if are_scores else "cost per image"
    lines = [title, f"threshold   misses   false alarms   {last_headings}"]
    for row in table.rows:
        threshold = f"{row.threshold:9.2f}" if are_scores else f"{row.threshold:9.1%}"
        lines.append(f"{threshold}{figures(row)}{'   now' if row.is_current else ''}")
    if not are_scores:
        constant = "always" if table.constant.is_always else "never"
        lines.append(f"{constant:>9}{figures(table.constant)}   the best constant answer")
    return lines


def _share(one: Share) -> str:
    return f"{one.share:6.1%}  ({between(one.interval)})" if one.interval else f"{one.share:6.1%}"


def _changes(changes: Changes, target: str) -> str:
    counts = {"added": changes.added, "removed": changes.removed, "relabelled": changes.relabelled}
    parts = [f"{count:,} {what}" for what, count in counts.items() if count]
    for what, names in (("added", changes.classes_added), ("removed", changes.classes_removed)):
        if names:
            parts.append(f"classes {what}: {some_of(names)}")
    for name, (old, new) in changes.settings.items():
        parts.append(f"{as_flag(name)} from {flag_value(old)} to {flag_value(new)}")
    text = f"{', '.join(parts) or 'none'} since the earlier run"
    if changes.earlier_accuracy is None:
        return text
    kind = KINDS[target]
    return f"{text} (its {kind.figure_name} was {kind.figure(changes.earlier_accuracy)})"
