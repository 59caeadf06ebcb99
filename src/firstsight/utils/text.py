"""Names and numbers in messages, and text as it is compared."""

import os
import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable
from math import floor, log10
from typing import Any


def composed(text: str) -> str:
    """macOS writes accents apart from their letters, and most keyboards together."""
    return unicodedata.normalize("NFC", text)


def some_of(names: Collection[Any] | Iterable[Any], most: int = 5) -> str:
    """For messages: "a, b, c and 7 more"."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def quoted(names: Iterable[Any]) -> str:
    return some_of(f"“{name}”" for name in names)


def command_line(*words: str) -> str:
    """As the user would type it on this system."""
    return " ".join(map(quoted_for_windows, words)) if os.name == "nt" else shlex.join(words)


def quoted_for_windows(word: str) -> str:
    """Command Prompt has no single quotes. Double ones work there and in PowerShell."""
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    # A backslash is an escape only where it comes before a quote, such as the closing one.
    escaped = re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""')
    return f'"{escaped}"'


def duration(seconds: float) -> str:
    if seconds > 100:
        return f"{seconds / 60:.0f} minutes"
    return f"{max(10, round(seconds, -1)):.0f} seconds"


def with_unit(value: float, unit: str = "", like: float | None = None) -> str:
    """With as many decimals as show three digits of it, or of `like`."""
    size = abs(value if like is None else like)
    decimals = max(0, 2 - floor(log10(size))) if size else 0
    number = f"{value:,.{decimals}f}" if decimals <= 8 else f"{value:.3g}"
    if unit in ("$", "£", "¥", "₹"):
        return f"{unit}{number}"
    return f"{number}{unit}" if unit in ("", "%", "°") else f"{number} {unit}"
