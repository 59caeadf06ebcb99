"""Which of some images a saved model has met in training, by the rules that made its own splits."""

from pathlib import Path

import numpy as np

from firstsight.evaluation.audit import KEEP_OUT
from firstsight.features.cache import Cache
from firstsight.features.stream import extract_each, stack_features
from firstsight.findings import CRITICAL, warn
from firstsight.images.fingerprint import match_any
from firstsight.images.image_set import ImageSet
from firstsight.images.miniature import Miniature
from firstsight.images.related import find_relations
from firstsight.model.training_index import TrainingIndex
from firstsight.utils.scratch import stacked, taken
from firstsight.utils.text import some_of


def check_seen_in_training(
    images: ImageSet, given_groups: np.ndarray, index: TrainingIndex, folder: Path | None
) -> None:
    """`folder` is where the training images were. Given groups stand in for found ones."""
    copied = np.isin(images.hashes.astype(str), index.hex_hashes.astype(str))
    related = np.zeros(len(copied), bool)
    if index.groups is not None:
        related |= np.isin(images.group_keys(given_groups), index.groups)
    if (
        images.miniatures is not None
        and index.fingerprints is not None
        and images.related != "none"
    ):
        is_at_hand, miniatures = _training_miniatures(index, folder)
        if count := len(miniatures):
            hashes = np.concatenate([index.hex_hashes[is_at_hand], images.hashes])
            found = find_relations(hashes, stacked([miniatures, images.miniatures]))
            copied |= np.isin(found.copies[count:], found.copies[:count])
            is_ungrouped = np.array([group is None for group in given_groups])
            if images.related == "all":
                related |= is_ungrouped & np.isin(found.related[count:], found.related[:count])
        if not is_at_hand.all():
            copied |= match_any(images.miniatures, index.fingerprints[~is_at_hand])
    for seen, what in ((copied, ""), (related & ~copied, "relatives of ")):
        if len(names := images.names[seen]):
            message = (
                f"The model trained on {what}{len(names):,} of these {len(seen):,} images "
                f"({some_of(names, 2)}), which may flatter the accuracy."
            )
            warn("leak", message, KEEP_OUT, CRITICAL, names)


def _training_miniatures(
    index: TrainingIndex, folder: Path | None
) -> tuple[np.ndarray, np.ndarray]:
    """From the cache, or else from the files if they are still as they were."""
    sources = [folder / name if folder else b"" for name in index.names]
    with Cache() as cache:
        results = extract_each(sources, Miniature(), cache, index.hex_hashes)
        miniatures, hashes, _ = stack_features(results, len(sources), lambda *_: None)
    is_at_hand = hashes == index.hex_hashes
    return is_at_hand, taken(miniatures, np.flatnonzero(is_at_hand))
