"""From --features and --size, or from a model file, to an extractor."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.dataset import Items, are_vectors
from firstsight.data.decoding.decode import size_of
from firstsight.data.decoding.reading import Reading
from firstsight.errors import FirstsightError, check_choice, damage_in
from firstsight.features.classic import Edges, Hog, Pixels
from firstsight.features.combined import Combined
from firstsight.features.external.own_onnx import OwnOnnx
from firstsight.features.external.timm_model import PREFIX, Timm
from firstsight.features.extractor import USUAL_SIZE, Extractor, Vectors
from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.dinov2 import ClassToken, Dinov2
from firstsight.features.transformer.siglip import Siglip
from firstsight.features.weights import CONFIG, PUBLISHED
from firstsight.utils.arrays import fixed_sample

DEFAULT = "dinov2-small"
_KINDS: dict[str, type[Extractor]] = {
    kind.kind: kind
    for kind in (Pixels, Hog, Edges, Dinov2, ClassToken, Siglip, OwnOnnx, Timm, Vectors)
}
_SMALL_SIDE = 96  # images of one size up to this are used as they are
_OPTIONS = re.compile(r"(:class|:int8|:int4|:float32)+$")


def choose_extractor(
    name: str | None,
    size: int | None,
    items: Items,
    made_by: dict[str, Any] | None = None,
) -> Extractor:
    """`made_by` is the extractor's spec, if the items are vectors that `embed` wrote."""
    if are_vectors(items):
        extractor = _maker(made_by) if made_by else Vectors()
        own_size = extractor.settings().get("size")
        if name not in (None, "pixels", extractor.name) or size not in (None, own_size):
            raise FirstsightError(
                "DATA holds vectors, so --features and --size do not apply. If they are images, "
                "give them the shape (N, H, W) or (N, H, W, C)."
            )
        return extractor
    parts = []
    for part in split_names(name or DEFAULT, "+"):
        sized = None if _is_on_disk(part) else re.fullmatch(r"(.+)@([0-9]+)", part)
        one, side = (sized[1], int(sized[2])) if sized else (part, size)
        parts.append(_one_extractor(one, side, items))
    return Combined.of(parts)


def split_names(names: str, separator: str) -> list[str]:
    if _is_on_disk(names):  # a file's own name may hold the separator
        return [names]
    return list(dict.fromkeys(name.strip() for name in names.split(separator)))


def _is_on_disk(name: str) -> bool:
    return os.path.exists(os.path.expanduser(_OPTIONS.sub("", name)))  # noqa: PTH110, PTH111, which never raise


def _one_extractor(name: str, size: int | None, items: Items) -> Extractor:
    if name in ("pixels", "hog", "edges"):
        native = _common_small_size(items) if size is None else (size, size)
        if name == "pixels":
            is_grey = isinstance(items, np.ndarray) and items.shape[3] == 1
            return Pixels(*native or (32, 32), is_grey)
        return _KINDS[name](size or (32 if native and max(native) <= 32 else 64))
    if name.startswith(PREFIX):
        return Timm.named(name, size)
    base = _OPTIONS.sub("", name)
    if base in PUBLISHED or Path(base).expanduser().is_dir():
        options = name.removeprefix(base)
        precision = next((one for one in ("float32", "int4") if one in options), "int8")
        return backbone(base, size, precision, class_token=":class" in options)
    if name.lower().endswith(".onnx"):
        return OwnOnnx.at(Path(name).expanduser(), size)
    raise FirstsightError(
        f"--features must be {', '.join(PUBLISHED)}, pixels, hog, edges, timm:NAME, an .onnx "
        f"file or a folder of weights, not {name!r}."
    )


def backbone(
    name: str, size: int | None = None, precision: str = "int8", class_token: bool = False
) -> Backbone:
    """A row of the table of published ones, or a folder of weights."""
    if name in PUBLISHED:
        kind = PUBLISHED[name].kind
    else:
        with damage_in(path := Path(name).expanduser() / CONFIG, "a backbone's settings"):
            kind = json.loads(path.read_bytes())["model_type"].removesuffix("_vision_model")
    if class_token and kind == Siglip.kind:
        raise FirstsightError(
            "SigLIP has no class token. Its pooled output is its last 768 columns."
        )
    family = Siglip if kind == Siglip.kind else ClassToken if class_token else Dinov2
    return family.named(name, size or USUAL_SIZE, precision)


def on_device(extractor: Extractor, device: str) -> Extractor:
    check_choice("--device", device, ("cpu", "cuda"))
    return extractor if device == "cpu" else extractor.on_gpu()


def fitted_to(extractor: Extractor, readings: list[Reading]) -> Extractor:
    """A part for each of its own and each three channels."""
    if readings == [Reading()]:
        return extractor
    return Combined.of([replace(p, reading=one) for p in extractor.parts for one in readings])


def extractor_from(spec: dict[str, Any]) -> Extractor:
    if spec["kind"] == Combined.kind:
        return Combined.of([extractor_from(part) for part in spec["parts"]])
    fields = {**spec, "device": "cpu", "reading": Reading.restored(spec.get("reading"))}
    check_choice("The kind of features", kind := fields.pop("kind"), _KINDS)
    if (version := fields.pop("version", 1)) != _KINDS[kind].version:
        raise FirstsightError(f"Its features are version {version} of {kind}. Upgrade firstsight.")
    return _KINDS[kind](**fields)


def _common_small_size(items: Items) -> tuple[int, int] | None:
    sizes = {size for i in fixed_sample(len(items), 32) if (size := size_of(items[i]))}
    return min(sizes) if len(sizes) == 1 and max(min(sizes)) <= _SMALL_SIDE else None


def _maker(spec: dict[str, Any]) -> Extractor:
    if spec["kind"] == OwnOnnx.kind and "path" not in spec:  # the first release kept no path
        return Vectors()
    with damage_in("DATA's firstsight_extractor", "a description of features"):
        return extractor_from(spec)
