"""Defects from good images alone, on bottle, paper and tiles, with one recipe for all."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    DATA,
    EARLIER,
    FIRSTSIGHT,
    dataset,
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
from sklearn.metrics import roc_auc_score

import firstsight

PAPERS = sorted(path for path in (DATA / "paper").glob("*") if (path / "train").is_dir())
TILES = {"data": DATA / "tiles", "normal": "MT_Free"}


def told(name, result):
    test, maps = result.test, result.record["detection"]["maps"] or {"hits": "no masks"}
    counts = result.record["counts"]["train"], "good at", result.model.extractor.size
    say(
        name,
        *counts,
        "AUROC",
        test.auroc,
        "recall",
        test.recall,
        "false alarms",
        test.false_alarms,
        "on the mask",
        maps["hits"],
    )
    return test.auroc, test.false_alarms, test.recall


def paper():
    for shots in (None, 8):
        found = np.array([told(kind.name, firstsight.train(kind, shots=shots)) for kind in PAPERS])
        say(
            "AUROC: mean, worst",
            found[:, 0].mean(),
            found[:, 0].min(),
            "false alarms: mean, worst",
            found[:, 1].mean(),
            found[:, 1].max(),
            "recall",
            found[:, 2].mean(),
        )


def tiles():
    for shots in (None, 8):
        told("tiles", firstsight.train(**TILES, shots=shots))


def bottle():
    for shots in (None, 8):
        told("bottle", firstsight.train(DATA / "bottle", shots=shots))
    good = sorted(DATA.glob("bottle/train/good/*"))
    bad = sorted(DATA.glob("bottle/test/[bc]*/*"))
    planted = bad[::6][:10]
    test = [*DATA.glob("bottle/test/good/*"), *sorted({*bad} - {*bad[::6]})]
    for paths in (good[:190], good[:190] + planted):
        result = firstsight.train(
            (paths, ["good"] * len(paths)),
            normal="good",
            test=(test, [p.parent.name for p in test]),
        )
        named = {
            Path(name)
            for f in result.contents.findings
            if f.code == "odd-images"
            for name in f.images
        }
        say(
            len(paths) - 190,
            "planted: AUROC",
            result.test.auroc,
            "named",
            len(named & {*planted}),
            "others named",
            len(named - {*planted}),
        )
    false_alarms("bottle", good, 40)


def false_alarms(name, good, count, draws=20):
    """From `count` good images, on as many new ones."""
    rates = []
    for seed in range(draws):
        paths = np.random.default_rng(seed).permutation(good).tolist()
        known, new = (
            (some, ["good"] * count) for some in (paths[:count], paths[count : 2 * count])
        )
        rates.append(firstsight.train(known, normal="good", test=new).test.false_alarms)
    say(name, count, "good images; false alarms: mean, worst", float(np.mean(rates)), max(rates))


def in_new_light(path):
    """Darker, warmer, and lit from one side."""
    pixels = np.asarray(Image.open(path).convert("RGB").resize((448, 448)), float)
    slope = np.linspace(0.45, 1, 448)[:, None] * [1, 0.85, 0.6]
    return Image.fromarray((pixels * slope).astype(np.uint8))


def new_light(reviews=50):
    good, bad = (sorted(DATA.glob(f"bottle/{part}/*")) for part in ("train/good", "test/[bc]*"))
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "good")).mkdir()
        for path in good[:100]:
            (folder / path.name).symlink_to(path)
        first = firstsight.train(folder, normal="good", output=Path(name, "first"))
        shift = [in_new_light(path) for path in good[100:]]
        added = shift[:reviews], ["good"] * reviews
        second = firstsight.train(from_run=Path(name, "first"), add=added)
    say("images computed for", reviews, "reviews:", second.record["features"]["computed"])
    for title, model in (("before", first.model), ("after", second.model)):
        alarms = [model.predict(some) == "defect" for some in (shift[reviews:], bad)]
        recall = np.mean(model.predict([in_new_light(path) for path in bad]) == "defect")
        say(
            title,
            "false alarms",
            alarms[0].mean(),
            "recall: new light, old",
            recall,
            alarms[1].mean(),
        )


def rare_kind(draws=5):
    """One good image in twenty is a photo of something else. It is asked for 1% false alarms."""
    usual, rare = (
        sorted(DATA.glob(f"{part}/*.jpg")) for part in ("tiles/MT_Free", "trashnet/paper")
    )
    rates = []
    for seed in range(draws):
        random = np.random.default_rng(seed)
        some, others = random.permutation(usual)[:570], random.permutation(rare)[:30]
        known, new = ([*some[half::2], *others[half::2]] for half in (0, 1))
        pairs = [(paths, ["good"] * len(paths)) for paths in (known, new)]
        flags = {"normal": "good", "false_alarms": 0.01, "related": "copies"}
        rates.append(firstsight.train(pairs[0], test=pairs[1], **flags).test.false_alarms)
    say("false alarms: mean, worst", float(np.mean(rates)), max(rates))


FRAMES = """
import sys, time, numpy, firstsight
from PIL import Image
model = firstsight.load(sys.argv[1])
size = [int(side) for side in sys.argv[2].split(",")]
frames = [numpy.asarray(Image.open(path).convert("RGB").resize(size)) for path in sys.argv[3:]]
model.predict(frames[0])
start = time.perf_counter()
for frame in frames:
    model.predict_details(frame)
print((time.perf_counter() - start) / len(frames))
"""


def earlier_release():
    """Training on 209 bottles, with no cached features, and then one frame at a time."""
    frames = sorted(DATA.glob("bottle/test/good/*"))
    for title, python in (("this", sys.executable), ("earlier", EARLIER)):
        with tempfile.TemporaryDirectory() as name:
            train = python, "-m", "firstsight", "train", DATA / "bottle/train/good"
            flags = "--normal", "good", "--test-size", 0, "-o", Path(name, "run")
            process(*train, *flags, "--shots", 2, "--force", FIRSTSIGHT_CACHE=name)  # packs weights
            Path(name, "features-1.sqlite").unlink()
            seconds = process(*train, *flags, "--force", FIRSTSIGHT_CACHE=name)[0]
            ask = python, "-c", FRAMES, Path(name, "run")
            each = [
                process(*ask, size, *frames, FIRSTSIGHT_CACHE=name)[2]
                for size in ("900,900", "640,480")
            ]
            say(
                title,
                "seconds to train",
                seconds,
                "for a frame: 900², 640 × 480",
                *map(float, each),
            )


def classifier():
    """What the default classifier makes of tiles, with few defects to learn from, and with all."""
    is_bad, (train, test) = dataset("tiles").labels.values != "MT_Free", outer_folds("tiles")[0]
    bad = np.random.default_rng(0).permutation(train[is_bad[train]])
    for count in (20, 80, len(bad)):
        model = train_on("tiles", np.union1d(train[~is_bad[train]], bad[:count]), is_bad).model
        chances = model.predict_proba(images("tiles").features(model.extractor)[test])[:, 1]
        say(count, "defects: AUROC", roc_auc_score(is_bad[test], chances))


def against_the_peer(name, good, test, is_bad):
    from patchcore import PatchCore

    labels = np.where(is_bad, "bad", "good")
    data = {"data": (good, ["good"] * len(good)), "test": (test, labels), "keep": "all"}
    ours = firstsight.train(**data, normal="good").test.auroc
    model = PatchCore().fit(good)
    theirs = roc_auc_score(is_bad, list(map(model.score, test)))
    say(name, len(good), "good; AUROC: ours, the peer", ours, theirs)
    return ours, theirs


def peer(count=32):
    """From few good images, as the peer's coreset takes time by the square of their number."""
    found, random = [], np.random.default_rng(0)
    for root in [DATA / "bottle", *PAPERS[::3]]:
        good = sorted(root.glob("train/good/*"))[:count]
        test = sorted(root.glob("test/*/*"))
        found.append(
            against_the_peer(root.name, good, test, [p.parent.name != "good" for p in test])
        )
    paths = np.array(dataset("tiles").items)
    is_bad = dataset("tiles").labels.values != "MT_Free"
    can_train = (groups("tiles") % 3 > 0) & ~np.isin(groups("tiles"), groups("tiles")[is_bad])
    good, test = (random.permutation(np.flatnonzero(rows)) for rows in (can_train, ~can_train))
    tiles = against_the_peer(
        "tiles", list(paths[good[:count]]), list(paths[test[:200]]), is_bad[test[:200]]
    )
    say("mean of the three sets", *np.mean([found[0], np.mean(found[1:], axis=0), tiles], axis=0))


def cost():
    """On crops of tiles, so that there are enough."""
    sources = sorted(DATA.glob("tiles/MT_Free/*.jpg"))
    random = np.random.default_rng(0)
    for count in (200, 2000):
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name, "good")).mkdir()
            for number in range(count):
                image = Image.open(sources[number % len(sources)])
                (left, top) = random.integers(20, size=2)
                image.crop((left, top, *image.size)).save(folder / f"{number}.png")
            flags = (
                "--normal",
                "good",
                "--related",
                "none",
                "--test-size",
                0,
                "-o",
                Path(name, "run"),
            )
            seconds, peak, _ = process(*FIRSTSIGHT, "train", folder, *flags)
            say(
                count,
                "seconds",
                seconds,
                "MB",
                peak,
                "model MB",
                Path(name, "run/model.safetensors").stat().st_size / 1e6,
            )


def speed(steps=200):
    """On 200 bottles. The peer takes only some of its coreset's equal steps, and is scaled up."""
    from patchcore import PatchCore

    good, test = (sorted(DATA.glob(f"bottle/{part}/good/*"))[:200] for part in ("train", "test"))
    pair = good, ["good"] * len(good)
    seconds, result = timed(lambda: firstsight.train(pair, normal="good", test_size=0))
    ours = seconds, timed(lambda: list(map(result.model.predict, test)))[0] / len(test)

    model = PatchCore()
    reading, patches = timed(lambda: model.all_patches(good))
    none, some = (timed(partial(model.coreset, patches, count))[0] for count in (1, 1 + steps))
    model.memory = patches[::10].clone()
    training = reading + none + (some - none) * len(model.memory) / steps
    theirs = training, timed(lambda: list(map(model.score, test)))[0] / len(test)
    for work, mine, other in zip(("to train", "to predict one"), ours, theirs, strict=True):
        say("seconds", work, "ours, the peer", mine, other, f"{other / mine:.1f}x")


if __name__ == "__main__":
    run(paper, tiles, bottle, new_light, rare_kind, classifier, speed, earlier_release, peer, cost)
