"""The main job, through the installed command. It checks a wheel, and needs nothing else.

python tests/main_job.py [FLAG...]     the flags go to train, as in --features hog
"""

import csv
import io
import subprocess
import sys
import tempfile
from pathlib import Path


def firstsight(*arguments):
    command = [sys.executable, "-m", "firstsight", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def main(folder):
    from firstsight.data.arrays.digits import write_digits

    write_digits(photos := folder / "chiffres écrits")
    others = ["--exclude", "[2-9]", "--exclude", "0[2-9]*.png", "--exclude", "1???.png"]
    for _ in range(2):  # the second time replaces the files
        print(
            firstsight(
                "train", photos, *others, "-o", folder / "run", "--force", *sys.argv[1:]
            ).decode(errors="replace")
        )
    output = firstsight("predict", folder / "run", photos / "1", "--exclude", "0*.png", "--csv")
    rows = list(csv.DictReader(io.StringIO(output.decode(), newline="")))
    assert b"\r\r" not in output
    assert all(Path(row["path"]).is_file() for row in rows)
    assert sum(row["label"] == "1" for row in rows) > 0.8 * len(rows) > 0
    assert (
        len(firstsight("suggest", photos / "7", "-n", 3, "--features", "pixels").splitlines()) == 3
    )
    print("The main job ran on Python", sys.version.split()[0], sys.platform)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
