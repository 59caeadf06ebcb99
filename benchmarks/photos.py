"""firstsight with no flags against the usual recipe (usual_recipe.py), on the same splits."""

import csv
import json
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from common import DATA, FIRSTSIGHT, class_tokens, dataset, features, images, process, run, say
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import firstsight
from firstsight.evaluation.metrics import reliability, standard_error
from firstsight.features.choose import choose_extractor
from firstsight.images.image_set import open_dataset
from firstsight.selection.splits import cross_folds

SCRIPT = [sys.executable, Path(__file__).with_name("usual_recipe.py")]
features = cache(features)


@cache
def groups(name):
    if name != "tiles":
        return images(name).relations.related
    with (DATA / "tiles/groups.csv").open() as file:
        tile_of = {row["image"]: int(row["tile"]) for row in csv.DictReader(file)}
    return np.array([tile_of[path] for path in dataset(name).names])


def outer_folds(name):
    data = dataset(name)
    codes = np.unique(data.labels.values, return_inverse=True)[1]
    return [
        (f.train, f.held_out) for f in cross_folds(np.arange(len(data)), codes, groups(name), 5, 1)
    ]


def train_on(name, rows, labels=None, **flags):
    """Through a label table, as a user with known groups would."""
    data = dataset(name)
    labels = data.labels.values if labels is None else labels
    with tempfile.NamedTemporaryFile("w", suffix=".csv", newline="") as table:
        lines = zip(data.names[rows], labels[rows], groups(name)[rows], strict=True)
        csv.writer(table).writerows([("image", "label", "group"), *lines])
        table.flush()
        flags = {"test_size": 0, "group_column": "group" if name == "tiles" else None, **flags}
        return firstsight.train(table.name, images=DATA / name, **flags)


def usual(name, train, test, **flags):
    X, y = class_tokens(name), dataset(name).labels.values
    return LogisticRegression(max_iter=1000, **flags).fit(X[train], y[train]).predict(X[test])


def pooled(name, **flags):
    """Truth, both sets of answers, our confidences, and each fold's model."""
    y = dataset(name).labels.values
    ours, theirs, confidence, models = y.copy(), y.copy(), np.empty(len(y)), []
    for train, test in outer_folds(name):
        models.append(model := train_on(name, train, **flags).model)
        ours[test] = model.predict(features(name)[test])
        confidence[test] = model.predict_proba(features(name)[test]).max(axis=1)
        theirs[test] = usual(name, train, test, **flags)
    gain = (ours == y).astype(float) - (theirs == y)
    margin = 1.96 * standard_error(gain, groups(name))
    say(name, flags, "ours, usual", np.mean(ours == y), np.mean(theirs == y))
    say("", "fewer errors", 1 - (ours != y).sum() / (theirs != y).sum())
    say("", "paired gain", gain.mean(), "±", margin, [model.head.classifier for model in models])
    say("", "balanced: ours, usual", *(balanced_accuracy_score(y, a) for a in (ours, theirs)))
    sizes, stated, actual = reliability(confidence, ours == y)
    say("", "calibration error", sizes @ np.abs(stated - actual) / len(y))
    return models


def trashnet():
    strangers, X = features("grocery")[::5], features("trashnet")
    areas, declined = [], []
    for model, (_, test) in zip(pooled("trashnet"), outer_folds("trashnet"), strict=True):
        rows = model.transform(np.vstack([X[test], strangers]))
        distances = model.training_index.landmarks.nearest(rows, 1).distances[:, 0]
        is_stranger = np.arange(len(rows)) >= len(test)
        beyond = distances > model.training_index.unknown_beyond
        areas.append(roc_auc_score(is_stranger, distances))
        declined.append([beyond[~is_stranger].mean(), beyond[is_stranger].mean()])
    say("unknown: AUROC", np.mean(areas))
    say("", "declined of known, of grocery", *np.mean(declined, axis=0))


def tiles():
    pooled("tiles")
    pooled("tiles", class_weight="balanced")
    claims = [firstsight.train(DATA / "tiles", seed=seed).test.accuracy for seed in range(5)]
    say("plain folder, reported for five seeds", *claims, "mean", np.mean(claims))


def flipped():
    data, random = dataset("trashnet"), np.random.default_rng(0)
    classes, codes = np.unique(data.labels.values, return_inverse=True)
    flips = random.choice(len(data), len(data) // 20, replace=False)
    codes[flips] = (codes[flips] + random.integers(1, len(classes), len(flips))) % len(classes)
    result = train_on("trashnet", np.arange(len(data)), classes[codes], test_size=None)
    top = [suspect["path"] for suspect in result.record["suspects"][: len(flips)]]
    say(len(flips), "flips; share among as many suspects", np.isin(data.names[flips], top).mean())


def few_shot():
    for name in ("trashnet", "tiles", "grocery"):
        data = dataset(name)
        given = [tuple(np.flatnonzero(data.labels.splits == split) for split in ("train", "test"))]
        splits = given if name == "grocery" else outer_folds(name)
        for shots in (5, 20):
            results = []
            for draw in range(10):
                pool, test = splits[draw % len(splits)]
                pool = np.random.default_rng(draw).permutation(pool)
                rows = np.concatenate(
                    [
                        pool[data.labels.values[pool] == c][:shots]
                        for c in np.unique(data.labels.values)
                    ]
                )
                ours = train_on(name, rows).model.predict(features(name)[test])
                results.append(
                    [
                        np.mean(a == data.labels.values[test])
                        for a in (ours, usual(name, rows, test))
                    ]
                )
            say(name, shots, "ours, usual", *np.mean(results, axis=0))


def grocery(**flags):
    data, result = dataset("grocery"), firstsight.train(DATA / "grocery", **flags)
    train, test = (np.flatnonzero(data.labels.splits == split) for split in ("train", "test"))
    theirs = np.mean(usual("grocery", train, test) == data.labels.values[test])
    say(flags, "ours", result.test.accuracy, *result.test.interval, "usual", theirs)
    say("", "validation", result.record["best"]["accuracy"], result.model)


def grocery_in_detail():
    grocery(size=308)
    grocery(features="dinov2-base")


def precision():
    """What 8 bits cost, as a guide to what another CPU's rounding could change."""
    train, test = outer_folds("trashnet")[0]
    model, data = train_on("trashnet", train).model, dataset("trashnet")
    exact = choose_extractor("dinov2-small:float32", None, data.items)
    precise = open_dataset(data.take(np.isin(np.arange(len(data)), test)))[0].features(exact)
    chances = [model.predict_proba(X) for X in (features("trashnet")[test], precise)]
    apart = np.abs(chances[0] - chances[1]).max(axis=1)
    right = [
        np.mean(np.array(model.classes)[p.argmax(axis=1)] == data.labels.values[test])
        for p in chances
    ]
    say("accuracy in int8, float32", *right, "probabilities apart: mean", apart.mean())
    say("", "95th percentile", np.quantile(apart, 0.95), "most", apart.max())


def speed():
    folder = DATA / "trashnet"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        ours = [*FIRSTSIGHT, "train", folder, "-o", scratch / "run", "--force"]
        cache_folder = {"FIRSTSIGHT_CACHE": str(scratch / "cache")}
        script, peak, _ = process(*SCRIPT, "train", folder, scratch / "usual.npz")
        say("script", script, "MB", peak)
        for state in ("cold", "warm"):
            seconds, peak, output = process(*ours, **cache_folder)
            say(state, seconds, f"{script / seconds:.1f}x", "MB", peak)
            say(output, json.loads((scratch / "run/run.json").read_text())["seconds"])
        ask = [*FIRSTSIGHT, "predict", scratch / "run"], [*SCRIPT, "predict", scratch / "usual.npz"]
        photos = [folder / f"glass/glass{n}.jpg" for n in (1, 2, 3)]
        for command in ask:  # without cached features, so that the backbone really runs
            (scratch / "cache/features-1.sqlite").unlink(missing_ok=True)
            seconds, _, output = min(process(*command, photo, **cache_folder) for photo in photos)
            say("predict", seconds, output.strip())


def bfloat16():
    """The script is very slow on a processor that lacks bfloat16 instructions."""
    folder = DATA / "trashnet"
    with tempfile.TemporaryDirectory() as name:
        script = process(*SCRIPT, "train", folder, Path(name, "usual.npz"), "--bfloat16")[0]
        cold = process(*FIRSTSIGHT, "train", folder, "-o", name, FIRSTSIGHT_CACHE=name)[0]
    say("script in bfloat16", script, "cold", cold, f"{script / cold:.1f}x")


if __name__ == "__main__":
    run(trashnet, tiles, flipped, few_shot, grocery, grocery_in_detail, precision, speed, bfloat16)
