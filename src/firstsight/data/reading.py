"""DATA, in whichever form it comes, as a `Dataset`."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.arrays.in_memory import from_arrays
from firstsight.data.arrays.npz import read_npz
from firstsight.data.dataset import Dataset, Layout, Skipped, join
from firstsight.data.files.walk import ARCHIVE_SUFFIXES, TABLE_SUFFIXES
from firstsight.data.folders.classes import EXPECTED
from firstsight.data.folders.reading import UNPACK, read_folder
from firstsight.data.label_names import check_label_names, compiled, labelled_by_name
from firstsight.data.labels import ARRAY, FILE_NAME, FOLDER, TABLE, TEST, UNLISTED, VAL
from firstsight.data.tables.frames import is_frame
from firstsight.data.tables.reading import NO_ROW, read_labels, table_root
from firstsight.errors import FirstsightError
from firstsight.findings import warn
from firstsight.utils.text import composed, some_of

Data = str | os.PathLike[str] | tuple[Any, Any] | Any  # or a DataFrame
PAIR_HINT = "Give arrays as one pair, in brackets of their own: firstsight.train((X, y))."
_WHY_UNLABELLED = {
    FOLDER: "not in a class folder",
    TABLE: "has an empty label",
    UNLISTED: NO_ROW,
    FILE_NAME: "does not match --label-pattern",
    ARRAY: "has no label",
}
TABLE_FLAGS = ("images", "image_column", "label_column", "group_column", "split_column")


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


def read_sources(
    sources: Sources, layout: Layout, fewest_classes: int = 2, known: Collection[Any] = ()
) -> Dataset:
    """--val and --test replace DATA's own splits. `known` are a model's classes, if any."""
    if sources.groups is not None and not _is_pair(sources.data):
        raise FirstsightError(
            "groups= goes with a pair (X, y). For a table use group_column=, and for a folder "
            "group_pattern=."
        )
    is_for_a_model = bool(known)
    parts = [_read(sources.data, layout, fewest_classes, known, sources.groups)]
    known = set(parts[0].labels.values)
    for split, data in ((VAL, sources.val), (TEST, sources.test)):
        if data is not None:
            if (replaced := parts[0].labels.splits == split).any():
                warn("replaced-split", f"--{split} replaces the {split} split of DATA.")
                parts[0] = parts[0].take(~replaced)
            own = layout if _is_table(data) else replace(layout, **dict.fromkeys(TABLE_FLAGS))  # type: ignore[arg-type]
            parts.append(_as_split(_read(data, own, 1, known), split))
    dataset = merged(join(parts), layout.merge, may_lack_classes=is_for_a_model)
    for flag in TABLE_FLAGS:
        is_used = sources.has_table or (flag != "images" and TABLE in dataset.labels.origins)
        if getattr(layout, flag) and not is_used:
            raise FirstsightError(
                f"--{flag.replace('_', '-')} applies only when DATA is a label table."
            )
    check_label_names(dataset.labels)
    # Tables that share a folder of images each leave out the others' files.
    used = {item for item in dataset.items if isinstance(item, Path)} if len(parts) > 1 else set()
    tables = [table_root(data, layout) for data in sources.named.values() if _is_table(data)]
    skipped = [
        s
        for s in dict.fromkeys(dataset.skipped)
        if not any(root / s.path in used for root in tables)
    ]
    return replace(dataset, skipped=skipped)


def _read(
    data: Data | None,
    layout: Layout,
    fewest_classes: int,
    known: Collection[Any],
    groups: Any = None,
) -> Dataset:
    if isinstance(data, str | os.PathLike):
        try:
            dataset = _read_path(
                Path(data).expanduser(), layout, fewest_classes, set(map(str, known))
            )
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
    dataset = labelled_by_name(dataset, layout.label_pattern) if layout.label_pattern else dataset
    dataset = _labelled(dataset) if fewest_classes else dataset
    dataset = _without_labels(dataset, layout.ignore_label)
    if not len(dataset):
        raise FirstsightError("No labelled image is left to use.")
    return _grouped_by(dataset, layout.group_pattern) if layout.group_pattern else dataset


def _as_split(dataset: Dataset, split: str) -> Dataset:
    """Its own split of that name if it has one, and else all of it."""
    if split in dataset.labels.splits:
        dataset = dataset.take(dataset.labels.splits == split)
    names = [f"{split}/{name.removeprefix(f'{split}/')}" for name in dataset.names]
    return replace(dataset, names=np.array(names, object), labels=dataset.labels.all_in(split))


def _labelled(dataset: Dataset) -> Dataset:
    is_given, origins, splits = (
        dataset.labels.is_given,
        dataset.labels.origins,
        dataset.labels.splits,
    )
    for split in sorted(set(splits) - set(splits[is_given]) - {""}):
        names = dataset.names[splits == split]
        warn("left-out", f"The {split} split has no labels, and is left out: {some_of(names, 2)}.")
    named = {skip.path for skip in dataset.skipped}
    lacking = [
        Skipped(dataset.names[i], _WHY_UNLABELLED[origins[i]])
        for i in np.flatnonzero(~is_given)
        if dataset.names[i] not in named
    ]
    return replace(dataset.take(is_given), skipped=dataset.skipped + lacking)


def _is_pair(data: Any) -> bool:
    return isinstance(data, tuple | list) and len(data) == 2


def _is_table(data: Data | None) -> bool:
    if is_frame(data):
        return True
    return isinstance(data, str | os.PathLike) and Path(data).suffix.lower() in TABLE_SUFFIXES


def _read_path(path: Path, layout: Layout, fewest_classes: int, known: Collection[str]) -> Dataset:
    if not path.exists():
        raise FirstsightError(f"{path} does not exist.")
    if path.is_dir():
        return read_folder(path, layout, known, fewest_classes)
    if _is_table(path):
        return read_labels(path, layout)
    if path.suffix.lower() == ".npz":
        return read_npz(path, fewest_classes > 0)
    if path.suffix.lower() in ARCHIVE_SUFFIXES and "ubyte" not in path.name:
        raise FirstsightError(f"{path} {UNPACK}")
    raise FirstsightError(
        f"{path} is not a folder, a table saved as CSV UTF-8 or TSV, or an .npz file. {EXPECTED}"
    )


def merged(dataset: Dataset, merges: Sequence[str], may_lack_classes: bool = False) -> Dataset:
    if not merges:
        return dataset
    labels = {str(label) for label in dataset.labels.values if label is not None}
    new_name: dict[str, str] = {}
    for merge in merges:
        old, _, new = composed(merge).rpartition("=")
        names = [old] if old in labels else [name.strip() for name in old.split(",")]
        if (strays := some_of(n for n in names if n not in labels)) and not may_lack_classes:
            classes = some_of(sorted(labels), 20)
            raise FirstsightError(f"--merge names {strays}, but the classes are {classes}.")
        new_name |= dict.fromkeys(names, new.strip())
    values = [v if v is None else new_name.get(str(v), str(v)) for v in dataset.labels.values]
    return replace(dataset, labels=replace(dataset.labels, values=np.array(values, object)))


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
    expression = compiled(pattern, "--group-pattern")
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
