"""Downloads from the Hugging Face hub, into its own cache.

They go through the hub library's HTTP client, so its token, mirror and offline mode all apply. But
not through `hf_hub_download`, which takes only whole files, starts again after an interruption,
and retries for half a minute where there is no network.
"""

import json
import pickle
import re
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from math import ceil
from pathlib import Path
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
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    source, folder = WEIGHTS if half else name, _cache_folder(repository)
    url = hf_hub_url(repository, source, revision=revision)
    found = get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    check_revision(repository, commit := revision or str(found.commit_hash))
    if not sha256 and re.fullmatch("[0-9a-f]{64}", str(found.etag)):  # as every large file's is
        sha256 = found.etag
    read = partial(_read_range, hf_hub_url(repository, source, revision=commit))
    cut = find_half(read, half) if half else Cut(b"", 0, int(found.size or 0))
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


def _read_range(url: str, start: int, stop: int) -> Iterator[bytes]:
    """A megabyte at a time. A connection that breaks is opened again, if it brought anything."""
    while start < stop:
        before = start
        try:
            for chunk in _request_range(url, start, stop):
                start += len(chunk)
                yield chunk
        except Exception:  # the hub library's releases use different HTTP clients
            if start == before:
                raise
        if start == before:
            raise ValueError("the file ends too soon")


def _request_range(url: str, start: int, stop: int) -> Iterator[bytes]:
    from huggingface_hub import constants, get_session
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

    wanted = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    with get_session().stream(
        "GET", url, headers=build_hf_headers() | wanted, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
    ) as response:
        hf_raise_for_status(response)
        place = start if response.status_code == 206 else 0  # a proxy may ignore the range
        for chunk in response.iter_bytes(MEGABYTE):
            if part := chunk[max(0, start - place) : stop - place]:
                yield part
            place += len(chunk)
            if place >= stop:
                return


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
