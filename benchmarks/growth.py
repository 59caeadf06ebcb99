"""Time and memory of `train --features hog` on 6,000 and 60,000 files (CIFAR-10 as PNG)."""

import json
import tempfile
from pathlib import Path

from common import FIRSTSIGHT, dataset, process, run, say
from PIL import Image


def files():
    data = dataset("cifar10")
    for count in (6_000, 60_000):
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            for row in range(count):
                (folder := scratch / "images" / data.labels.values[row]).mkdir(
                    parents=True, exist_ok=True
                )
                Image.fromarray(data.items[row]).save(folder / f"{row}.png", compress_level=1)
            command = (
                "train",
                scratch / "images",
                "--features",
                "hog",
                "--json",
                "-o",
                scratch / "run",
            )
            seconds, peak, output = process(*FIRSTSIGHT, *command, FIRSTSIGHT_CACHE=name)
            record = json.loads(output)
            features = count * record["features"]["width"] * 4e-6
            say(
                count, "s", seconds, "MB", peak, "features MB", features, record["test"]["accuracy"]
            )
            say(
                "",
                record["seconds"],
                "report MB",
                (scratch / "run/report.html").stat().st_size / 1e6,
            )


if __name__ == "__main__":
    run(files)
