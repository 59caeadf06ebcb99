"""--fine-tune, against the default and against the usual script for fine-tuning."""

import json
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, FIRSTSIGHT, dataset, outer_folds, process, run, say, train_on
from PIL import Image

import firstsight
from firstsight.utils.statistics import reliability

PEERS_SIZE = 154  # at which it takes minutes, and not most of an hour


def cold_run(data, *flags):
    """Seconds, peak megabytes and the record."""
    with tempfile.TemporaryDirectory() as name:
        flags = "-o", Path(name, "run"), *flags
        seconds, peak, _ = process(*FIRSTSIGHT, "train", data, *flags, FIRSTSIGHT_CACHE=name)
        return seconds, peak, json.loads(Path(name, "run/run.json").read_text())


def compared(name):
    """Over all outer folds, as photos.py measures the default."""
    data, errors = dataset(name), []
    for flags in ({}, {"fine_tune": True}):
        confidence, is_right = [], []
        for train, test in outer_folds(name):
            model = train_on(name, train, **flags).model
            chances = model.predict_proba([data.items[row] for row in test])
            answers = np.array(model.classes)[chances.argmax(axis=1)]
            confidence.append(chances.max(axis=1))
            is_right.append(answers == data.labels.values[test])
            say(name, flags, model.extractor.name, is_right[-1].mean())
        confidence, is_right = np.concatenate(confidence), np.concatenate(is_right)
        sizes, stated, actual = reliability(confidence, is_right)
        calibration_error = sizes @ np.abs(stated - actual) / len(is_right)
        say(name, flags, "accuracy", is_right.mean(), "calibration error", calibration_error)
        errors.append(1 - is_right.mean())
    say(name, "fewer errors", 1 - errors[1] / errors[0])


def tiles():
    compared("tiles")


def clothing():
    compared("clothing")


def peer():
    """First runs on tiles, and the peer on the split that they make."""
    from usual_fine_tuning import after_each_epoch

    def split(which):
        images = [image for image in record["images"] if image["split"] == which]
        return [DATA / "tiles" / one["path"] for one in images], [one["label"] for one in images]

    for flags in ([], ["--fine-tune"]):
        seconds, peak, record = cold_run(DATA / "tiles", *flags)
        figures = (record["test"][name] for name in ("accuracy", "calibration_error"))
        say(flags, "seconds, MB, accuracy, calibration error", seconds, peak, *figures)
    for seconds, accuracy in after_each_epoch(split("train"), split("test"), PEERS_SIZE):
        say("peer: seconds, accuracy", seconds, accuracy)


def by_chance():
    """Bursts of four shots of 100 photos, each burst with a label by the toss of a coin."""
    random, images, labels = np.random.default_rng(0), [], []
    for path in random.choice(dataset("clothing").items, 100, replace=False):
        photo = Image.open(path).convert("RGB").resize((160, 160))
        label = random.choice(["a", "b"])
        images += [photo.crop((x, y, x + 152, y + 152)) for x, y in random.integers(8, size=(4, 2))]
        labels += [label] * 4
    result = firstsight.train((images, labels), size=84, fine_tune=True)
    say("accuracy", result.test.accuracy, *result.test.interval, result.record["fine_tuning"])


def many_images():
    """At 42 pixels, as only the growth of memory with the count is in question."""
    data = dataset("fashion")
    for count in (1000, 10_000):
        with tempfile.TemporaryDirectory() as name:
            np.savez(
                path := Path(name, "x.npz"),
                X=data.items[:count],
                y=data.labels.values[:count].astype(str),
            )
            say(
                count,
                "seconds, MB",
                *cold_run(path, "--fine-tune", "--related", "none", "--size", 42)[:2],
            )


if __name__ == "__main__":
    run(tiles, clothing, peer, by_chance, many_images)
