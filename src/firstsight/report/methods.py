"""A paragraph for a paper: the data, the split, the model, its selection, and the figure."""

from collections import Counter
from collections.abc import Iterator

from firstsight import __version__
from firstsight.data.labels import MODEL, TEST, TRAIN, UNUSED, VAL
from firstsight.findings import CRITICAL
from firstsight.record import NESTED, Outcome, RunRecord
from firstsight.report.formatting import NAMES, describe
from firstsight.report.kinds import KINDS
from firstsight.utils.text import counted

_REFERENCES = {
    "dinov2": "Oquab et al. (2023). DINOv2: Learning robust visual features without supervision. "
    "arXiv:2304.07193.",
    "siglip2": "Tschannen et al. (2025). SigLIP 2: Multilingual vision-language encoders with "
    "improved semantic understanding, localization, and dense features. arXiv:2502.14786.",
    "siglip-": "Zhai et al. (2023). Sigmoid loss for language image pre-training. "
    "arXiv:2303.15343.",
    "hog": "Dalal and Triggs (2005). Histograms of oriented gradients for human detection. CVPR.",
    "defects": "Roth et al. (2022). Towards total recall in industrial anomaly detection. CVPR.",
    "numbers": "Lei et al. (2018). Distribution-free predictive inference for regression. Journal "
    "of the American Statistical Association 113(523).",
    "grades": "Cohen (1968). Weighted kappa. Psychological Bulletin 70(4).",
}


def methods(record: Outcome) -> list[str]:
    """Its sentences."""
    version = record.versions["firstsight"] if isinstance(record, RunRecord) else __version__
    sentences = [f"We used firstsight {version} (model {record.model})."]
    if isinstance(record, RunRecord):
        sentences += [*_data(record), *_left_out(record), _features(record), *_selection(record)]
    else:
        sentences += [*_left_out(record), _features(record)]
    return [*sentences, *_figures(record)]


def references(record: Outcome) -> list[str]:
    parts = record.features.get("parts", [record.features])
    used = [record.target, *(part.get("repository") or part["kind"] for part in parts)]
    return [text for key, text in _REFERENCES.items() if any(key in name for name in used)]


def _data(run: RunRecord) -> Iterator[str]:
    things = "vectors" if run.features["kind"] == "vectors" else "images"
    uses = {TRAIN: "training", VAL: "validation", TEST: "testing"}
    parts = [f"{run.counts[split]:,} for {use}" for split, use in uses.items() if run.counts[split]]
    what = KINDS[run.target].data_in_words(run)
    yield f"The data were {run.image_count:,} {things}{what}: {', '.join(parts)}."
    if run.related:
        count, groups = sum(map(len, run.related)), counted(len(run.related), "group")
        yield (
            f"Of those, {count:,} were in {groups}, given or found as copies or near copies. "
            "No split or fold that firstsight made divided a group."
        )
    if answers := sum(image.given_by == MODEL for image in run.images):
        yield f"The labels of {answers:,} began as a model's answers, and were never tested on."


def _left_out(record: Outcome) -> Iterator[str]:
    causes = Counter(skip.reason for skip in record.skipped)
    parts = [f"{counted(count, 'file')} ({cause})" for cause, count in causes.most_common(3)]
    if others := causes.total() - sum(count for _, count in causes.most_common(3)):
        parts.append(f"{counted(others, 'other file')} that could not be used")
    images = record.images if isinstance(record, RunRecord) else []
    if unused := sum(image.split == UNUSED for image in images):
        parts.append(f"{counted(unused, 'image')} that had conflicting labels, or no split")
    if record.test and record.test_on_all:
        leaked = counted(record.test_on_all.count - record.test.count, "test image")
        parts.append(f"{leaked} that the model had met, or whose labels were not blind")
    yield f"We left out {'; '.join(parts)}." if parts else "Nothing was left out."


def _features(record: Outcome) -> str:
    names = []
    for part in record.features.get("parts", [record.features]):
        name = part.get("repository") or part.get("model") or part["kind"]
        if part["kind"] == "vectors":
            return "The features were given as vectors."
        if "precision" in part:
            name = f"{'fine-tuned' if 'tuning' in part else 'frozen'} {name}"
        precision = f" ({part['precision']})" if "precision" in part else ""
        names.append(f"{name} at {part['size']} pixels{precision}" if "size" in part else name)
    return f"The features came from {' and '.join(dict.fromkeys(names))}."


def _selection(run: RunRecord) -> Iterator[str]:
    if run.detection:
        yield (
            "An image's score was the distance of its worst patches from those of good images. The "
            f"threshold was set for {run.detection.false_alarms:.1%} false alarms, on good images "
            "that were held out."
        )
        return
    model = describe(run.best)
    if kinds := dict.fromkeys(
        NAMES.get(one.classifier, one.classifier) for one in run.best.members
    ):
        model += f" ({', '.join(kinds)})"
    if not run.validation:
        yield f"The model was {model}, with default settings."
        return
    yield (
        f"The model was {model}. It was chosen and calibrated by {run.validation.method}, with no "
        "use of test labels."
    )


def _figures(record: Outcome) -> Iterator[str]:
    kind = KINDS[record.target]
    if not record.test:
        yield "It has not been tested."
        return
    where = f"By {NESTED}" if record.test.method == NESTED else "On the test set"
    yield "{}, the result was: {}. {}".format(where, *kind.verdict(record.test, record))
    yield from (one.message for one in record.findings if one.severity == CRITICAL)
    if record.test_by_group:
        verdict = kind.verdict(record.test_by_group, record, "group")
        yield "With one answer for each group, it was: {}. {}".format(*verdict)
    yield "Intervals count each group of related images as one unit."
