"""Pascal VOC's XML, which LabelImg and ImageNet use too."""

from functools import cached_property
from pathlib import PurePosixPath
from xml.etree import ElementTree

from firstsight.data.labels import SPLIT_NAMES
from firstsight.data.sidecars.sidecar import Annotation, SidecarFormat
from firstsight.data.tables.columns import read_text


class Voc(SidecarFormat):
    title, suffix = "Pascal VOC's", ".xml"

    def read(self, name: str) -> Annotation:
        """An object's parts, such as a person's hand, have names too, and are no classes."""
        annotation = ElementTree.parse(self.root / name).getroot()
        if annotation.tag != "annotation":
            raise ValueError("it has no <annotation>")
        return Annotation([one.text or "" for one in annotation.iterfind("object/name")])

    def own_files(self) -> list[str]:
        return [name for name in self.listing.tables if "ImageSets" in name.split("/")]

    def split_of(self, image: str) -> str:
        path = PurePosixPath(image)
        return self._splits.get(path.stem) or self._splits.get(path.name, "")

    @cached_property
    def _splits(self) -> dict[str, str]:
        """From ImageSets/Main. Its other lists are of one class each."""
        paths = [PurePosixPath(name) for name in self.own_files()]
        lists = [p for p in paths if p.parent.name == "Main" and p.stem.lower() in SPLIT_NAMES]
        return {
            PurePosixPath(line.strip()).name: SPLIT_NAMES[path.stem.lower()]
            for path in sorted(lists, key=lambda path: path.stem != "trainval")  # val overrides it
            for line in read_text(self.root / path).splitlines()
        }
