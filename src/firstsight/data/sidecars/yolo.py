"""YOLO's text files, with a line for each box or outline, which begins with a class's number.

The classes' names are in Ultralytics' data.yaml, or else in a list such as Darknet's obj.names.
"""

from functools import cached_property
from posixpath import basename, normpath
from typing import Any

from firstsight.data.labels import TEST, TRAIN, VAL
from firstsight.data.sidecars.sidecar import Annotation, SidecarFormat
from firstsight.data.tables.columns import read_text
from firstsight.errors import damage_in

_LISTS_OF_NAMES = "classes.txt", "labels.txt", "labelmap.txt"


class Yolo(SidecarFormat):
    title, suffix = "YOLO's", ".txt"

    def read(self, name: str) -> Annotation:
        names, shapes = self._names, []
        for line in filter(str.strip, read_text(self.root / name).splitlines()):
            number, *places = map(float, line.split())
            if len(places) < 4 or not number.is_integer() or max(places[:4]) > 2:
                raise ValueError("a line is not a class's number and a box")
            if names and number not in names:
                raise ValueError(f"class {number:.0f} has no name")
            shapes.append(names.get(int(number), f"{number:.0f}"))
        return Annotation(shapes)

    def own_files(self) -> list[str]:
        return [name for name in self.listing.tables if basename(name) in _LISTS_OF_NAMES]

    def split_of(self, image: str) -> str:
        splits = {split for split, folder in self._split_folders if folder in f"/{image}"}
        return splits.pop() if len(splits) == 1 else ""

    def is_background(self, image: str) -> bool:
        """So Ultralytics has it. A folder with no data.yaml may be only partly labelled."""
        return bool(self._settings)

    @cached_property
    def _split_folders(self) -> list[tuple[str, str]]:
        """Its paths may start anywhere, so only their ends are compared."""
        found = []
        for split in (TRAIN, VAL, TEST):
            given = self._settings.get(split) or []
            for path in given if isinstance(given, list) else [given]:
                parts = normpath(str(path).replace("\\", "/")).split("/")
                found.append((split, f"/{'/'.join(p for p in parts[-2:] if p != '..')}/"))
        return found

    @cached_property
    def _settings(self) -> dict[str, Any]:
        import yaml

        for name in self._nearest(".yaml", ".yml"):
            with damage_in(self.root / name, "YAML"):  # as text, or a class "no" would be False
                content = yaml.load(read_text(self.root / name), yaml.BaseLoader)
            if isinstance(content, dict) and isinstance(content.get("names"), list | dict):
                return content
        return {}

    @cached_property
    def _names(self) -> dict[int, str]:
        names = self._settings.get("names")
        if names is None and (lists := self._nearest(".names", ".labels", *_LISTS_OF_NAMES)):
            names = read_text(self.root / lists[0]).strip().splitlines()
        pairs = names.items() if isinstance(names, dict) else enumerate(names or [])
        return {int(number): name.strip() for number, name in pairs}

    def _nearest(self, *endings: str) -> list[str]:
        names = [n for n in self.listing.notes + self.own_files() if n.lower().endswith(endings)]
        return sorted(names, key=lambda name: (name.count("/"), basename(name) != "data.yaml"))
