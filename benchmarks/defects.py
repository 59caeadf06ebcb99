"""Defects from good images alone, on bottle, paper and tiles, with one recipe for all."""

import tempfile
from pathlib import Path

import numpy as np
from common import DATA, FIRSTSIGHT, process, run, say, timed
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
    good, bad = sorted(DATA.glob("bottle/train/good/*")), sorted(DATA.glob("bottle/test/[bc]*/*"))
    planted, test = bad[::6][:10], [*DATA.glob("bottle/test/good/*"), *sorted({*bad} - {*bad[::6]})]
    for paths in (good[:190], good[:190] + planted):
        result = firstsight.train(
            (paths, ["good"] * len(paths)),
            normal="good",
            test=(test, [p.parent.name for p in test]),
        )
        named = {Path(name) for f in result.findings if f.code == "odd-images" for name in f.images}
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


def peer():
    from patchcore import PatchCore

    for root in [*PAPERS[::4], DATA / "bottle"]:
        good, test = sorted(root.glob("train/good/*")), sorted(root.glob("test/*/*"))
        seconds, model = timed(lambda good=good: PatchCore().fit(good))
        each, scores = timed(lambda model=model, test=test: list(map(model.score, test)))
        auroc = roc_auc_score([path.parent.name != "good" for path in test], scores)
        say(
            root.name,
            "AUROC",
            auroc,
            "seconds to train",
            seconds,
            "to predict one",
            each / len(test),
        )


def cost():
    """On crops of tiles, so that there are enough."""
    sources, random = sorted(DATA.glob("tiles/MT_Free/*.jpg")), np.random.default_rng(0)
    for count in (200, 2000):
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name, "good")).mkdir()
            for number in range(count):
                image, (left, top) = (
                    Image.open(sources[number % len(sources)]),
                    random.integers(20, size=2),
                )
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


def speed():
    seconds, result = timed(
        lambda: firstsight.train(DATA / "bottle/train", normal="good", test_size=0)
    )
    test = sorted(DATA.glob("bottle/test/good/*"))
    say(
        "bottle: seconds to train",
        seconds,
        "to predict one",
        timed(lambda: list(map(result.model.predict, test)))[0] / len(test),
    )


if __name__ == "__main__":
    run(paper, tiles, bottle, speed, peer, cost)
