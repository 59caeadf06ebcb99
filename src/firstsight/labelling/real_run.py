"""`firstsight train` on the table, in a process of its own, so that labelling can go on."""

import subprocess
import sys
import threading
from itertools import count
from pathlib import Path
from typing import Any

from firstsight.settings import Settings

_PASSED_ON = ("features", "size", "image_column", "label_column", "group_column", "group_pattern")


def train_arguments(table: Path, folder: Path, settings: Settings) -> list[str]:
    flags = [(name, settings.flat()[name]) for name in _PASSED_ON]
    flags += [("exclude", pattern) for pattern in settings.layout.exclude]
    flags += [("images", folder)] * (folder != table.parent)
    words = (f"--{name.replace('_', '-')}={value}" for name, value in flags if value)
    return ["train", str(table), *words]


class RealRun:
    """It is saved in the working folder as run, or run-2 and so on. Nothing is replaced."""

    def __init__(self, table: Path, folder: Path, settings: Settings) -> None:
        names = (Path("run" if number == 1 else f"run-{number}") for number in count(1))
        self.output = next(name for name in names if not name.exists()).absolute()
        words = train_arguments(table, folder, settings)
        command = [sys.executable, "-P", "-m", "firstsight", *words, f"--output={self.output}"]
        self._process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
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
