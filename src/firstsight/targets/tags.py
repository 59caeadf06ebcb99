"""Several tags for each image. Each has a sigmoid, a calibration and a threshold of its own."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.data.tags import TagSet, split_cell
from firstsight.findings import warn
from firstsight.linear.weights import ClassWeight, class_weights
from firstsight.neighbors.votes import tag_votes
from firstsight.targets import tag_scores
from firstsight.targets.calibration import Calibration
from firstsight.targets.scored_rows import ScoredRows
from firstsight.targets.tag_scores import ScoredTags
from firstsight.targets.target import Scores, Target
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.onnx_graph import FLOAT, Graph
from firstsight.utils.text import some_of

_VOTE_FLOOR = 0.02  # a tag with no vote is unlikely, not impossible
_SAMPLE_SCORES = 1 << 19
_SLOPE_PRIOR = 16.0  # a tag's slope is expected within a quarter of the common one
_PRIOR_IMAGES = 10  # a tag with so many goes half by its own best threshold
_NEWTON_STEPS = 7


@dataclass(frozen=True, eq=False)
class Tags(Target):
    """`truth` has a column for each tag: 1 for yes, 0 for no, and -1 for unknown."""

    kind: ClassVar = "tags"
    reads: ClassVar = "tags"
    losses: ClassVar = {"softmax": "sigmoid"}

    @classmethod
    def of(cls, values: Any, wanted: ClassWeight = None) -> Self:
        counts = Counter(tag for value in values for tag in value.present)
        tags = sorted(counts, key=lambda tag: (int(tag) if tag.isdecimal() else -1, tag))
        zeros = np.zeros(len(tags))
        plain = cls(tags, zeros + 1, Calibration(zeros + 1, zeros), zeros)
        weights = plain.weights_for(np.array([counts[tag] for tag in tags]), len(values), wanted)
        return replace(plain, weights=weights, decision=np.log(weights))

    def weights_for(self, sizes: np.ndarray, total: int, wanted: ClassWeight) -> np.ndarray:
        """A weight is what missing a tag costs, where giving it wrongly costs 1."""
        if wanted == "balanced":
            return (total - sizes + 1) / sizes.clip(1)
        return class_weights(sizes, self.classes, wanted)

    @property
    def thresholds(self) -> np.ndarray:
        return _sigmoid(-self.decision)

    def encode(self, values: np.ndarray) -> np.ndarray:
        place = {tag: number for number, tag in enumerate(self.classes)}
        truth = np.zeros((len(values), len(place)), np.int8)
        for ticks, value in zip(truth, values, strict=True):
            for tick, tags in ((1, value.present), (-1, value.unknown)):
                ticks[[place[tag] for tag in tags if tag in place]] = tick
        return truth

    def strata(self, truth: np.ndarray) -> np.ndarray:
        """Each row's rarest tag, since the rare ones are those that chance shares out worst."""
        order = np.argsort((truth == 1).sum(axis=0), kind="stable")
        has = truth[:, order] == 1
        return np.where(has.any(axis=1), order[has.argmax(axis=1)], len(order))

    def row_weights(self, truth: np.ndarray) -> np.ndarray:
        return np.ones(len(truth))

    def vote(self, weights: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """score = log((the share for yes + floor) / (the share for no + floor))"""
        yes, known = tag_votes(weights, truth)
        return np.log((yes + _VOTE_FLOOR) / (known - yes + _VOTE_FLOOR))

    def is_named(self, truth: np.ndarray, place: int) -> np.ndarray:
        return truth[:, place]

    def shortfalls(self, logits: np.ndarray, place: int) -> np.ndarray:
        return -logits[:, place]

    def contrast(self, coef: np.ndarray, place: int, truth: np.ndarray) -> np.ndarray:
        return coef[place]

    def log_loss(self, logits: np.ndarray, truth: np.ndarray) -> tuple[float, np.ndarray]:
        known = truth >= 0
        loss = np.sum(np.logaddexp(0, logits) - truth * logits, where=known)
        return float(loss / len(truth)), known * (_sigmoid(logits) - truth) / len(truth)

    def calibrated(self, scores: np.ndarray, truth: np.ndarray) -> tuple[Self, float]:
        sample = fixed_sample(len(truth), _SAMPLE_SCORES // len(self.classes))
        scores, truth = scores[sample], truth[sample]
        calibration = _platt(scores, truth)
        logits = calibration.logits(scores)
        target = replace(self, calibration=calibration).decided(logits, truth)
        return target, self.log_loss(logits, truth)[0]

    def decided(self, logits: np.ndarray, truth: np.ndarray) -> Self:
        """For true chances, the threshold of the best F1 is half that F1 (Lipton et al., 2014).

        The best F1 of a few images is mostly luck, so it is drawn towards the one that the chances
        themselves lead us to expect. A tag that has a weight goes by that instead.
        """
        order = np.argsort(-np.where(truth >= 0, logits, -np.inf), axis=0, kind="stable")
        ticks, chances = (np.take_along_axis(a, order, 0) for a in (truth, _sigmoid(logits)))
        given = np.arange(1, len(truth) + 1)[:, None]
        count = (truth == 1).sum(axis=0)
        seen, expected = (
            (2 * np.cumsum(y, axis=0) / (given + y.sum(axis=0))).max(axis=0)
            for y in (ticks == 1, chances * (ticks >= 0))
        )
        trust = count / (count + _PRIOR_IMAGES)
        threshold = np.clip((trust * seen + (1 - trust) * expected) / 2, 0.02, 0.5)
        odds = np.where(self.weights == 1, (1 - threshold) / threshold, self.weights)
        return replace(self, decision=np.log(odds))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return _sigmoid(self.calibration.logits(scores))

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration.logits(scores) + self.decision > 0

    def named(self, answers: np.ndarray) -> list[Any]:
        return [TagSet.of(self.classes[n] for n in np.flatnonzero(row)) for row in answers]

    def label_from(self, text: str) -> Any:
        return split_cell(text, ";")

    def described(self, scores: np.ndarray, top: int) -> Iterator[dict[str, Any]]:
        for chances, is_given in zip(self.probabilities(scores), self.decide(scores), strict=True):
            labels = [self.classes[n] for n in np.argsort(-chances, kind="stable") if is_given[n]]
            by_tag = dict(zip(self.classes, chances.tolist(), strict=True))
            yield {"labels": labels, "probabilities": by_tag}

    def scored(self, rows: np.ndarray, scores: np.ndarray, truth: np.ndarray) -> ScoredRows:
        """A row's confidence is that of its least sure tag."""
        logits = self.calibration.logits(scores).astype(np.float32)
        guesses = self.decide(scores)
        chances = _sigmoid(logits)
        confidence = np.where(guesses, chances, 1 - chances).min(axis=1).astype(float)
        return ScoredTags(rows, guesses, confidence, chances, truth, logits)

    def scores_of(
        self, scored: ScoredRows, values: np.ndarray, groups: np.ndarray, method: str
    ) -> Scores:
        assert isinstance(scored, ScoredTags)
        if unseen := {tag for value in values[scored.rows] for tag in value.present} - {
            *self.classes
        }:
            message = f"No training images, so not scored: {some_of(sorted(unseen), 10)}."
            warn("unseen-class", message, "Add training images of it.")
        return tag_scores.score(scored, self.classes, self.thresholds, groups, method)

    def onnx_vote(self, graph: Graph, shares: str, truth: str) -> str:
        yes, no = (
            graph.op("MatMul", shares, graph.op("Cast", graph.op("Equal", truth, tick), to=FLOAT))
            for tick in (1, 0)
        )
        odds = graph.op("Div", *(graph.op("Add", share, _VOTE_FLOOR) for share in (yes, no)))
        return graph.op("Log", odds)

    def onnx_probabilities(self, graph: Graph, logits: str) -> str:
        return graph.op("Sigmoid", logits)

    def onnx_answer(self, graph: Graph, logits: str) -> str:
        return graph.op("Cast", graph.op("Greater", logits, 0.0), to=FLOAT)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-60, 60)))


def _platt(scores: np.ndarray, truth: np.ndarray) -> Calibration:
    """logit = a * z + b, where z is a tag's score less its mean.

    First one `a` is fitted for all tags, and then each tag's own, held near it by a Gaussian prior.
    The targets are smoothed as Platt's are, so that a tag with no mistakes stays finite.
    """
    known = truth >= 0
    yes, count = (truth == 1).sum(axis=0), known.sum(axis=0)
    y = np.where(truth == 1, (yes + 1) / (yes + 1.2), 0.2 / (count - yes + 1.2))
    means = np.sum(scores, axis=0, where=known) / count.clip(1)
    z = known * (scores - means)
    z /= (unit := np.sqrt(np.square(z).sum() / max(1, count.sum())) or 1.0)
    prior = np.log((yes + 0.5) / (count - yes + 0.5))
    slopes, offsets, common = np.ones(len(yes)), prior.copy(), 1.0
    for step in range(2 * _NEWTON_STEPS):
        p = _sigmoid(slopes * z + offsets)
        errors, bends = known * (p - y), known * p * (1 - p)
        by_a, by_b = (errors * z).sum(axis=0), errors.sum(axis=0)
        aa, ab, bb = ((bends * z**power).sum(axis=0) + 1e-3 * (power != 1) for power in (2, 1, 0))
        pull, curvature = by_a - ab * by_b / bb, aa - ab**2 / bb  # with b at its best for each a
        if step < _NEWTON_STEPS:
            change = np.full(len(yes), pull.sum() / curvature.sum())
            common = slopes[0]
        else:
            firmness = _SLOPE_PRIOR / max(common, 0.5) ** 2
            change = (pull + firmness * (slopes - common)) / (curvature + firmness)
        change = np.clip(change, -np.maximum(slopes, 0.5), np.minimum(slopes / 2, slopes - 1e-3))
        slopes = slopes - change
        offsets = offsets - np.clip((by_b - ab * change) / bb, -4, 4)
    return Calibration(slopes / unit, offsets - slopes / unit * means)
