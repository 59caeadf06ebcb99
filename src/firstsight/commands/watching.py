"""predict --watch: answering files as they arrive, each once, also across restarts.

A log of the answers is the record of what is done. It is that of --log, or else one in the cache.
"""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path

from filelock import FileLock, Timeout

from firstsight.commands.arrivals import Arrival, Arrivals
from firstsight.commands.predicting import images_under
from firstsight.data.files.hashes import content_hash, hash_of_file
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.features.cache import Cache
from firstsight.model.answer_log import AnswerLog
from firstsight.model.model import Model
from firstsight.model.predictions import Answered, PredictOptions
from firstsight.utils.files import cache_folder
from firstsight.utils.progress import announce
from firstsight.utils.text import counted

_GIVEN_UP = 30.0  # seconds, after which a file that cannot be read is not half-written but damaged
_LONGEST_WAIT = 600.0  # seconds, from a file's last change to its answer, that are allowed for


def watch(
    model: Model,
    folders: list[Path],
    options: PredictOptions,
    exclude: tuple[str, ...],
    outputs: list[Path],
    log: AnswerLog | None,
) -> Iterator[Answered]:
    """It never ends. The caller adds each answer to the `log` before it asks for the next."""
    for folder in folders:
        if not folder.is_dir():
            raise FirstsightError(f"--watch needs folders, and {folder} is not one.")

    def files() -> list[Path]:
        return [path for folder in folders for path in images_under(folder, exclude, outputs)[0]]

    with ExitStack() as stack:
        own_log = None if log else stack.enter_context(_log_in_cache(model, folders))
        done = []
        if record := log or own_log:
            stack.enter_context(_only_watcher(record.path))
            done = _answered_before(files(), record)
        if done:
            announce(f"Skipping {counted(len(done), 'file')} that had an answer before.")
        model.extractor.prepare()
        for answered in _answers(model, options, stack.enter_context(Arrivals(files, done))):
            if own_log:
                with suppress(FirstsightError):  # a full cache must not stop the line
                    path = os.path.abspath(answered.row["path"])  # noqa: PTH100
                    own_log.add({"path": path, "output_bytes": _output_bytes() or 0}, answered.hash)
            yield answered


def _answers(model: Model, options: PredictOptions, arrivals: Arrivals) -> Iterator[Answered]:
    unreadable: dict[Path, tuple[Arrival, str]] = {}
    while True:
        batch = arrivals.take()
        responses = model.respond([one.sample for one in batch], options, Cache(enabled=False))
        for arrival, response in zip(batch, responses, strict=True):
            unreadable.pop(arrival.path, None)
            if isinstance(response, UnreadableImage):
                unreadable[arrival.path] = arrival, str(response)
            else:
                row = {"path": str(arrival.path)} | model.to_row(response, options)
                yield Answered(row, response.leading_frame or arrival.sample, response.hash)
        for path, (arrival, cause) in list(unreadable.items()):
            if time.monotonic() - arrival.time > _GIVEN_UP:
                del unreadable[path]
                if arrival.is_unchanged:
                    is_read = isinstance(arrival.sample, bytes)
                    digest = content_hash(arrival.sample) if is_read else hash_of_file(path)
                    yield Answered({"path": str(path), "error": cause}, hash=digest)


def _answered_before(files: list[Path], log: AnswerLog) -> list[Path]:
    """Those whose last answer in the log is for their present content."""
    entries = {entry.get("path"): entry for entry in log.entries()}
    # A line is written before its answer is printed, so the last may never have been.
    if (size := _output_bytes()) is not None:
        entries = {path: one for path, one in entries.items() if one.get("output_bytes", -1) < size}

    def is_answered(path: Path) -> bool:
        if not (entry := entries.get(os.path.abspath(path))):  # noqa: PTH100
            return False
        with suppress(OSError, KeyError, ValueError):
            facts, answered = path.stat(), datetime.fromisoformat(entry["time"]).timestamp()
            is_old = max(facts.st_mtime, facts.st_ctime) < answered - _LONGEST_WAIT
            # On Windows, a file that is copied over another need change neither of those times.
            return (is_old and os.name != "nt") or hash_of_file(path) == entry["hash"]
        return False

    return list(filter(is_answered, files))


@contextmanager
def _log_in_cache(model: Model, folders: list[Path]) -> Iterator[AnswerLog | None]:
    """One for each set of folders and output, so that a trial hides nothing from later."""
    output: object = sys.stdout.isatty()
    if (size := _output_bytes()) is not None:
        output = os.fstat(sys.stdout.fileno())[stat.ST_INO]
    job = ascii([[folder.resolve() for folder in folders], output])
    path = cache_folder() / "watched" / f"{sha256(job.encode()).hexdigest()[:16]}.jsonl"
    try:
        if size == 0:  # a new file may have the number of a deleted one
            path.unlink(missing_ok=True)
        log = AnswerLog(path, model.identifier)
    except (FirstsightError, OSError) as error:
        announce(f"A restart will answer every file again, unless you use --log. {error}")
        yield None
    else:
        with log:
            yield log


@contextmanager
def _only_watcher(log: Path) -> Iterator[None]:
    try:
        lock = FileLock(f"{log}.lock").acquire(timeout=2)
    except Timeout:
        raise FirstsightError("Another firstsight is watching, with the same output.") from None
    with lock:
        yield


def _output_bytes() -> int | None:
    """The size of standard output, if it is a file."""
    with suppress(OSError):
        if stat.S_ISREG((facts := os.fstat(sys.stdout.fileno())).st_mode):
            return facts.st_size
    return None
