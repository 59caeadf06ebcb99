"""--fine-tune: a trial on most of the training images, and if it helps, a refit on them all.

The trial's validation part is held out by group. It chooses among the frozen model, the tuned one
and their average, and calibrates.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from firstsight.data.dataset import Dataset, Items, are_vectors
from firstsight.data.labels import TRAIN, VAL
from firstsight.errors import FirstsightError, check_choice
from firstsight.features.combined import Combined
from firstsight.features.extractor import Extractor
from firstsight.features.transformer.backbone import Backbone
from firstsight.fine_tuning.flips import MIRROR, UPSIDE_DOWN
from firstsight.fine_tuning.tensors import pytorch
from firstsight.fine_tuning.tuning import Tuned, Tuner
from firstsight.labelled import LabelledImages
from firstsight.learners import backbones
from firstsight.learners.frozen import FrozenLearner
from firstsight.learners.learner import Learned
from firstsight.learners.to_model import to_model
from firstsight.model.on_features.heads import AverageHead, LinearHead
from firstsight.record import Candidate, FineTuning, Method
from firstsight.selection.candidates.average import AverageSpec
from firstsight.selection.candidates.trials import Judge, Judgement
from firstsight.selection.fit import Fit, Selection, select
from firstsight.selection.splits.folds import Fold
from firstsight.settings.groups import Tuning
from firstsight.targets.calibration import Calibration
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.statistics import paired_interval

FEWEST_IMAGES = 100
_MOST_VALIDATED = 1000
_WORTH_SAVING, _WORTH_AVERAGING = 0.98, 0.92  # a loss, as a share of the simpler model's


@dataclass(frozen=True)
class TunedLearner(FrozenLearner):
    """It starts from a frozen model, which it saves where tuning does not help."""

    name: ClassVar[str] = "a fine-tuned model"

    tuning: Tuning

    def prepare(self, dataset: Dataset) -> Dataset:
        if are_vectors(dataset.items) or len(dataset) < FEWEST_IMAGES:
            raise FirstsightError(
                f"--fine-tune needs images, and at least {FEWEST_IMAGES} of them."
            )
        if self.features.max_size:
            raise FirstsightError("--max-size and --fine-tune cannot be used together.")
        check_choice("--device", self.device, ("cpu", "cuda"))
        has_gpu = pytorch().cuda.is_available()
        if self.device == "cuda" and not has_gpu:
            raise FirstsightError("--device cuda needs an NVIDIA GPU, and PyTorch finds none.")
        if not all(map(_tunable_parts, self._candidates(dataset.items, dataset.made_by))):
            raise FirstsightError("--fine-tune needs DINOv2 or SigLIP, in 8 bits, as --features.")
        return super().prepare(dataset)

    def fit(self, data: LabelledImages, may_nest: bool) -> Learned:
        tasks, sampled = self._tasks(data)
        selection = select(tasks, data.labels.rows_in(TRAIN), data.labels.rows_in(VAL), self.search)
        frozen, fold = selection.fit, _validation_part(selection)
        judge, rival = Judge(frozen.task, [fold]), frozen.refit(fold.train)
        plain = judge.judge(rival.scores(fold.held_out))
        backbone = self._backbone_to_tune(frozen, data)
        tuner = Tuner(backbone, rival, plain, data.images, fold, self.device)

        def alone_and_averaged(scores: np.ndarray) -> tuple[Judgement, Judgement]:
            alone = judge.judge(scores, tuner.prior)
            return alone, judge.judge((plain.answers.outputs + alone.answers.outputs) / 2)

        alone, both = alone_and_averaged(tuner.trial())

        # A k-NN can vote in an average only through a projection.
        can_join = isinstance(frozen.head, LinearHead) or frozen.transform.matrix is not None
        rivals = [alone, both] if can_join else [alone]
        better = [one for one in rivals if _is_better(one, plain)]
        winner = _preferred(better or rivals)
        chosen = "tuned" if winner is alone else "average"
        tuned = tuner.refit(frozen.train_rows) if better else None
        tuner.discard_checkpoint()
        if tuned and VAL in data.labels.splits:  # a validation set that was given is still unseen
            features = data.images.features(tuned.backbone)[fold.held_out]
            alone, both = alone_and_averaged(tuned.head.scores(features))
            winner = alone if chosen == "tuned" else both
        gains = 1.0 * winner.merits - plain.merits
        record = FineTuning(
            tuner.trainer.epochs,
            len(tuner.trainer.network.numbers),
            mirrors=MIRROR in tuner.flip_axes,
            upside_down=UPSIDE_DOWN in tuner.flip_axes,
            **asdict(tuner.recipe),
            frozen=plain.accuracy,
            tuned=alone.accuracy,
            average=both.accuracy,
            count=len(gains),
            gain=float(gains.mean()),
            interval=paired_interval(gains, judge.groups),
            chosen=chosen if tuned else "frozen",
        )
        if not tuned:
            learned = self._learned(selection, sampled, data)
            method = replace(learned.method, fine_tuning=record)
            return replace(learned, method=method, feature_flags={})

        extractor: Extractor = tuned.backbone
        head, mean = tuned.head, np.zeros(extractor.width, np.float32)
        if winner is both:
            extractor = Combined.of([*frozen.task.extractor.parts, tuned.backbone])
            head, mean = _averaged(frozen, plain, tuned, alone)
        task = replace(frozen.task, X=data.images.features(extractor), extractor=extractor)
        model = to_model(
            task, frozen.train_rows, Affine(mean), head, winner.calibration, [fold], data
        )
        best = winner.added_to(Candidate(classifier=head.classifier, scale="center", reduce="none"))
        method = Method(best=best, sampled=sampled, fine_tuning=record)
        # It names no features, so that --from chooses them, and the size to tune, in the same way.
        return self._decided(Learned(model, method, winner.answers, "a validation part", {}))

    def _candidates(self, items: Items, made_by: dict[str, Any] | None) -> list[Extractor]:
        """Tuning starts from the CPU's 8-bit features, and takes the device for itself."""
        return backbones.candidates(items, made_by, self.features, self.search.effort)

    def _backbone_to_tune(self, frozen: Fit, data: LabelledImages) -> Backbone:
        """The first that was kept. Of several sizes or channels, the one that weighs most."""
        parts = _tunable_parts(frozen.task.extractor)
        parts = [part for part in parts if part.name == parts[0].name]
        if isinstance(frozen.spec, AverageSpec):
            weights = frozen.spec.weights_of_parts(frozen.task)
            parts.sort(key=lambda part: -weights[part.sized_name])
        size = backbones.size_to_tune(
            parts[0], data.images.items, self.features, self.search.effort
        )
        return replace(parts[0], size=size)


def _tunable_parts(extractor: Extractor) -> list[Backbone]:
    return [
        part
        for part in extractor.parts
        if isinstance(part, Backbone) and part.has_tokens and part.precision == "int8"
    ]


def _is_better(tuned: Judgement, frozen: Judgement) -> bool:
    return tuned.log_loss < _WORTH_SAVING * frozen.log_loss and tuned.accuracy >= frozen.accuracy


def _preferred(rivals: list[Judgement]) -> Judgement:
    """An average, which comes last, must earn its time. The refit improves only its tuned half."""
    first, last = rivals[0], rivals[-1]
    return last if last.log_loss < _WORTH_AVERAGING * first.log_loss else first


def _validation_part(selection: Selection) -> Fold:
    task, rows, folds = selection.fit.task, selection.fit.train_rows, selection.folds
    if len(folds) != 1:
        folds = task.one_fold(rows, min(0.2, _MOST_VALIDATED / len(rows)))
    if not folds:
        raise FirstsightError("--fine-tune needs unrelated images of a class, to validate on.")
    train, held_out = folds[0].train, folds[0].held_out
    return Fold(task.distinct(train), held_out[fixed_sample(len(held_out), _MOST_VALIDATED)])


def _averaged(
    frozen: Fit, plain: Judgement, tuned: Tuned, alone: Judgement
) -> tuple[LinearHead, np.ndarray]:
    """One head on the frozen and the tuned features side by side, and their mean."""
    if not isinstance(frozen.head, LinearHead):
        spec = AverageSpec.of([(frozen.spec, 1.0, Calibration.none(len(tuned.head.coef)))])
        frozen = Fit.of(frozen.task, frozen.train_rows, spec, frozen.calibration, frozen.target)
    assert isinstance(frozen.head, LinearHead)
    theirs = replace(frozen.head, coef=frozen.transform.pulled_back(frozen.head.coef))
    halves = [theirs.scaled(plain.calibration, 1 / 2), tuned.head.scaled(alone.calibration, 1 / 2)]
    coef, intercept = np.hstack([h.coef for h in halves]), halves[0].intercept + halves[1].intercept
    voters = halves[0].voters if isinstance(halves[0], AverageHead) else ()
    mean = frozen.transform.mean
    mean = np.zeros(frozen.task.X.shape[1], np.float32) if mean is None else mean
    return AverageHead("average", coef, intercept, voters), np.pad(
        mean, (0, tuned.head.coef.shape[1])
    )
