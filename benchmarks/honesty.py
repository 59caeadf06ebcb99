"""The accuracy that firstsight claims against the true one, and what it finds wrong with data."""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, dataset, features, groups, images, run, say, timed, train_on

import firstsight
from firstsight.data.arrays.digits import write_digits
from firstsight.data.arrays.in_memory import from_arrays
from firstsight.data.decoding.decode import decode
from firstsight.evaluation.shares import PartlyLabelled, pile_shares
from firstsight.images.related import _find
from firstsight.labelled import open_dataset
from firstsight.targets.answers import Truth
from firstsight.utils.arrays import rank_in_class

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


def months(runs=20, months=6, in_month=100):
    """Each month a model labels new digits, and half of its mistakes are corrected."""
    with tempfile.TemporaryDirectory() as name:
        write_digits(home := Path(name, "digits"))
        paths = np.array(sorted(home.glob("*/*.png")))
        truth = np.array([path.parent.name for path in paths])
        for start in (30, 150):
            rows = []
            for seed in range(runs):
                random, folder = np.random.default_rng(seed), Path(name, f"{start}-{seed}")
                order = random.permutation(len(paths))
                first = order[np.argsort(rank_in_class(truth[order]), kind="stable")][:start]
                rest = order[~np.isin(order, first)]
                inboxes, fresh = np.split(rest, [months * in_month])
                folder.mkdir()
                write_table(table := folder / "first.csv", path=paths[first], label=truth[first])
                flags = {"features": "pixels", "related": "none", "output": folder / "run"}
                result = firstsight.train(table, **flags)
                for inbox in np.split(inboxes, months):
                    chances = result.model.predict_proba(paths[inbox])
                    labels = np.array(result.model.classes)[chances.argmax(axis=1)]
                    labels = np.where(random.random(len(inbox)) < 0.5, truth[inbox], labels)
                    columns = {"label": labels, "confidence": chances.max(axis=1)}
                    write_table(table := folder / "answers.csv", path=paths[inbox], **columns)
                    flags = {"from_run": folder / "run", "output": folder / "run", "force": True}
                    result = firstsight.train(add=table, **flags)
                    true = firstsight.evaluate(result, (paths[fresh], truth[fresh]))
                    low, high = result.test.interval
                    held = low <= true.accuracy <= high
                    rows.append([held, result.test.accuracy, true.accuracy, true.calibration_error])
            by_month = np.reshape(rows, (runs, months, -1)).mean(axis=0)
            say(
                start,
                "labels at first: held",
                by_month[:, 0].mean(),
                "worst month",
                by_month[:, 0].min(),
            )
            say("", "last month: claimed, true, calibration error", *by_month[-1, 1:])


def write_table(table, **columns):
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def shares(draws=400, labels=100):
    """A model from half of a set. Each pile is the other half, its classes thinned by chance."""
    for name in ("trashnet", "clothing", "tiles"):
        random, y = np.random.default_rng(0), dataset(name).labels.values
        is_known = random.random(groups(name).max() + 1)[groups(name)] < 0.5
        model = train_on(name, np.flatnonzero(is_known), features="dinov2-small@154").model
        chances = model.predict_proba(images(name).features(model.extractor)[~is_known])
        is_class = y[~is_known, None] == np.array(model.classes, object)
        for has_bursts, by_image in ((False, False), (True, False), (True, True)):
            held, widths = [], []
            for _ in range(draws):
                kept = is_class @ random.uniform(0.3, 1, len(model.classes))
                shots = np.flatnonzero(random.random(len(kept)) < kept)
                # One class comes in long bursts, and the others now and then in short ones.
                lengths = np.where(is_class[shots, random.integers(len(model.classes))], 8, 2)
                lengths = random.integers(1, lengths + 1) if has_bursts else 1
                burst = np.repeat(np.arange(len(shots)), lengths)
                drawn = random.choice(len(burst if by_image else shots), labels, replace=False)
                drawn = drawn if by_image else np.searchsorted(burst, drawn)
                is_sample, rows = np.isin(np.arange(len(burst)), drawn), shots[burst]
                truth = Truth.from_codes(np.where(is_sample[:, None], is_class[rows], -1))
                pile = PartlyLabelled(
                    chances[rows], truth, burst, is_sample, np.zeros_like(is_sample), by_image
                )
                low, high = np.transpose([one.interval for one in pile_shares(pile, True)])
                true = is_class[shots].mean(axis=0)
                held.append((low <= true) & (true <= high))
                widths.append(np.mean(high - low))
            how = "bursts, drawn by image" if by_image else "bursts" if has_bursts else "no bursts"
            say(name, how, "held", np.mean(held), "worst class", np.mean(held, axis=0).min())
            say("", "mean width", np.mean(widths))


def growth():
    """The time to find relatives, by the number of photos."""
    pool = np.vstack([images(name).miniatures for name in ("trashnet", "clothing", "grocery")])
    for count in (1000, 4000, 8000, len(pool)):
        sample = pool[np.random.default_rng(0).permutation(len(pool))[:count]]
        say(count, "ms for each", 1000 * timed(lambda sample=sample: _find(sample))[0] / count)


if __name__ == "__main__":
    run(
        arbitrary_labels,
        planted,
        named_as_leaks,
        plain_tiles,
        new_series,
        unknown,
        flipped,
        months,
        shares,
        growth,
    )
