"""What the reader of one kind of sidecar provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from firstsight.data.files.walk import Listing


@dataclass(frozen=True)
class Annotation:
    shapes: list[str]  # the class of each box or outline
    flags: list[str] = field(default_factory=list)  # classes of the whole image
    is_ignored: bool = False


@dataclass
class SidecarFormat(ABC):
    title: ClassVar[str]
    suffix: ClassVar[str]

    root: Path
    listing: Listing

    @abstractmethod
    def read(self, name: str) -> Annotation:
        """It raises an exception, of any kind, for a file that is not of this format."""

    def own_files(self) -> list[str]:
        """Those beside the sidecars that belong to the set, and so are no label tables."""
        return []

    def split_of(self, image: str) -> str:
        """If the set itself says. Otherwise its folders do."""
        return ""

    def is_background(self, image: str) -> bool:
        """Whether an image with no sidecar shows nothing. Otherwise its label is not known."""
        return False
