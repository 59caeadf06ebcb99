"""A classifier on features that stay as they are: pixels, HOG or a pretrained backbone."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from firstsight.data.dataset import Dataset, Items, are_vectors
from firstsight.data.decoding.survey import readings_for
from firstsight.data.labels import MODEL, TRAIN, VAL
from firstsight.errors import FirstsightError, import_extra
from firstsight.features.choose import fitted_to, on_device, split_names
from firstsight.features.extractor import Extractor
from firstsight.labelled import LabelledImages
from firstsight.learners import backbones, size_limit
from firstsight.learners.learner import Learned, Learner
from firstsight.learners.to_model import to_model
from firstsight.record import BackboneWeight
from firstsight.selection.candidates.class_names import with_class_names
from firstsight.selection.decisions.goal import cross_decided, decide_for
from firstsight.selection.fit import Fit, Selection, nested_answers, select
from firstsight.selection.splits import plan
from firstsight.selection.studies.learning_curve import learning_curve
from firstsight.selection.studies.new_series import accuracy_on_new_series
from firstsight.selection.task import Task
from firstsight.settings.groups import Features, Goal, Search
from firstsight.settings.settings import as_flag
from firstsight.targets.answers import Answers
from firstsight.targets.kinds import target_for
from firstsight.utils.scratch import allocate

Result = TypeVar("Result", bound=Learned)
_FLAGS_OF = {
    ("knn",): ("k", "metric", "vote", "search"),
    ("svm", "softmax"): ("l1_ratio",),
    ("svm", "softmax", "ridge"): ("reg",),
}


@dataclass(frozen=True, kw_only=True)
class FrozenResult(Learned):
    fit: Fit

    def out_of_fold(self, data: LabelledImages) -> tuple[np.ndarray, np.ndarray]:
        """A row that no fold can hold out gets outputs of 0."""
        rows, held_out = data.labels.rows_in(TRAIN), self.held_out
        if len(rows) > plan.LARGE:  # only one part of them was held out
            held_out = self.fit.cross_answers(self.fit.task.folds(rows, plan.FOLDS), "Refitting")
        outputs = allocate((len(rows), self.fit.target.objective.width), float)
        if held_out:
            held_out = held_out.take(np.isin(held_out.rows, rows))
            outputs[np.searchsorted(rows, held_out.rows)] = held_out.outputs
        return rows, outputs


@dataclass(frozen=True)
class FrozenLearner(Learner):
    name: ClassVar[str] = "a classifier"

    features: Features
    search: Search
    goal: Goal
    device: str

    def check_flags(self, given: set[str]) -> None:
        super().check_flags(given)
        for classifiers, names in _FLAGS_OF.items():
            if not set(classifiers) & set(self.search.classifier) and (idle := given & {*names}):
                raise FirstsightError(
                    f"{as_flag(min(idle))} does nothing unless --classifier includes "
                    f"{' or '.join(classifiers)}."
                )
        if {"effort", "features"} <= given and self.search.effort != "best":
            raise FirstsightError("--effort only chooses the features. Give it or --features.")
        choices = split_names(self.features.features or "", ",")
        if "size" in given and all("@" in p for one in choices for p in split_names(one, "+")):
            raise FirstsightError("--size does nothing, as --features gives each size after @.")

    def prepare(self, dataset: Dataset) -> Dataset:
        labels = dataset.labels
        plan.check_classes(labels)
        target = target_for(labels, plan.rows_to_learn_from(labels))
        if self.goal != Goal():
            self.goal.check_names(target.as_classification("--class-weight or --min-recall").names)
        if not any(map(self.search.allows, ["knn", *target.objective.linear_classifiers])):
            raise FirstsightError(
                f"--classifier {self.search.classifier[0]} cannot learn {target.kind}."
            )
        if self.splitting.shots or any(self.search.l1_ratio):
            target.as_classification("--shots or --l1-ratio")
        if self.search.effort not in (None, "best") and are_vectors(dataset.items):
            raise FirstsightError("--effort only chooses the features, and DATA holds vectors.")
        if self.search.search == "approximate":
            import_extra("faiss", "ann", "--search approximate")
        if self.features.max_size and self.device != "cpu":
            raise FirstsightError("--max-size tests the very model that is exported, on the CPU.")
        for extractor in self._candidates(dataset.items, dataset.made_by):
            self._small_enough(extractor, target.objective.width)
        return dataset

    def split(self, data: LabelledImages, earlier: list[str | None] | None) -> np.ndarray:
        plan.check_classes(data.labels)  # what was left out may have emptied a class
        labels = plan.with_test_split(data.labels, data.groups, self.splitting, earlier)
        labels = plan.with_shots(labels, data.groups, self.splitting)
        plan.check_groups(labels, data.groups, self.search.folds, self.splitting)
        return labels.splits

    def fit(self, data: LabelledImages, may_nest: bool) -> Learned:
        train, val = data.labels.rows_in(TRAIN), data.labels.rows_in(VAL)
        tasks, sampled = self._tasks(data)
        selection = select(tasks, train, val, self.search)
        learned = self._learned(selection, sampled, data)

        if limit := self.features.max_size:
            wanted = self._candidates(data.images.items, data.made_by)[0]
            learned = replace(learned, model=size_limit.limited(learned.model, limit, wanted))

        def nested(rows: np.ndarray) -> Answers | None:
            answers = nested_answers(tasks, rows, val, self.search)
            return answers and cross_decided(self.goal, learned.model.target, answers)

        if may_nest and plan.needs_nested_estimate(data.labels, self.splitting):
            has_answers = data.labels.given_by[train] == MODEL
            learned = replace(learned, nested=nested(train[~has_answers]))
            if has_answers.any():
                learned = replace(learned, nested_with_answers=nested(train))
        return learned

    def _candidates(self, items: Items, made_by: dict[str, Any] | None) -> list[Extractor]:
        found = backbones.candidates(items, made_by, self.features, self.search.effort)
        return [on_device(one, self.device) for one in found]

    def _small_enough(self, extractor: Extractor, outputs: int) -> Extractor:
        if not (limit := self.features.max_size):
            return extractor
        return size_limit.within(limit, extractor, outputs, may_drop=not self.features.features)

    def _tasks(self, data: LabelledImages) -> tuple[list[Task], list[BackboneWeight]]:
        """One for each choice of features."""
        train, seed = data.labels.rows_in(TRAIN), self.splitting.seed
        readings = readings_for(data.images.items, train, self.features.channels)
        outputs, sampled = target_for(data.labels, train).objective.width, list[BackboneWeight]()
        candidates = self._candidates(data.images.items, data.made_by)
        extractors = [self._small_enough(one, outputs) for one in candidates]
        if not self.features.features and len(extractors[0].parts) > 1:
            chooser = backbones.Chooser(data, readings, self.search.effort, self.goal, seed)
            extractor, sampled = chooser.choose(extractors[0])
            extractors = [extractor]
        extractors = [fitted_to(extractor, readings) for extractor in extractors]
        backbones.announce_downloads(extractors, data.images)
        tasks = [Task.of(data, one, self.goal.class_weight, seed) for one in extractors]
        if limit := self.features.max_size:
            used = [size_limit.linear_bytes(task.extractor, outputs) for task in tasks]
            tasks = [replace(t, spare_bytes=limit - n) for t, n in zip(tasks, used, strict=True)]
        if self.search.effort == "best":
            tasks = [with_class_names(task, len(train)) for task in tasks]
        return tasks, sampled

    def _learned(
        self, selection: Selection, sampled: list[BackboneWeight], data: LabelledImages
    ) -> FrozenResult:
        selection.check()
        fit, folds, held_out = selection.fit, selection.folds, selection.held_out()
        model = to_model(
            fit.task, fit.train_rows, fit.transform, fit.head, fit.calibration, folds, data
        )
        method = replace(selection.record(), sampled=sampled)
        is_chosen = len(selection.compared) < 2 and not are_vectors(data.images.items)
        choice = fit.task.extractor.settings() if is_chosen else {}
        if not held_out:
            return FrozenResult(model, method, None, "", choice, fit=fit)
        method = replace(
            method,
            unfamiliar=accuracy_on_new_series(fit, held_out),
            learning_curve=learning_curve(fit, folds, held_out),
        )
        # A given validation set says nothing of the training labels, and may lack a rare class.
        train = data.labels.rows_in(TRAIN)
        is_given = VAL in data.labels.splits and len(train) <= plan.LARGE
        if is_given and (more := fit.task.folds(train, 3)):
            held_out = Answers.joined([held_out, fit.cross_answers(more, "Checking labels")])
        return self._decided(
            FrozenResult(model, method, held_out, selection.method, choice, fit=fit)
        )

    def _decided(self, learned: Result) -> Result:
        assert learned.held_out
        decision = decide_for(self.goal, learned.model.target, learned.held_out)
        return replace(
            learned,
            model=learned.model.with_target(decision.target),
            method=replace(
                learned.method, recall_targets=decision.recall_targets, decisions=decision.tables
            ),
            held_out=decision.target.decide_again(learned.held_out),
        )
