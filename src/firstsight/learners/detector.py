"""A detector of defects, which learns from good images alone."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any, ClassVar

import numpy as np

from firstsight.data.dataset import Dataset, are_vectors
from firstsight.data.decoding.decode import size_of
from firstsight.data.decoding.survey import readings_for
from firstsight.data.label_names import folded
from firstsight.data.labels import CLASSES, TEST, TRAIN, UNASSIGNED, UNUSED, VAL, Labels
from firstsight.data.reading import labelled_only
from firstsight.errors import FirstsightError
from firstsight.evaluation.masks import map_hits
from firstsight.features.choose import choose_extractor, fitted_to
from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.patches import Patches, size_for
from firstsight.findings import warn
from firstsight.labelled import LabelledImages
from firstsight.learners.learner import Learned, Learner
from firstsight.model.detection.coreset import learn, odd_above
from firstsight.model.detection.detector import Detector
from firstsight.model.training_images import TrainingImages
from firstsight.record import Candidate, DetectorFacts, Method
from firstsight.selection.splits import plan
from firstsight.settings.groups import Detection, Features
from firstsight.targets.answers import Answers
from firstsight.targets.defects import DEFECT, Defects
from firstsight.utils.arrays import fixed_sample, rank_in_class
from firstsight.utils.statistics import upper_limit
from firstsight.utils.text import counted, some_of

FALSE_ALARMS = 0.05
_LAYERS = (3, 6, 9, 12)  # early layers see scratches, and late ones parts that are wrong
_FEWEST_TO_TEST = 30  # good images, for some to be spared for a test
_HELD_OUT = 200  # images that set the threshold, or more for a low rate
_SURELY_ODD = 4.0  # robust standard deviations, past which an image does not set the threshold


def only_trained_class(dataset: Dataset) -> Any:
    """As in MVTec's layout, whose training split holds one class and whose test holds more."""
    labels = dataset.labels
    if labels.read_as != CLASSES or UNASSIGNED in labels.splits or are_vectors(dataset.items):
        return None
    trained = set(labels.values[labels.rows_in(TRAIN)])
    return min(trained) if len(trained) == 1 and trained < set(labels.values) else None


@dataclass(frozen=True)
class DetectorResult(Learned):
    def out_of_fold(self, data: LabelledImages) -> tuple[np.ndarray, np.ndarray]:
        raise FirstsightError("A detector has no probabilities. See `predictions` for its scores.")

    def tested(self, data: LabelledImages, answers: Answers) -> Method:
        assert self.method.detection
        maps = map_hits(self.model, data.images, answers.rows[answers.truth.values == 1])
        return replace(self.method, detection=replace(self.method.detection, maps=maps))


@dataclass(frozen=True)
class DetectorLearner(Learner):
    name: ClassVar[str] = "a detector of defects"

    features: Features
    detection: Detection

    def prepare(self, dataset: Dataset) -> Dataset:
        if are_vectors(dataset.items):
            raise FirstsightError("--normal needs images, and DATA holds vectors.")
        if self.detection.normal == DEFECT:
            raise FirstsightError(
                f"--normal names the good class, and {DEFECT!r} is the other answer."
            )
        labels = dataset.labels
        if self._good_class(labels) is None:  # then the images with no class are the good ones
            if labels.is_known.all():
                names = some_of(sorted(set(map(str, labels.values))), 20)
                raise FirstsightError(
                    f"--normal is {self.detection.normal!r}, but the classes are {names}."
                )
            is_loose = ~labels.is_known & (labels.splits != TEST)
            good = str(self.detection.normal)
            dataset = dataset.relabelled(np.where(is_loose, good, labels.values).tolist())
        return labelled_only(dataset)

    def split(self, data: LabelledImages, earlier: list[str | None] | None) -> np.ndarray:
        """Defects only test, and so do their relatives. So do some good images, unless any do."""
        labels, groups, splitting = data.labels, data.groups, self.splitting
        is_good = labels.values == self._good_class(labels)
        splits = np.where(np.isin(labels.splits, (UNASSIGNED, VAL)), TRAIN, labels.splits)
        has_good_test = (is_good & (splits == TEST)).any()
        is_near_a_defect = np.isin(groups, groups[~is_good]) & (splits == TRAIN)
        splits[is_near_a_defect] = UNUSED if splitting.test_size == 0 else TEST
        rows = np.flatnonzero(splits == TRAIN)
        if not has_good_test and len(rows):
            if splitting.test_size is None:
                are_enough = len(np.unique(groups[rows])) >= _FEWEST_TO_TEST
                splitting = replace(splitting, test_size=plan.TEST_SIZE if are_enough else 0)
            before = earlier and [earlier[row] for row in rows]
            good = labels.take(rows).all_in(TRAIN)
            splits[rows] = plan.with_test_split(good, groups[rows], splitting, before).splits
        splits = plan.with_shots(replace(labels, splits=splits), groups, splitting).splits
        if len(np.unique(groups[splits == TRAIN])) < 2:
            raise FirstsightError(
                f"A detector needs two unrelated images of {self.detection.normal} to learn from, "
                "and better twenty. If those here are not really related, use --related copies."
            )
        return splits

    def fit(self, data: LabelledImages, may_nest: bool) -> Learned:
        share, labels = self.detection.false_alarms or FALSE_ALARMS, data.labels
        patches = Patches.of(self._backbone(data), _LAYERS)
        rows = np.random.default_rng(self.splitting.seed).permutation(labels.rows_in(TRAIN))
        rows = rows[
            np.argsort(rank_in_class(data.groups[rows]), kind="stable")
        ]  # each group in turn
        groups = data.groups[rows]
        grids = map(patches.grid, data.images.stream(patches, rows, "Remembering good patches"))
        learned = learn(grids, groups, max(_HELD_OUT, round(5 / share)))

        scores, is_final = learned.scores, learned.is_final
        usual = np.where(is_final, np.median(scores[is_final]), np.median(scores[-_HELD_OUT:]))
        limit = odd_above(scores[is_final], _SURELY_ODD) / np.median(scores[is_final])
        is_odd = scores / usual > limit
        if len(names := data.images.names[rows[np.argsort(-scores / usual)[: is_odd.sum()]]]):
            message = (
                f"{counted(len(names), 'training image')} may be defective: {some_of(names, 3)}. "
                "The odd patches are kept out of the memory."
            )
            warn("odd-images", message, "Look at them, and move those that are.", images=names)

        counts = is_final & ~is_odd
        count, needed = len(np.unique(groups[counts])), ceil(1 / share - 1)
        if count < needed:
            message = (
                f"A rate of {share:.1%} false alarms cannot be promised: that takes {needed:,} "
                f"unrelated good images, and there are {count:,}."
            )
            warn("false-alarms-unsure", message, "The threshold is a guess. Add good images.")
        target = Defects.against(self._good_class(labels))
        target = target.with_threshold(upper_limit(scores[counts], count, share))
        model = Detector(
            extractor=patches,
            target=target,
            training_images=TrainingImages.of(data.images, labels.groups, data.grouped_by, rows),
            memory=learned.memory,
        )
        held = rows[is_final]
        logits, truth = target.logits_of(scores[is_final]), target.encode(labels.values[held])
        facts = DetectorFacts(target.threshold, share, count, needed)
        return DetectorResult(
            model,
            Method(best=Candidate(classifier=model.classifier), detection=facts),
            target.answer(held, logits, truth, data.groups[held]),
            "good images held out by group",
            patches.settings(),
        )

    def _good_class(self, labels: Labels) -> Any:
        wanted = folded(str(self.detection.normal))
        classes = dict.fromkeys(labels.values[labels.is_known])
        return next((name for name in classes if folded(str(name)) == wanted), None)

    def _backbone(self, data: LabelledImages) -> Backbone:
        items, rows, settings = data.images.items, data.labels.rows_in(TRAIN), self.features
        readings = readings_for(items, rows, settings.channels)
        if len(readings) > 1:
            raise FirstsightError(
                "A detector sees three channels. Choose them, as in --channels 4,3,2."
            )
        backbone = fitted_to(choose_extractor(settings.features, settings.size, items), readings)
        if not isinstance(backbone, Backbone) or not backbone.has_tokens:
            raise FirstsightError(
                f"--normal needs one DINOv2 or SigLIP in 8 bits, not {backbone.name}."
            )
        if settings.size or "@" in (settings.features or ""):
            return backbone
        sizes = [size for n in fixed_sample(len(rows), 32) if (size := size_of(items[rows[n]]))]
        return replace(backbone, size=size_for(sizes, backbone.patch))
