"""Downloads from the Hugging Face hub, into its own cache.

They go through the hub library's HTTP client, so its retries, token, mirror and offline mode all
apply. But not through `hf_hub_download`, which takes only whole files, and reports on its user.
"""

import json
import pickle
import re
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from filelock import FileLock
from safetensors import SafetensorError, safe_open

from firstsight.features.halves import MEGABYTE, Cut, RangeReader, find_half
from firstsight.features.weights import (
    CONFIG,
    WEIGHTS,
    Published,
    WeightsUnavailable,
    check_revision,
    file_hash,
    in_hub_cache,
)
from firstsight.utils.parallel import stop_if_abandoned
from firstsight.utils.progress import tracked

_RETRIES, _FIRST_WAIT = 3, 0.5  # a machine with no network waits 3.5 seconds in all


def published_weights(published: Published, half: str = "vision") -> Path:
    """A checked file that holds that half. Only DINOv2, which has no other, is fetched whole."""
    repository = published.repository
    revision = published.revision
    files = published.files(half)
    for name, sha256, _ in files[1:]:
        if (path := in_hub_cache(repository, revision, name)) and file_hash(path) == sha256:
            return path
    name, sha256, _ = files[0]
    return hub_file(repository, revision, name, sha256, half if published.halves else None)


def published_config(published: Published) -> Path:
    return hub_file(published.repository, published.revision, CONFIG)


def hub_file(
    repository: str,
    revision: str | None,
    name: str,
    sha256: str | None = None,
    half: str | None = None,
) -> Path:
    """Its path in a folder named for the revision. Only a missing or damaged file is fetched.

    With `half`, `name` is what to call that half of the repository's weights.
    """

    def sound_copy() -> Path | None:
        path = in_hub_cache(repository, revision, name)
        return path if path and _is_sound(path, sha256) else None

    if path := sound_copy():
        return path
    with _explaining_failure(repository):
        folder = _cache_folder(repository)
        lock = folder.parent / ".locks" / folder.name / "firstsight.lock"
        lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):  # whoever held it may have been fetching the same file
            return sound_copy() or _download(repository, revision, name, sha256, half)


def first_hub_file(repository: str, revision: str | None, names: list[str]) -> Path:
    """The first of those files that is cached, or else the first that the repository has."""
    from huggingface_hub.errors import EntryNotFoundError

    *preferred, last = [name for name in names if in_hub_cache(repository, revision, name)] or names
    for name in preferred:
        try:
            return hub_file(repository, revision, name)
        except WeightsUnavailable as error:
            if not isinstance(error.__cause__, EntryNotFoundError):
                raise
    return hub_file(repository, revision, last)


def _is_sound(path: Path, sha256: str | None) -> bool:
    if sha256:
        return file_hash(path) == sha256
    if path.suffix == ".bin":  # a zip file, unless an old PyTorch wrote it
        with path.open("rb") as file:
            return file.read(1) == pickle.PROTO or is_zipfile(path)
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        else:
            safe_open(path, "numpy")  # which compares the file's size with its header
    except (ValueError, SafetensorError):
        return False
    return True


def _download(
    repository: str, revision: str | None, name: str, sha256: str | None, half: str | None
) -> Path:
    from huggingface_hub import hf_hub_url

    source, folder = WEIGHTS if half else name, _cache_folder(repository)
    found = _headers_of(hf_hub_url(repository, source, revision=revision))
    check_revision(repository, commit := revision or found.get("x-repo-commit", ""))
    etag = found.get("x-linked-etag", found.get("etag", "")).removeprefix("W/").strip('"')
    if not sha256 and re.fullmatch("[0-9a-f]{64}", etag):  # as every large file's is
        sha256 = etag
    read = partial(_read_range, hf_hub_url(repository, source, revision=commit))
    cut = find_half(read, half) if half else Cut(b"", 0, int(found["content-length"]))
    draft = folder / "blobs" / f"incomplete-{commit}-{name}"
    _resume(draft, read, cut, f"Downloading {repository.partition('/')[2]} (MB)")
    if not _is_sound(draft, sha256):
        draft.unlink()
        raise ValueError(f"what came is not the expected {name}")
    path = folder / "snapshots" / commit / name
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path.resolve())  # through the link, if it is the hub library's copy that broke
    if revision is None:
        (folder / "refs").mkdir(exist_ok=True)
        (folder / "refs" / "main").write_text(commit)
    return path


def _resume(draft: Path, read: RangeReader, cut: Cut, task: str) -> None:
    """Appends whatever the draft still lacks."""
    draft.parent.mkdir(parents=True, exist_ok=True)
    if not draft.exists() or draft.stat().st_size < len(cut.header):
        draft.write_bytes(cut.header)
    start = cut.start + draft.stat().st_size - len(cut.header)
    chunks = read(start, cut.stop)
    count = ceil((cut.stop - start) / MEGABYTE)
    with draft.open("ab") as file:
        for chunk in tracked(chunks, task, count) if count > 1 else chunks:
            file.write(chunk)
            stop_if_abandoned()


def _headers_of(url: str) -> dict[str, str]:
    """The hub gives the commit and the hash, and then may send us on to where the file is."""
    from huggingface_hub.utils import hf_raise_for_status, http_backoff

    response = http_backoff("HEAD", url, **_request())
    hf_raise_for_status(response)
    return {name: v for one in (*response.history, response) for name, v in one.headers.items()}


def _read_range(url: str, start: int, stop: int) -> Iterator[bytes]:
    """A megabyte at a time. The client retries a request, and this a body that breaks off."""
    from huggingface_hub.utils import hf_raise_for_status, http_stream_backoff

    fruitless = 0
    while (before := start) < stop:
        request = _request(Range=f"bytes={start}-{stop - 1}")
        with http_stream_backoff("GET", url, **request) as response:
            hf_raise_for_status(response)
            place = start if response.status_code == 206 else 0  # a proxy may ignore the range
            with suppress(Exception):  # the library's releases use different HTTP clients
                for chunk in response.iter_bytes(MEGABYTE):
                    part, place = chunk[max(0, start - place) : stop - place], place + len(chunk)
                    start += len(part)
                    if part:
                        yield part
                    if place >= stop:
                        return
        if (fruitless := fruitless + 1 if start == before else 0) > _RETRIES:
            raise ValueError("the connection keeps breaking")


def _request(**headers: str) -> dict[str, Any]:
    """With our own headers. The library's would first fetch a list of programs to report on."""
    from huggingface_hub import constants, get_token

    if not constants.HF_HUB_DISABLE_IMPLICIT_TOKEN and (token := get_token()):
        headers["Authorization"] = f"Bearer {token}"
    return {
        "headers": headers | {"User-Agent": "firstsight", "Accept-Encoding": "identity"},
        "timeout": constants.HF_HUB_DOWNLOAD_TIMEOUT,
        "follow_redirects": True,
        "max_retries": _RETRIES,
        "base_wait_time": _FIRST_WAIT,
        "retry_on_status_codes": (408, 429, 500, 502, 503, 504),
    }


def _cache_folder(repository: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")


@contextmanager
def _explaining_failure(repository: str) -> Iterator[None]:
    try:
        yield
    except CancelledError:
        raise
    except Exception as error:  # the hub, its HTTP client and the disk all raise their own
        raise WeightsUnavailable(
            f"Cannot get {repository} from the Hugging Face hub: {_cause(error)}. To use a model "
            "without the hub, first run `firstsight export --with-weights` on a machine that "
            "reaches it. To train without it, use --features hog or a folder of weights."
        ) from error


def _cause(error: Exception) -> str:
    from huggingface_hub import constants
    from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set, and the files are not in the hub's cache"
    if isinstance(error, HfHubHTTPError):
        status = f"{error.response.status_code} {error.response.reason_phrase}"
        return f"{constants.ENDPOINT} answered {status}"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot write in {constants.HF_HUB_CACHE} ({error.strerror})"
    detail = str(error).partition("\n")[0][:200] or type(error).__name__
    if isinstance(error, ValueError):
        return detail
    return f"the connection to {constants.ENDPOINT} failed ({detail})"
