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
        command = [*FIRSTSIGHT, "predict", small_model(Path(name)), inbox, "--watch"]
        command += ["--log", answers.name]
        (writer := Thread(target=arrive, args=(inbox, count))).start()
        for life in range(9):
            with subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as watcher:
                if life == 8:
                    writer.join()
                time.sleep(5 if life == 8 else RANDOM.uniform(1.5, 2.5))
                watcher.kill()
        answers.seek(0)
        rows = list(map(json.loads, answers))
    times = Counter(row["path"] for row in rows)
    say("answered", len(times), "of", count, "more than once", len(rows) - len(times))
    say("errors", sum("error" in row for row in rows))


def watch_delay(count=30):
    """From the end of a file's writing to its answer, with a model that takes no time."""
    with tempfile.TemporaryDirectory() as name:
        (inbox := Path(name, "inbox")).mkdir()
        command = [*FIRSTSIGHT, "predict", small_model(Path(name)), inbox, "--watch", "--json"]
        delays = []
        with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
            for number, pixels in enumerate(noise(count + 1)):
                Image.fromarray(pixels).save(inbox / f"{number}.png")
                start = time.perf_counter()
                watcher.stdout.readline()
                delays.append(time.perf_counter() - start)
                time.sleep(RANDOM.uniform(0, 0.1))
            watcher.kill()
    say("seconds: mean, worst", float(np.mean(delays[1:])), max(delays[1:]))


if __name__ == "__main__":
    run(decide, many_files, watch, watch_delay)
