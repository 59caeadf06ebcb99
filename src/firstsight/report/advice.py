"""What to fix first: whatever has the most at stake."""

from collections.abc import Iterator

from firstsight.data.label_names import are_words
from firstsight.findings import CRITICAL
from firstsight.report.formatting import Record, findings, on_all, sure_suspects
from firstsight.report.kinds import KINDS

_WIDE = 0.15  # an interval that leaves the figure in doubt
_ENOUGH_TO_TUNE, _FEW_IN_CLASS = 400, 20
_FEW_DEFECTS = 50  # with more, a classifier tends to rank them better than a detector does


def first_fix(record: Record, scores: Record | None) -> str:
    nothing = 0.0, "Nothing stands out. Try the model on images from another day, place or camera."
    return max([nothing, *_fixes(record, scores)], key=lambda fix: fix[0])[1]


def other_ways(record: Record, scores: Record | None) -> Iterator[str]:
    """Other kinds of model, where the benchmarks show that they tend to help."""
    if not scores or "balanced_accuracy" not in scores or "counts" not in record:
        return
    features, settings = record["features"], record["settings"]
    parts = features.get("parts", [features])
    if not all(part["kind"] in ("dinov2", "siglip") for part in parts):
        return
    classes, is_best = record["classes"], settings["effort"] == "best"
    is_few = record["counts"]["train"] <= _FEW_IN_CLASS * len(classes)
    if is_few and not is_best and are_words(classes) and scores["accuracy"] < 0.95:
        yield "With so few images, try --effort best, which also reads the classes' names."
    name, largest = max(scores["per_class"].items(), key=lambda pair: pair[1]["count"])
    errors = 1 - scores["balanced_accuracy"]
    others = 1 - largest["count"] / scores["count"]
    if others < 0.35 and others * record["counts"]["train"] < _FEW_DEFECTS and errors > 0.15:
        yield f"If {name} is the good class, try --normal {name}, which finds new defects too."
    if errors > 0.15 and record["counts"]["train"] >= _ENOUGH_TO_TUNE and not settings["fine_tune"]:
        yield "--fine-tune often helps on scans, textures and small defects."


def _fixes(record: Record, scores: Record | None) -> Iterator[tuple[float, str]]:
    """Each with the share of the figure that it could move."""
    total = max(1, sum(record.get("counts", {}).values()) or (scores or {}).get("count", 0))
    for finding in record["findings"]:
        text = "{message} {advice}".format_map(finding)
        affected = len(finding["images"])
        if finding["severity"] == CRITICAL:
            is_scored_leak = finding["code"] == "leak" and scores and not on_all(record)
            yield affected / scores["count"] if is_scored_leak and scores else 2, text
        elif finding["code"] in ("conflict", "odd-images"):
            yield affected / total, text
    for finding in findings(record, "unseen-class", "recall-unsure", "no-better-than-constant"):
        yield (
            1 / max(2, len(scores["per_class"]) if scores else 2),
            "{message} {advice}".format_map(finding),
        )
    if scores is None:
        yield 1, "Add images. With one a class, nothing can be tested."
        return
    yield from KINDS[record["target"]].fixes(record, scores)
    paths, how_many = sure_suspects(record)
    if paths:
        yield len(paths) / total, f"Check {how_many} that a model which had not seen them rejects."
    if (ends := scores["interval"]) and ends[1] - ends[0] > _WIDE:
        yield (
            (ends[1] - ends[0]) / 2,
            "Add images. With so few to test on, the figure is uncertain.",
        )
