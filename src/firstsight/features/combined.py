"""Several kinds of features, side by side."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from firstsight.features.extractor import Extractor, View


@dataclass(frozen=True)
class Combined(Extractor):
    """Each part is computed and cached by itself. `size` is the first one's."""

    kind: ClassVar = "combined"

    members: tuple[Extractor, ...]

    @classmethod
    def of(cls, parts: list[Extractor]) -> Extractor:
        distinct = list({repr(part): part for part in parts}.values())
        return distinct[0] if len(distinct) == 1 else cls(distinct[0].size, tuple(distinct))

    @property
    def parts(self) -> tuple[Extractor, ...]:
        return self.members

    @property
    def name(self) -> str:
        return "+".join(dict.fromkeys(part.sized_name for part in self.parts))

    @property
    def sized_name(self) -> str:
        return self.name

    @property
    def is_backbone(self) -> bool:  # type: ignore[override]
        return all(part.is_backbone for part in self.parts)

    @property
    def default_scale(self) -> str:  # type: ignore[override]
        return "whiten" if self.is_backbone else "standard"

    @property
    def decode_side(self) -> int:
        return max(part.decode_side for part in self.parts)

    @property
    def is_rounded(self) -> bool:
        return any(part.is_rounded for part in self.parts)

    def export_bytes(self) -> int:
        return sum(part.export_bytes() for part in self.parts)

    def spec(self) -> dict[str, Any]:
        parts = [part.spec() for part in self.parts]
        return {"kind": self.kind, "version": self.version, "size": self.size, "parts": parts}

    def settings(self) -> dict[str, Any]:
        return {"features": self.name, "size": None}

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    def views(self, width: int) -> list[View]:
        return [
            v._replace(
                pools=f"{part.part_name} {v.pools}",
                start=start + v.start,
                stop=start + v.stop,
                part=number,
            )
            for number, (part, start, stop) in enumerate(self.columns)
            for v in part.views(stop - start)
        ]

    def with_weights_in(self, folder: Path) -> Self:
        parts = enumerate(self.parts, start=1)
        return replace(self, members=tuple(p.with_weights_in(folder / str(n)) for n, p in parts))

    def on_gpu(self) -> Self:
        return replace(self, members=tuple(part.on_gpu() for part in self.parts))

    def saved_on_gpu(self) -> Self:
        return replace(self, members=tuple(part.saved_on_gpu() for part in self.parts))

    def prepare(self) -> None:
        for part in self.parts:
            part.prepare()

    def __call__(self, image: Image.Image) -> np.ndarray:
        return np.concatenate([part(image) for part in self.parts], dtype=np.float32)

    @cached_property
    def columns(self) -> list[tuple[Extractor, int, int]]:
        ends = np.cumsum([part.width for part in self.parts]).tolist()
        return list(zip(self.parts, [0, *ends], ends, strict=False))
