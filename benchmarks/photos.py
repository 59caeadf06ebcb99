"""firstsight against the usual recipe (usual_recipe.py), on the same splits of five sets."""

import json
import sys
import tempfile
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
    timed,
    train_on,
)
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import firstsight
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
        say(name, "chose", model.extractor.sized_name)
        if flags.get("effort") == "best" and "features" not in flags:
            flags["features"] = model.extractor.sized_name
        chances = model.predict_proba(images(name).features(model.extractor)[test])
        theirs = usual(name, train, test, class_weight=flags.get("class_weight"))
        results.append(
            (test, np.array(model.classes)[chances.argmax(axis=1)], theirs, chances.max(axis=1))
        )
    rows, ours, theirs, confidence = map(np.concatenate, zip(*results, strict=True))
    y = labels.values[rows]
    gain = (ours == y).astype(float) - (theirs == y)
    fewer = 1 - (ours != y).sum() / (theirs != y).sum()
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
        unsure = sum(any(f.code == "recall-unsure" for f in one.contents.findings) for one in runs)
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


def few_shot(shots=5, **flags):
    """Five draws of the training images, each tested on the same 400 others."""
    fewer = []
    for name in SETS:
        y, (pool, test), results = dataset(name).labels.values, outer_folds(name)[0], []
        test = np.random.default_rng(0).permutation(test)[:400]
        for draw in range(5):
            pool = np.random.default_rng(draw).permutation(pool)
            rows = np.concatenate([pool[y[pool] == c][:shots] for c in np.unique(y)])
            model = train_on(name, rows, **flags).model
            ours = model.predict(images(name).take(test).features(model.extractor))
            results.append(
                [np.mean(answers == y[test]) for answers in (ours, usual(name, rows, test))]
            )
        margin = 1.96 * np.diff(results).std(ddof=1) / np.sqrt(len(results))
        say(name, shots, "ours, usual", *np.mean(results, axis=0), "±", margin)
        errors = 1 - np.mean(results, axis=0)
        fewer.append(1 - errors[0] / errors[1])
    say("fewer errors: mean", np.mean(fewer), "least", min(fewer), "most", max(fewer))


def heat_maps(count=100):
    """How often the hottest point of a held-out defect touches its mask, and how often any does."""
    data, y = dataset("tiles"), dataset("tiles").labels.values
    (train, test), results = outer_folds("tiles")[0], []
    model = train_on("tiles", train).model
    for row in test[y[test] != "MT_Free"][:count]:
        (grid,) = model.heatmaps(data.items[row], label=y[row])
        mask = Image.open(DATA / "tiles-masks" / Path(data.names[row]).with_suffix(".png"))
        marked = Image.fromarray((np.asarray(mask.convert("L")) > 127).astype(np.float32))
        touches = np.asarray(marked.resize(grid.shape[::-1], Image.Resampling.BOX)) > 0
        results.append([touches.flat[grid.argmax()], touches.mean()])
    say(len(results), "defects: hits, chance", *np.mean(results, axis=0))


def deletion(count=30):
    """How far the answer's probability falls without the hottest fifth, and a random fifth."""
    random = np.random.default_rng(0)
    for name in ("trashnet", "clothing"):
        train, test = outer_folds(name)[0]
        model, results = train_on(name, train).model, []
        for row in random.choice(test, count, replace=False):
            photo = Image.open(path := dataset(name).items[row]).convert("RGB")
            seconds, (grid,) = timed(lambda model=model, path=path: model.heatmaps(path))
            hidden = [without_hottest(photo, heat) for heat in (grid, random.random(grid.shape))]
            before, *after = model.predict_proba([photo, *hidden])
            results.append([*(before - after)[:, before.argmax()], seconds])
        say(name, "fall: hottest, random; seconds", *np.mean(results, axis=0))


def without_hottest(photo, grid):
    is_hot = grid.argsort(axis=None).argsort().reshape(grid.shape) >= 0.8 * grid.size
    mask = Image.fromarray(is_hot).resize(photo.size, Image.Resampling.NEAREST)
    return Image.composite(Image.new("RGB", photo.size, "grey"), photo, mask)


def cold_runs(name, efforts):
    folder = DATA / name
    with tempfile.TemporaryDirectory() as scratch:
        script, peak, _ = process(*SCRIPT, "train", folder, Path(scratch, "usual.npz"))
        np.save(DATA / f"{name}-class-tokens.npy", np.load(Path(scratch, "usual.npz"))["X"])
    say(name, "script", script, "MB", peak)
    for effort in efforts:
        with tempfile.TemporaryDirectory() as scratch:
            flags = "--effort", effort, "--json", "-o", Path(scratch, "run")
            seconds, peak, output = process(
                *FIRSTSIGHT, "train", folder, *flags, FIRSTSIGHT_CACHE=scratch
            )
            cached = Path(scratch, "features-1.sqlite").stat().st_size / len(dataset(name))
        record = json.loads(output)
        say(effort, record["features"]["name"], seconds, f"{script / seconds:.2f}x", "MB", peak)
        say("", record["seconds"], "cached KB an image", cached / 1000)


def first_runs():
    """The script's features are kept, for the parts that measure accuracy."""
    for name in SETS:
        dataset(name)
        cold_runs(name, ("quick", "standard"))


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
    folder = DATA / "clothing"
    with tempfile.TemporaryDirectory() as name:
        script = process(*SCRIPT, "train", folder, Path(name, "usual.npz"), "--bfloat16")[0]
        cold = process(*FIRSTSIGHT, "train", folder, "-o", name, FIRSTSIGHT_CACHE=name)[0]
    say("script in bfloat16", script, "cold", cold, f"{script / cold:.1f}x")


if __name__ == "__main__":
    accuracy = standard, quick, best, weighted, min_recall, few_shot
    run(*accuracy, heat_maps, deletion, first_runs, speed, bfloat16)
