"""Results in plain words, for the report and the terminal. They take what run.json holds."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from firstsight.evaluation.audit import MOST_SUSPECTS
from firstsight.utils.text import counted

NAMES = {"knn": "k-NN", "svm": "SVM", "softmax": "softmax", "average": "average"}
SURE = 0.9  # the confidence from which a suspect label is worth a look

_CLEAR_FALL = 0.1
_PLAIN_NAMES = {
    "knn": "nearest neighbours",
    "svm": "an SVM",
    "softmax": "a softmax classifier",
    "average": "an average of classifiers",
    "nearest patch": "a detector of defects",
}
_FAMILIES = {"dinov2": "DINOv2", "siglip2": "SigLIP 2", "siglip": "SigLIP", "hog": "HOG"}
Record = dict[str, Any]
Lines = Iterator[tuple[str, str]]  # each a heading and a text


def kind_of(trial: Record) -> str:
    return "average" if "members" in trial else trial["classifier"]


def describe_member(member: Record) -> str:
    if member["classifier"] == "class names":
        return "the classes' names, as SigLIP reads them"
    backbone, _, pools = member["pools"].rpartition(" ")
    scale = {"whiten": "whitened", "center": "centred"}.get(member["scale"], "standardised")
    columns = f"{backbone} {'last layer' if pools == 'last' else 'all layers'}".strip()
    name = NAMES.get(member["classifier"], member["classifier"])
    return f"{name}: {columns}, {scale}"


def describe(trial: Record) -> str:
    if "members" in trial:
        return f"an average of {counted(len(trial['members']), 'model')}"
    parts = [NAMES.get(trial["classifier"]) or trial["classifier"]]
    if "k" in trial:
        parts += [f"k={trial['k']}", trial["metric"], f"{trial['vote']} vote"]
    if trial.get("reg") is not None:
        parts.append(f"reg={trial['reg']:g}")
    if trial.get("l1_ratio"):
        parts.append(f"l1-ratio={trial['l1_ratio']:g}")
    parts += [
        f"{name}={trial[name]}" for name in ("scale", "reduce") if trial.get(name, "none") != "none"
    ]
    return ", ".join(parts)


def model_in_words(classifier: str, features: Record) -> str:
    parts, names = features.get("parts", [features]), dict[str, None]()
    for part in parts:
        name = Path(part.get("repository") or part.get("path") or part.get("model") or "").name
        name = (
            _FAMILIES.get(name.partition("-")[0])
            or name
            or _FAMILIES.get(part["kind"], part["kind"])
        )
        names[f"fine-tuned {name}" if "tuning" in part else name] = None
    return f"{_PLAIN_NAMES[classifier]} on {' and '.join(names)}"


def between(ends: list[float], digits: int = 1) -> str:
    return f"{ends[0]:.{digits}%} to {ends[1]:.{digits}%}"


def under(heading: str, lines: Iterable[str]) -> Lines:
    return (("" if place else heading, line) for place, line in enumerate(lines))


def aligned(rows: list[tuple[str, str]]) -> list[str]:
    width = max((cell_len(name) for name, _ in rows), default=0)
    return [f"{name}{' ' * (width - cell_len(name))}  {text}" for name, text in rows]


def recall_lines(scores: Record, most: int = 10) -> Lines:
    recall = "{recall:6.1%} of {count:<5,} ({recall_interval[0]:.0%} to {recall_interval[1]:.0%})"
    shown = weakest_classes(scores)[:most]
    rows = [(name, recall.format_map(row) if row["count"] else "not tested") for name, row in shown]
    return under("Weakest" if len(scores["per_class"]) > most else "Recall", aligned(rows))


def lower_on_new_series(record: Record) -> Record | None:
    """The accuracy on new series, if it is lower than the main one by more than chance."""
    found = record.get("unfamiliar")
    scores = record.get("test") or record.get("validation")
    if not found or not scores:
        return None
    is_lower = scores["accuracy"] > max(found["interval"][1], found["accuracy"] + 0.03)
    return found if is_lower else None


def tuning_in_words(tuning: Record) -> str:
    low, high = (100 * end for end in tuning["interval"])
    figures = "{frozen:.1%} frozen, {tuned:.1%} tuned, {average:.1%} averaged".format_map(tuning)
    gain = f"{100 * tuning['gain']:+.1f} points, {low:+.1f} to {high:+.1f}"
    saved = {
        "frozen": "Tuning did not help, so the frozen model is saved",
        "tuned": "The tuned model is saved",
        "average": "Their average is saved",
    }[tuning["chosen"]]
    return f"On {tuning['count']:,} validation images: {figures}. {saved} ({gain})."


def is_tuned(record: Record) -> bool:
    return (record.get("fine_tuning") or {}).get("chosen", "frozen") != "frozen"


def best_of_each(record: Record) -> list[Record]:
    """Each classifier's most accurate trial, with the winner standing for its own."""
    ranked = sorted(record["trials"], key=lambda trial: (trial["accuracy"], -trial["log_loss"]))
    best = {kind_of(trial): trial for trial in [*ranked, record["best"]]}
    return [best[name] for name in NAMES if name in best]


def screening_in_words(dropped: list[Record]) -> str:
    losers = "; ".join(f"{describe(trial)} ({trial['accuracy']:.1%})" for trial in dropped)
    return f"after screening on {dropped[0]['rows']:,} training rows: {losers}"


def why_chosen(record: Record) -> str:
    best = record["best"]
    leader = max(record["trials"], key=lambda trial: trial["accuracy"])
    if len(record["trials"]) == 1 and "members" in best:
        return "Combined features are always averaged, and held-out images set the weights."
    if len(record["trials"]) == 1:
        return "It was the only candidate."
    if leader["accuracy"] < best["accuracy"] + 0.0005:
        return "No other candidate was more accurate on the held-out images."
    if "members" in best:
        merit = "An average depends less on luck."
    elif "k" in leader and "k" not in best:
        merit = "This one need not carry its training images."
    else:
        merit = "This one's confidence is closer to the truth."
    lead = 100 * (leader["accuracy"] - best["accuracy"])
    name = NAMES[kind_of(leader)]
    which = "Another" if kind_of(leader) == kind_of(best) else "The best"
    return f"{which} {name} was {lead:.1f} points ahead, which could be chance. {merit}"


def target_in_words(target: Record) -> str:
    wanted = "{label}, recall of {target:.0%}".format_map(target)
    if target["recall"] is None:
        return f"{wanted}: no image of it could be held out, so no threshold is set."
    if not target["offset"]:
        return f"{wanted}: it is {target['recall']:.1%} on held-out images, with no threshold."
    recall = "recall rises from {recall_before:.1%} to {recall:.1%}".format_map(target)
    cost = "is" if (before := target["precision_before"]) is None else f"goes from {before:.1%} to"
    return (
        f"{wanted}: on held-out images, {recall}, and precision {cost} {target['precision']:.1%}."
    )


def worst_condition(robustness: Record) -> str:
    name, accuracies = next(iter(robustness["challenges"].items()))
    if min(accuracies) > robustness["baseline"] - _CLEAR_FALL:
        return "No condition lowers the accuracy by much."
    return (
        f"The worst condition is {name}, where it falls to {min(accuracies):.0%}. If real photos "
        "will vary in that way, add some that do."
    )


def weakest_classes(scores: Record) -> list[tuple[str, Record]]:
    """Those that were not tested come last."""
    rows = scores["per_class"].items()
    return sorted(
        rows,
        key=lambda row: (2 if row[1]["recall"] is None else row[1]["recall"], -row[1]["count"]),
    )


def sure_suspects(record: Record) -> tuple[list[str], str]:
    """Their paths, and how many there are. A full list may have been cut short."""
    paths = [suspect["path"] for suspect in record["suspects"] if suspect["confidence"] > SURE]
    return paths, "at least " * (len(paths) == MOST_SUSPECTS) + counted(len(paths), "label")


def findings(record: Record, *codes: str) -> list[Record]:
    return [finding for finding in record["findings"] if finding["code"] in codes]


def on_all(record: Record) -> Record | None:
    """The scores with the leaked images, in a run's record or an evaluation's."""
    return record.get("test_on_all") or record.get("on_all")


def source_in_words(record: Record, scores: Record) -> str:
    if scores["method"] == "test set" or record.get("detection"):  # which chooses nothing
        return ""
    if record.get("test"):
        return f"There were too few images for a test set, so this is by {scores['method']}."
    return f"This is by {scores['method']}, which also chose the model, so it is a little high."
