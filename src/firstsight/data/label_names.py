"""Labels that file names hold, and labels that may not be classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from posixpath import basename
from unicodedata import normalize

from firstsight.data.dataset import Dataset
from firstsight.data.labels import FILE_NAME, TABLE, Labels
from firstsight.errors import FirstsightError
from firstsight.findings import warn
from firstsight.utils.text import composed, some_of

_NOT_A_CLASS = re.compile(
    r"not[ _-]?sure|unsure|uncertain|unclear|skip(ped)?|unlabell?ed|unsorted|todo|tbd|\?+|#n/a",
    re.IGNORECASE,
)
_MISSING = re.compile(
    r"<?n/?a>?|nan|null|none|nil|no[ _-]?label|missing|undefined|-+", re.IGNORECASE
)
# The words before a number, the words after one, the first field, and the last.
_USUAL_PATTERNS = (r"^(\D+?)[._ -]*\(?\d", r"\d[._ -]+(\D+)\.\w+$", r"^([^_]+)_", r"_([^_]+)\.\w+$")
_CAMERA_PREFIX = re.compile("_?(img|image|dsc[fn]?|pxl|mvimg|photo|screenshot.*|p)", re.IGNORECASE)


def compiled(pattern: str, flag: str) -> re.Pattern[str]:
    try:
        return re.compile(composed(pattern))
    except re.error as error:
        raise FirstsightError(f"{flag} is not a regular expression: {error}.") from error


def labelled_by_name(dataset: Dataset, pattern: str) -> Dataset:
    """The pattern is tried on the file's name, or on the whole path if it holds a slash."""
    values = _matched(dataset.names, pattern)
    if not any(values):
        raise FirstsightError(f"--label-pattern matches no name, such as {dataset.names[0]}.")
    old = dataset.labels
    return replace(dataset, labels=Labels.of(values, FILE_NAME, old.splits, old.groups))


def suggest_pattern(names: Sequence[str]) -> str:
    """Advice, if some usual pattern sorts nearly all the names into a few classes."""
    for pattern in _USUAL_PATTERNS:
        sizes = Counter(filter(None, _matched(names, pattern)))
        covers = sizes.total() >= 0.9 * len(names) and 2 <= len(sizes) <= len(names) / 3
        if covers and not any(map(_CAMERA_PREFIX.fullmatch, sizes)):
            labels = some_of(sorted(sizes), 3)
            return f"If the file names hold the labels ({labels}), use --label-pattern '{pattern}'."
    return ""


def check_label_names(labels: Labels) -> None:
    counts, spellings = Counter(map(str, labels.values[labels.is_given])), defaultdict(list)
    for label, count in counts.items():
        if _NOT_A_CLASS.fullmatch(label) or _MISSING.fullmatch(label):
            doubt = 'usually means "missing"' if _MISSING.fullmatch(label) else "may not be a class"
            advice = (
                f"To leave it out, use --ignore-label{'=' if label[0] == '-' else ' '}'{label}'."
            )
            warn("not-a-class", f"The label '{label}' ({count:,} images) {doubt}.", advice)
        spellings[folded(label)].append(label)
    for twins in (" and ".join(map(repr, same)) for same in spellings.values() if len(same) > 1):
        message = f"The labels {twins} differ only in case, spacing or a full stop or decimal."
        warn("like-labels", f"{message} They are separate classes.", "To join them, use --merge.")
    if TABLE in labels.origins and (
        several := [label for label in counts if _has_several(label, counts)]
    ):
        message = (
            f"Some cells seem to hold several labels: {some_of(map(repr, several), 3)}. firstsight "
            "learns one label for each image, so each of these is a class of its own."
        )
        warn("several-labels", message, "To leave one out, use --ignore-label.")


def folded(label: str) -> str:
    """The same for spellings that a person would take for one label."""
    text = " ".join(normalize("NFKC", label).casefold().split()).rstrip(".")
    return re.sub(r"(?<=\d)\.0+$", "", text)


def _has_several(label: str, labels: Counter[str]) -> bool:
    if re.search(r"\w\s*[|;]\s*\w|\[.*,.*\]", label):
        return True
    splits = (re.split(between, label) for between in (r"\s*[,+&/]\s*", r"\s+"))
    return any(len(parts) > 1 and all(part in labels for part in parts) for parts in splits)


def _matched(names: Iterable[str], pattern: str) -> list[str | None]:
    expression = compiled(pattern, "--label-pattern")
    has_slash = "/" in pattern.replace("[^/", "")
    matches = (expression.search(composed(name if has_slash else basename(name))) for name in names)
    return [
        (match and next(filter(None, match.groups()), match[0]).strip()) or None
        for match in matches
    ]
