"""Giving every image of a run its split, and knowing which test images are fair to score."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from firstsight.data.labels import TEST
from firstsight.evaluation.assessment import Assessment
from firstsight.evaluation.audit import Audit
from firstsight.evaluation.conflicts import without_conflicts
from firstsight.evaluation.leaks import (
    groups_across_splits,
    leaked_into_test,
    with_clean_validation,
)
from firstsight.labelled import LabelledImages
from firstsight.runs.request import Request
from firstsight.selection import plan
from firstsight.settings import Settings
from firstsight.targets.target import Target

Planner = Callable[[LabelledImages, Settings, list[str | None] | None], np.ndarray]
_LEAVING_OUT = ("exclude", "ignore_label")


@dataclass(frozen=True)
class Splits:
    data: LabelledImages
    request: Request  # less the flags that the splits overrule
    audit: Audit
    is_test_given: bool

    def fair_scores(
        self, everyone: Assessment | None, target: Target
    ) -> tuple[Assessment | None, Assessment | None, list[str]]:
        """The headline, the figure on all if that differs, and the images that are not blind."""
        if not everyone:
            return None, None, []
        data, earlier, layout = self.data, self.request.earlier, self.request.settings.layout
        is_seen = np.zeros(len(data.groups), bool)
        if earlier and not layout.keeps("leaks"):
            is_seen = earlier.not_blind(data.images, data.labels, everyone.answers.rows)
        tested, on_all = everyone.without(leaked_into_test(data, layout) | is_seen, data, target)
        return tested, on_all, data.images.names[is_seen].tolist()


def for_a_classifier(
    data: LabelledImages, settings: Settings, before: list[str | None] | None
) -> np.ndarray:
    plan.check_before_work(data.labels, settings)  # what was left out may have emptied a class
    labels = replace(
        data.labels, splits=plan.with_test_split(data.labels, data.groups, settings, before)
    )
    labels = replace(labels, splits=plan.with_shots(labels, data.groups, settings))
    plan.check_classes(labels, data.groups, settings)
    return labels.splits


def split(data: LabelledImages, request: Request, planner: Planner = for_a_classifier) -> Splits:
    earlier, layout = request.earlier, request.settings.layout
    if earlier and not any(map(request.flags.get, _LEAVING_OUT)):
        earlier.check_most_are_kept(data.images)
    is_test_given = TEST in data.labels.splits
    data, conflicts = without_conflicts(data, layout)
    leaks = groups_across_splits(data)
    data = with_clean_validation(data, layout)
    before, settings = None, plan.applicable(request.settings, data.labels)
    if earlier and not is_test_given:
        before, settings = earlier.kept_splits(data.images, settings)
    data = data.with_splits(planner(data, settings, before))
    audit = Audit.of(data, conflicts, leaks or groups_across_splits(data))
    return Splits(data, replace(request, settings=settings), audit, is_test_given)
