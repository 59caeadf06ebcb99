"""firstsight against the usual recipe (usual_recipe.py), on the same splits of five sets."""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import (
    DATA,
    FIRSTSIGHT,
    class_tokens,
    dataset,
    features,
    groups,
    images,
    outer_folds,
    process,
    run,
    say,
    train_on,
)
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import firstsight
from firstsight.features.choose import choose_extractor
from firstsight.model.heatmaps import heatmap
from firstsight.utils.statistics import reliability, standard_error

SETS = ("trashnet", "tiles", "grocery", "clothing", "fashion-2000")
SCRIPT = [sys.executable, Path(__file__).with_name("usual_recipe.py")]


def usual(name, train, test, **flags):
    X, y = class_tokens(name), dataset(name).labels.values
    return LogisticRegression(max_iter=1000, **flags).fit(X[train], y[train]).predict(X[test])


def compared(name, **flags):
    """The share of the usual recipe's errors that firstsight avoids, over all outer folds.

    Backbones that --effort best picks on the first fold's training images serve the other folds.
    """
    labels, results = dataset(name).labels, []
    for train, test in outer_folds(name):
        if "test" in labels.splits:
            result = firstsight.train(DATA / name, **flags)
        else:
            result = train_on(name, train, **flags)
        model = result.model
        if flags.get("effort") == "best" and "features" not in flags:
            say(name, "sampled", *(f"{s['features']} {s['weight']:.2f}" for s in result.sampled))
            flags["features"] = model.extractor.sized_name
        chances = model.predict_proba(images(name).features(model.extractor)[test])
        theirs = usual(name, train, test, class_weight=flags.get("class_weight"))
        results.append(
            (test, np.array(model.classes)[chances.argmax(axis=1)], theirs, chances.max(axis=1))
        )
    rows, ours, theirs, confidence = map(np.concatenate, zip(*results, strict=True))
    y = labels.values[rows]
    gain, fewer = (
        (ours == y).astype(float) - (theirs == y),
        1 - (ours != y).sum() / (theirs != y).sum(),
    )
    margin = 1.96 * standard_error(gain, groups(name)[rows])
    sizes, stated, actual = reliability(confidence, ours == y)
    say(name, flags, "ours, usual", np.mean(ours == y), np.mean(theirs == y), "fewer errors", fewer)
    say(
        "",
        "paired gain",
        gain.mean(),
        "±",
        margin,
        "calibration error",
        sizes @ np.abs(stated - actual) / len(y),
    )
    say(
        "",
        "balanced: ours, usual",
        *(balanced_accuracy_score(y, answers) for answers in (ours, theirs)),
    )
    return fewer


def on_every_set(**flags):
    fewer = [compared(name, **flags) for name in SETS]
    say("fewer errors: mean", np.mean(fewer), "least", min(fewer), "most", max(fewer))


def standard():
    on_every_set()


def best():
    on_every_set(effort="best")


def quick():
    on_every_set(effort="quick")


def weighted():
    compared("tiles", class_weight="balanced")


def min_recall(target=0.95):
    """The test recall of each defect, as the mean of ten splits, with one target at a time."""
    pair = features("tiles"), dataset("tiles").labels.values
    for name in ("MT_Blowhole", "MT_Break", "MT_Crack", "MT_Fray", "MT_Uneven"):
        flags = {"groups": groups("tiles"), "scale": "whiten", "classifier": "softmax"}
        runs = [
            firstsight.train(pair, min_recall={name: target}, seed=n, **flags) for n in range(10)
        ]
        rows = [row for one in runs if (row := one.test.per_class[name])["count"]]
        recalls, precisions = ([row[key] or 0 for row in rows] for key in ("recall", "precision"))
        unsure = sum(any(f.code == "recall-unsure" for f in one.findings) for one in runs)
        say(
            name,
            target,
            "recall",
            np.mean(recalls),
            "worst",
            float(min(recalls)),
            "precision",
            np.mean(precisions),
            "not promised",
            unsure,
        )


def few_shot(shots=5):
    for name in SETS:
        y, splits, results = dataset(name).labels.values, outer_folds(name), []
        for draw in range(10):
            pool, test = splits[draw % len(splits)]
            pool = np.random.default_rng(draw).permutation(pool)
            rows = np.concatenate([pool[y[pool] == c][:shots] for c in np.unique(y)])
            ours = train_on(name, rows).model.predict(features(name)[test])
            results.append(
                [np.mean(answers == y[test]) for answers in (ours, usual(name, rows, test))]
            )
        margin = 1.96 * np.diff(results).std(ddof=1) / np.sqrt(len(results))
        say(name, shots, "ours, usual", *np.mean(results, axis=0), "±", margin)


def heat_maps():
    """How often the hottest patch of a held-out defect touches its mask, and how often any does."""
    data, y = dataset("tiles"), dataset("tiles").labels.values
    for flags in ({}, {"classifier": "knn"}):
        results = []
        for train, test in outer_folds("tiles"):
            model, defects = train_on("tiles", train, **flags).model, test[y[test] != "MT_Free"]
            for row, answer in zip(defects, model.predict(features("tiles")[defects]), strict=True):
                grid = heatmap(
                    model, data.items[row], features("tiles")[row], model.classes.index(y[row])
                )
                mask = Image.open(DATA / "tiles-masks" / Path(data.names[row]).with_suffix(".png"))
                marked = Image.fromarray((np.asarray(mask.convert("L")) > 127).astype(np.float32))
                touches = np.asarray(marked.resize(grid.shape[::-1], Image.Resampling.BOX)) > 0
                results.append([touches.flat[grid.argmax()], touches.mean(), answer == y[row]])
        results = np.array(results)
        for which, part in (
            ("all, for the true class", results),
            ("answered rightly", results[results[:, 2] > 0]),
        ):
            hits, chance, _ = part.mean(axis=0)
            say(flags, which, len(part), "hits", hits, "chance", chance, f"{hits / chance:.1f}x")


def precision():
    """What 8 bits cost, as a guide to what another CPU's rounding could change."""
    train, test = outer_folds("trashnet")[0]
    model, y = train_on("trashnet", train).model, dataset("trashnet").labels.values[test]
    precise = (
        images("trashnet").take(test).features(choose_extractor("dinov2-small:float32", None, []))
    )
    chances = [model.predict_proba(X) for X in (features("trashnet")[test], precise)]
    apart = np.abs(chances[0] - chances[1]).max(axis=1)
    right = [np.mean(np.array(model.classes)[p.argmax(axis=1)] == y) for p in chances]
    say("accuracy in int8, float32", *right, "probabilities apart: mean", apart.mean())
    say("", "95th percentile", np.quantile(apart, 0.95), "most", apart.max())
    as_exported = images("trashnet").take(test).features(replace(model.extractor, kernels="onnx"))
    apart = np.abs(chances[0] - (theirs := model.predict_proba(as_exported))).max(axis=1)
    same = np.mean(chances[0].argmax(axis=1) == theirs.argmax(axis=1))
    say(
        "ONNX Runtime's 8 bits: same answer", same, "apart: mean", apart.mean(), "most", apart.max()
    )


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
    run(
        standard, quick, best, weighted, min_recall, few_shot, heat_maps, precision, speed, bfloat16
    )
