"""What the readers give, and the options that they take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from firstsight.data.labels import Labels
from firstsight.data.samples import Sample
from firstsight.errors import FirstsightError
from firstsight.utils.scratch import stacked, taken
from firstsight.utils.text import some_of

# A list of images; an array of images, (N, H, W, 1 or 3) in uint8; or vectors, (N, D).
Items = list[Sample] | np.ndarray

# What is left out or put right unless --keep names it.
KEEPS = ("leaks", "conflicts", "masks", "placeholders", "spellings", "answers", "all")


@dataclass(frozen=True)
class Layout:
    """The flags that say how to read DATA."""

    exclude: tuple[str, ...] = ()
    classes: str = "top"
    ignore_label: tuple[str, ...] = ()
    group_pattern: str | None = None
    images: str | None = None
    image_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    split_column: str | None = None
    label_pattern: str | None = None
    merge: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # of KEEPS
    target: str | None = None
    strict: bool = False
    related: str = "all"

    def keeps(self, what: str) -> bool:
        return what in self.keep or "all" in self.keep

    @property
    def names_columns(self) -> bool:
        return any([self.image_column, self.label_column, self.split_column])


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True)
class Dataset:
    """What a reader found. No image has been opened yet."""

    items: Items
    names: np.ndarray  # relative paths, or places in an array such as "train/17"
    labels: Labels
    skipped: list[Skipped] = field(default_factory=list)
    made_by: dict[str, Any] | None = None  # the extractor, for vectors that `embed` wrote
    grouped_by: tuple[str, ...] = ()  # the headings of the columns that gave the groups

    def __len__(self) -> int:
        return len(self.names)

    def relabelled(self, values: Sequence[Any]) -> "Dataset":
        return replace(self, labels=replace(self.labels, values=np.array(values, object)))

    def take(self, keep: np.ndarray) -> "Dataset":
        """The items where the mask `keep` is true."""
        if keep.all():
            return self
        items = items_at(self.items, np.flatnonzero(keep))
        return replace(self, items=items, names=self.names[keep], labels=self.labels.take(keep))


def causes(skipped: list[Skipped]) -> list[str]:
    """A line for each cause, the commonest first."""
    paths = defaultdict(list)
    for skip in skipped:
        paths[skip.reason].append(skip.path)
    ranked = sorted(paths.items(), key=lambda cause: -len(cause[1]))
    return [f"{some_of(names, 3)}: {reason}" for reason, names in ranked]


def items_at(items: Items, rows: np.ndarray) -> Items:
    return taken(items, rows) if isinstance(items, np.ndarray) else [items[row] for row in rows]


def are_vectors(items: Items) -> bool:
    return isinstance(items, np.ndarray) and items.ndim == 2


def join(parts: Sequence[Dataset]) -> Dataset:
    if len(parts) == 1:
        return parts[0]
    skipped = [skip for part in parts for skip in part.skipped]
    parts = [part for part in parts if len(part)] or parts[:1]
    shapes = {getattr(part.items, "shape", (0,))[1:] for part in parts}
    items: Items
    if len(shapes) == 1 and isinstance(parts[0].items, np.ndarray):
        items = stacked([np.asarray(part.items) for part in parts])
    elif any(are_vectors(part.items) for part in parts):
        kinds = [
            f"vectors of {len(p.items[0])} numbers" if are_vectors(p.items) else "images"  # type: ignore[arg-type]
            for p in parts
        ]
        raise FirstsightError(f"The splits hold different things: {', '.join(kinds)}.")
    else:
        items = [item for part in parts for item in part.items]
    names = np.concatenate([part.names for part in parts])
    made_by = [part.made_by for part in parts if part.made_by]
    for other in made_by[1:]:
        if key := differing_key(made_by[0], other):
            raise FirstsightError(
                f"The splits hold features whose {key} differs: {made_by[0].get(key)} and "
                f"{other.get(key)}. Embed them with the same --features and --size."
            )
    labels = Labels.joined([part.labels for part in parts])
    return Dataset(items, names, labels, skipped, next(iter(made_by), None))


def differing_key(one: dict[str, Any], other: dict[str, Any]) -> str | None:
    """Two extractors' vectors may be as wide, and mean something else. 8 bits do no harm."""
    if "parts" in one and "parts" in other:
        pairs = zip_longest(one["parts"], other["parts"], fillvalue={"kind": ""})
        return "parts" if any(differing_key(*pair) for pair in pairs) else None
    harmless = "precision", "kernels", "path", "repository", "revision", "oversampling"
    if (one.get("precision") == "int4") != (other.get("precision") == "int4"):
        return "precision"
    keys = [key for key in one if key not in harmless]
    # Older files lack some keys.
    return next(
        (key for key in keys if None not in (a := one[key], b := other.get(key)) and a != b), None
    )


def is_missing(value: Any) -> bool:
    """None, empty text, NaN, and pandas' NA and NaT."""
    if isinstance(value, str | bytes):
        return not value.strip()
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")
