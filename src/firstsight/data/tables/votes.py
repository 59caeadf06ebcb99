"""One label for an image that has several rows: of one annotator, or of several who disagree."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from firstsight.data.label_names import folded
from firstsight.data.labels import TagSet, names_in
from firstsight.data.tables.columns import UNANSWERED, Table
from firstsight.findings import NOTE, warn
from firstsight.utils.text import counted

ANNOTATOR_HEADINGS = (
    "(annotator|rater|label+er|worker|grader|reader|observer|completedby|user)(id|name)?",
)


def settled_labels(
    table: Table, labels: Sequence[str], rows_of: dict[str, list[int]]
) -> dict[str, str]:
    """By image. An empty label is a blank cell."""
    columns = table.matching(ANNOTATOR_HEADINGS)
    annotators = table.cells(columns[0]) if columns else [""] * len(labels)
    votes_for = {}
    for name, rows in rows_of.items():
        said = defaultdict(list)
        for row in rows:
            if labels[row] is not UNANSWERED:
                said[annotators[row]].append(labels[row])
        votes_for[name] = list(map(_together, said.values()))
    settled = {name: _majority(votes) for name, votes in votes_for.items()}
    _report_agreement({n: votes for n, votes in votes_for.items() if len(votes) > 1}, settled)
    return settled


def _together(labels: list[str]) -> str:
    """One annotator's rows add up."""
    given = [label for label in labels if label or isinstance(label, TagSet)]
    unknown: list[frozenset[str]] = [getattr(label, "unknown", frozenset()) for label in given]
    if len(set(map(folded, given))) <= 1 and len(set(unknown)) <= 1:
        return next(iter(given), "")
    present = (name for label in given for name in names_in(label))
    return TagSet.of(present, frozenset.intersection(*unknown))


def _majority(votes: list[str]) -> str:
    """Where each names one class, the commonest wins. Otherwise each tag is a vote of its own."""
    if len(votes) < 2:
        return next(iter(votes), UNANSWERED)
    named = list(map(_names, votes))
    counts = Counter(name for names in named for name in names)
    if max(map(len, named)) <= 1:
        (best, most), *others = Counter(map(str, votes)).most_common()
        return UNANSWERED if others and others[0][1] == most else best
    present = [name for name, count in counts.items() if 2 * count > len(votes)]
    return TagSet.of(present, [name for name, count in counts.items() if 2 * count == len(votes)])


def _names(label: str) -> Collection[str]:
    if isinstance(label, TagSet):
        return label.present
    return {name.strip() for name in label.split(";")} - {""}


def _report_agreement(votes_for: dict[str, list[str]], settled: dict[str, str]) -> None:
    disputed = [name for name, votes in votes_for.items() if len(set(votes)) > 1]
    if not disputed:
        return
    agree = [vote == settled[name] for name, votes in votes_for.items() for vote in votes]
    message = (
        f"Annotators disagree on {len(disputed):,} of the {len(votes_for):,} images that several "
        f"of them labelled. The majority is taken, and {sum(agree) / len(agree):.1%} of their "
        "answers agree with it. Do not expect a model to score much higher."
    )
    if ties := sum(settled[name] is UNANSWERED for name in disputed):
        message += f" Left out, as the vote is tied: {counted(ties, 'image')}."
    warn("annotators", message, "", NOTE, disputed)
