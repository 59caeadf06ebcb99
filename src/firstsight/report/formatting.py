"""Results in plain words, for the report and the terminal. They take what run.json holds."""

from typing import Any

from firstsight.evaluation.audit import MOST_SUSPECTS
from firstsight.findings import CRITICAL
from firstsight.utils.text import counted, some_of

NAMES = {"knn": "k-NN", "svm": "SVM", "softmax": "softmax", "average": "average"}
SURE = 0.9  # the confidence from which a suspect label is worth a look

_CLEAR_FALL = 0.1
Record = dict[str, Any]


def kind_of(trial: Record) -> str:
    return "average" if "members" in trial else trial["classifier"]


def describe_member(member: Record) -> str:
    backbone, _, pools = member["pools"].rpartition(" ")
    scale = {"whiten": "whitened", "center": "centred"}.get(member["scale"], "standardised")
    columns = f"{backbone} {'last layer' if pools == 'last' else 'all layers'}".strip()
    return f"{member['classifier']}: {columns}, {scale}"


def describe(trial: Record) -> str:
    if "members" in trial:
        return (
            f"average, of {counted(len(trial['members']), 'linear model')} on views of the features"
        )
    parts = [NAMES[trial["classifier"]]]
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


def best_of_each(record: Record) -> list[Record]:
    """Each classifier's most accurate trial, with the winner standing for its own."""
    ranked = sorted(record["trials"], key=lambda trial: (trial["accuracy"], -trial["log_loss"]))
    best = {kind_of(trial): trial for trial in [*ranked, record["best"]]}
    return [best[name] for name in NAMES if name in best]


def screening_in_words(dropped: list[Record]) -> str:
    losers = "; ".join(f"{describe(trial)} ({trial['accuracy']:.1%})" for trial in dropped)
    return f"after screening on {dropped[0]['rows']:,} training rows: {losers}"


def accuracy_in_words(scores: Record) -> str:
    low, high = scores["interval"]
    method = "" if scores["method"] == "test set" else f", by {scores['method']}"
    share = f"{scores['accuracy']:.1%} of {scores['count']:,}"
    return f"{share} right (95% interval {low:.1%} to {high:.1%}){method}"


def clearly_lower_unfamiliar(record: Record) -> Record | None:
    """The accuracy on unfamiliar images, if it is lower than the main one by more than chance."""
    unfamiliar, scores = record.get("unfamiliar"), record.get("test") or record.get("validation")
    if not unfamiliar or not scores:
        return None
    is_lower = scores["accuracy"] > max(unfamiliar["interval"][1], unfamiliar["accuracy"] + 0.03)
    return unfamiliar if is_lower else None


def why_chosen(record: Record) -> str:
    best = record["best"]
    leader = max(record["trials"], key=lambda trial: trial["accuracy"])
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
    lead, name = 100 * (leader["accuracy"] - best["accuracy"]), NAMES[kind_of(leader)]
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


def first_fix(record: Record, scores: Record | None) -> str:
    """The one thing most worth doing next: what makes the figure untrue, then what lowers it."""
    critical = [finding for finding in record["findings"] if finding["severity"] == CRITICAL]
    if urgent := critical or findings(record, "unseen-class", "recall-unsure"):
        return "{message} {advice}".format(**urgent[0])
    if scores is None:
        return "Add images. With one a class, nothing can be tested."
    name, weakest = weakest_classes(scores)[0]
    missed = [f"“{name}”" for name, row in weakest_classes(scores) if row["recall"] == 0]
    never = f"It never recognises {some_of(missed)}. " * bool(missed)
    is_simple = record["features"]["kind"] in ("pixels", "hog", "edges")
    if scores["balanced_accuracy"] < 0.8 and is_simple:
        advice = "the default, dinov2-small, sees objects and not just pixels"
        return f"{never}Use stronger features: {advice}."
    gap = scores["accuracy"] - scores["balanced_accuracy"]
    if weakest["recall"] < 0.5 < scores["accuracy"] and gap > 0.1:
        return (
            f"{never}Small classes such as “{name}” are being outvoted. Add images of them, or "
            "train with --class-weight balanced or --min-recall."
        )
    if weakest["recall"] < 0.5:
        return f"“{name}” is mostly missed. Check its labels, and add varied images of it."
    if conflicts := findings(record, "conflict"):
        return "{message} {advice}".format(**conflicts[0])
    paths, how_many = sure_suspects(record)
    if paths:
        return f"The model firmly disagrees with {how_many}. Check the suspects below."
    if scores["interval"][1] - scores["interval"][0] > 0.15:
        return "Add images. With so few to test on, the accuracy is uncertain."
    if weakest["recall"] < 1:
        return f"Add varied images of “{name}”, like the mistakes below."
    return "Nothing stands out. Try the model on images from another day, place or camera."
