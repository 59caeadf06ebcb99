"""ImageNet's size on SYNTHETIC vectors, and extraction on a cluster.

The vectors are 1,000 Gaussian clouds in 384 dimensions, of uneven spread, that overlap. They are
written once, to a 2 GB file in the data folder. Each measurement has a process of its own.
"""

import json
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import DATA, FIRSTSIGHT, added_megabytes, dataset, run, say, timed

from firstsight import KNNClassifier, SoftmaxClassifier
from firstsight.cluster import use_cluster
from firstsight.features.cache import Cache
from firstsight.features.choose import choose_extractor
from firstsight.features.stream import extract_each
from firstsight.utils.arrays import blocks

ROWS, QUERIES, WIDTH, CLASSES = 1_280_000, 50_000, 384, 1000
TELLING = 24  # dimensions in which the classes differ, before a rotation hides them


def synthetic():
    """The mapped rows, with the queries at their end, and the labels."""
    path = DATA / "synthetic-vectors.npy"
    y = np.arange(ROWS + QUERIES) % CLASSES
    if not path.exists():
        random = np.random.default_rng(0)
        spread = np.minimum(1, (TELLING / np.arange(1, WIDTH + 1)) ** 1.5)
        means = random.normal(size=(CLASSES, WIDTH)) * 0.98 * (np.arange(WIDTH) < TELLING)
        mixing = spread[:, None] * np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0]
        draft = path.with_suffix(".part")
        X = np.lib.format.open_memmap(draft, "w+", "f", (len(y), WIDTH))
        for block in blocks(*X.shape):
            X[block] = (means[y[block]] + random.normal(size=X[block].shape)) @ mixing
        X.flush()
        draft.rename(path)
    return np.load(path, mmap_mode="r"), y


def measured(model, count):
    X, y = synthetic()
    X[:count].max(), X[ROWS:].max()  # the file's pages are resident before memory is counted

    def work():
        return model.fit(X[:count], y[:count]).score(X[ROWS:], y[ROWS:])

    added, (seconds, accuracy) = added_megabytes(lambda: timed(work))
    return seconds, added, accuracy, getattr(model, "n_iter_", "")


def grow(model):
    synthetic()
    for count in (ROWS // 10, ROWS):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            seconds, added, accuracy, passes = fresh.submit(measured, model, count).result()
        say(count, "s", seconds, "MB beside the file", added, "accuracy", accuracy, passes)


def neighbors():
    grow(KNNClassifier(20, metric="cosine", weights="dino"))


def softmax():
    grow(SoftmaxClassifier(1e-5))


def command():
    """The whole of `firstsight train`, for k-NN with two metrics."""
    X, y = synthetic()
    with tempfile.TemporaryDirectory(dir=DATA) as name:
        arrays = {"x_train": X[:ROWS], "y_train": y[:ROWS], "x_test": X[ROWS:], "y_test": y[ROWS:]}
        np.savez(data := Path(name) / "data.npz", **arrays)
        flags = "--classifier", "knn", "--k", "20", "--vote", "dino", "-o", f"{name}/run"
        start, peak = time.perf_counter(), 0
        with subprocess.Popen([*FIRSTSIGHT, "train", data, *flags]) as process:
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max([peak, *map(int, status.partition("RssAnon:")[2].split()[:1])])
                time.sleep(0.05)
        say("s", time.perf_counter() - start, "MB beside mapped files", peak * 1024e-6)
        say(json.loads(Path(name, "run/run.json").read_text())["seconds"])


def workers():
    """Two one-thread workers against one two-thread process, with the backbone's loading."""
    photos = dataset("trashnet").items[:800]
    rates = {None: [], "local": []}
    for address in [None, "local"] * 2:
        with use_cluster(address):
            stream = extract_each(
                photos, choose_extractor(None, None, photos), Cache(enabled=False)
            )
            rates[address].append(len(photos) / timed(partial(list, stream))[0])
    alone, cluster = (max(values) for values in rates.values())
    say("images/s", "one process", alone, "two workers", cluster, f"{cluster / alone:.0%}")


if __name__ == "__main__":
    run(neighbors, softmax, command, workers)
