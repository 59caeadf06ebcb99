import itertools
import os
import re
import subprocess
import sys
import time
import zlib
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from PIL import Image

from firstsight.data.dataset import Layout
from firstsight.data.reading import Sources, read_sources
from firstsight.findings import collect_findings
from firstsight.labelled import open_dataset
from firstsight.selection.task import Task
from firstsight.targets.classes import Classes

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

ASSIGNMENT_FOLDS = {
    1: [263, 257, 264, 278, 266],
    3: [239, 249, 240, 266, 254],
    5: [248, 266, 280, 292, 280],
    8: [262, 282, 273, 290, 273],
    10: [265, 296, 276, 284, 280],
    12: [260, 295, 279, 283, 280],
    15: [252, 289, 278, 282, 274],
    20: [270, 279, 279, 282, 285],
    50: [271, 288, 278, 269, 266],
    100: [256, 270, 263, 256, 263],
}


def lacking(reason):
    """Skips the test, except in CI, which must run them all."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(name):
    if not (SHARED / name).exists():
        lacking(f"needs ../shared/data/{name}, which is not part of the repository")
    return SHARED / name


def answers(target, logits, y):
    rows = np.arange(len(y))
    return target.answer(rows, logits, target.encode(y), rows)


def scored(probabilities, y):
    target = Classes.unweighted(list(range(probabilities.shape[1])))
    return target.score(answers(target, np.log(probabilities + 1e-300), y), y, "")


def task_of(X, y):
    target = Classes.unweighted(sorted(set(y.tolist())))
    return Task(X, target.encode(y), np.arange(len(y)), target)


def blobs(count=120, width=6, classes=3, spread=1.5, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(count) % classes
    return random.normal(size=(classes, width))[y] + spread * random.normal(size=(count, width)), y


COLOURS = {"blue": (40, 70, 200), "green": (40, 190, 70), "red": (200, 50, 40)}


def picture(colour="red", seed=0, size=(48, 40)):
    """A blotchy picture of mostly one colour. No two seeds give related pictures."""
    noise = np.random.default_rng([seed, *colour.encode()]).normal(0, 35, (12, 12, 1))
    small = Image.fromarray(np.clip(COLOURS[colour] + noise, 0, 255).astype(np.uint8))
    return small.resize(size, Image.Resampling.BICUBIC)


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or picture(seed=zlib.crc32(path.as_posix().encode()))).save(path, **options)
    return path


def class_folders(root, count=8, colours=tuple(COLOURS), first=0):
    for colour in colours:
        for seed in range(first, first + count):
            save(root / colour / f"{colour}{seed}.png", picture(colour, seed))
    return root


QUICK = {"features": "pixels", "size": 4, "classifier": "softmax", "reg": 100.0}
QUICK_FLAGS = [word for name, value in QUICK.items() for word in (f"--{name}", str(value))]
COMMAND = [sys.executable, "-m", "firstsight"]


@contextmanager
def server(*arguments, **options):
    """The command as a process, and a client of the address that it prints."""
    command = [*COMMAND, *map(str, arguments), *["--port", "0"] * ("--port" not in arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                client.process = process
                yield client
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()


def mutated(content, random):
    """Cut short, or with some bytes changed, mostly near the start where the headers are."""
    content = bytearray(content)
    if random.random() < 0.15:
        return bytes(content[: random.integers(len(content))])
    for _ in range(random.integers(1, 4)):
        at = random.integers(min(len(content), random.choice([16, 300, len(content)])))
        change = random.choice([0, 1, 255, random.integers(256)], random.choice([1, 1, 4]))
        content[at : at + random.choice([len(change), len(change), 0])] = change.astype(
            "B"
        ).tobytes()
    return bytes(content)


def fuzz_rounds(count):
    """`count` rounds, or as many as fit in $FUZZ_SECONDS."""
    end = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", 0))
    for number in itertools.count():
        if number >= count and time.monotonic() > end:
            print(f"{number:,} rounds")
            return
        yield np.random.default_rng(number)


def read(data, layout=None):
    """As for `evaluate`, where one class is enough."""
    return read_sources(Sources(data), layout or Layout(), fewest_classes=1)


def read_with_warnings(data, layout):
    """The fields of the dataset, and `warnings`, the text of each finding."""
    with collect_findings() as findings:
        dataset = read(data, layout)
    return SimpleNamespace(**vars(dataset), warnings=list(map(str, findings)))


def features_of(data, extractor, strict=False):
    """The images, their labels and their features."""
    opened = open_dataset(read(data), strict)
    return opened.images, opened.labels, opened.images.features(extractor)
