"""k-NN against scikit-learn, FAISS, PyTorch, OpenCV and NumKong: fit and query, k=5.

A slow peer answers only some of the queries, and its time is scaled up; such times are starred.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import faiss
import numkong
import numpy as np
import torch
from common import added_megabytes, features, pixel_rows, run, say, task_of, timed
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from firstsight import NCA, KNNClassifier
from firstsight.selection.search import search
from firstsight.selection.splits.folds import Fold
from firstsight.settings.groups import Search
from firstsight.settings.settings import Settings
from firstsight.utils.arrays import unit_rows
from firstsight.utils.parallel import thread_count

K = 5


SETS = "trashnet", "tiles", "grocery"


def ours(X, metric):
    return KNNClassifier(K, metric=metric).fit(X, np.zeros(len(X))).kneighbors


def scikit_learn(X, metric):
    # On unit rows L2 ranks as cosine does, and is scikit-learn's faster path.
    prepare = unit_rows if metric == "cosine" else lambda rows: rows
    model = NearestNeighbors(n_neighbors=K, algorithm="brute").fit(prepare(X))
    return lambda queries: model.kneighbors(prepare(queries))


def with_faiss(X, metric):
    if metric == "cosine":
        rows = unit_rows(X)
        return lambda queries: faiss.knn(unit_rows(queries), rows, K, faiss.METRIC_INNER_PRODUCT)
    return lambda queries: faiss.knn(queries, X, K, getattr(faiss, f"METRIC_{metric.upper()}"))


def with_torch(X, metric):
    rows = torch.from_numpy(unit_rows(X) if metric == "cosine" else X)
    bias = -(rows * rows).sum(1) / 2

    def query(queries):
        blocks = torch.from_numpy(queries).split(128)
        return [torch.addmm(bias, block, rows.T).topk(K) for block in blocks]

    return query


def with_opencv(X, _):
    return lambda queries: cv2.BFMatcher(cv2.NORM_L1).knnMatch(queries, X, K)


def with_numkong(X, _):
    """Distances only: it selects no neighbours."""
    packed = numkong.dots_pack(X, dtype="uint8")

    def query(queries):
        with ThreadPoolExecutor(thread_count()) as pool:
            blocks = np.array_split(queries, max(2, len(queries) // 250))
            list(pool.map(lambda block: numkong.euclideans_packed(block, packed).shape, blocks))

    return query


def race(work, X, queries, metric, peers):
    mine = timed(lambda: ours(X, metric)(queries), repeats=2)[0]
    say(work, metric, "firstsight", mine)
    for peer, dtype, count in peers:
        rows = X.astype(dtype, copy=False)
        asked = queries[:count].astype(dtype)
        fitting, query = timed(partial(peer, rows, metric))
        seconds = fitting + timed(partial(query, asked))[0] * len(queries) / len(asked)
        star = "*" * (len(asked) < len(queries))
        say(work, metric, peer.__name__, f"{seconds:.3g}{star}", f"{seconds / mine:.1f}x")


def pixels():
    for name in ("cifar10", "fashion"):
        X, y, queries, truth = pixel_rows(name)
        race(name, X, queries, "l2", [(scikit_learn, "f", 2048), (with_numkong, "B", 1000)])
        race(name, X, queries, "l1", [(with_opencv, "B", 400), (with_faiss, "f", 100)])
        one = ours(X, "l2")
        say(name, "one query, ms", 1000 * timed(partial(one, queries[:1]), repeats=3)[0])
    for metric in ("l1", "l2"):
        right = (KNNClassifier(1, metric=metric).fit(X, y).predict(queries) == truth).sum()
        say(name, metric, "right at k=1", right)


def embeddings():
    """DINOv2's ten pooled tokens of each of 9,292 photos. Queries come from other photos."""
    photos = np.vstack([features(name, "dinov2-small@154") for name in SETS])
    photos = np.random.default_rng(0).permutation(photos)
    return photos[1000:].reshape(-1, 384), photos[:1000].reshape(-1, 384)


def floats():
    X, _, queries, _ = pixel_rows("cifar10")
    pca = PCA(384, random_state=0).fit(X[:10_000].astype("f"))
    reduced = [np.ascontiguousarray(pca.transform(rows.astype("f"))) for rows in (X, queries)]
    for work, (X, queries) in {"cifar10 pca": reduced, "embeddings": embeddings()}.items():
        for metric in ("l2", "cosine"):
            peers = [(peer, "f", 4096) for peer in (scikit_learn, with_faiss, with_torch)]
            race(work, X, queries, metric, peers)
        race(work, X, queries, "l1", [(with_faiss, "f", 500)])


def assignment():
    X, y = (part[:5000] for part in pixel_rows("cifar10")[:2])
    ks = [1, 3, 5, 8, 10, 12, 15, 20, 50, 100]
    task = task_of(X, y)
    folds = [Fold(*split) for split in KFold(5).split(X)]
    settings = Settings.parse({"classifier": "knn", "k": ks, "metric": "l2", "vote": "uniform"})
    mine, chosen = timed(lambda: search(task, folds, settings.group(Search)), repeats=3)
    peer = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": ks}, cv=KFold(5), refit=False)
    theirs = timed(lambda: peer.fit(X.astype("f"), y))[0]
    say("firstsight", mine, "GridSearchCV", theirs, f"{theirs / mine:.0f}x")
    for trial in chosen[0]:
        say(trial.spec.k, *(round(1000 * share) for share in trial.fold_accuracies))


def memory():
    X, _, queries, _ = pixel_rows("cifar10")
    for rows in (X, X / np.float32(255)):
        asked = queries[:2000] if rows.dtype == np.uint8 else queries[:2000] / np.float32(255)
        added = added_megabytes(lambda rows=rows, asked=asked: ours(rows, "l2")(asked))[0]
        say(rows.dtype, "rows' MB", rows.nbytes / 1e6, "added MB", added)


def nca():
    X, y, queries, truth = pixel_rows("fashion")
    X, queries = X.astype("f"), queries.astype("f")
    for reducer in (NCA(32, random_state=0), PCA(32, random_state=0)):
        added, (seconds, _) = added_megabytes(partial(timed, partial(reducer.fit, X, y)))
        model = KNNClassifier(K).fit(reducer.transform(X), y)
        accuracy = model.score(reducer.transform(queries), truth)
        say(type(reducer).__name__, "s", seconds, "added MB", added, "accuracy", accuracy)


def approximate():
    rows, queries = embeddings()
    queries = queries[:2000]
    say("rows", "search", "fit s", "batch us/query", "single us/query", "recall@10", "stated")
    for count in (5_000, 10_000, 20_000, 40_000, len(rows)):
        for how in ("exact", "approximate"):
            model = KNNClassifier(10, metric="cosine", search=how)
            fitting = timed(partial(model.fit, rows[:count], np.zeros(count)))[0]
            batch, (_, found) = timed(partial(model.kneighbors, queries), repeats=2)
            single = timed(lambda m=model: [m.kneighbors(q[None]) for q in queries[:100]])[0]
            if how == "exact":
                truth = found
            recall = float((truth[:, :, None] == found[:, None]).any(axis=2).mean())
            say(count, how, fitting, batch / 2000 * 1e6, single * 1e4, recall, model.recall_)


if __name__ == "__main__":
    run(pixels, floats, assignment, memory, nca, approximate)
