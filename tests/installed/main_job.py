"""The main job, through the installed command. It checks a wheel, and needs nothing else.

python tests/installed/main_job.py [FLAG...]     the flags go to train, as in --features hog
"""

import csv
import io
import json
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from PIL import Image

from firstsight.data.arrays.digits import digits

COMMAND = [sys.executable, "-m", "firstsight"]


def firstsight(*arguments):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def save_png(pixels, path):
    Image.fromarray(pixels).save(path)


def write_photos(folder, count=20, save=save_png, suffix=".png"):
    """Two folders of zeros and ones: one to train on, and one that is new.

    Their names have letters that Windows' default encoding lacks.
    """
    images, labels = digits()
    known, new = folder / "chiffres écrits", folder / "新しい"
    for label in (0, 1):
        for number, pixels in enumerate(images[labels == label][: 2 * count]):
            path = (new if number % 2 else known) / str(label) / f"数{number}{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            save(pixels, path)
    return known, new


def check_predictions(run, new):
    output = firstsight("predict", run, new, "--csv")
    assert b"\r\r" not in output
    rows = list(csv.DictReader(io.StringIO(output.decode(), newline="")))
    assert sorted(Path(row["path"]) for row in rows) == sorted(new.glob("*/*"))
    assert sum(row["label"] == Path(row["path"]).parent.name for row in rows) >= 0.9 * len(rows)


def main(folder):
    (known, new), run = write_photos(folder), folder / "run"
    firstsight("train", known, "-o", run, "--features", "pixels", "--size", 8)
    flags = ["--force", "--exclude", "*0.png", *sys.argv[1:]]
    print(firstsight("train", known, "-o", run, *flags).decode("ascii", "ignore"))
    check_predictions(run, new)
    assert len(firstsight("suggest", new / "1", "-n", 3, "--features", "pixels").splitlines()) == 3
    record = json.loads((run / "run.json").read_bytes())
    assert len(record["images"]) == 32
    assert record["versions"]["firstsight"] == version("firstsight")
    assert firstsight("--version").split()[1].decode() == version("firstsight")
    print("The main job ran on Python", sys.version.split()[0], sys.platform)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
