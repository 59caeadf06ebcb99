"""DATA, in whichever form it comes, as a `Dataset`."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.adding import with_added, with_later
from firstsight.data.arrays.in_memory import from_arrays, in_rgb
from firstsight.data.arrays.npz import read_npz
from firstsight.data.dataset import Dataset, Layout, Skipped, join
from firstsight.data.files.walk import ARCHIVE_SUFFIXES, IMAGE_SUFFIXES
from firstsight.data.folders.classes import EXPECTED
from firstsight.data.folders.reading import UNPACK, read_folder
from firstsight.data.id_columns import grouped_by_ids
from firstsight.data.label_names import (
    compiled,
    labelled_by_name,
    name_counts,
    renamed,
    with_one_spelling,
    without_placeholders,
)
from firstsight.data.labels import (
    ARRAY,
    CLASSES,
    FILE_NAME,
    FOLDER,
    GRADES,
    MODEL,
    NO_ANSWER,
    PERSON,
    TABLE,
    TAGS,
    TEST,
    UNLISTED,
    VAL,
    TagSet,
)
from firstsight.data.numbers import are_grades, as_numbers
from firstsight.data.patients import grouped_by_patient
from firstsight.data.tables.frames import is_frame
from firstsight.data.tables.reading import NO_ROW, read_labels, table_root
from firstsight.data.tags import with_target
from firstsight.errors import FirstsightError
from firstsight.findings import warn
from firstsight.utils.text import composed, some_of

Data = str | os.PathLike[str] | tuple[Any, Any] | Any  # or a DataFrame
PAIR_HINT = "Give arrays as one pair, in brackets of their own: firstsight.train((X, y))."
_WHY_UNLABELLED = {
    FOLDER: "not in a class folder",
    TABLE: "has no label in the table",
    UNLISTED: NO_ROW,
    NO_ANSWER: "was skipped, declined or tied, and so has no label",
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
    more: tuple[Data, ...] = ()  # further DATA
    channel_order: str = "rgb"  # of arrays
    kept: Dataset | None = None  # images and labels that an earlier run learned from
    added_before: tuple[str, ...] = ()  # its further DATA, which may have changed since

    @property
    def named(self) -> dict[str, Data | None]:
        return {"data": self.data, VAL: self.val, TEST: self.test}

    @property
    def tables(self) -> list[Data]:
        return list(filter(_is_table, [*self.named.values(), *self.added_before, *self.more]))


def read_sources(
    sources: Sources,
    layout: Layout,
    fewest_classes: int = 2,
    known: Collection[Any] = (),
    id_headings: Collection[str] | None = None,
) -> Dataset:
    """`known` are a model's classes, and `id_headings` the columns that grouped its images.

    With `fewest_classes` of 0, images with no label are kept.
    """
    if sources.groups is not None and not _is_pair(sources.data):
        raise FirstsightError(
            "groups= goes with a pair (X, y). For a table use group_column=, and for a folder "
            "group_pattern=."
        )
    known = set(map(str, known))
    dataset = _joined(sources, layout, fewest_classes, known)
    settled = {*known, *dataset.labels.settled_names}
    measured = as_numbers(dataset, layout, settled)
    dataset = measured or _with_names(dataset, layout, known, settled)
    dataset = replace(dataset, items=in_rgb(dataset.items, sources.channel_order))
    for flag in TABLE_FLAGS:
        is_read = TABLE in dataset.labels.origins or (
            flag == "group_column"
            and (layout.group_column == "none" or dataset.labels.groups.any())
        )
        if getattr(layout, flag) not in (None, "none") and not (
            sources.tables or (flag != "images" and is_read)
        ):
            raise FirstsightError(
                f"--{flag.replace('_', '-')} applies only when DATA is a label table."
            )
    dataset = labelled_only(dataset) if fewest_classes else dataset
    if not len(dataset):
        raise FirstsightError("No labelled image is left to use.")
    if layout.group_column not in (None, "none"):
        dataset = replace(dataset, grouped_by=(str(layout.group_column),))
    else:
        dataset = grouped_by_ids(dataset, id_headings)
    return dataset if layout.group_column == "none" else grouped_by_patient(dataset, id_headings)


def _with_names(dataset: Dataset, layout: Layout, known: set[str], settled: set[str]) -> Dataset:
    """Its labels as classes, grades or tags."""
    has_order = are_grades(dataset.labels, layout)
    dataset = replace(dataset, labels=replace(dataset.labels, read_as=CLASSES))
    if any(isinstance(value, float) for value in dataset.labels.values):
        dataset = dataset.relabelled([v if v is None else str(v) for v in dataset.labels.values])
    dataset = with_target(dataset, CLASSES if has_order else layout.target, settled)
    dataset = _without_labels(dataset, layout.ignore_label)
    dataset = merged(dataset, layout.merge, may_lack_classes=bool(known))
    if not layout.keeps("placeholders"):
        dataset = without_placeholders(dataset, settled)
    if not layout.keeps("spellings"):
        dataset = with_one_spelling(dataset, known)
    return (
        replace(dataset, labels=replace(dataset.labels, read_as=GRADES)) if has_order else dataset
    )


def _joined(sources: Sources, layout: Layout, fewest_classes: int, known: set[str]) -> Dataset:
    """--val and --test replace DATA's own splits. Of two labels for one file, the later stands."""

    def read(data: Data, known: Collection[Any]) -> Dataset:
        own = layout if _is_table(data) else replace(layout, **dict.fromkeys(TABLE_FLAGS))  # type: ignore[arg-type]
        return _read(data, own, min(1, fewest_classes), known)

    fewest_classes = min(fewest_classes, 1 if sources.more or sources.kept else 2)
    parts = [_read(sources.data, layout, fewest_classes, known, sources.groups)]
    known = set(parts[0].labels.values)
    if sources.kept:
        parts = with_later(parts, sources.kept)
    for path in sources.added_before:
        with suppress(FirstsightError):  # what the earlier run took from it is kept
            parts = with_added(parts, read(path, known))
    for data in sources.more:
        parts = with_added(parts, read(data, known))
    for split, data in ((VAL, sources.val), (TEST, sources.test)):
        if data is not None:
            if any(split in part.labels.splits for part in parts):
                warn("replaced-split", f"--{split} replaces the {split} split of DATA.")
                parts = [part.take(part.labels.splits != split) for part in parts]
            parts.append(_as_split(read(data, known), split))
    dataset = join(parts)
    # Tables that share a folder of images each leave out the others' files.
    used = {item for item in dataset.items if isinstance(item, Path)} if len(parts) > 1 else set()
    roots = [table_root(data, layout) for data in sources.tables]
    skipped = dict.fromkeys(dataset.skipped)
    return replace(
        dataset, skipped=[s for s in skipped if not any(r / s.path in used for r in roots)]
    )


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
    if layout.label_pattern:
        dataset = labelled_by_name(dataset, layout.label_pattern)
    if layout.keeps("answers"):
        dataset = as_checked(dataset)
    return _grouped_by(dataset, layout.group_pattern) if layout.group_pattern else dataset


def as_checked(dataset: Dataset) -> Dataset:
    """A person has checked each of the model's answers."""
    given_by = np.where(dataset.labels.given_by == MODEL, PERSON, dataset.labels.given_by)
    return replace(dataset, labels=replace(dataset.labels, given_by=given_by))


def _as_split(dataset: Dataset, split: str) -> Dataset:
    """Its own split of that name if it has one, and else all of it."""
    if split in dataset.labels.splits:
        dataset = dataset.take(dataset.labels.splits == split)
    names = [f"{split}/{name.removeprefix(f'{split}/')}" for name in dataset.names]
    return replace(dataset, names=np.array(names, object), labels=dataset.labels.all_in(split))


def labelled_only(dataset: Dataset) -> Dataset:
    is_known = dataset.labels.is_known
    origins = dataset.labels.origins
    splits = dataset.labels.splits
    for split in sorted(set(splits) - set(splits[is_known]) - {""}):
        names = dataset.names[splits == split]
        warn("left-out", f"The {split} split has no labels, and is left out: {some_of(names, 2)}.")
    named = {skip.path for skip in dataset.skipped}
    lacking = [
        Skipped(dataset.names[i], _WHY_UNLABELLED[origins[i]])
        for i in np.flatnonzero(~is_known)
        if dataset.names[i] not in named
    ]
    return replace(dataset.take(is_known), skipped=dataset.skipped + lacking)


def is_source(data: Any) -> bool:
    is_arrays = isinstance(data, tuple) and len(data) == 2
    return is_arrays or isinstance(data, str | os.PathLike) or (is_frame(data))


def _is_pair(data: Any) -> bool:
    return isinstance(data, tuple | list) and len(data) == 2


def _is_table(data: Data | None) -> bool:
    if is_frame(data):
        return True
    if not isinstance(data, str | os.PathLike) or (path := Path(data).expanduser()).is_dir():
        return False
    return path.suffix.lower() not in {".npz", ".npy", *ARCHIVE_SUFFIXES, *IMAGE_SUFFIXES} and (
        "ubyte" not in path.name
    )


def _read_path(path: Path, layout: Layout, fewest_classes: int, known: Collection[str]) -> Dataset:
    if not path.exists():
        raise FirstsightError(f"{path} does not exist.")
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():  # YOLO's, among its folders
        path = path.parent
    if path.is_dir():
        return read_folder(path, layout, known, fewest_classes)
    if _is_table(path):
        return read_labels(path, layout)
    if path.suffix.lower() == ".npz":
        return read_npz(path, fewest_classes > 0)
    if path.suffix.lower() in ARCHIVE_SUFFIXES and "ubyte" not in path.name:
        raise FirstsightError(f"{path} {UNPACK}")
    raise FirstsightError(f"{path} is not a folder, a table of labels, or an .npz file. {EXPECTED}")


def merged(dataset: Dataset, merges: Sequence[str], may_lack_classes: bool = False) -> Dataset:
    if not merges:
        return dataset
    labels = set(name_counts(dataset.labels))
    new_name: dict[str, str] = {}
    for merge in merges:
        old, _, new = composed(merge).rpartition("=")
        names = [old] if old in labels else [name.strip() for name in old.split(",")]
        if (strays := some_of(n for n in names if n not in labels)) and not may_lack_classes:
            classes = some_of(sorted(labels), 20)
            raise FirstsightError(f"--merge names {strays}, but the classes are {classes}.")
        new_name |= dict.fromkeys(names, new.strip())
    return renamed(dataset, {name: name for name in labels} | new_name)


def _without_labels(dataset: Dataset, ignored: tuple[str, ...]) -> Dataset:
    """The images of an ignored class are left out. An ignored tag is only taken off."""
    present, gone = name_counts(dataset.labels) if ignored else {}, set()
    for name in ignored:
        matches = {label for label in present if label.casefold() == composed(name).casefold()}
        if not matches:
            warn("unused-flag", f"--ignore-label '{name}' matches no label.")
        gone |= matches
    values = dataset.labels.values
    if gone and dataset.labels.read_as == TAGS:
        return dataset.relabelled([v and TagSet.of(v.present - gone, v.unknown) for v in values])
    return dataset.take(np.array([v is None or str(v) not in gone for v in values], bool))


def _grouped_by(dataset: Dataset, pattern: str) -> Dataset:
    groups = groups_in_names(list(dataset.names), pattern, list(dataset.labels.is_known), "\0")
    return replace(dataset, labels=replace(dataset.labels, groups=np.array(groups, object)))


def groups_in_names(
    names: list[str], pattern: str, must_match: list[bool], separator: str = " "
) -> list[str | None]:
    """What --group-pattern finds in each name: its brackets' parts, joined by the separator."""
    expression = compiled(pattern, "--group-pattern")
    matches = [expression.search(composed(name)) for name in names]
    if not any(matches):
        raise FirstsightError(f"--group-pattern matches no name, such as {names[0]}.")
    missed = [
        n for n, match, must in zip(names, matches, must_match, strict=True) if must and not match
    ]
    if missed:
        raise FirstsightError(
            f"--group-pattern does not match {some_of(missed, 3)}. Widen it, "
            "leave those out with --exclude, or to let them stand alone, end it with |$"
        )
    parts = [match.groups("") or [match[0]] if match else () for match in matches]
    return [separator.join(own) if any(own) else None for own in parts]
