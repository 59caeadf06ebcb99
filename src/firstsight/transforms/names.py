"""The values of --scale and --reduce."""

import re

from firstsight.errors import FirstsightError

SCALES = ("none", "center", "standard", "whiten")


def parse_reduce(reduce: str) -> tuple[str, int]:
    """The method, and the number of features that it keeps."""
    match = re.fullmatch(r"(pca|nca|random):([1-9][0-9]*)|none", reduce)
    if not match:
        raise FirstsightError(
            f"--reduce must be like pca:128, nca:32 or random:256, not {reduce!r}."
        )
    return match[1] or "none", int(match[2] or 0)
