"""Results in plain words, for the report and the terminal."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from firstsight.evaluation.audit import MOST_SUSPECTS
from firstsight.record import (
    TEST_SET,
    Candidate,
    DetectorFacts,
    Estimate,
    FineTuning,
    Outcome,
    RecallOutcome,
    RecallTarget,
    RunRecord,
)
from firstsight.targets.class_scores import ClassRow
from firstsight.utils.text import counted

NAMES = {"knn": "k-NN", "svm": "SVM", "softmax": "softmax", "ridge": "ridge", "average": "average"}
SURE = 0.9  # the confidence from which a suspect label is worth a look
_PLAIN_NAMES = {
    "knn": "nearest neighbours",
    "svm": "an SVM",
    "softmax": "a softmax classifier",
    "ridge": "ridge regression",
    "average": "an average of models",
    "nearest patch": "a detector of defects",
}
_FAMILIES = {"dinov2": "DINOv2", "siglip2": "SigLIP 2", "siglip": "SigLIP", "hog": "HOG"}
Lines = Iterator[tuple[str, str]]  # each a heading and a text


def between(ends: list[float], digits: int = 1) -> str:
    return f"{ends[0]:.{digits}%} to {ends[1]:.{digits}%}"


def under(heading: str, lines: Iterable[str]) -> Lines:
    return (("" if place else heading, line) for place, line in enumerate(lines))


def aligned(rows: list[tuple[str, str]]) -> list[str]:
    width = max((cell_len(name) for name, _ in rows), default=0)
    return [f"{name}{' ' * (width - cell_len(name))}  {text}" for name, text in rows]


def flag_value(value: object) -> str:
    if value is None or value == []:
        return "its default"
    if isinstance(value, dict):
        value = [f"{name}={number}" for name, number in value.items()]
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def describe(candidate: Candidate) -> str:
    if candidate.members:
        return f"an average of {counted(len(candidate.members), 'model')}"
    if candidate.classifier == "average":  # only fine-tuning makes one with no members
        return "an average of a frozen and a fine-tuned model"
    parts = [NAMES.get(candidate.classifier, candidate.classifier)]
    if candidate.k:
        parts += [f"k={candidate.k}", str(candidate.metric), f"{candidate.vote} vote"]
    if candidate.reg is not None:
        parts.append(f"reg={candidate.reg:g}")
    if candidate.l1_ratio:
        parts.append(f"l1-ratio={candidate.l1_ratio:g}")
    for name, value in (("scale", candidate.scale), ("reduce", candidate.reduce)):
        if value not in (None, "none"):
            parts.append(f"{name}={value}")
    return ", ".join(parts)


def describe_member(member: Candidate) -> str:
    if member.classifier == "class names":
        return "the classes' names, as SigLIP reads them"
    backbone, _, pools = str(member.pools).rpartition(" ")
    scale = {"whiten": "whitened", "center": "centred"}.get(str(member.scale), "standardised")
    layers = {"last": "last layer", "early": "early layers"}.get(pools, "all layers")
    columns = f"{backbone} {layers}".strip()
    return f"{NAMES.get(member.classifier, member.classifier)}: {columns}, {scale}"


def features_in_words(features: dict[str, Any]) -> str:
    names = []
    for part in features.get("parts", [features]):
        name = Path(
            part.get("repository") or part.get("path") or part.get("model") or part["kind"]
        ).name
        name = _FAMILIES.get(name.partition("-")[0], name)
        names.append(f"fine-tuned {name}" if "tuning" in part else name)
    return " and ".join(dict.fromkeys(names))


def model_in_words(classifier: str, features: dict[str, Any]) -> str:
    return f"{_PLAIN_NAMES[classifier]} on {features_in_words(features)}"


def weakest_classes(per_class: Mapping[str, ClassRow]) -> list[tuple[str, ClassRow]]:
    """Those that were not tested come last."""

    def rank(row: ClassRow) -> tuple[bool, float, int]:
        return not row["count"], row["recall"] or 0, -row["count"]

    return sorted(per_class.items(), key=lambda pair: rank(pair[1]))


def recall_lines(per_class: Mapping[str, ClassRow], most: int = 10) -> Lines:
    def in_words(row: ClassRow) -> str:
        if not row["recall_interval"]:
            return "not tested"
        return f"{row['recall']:6.1%} of {row['count']:<5,} ({between(row['recall_interval'], 0)})"

    rows = [(name, in_words(row)) for name, row in weakest_classes(per_class)[:most]]
    return under("Weakest" if len(per_class) > most else "Recall", aligned(rows))


def lower_on_new_series(run: RunRecord) -> Estimate | None:
    """The accuracy on new series, if it is lower than the main one by more than chance."""
    found, figure = run.unfamiliar, run.headline and run.headline.figure
    if found and figure and figure > max(found.interval[1], found.accuracy + 0.03):
        return found
    return None


def flips_in_words(tuning: FineTuning) -> str:
    flips = {"mirrored": tuning.mirrors, "upside-down": tuning.upside_down}
    kinds = [kind for kind, is_used in flips.items() if is_used]
    return f", on {' and '.join(kinds)} images too" if kinds else ""


def tuning_in_words(tuning: FineTuning) -> str:
    low, high = (100 * end for end in tuning.interval)
    saved = {
        "frozen": "Tuning did not help, so the frozen model is saved",
        "tuned": "The tuned model is saved",
        "average": "Their average is saved",
    }[tuning.chosen]
    return (
        f"In a trial on {tuning.count:,} validation images: {tuning.frozen:.1%} frozen, "
        f"{tuning.tuned:.1%} tuned, {tuning.average:.1%} averaged. {saved} "
        f"({100 * tuning.gain:+.1f} points, {low:+.1f} to {high:+.1f})."
    )


def best_of_each(run: RunRecord) -> list[Candidate]:
    """Each classifier's most accurate trial, with the winner standing for its own."""
    ranked = sorted(run.trials, key=lambda trial: (trial.accuracy, -trial.log_loss))
    best = {trial.classifier: trial for trial in [*ranked, run.best]}
    return [best[name] for name in NAMES if name in best]


def screening_in_words(dropped: list[Candidate]) -> str:
    losers = "; ".join(f"{describe(trial)} ({trial.accuracy:.1%})" for trial in dropped)
    return f"after screening on {dropped[0].rows:,} training rows: {losers}"


def why_chosen(run: RunRecord) -> str:
    best, leader = run.best, max(run.trials, key=lambda trial: trial.accuracy)
    if len(run.trials) == 1 and best.members:
        return "Several models are averaged, and held-out images set their weights."
    if len(run.trials) == 1:
        return "It was the only candidate."
    if leader.accuracy < best.accuracy + 0.0005:
        return "No other candidate scored higher on the held-out images."
    if best.members:
        merit = "An average depends less on luck."
    elif leader.k and not best.k:
        merit = "This one need not carry its training images."
    else:
        merit = "This one's confidence is closer to the truth."
    which = "Another" if leader.classifier == best.classifier else "The best"
    lead = f"{100 * (leader.accuracy - best.accuracy):.1f} points ahead"
    return f"{which} {NAMES[leader.classifier]} was {lead}, which could be chance. {merit}"


def target_in_words(target: RecallTarget) -> str:
    wanted = f"{target.label}, recall of {target.target:.0%}"
    if target.recall is None:
        return f"{wanted}: no image of it could be held out, so no threshold is set."
    if not target.offset:
        return f"{wanted}: it is {target.recall:.1%} on held-out images, with no threshold."
    recall = f"recall rises from {target.recall_before:.1%} to {target.recall:.1%}"
    before = target.precision_before
    change = "is" if before is None else f"goes from {before:.1%} to"
    return f"{wanted}: on held-out images, {recall}, and precision {change} {target.precision:.1%}."


def outcome_in_words(outcome: RecallOutcome) -> str:
    wanted = f"{outcome.label}, recall of {outcome.target:.0%}"
    if not outcome.interval:
        return f"{wanted}: there is no image of it here."
    verdict = "met" if outcome.is_met else "not met"
    if not outcome.is_met and outcome.interval[1] >= outcome.target:
        verdict += ", which could be chance"
    return f"{wanted}: {verdict}. It is {outcome.recall:.1%} ({between(outcome.interval)})."


def detection_in_words(facts: DetectorFacts) -> list[str]:
    lines = [
        f"A score above {facts.threshold:.2f} is a defect. About {100 * facts.false_alarms:.3g}% "
        "of good images will raise a false alarm, and fewer with a lower --false-alarms.",
        f"Promising that rate takes {facts.needed:,} good images that are not copies of each "
        f"other, and there are {facts.count:,}.",
    ]
    if maps := facts.maps:
        lines.append(
            f"The hottest point is on the mask for {maps.hits:.0%} of {maps.count:,} defects."
        )
    return lines


def sure_suspects(record: Outcome) -> tuple[list[str], str]:
    """Their paths, and how many there are. A full list may have been cut short."""
    paths = [suspect.path for suspect in record.suspects if suspect.confidence > SURE]
    how_many = counted(len(paths), "label")
    return paths, f"at least {how_many}" if len(paths) == MOST_SUSPECTS else how_many


def source_in_words(record: Outcome) -> str:
    """Where the headline comes from, if not from a test set."""
    if record.test and record.test.method != TEST_SET:
        return f"There were too few images for a test set, so this is by {record.test.method}."
    if not record.test and record.validation and isinstance(record, RunRecord) and record.trials:
        method = record.validation.method
        return f"This is by {method}, which also chose the model, so it is a little high."
    return ""
