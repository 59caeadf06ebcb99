"""Progress and warnings on standard error. Users' text is never markup, nor an escape code."""

import logging
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from textwrap import wrap
from typing import Any

from PIL import Image

from firstsight.data import limits
from firstsight.data.dataset import Skipped, causes
from firstsight.findings import CRITICAL, NOTE, Finding
from firstsight.utils.parallel import use_threads
from firstsight.utils.progress import NOTICE, Watcher, watching
from firstsight.utils.text import counted, some_of

_SECONDS_BETWEEN_LINES = 10
_WIDTH = 100


@cache
def _console() -> Any:
    from rich.console import Console

    return Console(stderr=True, soft_wrap=True)


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def say(text: str, style: str = "") -> None:
    from rich.text import Text

    _console().print(Text(printable(text), style))


def print_summary(lines: Iterable[tuple[str, str]]) -> None:
    """Sentences are wrapped. A table's rows, which have runs of spaces, and commands are not."""
    for heading, text in lines:
        wrapped = []
        if "  " not in text and not text.startswith("firstsight "):
            wrapped = wrap(
                printable(text), _WIDTH - 12, break_long_words=False, break_on_hyphens=False
            )
        for place, line in enumerate(wrapped or [printable(text)]):
            print(f"{'' if place else heading:<12}{line}".rstrip())


def show_warnings(findings: list[Finding], skipped: list[Skipped], quiet: bool) -> None:
    """What makes a figure untrue is said even under --quiet."""
    for cause in [] if quiet else causes(skipped):
        say(f"warning: skipped {cause}", "yellow")
    for finding in findings:
        if finding.severity == NOTE and not quiet:
            say(f"note: {finding}")
        elif finding.severity == CRITICAL or not quiet:
            say(f"warning: {finding}", "yellow")


def show_tally(tally: Any, quiet: bool) -> None:
    if tally.images + tally.errors > 1 and not quiet:
        counts = some_of((f"{count:,} {name}" for name, count in tally.labels.most_common()), 20)
        unread = f", and {tally.errors:,} that cannot be read" if tally.errors else ""
        say(f"{counted(tally.images + tally.errors, tally.noun)}: {counts}{unread}")
    if tally.has_drifted:
        say(
            f"warning: {tally.unfamiliar / tally.images:.0%} of the images are unlike the training "
            "set, where 5% should be. Has the camera, the light or the subject changed? Label "
            "some, and check them with `firstsight evaluate`.",
            "yellow",
        )


def own_the_process() -> None:
    """Other libraries' settings, which a command may change and a library may not."""
    Image.MAX_IMAGE_PIXELS = limits.PIXELS
    warnings.filterwarnings("ignore", module=r"PIL\.")  # one for each photo with odd EXIF
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    logging.getLogger("imagecodecs").setLevel(logging.CRITICAL)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # PyTorch's threads would spin as they wait, which is slow beside any other busy program.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@contextmanager
def working(threads: int | None, quiet: bool, has_progress: bool = True) -> Iterator[None]:
    """Bars on a terminal, and in a log a line now and then."""
    own_the_process()
    progress: Any = nullcontext(None if quiet else _as_lines() if has_progress else _notice)
    if has_progress and not quiet and sys.stderr.isatty():
        progress = _as_bars()
    with use_threads(threads), progress as watcher, watching(watcher):
        yield


@contextmanager
def _as_bars() -> Iterator[Watcher]:
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeRemainingColumn,
    )

    tasks: dict[str, Any] = {}
    bars = Progress(
        TextColumn("{task.description:<26}", markup=False), BarColumn(), MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True), console=_console(), transient=True,
        redirect_stdout=False,
    )  # fmt: skip

    def watch(task: str, done: int, total: int) -> None:
        if total == NOTICE:
            return say(task)
        if done == 0:
            tasks[task] = bars.add_task(task, total=total)
        bars.update(tasks[task], completed=done)

    with bars:
        yield watch


def _notice(task: str, done: int, total: int) -> None:
    if total == NOTICE:
        say(task)


def _as_lines() -> Watcher:
    started: dict[str, float] = {}
    said = time.monotonic()

    def watch(task: str, done: int, total: int) -> None:
        nonlocal said
        now = time.monotonic()
        if total == NOTICE:
            say(task)
        elif done <= 1:  # the first step may load a backbone, and says nothing of the rest
            started[task] = said = now
        elif done < total and now - said > _SECONDS_BETWEEN_LINES:
            said, left = now, round((now - started[task]) * (total - done) / (done - 1))
            say(f"{task}: {done:,} of {total:,}, about {left // 60}:{left % 60:02} left")

    return watch
