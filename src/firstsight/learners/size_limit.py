"""--max-size: the most accurate features whose export fits.

Fewer bits cost less accuracy than fewer backbones, and both cost less than fewer layers.
"""

from collections.abc import Iterator
from dataclasses import replace

from firstsight.errors import FirstsightError
from firstsight.features.combined import Combined
from firstsight.features.extractor import Extractor
from firstsight.features.transformer.backbone import Backbone
from firstsight.findings import NOTE, warn
from firstsight.model.model import Model
from firstsight.utils.onnx_graph import Graph

_METADATA_BYTES, _BYTES_FOR_A_CLASS = 20_000, 200


def linear_bytes(extractor: Extractor, outputs: int) -> int:
    """Of the export of a linear model on those features."""
    each = 2 if extractor.is_rounded else 4
    head = extractor.width * (each * outputs + 8) + _BYTES_FOR_A_CLASS * outputs
    return extractor.export_bytes() + head + _METADATA_BYTES


def within(limit: int, wanted: Extractor, outputs: int, may_drop: bool) -> Extractor:
    """`may_drop` allows its later parts to be left out."""
    for extractor in _smaller_and_smaller(list(wanted.parts), may_drop):
        if (least := linear_bytes(extractor, outputs)) <= limit:
            return extractor
    raise too_small(limit, least)


def too_small(limit: int, least: int) -> FirstsightError:
    megabytes = -(-least // 100_000) / 10
    return FirstsightError(
        f"No such model fits in {limit / 1e6:.3g} MB. The least is --max-size {megabytes:g}MB."
    )


def in_four_bits(part: Extractor) -> Extractor:
    is_able = isinstance(part, Backbone) and part.is_rounded
    return replace(part, precision="int4") if is_able else part  # type: ignore[call-arg]


def limited(model: Model, limit: int, wanted: Extractor) -> Model:
    """Once its size is checked, and what the limit took from `wanted` has been said."""
    graph = Graph()
    outputs = {name: (one, None) for name, one in model.onnx(graph, "image").items()}
    outputs.pop("unknown", None)  # which the export leaves out if it must
    graph = graph.compact() if model.extractor.is_rounded else graph
    size = len(graph.serialised({"image": []}, outputs)) + model.extractor.export_bytes()
    if (size := size + _METADATA_BYTES + _BYTES_FOR_A_CLASS * len(model.classes)) > limit:
        raise too_small(limit, size)
    names = [one.sized_name for one in (model.extractor, wanted)]
    if wanted.export_bytes() > limit or "int4" in names[0]:
        message = f"To fit {limit / 1e6:.3g} MB, it uses {names[0]}, and not {names[1]}."
        advice = "To measure what that costs, train with --from and --max-size none, and compare."
        warn("max-size", message, advice, NOTE)
    return replace(model, max_size=limit)


def _smaller_and_smaller(parts: list[Extractor], may_drop: bool) -> Iterator[Extractor]:
    """Later parts are the larger, so they lose their bits first."""
    for count in range(len(parts), 0 if may_drop else len(parts) - 1, -1):
        for whole in range(count, -1, -1):
            yield Combined.of([*parts[:whole], *map(in_four_bits, parts[whole:count])])
