"""Which features a run computes, by --features and --effort.

DINOv2 is the better on textures and scans, and SigLIP 2 on everyday objects. A sample of the
training images weighs them in an average, and a backbone is kept if it earns enough of the weight.
One that is kept alone has time for a larger size, if that does better on the sample.
No clock enters the choice, so it is the same on any machine.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from firstsight.data.dataset import Items, are_vectors
from firstsight.data.decoding.decode import size_of
from firstsight.data.decoding.reading import Reading
from firstsight.data.labels import TRAIN, VAL
from firstsight.features.choose import DEFAULT, backbone, choose_extractor, fitted_to, split_names
from firstsight.features.combined import Combined
from firstsight.features.extractor import USUAL_SIZE, Extractor
from firstsight.features.weights import WeightsUnavailable
from firstsight.findings import warn
from firstsight.images.image_set import ImageSet
from firstsight.labelled import LabelledImages
from firstsight.record import BackboneWeight
from firstsight.selection.candidates.average import AverageSpec
from firstsight.selection.search import search
from firstsight.selection.splits.folds import stratified_group_split
from firstsight.selection.task import Task
from firstsight.settings.groups import Features, Goal, Search
from firstsight.targets.kinds import strata_of
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.progress import announce, watching

_SECOND = "siglip2-base"
_SMALL_SIZE, _LARGEST_SIZE = 154, 336  # DINOv2's 121 and 576 patches, against the usual 256
_SECOND_SIZE = 144
_SIZES_ALONE = {DEFAULT: USUAL_SIZE, _SECOND: 192}  # about the cost of the two small ones, or less
_SMALL_IMAGE = 100  # pixels, up to which the usual size shows nothing more
_SAMPLE_IMAGES, _SAMPLE_IN_CLASS = {"quick": 200, "standard": 300, "best": 300}, 6
_LEAST_WEIGHT, _LEAST_SECOND_WEIGHT = 0.2, 0.3  # by default, SigLIP takes most of the time
# Where only one is kept, SigLIP needs this much. DINOv2 is cheaper, and gains more from more data.
_LEAST_WEIGHT_ALONE = 0.6
_MOST_IMAGES_FOR_TWO = 10_000  # past which the standard effort keeps one
_FEW_SHOTS, _MOST_FEW_SHOT_IMAGES = 10, 500
_WORTH_A_LARGER_SIZE = 0.95  # its log loss on the sample, as a share of the smaller size's


def candidates(
    items: Items, made_by: dict[str, Any] | None, settings: Features, effort: str | None
) -> list[Extractor]:
    """One extractor, or several to compare."""
    size = settings.size
    if settings.features or are_vectors(items):
        names = split_names(settings.features or "", ",")
        return [choose_extractor(name or None, size, items, made_by) for name in names]
    side = np.median([min(size_of(items[i]) or [0]) for i in fixed_sample(len(items), 15)])
    if effort == "best":
        parts = [backbone(name, size) for name in (DEFAULT, _SECOND, "dinov2-base")]
        if size is None and side > 1.2 * USUAL_SIZE:  # or there is no more to see
            parts.append(backbone(DEFAULT, _LARGEST_SIZE))
    elif size:
        parts = [backbone(DEFAULT, size)]
    else:
        is_small = effort == "quick" or side <= _SMALL_IMAGE or settings.max_size  # as in an app
        size = _SMALL_SIZE if is_small else None
        parts = [backbone(DEFAULT, size), backbone(_SECOND, _SECOND_SIZE)]
    return [Combined.of(list(parts))]


def size_to_tune(part: Extractor, items: Items, settings: Features, effort: str | None) -> int:
    """Tuning needs detail, so DINOv2 gets back the size that the choice of backbones took away."""
    usual_pair = f"{DEFAULT}@{_SMALL_SIZE}+{_SECOND}@{_SECOND_SIZE}"  # as --from hands it on
    if part.name != DEFAULT or settings.size or settings.features not in (None, usual_pair):
        return part.size
    return max(part.size, candidates(items, None, Features(), effort)[0].parts[0].size)


@dataclass(frozen=True)
class Chooser:
    data: LabelledImages
    readings: list[Reading]
    effort: str | None
    goal: Goal
    seed: int

    def choose(self, combined: Extractor) -> tuple[Extractor, list[BackboneWeight]]:
        """The backbones that carry the average on a sample, and their weights there."""
        parts, effort = list(combined.parts), self.effort or "standard"
        alone = parts[0]
        if len(self.readings) > 1 and effort != "best":
            return alone, []  # SigLIP was trained on RGB photos, so skip it for multi-band images
        sample = self._sample(_SAMPLE_IMAGES[effort])
        may_enlarge = effort == "standard" and alone.size == USUAL_SIZE
        if sample is None:
            if may_enlarge and self._is_few_shot():
                parts = [replace(part, size=USUAL_SIZE) for part in parts]
            return Combined.of(self._obtainable(parts, self.data.images)), []
        if effort == "standard":
            # Beside SigLIP, the smaller size gives nearly as much in half the time.
            parts[0] = replace(alone, size=min(alone.size, _SMALL_SIZE))
        weights = self._weights(parts, sample)
        parts = [part for part in parts if part.sized_name in weights]
        if len(parts) < 2:
            return alone, []
        if not any(weights.values()):
            return Combined.of(parts), []
        tried = [BackboneWeight(name, w, len(sample.groups)) for name, w in weights.items()]
        kept = self._kept(parts, [weights[part.sized_name] for part in parts])
        if may_enlarge and len(kept) == 1:
            kept = [self._at_better_size(kept[0], sample)]
        self.data.images.computed += sample.images.computed
        return Combined.of(kept), tried

    def _weights(self, parts: list[Extractor], sample: LabelledImages) -> dict[str, float]:
        """Of those that can be had. They are 0 if there is nothing to compare."""
        # Copies run, so that a backbone that is not kept does not stay in memory.
        parts = self._obtainable([replace(part) for part in parts], sample.images)
        weights = self._validated(Combined.of(parts), sample)[0] if len(parts) > 1 else {}
        return weights or {part.sized_name: 0.0 for part in parts}

    def _kept(self, parts: list[Extractor], weights: list[float]) -> list[Extractor]:
        effort = self.effort or "standard"
        if effort == "quick" or (effort == "standard" and self._are_many()):
            return [parts[1] if weights[1] >= _LEAST_WEIGHT_ALONE else parts[0]]
        if effort == "standard" and weights[1] < _LEAST_SECOND_WEIGHT:
            return parts[:1]
        least = min(max(weights), _LEAST_WEIGHT)
        return [part for part, weight in zip(parts, weights, strict=True) if weight >= least]

    def _at_better_size(self, small: Extractor, sample: LabelledImages) -> Extractor:
        if small.name == _SECOND and self._are_many():
            return small
        large = replace(small, size=_SIZES_ALONE[small.name])
        small_loss, large_loss = (self._validated(one, sample)[1] for one in (small, large))
        return large if large_loss < _WORTH_A_LARGER_SIZE * small_loss else small

    def _are_many(self) -> bool:
        return len(self.data.groups) > _MOST_IMAGES_FOR_TWO

    def _is_few_shot(self) -> bool:
        """So few images leave time for SigLIP's full size, and gain most from it."""
        strata = strata_of(self.data.labels, self.data.labels.rows_in(TRAIN))
        return len(strata) <= min(_MOST_FEW_SHOT_IMAGES, _FEW_SHOTS * len(set(strata)))

    def _sample(self, count: int) -> LabelledImages | None:
        """None if it would be most of the images."""
        images, labels = self.data.images, self.data.labels
        train, val = labels.rows_in(TRAIN), labels.rows_in(VAL)
        strata = strata_of(labels, train)
        share = max(count, _SAMPLE_IN_CLASS * len(set(strata))) / len(train)
        if share > 2 / 3:
            return None
        # A class's images are taken from many groups, so that each class can be held out.
        parts = stratified_group_split(
            strata, np.arange(len(train)), [share, 1 - share], self.seed, first_part_has_all=True
        )
        rows = np.union1d(train[parts == 0], val[fixed_sample(len(val), count)])
        sample = LabelledImages(
            images.take(rows), replace(labels, groups=self.data.groups).take(rows)
        )
        sample.images.related = "none"  # they were found among all the images
        return sample

    def _obtainable(self, parts: list[Extractor], images: ImageSet) -> list[Extractor]:
        """The first backbone is needed. A run goes on without any other that it cannot get."""
        announce_downloads([fitted_to(Combined.of(parts), self.readings)], images)
        kept = parts[:1]
        for part in parts[1:]:
            try:
                if images.uncached(fitted_to(part, self.readings[:1])):
                    part.prepare()
                kept.append(part)
            except WeightsUnavailable as error:
                message = f"The run goes on without {part.name}, which may cost accuracy. {error}"
                warn("backbone-missing", message)
        return kept

    def _validated(
        self, extractor: Extractor, sample: LabelledImages
    ) -> tuple[dict[str, float], float]:
        """Each backbone's weight in the average, and its log loss. Or none, and infinity."""
        extractor, class_weight = fitted_to(extractor, self.readings), self.goal.class_weight
        task = Task.of(sample, extractor, class_weight and "balanced", self.seed)
        train, val = sample.labels.rows_in(TRAIN), sample.labels.rows_in(VAL)
        folds, _ = task.validation_folds(train, val, None)
        if not folds:
            return {}, np.inf
        with watching(None):
            average = search(task, folds, Search())[0][-1]
        assert isinstance(average.spec, AverageSpec)
        return average.spec.weights_of_parts(task), average.log_loss


def announce_downloads(extractors: list[Extractor], images: ImageSet) -> None:
    parts = [part for extractor in extractors for part in extractor.parts]
    sizes = {p.name: size for p in parts if (size := p.download_bytes()) and images.uncached(p)}
    if sizes:
        listed = " and ".join(f"{name} ({size / 1e6:.0f} MB)" for name, size in sizes.items())
        announce(f"Downloading {listed} from the Hugging Face hub. This is needed only once.")
