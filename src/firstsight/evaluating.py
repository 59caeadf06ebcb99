"""Scoring a saved model on labelled data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firstsight.data.labels import TEST, VAL, Labels
from firstsight.data.reading import Data, Sources, read_sources
from firstsight.evaluation.assessment import Assessment, assess
from firstsight.evaluation.audit import check_seen_in_training
from firstsight.findings import Finding, collect_findings, warn
from firstsight.images.image_set import ImageSet, open_dataset
from firstsight.images.related import grouped
from firstsight.model.model import Model
from firstsight.settings import Settings


@dataclass(frozen=True)
class Evaluation:
    model: Model
    images: ImageSet
    labels: Labels
    tested: Assessment
    findings: list[Finding]


def evaluate(model: Model, data: Data, **flags: Any) -> Evaluation:
    """On the test split if the data has one, or else the validation split, or else all of it."""
    settings = Settings.parse(flags)
    with collect_findings() as findings:
        dataset = read_sources(Sources(data), settings.layout)
        splits = set(dataset.labels.splits)
        if len(splits) > 1 and (split := TEST if TEST in splits else VAL) in splits:
            warn("one-split", f"DATA has splits, so only its {split} split is scored.")
            dataset = dataset.take(dataset.labels.splits == split)
        images, labels = open_dataset(dataset, settings.strict)
        X, groups = images.features(model.extractor), grouped(labels.groups, images.relations)
        check_seen_in_training(images, model.training_index)
        tested = assess(model, X, np.arange(len(X)), labels, groups)
    return Evaluation(model, images, labels, tested, findings)
