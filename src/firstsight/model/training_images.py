"""What a model remembers of its training images, to know them when they come again."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from firstsight.images import fingerprint
from firstsight.images.image_set import ImageSet
from firstsight.utils.container import Contents, require


@dataclass(frozen=True)
class TrainingImages:
    """The arrays have a row for each image."""

    hashes: np.ndarray  # (N, 16) bytes
    groups: np.ndarray | None = None  # as `ImageSet.group_keys` names them
    fingerprints: np.ndarray | None = None
    names: list[str] | None = None  # they stay in the run's folder, and not in the model file
    related: str | None = None  # the run's --related
    grouped_by: list[str] | None = None  # the headings of the columns that gave its groups

    @classmethod
    def of(
        cls, images: ImageSet, groups: np.ndarray, grouped_by: tuple[str, ...], rows: np.ndarray
    ) -> "TrainingImages":
        """`groups` are those that were given."""
        hashes = np.frombuffer(bytes.fromhex("".join(images.hashes[rows])), np.uint8)
        miniatures = images.miniatures
        return cls(
            hashes.reshape(-1, 16),
            images.own_group_keys(groups)[rows],
            None if miniatures is None else fingerprint.fingerprints(miniatures)[rows],
            images.names[rows].tolist(),
            images.related,
            list(grouped_by),
        )

    @cached_property
    def hex_hashes(self) -> np.ndarray:
        return np.array([row.tobytes().hex() for row in self.hashes], object)

    def stored(self) -> dict[str, Any]:
        names = "hashes", "groups", "fingerprints", "related", "grouped_by"
        return {name: getattr(self, name) for name in names}

    def stored_names(self) -> dict[str, Any]:
        text = json.dumps(self.names).encode()
        return {"hashes": self.hashes, "names": np.frombuffer(text, np.uint8)}

    @classmethod
    def restored(cls, file: Contents, examples: Contents | None) -> "TrainingImages":
        hashes, names = file.array("hashes", ("uint8",), None, 16), None
        if examples:
            names = json.loads(examples.array("names", ("uint8",), None).tobytes())
            is_text = set(map(type, names)) == {str}
            require(is_text and len(names) == len(hashes), "its names are wrong")
        return cls(
            hashes,
            file.optional("groups", ("int64",), len(hashes)),
            file.optional("fingerprints", ("uint8",), len(hashes), fingerprint.LENGTH),
            names,
            file["related"] and str(file["related"]),
            file["grouped_by"] and list(map(str, file["grouped_by"])),
        )
