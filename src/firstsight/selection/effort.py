"""Which features a run computes, by --features and --effort, and what that will cost.

DINOv2 is the better on textures and scans, and SigLIP 2 on everyday objects. A sample of the
training images weighs them. No clock enters the choice, so it is the same on any machine.
"""

from dataclasses import replace

import numpy as np

from firstsight.data.dataset import Dataset, are_vectors
from firstsight.data.decoding.decode import size_of
from firstsight.data.decoding.reading import Reading
from firstsight.data.labels import TRAIN, VAL
from firstsight.features.choose import (
    DEFAULT,
    backbone,
    choose_extractor,
    fitted_to,
    on_device,
    split_names,
)
from firstsight.features.combined import Combined
from firstsight.features.extractor import USUAL_SIZE, Extractor
from firstsight.features.weights import WeightsUnavailable
from firstsight.findings import warn
from firstsight.images.image_set import ImageSet
from firstsight.labelled import LabelledImages
from firstsight.selection import plan
from firstsight.selection.averaging import AverageSpec
from firstsight.selection.search import search
from firstsight.selection.splits import stratified_group_split
from firstsight.selection.task import Task
from firstsight.settings import Settings
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.parallel import instruction_set, thread_count
from firstsight.utils.progress import announce, watching

_SECOND = "siglip2-base"
_SMALL_SIZE, _LARGER_SIZE = 154, 336  # DINOv2's 121 and 576 patches, against the usual 256
_SECOND_SIZES = {"quick": 112, "standard": 144}  # at 144 it costs what DINOv2-small does at 224
_SMALL_IMAGE = 100  # pixels, up to which the usual size shows nothing more
_SAMPLE_IMAGES, _SAMPLE_IN_CLASS = {"quick": 200, "standard": 300, "best": 300}, 6
# The weight in the sample's average for which a further backbone is worth its time.
_LEAST_SHARE = {"quick": 1, "standard": 0.35, "best": 0.2}
_HEAD_START = 1.5  # of the small DINOv2, which is cheaper, and gains more from more images
_MOST_IMAGES_FOR_TWO = 10_000  # past which the standard effort keeps one
# Seconds for one core to take an image through dinov2-small at its usual size.
_SECONDS = {
    "amx": 0.035,  # a guess, as none has been timed
    "avx512-vnni": 0.045,
    "avx-vnni": 0.055,
    "avx512": 0.095,
    "avx2": 0.075,
    "portable": 0.5,
}
_SECONDS_OTHERWISE = 0.1
_SECONDS_WORTH_SAYING = 30


def candidates(dataset: Dataset, settings: Settings, device: str) -> list[Extractor]:
    """One extractor, or several to compare. Explicit flags win over the effort."""
    size, items = settings.size, dataset.items
    if settings.features or are_vectors(items):
        names = split_names(settings.features or "", ",")
        chosen = [choose_extractor(name or None, size, items, dataset.made_by) for name in names]
    else:
        side = np.median([min(size_of(items[i]) or [0]) for i in fixed_sample(len(items), 15)])
        chosen = [Combined.of(_backbones(settings.effort, size, side))]
    # Tuning needs the 8-bit kernels, and takes the device for itself.
    return [on_device(one, "cpu" if settings.fine_tune else device) for one in chosen]


def _backbones(effort: str | None, size: int | None, image_side: float) -> list[Extractor]:
    if effort == "best":
        is_large = size is None and image_side > 1.2 * USUAL_SIZE  # or there is no more to see
        sized = [(DEFAULT, size), (_SECOND, size), ("dinov2-base", size)]
        return [backbone(*one) for one in sized + [(DEFAULT, _LARGER_SIZE)] * bool(is_large)]
    if size:
        return [backbone(DEFAULT, size)]
    own_size = _SMALL_SIZE if effort == "quick" or image_side <= _SMALL_IMAGE else None
    return [backbone(DEFAULT, own_size), backbone(_SECOND, _SECOND_SIZES[effort or "standard"])]


def pick_on_a_sample(
    extractors: list[Extractor], readings: list[Reading], data: LabelledImages, settings: Settings
) -> tuple[list[Extractor], list[dict]]:
    """The backbones that carry the average on a sample of the training images, and their weights.

    With so few images that the sample would be most of them, all are kept.
    """
    images, labels, effort = data.images, data.labels, settings.effort or "standard"
    if settings.features or len(parts := list(extractors[0].parts)) < 2:
        return extractors, []
    if len(readings) > 1 and effort != "best":  # bands are no everyday photos
        return [parts[0]], []
    train, val = labels.rows_in(TRAIN), labels.rows_in(VAL)
    strata = plan.strata_of(labels.values[train])
    share = max(count := _SAMPLE_IMAGES[effort], _SAMPLE_IN_CLASS * len(set(strata))) / len(train)
    if share > 2 / 3:
        if any(part.download_bytes() for part in parts[1:]):
            say_cost("Features", [fitted_to(extractors[0], readings)], images, settings)
        return [Combined.of(_obtainable(parts, readings, images))], []
    # A class's images are taken from many groups, so that each class can be held out.
    drawn = stratified_group_split(
        strata, np.arange(len(train)), [share, 1 - share], settings.seed, first_part_has_all=True
    )
    rows = np.union1d(train[drawn == 0], val[fixed_sample(len(val), count)])
    sample = LabelledImages(images.take(rows), replace(labels, groups=data.groups).take(rows))
    sample.images.related = "none"  # they were found among all the images
    alone = parts[0]
    if effort == "standard" and not settings.fine_tune:
        # Beside SigLIP, the smaller size gives nearly as much in half the time.
        parts[0] = replace(alone, size=min(alone.size, _SMALL_SIZE))
    say_cost("Trying backbones", [fitted_to(Combined.of(parts), readings)], sample.images, settings)
    if len(parts := _obtainable(parts, readings, sample.images)) < 2:
        return [alone], []
    weights = _weights(fitted_to(Combined.of(parts), readings), sample, settings)
    images.computed += sample.images.computed
    if len(weights) < 2:
        return [Combined.of(parts)], []
    is_many = effort == "standard" and len(labels.splits) > _MOST_IMAGES_FOR_TWO
    tried = [{"features": name, "weight": w, "rows": len(rows)} for name, w in weights.items()]
    if effort != "best":
        weights[parts[0].sized_name] *= _HEAD_START
    least = min(max(weights.values()), 1 if is_many else _LEAST_SHARE[effort])
    kept = [part for part in parts if weights[part.sized_name] >= least]
    return [alone if kept == parts[:1] else Combined.of(kept)], tried


def _obtainable(
    parts: list[Extractor], readings: list[Reading], images: ImageSet
) -> list[Extractor]:
    """The first backbone is needed. A run goes on without any other that it cannot get."""
    kept = parts[:1]
    for part in parts[1:]:
        try:
            if images.uncached(fitted_to(part, readings[:1])):
                part.prepare()
            kept.append(part)
        except WeightsUnavailable as error:
            message = f"The run goes on without {part.name}, which may cost accuracy. {error}"
            warn("backbone-missing", message)
    return kept


def _weights(extractor: Extractor, sample: LabelledImages, settings: Settings) -> dict[str, float]:
    """By backbone. Empty if nothing could be held out."""
    plain = Settings(class_weight=settings.class_weight and "balanced", seed=settings.seed)
    task, labels = Task.of(sample, extractor, plain), sample.labels
    with watching(None):
        rows = labels.rows_in(TRAIN), labels.rows_in(VAL)
        if not (folds := plan.validation_folds(*rows, task.strata, task.groups, plain)[0]):
            return {}
        spec = search(task, folds, plain)[0][-1].spec
    assert isinstance(spec, AverageSpec)
    name_of = {view.pools: extractor.parts[view.part].sized_name for view in task.views}
    weights = dict.fromkeys(name_of.values(), 0.0)
    for member, weight, _ in spec.members:
        weights[name_of[member.pools]] += weight
    return weights


def time_in_words(work: float) -> str:
    """`work` counts images through dinov2-small at its usual size."""
    seconds = _seconds(work)
    return (
        f"{seconds / 60:.0f} minutes"
        if seconds > 100
        else f"{max(5, round(seconds, -1)):.0f} seconds"
    )


def _seconds(work: float) -> float:
    return work * _SECONDS.get(instruction_set(), _SECONDS_OTHERWISE) / thread_count()


def say_cost(what: str, extractors: list[Extractor], images: ImageSet, settings: Settings) -> None:
    """Before the work, if it is long, needs a download, or an effort was asked for."""
    parts = {repr(part): part for extractor in extractors for part in extractor.parts}.values()
    to_do = [(part, count) for part in parts if part.work and (count := images.uncached(part))]
    work = sum(part.work * count for part, count in to_do)
    downloads = {part.name: size for part, _ in to_do if (size := part.download_bytes())}
    if to_do and (downloads or settings.effort or _seconds(work) > _SECONDS_WORTH_SAYING):
        names = ", ".join(dict.fromkeys(part.sized_name for part, _ in to_do))
        on_cpu = "" if to_do[0][0].device == "cpu" else " on a CPU"
        listed = ", ".join(f"{name} ({size / 1e6:.0f} MB)" for name, size in downloads.items())
        fetching = f" It downloads {listed} from the Hugging Face hub, once." * bool(listed)
        announce(f"{what}: {names} should take about {time_in_words(work)}{on_cpu}.{fetching}")
