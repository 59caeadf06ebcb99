"""Defects from good images alone, on bottle, paper and tiles, with one recipe for all."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    DATA,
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
from firstsight.model.detection import patches, scoring
from firstsight.selection import good_images

PAPERS = sorted(path for path in (DATA / "paper").glob("*") if (path / "train").is_dir())
TILES = {"data": DATA / "tiles", "normal": "MT_Free"}


def remember_patches():
    """So that many draws from one set run the backbone once."""
    known, compute = {}, patches.patches_of

    def patches_of(backbone, image):
        if (key := (backbone.size, hash(image.tobytes()))) not in known:
            known[key] = compute(backbone, image)
        return known[key]

    good_images.patches_of = scoring.patches_of = patches_of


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
    return test.auroc, test.false_alarms


def paper():
    remember_patches()
    for shots in (None, 8):
        found = np.array([told(kind.name, firstsight.train(kind, shots=shots)) for kind in PAPERS])
        say(
            "AUROC: mean, worst",
            found[:, 0].mean(),
            found[:, 0].min(),
            "false alarms: mean, worst",
            found[:, 1].mean(),
            found[:, 1].max(),
        )


def tiles():
    remember_patches()
    for shots in (None, 8):
        told("tiles", firstsight.train(**TILES, shots=shots))


def bottle():
    remember_patches()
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
    run(paper, tiles, bottle, classifier, speed, peer, cost)
