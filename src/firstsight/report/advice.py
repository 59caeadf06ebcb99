"""What to fix first: whatever has the most at stake."""

from collections.abc import Iterator

from firstsight.findings import CRITICAL
from firstsight.record import Outcome, RunRecord
from firstsight.report.formatting import sure_suspects
from firstsight.report.kinds import KINDS
from firstsight.report.kinds.kind import Fix

_WIDE = 0.15  # an interval that leaves the figure in doubt
_NOTHING = Fix(0, "Nothing stands out. Try the model on images from another day, place or camera.")


def first_fix(record: Outcome) -> str:
    return max([_NOTHING, *_fixes(record)], key=lambda fix: fix.stake).advice


def other_ways(record: Outcome) -> list[str]:
    if not isinstance(record, RunRecord) or not record.headline:
        return []
    return list(KINDS[record.target].other_ways(record.headline, record))


def _fixes(record: Outcome) -> Iterator[Fix]:
    scores, total = record.headline, max(1, record.image_count)
    for finding in record.findings:
        if finding.code == "leak" and finding.severity == CRITICAL and not record.test_on_all:
            yield Fix(len(finding.images) / scores.count if scores else 2, str(finding))
        elif finding.severity == CRITICAL:
            yield Fix(2, str(finding))
        elif finding.code in ("conflict", "odd-images"):
            yield Fix(len(finding.images) / total, str(finding))
        elif finding.code in ("unseen-class", "recall-unsure", "no-better-than-constant"):
            yield Fix(1 / max(2, len(getattr(scores, "per_class", ()))), str(finding))
    if scores is None:
        yield Fix(1, "Add images that a person has labelled. There are too few to test on.")
        return
    yield from KINDS[record.target].fixes(scores, record)
    paths, how_many = sure_suspects(record)
    if paths:
        advice = f"Check {how_many} that a model which had not seen them rejects."
        if (listed := len(record.suspects)) > len(paths):
            advice = f"Check the {listed:,} suspect labels. Start with the {len(paths):,} surest."
        yield Fix(len(paths) / total, advice)
    if scores.uncertainty > _WIDE:
        advice = "Add images. With so few to test on, the figure is uncertain."
        yield Fix(scores.uncertainty / 2, advice)
