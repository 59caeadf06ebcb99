"""--fine-tune: tune on most of the training images, and let the rest choose what is saved.

The validation part is held out by group. It stops the training, chooses among the frozen model, the
tuned one and their average, and calibrates. It is scored in 8 bits, as the saved model will run.
"""

import shutil
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from typing import Any, ClassVar

import numpy as np
from PIL import ImageOps

from firstsight.data.dataset import Dataset, are_vectors
from firstsight.errors import FirstsightError
from firstsight.features.combined import Combined
from firstsight.features.stream import cache_prefix
from firstsight.features.transformer.backbone import Backbone
from firstsight.fine_tuning.epochs import Trainer
from firstsight.fine_tuning.last_blocks import LastBlocks, parted, pytorch, tuned_pools
from firstsight.fine_tuning.recipe import Recipe
from firstsight.fine_tuning.tokens import TokenStore
from firstsight.labelled import LabelledImages
from firstsight.model.heads import AverageHead, LinearHead
from firstsight.selection import effort
from firstsight.selection.averaging import AverageSpec
from firstsight.selection.fit import Fit, with_recall_targets
from firstsight.selection.linear_spec import LinearSpec
from firstsight.selection.splits import Fold, one_fold
from firstsight.selection.task import Task, TransformedFold
from firstsight.selection.trials import Judge, Spec, Trial
from firstsight.settings import Settings
from firstsight.targets.calibration import Calibration
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.files import cache_folder
from firstsight.utils.parallel import parallel_map
from firstsight.utils.progress import announce
from firstsight.utils.statistics import paired_interval, standard_error

_VERSION = 2  # raised when the training changes, so that no old checkpoint is resumed
_FEWEST_IMAGES, _MOST_VALIDATED, _MIRRORS_TRIED = 100, 1000, 120
_STEP_WORK = 5.0  # a step through the tuned blocks in float32, against the whole in 8 bits
_METHOD = "a validation part"


@dataclass(frozen=True)
class _Fitted(Spec):
    """Stands for a head that is fitted already."""

    keeps_rows: ClassVar = False

    def fit(self, fold: TransformedFold) -> Any:
        raise FirstsightError("A fine-tuned model cannot be fitted again on other rows.")


def check_can_fine_tune(dataset: Dataset, settings: Settings, device: str) -> None:
    if not settings.fine_tune:
        return
    if are_vectors(dataset.items) or len(dataset) < _FEWEST_IMAGES:
        raise FirstsightError(f"--fine-tune needs images, and at least {_FEWEST_IMAGES} of them.")
    if device == "cuda" and not pytorch().cuda.is_available():
        raise FirstsightError("--device cuda needs an NVIDIA GPU, and PyTorch finds none.")
    pytorch()
    if not all(
        any(map(_can_be_tuned, e.parts)) for e in effort.candidates(dataset, settings, device)
    ):
        raise FirstsightError("--fine-tune needs DINOv2 or SigLIP, in 8 bits, as --features.")


def fine_tuned(
    frozen: Fit, data: LabelledImages, settings: Settings, device: str
) -> tuple[Fit, dict[str, Any]]:
    """The fit to save, and what run.json says of the tuning."""
    task = frozen.task
    fold = _validation_part(frozen)
    backbone = _part_to_tune(frozen)
    rival, judge = frozen.refit(fold.train), Judge(task, [fold])
    plain = judge.trial(frozen.spec, rival.scores(fold.held_out), keep_scores=True)
    tuned, head, mean, record = _tuned(backbone, rival, plain, data, fold, device)

    own_task = replace(task, X=data.images.features(tuned), extractor=tuned)
    own_scores = head.scores(own_task.X[fold.held_out] - mean)
    own = judge.trial(_Fitted("softmax", "center", "none"), own_scores, keep_scores=True)
    logits = [trial.target.calibration.logits(trial.kept_scores) for trial in (plain, own)]
    both = judge.trial(
        _Fitted("average", "center", "none"), np.mean(logits, axis=0), keep_scores=True
    )

    # A k-NN can vote in an average only through a projection.
    can_join = isinstance(frozen.head, LinearHead) or frozen.transform.matrix is not None
    rivals = [own, both] if can_join else [own]
    better = [t for t in rivals if t.log_loss < plain.log_loss and t.accuracy >= plain.accuracy]
    winner = min(better or rivals, key=lambda trial: trial.log_loss)
    gains = 1.0 * winner.answers.right - plain.answers.right
    record |= {"frozen": plain.accuracy, "tuned": own.accuracy, "average": both.accuracy}
    record |= {"count": len(gains), "gain": float(gains.mean())}
    record |= {"interval": paired_interval(gains, judge.groups)}
    record |= {"chosen": ("tuned" if winner is own else "average") if better else "frozen"}
    if not better:
        return frozen, record
    if winner is both:
        own_task, head, mean = _averaged(frozen, plain, own_task, own, head, mean, data)
    fit = Fit(own_task, frozen.train_rows, winner.spec, Affine(mean), head, {}, winner.target)
    fit = replace(fit, folds=[fold], method=_METHOD, trials=[winner], validated=winner.answers)
    return with_recall_targets(fit, [], settings), record


def _can_be_tuned(part: object) -> bool:
    return isinstance(part, Backbone) and part.kernels == "native" and part.sees_all


def _validation_part(frozen: Fit) -> Fold:
    task, rows = frozen.task, frozen.train_rows
    share = min(0.2, _MOST_VALIDATED / len(rows))
    folds = (
        frozen.folds
        if len(frozen.folds) == 1
        else one_fold(rows, task.strata, task.groups, share, task.seed)
    )
    if not folds:
        raise FirstsightError("--fine-tune needs unrelated images of a class, to validate on.")
    held_out = folds[0].held_out
    return Fold(
        task.distinct(folds[0].train), held_out[fixed_sample(len(held_out), _MOST_VALIDATED)]
    )


def _part_to_tune(frozen: Fit) -> Backbone:
    """Of several backbones, the one that weighs most in the frozen average."""
    parts = frozen.task.extractor.parts
    weights = np.zeros(len(frozen.task.extractor.parts))
    part_of = {view.pools: view.part for view in frozen.task.views}
    for member, weight, _ in getattr(frozen.spec, "members", ()):
        weights[part_of[member.pools]] += weight
    return max((p for p in parts if _can_be_tuned(p)), key=lambda p: weights[parts.index(p)])  # type: ignore[return-value]


def _tuned(
    backbone: Backbone, rival: Fit, plain: Trial, data: LabelledImages, fold: Fold, device: str
) -> tuple[Backbone, LinearHead, np.ndarray, dict[str, Any]]:
    """The tuned backbone, and its head and the mean that is taken off, over all its features."""
    task, (pools, columns) = rival.task, tuned_pools(backbone)
    parts = task.extractor.parts
    start = sum(part.width for part in parts[: parts.index(backbone)])
    frozen_logits = plain.target.calibration.logits(plain.kept_scores)
    recipe = Recipe.after(frozen_logits, task.truth[fold.held_out], task.target)
    _say_cost(backbone, recipe, fold, len(task.X), device)
    narrow = replace(task, X=task.X[:, start + columns.start : start + columns.stop])
    first = Fit.of(
        narrow, fold.train, LinearSpec("softmax", "center", "none", None, 0.0), task.target
    )
    assert isinstance(first.head, LinearHead) and first.transform.mean is not None

    facts = (
        _VERSION,
        cache_prefix(backbone),
        task.seed,
        data.images.hashes.tolist(),
        task.truth.tolist(),
    )
    key = sha256(repr([facts, fold.train.tolist()]).encode()).hexdigest()[:24]
    store = TokenStore(cache_folder() / "tuning" / key, data.images, backbone)
    mirrors = _mirrors_do_no_harm(rival, plain, data, fold.held_out)
    store.fill(
        [(row, False) for row in fold.held_out]
        + [(row, m) for row in fold.train for m in {False, mirrors}]
    )
    with backbone.reading_weights() as read:
        network = LastBlocks(
            backbone.network(*read), pools, first.head, first.transform.mean, device
        )
    trainer = Trainer(network, store, task, fold, recipe, mirrors, frozen_logits)
    arrays, epochs = trainer.run(store.folder / "checkpoint.pt")
    shutil.rmtree(store.folder, ignore_errors=True)

    tuning, narrow_head = parted(arrays)
    coef = np.zeros((len(narrow_head.coef), backbone.width))
    mean = np.zeros(backbone.width, "f")
    coef[:, columns], mean[columns] = narrow_head.coef, first.transform.mean
    record = {"epochs": epochs, "blocks": len(network.numbers), "mirrors": mirrors} | asdict(recipe)
    return replace(backbone, tuning=tuning), replace(narrow_head, coef=coef), mean, record


def _mirrors_do_no_harm(rival: Fit, plain: Trial, data: LabelledImages, rows: np.ndarray) -> bool:
    """Whether the frozen model, which never saw them, does as well on their mirror images."""
    rows, task = rows[fixed_sample(len(rows), _MIRRORS_TRIED)], rival.task

    def mirrored(row: int) -> np.ndarray:
        parts = task.extractor.parts
        return np.concatenate(
            [part(ImageOps.mirror(data.images.picture(row, part))) for part in parts]
        )

    task.extractor.prepare()
    before, after = (
        plain.target.scored(rows, rival.head.scores(rival.transform(X)), task.truth[rows]).right
        for X in (task.X[rows], np.stack(list(parallel_map(mirrored, rows))))
    )
    losses = 1.0 * before - after
    return bool(losses.mean() <= min(0.05, 0.01 + standard_error(losses, task.groups[rows])))


def _averaged(
    frozen: Fit,
    plain: Trial,
    task: Task,
    own: Trial,
    head: LinearHead,
    mean: np.ndarray,
    data: LabelledImages,
) -> tuple[Task, LinearHead, np.ndarray]:
    """One model, on the frozen features and the tuned ones side by side."""
    if not isinstance(frozen.head, LinearHead):
        alone = frozen.spec, 1.0, Calibration(1.0, np.zeros(len(head.coef)))
        spec = AverageSpec("average", "center", "none", (alone,))
        frozen = Fit.of(frozen.task, frozen.train_rows, spec, frozen.target)
    assert isinstance(frozen.head, LinearHead)
    coefs, intercept = [], np.zeros(len(head.coef))
    theirs = replace(frozen.head, coef=frozen.transform.pulled_back(frozen.head.coef))
    for part, calibration in ((theirs, plain.target.calibration), (head, own.target.calibration)):
        coefs.append(np.reshape(calibration.inverse_temperature, (-1, 1)) * part.coef / 2)
        intercept += calibration.logits(part.intercept) / 2
    their_mean = (
        np.zeros(frozen.task.X.shape[1], "f")
        if frozen.transform.mean is None
        else frozen.transform.mean
    )
    extractor = Combined.of([*frozen.task.extractor.parts, task.extractor])
    task = replace(task, X=data.images.features(extractor), extractor=extractor)
    half = plain.target.calibration.inverse_temperature / 2
    voters = [replace(one, weights=half * one.weights) for one in getattr(theirs, "voters", ())]
    both = AverageHead("average", np.hstack(coefs), intercept, tuple(voters))
    return task, both, np.append(their_mean, mean)


def _say_cost(backbone: Backbone, recipe: Recipe, fold: Fold, total: int, device: str) -> None:
    epochs, count = recipe.epochs(len(fold.train)), len(fold.train)
    passes = 0.7 * count + total + len(fold.held_out) + _MIRRORS_TRIED
    seen = count * recipe.patches_seen(backbone.patches) / backbone.patches
    steps = epochs * _STEP_WORK * (seen + len(fold.held_out) / 3) * (device == "cpu")
    time = effort.time_in_words((backbone.work or 1) * (passes + steps))
    announce(
        f"Fine-tuning {backbone.sized_name} for up to {epochs} epochs should take about {time}. "
        "If it is stopped, the same command goes on from the last epoch."
    )
