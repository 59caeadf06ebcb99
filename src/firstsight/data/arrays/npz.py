"""NumPy's .npz archives of images or vectors."""

import json
import zipfile
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from firstsight.data import limits
from firstsight.data.arrays.in_memory import from_arrays
from firstsight.data.dataset import Dataset, join
from firstsight.data.labels import GRADES, NUMBERS, SPLIT_NAMES, TRAIN, UNASSIGNED
from firstsight.errors import FirstsightError, damage_in
from firstsight.utils.arrays import blocks
from firstsight.utils.files import replacing
from firstsight.utils.scratch import allocate, taken
from firstsight.utils.text import some_of

_EXTRACTOR, _TARGET = "firstsight_extractor", "firstsight_target"
_SYNONYMS = dict.fromkeys(
    ["images", "imgs", "data", "features", "embeddings"], "x"
) | dict.fromkeys(["labels", "label", "targets", "target"], "y")


def read_npz(path: Path, needs_labels: bool = True, reads_labels: bool = True) -> Dataset:
    with damage_in(path, "an .npz archive"), zipfile.ZipFile(path) as archive:
        members = {m.filename.lower().removesuffix(".npy"): m for m in archive.infolist()}
        if len(members) < len(archive.infolist()):
            raise FirstsightError(f"{path} has arrays whose names differ only in letter case.")
        members = {_usual_key(key): member for key, member in members.items()} | members
        endings = {
            f"_{name}": split for name, split in SPLIT_NAMES.items() if f"x_{name}" in members
        }
        if "x" in members and TRAIN not in endings.values():
            endings = {"": UNASSIGNED, **endings}
        if not endings or (needs_labels and any(f"y{end}" not in members for end in endings)):
            held = some_of((member.filename[:-4] for member in archive.infolist()), 10)
            raise FirstsightError(
                f"{path} holds {held or 'nothing'}. Expected X and y, or x_train, y_train, x_test "
                "and y_test."
            )

        def array(name: str) -> np.ndarray | None:
            return _read(path, archive, members[name]) if name in members else None

        parts = []
        for ending, split in endings.items():
            X, names, groups = (array(name + ending) for name in ("x", "paths", "groups"))
            y = array("y" + ending) if reads_labels else None
            parts.append((X, y, split, names, groups))
        made_by = None if (text := array(_EXTRACTOR)) is None else dict(json.loads(text.item()))
        target = array(_TARGET)
    dataset = join([from_arrays(*part) for part in parts])
    if target is not None and target.shape == (2,):
        labels = replace(dataset.labels, read_as=str(target[0]), unit=str(target[1]))
        dataset = replace(dataset, labels=labels)
    if made_by and 0 in (groups := dataset.labels.groups):  # older files number theirs from 0
        checksum = sum(member.CRC for member in archive.infolist())
        groups[:] = [f"{checksum} {group}" for group in groups]
    return replace(dataset, made_by=made_by)


def write_npz(path: Path, dataset: Dataset) -> None:
    """In the form that `read_npz` reads."""
    arrays = {_EXTRACTOR: np.array(json.dumps(dataset.made_by))}
    labels = dataset.labels
    if labels.read_as in (NUMBERS, GRADES):
        arrays[_TARGET] = np.array([labels.read_as, labels.unit])
    splits = np.where(labels.splits == UNASSIGNED, TRAIN, labels.splits)
    columns = {"paths": dataset.names, "groups": labels.groups}
    if labels.is_known.any():
        columns["y"] = np.where(labels.is_known, labels.values, "")
    for split in dict.fromkeys(splits):
        rows = np.flatnonzero(splits == split)
        x, ending = ("x", f"_{split}") if labels.splits.any() else ("X", "")
        arrays[x + ending] = taken(np.asarray(dataset.items), rows)
        arrays |= {name + ending: np.array(c[rows].tolist()) for name, c in columns.items()}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _usual_key(key: str) -> str:
    """MedMNIST's train_images is x_train, and its train_labels is y_train."""
    words = [_SYNONYMS.get(word, word) for word in key.split("_")]
    return "_".join(sorted(words, key=lambda word: word not in ("x", "y")))


def _read(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    name = f"{member.filename} in {path}"
    limits.check_expansion(name, min(member.compress_size, path.stat().st_size), member.file_size)
    with archive.open(member) as file:
        first_version = npy.read_magic(file) == (1, 0)
        shape, is_by_columns, dtype = (
            npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        )(file)
        if dtype.hasobject:
            raise FirstsightError(
                f"{name} holds Python objects, which could run code when read. Save it as plain "
                "numbers or text, for example with .astype(str)."
            )
        if prod(shape) * max(1, dtype.itemsize) > member.file_size:
            raise FirstsightError(f"{name} is shorter than its shape {shape} needs.")
        # A copy, since an archive's arrays are not aligned, even where they are not compressed.
        values = allocate((prod(shape),), dtype)
        for block in blocks(len(values), dtype.itemsize, 1 << 24):
            values[block] = np.frombuffer(
                file.read(values[block].nbytes), dtype, len(values[block])
            )
        return values.reshape(shape, order="F" if is_by_columns else "C")
