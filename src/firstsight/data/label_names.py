"""Labels that file names hold, those that stand for none, and their several spellings."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from posixpath import basename
from typing import Any
from unicodedata import normalize

from firstsight.data.dataset import Dataset
from firstsight.data.labels import FILE_NAME, Labels, TagSet, names_in
from firstsight.errors import FirstsightError
from firstsight.findings import NOTE, warn
from firstsight.utils.text import command_line, composed, counted, some_of

_PLACEHOLDER = re.compile(
    r"nan|NaN|NAN|<NA>|(?i:null|#?n/a|#(ref|value)!|#name\?|undefined|no[ _-]?label|\?+"
    r"|not[ _-]?sure|unsure|skip(ped)?|unlabell?ed|unsorted|todo|tbd)"
)
_MAYBE_NO_LABEL = re.compile("na|none|nil|missing|uncertain|unclear|-+", re.IGNORECASE)
_SHORT, _USUAL_SHARE = 2, 0.2  # A and a, or AA and Aa, are two classes if both are common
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
    return replace(dataset, labels=Labels.of(values, FILE_NAME, old.splits, old.groups, old.ids))


def suggest_pattern(names: Sequence[str]) -> str:
    """Advice, if some usual pattern sorts nearly all the names into a few classes."""
    for pattern in _USUAL_PATTERNS:
        sizes = Counter(filter(None, _matched(names, pattern)))
        covers = sizes.total() >= 0.9 * len(names) and 2 <= len(sizes) <= len(names) / 3
        if covers and not any(map(_CAMERA_PREFIX.fullmatch, sizes)):
            labels = some_of(sorted(sizes), 3)
            return f"If the file names hold the labels ({labels}), use --label-pattern '{pattern}'."
    return ""


def renamed(dataset: Dataset, new_names: Mapping[str, str | None]) -> Dataset:
    """A label whose new name is None is taken off."""

    def of(value: Any) -> Any:
        if not isinstance(value, TagSet):
            return value if value is None else new_names.get(str(value), value)
        present, unknown = (
            [new_names.get(name, name) or "" for name in names]
            for names in (value.present, value.unknown)
        )
        return TagSet.of(present, unknown) if any(present) or not value else None

    return dataset.relabelled(list(map(of, dataset.labels.values))) if new_names else dataset


def name_counts(labels: Labels) -> Counter[str]:
    return Counter(str(name) for value in labels.values for name in names_in(value))


def is_placeholder(name: str) -> bool:
    return name == "NA" or bool(_PLACEHOLDER.fullmatch(name))


def without_placeholders(dataset: Dataset, known: Collection[str]) -> Dataset:
    """What people and programs write for "no label" is no class, unless it is a `known` one."""
    counts = {name: n for name, n in name_counts(dataset.labels).items() if name not in known}
    found = [name for name in counts if _PLACEHOLDER.fullmatch(name)]
    # NA is R's blank, unless it stands among other codes, as North America does beside EU.
    others = {*counts, *known} - {"NA", *found}
    if "NA" in counts and others and not any(map(str.isupper, others)):
        found.append("NA")
    if found:
        images = counted(sum(map(counts.__getitem__, found)), "image")
        message = f"Read as no label, and left out: {some_of(map(repr, found))} ({images})."
        warn("no-label", message, "To make it a class, use --keep placeholders.", NOTE)
    for name in (name for name in counts if _MAYBE_NO_LABEL.fullmatch(name) and name not in found):
        message = f"The label '{name}' ({counted(counts[name], 'image')}) is taken as a class."
        advice = f"If it means no label, use --ignore-label={command_line(name)}."
        warn("not-a-class", message, advice)
    return renamed(dataset, dict.fromkeys(found))


def with_one_spelling(dataset: Dataset, known: Collection[str]) -> Dataset:
    """Each label gets the spelling of a `known` class, or else its commonest."""
    counts, spellings = name_counts(dataset.labels), defaultdict(list)
    for name in sorted({*counts, *known}, key=lambda n: (n not in known, -counts[n], n)):
        spellings[folded(name)].append(name)

    def is_own_class(name: str, usual: str) -> bool:
        is_short = len(name) <= _SHORT and name.isalpha()
        is_common = counts[name] >= _USUAL_SHARE * counts[usual] > 0
        return name in known or (is_short and is_common)

    new_names = {
        name: usual
        for usual, *others in spellings.values()
        for name in others
        if not is_own_class(name, usual)
    }
    if new_names:
        pairs = some_of(f"{name!r} as {usual!r}" for name, usual in new_names.items())
        advice = "To keep them apart, use --keep spellings."
        warn("spellings", f"One label is spelled in several ways. Read {pairs}.", advice, NOTE)
    return renamed(dataset, new_names)


def folded(label: str) -> str:
    """The same for spellings that a person would take for one label."""
    text = " ".join(normalize("NFKC", label).casefold().split()).rstrip(".")
    return re.sub(r"(?<=\d)\.0+$", "", text)


def _matched(names: Iterable[str], pattern: str) -> list[str | None]:
    expression = compiled(pattern, "--label-pattern")
    has_slash = "/" in pattern.replace("[^/", "")
    matches = (expression.search(composed(name if has_slash else basename(name))) for name in names)
    return [
        (match and next(filter(None, match.groups()), match[0]).strip()) or None
        for match in matches
    ]


def are_words(classes: list[Any]) -> bool:
    """Whether most of the names are more than numbers or codes."""
    return 2 * sum(bool(re.search(r"[^\W\d_]{2}", str(name))) for name in classes) > len(classes)
