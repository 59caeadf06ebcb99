"""From --features and --size, or from a model file, to an extractor."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.dataset import Items, are_vectors
from firstsight.data.decode import size_of
from firstsight.errors import FirstsightError, check_choice
from firstsight.features.classic import Edges, Hog, Pixels
from firstsight.features.dinov2 import REPOSITORIES, ClassToken, Dinov2
from firstsight.features.extractor import Extractor, Vectors
from firstsight.features.own_onnx import OwnOnnx
from firstsight.features.timm_model import PREFIX, Timm
from firstsight.utils.arrays import fixed_sample

DEFAULT = "dinov2-small"
_KINDS: dict[str, type[Extractor]] = {
    kind.kind: kind for kind in (Pixels, Hog, Edges, Dinov2, ClassToken, OwnOnnx, Timm, Vectors)
}
_SMALL_SIDE = 96  # images of one size up to this are used as they are


def choose_extractor(
    name: str | None, size: int | None, items: Items, made_by: dict[str, Any] | None = None
) -> Extractor:
    """`made_by` is the extractor's spec, if the items are vectors that `embed` wrote."""
    if are_vectors(items):
        extractor = _maker(made_by)
        if name not in (None, "pixels", extractor.name) or size not in (
            None,
            extractor.settings().get("size"),
        ):
            raise FirstsightError(
                "DATA holds vectors, so --features and --size do not apply. If they are images, "
                "give them the shape (N, H, W) or (N, H, W, C)."
            )
        return extractor
    name = name or DEFAULT
    if name in ("pixels", "hog", "edges"):
        native = _common_small_size(items) if size is None else (size, size)
        if name == "pixels":
            return Pixels(
                *native or (32, 32), isinstance(items, np.ndarray) and items.shape[3] == 1
            )
        return _KINDS[name](
            size if size is not None else 32 if native and max(native) <= 32 else 64
        )
    if name.startswith(PREFIX):
        return Timm.named(name, size)
    base, options = re.fullmatch(r"(.*?)((?::class|:int8|:float32)*)", name, re.DOTALL).groups()  # type: ignore[union-attr]
    if base in REPOSITORIES or Path(base).expanduser().is_dir():
        kind = ClassToken if ":class" in options else Dinov2
        return kind.named(
            base, 224 if size is None else size, "float32" if "float32" in options else "int8"
        )
    if name.lower().endswith(".onnx"):
        return OwnOnnx.at(Path(name).expanduser(), size)
    raise FirstsightError(
        f"--features must be {', '.join(REPOSITORIES)}, pixels, hog, edges, timm:NAME, an .onnx "
        f"file or a folder of weights, not {name!r}."
    )


def on_device(extractor: Extractor, device: str) -> Extractor:
    check_choice("--device", device, ("cpu", "cuda"))
    return extractor if device == "cpu" else extractor.on_gpu()


def extractor_from(spec: dict[str, Any]) -> Extractor:
    fields = {**spec, "device": "cpu"}
    check_choice("The kind of features", kind := fields.pop("kind"), _KINDS)
    if (version := fields.pop("version", 1)) != _KINDS[kind].version:
        raise FirstsightError(f"Its features are version {version} of {kind}. Upgrade firstsight.")
    return _KINDS[kind](**fields)


def _maker(spec: dict[str, Any] | None) -> Extractor:
    if spec is not None:
        with suppress(FirstsightError, TypeError):  # older files lack an own backbone's path
            return extractor_from(spec)
    return Vectors()


def _common_small_size(items: Items) -> tuple[int, int] | None:
    sizes = {size for i in fixed_sample(len(items), 32) if (size := size_of(items[i]))}
    return min(sizes) if len(sizes) == 1 and max(min(sizes)) <= _SMALL_SIDE else None
