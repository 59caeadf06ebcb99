"""Our exceptions. Each message names the cause and, where there is one, the remedy."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class FirstsightError(ValueError):
    """Bad input, or something missing. The command prints the message and exits with 2."""


class UnreadableImage(FirstsightError):
    """One image cannot be used. The message is the cause alone, so that causes can be counted."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise FirstsightError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


@contextmanager
def damage_in(path: object, expected: str) -> Iterator[None]:
    """Parsers raise many kinds of exception on damaged bytes. This makes each of them ours."""
    try:
        yield
    except FirstsightError:
        raise
    except MemoryError as error:
        raise FirstsightError(f"{path} does not fit in the memory that is free.") from error
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise FirstsightError(f"Cannot read {path}: {error.strerror}.") from error
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise FirstsightError(f"{path} is damaged, or is not {expected}: {detail}.") from error


def import_extra(
    module: str, extra: str, needed_for: str, raised: type[Exception] = FirstsightError
) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise raised(
            f"{needed_for} needs the '{extra}' extra ({error}). "
            f'In the firstsight checkout, run: pip install ".[{extra}]"'
        ) from error
