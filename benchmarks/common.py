"""What the benchmarks share: data, clocks, memory, and the way results are printed."""

import csv
import os
import platform
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

import firstsight
from firstsight.data.dataset import Layout
from firstsight.data.reading import Sources, read_sources
from firstsight.features.choose import choose_extractor
from firstsight.labelled import open_dataset
from firstsight.selection.splits.folds import cross_folds
from firstsight.selection.task import Task
from firstsight.targets.classes import Classes
from firstsight.utils.parallel import instruction_set, thread_count

DATA = Path(os.environ.get("FIRSTSIGHT_DATA", "~/.cache/firstsight-data")).expanduser()
PLACES = {"fashion": Path("/usr/share/datasets/fashion-mnist")}
CLASS_TOKEN = slice(7 * 384, 8 * 384)  # the last layer's, among the default features
FIRSTSIGHT = [sys.executable, "-m", "firstsight"]
EARLIER = os.environ.get("FIRSTSIGHT_EARLIER")  # the Python of an earlier release, to compare with


def run(*parts):
    """Runs the parts named on the command line, or all of them."""
    print(f"{platform.machine()}, {instruction_set()}, {thread_count()} threads", flush=True)
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        print(f"\n## {name}", flush=True)
        by_name[name]()


def say(*cells):
    print(" | ".join(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells), flush=True)


@cache
def dataset(name):
    if name == "fashion-2000" and not (DATA / name).exists():
        whole = dataset("fashion")
        for row in range(2000):
            (folder := DATA / name / str(whole.labels.values[row])).mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(whole.items[row, ..., 0]).save(folder / f"{row:04}.png")
    if name in ("cells", "houses"):
        layout = Layout(label_column={"cells": "cells", "houses": "price"}[name])
        return read_sources(Sources(DATA / name / "labels.csv"), layout)
    return read_sources(Sources(PLACES.get(name, DATA / name)), Layout())


def pixel_rows(name):
    """X, y, X_test, y_test, in bytes."""
    data = dataset(name)
    X = data.items.reshape(len(data), -1)
    y = np.unique(data.labels.values, return_inverse=True)[1]
    train = data.labels.splits == "train"
    return X[train], y[train], X[~train], y[~train]


@cache
def images(name):
    return open_dataset(dataset(name), strict=True).images


def features(name, extractor=None):
    data = dataset(name)
    return images(name).features(choose_extractor(extractor, None, data.items))


@cache
def groups(name):
    if name != "tiles":
        return images(name).relations.related
    with (DATA / "tiles/groups.csv").open() as file:
        tile_of = {row["image"]: int(row["tile"]) for row in csv.DictReader(file)}
    return np.array([tile_of[path] for path in dataset(name).names])


def outer_folds(name):
    """A set's own training and test images, or else five folds of whole groups."""
    labels = dataset(name).labels
    if "test" in labels.splits:
        return [(labels.rows_in("train"), labels.rows_in("test"))]
    codes = np.unique(labels.values, return_inverse=True)[1]
    folds = cross_folds(np.arange(len(codes)), codes, groups(name), 5, 1)
    return [(fold.train, fold.held_out) for fold in folds]


def train_on(name, rows, labels=None, **flags):
    """With the groups of the whole set, so that they are not looked for again."""
    data = dataset(name)
    labels = data.labels.values if labels is None else labels
    pair = [data.items[row] for row in rows], labels[rows]
    return firstsight.train(pair, groups=groups(name)[rows], related="none", test_size=0, **flags)


def task_of(X, y):
    target = Classes.unweighted(sorted(set(y.tolist())))
    return Task(X, target.encode(y), np.arange(len(y)), target)


def class_tokens(name):
    """The usual recipe's features, in the order of `dataset(name)`. They are computed once."""
    paths = sorted(dataset(name).items)
    stored = DATA / f"{name}-class-tokens.npy"
    if not stored.exists():
        import usual_recipe

        np.save(stored, usual_recipe.class_tokens(paths))
    place = {path: row for row, path in enumerate(paths)}
    return np.load(stored)[[place[path] for path in dataset(name).items]]


def timed(work, repeats=1):
    """The best time, and the last result."""
    times = []
    for _ in range(repeats):
        time.sleep(0.3)  # lets another library's spinning threads go to sleep
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def added_megabytes(work):
    """How far the peak of resident memory rises during `work`, on Linux."""

    def status(field):
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024e-6

    Path("/proc/self/clear_refs").write_text("5")
    before, result = status("VmRSS"), work()
    return status("VmHWM") - before, result


def process(*command, **environment):
    """Seconds, peak megabytes and output of a whole process."""
    with tempfile.NamedTemporaryFile("r") as peak:
        # GNU time, because a child that Python forks starts with Python's own peak.
        command = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, command)]
        # As for users, Python may keep its bytecode between runs.
        environment = {"PYTHONDONTWRITEBYTECODE": ""} | environment
        options = {"env": os.environ | environment, "capture_output": True, "text": True}
        seconds, done = timed(lambda: subprocess.run(command, check=True, **options))
        return seconds, int(peak.read()) * 1024e-6, done.stdout
