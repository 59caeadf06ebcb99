"""k-NN as a candidate. One search at the largest k serves every k and every vote."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from firstsight.model.on_features.heads import NeighborHead
from firstsight.neighbors.exact import search_shards
from firstsight.neighbors.packed import Neighbors
from firstsight.neighbors.searches import SEARCHES
from firstsight.neighbors.votes import VOTES, vote_weights
from firstsight.selection.candidates.trials import Family, Judge, Trial
from firstsight.selection.task import Task, TransformedFold
from firstsight.settings.groups import Search
from firstsight.targets.answers import Truth
from firstsight.utils.scratch import taken
from firstsight.utils.workers import distributed_map, worker_slots

KS = (1, 3, 5, 10, 20, 50)


class _Searched(NamedTuple):
    found: Neighbors
    queries: np.ndarray
    rows: np.ndarray
    truth: Truth  # of the rows


@dataclass(frozen=True)
class NeighborSpec(Family):
    keeps_rows: ClassVar = True

    k: int
    metric: str
    vote: str
    search: str

    @classmethod
    def families(cls, classifier: str, reduce: str, task: Task, settings: Search) -> list[Family]:
        are_bytes = task.X.dtype == np.uint8
        k, vote = min(settings.k or KS), (settings.vote or ["uniform"])[0]
        metrics = ["l1", "l2", "cosine"] if are_bytes else ["l2", "cosine"]
        return [
            cls(classifier, scale, reduce, k, metric, vote, settings.search)
            for scale in settings.scale or ["none" if are_bytes else task.extractor.default_scale]
            for metric in settings.metric or metrics
        ]

    @classmethod
    def sweep(
        cls, families: list[Self], folds: list[TransformedFold], judge: Judge, settings: Search
    ) -> Iterator[list[Trial]]:
        fewest_rows = min(len(fold.train_rows) for fold in folds)
        ks = sorted(k for k in settings.k or KS if k <= fewest_rows)
        for family in families:
            votes = settings.vote or (VOTES if family.metric == "cosine" else VOTES[:2])
            if family.is_member:
                yield list(family._try(folds, judge, [min(family.k, fewest_rows)], [family.vote]))
            else:
                yield list(family._try(folds, judge, ks, list(votes))) if ks else []

    def fit(self, fold: TransformedFold) -> tuple[NeighborHead, dict[str, Any]]:
        how = min(self.k, len(fold.train)), self.metric, self.vote, self.search
        objective = fold.task.target.objective
        head = NeighborHead(self.classifier, fold.train, fold.truth, objective, *how)
        return head, {} if self.search == "exact" else {"recall": head.index.recall}

    def for_share(self, share: float) -> Self:
        return self if self.is_member else replace(self, k=ceil(self.k * share), search="exact")

    def _try(
        self, folds: list[TransformedFold], judge: Judge, ks: list[int], votes: list[str]
    ) -> Iterator[Trial]:
        if folds[0].transform.is_identity and len(folds) > 1 and self.search == "exact":
            searches = [self._search_all_folds(folds, ks[-1])]
        else:
            searches = [self._search_fold(fold, ks[-1]) for fold in folds]
        neighbours = Truth.joined([one.truth[one.found.rows] for one in searches])
        for vote in votes:
            weights = np.vstack(
                [vote_weights(vote, s.found, self.metric, s.queries, s.rows) for s in searches]
            )
            for k in ks:
                scores = judge.target.objective.vote(weights[:, :k], neighbours[:, :k])
                yield judge.trial(replace(self, k=k, vote=vote), scores, self.is_member)

    def _search_fold(self, fold: TransformedFold, k: int) -> _Searched:
        if self.search == "exact":
            found = self._search_exactly(fold.train, fold.held_out, k)
        else:
            found = SEARCHES[self.search](fold.train, self.metric).search(fold.held_out, k)
        return _Searched(found, fold.held_out, fold.train, fold.truth)

    def _search_all_folds(self, folds: list[TransformedFold], k: int) -> _Searched:
        """With nothing fitted, the folds differ only in which rows a query may not have."""
        task = folds[0].task
        everyone = np.union1d(folds[0].train_rows, folds[1].train_rows)
        fold_of = np.full(len(task.X), -1)
        for number, fold in enumerate(folds):
            fold_of[fold.held_out_rows] = number
        asked = np.concatenate([fold.held_out_rows for fold in folds])
        rows, queries = taken(task.X, everyone), taken(task.X, asked)
        found = self._search_exactly(rows, queries, k, fold_of[everyone], fold_of[asked])
        return _Searched(found, queries, rows, task.truth[everyone])

    def _search_exactly(self, rows: np.ndarray, *question: Any) -> Neighbors:
        """On a cluster, each worker takes shards of the rows."""
        return search_shards(
            rows, self.metric, *question, at_once=worker_slots(), run=distributed_map
        )
