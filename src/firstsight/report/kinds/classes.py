"""One class for each image."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from firstsight.data.label_names import are_words
from firstsight.data.labels import TRAIN, encode
from firstsight.errors import FirstsightError
from firstsight.fine_tuning.recipe import seconds_on_two_cores
from firstsight.record import EvaluationRecord, Outcome, RunRecord
from firstsight.report import charts, galleries
from firstsight.report.confusion import Confusion
from firstsight.report.formatting import Lines, between, recall_lines, weakest_classes
from firstsight.report.kinds.kind import Fix, Kind, Verdict
from firstsight.report.pictures import Evidence, Thumbnails
from firstsight.targets.answers import Answers
from firstsight.targets.class_scores import ClassRow, ClassScores
from firstsight.targets.target import Prediction, Target
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.text import counted, duration, quoted

FEWEST_TO_JUDGE = 10  # images, for a share of them to be a headline
_FEWEST_IN_CLASS = 3  # for anything to be said of it
_MISTAKES, _MAP_POINTS = 12, 400
_ENOUGH_TO_TUNE, _FEW_IN_CLASS = 400, 20
_FEW_DEFECTS = 50  # with more, a classifier tends to rank them better than a detector does


class ClassesKind(Kind):
    figure_name: ClassVar = "accuracy"

    def verdict(self, scores: ClassScores, record: Outcome, noun: str = "image") -> Verdict:
        if scores.count < FEWEST_TO_JUDGE:
            right = round(scores.accuracy * scores.count)
            headline = f"{right} of {counted(scores.count, noun)} right"
            return Verdict(headline, "That is too few to judge by.")
        name, share = scores.largest_class
        return Verdict(
            f"{scores.accuracy:.1%} right, of {counted(scores.count, noun)}",
            f"The 95% interval is {between(scores.interval)}. "
            f"Always answering {name} would get {share:.1%}.",
        )

    def weakest(self, scores: ClassScores) -> tuple[str, ClassRow] | None:
        """Of the classes that were missed, and have enough images to judge."""
        for name, row in weakest_classes(scores.per_class):
            if row["count"] >= _FEWEST_IN_CLASS and row["recall"] != 1:
                return name, row
        return None

    def details(self, scores: ClassScores) -> Lines:
        return recall_lines(scores.per_class)

    def fixes(self, scores: ClassScores, record: Outcome) -> Iterator[Fix]:
        """A class's stake is its part in the mean recall."""
        tested = [(name, row) for name, row in weakest_classes(scores.per_class) if row["count"]]
        recalls = {n: row["recall"] or 0 for n, row in tested if row["count"] >= _FEWEST_IN_CLASS}
        never = [name for name, recall in recalls.items() if recall == 0]
        opening = f"It never recognises {quoted(never)}. " if never else ""
        errors = _errors_of_the_model(scores, record)
        if errors > 0.2 and record.features["kind"] in ("pixels", "hog", "edges"):
            yield Fix(
                errors, f"{opening}Leave out --features: the default sees objects, not pixels."
            )
        if missed := [name for name, recall in recalls.items() if recall < 0.5]:
            stake = sum(1 - recalls[name] for name in missed) / len(tested)
            advice = f"“{missed[0]}” is mostly missed. Check its labels, and add images."
            if _has_goal(record):
                advice = f"“{missed[0]}” is mostly missed, with the thresholds that you asked for."
            elif scores.accuracy - scores.balanced_accuracy > 0.1:
                advice = (
                    f"Small classes such as “{missed[0]}” lose to the large ones. Add images of "
                    "them, or run `firstsight decide` to favour them."
                )
            yield Fix(stake, opening + advice)
        elif recalls and min(recalls.values()) < 1:
            name, recall = next(iter(recalls.items()))
            advice = f"Add varied images of “{name}”, like those that it misses."
            yield Fix((1 - recall) / len(tested), advice)

    def other_ways(self, scores: ClassScores, run: RunRecord) -> Iterator[str]:
        kinds = {part["kind"] for part in run.features.get("parts", [run.features])}
        if not kinds <= {"dinov2", "siglip"}:
            return
        count, errors = run.counts[TRAIN], _errors_of_the_model(scores, run)
        is_few = count <= _FEW_IN_CLASS * len(run.classes) and scores.accuracy < 0.95
        if is_few and run.settings["effort"] != "best" and are_words(run.classes):
            yield "With so few images, try --effort best, which also reads the classes' names."
        name, share = scores.largest_class
        if share > 0.65 and (1 - share) * count < _FEW_DEFECTS and errors > 0.15:
            yield f"If {name} is the good class, try --normal {name}, which finds new defects too."
        if "dinov2" in kinds and _is_worth_tuning(run, errors):
            yield (
                "--fine-tune often helps on scans, textures and small defects. It would take about "
                f"{duration(seconds_on_two_cores(count))} on two cores."
            )

    def sections(
        self, evidence: Evidence, answers: Answers, thumbnails: Thumbnails
    ) -> dict[str, Any]:
        model, guesses = evidence.model, answers.decisions
        confidence = model.target.details(answers)["confidence"]
        truth, classes = encode(evidence.data.labels.values[answers.rows], model.classes)
        is_right, colours = truth == guesses, charts.class_colours(len(classes))
        confusion = Confusion.of(truth, guesses, confidence, classes)
        wrong = np.flatnonzero(~is_right)
        worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:_MISTAKES]]
        shown, data_map = fixed_sample(len(truth), _MAP_POINTS), None
        with suppress(FirstsightError):  # the images of a saved run may be gone
            points = model.embedding_of(evidence.data.images, answers.rows[shown])
            data_map = charts.data_map(points, [colours[n] for n in truth[shown]], is_right[shown])
        return {
            "confusion": confusion,
            "pairs": galleries.pair_galleries(confusion, answers, confidence, classes, thumbnails),
            "mistakes": [
                (mistake, classes[guesses[n]], confidence[n])
                for n, mistake in zip(
                    worst, thumbnails.explained(answers.rows[worst], guesses[worst]), strict=True
                )
            ],
            "mistake_count": len(wrong),
            "calibration": charts.calibration_plot(confidence, is_right),
            "map": data_map,
            "legend": list(zip(classes, colours, strict=True)) if len(classes) <= 20 else [],
        }

    def answer_in_words(self, row: Prediction) -> str:
        ranked = ", ".join(f"{one['label']} {one['confidence']:.1%}" for one in row["top"])
        return f"{row['declined']} (closest: {ranked})" if "declined" in row else ranked

    def columns(self, target: Target, top: int, may_decline: bool) -> list[str]:
        ranks = range(2, min(top, len(target.classes)) + 1)
        others = [f"{what}_{rank}" for rank in ranks for what in ("label", "confidence")]
        return ["label", "confidence", *others, *(["closest"] if may_decline else [])]

    def cells(self, row: Prediction) -> dict[str, Any]:
        best, *others = row["top"]
        cells = row | {"closest": best["label"]}
        for rank, guess in enumerate(others, start=2):
            cells |= {f"{what}_{rank}": value for what, value in guess.items()}
        return cells


def _is_worth_tuning(run: RunRecord, errors: float) -> bool:
    """Tuning gains most where DINOv2 outweighs SigLIP, which is away from everyday objects."""
    if run.fine_tuning or run.counts[TRAIN] < _ENOUGH_TO_TUNE:
        return False
    weight_of_dinov2 = sum(one.weight for one in run.sampled if one.features.startswith("dinov2"))
    return errors > (0.03 if weight_of_dinov2 > 1 / 2 else 0.15)


def _errors_of_the_model(scores: ClassScores, record: Outcome) -> float:
    """Thresholds that were asked for can ruin the mean recall, which is no fault of the model."""
    return 0 if _has_goal(record) else 1 - scores.balanced_accuracy


def _has_goal(record: Outcome) -> bool:
    if isinstance(record, RunRecord):
        return record.has_goal
    return isinstance(record, EvaluationRecord) and bool(record.recall_targets)
