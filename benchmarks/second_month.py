"""A model at work: `decide` on a large run, `predict` on many files, and `--watch` under kills."""

import json
import subprocess
import tempfile
import time
from collections import Counter
from io import BytesIO
from pathlib import Path
from threading import Thread

import numpy as np
from common import FIRSTSIGHT, process, run, say
from PIL import Image

import firstsight

RANDOM = np.random.default_rng(0)


def noise(count):
    return RANDOM.integers(256, size=(count, 16, 16, 3), dtype=np.uint8)


def small_model(folder):
    flags = {"features": "pixels", "classifier": "softmax", "reg": 1, "related": "none"}
    firstsight.train((noise(200), [0, 1] * 100), output=folder / "run", **flags)
    return folder / "run"


def decide(count=20_000):
    y = np.where(RANDOM.random(count) < 0.1, "crack", "sound")
    X = RANDOM.normal(size=(count, 32)) + 0.3 * (y == "crack")[:, None]
    with tempfile.TemporaryDirectory() as name:
        firstsight.train((X, y), classifier="softmax", reg=1e-3, output=name)
        saving = "--min-recall", "crack=0.95", "-o", Path(name, "keen")
        for title, flags in (("the table", ()), ("saving a decision", saving)):
            say(title, process(*FIRSTSIGHT, "decide", name, *flags)[0])


def many_files():
    for count in (5000, 50_000):
        with tempfile.TemporaryDirectory() as name:
            (inbox := Path(name, "inbox")).mkdir()
            for number, pixels in enumerate(noise(count)):
                Image.fromarray(pixels).save(inbox / f"{number}.png")
            command = *FIRSTSIGHT, "predict", small_model(Path(name)), inbox, "--csv"
            say(count, "seconds, MB", *process(*command, FIRSTSIGHT_CACHE=name)[:2])


def arrive(inbox, count):
    """Each file is written in two halves."""
    for number, pixels in enumerate(noise(count)):
        Image.fromarray(pixels).save(buffer := BytesIO(), "PNG")
        with (inbox / f"{number}.png").open("wb", buffering=0) as file:
            file.write(buffer.getvalue()[:400])
            time.sleep(0.008)
            file.write(buffer.getvalue()[400:])


def watch(count=2000):
    with tempfile.TemporaryDirectory() as name, Path(name, "answers").open("a+") as answers:
        (inbox := Path(name, "inbox")).mkdir()
        command = [*FIRSTSIGHT, "predict", small_model(Path(name)), inbox, "--watch", "--json"]
        (writer := Thread(target=arrive, args=(inbox, count))).start()
        for life in range(4):
            with subprocess.Popen(command, stdout=answers, stderr=subprocess.DEVNULL) as watcher:
                if life == 3:
                    writer.join()
                time.sleep(RANDOM.uniform(4, 6))
                watcher.kill()
        answers.seek(0)
        rows = list(map(json.loads, answers))
    times = Counter(row["path"] for row in rows)
    say("answered", len(times), "of", count, "more than once", len(rows) - len(times))
    say("errors", sum("error" in row for row in rows))


if __name__ == "__main__":
    run(decide, many_files, watch)
