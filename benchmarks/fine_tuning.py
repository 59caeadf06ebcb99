"""--fine-tune, against the frozen run and the usual script, on the same backbone and split.

All run at 154 pixels, where the peer takes minutes and not most of an hour.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, FIRSTSIGHT, dataset, process, run, say
from PIL import Image

import firstsight

SIZE = 154


def cold_run(data, *flags, size=SIZE):
    """Seconds, peak megabytes and the record."""
    with tempfile.TemporaryDirectory() as name:
        flags = "--features", f"dinov2-small@{size}", "-o", Path(name, "run"), *flags
        seconds, peak, _ = process(*FIRSTSIGHT, "train", data, *flags, FIRSTSIGHT_CACHE=name)
        return seconds, peak, json.loads(Path(name, "run/run.json").read_text())


def compared(name):
    frozen_seconds, _, record = cold_run(DATA / name)
    frozen = record["test"]["accuracy"]
    seconds, peak, record = cold_run(DATA / name, "--fine-tune")
    test, tuning = record["test"], record["fine_tuning"]
    fewer = 1 - (1 - test["accuracy"]) / (1 - frozen)
    say(name, "frozen, tuned", frozen, test["accuracy"], "fewer errors", fewer, tuning["chosen"])
    say("", "calibration error", test["calibration_error"], "MB", peak)
    say("", "seconds: frozen, tuned", frozen_seconds, seconds, f"{seconds / frozen_seconds:.1f}x")
    say("", record["seconds"], tuning)


def tiles():
    compared("tiles")


def clothing():
    compared("clothing")


def trashnet():
    compared("trashnet")


def grocery():
    compared("grocery")


def fashion():
    dataset("fashion-2000")
    compared("fashion-2000")


def peer():
    beside_the_peer("tiles")
    beside_the_peer("clothing")


def beside_the_peer(name):
    """On the split that firstsight makes, whose frozen run is timed too."""
    from usual_fine_tuning import after_each_epoch

    def split(which):
        images = [image for image in record["images"] if image["split"] == which]
        return [DATA / name / one["path"] for one in images], [one["label"] for one in images]

    seconds, _, record = cold_run(DATA / name)
    say(name, "frozen: seconds, accuracy", seconds, record["test"]["accuracy"])
    for seconds, accuracy in after_each_epoch(split("train"), split("test"), SIZE):
        say(name, "peer: seconds, accuracy", seconds, accuracy)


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
                *cold_run(path, "--fine-tune", "--related", "none", size=42)[:2],
            )


if __name__ == "__main__":
    run(tiles, clothing, trashnet, grocery, fashion, peer, by_chance, many_images)
