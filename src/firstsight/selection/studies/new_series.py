"""The accuracy on new series, where the photos come in series.

A series is one shelf, one patient, one day's light. A random split leaves some of each in training,
and the same object from another angle cannot be found for certain. So each class is cut into
clusters of look-alikes, and whole clusters are held out.

Without series that only takes whole kinds of object away, and the figure would be too low. So it is
given only if images have a few neighbours far nearer than the rest, and those neighbours account
for most of what the model gets right.
"""

from dataclasses import replace

import numpy as np

from firstsight.neighbors.exact import ExactIndex
from firstsight.record import Estimate
from firstsight.selection.fit import Fit
from firstsight.targets.answers import Answers
from firstsight.targets.classes import Classes
from firstsight.utils.arrays import fixed_sample, unit_rows
from firstsight.utils.groups import united
from firstsight.utils.statistics import interval

_FEWEST_IMAGES, _FEWEST_IN_CLASS = 300, 12
_CLUMPED = 0.6  # the distance to the nearest of an image's class, against that to the tenth
_MORE_ERRORS = 3  # times as many, with look-alikes held out
_CLUSTER_SIZE, _FEWEST_CLUSTERS, _MOST_CLUSTERS = 6, 3, 80  # for each class
_CLUSTERED_ROWS = 1000  # of a class; the others join their nearest
_LEARNING_RATE = 0.35  # errors fall about as images to the minus this (Hestness et al., 2017)


def accuracy_on_new_series(fit: Fit, held_out: Answers) -> Estimate | None:
    """The chosen settings, refitted without each fold of clusters."""
    task, rows = fit.task, fit.train_rows
    if not isinstance(fit.target, Classes) or len(rows) < _FEWEST_IMAGES:
        return None
    classes = [rows[task.strata[rows] == label] for label in range(len(task.target.classes))]
    if np.median(list(map(len, classes))) < _FEWEST_IN_CLASS:
        return None
    mean = task.X[rows[fixed_sample(len(rows), 1000)]].mean(axis=0)

    def directions(members: np.ndarray) -> np.ndarray:
        return unit_rows((task.X[members] - mean).astype(np.float32))

    some = [
        own[fixed_sample(len(own), _CLUSTERED_ROWS)]
        for own in classes
        if len(own) >= _FEWEST_IN_CLASS
    ]
    ratios = [
        _nearness(directions(some[n]), task.groups[some[n]]) for n in fixed_sample(len(some), 50)
    ]
    if np.median(np.concatenate(ratios)) > _CLUMPED:
        return None
    clusters = np.full(len(task.X), None)
    for label, members in enumerate(classes):
        clusters[members] = label * (_MOST_CLUSTERS + 1) + _cluster(directions(members))
    groups = united(task.groups, clusters)
    folds, _ = replace(task, groups=groups).validation_folds(rows, rows[:0], None)
    if not folds:
        return None
    answers = fit.cross_answers(folds, "Holding out look-alikes")
    is_right = fit.target.merits(answers)
    if 1 - is_right.mean() < _MORE_ERRORS * (1 - fit.target.merits(held_out).mean()):
        return None
    fewer = float(np.mean([len(fold.train) for fold in folds]) / len(rows)) ** _LEARNING_RATE
    found = [float(is_right.mean()), *interval(is_right, groups[answers.rows])]
    accuracy, *ends = (1 - fewer * (1 - share) for share in found)
    return Estimate(accuracy, ends)


def _nearness(directions: np.ndarray, groups: np.ndarray) -> np.ndarray:
    distances = np.where(groups[:, None] == groups, 2, 1 - directions @ directions.T)
    distances.sort(axis=1)
    return distances[:, 0] / np.maximum(distances[:, 9], 1e-6)


def _cluster(directions: np.ndarray) -> np.ndarray:
    """Ward's method, which like k-means makes compact clusters, and needs no random start."""
    from scipy.cluster.hierarchy import fcluster, ward

    count = int(np.clip(round(len(directions) / _CLUSTER_SIZE), _FEWEST_CLUSTERS, _MOST_CLUSTERS))
    if len(directions) <= count:
        return np.arange(len(directions))
    sample = directions[fixed_sample(len(directions), _CLUSTERED_ROWS)]
    clusters = fcluster(ward(sample), count, "maxclust")
    if len(directions) == len(sample):
        return clusters
    return clusters[ExactIndex(sample, "cosine").search(directions, 1).rows[:, 0]]
