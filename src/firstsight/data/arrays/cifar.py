"""CIFAR-10 and CIFAR-100, in their binary and their Python forms."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from firstsight.data.arrays.in_memory import from_arrays
from firstsight.data.arrays.inert_pickle import read_inert_pickle
from firstsight.data.dataset import Dataset, join
from firstsight.data.files.walk import excluded
from firstsight.data.labels import TEST, TRAIN
from firstsight.errors import FirstsightError, damage_in

_PIXELS = 3 * 32 * 32


@dataclass(frozen=True)
class _Form:
    batches: dict[str, list[str]]
    class_count: int
    label_bytes: int  # the last of them is the label
    label_key: str
    names_text: str
    names_pickle: str
    names_key: str


CIFAR10 = _Form(
    {TRAIN: [f"data_batch_{i}" for i in range(1, 6)], TEST: ["test_batch"]},
    10, 1, "labels", "batches.meta.txt", "batches.meta", "label_names",
)  # fmt: skip
CIFAR100 = _Form(
    {TRAIN: ["train"], TEST: ["test"]},
    100, 2, "fine_labels", "fine_label_names.txt", "meta", "fine_label_names",
)  # fmt: skip


def read_cifar_folder(folder: Path, exclude: tuple[str, ...] = ()) -> Dataset | None:
    for form in (CIFAR10, CIFAR100):
        splits, missing = read_splits(folder, form)
        if splits:
            missing += form.batches[TEST] * (TEST not in splits)
            for stem in missing:
                if not any(excluded(name, p) for p in exclude for name in (stem, f"{stem}.bin")):
                    raise FirstsightError(
                        f"{folder} lacks {stem}. Unpack it again, or to go on without that batch, "
                        f"use --exclude {stem}."
                    )
            names = _class_names(folder, form)
            parts = [
                from_arrays(images, labels if names is None else names[labels], split)
                for split, (images, labels) in splits.items()
            ]
            return join(parts)
    return None


def read_splits(folder: Path, form: _Form) -> tuple[dict[str, list[np.ndarray]], list[str]]:
    """The images and numbered labels of each split that is there, and the batches that it lacks."""
    splits, missing = {}, []
    for split, stems in form.batches.items():
        found = {
            s: path for s in stems for path in (folder / s, folder / f"{s}.bin") if path.is_file()
        }
        if found:
            missing += [stem for stem in stems if stem not in found]
            batches = [_read_batch(path, form) for path in found.values()]
            splits[split] = [np.concatenate(column) for column in zip(*batches, strict=True)]
    return splits, missing


def _read_batch(path: Path, form: _Form) -> tuple[np.ndarray, np.ndarray]:
    with damage_in(path, "a CIFAR batch"):
        content = path.read_bytes()
        if path.suffix == ".bin":
            if not content or len(content) % (form.label_bytes + _PIXELS):
                raise FirstsightError(f"{path} is truncated: it does not hold whole images.")
            records = np.frombuffer(content, np.uint8).reshape(-1, form.label_bytes + _PIXELS)
            planes, labels = records[:, form.label_bytes :], records[:, form.label_bytes - 1]
        else:
            batch = read_inert_pickle(content)
            planes, labels = batch["data"], np.asarray(batch[form.label_key])
        if planes.dtype != np.uint8 or planes.shape != (*labels.shape, _PIXELS) or labels.ndim != 1:
            raise FirstsightError(f"{path} does not hold one label for each 32×32 colour image.")
        if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= form.class_count:
            raise FirstsightError(f"{path} has labels outside 0 to {form.class_count - 1}.")
        return planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels.astype(int)


def _class_names(folder: Path, form: _Form) -> np.ndarray | None:
    text, pickled = folder / form.names_text, folder / form.names_pickle
    if not (path := text if text.is_file() else pickled).is_file():
        return None
    with damage_in(path, "a list of CIFAR's class names"):
        content = path.read_bytes()
        names = (
            content.decode("utf-8-sig").split()
            if path == text
            else read_inert_pickle(content)[form.names_key]
        )
        if len(set(names)) != form.class_count or len(names) != form.class_count:
            raise FirstsightError(f"{path} does not name {form.class_count} classes.")
        return np.array(names)
