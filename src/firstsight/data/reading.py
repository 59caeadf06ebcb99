"""DATA, in whichever form it comes, as a `Dataset`."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from firstsight.data.cifar import read_cifar_folder
from firstsight.data.dataset import Dataset, Layout, Skipped, composed, join, some_of
from firstsight.data.folders import EXPECTED, read_folders
from firstsight.data.frames import is_frame
from firstsight.data.idx import read_idx_folder
from firstsight.data.in_memory import from_arrays
from firstsight.data.labels import ARRAY, FOLDER, TABLE, TEST, VAL
from firstsight.data.npz import read_npz
from firstsight.data.tables import read_labels, table_root
from firstsight.data.walk import list_images
from firstsight.errors import FirstsightError
from firstsight.findings import warn

Data = str | os.PathLike[str] | tuple[Any, Any] | Any  # or a DataFrame
PAIR_HINT = "Give arrays as one pair, in brackets of their own: firstsight.train((X, y))."
_WHY_UNLABELLED = {
    FOLDER: "not in a class folder",
    TABLE: "has an empty label",
    ARRAY: "has no label",
}
TABLE_FLAGS = ("images", "image_column", "label_column", "group_column")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_NOT_A_CLASS = re.compile(
    r"not[ _-]?sure|unsure|uncertain|unclear|skip(ped)?|unlabell?ed|unsorted|todo|tbd|\?+|#n/a",
    re.I,
)


@dataclass(frozen=True)
class Sources:
    data: Data | None
    val: Data | None = None
    test: Data | None = None
    groups: Any = None  # for DATA's rows, if it is a pair

    @property
    def named(self) -> dict[str, Data | None]:
        return {"data": self.data, VAL: self.val, TEST: self.test}

    @property
    def has_table(self) -> bool:
        return any(map(_is_table, self.named.values()))


def read_sources(sources: Sources, layout: Layout, needs_labels: bool = True) -> Dataset:
    """--val and --test replace DATA's own splits of those names."""
    if sources.groups is not None and not _is_pair(sources.data):
        raise FirstsightError(
            "groups= goes with a pair (X, y). For a table use group_column=, and for a folder "
            "group_pattern=."
        )
    parts = [read(sources.data, layout, needs_labels, sources.groups)]
    for flag in TABLE_FLAGS:
        if getattr(layout, flag) and not sources.has_table:
            raise FirstsightError(
                f"--{flag.replace('_', '-')} applies only when DATA is a CSV or TSV table."
            )
    for split, data in ((VAL, sources.val), (TEST, sources.test)):
        if data is not None:
            if (replaced := parts[0].labels.splits == split).any():
                warn("replaced-split", f"--{split} replaces the {split} split of DATA.")
                parts[0] = parts[0].take(~replaced)
            parts.append(_as_split(read(data, layout), split))
    dataset = join(parts)
    # Tables that share a folder of images each leave out the others' files.
    used = {item for item in dataset.items if isinstance(item, Path)} if len(parts) > 1 else set()
    tables = [table_root(data, layout) for data in sources.named.values() if _is_table(data)]
    skipped = [
        s
        for s in dict.fromkeys(dataset.skipped)
        if not any(root / s.path in used for root in tables)
    ]
    return replace(dataset, skipped=skipped)


def read(
    data: Data | None, layout: Layout, needs_labels: bool = True, groups: Any = None
) -> Dataset:
    if isinstance(data, str | os.PathLike):
        try:
            dataset = _read_path(Path(data).expanduser(), layout, needs_labels)
        except OSError as error:
            raise FirstsightError(
                f"Cannot read {error.filename or data}: {error.strerror}."
            ) from error
    elif is_frame(data):
        dataset = read_labels(data, layout)
    elif _is_pair(data):
        dataset = from_arrays(data[0], data[1], groups=groups)  # type: ignore[index]
    else:
        kind = type(data).__name__
        raise FirstsightError(
            f"DATA must be a path, a DataFrame or a pair, not {kind}. {PAIR_HINT}"
        )
    dataset = _labelled(dataset, data) if needs_labels else dataset
    dataset = _without_labels(dataset, layout.ignore_label)
    if not len(dataset):
        raise FirstsightError("No labelled image is left to use.")
    if layout.group_pattern:
        dataset = _grouped_by(dataset, layout.group_pattern)
    _check_label_names(dataset.labels.values[dataset.labels.is_given])
    return dataset


def _as_split(dataset: Dataset, split: str) -> Dataset:
    """Its own split of that name if it has one, and else all of it."""
    if split in dataset.labels.splits:
        dataset = dataset.take(dataset.labels.splits == split)
    names = [f"{split}/{name.removeprefix(f'{split}/')}" for name in dataset.names]
    return replace(dataset, names=np.array(names, object), labels=dataset.labels.all_in(split))


def _labelled(dataset: Dataset, data: Data) -> Dataset:
    is_given, origins = dataset.labels.is_given, dataset.labels.origins
    if not is_given.any() and FOLDER in origins:
        raise FirstsightError(f"The images in {data} are not in class folders. {EXPECTED}")
    lacking = [
        Skipped(dataset.names[i], _WHY_UNLABELLED[origins[i]]) for i in np.flatnonzero(~is_given)
    ]
    return replace(dataset.take(is_given), skipped=dataset.skipped + lacking)


def _is_pair(data: Any) -> bool:
    return isinstance(data, tuple | list) and len(data) == 2


def _is_table(data: Data | None) -> bool:
    if is_frame(data):
        return True
    return isinstance(data, str | os.PathLike) and Path(data).suffix.lower() in _TABLE_SUFFIXES


def causes(skipped: list[Skipped]) -> list[str]:
    """A line for each cause, the commonest first."""
    paths = defaultdict(list)
    for skip in skipped:
        paths[skip.reason].append(skip.path)
    ranked = sorted(paths.items(), key=lambda cause: -len(cause[1]))
    return [f"{len(names):,} × {reason}: {some_of(names, 3)}" for reason, names in ranked]


def _read_path(path: Path, layout: Layout, needs_labels: bool) -> Dataset:
    if not path.exists():
        raise FirstsightError(f"{path} does not exist.")
    if not path.is_dir():
        if _is_table(path):
            return read_labels(path, layout)
        if path.suffix.lower() == ".npz":
            return read_npz(path, needs_labels)
        raise FirstsightError(
            f"{path} is not a folder, a table saved as CSV UTF-8 or TSV, or an .npz file. "
            f"{EXPECTED}"
        )
    if packed := _read_packed(path):
        return packed
    listing = list_images(path, layout.exclude)
    if not listing.images and 1 <= len(listing.folders) <= 2:  # as an archive unpacks
        for folder in listing.folders:
            if packed := _read_packed(path / folder):
                return packed
    for pattern in sorted(listing.unused_patterns):
        warn("unused-flag", f"--exclude '{pattern}' matches nothing.")
    return read_folders(path, listing, layout)


def _read_packed(folder: Path) -> Dataset | None:
    return read_cifar_folder(folder) or read_idx_folder(folder)


def _without_labels(dataset: Dataset, ignored: tuple[str, ...]) -> Dataset:
    if not ignored:
        return dataset
    labels = np.array([str(label).casefold() for label in dataset.labels.values])
    folded = {composed(name).casefold(): name for name in ignored}
    for key, name in folded.items():
        if key not in labels:
            warn("unused-flag", f"--ignore-label '{name}' matches no label.")
    return dataset.take(~np.isin(labels, list(folded)))


def _grouped_by(dataset: Dataset, pattern: str) -> Dataset:
    try:
        expression = re.compile(composed(pattern))
    except re.error as error:
        raise FirstsightError(f"--group-pattern is not a regular expression: {error}.") from error
    matches = [expression.search(composed(name)) for name in dataset.names]
    if not any(matches):
        raise FirstsightError(f"--group-pattern matches no name, such as {dataset.names[0]}.")
    groups = np.array(
        [match and "\0".join(match.groups("") or [match[0]]) for match in matches], dtype=object
    )
    if unmatched := [name for name, match in zip(dataset.names, matches, strict=True) if not match]:
        message = f"--group-pattern does not match, so these stand alone: {some_of(unmatched, 3)}."
        warn("ungrouped", message, images=unmatched)
    return replace(dataset, labels=replace(dataset.labels, groups=groups))


def _check_label_names(labels: np.ndarray) -> None:
    spellings = defaultdict(list)
    for label, count in Counter(map(str, labels)).items():
        if _NOT_A_CLASS.fullmatch(label):
            message = f"The label '{label}' ({count:,} images) may not be a class."
            warn("not-a-class", message, f"To leave it out, use --ignore-label '{label}'.")
        spellings[" ".join(normalize("NFKC", label).casefold().split()).rstrip(".")].append(label)
    for twins in (" and ".join(map(repr, same)) for same in spellings.values() if len(same) > 1):
        message = f"The labels {twins} differ only in case, spacing or a full stop."
        warn("like-labels", f"{message} They are separate classes.")
