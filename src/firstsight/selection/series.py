"""The accuracy on images that are unlike any in training.

Photos come in series: one shelf, one patient, one day's light. A random split leaves some of each
series in training, and the same object from another angle cannot be found for certain. So each
class is cut into clusters of look-alikes, and whole clusters are held out. Where the data has no
series, this figure is too low.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward

from firstsight.model.training_index import Sketch
from firstsight.neighbors.exact import ExactIndex
from firstsight.selection import plan
from firstsight.selection.fit import Fit
from firstsight.selection.splits import cross_folds, one_fold
from firstsight.targets.scored_rows import ScoredRows
from firstsight.utils.arrays import fixed_sample, unit_rows
from firstsight.utils.groups import united
from firstsight.utils.statistics import interval

_CLUSTER_SIZE, _FEWEST_CLUSTERS, _MOST_CLUSTERS = 6, 3, 80  # for each class
_FOLDS = 4
_CLUSTERED_ROWS = 1000  # of a class; the others join their nearest


def unfamiliar_accuracy(fit: Fit, sketch: Sketch) -> dict | None:
    """The chosen settings, refitted without each fold of clusters. None if none can be held out."""
    task, rows = fit.task, fit.train_rows
    clusters = np.full(len(task.X), None)
    for label in range(len(task.target.classes)):
        members = np.flatnonzero(task.truth[rows] == label)
        clusters[rows[members]] = label * (_MOST_CLUSTERS + 1) + _cluster(sketch, members)
    groups = united(task.groups, clusters)
    if len(rows) > plan.LARGE:
        folds = one_fold(rows, task.truth, groups, plan.validation_share(len(rows)), task.seed)
    else:
        folds = cross_folds(rows, task.truth, groups, _FOLDS, task.seed)
    if not folds:
        return None
    answers = ScoredRows.joined(fit.cross_answers(folds, "Holding out look-alikes"))
    right = answers.right
    return {"accuracy": float(right.mean()), "interval": interval(right, groups[answers.rows])}


def _cluster(sketch: Sketch, members: np.ndarray) -> np.ndarray:
    """Ward's method, which like k-means makes compact clusters, and needs no random start."""
    count = int(np.clip(round(len(members) / _CLUSTER_SIZE), _FEWEST_CLUSTERS, _MOST_CLUSTERS))
    if len(members) <= count:
        return np.arange(len(members))
    sample = sketch.rows[members[fixed_sample(len(members), _CLUSTERED_ROWS)]].astype(np.float32)
    clusters = fcluster(
        ward(unit_rows(sample) if sketch.metric == "cosine" else sample), count, "maxclust"
    )
    if len(members) == len(sample):
        return clusters
    found = ExactIndex(sample, sketch.metric).search(sketch.rows[members].astype(np.float32), 1)
    return clusters[found.rows[:, 0]]
