"""`firstsight train` on the table, in a process of its own, so that labelling can go on."""

import os
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path
from typing import Any

from firstsight.data.labels import GRADES, TAGS
from firstsight.errors import FirstsightError
from firstsight.labelling.workbench import Workbench
from firstsight.settings.settings import as_flag

_PASSED_ON = ("features", "size", "image_column", "label_column", "group_column", "group_pattern")


def train_arguments(bench: Workbench) -> list[str]:
    table, folder, settings = bench.ledger.table.path, bench.pile.folder, bench.settings.given
    if bench.earlier and bench.earlier.is_detector:  # a shift's reviews alone make no detector
        return ["train", f"--from={bench.earlier.folder or 'RUN'}", f"--add={table}"]
    flags = {name: settings.get(name) for name in _PASSED_ON}
    if folder != table.parent:
        flags["images"] = folder
    if bench.ledger.table.target == TAGS:  # a young table of tags can look like one of classes
        flags |= {"label_column": None, "target": TAGS}
    elif settings.get("target") == GRADES:
        flags["target"] = GRADES
    if "channels" in settings:
        flags["channels"] = ",".join(map(str, settings["channels"]))
    words = [f"{as_flag(name)}={value}" for name, value in flags.items() if value]
    words += [f"--exclude={pattern}" for pattern in settings.get("exclude", ())]
    return ["train", str(table), *words]


def check_can_train(bench: Workbench) -> None:
    classes = len(bench.ledger.sizes())
    if not bench.earlier or not bench.earlier.is_detector:
        if classes < 2:
            raise FirstsightError(
                f"Label photos of at least two {bench.ledger.table.target} first."
            )
    elif not bench.earlier.folder:
        raise FirstsightError("To train a detector again, give --model its run's whole folder.")
    elif not classes:
        raise FirstsightError("Review some alarms first.")


class RealRun:
    """It is saved in the working folder as run, or run-2 and so on. Nothing is replaced."""

    def __init__(self, words: list[str]) -> None:
        names = (Path("run" if number == 1 else f"run-{number}") for number in count(1))
        self.output = next(name for name in names if not name.exists()).absolute()
        command = [sys.executable, "-P", "-m", "firstsight", *words, f"--output={self.output}"]
        self._process = subprocess.Popen(
            command,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},  # Windows' default lacks most letters
            encoding="utf-8",
            errors="replace",
        )
        self._last_line = ""
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def state(self) -> str:
        if self._listener.is_alive():
            return "running"
        return "failed" if self._process.returncode else "done"

    def status(self) -> dict[str, Any]:
        return {"state": self.state, "output": str(self.output), "said": self._last_line}

    def stop(self) -> None:
        self._process.terminate()

    def _listen(self) -> None:
        with self._process:
            for line in self._process.stderr or []:
                self._last_line = line.strip().removeprefix("error: ")
