"""What the folders above each image mean: a wrapper, a split, a class, or a copy of the rest."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firstsight.data.labels import TRAIN, UNASSIGNED, split_in, words_in
from firstsight.findings import warn
from firstsight.utils.text import composed, some_of

MASK_WORD = r"(?:masks?|labels?|gt|segmentations?|annotations?|ground_?truth)"
# Words for a folder that only holds images, and says nothing of what they show.
_CONTAINER = re.compile(
    "images?|imgs?|photos?|pictures?|pics|jpe?gs?|pngs?|files|data(set)?|all|raw|parts?|batch"
)
_UNLABELLED = re.compile("unknown|unlabell?ed|pred(ict(ion)?)?")
_PLAIN_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}

Folders = tuple[str, ...]
Tree = dict[str, Folders]  # for each image, the folders that are not yet explained


@dataclass(frozen=True)
class Place:
    split: str
    folders: Folders  # those that may name its class


def find_places(root: Path, images: list[str], known: Collection[str]) -> dict[str, Place]:
    """Images that are left out have no place. A folder named as a `known` class is one."""
    tree = {name: tuple(composed(name).split("/")[:-1]) for name in images}
    while True:
        tree = _without_copies(root, tree)
        branches = _branches(tree)
        if splits := _split_folders(branches, known):
            return _places_in_splits(branches, splits, known)
        holders = [
            top
            for top, branch in branches.items()
            if top and len(set(_split_folders(_branches(branch), known).values())) > 1
        ]
        if len(holders) > 1 and all(top in holders or is_waiting(top) for top in branches if top):
            return _splits_inside_classes(branches)
        if len(holders) == 1:
            wrapper = holders[0]
            _name_left_out(
                f"{wrapper}, which holds the split folders", branches.keys() - {wrapper, ""}
            )
        elif not (wrapper := _wrapper(branches, known) or ""):
            return {name: Place(UNASSIGNED, folders) for name, folders in tree.items()}
        elif _has_folders(branches[wrapper]) and not is_container(wrapper):
            warn("layout", f"All the images are in {wrapper}, so the folders inside it are read.")
        tree = branches[wrapper]


def is_container(folder: str) -> bool:
    words = words_in(folder)
    return bool(words) and all(map(_CONTAINER.fullmatch, words))


def is_waiting(folder: str) -> bool:
    """Whether it is where photos wait to be sorted."""
    return bool(
        re.fullmatch("_?(unlabell?ed|unsorted|todo|to[ _-]?(sort|label)|inbox)", folder, re.I)
    )


def _branches(tree: Tree) -> dict[str, Tree]:
    """By top folder. Images that lie in none are under the empty name."""
    branches: dict[str, Tree] = defaultdict(dict)
    for name, folders in tree.items():
        branches[folders[0] if folders else ""][name] = folders[1:]
    return dict(branches)


def _has_folders(tree: Tree) -> bool:
    return sum(map(bool, tree.values())) > len(tree) / 2


def _wrapper(branches: dict[str, Tree], known: Collection[str]) -> str | None:
    """The only folder, unless it is a class. A few loose pictures, such as a logo, do not count."""
    if (
        len(tops := [top for top in branches if top and not is_waiting(top)]) != 1
        or tops[0] in known
    ):
        return None
    top, inside = tops[0], branches[tops[0]]
    is_everything = len(branches.get("", ())) <= len(inside) / 20
    has_classes = len(set(filter(None, inside.values()))) > 1 or any(
        f[0] in known for f in inside.values() if f
    )
    return top if is_everything and (has_classes or is_container(top)) else None


def _split_folders(branches: dict[str, Tree], known: Collection[str]) -> dict[str, str]:
    tops = branches.keys() - {""}
    splits = {
        top: split
        for top in tops
        if (split := split_in(top)) and not any(re.fullmatch(MASK_WORD, w) for w in words_in(top))
    }
    plain = {top: split for top, split in splits.items() if top.lower() in _PLAIN_SPLITS}
    # One name alone, such as freight_train, may well be a class.
    splits = splits if len(set(splits.values())) > 1 or len(tops) == 1 else plain
    # And a folder named "train" with pictures straight inside it holds trains.
    is_nested = any(split == TRAIN and _has_folders(branches[top]) for top, split in splits.items())
    has_no_class = all(
        top not in known and (top in splits or is_container(top) or _is_unlabelled(top))
        for top in tops
    )
    return splits if is_nested or has_no_class else {}


def _is_unlabelled(folder: str) -> bool:
    return is_waiting(folder) or any(map(_UNLABELLED.fullmatch, words_in(folder)))


def _places_in_splits(
    branches: dict[str, Tree], splits: dict[str, str], known: Collection[str]
) -> dict[str, Place]:
    _name_left_out("the split folders", branches.keys() - splits.keys() - {""})
    places = {name: Place(UNASSIGNED, ()) for name in branches.get("", ())}
    known = set(known)
    for top in sorted(splits, key=lambda top: splits[top] != TRAIN):
        tree = branches[top]
        while len(inner := _branches(tree)) == 1 and (only := min(inner)) and only not in known:
            is_doubled = split_in(only) == splits[top] or _is_unlabelled(only)
            if not (is_doubled or _wrapper(inner, known)):
                break
            tree = inner[only]
        known |= {folders[0] for folders in tree.values() if folders and splits[top] == TRAIN}
        places |= {name: Place(splits[top], folders) for name, folders in tree.items()}
    if affixed := [
        f"{top} as {splits[top]}" for top in sorted(splits) if top.lower() not in _PLAIN_SPLITS
    ]:
        warn("layout", f"Split folders are read by their names: {some_of(affixed)}.")
    return places


def _splits_inside_classes(branches: dict[str, Tree]) -> dict[str, Place]:
    places, left_out = {}, set()
    for top, branch in branches.items():
        for name, folders in branch.items():
            if folders and not split_in(folders[0]):
                left_out.add(f"{top}/{folders[0]}")
            else:
                split = split_in(folders[0]) if folders else UNASSIGNED
                places[name] = Place(split, (top, *folders[1:]) if top else ())
    warn("layout", "The top folders are the classes, and the folders inside each are its splits.")
    _name_left_out("the split folders", left_out)
    return places


def _name_left_out(beside: str, folders: Collection[str]) -> None:
    if folders:
        warn("left-out", f"Left out, being beside {beside}: {some_of(sorted(folders))}.")


def _without_copies(root: Path, tree: Tree) -> Tree:
    """An archive that was unpacked twice leaves a folder with the same files as the rest."""
    branches = _branches(tree)
    nested = [top for top, branch in branches.items() if top and _has_folders(branch)]
    large = [top for top in nested if len(branches[top]) > len(tree) / 4 and not split_in(top)]
    for top in sorted(large, reverse=True):
        rest = {name: folders for name, folders in tree.items() if name not in branches[top]}
        ours, theirs = _by_inner_path(branches[top]), _by_inner_path(rest)
        is_whole = len({folders for folders, _ in ours}) > 1 and ours.keys() <= theirs.keys()
        if is_whole and all(_are_one_size(root / ours[key], root / theirs[key]) for key in ours):
            warn("left-out", f"Left out, being a copy of the other images: {top}.")
            return rest
    return tree


def _by_inner_path(tree: Tree) -> dict[tuple[Folders, str], str]:
    while len(branches := _branches(tree)) == 1 and "" not in branches:
        (tree,) = branches.values()
    return {(folders, name.rpartition("/")[2]): name for name, folders in tree.items()}


def _are_one_size(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return one.stat().st_size == other.stat().st_size
    return False
