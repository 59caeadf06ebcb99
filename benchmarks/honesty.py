"""The accuracy that firstsight claims against the true one, and what it finds wrong with data."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, dataset, features, images, run, say, timed, train_on

import firstsight
from firstsight.data.arrays.in_memory import from_arrays
from firstsight.data.decoding.decode import decode
from firstsight.images.related import _find
from firstsight.labelled import open_dataset

sys.path.append(str(Path(__file__).parents[1]))
from tests import scenes


def arbitrary_labels():
    """Each scene has a label by chance, so the truth is 50%. File names are shuffled."""
    random, photos = np.random.default_rng(0), dataset("trashnet").items
    kinds = {
        "bursts of 60": (12, lambda photo: scenes.still(photo, 60, random)),
        "pans of 25": (24, lambda photo: scenes.pan(photo, 25)),
        "augmented exports": (
            100,
            lambda photo: [
                scenes.cropped(turn(photo, random), random)
                for turn in (scenes.mirrored, scenes.turned) * 2
            ],
        ),
    }
    for kind, (count, make) in kinds.items():
        with tempfile.TemporaryDirectory() as folder:
            names = iter(random.permutation(10_000))
            for scene, row in enumerate(random.choice(len(photos), count, replace=False)):
                (home := Path(folder, "ab"[scene % 2])).mkdir(exist_ok=True)
                for frame in make(decode(photos[row])):
                    frame.save(home / f"{next(names)}.jpg")
            result = firstsight.train(folder, size=112)
        groups = len(result.record["related"])
        say(
            kind,
            "scenes",
            count,
            "groups",
            groups,
            "claimed",
            result.test.accuracy,
            *result.test.interval,
        )


def planted():
    """Sixty relatives of each kind, among all of a set's photos."""
    for name in ("trashnet", "clothing", "grocery"):
        random, photos = np.random.default_rng(1), dataset(name).items
        sources = random.choice(len(photos), (len(scenes.KINDS), 60), replace=False)
        made = [
            scenes.re_encoded(make(decode(photos[row], 256), random))
            for make, rows in zip(scenes.KINDS.values(), sources, strict=True)
            for row in rows
        ]
        groups = open_dataset(from_arrays([*photos, *made], None)).images.relations.related
        recalls = (groups[len(photos) :].reshape(sources.shape) == groups[sources]).mean(axis=1)
        say(
            name,
            "recall",
            recalls.mean(),
            *(f"{kind} {r:.2f}" for kind, r in zip(scenes.KINDS, recalls, strict=True)),
        )


def named_as_leaks():
    leaks = firstsight.train(DATA / "clothing").record["leaks"]
    say("clothing", sum(map(len, leaks)), leaks)


def plain_tiles():
    claims = [
        firstsight.train(DATA / "tiles", seed=seed, group_column="none").test.accuracy
        for seed in range(5)
    ]
    say("claimed without groups, for five seeds", *claims, "mean", np.mean(claims))


def new_series():
    """Grocery's test photos are from other visits to the shops. Clothing has no series."""
    for name in ("grocery", "clothing"):
        result = firstsight.train(DATA / name / "train")
        truth = firstsight.evaluate(result, DATA / name / "test").accuracy
        say(name, "claimed", result.test.accuracy, "on new series", result.record["unfamiliar"])
        say("", "on its test set", truth)


def unknown():
    """The mean and the worst of ten draws, with the two other sets as strangers."""
    names = {"trashnet", "clothing", "grocery"}
    for name in ("trashnet", "clothing"):
        X = features(name)
        y = dataset(name).labels.values
        related = images(name).relations.related
        for shots in (3, 5, 20, 100):
            results = []
            for draw in range(10):
                pool = np.random.default_rng(draw).permutation(len(y))
                rows = np.concatenate([pool[y[pool] == c][:shots] for c in np.unique(y)])
                model = train_on(name, rows, classifier="knn", k=1, scale="center").model
                asked = (
                    X[~np.isin(related, related[rows])],
                    *(features(n)[::10] for n in sorted(names - {name})),
                )
                results.append([model.familiarity.is_unfamiliar(part).mean() for part in asked])
            mean = np.mean(results, axis=0)
            least = np.min(results, axis=0)
            most = np.max(results, axis=0)
            say(
                name,
                shots,
                "known",
                mean[0],
                f"({least[0]:.2f} to {most[0]:.2f})",
                *sorted(names - {name}),
                *mean[1:],
                "least",
                *least[1:],
            )


def flipped():
    data, random = dataset("trashnet"), np.random.default_rng(0)
    classes, codes = np.unique(data.labels.values, return_inverse=True)
    flips = random.choice(len(data), len(data) // 20, replace=False)
    codes[flips] = (codes[flips] + random.integers(1, len(classes), len(flips))) % len(classes)
    result = train_on("trashnet", np.arange(len(data)), classes[codes])
    top = [suspect["path"] for suspect in result.record["suspects"][: len(flips)]]
    found = [data.items[row].as_posix() in top for row in flips]
    say(len(flips), "flips; share among as many suspects", np.mean(found))


def growth():
    """The time to find relatives, by the number of photos."""
    pool = np.vstack([images(name).miniatures for name in ("trashnet", "clothing", "grocery")])
    for count in (1000, 4000, 8000, len(pool)):
        sample = pool[np.random.default_rng(0).permutation(len(pool))[:count]]
        say(count, "ms for each", 1000 * timed(lambda sample=sample: _find(sample))[0] / count)


if __name__ == "__main__":
    run(
        arbitrary_labels, planted, named_as_leaks, plain_tiles, new_series, unknown, flipped, growth
    )
