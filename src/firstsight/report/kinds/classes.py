"""One class for each image."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from firstsight.data.labels import encode
from firstsight.evaluation.results import Results
from firstsight.report import charts, galleries
from firstsight.report.confusion import Confusion
from firstsight.report.formatting import Lines, Record, between, recall_lines, weakest_classes
from firstsight.report.pictures import Thumbnails
from firstsight.targets.scored_rows import ScoredRows
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.text import counted, some_of

FIGURE = "accuracy"
FEWEST_TO_JUDGE = 10  # images, for a share of them to be a headline
_FEWEST_IN_CLASS = 3  # for anything to be said of it
_MISTAKES, _MAPPED, _NEIGHBOURS, _MAP_POINTS = 12, 4, 3, 400


def verdict(scores: Record) -> tuple[str, str]:
    count = scores["count"]
    right = round(scores["accuracy"] * scores["count"])
    if count < FEWEST_TO_JUDGE:
        return f"{right} of {counted(count, 'image')} right", "That is too few to judge by."
    name, row = max(scores["per_class"].items(), key=lambda pair: pair[1]["count"])
    return (
        f"{scores['accuracy']:.1%} right, of {count:,} images",
        f"The 95% interval is {between(scores['interval'])}. "
        f"Always answering {name} would get {row['count'] / count:.1%}.",
    )


def details(scores: Record) -> Lines:
    return recall_lines(scores)


def fixes(record: Record, scores: Record) -> Iterator[tuple[float, str]]:
    """A class's stake is its part in the mean recall."""
    tested = [(name, row) for name, row in weakest_classes(scores) if row["count"]]
    judged = [(name, row) for name, row in tested if row["count"] >= _FEWEST_IN_CLASS]
    errors, features = 1 - scores["balanced_accuracy"], record["features"]
    never = [f"“{name}”" for name, row in judged if row["recall"] == 0]
    opening = f"It never recognises {some_of(never)}. " * bool(never)
    if errors > 0.2 and features["kind"] in ("pixels", "hog", "edges"):
        yield errors, f"{opening}Leave out --features: the default sees objects, not just pixels."
    if missed := [(name, row) for name, row in judged if row["recall"] < 0.5]:
        stake = sum(1 - row["recall"] for _, row in missed) / len(tested)
        if scores["accuracy"] - scores["balanced_accuracy"] > 0.1:
            advice = "Add images of them, or run `firstsight decide` to favour them."
            yield stake, f"{opening}Small classes such as “{missed[0][0]}” are outvoted. {advice}"
        else:
            yield (
                stake,
                f"{opening}“{missed[0][0]}” is mostly missed. Check its labels, and add images.",
            )
    elif judged and (weakest := judged[0])[1]["recall"] < 1:
        stake = (1 - weakest[1]["recall"]) / len(tested)
        yield stake, f"Add varied images of “{weakest[0]}”, like those that it misses."


def sections(result: Results, answers: ScoredRows, thumbnails: Thumbnails) -> dict[str, Any]:
    model = result.model
    X = result.data.images.features(result.model.extractor)
    rows = answers.rows
    guesses = answers.guesses
    confidence = answers.confidence
    right = answers.right
    truth, classes = encode(result.data.labels.values[rows], model.classes)
    colours = charts.class_colours(len(classes))
    confusion = Confusion.of(truth, guesses, confidence, classes)
    worst = np.flatnonzero(~right)[np.argsort(-confidence[~right], kind="stable")[:_MISTAKES]]
    heats = thumbnails.heat_maps(rows[worst[:_MAPPED]], guesses[worst[:_MAPPED]])
    nearest: Any = (
        model.nearest(X[rows[worst]], _NEIGHBOURS + 1).rows
        if model.training_index.examples
        else [[]] * len(worst)
    )
    mistakes = []
    for n, picture in enumerate(thumbnails.of_examples(rows[worst].tolist())):
        near = map(thumbnails.of_training_image, nearest[n])
        # After cross-validation the final model has trained on the mistake itself.
        others = [other for other in near if other.name != picture.name][:_NEIGHBOURS]
        guess = classes[guesses[worst[n]]]
        heat = heats[n] if n < len(heats) else None
        mistakes.append((picture, guess, confidence[worst[n]], others, heat))
    shown = fixed_sample(len(rows), _MAP_POINTS)
    vectors = model.transform(X[rows[shown]])
    if vectors.shape[1] > 30 and len(model.classes) > 2 and model.head.classifier == "average":
        vectors = model.scores(X[rows[shown]])  # its own transform only centres
    return {
        "confusion": confusion,
        "pairs": galleries.pair_galleries(confusion, answers, classes, thumbnails),
        "mistakes": mistakes,
        "mistake_count": int((~right).sum()),
        "calibration": charts.calibration_plot(confidence, right),
        "map": charts.data_map(vectors, [colours[label] for label in truth[shown]], right[shown]),
        "legend": list(zip(classes, colours, strict=True)) if len(classes) <= 20 else [],
    }
