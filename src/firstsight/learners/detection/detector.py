"""A detector of defects, which learns from good images alone."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from firstsight.data.dataset import Dataset, are_vectors
from firstsight.data.decoding.decode import size_of
from firstsight.data.decoding.survey import readings_for
from firstsight.data.label_names import folded
from firstsight.data.labels import (
    CLASSES,
    EARLIER_RUN,
    MODEL,
    ON_PAGE,
    PERSON,
    TEST,
    TRAIN,
    UNASSIGNED,
    UNUSED,
    VAL,
    Labels,
)
from firstsight.data.reading import labelled_only
from firstsight.errors import FirstsightError
from firstsight.evaluation.assessment import answers_of
from firstsight.evaluation.masks import map_hits
from firstsight.features.choose import choose_extractor, fitted_to
from firstsight.features.extractor import USUAL_SIZE
from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.patches import Patches, grid_for, size_for, window_counts
from firstsight.findings import warn
from firstsight.labelled import LabelledImages
from firstsight.learners import size_limit
from firstsight.learners.detection.good_images import GoodImages, learn
from firstsight.learners.learner import Learned, Learner
from firstsight.model.detection.detector import Detector
from firstsight.model.detection.views import LAYERS
from firstsight.model.model import Model
from firstsight.model.training_images import TrainingImages
from firstsight.record import Candidate, Method
from firstsight.selection.decisions.false_alarms import check_goal, check_reviewed_defects
from firstsight.selection.decisions.goal import cross_decided, decide_for
from firstsight.selection.splits import plan
from firstsight.settings.groups import Detection, Features, Goal
from firstsight.targets.answers import Answers
from firstsight.targets.defects import DEFECT, Defects
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.text import counted, some_of

_MEMORY_BYTES = 6_900_000  # of a full memory and its views, in an export
_FEWEST_TO_TEST = 30  # good images, for some to be spared for a test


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
    goal: Goal

    def check_flags(self, given: set[str]) -> None:
        super().check_flags(given)
        check_goal(self.goal)

    def prepare(self, dataset: Dataset) -> Dataset:
        if are_vectors(dataset.items):
            raise FirstsightError("--normal needs images, and DATA holds vectors.")
        if self.detection.normal == DEFECT:
            raise FirstsightError(
                f"--normal names the good class, and {DEFECT!r} is the other answer."
            )
        labels = dataset.labels
        is_own = ~labels.is_added.astype(bool) & (labels.origins != EARLIER_RUN)
        if self._good_class(labels.take(is_own)) is None:  # then DATA's loose images are the good
            is_loose = is_own & ~labels.is_known & (labels.splits != TEST)
            good = self._good_class(labels) or str(self.detection.normal)
            dataset = dataset.relabelled(np.where(is_loose, good, labels.values).tolist())
        if self._good_class(dataset.labels) is None:
            names = some_of(sorted(set(map(str, labels.values[labels.is_known]))), 20)
            raise FirstsightError(
                f"--normal is {self.detection.normal!r}, but the classes are {names}."
            )
        return labelled_only(dataset)

    def split(self, data: LabelledImages, earlier: list[str | None] | None) -> np.ndarray:
        """Defects test, with their relatives. So do some good images, unless any were given."""
        labels, groups, splitting = data.labels, data.groups, self.splitting
        is_good = labels.values == self._good_class(labels)
        splits = np.where(np.isin(labels.splits, (UNASSIGNED, VAL)), TRAIN, labels.splits)
        has_good_test = (is_good & (splits == TEST)).any()
        is_near_a_defect = np.isin(groups, groups[~is_good]) & (splits == TRAIN)
        splits[is_near_a_defect] = UNUSED if splitting.test_size == 0 else TEST
        # What was reviewed is no fair sample: the good ones teach, and the defects set thresholds.
        is_reviewed = np.isin(labels.given_by, (MODEL, ON_PAGE)) & is_near_a_defect
        splits[is_reviewed] = np.where(is_good, TRAIN, VAL)[is_reviewed]
        splits[(labels.given_by == MODEL) & ~is_good] = UNUSED
        rows = np.flatnonzero(splits == TRAIN)
        before = earlier and [earlier[row] for row in rows]
        had_good_test = TEST in (before or ())
        if len(rows) and (had_good_test or not has_good_test):
            if splitting.test_size is None:
                own_groups = groups[rows[labels.given_by[rows] == PERSON]]
                are_enough = had_good_test or len(np.unique(own_groups)) >= _FEWEST_TO_TEST
                splitting = replace(splitting, test_size=plan.TEST_SIZE if are_enough else 0)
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
        labels, wanted = data.labels, self._patches(data)
        patches = self._small_enough(wanted)
        rows = np.random.default_rng(self.splitting.seed).permutation(labels.rows_in(TRAIN))
        is_reviewed = labels.is_added[rows].astype(bool)
        good = learn(data.images, patches, rows, data.groups[rows], is_reviewed)
        _name_odd_images(data.images.names[rows], good)
        model = Detector(
            extractor=patches,
            target=Defects.against(self._good_class(labels)),
            training_images=TrainingImages.of(data.images, labels.groups, data.grouped_by, rows),
            views=good.views,
            memory=good.memory,
        )
        # No defect is learned from, so each is held out. But a test set that was given stays apart.
        defects = labels.rows_in(VAL, TEST) if may_nest else labels.rows_in(VAL)
        defects = defects[model.target.encode(labels.values[defects]).values == 1]
        truth, runs = model.target.encode(labels.values[rows]), data.groups.max() + 1 + good.runs
        answers = model.target.answer(rows, Defects.logits_of(good.scores), truth, runs)
        is_fair = ~np.isin(labels.given_by[rows], (MODEL, ON_PAGE)) | ~is_reviewed
        held_out = answers.take(is_fair) if is_fair.sum() > 1 else answers
        if len(defects):
            held_out = Answers.joined([held_out, answers_of(model, data, defects)])

        target = replace(model.target, false_alarms=self.detection.false_alarms)
        check_reviewed_defects(held_out, labels)
        decision = decide_for(self.goal, target, held_out)
        tested = cross_decided(self.goal, target, held_out) if self.goal.min_recall else None
        held_out = decision.target.decide_again(held_out)
        is_tested = labels.splits[held_out.rows] == TEST
        method = Method(
            best=Candidate(classifier=model.classifier),
            decisions=decision.tables,
            recall_targets=decision.recall_targets,
            detection=decision.detection,
        )
        decided: Model = model.with_target(decision.target)
        if limit := self.features.max_size:
            decided = size_limit.limited(decided, limit, wanted)
        return DetectorResult(
            decided,
            method,
            held_out,
            "images held out by group",
            patches.settings(),
            (tested or held_out).take(is_tested) if is_tested.any() else None,
        )

    def _good_class(self, labels: Labels) -> Any:
        wanted = folded(str(self.detection.normal))
        classes = dict.fromkeys(labels.values[labels.is_known])
        return next((name for name in classes if folded(str(name)) == wanted), None)

    def _patches(self, data: LabelledImages) -> Patches:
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
        sizes = [size for n in fixed_sample(len(rows), 32) if (size := size_of(items[rows[n]]))]
        sizes = sizes or [(USUAL_SIZE, USUAL_SIZE)]
        if not settings.size and "@" not in (settings.features or ""):
            backbone = replace(backbone, size=size_for(sizes, backbone.patch))
        width, height = np.median(sizes, axis=0)
        counts = window_counts(*grid_for(width, height, backbone.patches))
        return Patches.of(backbone, LAYERS, counts)

    def _small_enough(self, patches: Patches) -> Patches:
        """The memory is kept whole, as a smaller one misses more than 4 bits do."""
        if not (limit := self.features.max_size):
            return patches
        smaller: Any = size_limit.in_four_bits(patches.backbone)
        for one in (patches, replace(patches, backbone=smaller)):
            if (least := one.export_bytes() + _MEMORY_BYTES) <= limit:
                return one
        raise size_limit.too_small(limit, least)


def _name_odd_images(names: np.ndarray, good: GoodImages) -> None:
    worst_first = np.argsort(-good.scores)
    if len(odd := names[worst_first[good.is_odd[worst_first]]]):
        message = (
            f"{counted(len(odd), 'training image')} may be defective: {some_of(odd, 3)}. The "
            "detector does not learn from them, but as good images they raise its threshold."
        )
        warn("odd-images", message, "Look at them, and move those that are.", images=odd)
