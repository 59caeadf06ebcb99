"""Images that a model has met, or whose relatives it has. They say nothing of new ones."""

from pathlib import Path

import numpy as np

from firstsight.data.dataset import Layout
from firstsight.data.labels import TEST, TRAIN, UNASSIGNED, UNUSED, VAL
from firstsight.evaluation.audit import Groups
from firstsight.features.cache import Cache
from firstsight.features.stream import extract_each, stack_features
from firstsight.findings import CRITICAL, WARNING, warn
from firstsight.images.fingerprint import match_any
from firstsight.images.miniature import Miniature
from firstsight.images.related import find_relations
from firstsight.labelled import LabelledImages
from firstsight.model.training_images import TrainingImages
from firstsight.utils.groups import members_of
from firstsight.utils.scratch import stacked, taken
from firstsight.utils.text import some_of

_ENOUGH = 20


def are_enough(is_clean: np.ndarray) -> bool:
    """Whether a figure can rest on those of a split's images."""
    return bool(is_clean.sum() >= min(_ENOUGH, max(1, len(is_clean) / 2)))


def groups_across_splits(data: LabelledImages) -> Groups:
    splits = np.where(data.labels.splits == UNASSIGNED, TRAIN, data.labels.splits)
    return [rows for rows in members_of(data.groups) if len(set(splits[rows]) - {UNUSED}) > 1]


def with_clean_validation(data: LabelledImages, layout: Layout) -> LabelledImages:
    """Without the images that training or the test has relatives of. Too few join the training."""
    splits, val = data.labels.splits.copy(), data.labels.rows_in(VAL)
    is_tested = _has_relative_in(data, TEST)[val]
    is_leaked = is_tested | _has_relative_in(data, TRAIN, UNASSIGNED)[val]
    if is_leaked.any() and not layout.keeps("leaks"):
        splits[val[is_leaked]] = UNUSED
        if not are_enough(~is_leaked):
            splits[val[~is_tested]] = TRAIN
    instead = "Too few are left, so folds of the training images validate in their place."
    what = "validation images have relatives in another split"
    warn_of_leak(data.images.names[val], is_leaked, what, layout, instead, WARNING)
    return data.with_splits(splits)


def leaked_into_test(data: LabelledImages, layout: Layout) -> np.ndarray:
    """For each image, whether it is in the test set and must not count."""
    test = data.labels.rows_in(TEST)
    is_leaked = _has_relative_in(data, TRAIN)
    what = "test images have relatives in training"
    warn_of_leak(data.images.names[test], is_leaked[test], what, layout)
    return is_leaked & (data.labels.splits == TEST) & (not layout.keeps("leaks"))


def warn_of_leak(
    names: np.ndarray,
    is_leaked: np.ndarray,
    what: str,
    layout: Layout,
    instead: str = "Too few are left for a figure. Test on images of other objects or scenes.",
    severity_if_too_few: str = CRITICAL,
) -> None:
    if not len(leaked := names[is_leaked]):
        return
    message = f"Leak: {len(leaked):,} of the {len(names):,} {what} ({some_of(leaked, 2)})."
    if layout.keeps("leaks"):
        warn("leak", message, "They are scored, which may flatter the figure.", CRITICAL, leaked)
    elif are_enough(~is_leaked):
        advice = "They are left out of the figure. To score them, use --keep leaks."
        warn("leak", message, advice, WARNING, leaked)
    else:
        warn("leak", message, instead, severity_if_too_few, leaked)


def seen_in_training(
    data: LabelledImages, index: TrainingImages, files: dict[str, Path]
) -> np.ndarray:
    """By the rules that made the model's own splits. `files` are where its images were."""
    images = data.images
    is_seen = np.isin(images.hashes.astype(str), index.hex_hashes.astype(str))
    if index.groups is not None:
        is_seen |= np.isin(images.own_group_keys(data.labels.groups), index.groups)
    has_pictures = images.miniatures is not None and index.fingerprints is not None
    if has_pictures and images.related != "none":
        is_seen |= _look_like_training_images(data, index, files)
    return np.isin(data.groups, data.groups[is_seen])


def _has_relative_in(data: LabelledImages, *splits: str) -> np.ndarray:
    return np.isin(data.groups, data.groups[data.labels.rows_in(*splits)])


def _look_like_training_images(
    data: LabelledImages, index: TrainingImages, files: dict[str, Path]
) -> np.ndarray:
    """Those are in the cache, or in their files if unchanged, or else known by fingerprints."""
    images, names = data.images, index.names or [""] * len(index.hashes)
    assert images.miniatures is not None and index.fingerprints is not None
    sources = [files.get(name, b"") for name in names]
    with Cache() as cache:
        results = extract_each(sources, Miniature(), cache, index.hex_hashes)
        miniatures, hashes, _ = stack_features(results, len(sources), lambda *_: None)
    is_at_hand = hashes == index.hex_hashes
    is_seen = np.zeros(len(images.hashes), bool)
    if count := int(is_at_hand.sum()):
        everyone = stacked([taken(miniatures, np.flatnonzero(is_at_hand)), images.miniatures])
        found = find_relations(np.concatenate([hashes[is_at_hand], images.hashes]), everyone)
        groups = found.related if images.related == "all" else found.copies
        is_seen |= np.isin(groups[count:], groups[:count])
    if not is_at_hand.all():
        gone = None if index.groups is None else index.groups[~is_at_hand]
        is_seen |= match_any(images.miniatures, index.fingerprints[~is_at_hand], gone)
    return is_seen
