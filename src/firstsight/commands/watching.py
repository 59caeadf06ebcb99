"""predict --watch: answering files as they arrive, each once, also across restarts."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from filelock import FileLock, Timeout

from firstsight.commands.predicting import images_under
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.model.model import Model
from firstsight.model.predictions import PredictOptions
from firstsight.targets.target import Prediction
from firstsight.utils.files import cache_folder

_PAUSE, _SETTLED = 0.25, 1.0  # seconds between looks, and for which a file must be unchanged
_GIVEN_UP = 30.0  # seconds, after which a file that cannot be read is not half-written but damaged
_IN_ROUND = 256
_BEING_WRITTEN = (".part", ".partial", ".tmp", ".crdownload", ".filepart")


def watch(
    model: Model,
    model_path: Path,
    folders: list[Path],
    options: PredictOptions,
    exclude: tuple[str, ...],
    outputs: list[Path],
) -> Iterator[Prediction]:
    """It never ends. An answer counts as given once the next is asked for.

    A file is known by its path, size and time, so one that is replaced is answered again.
    """
    for folder in folders:
        if not folder.is_dir():
            raise FirstsightError(f"--watch needs folders, and {folder} is not one.")
    job = ascii([path.resolve() for path in (model_path, *folders)])
    journal = cache_folder() / "watched" / sha256(job.encode()).hexdigest()[:16]
    journal.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(f"{journal}.lock").acquire(timeout=2)
    except Timeout:
        raise FirstsightError(
            "Another firstsight is watching these folders with this model."
        ) from None
    with lock, journal.open("a+b", buffering=0) as file:
        file.seek(0)
        done, first_seen = set(file.read().splitlines()), dict[bytes, float]()
        file.write(b"\n")  # a kill may have cut the last line short
        while True:
            now = time.monotonic()
            waiting = _new_files(folders, exclude, outputs, done)
            first_seen = {key: first_seen.get(key, now) for key in waiting}
            ready = [key for key in waiting if now - first_seen[key] >= _SETTLED][:_IN_ROUND]
            paths, count = [waiting[key] for key in ready], len(done)
            responses = model.respond(paths, options, Cache(enabled=False))
            answers = [model.to_row(response, options) for response in responses]
            for key, path, answer in zip(ready, paths, answers, strict=True):
                is_due = "error" not in answer or now - first_seen[key] >= _GIVEN_UP
                if is_due and _key(path) == key:
                    yield {"path": str(path), **answer}
                    file.write(key + b"\n")
                    done.add(key)
            time.sleep(_PAUSE * (len(done) - count < _IN_ROUND / 2))


def _new_files(
    folders: list[Path], exclude: tuple[str, ...], outputs: list[Path], done: set[bytes]
) -> dict[bytes, Path]:
    paths = (path for folder in folders for path in images_under(folder, exclude, outputs)[0])
    found = ((_key(path), path) for path in paths if path.suffix.lower() not in _BEING_WRITTEN)
    return {key: path for key, path in found if key and key not in done}


def _key(path: Path) -> bytes | None:
    with suppress(OSError):
        facts = path.stat()
        return json.dumps([os.path.abspath(path), facts.st_size, facts.st_mtime_ns]).encode()  # noqa: PTH100
    return None
