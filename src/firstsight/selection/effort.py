"""Which features a run computes, by --features and --effort, and what that will cost."""

from dataclasses import replace

import numpy as np

from firstsight.data.dataset import Dataset, are_vectors
from firstsight.data.decoding.decode import size_of
from firstsight.data.labels import TRAIN, VAL
from firstsight.features.choose import DEFAULT, backbone, choose_extractor, on_device, split_names
from firstsight.features.combined import Combined
from firstsight.features.extractor import Extractor
from firstsight.images.image_set import ImageSet
from firstsight.labelled import LabelledImages
from firstsight.selection.averaging import AverageSpec
from firstsight.selection.fit import tune
from firstsight.selection.splits import stratified_group_split
from firstsight.selection.task import Task
from firstsight.settings import Settings
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.parallel import instruction_set, thread_count
from firstsight.utils.progress import announce

_QUICK_SIZE, _LARGER_SIZE = 154, 336  # 121 and 576 patches, against the usual 256
_SAMPLE_IMAGES, _SAMPLE_IN_CLASS = 400, 8
_LEAST_SHARE = 0.2  # of the sample's average, for a backbone to be worth its time
# Seconds for one core to take an image through dinov2-small at its usual size.
_SECONDS = {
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
    size, chosen = settings.size, list[Extractor]()
    if settings.features or are_vectors(dataset.items):
        for name in split_names(settings.features or "", ","):
            chosen.append(choose_extractor(name or None, size, dataset.items, dataset.made_by))
    elif settings.effort == "best":
        parts = [backbone(DEFAULT, size), backbone("siglip-base"), backbone("dinov2-base", size)]
        sides = [min(size_of(dataset.items[i]) or [0]) for i in fixed_sample(len(dataset), 15)]
        if size is None and np.median(sides) > 1.2 * 224:  # or there is no more to see
            parts.append(backbone(DEFAULT, _LARGER_SIZE))
        chosen.append(Combined.of([*parts]))
    else:
        chosen.append(
            backbone(DEFAULT, size or (_QUICK_SIZE if settings.effort == "quick" else None))
        )
    return [on_device(extractor, device) for extractor in chosen]


def pick_on_a_sample(
    extractors: list[Extractor], data: LabelledImages, settings: Settings
) -> tuple[list[Extractor], list[dict]]:
    """The parts that carry the average on a sample of the training images, and each one's share.

    With so few images that the sample would be most of them, all the parts are kept.
    """
    images, labels, options = data.images, data.labels, extractors[0]
    train, val = labels.rows_in(TRAIN), labels.rows_in(VAL)
    classes, codes = np.unique(labels.values[train], return_inverse=True)
    share = max(_SAMPLE_IMAGES, _SAMPLE_IN_CLASS * len(classes)) / len(train)
    if settings.features or are_vectors(images.items) or len(options.parts) < 2 or share > 2 / 3:
        return extractors, []
    # A class's images are taken from many groups, so that each class can be held out.
    parts = stratified_group_split(
        codes, np.arange(len(train)), [share, 1 - share], settings.seed, first_part_has_all=True
    )
    rows = np.union1d(train[parts == 0], val[fixed_sample(len(val), _SAMPLE_IMAGES)])
    sample, labels = images.take(rows), replace(labels, groups=data.groups).take(rows)
    say_cost("Trying backbones on a sample", [options], sample, settings)
    plain = Settings(class_weight=settings.class_weight, seed=settings.seed)
    task = Task.of(LabelledImages(sample, labels), options, plain)
    images.computed += sample.computed
    spec = tune([task], labels.rows_in(TRAIN), labels.rows_in(VAL), plain).spec
    if not isinstance(spec, AverageSpec):  # nothing could be held out
        return extractors, []
    part_of = {view.pools: view.part for view in task.views}
    shares = np.zeros(len(options.parts))
    for member, weight, _ in spec.members:
        shares[part_of[member.pools]] += weight
    kept = [part for part, s in zip(options.parts, shares, strict=True) if s >= _LEAST_SHARE]
    tried = [
        {"features": part.sized_name, "weight": s, "rows": len(rows)}
        for part, s in zip(options.parts, shares, strict=True)
    ]
    return [Combined.of(kept)], tried


def say_cost(what: str, extractors: list[Extractor], images: ImageSet, settings: Settings) -> None:
    """Before the work, if it is long, needs a download, or an effort was asked for."""
    parts = {repr(part): part for extractor in extractors for part in extractor.parts}.values()
    to_do = [(part, count) for part in parts if part.work and (count := images.uncached(part))]
    seconds = _SECONDS.get(instruction_set(), _SECONDS_OTHERWISE) / thread_count()
    seconds *= sum(part.work * count for part, count in to_do)
    downloads = {part.name: size for part, _ in to_do if (size := part.download_bytes())}
    if to_do and (downloads or settings.effort or seconds > _SECONDS_WORTH_SAYING):
        names = ", ".join(part.sized_name for part, _ in to_do)
        time = (
            f"{seconds / 60:.0f} minutes"
            if seconds > 100
            else f"{max(5, round(seconds, -1)):.0f} seconds"
        )
        on_cpu = "" if to_do[0][0].device == "cpu" else " on a CPU"
        listed = ", ".join(f"{name} ({size / 1e6:.0f} MB)" for name, size in downloads.items())
        fetching = (
            f"It downloads {listed} from the Hugging Face hub, once."
            if listed
            else "Nothing is downloaded."
        )
        announce(f"{what}: {names} should take about {time}{on_cpu}. {fetching}")
