"""Writing files so that a crash loses nothing, and the folder of things that can be rebuilt."""

import os
import platform
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from zlib import crc32

from platformdirs import user_cache_path

from firstsight.errors import FirstsightError

FileContents = Mapping[str, bytes | Callable[[Path], None]]

DERIVED_BYTES = 4 << 30
_ABANDONED_AFTER_SECONDS = 3600
_MACHINE = f"{crc32(platform.node().encode()):08x}"
_PAUSES = (0.02, 0.1, 0.3, 0.6, 0)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to. It becomes `path`, whole and on disk, or not at all."""
    draft = _draft_in(path.parent)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        sweep_drafts(path.parent)
        yield draft
        _flush(draft)
        rename_patiently(draft, path)
    except OSError as error:
        raise FirstsightError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_together(folder: Path, contents: FileContents) -> None:
    """All the files reach the disk before the first replaces an old one. A function writes one."""
    with ExitStack() as renames:
        for name, content in contents.items():
            draft = renames.enter_context(replacing(folder / name))
            if isinstance(content, bytes):
                draft.write_bytes(content)
            else:
                content(draft)
            _flush(draft)


def write_through(path: Path, content: bytes) -> None:
    """Replaces the file that `path` leads to, so that a link stays one, and keeps its access."""
    with replacing(target := path.resolve()) as draft:
        draft.touch()
        copy_access(target, draft)
        draft.write_bytes(content)


def copy_access(source: Path, path: Path) -> None:
    """The group, owner and mode, as far as this user and this disk allow."""
    with suppress(OSError):
        facts = source.stat()
        if hasattr(os, "chown"):
            os.chown(path, -1, facts.st_gid)
            os.chown(path, facts.st_uid, -1)
    with suppress(OSError):
        shutil.copymode(source, path)


def write_new(path: Path, content: bytes) -> bool:
    """False if the name is taken. A kill leaves no part of the file under that name."""
    if os.path.lexists(path):
        return False
    draft = _draft_in(path.parent)
    try:
        draft.write_bytes(content)
        try:
            os.link(draft, path)  # unlike a rename, it fails if the name has just been taken
        except FileExistsError:
            return False
        except OSError:  # the disk has no links
            draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
    return True


def check_writable(folder: Path) -> None:
    """Refuses a folder that could not be made or written in, and leaves no trace of the check."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if any(len(os.fsencode(part)) > 255 for part in folder.parts):
        raise FirstsightError(f"Cannot write in {folder}: the name is too long.")
    probe = _draft_in(existing)
    try:
        probe.write_bytes(b"probe")
    except OSError as error:
        raise FirstsightError(f"Cannot write in {folder}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            probe.unlink()


def check_new_file(path: Path, force: bool) -> None:
    check_writable(path.parent)
    if path.is_dir():
        raise FirstsightError(f"Cannot write {path}: it is a folder.")
    if path.exists() and not force:
        raise FirstsightError(
            f"{path} already exists. Use --force to replace it, or -o for another place."
        )


def cache_folder() -> Path:
    return Path(os.environ.get("FIRSTSIGHT_CACHE") or user_cache_path("firstsight")).expanduser()


def derived(name: str, build: Callable[[], bytes]) -> bytes:
    """The bytes that `build` makes, kept under `name`. A damaged copy is built again.

    They are files, since reading 90 MB of weights from the features' database is 0.15 s slower.
    """
    path = cache_folder() / "derived" / name
    with suppress(OSError), path.open("rb", buffering=0) as file:
        checksum, content = file.read(4), file.read()
        if _checksum(content) == checksum:
            with suppress(OSError):
                path.touch()
            return content
    content = build()
    with suppress(OSError, FirstsightError):  # without a usable cache, we only lose time
        with replacing(path) as draft, draft.open("wb") as file:
            file.writelines([_checksum(content), content])
        _drop_least_recent(path.parent)
    return content


def rename_patiently(draft: Path, path: Path) -> None:
    """Windows cannot replace an open file, and its virus scanner briefly opens every new one."""
    for seconds in _PAUSES:
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(seconds)
    raise OSError("it is open in another program, or protected")


def _checksum(content: bytes) -> bytes:
    return crc32(content, 1).to_bytes(4)  # not from 0, or a file of zeros would pass


def _draft_in(folder: Path) -> Path:
    return folder / f".firstsight.{_MACHINE}.{os.getpid()}.{secrets.token_hex(4)}.partial"


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def sweep_drafts(folder: Path) -> None:
    """Removes what killed processes left. A young draft may belong to one on another machine."""
    for draft in folder.glob(".firstsight.*.partial"):
        with suppress(OSError):
            is_old = time.time() - draft.stat().st_mtime > _ABANDONED_AFTER_SECONDS
            if is_old or _has_ended(*draft.name.split(".")[2:4]):
                draft.unlink()


def _has_ended(machine: str, process: str) -> bool:
    if machine != _MACHINE or os.name != "posix" or not process.isdecimal():
        return False
    try:
        os.kill(int(process), 0)  # which sends nothing
    except ProcessLookupError:
        return True
    return False


def _drop_least_recent(folder: Path) -> None:
    kept = 0
    for path in sorted(folder.glob("[!.]*"), key=lambda path: -path.stat().st_mtime):
        if kept and kept + path.stat().st_size > DERIVED_BYTES:
            path.unlink()
        else:
            kept += path.stat().st_size
