"""Resizing inside a graph, as Pillow does it, so that an app needs no recipe of its own."""

from typing import Any

import numpy as np

from firstsight.utils.onnx_graph import DOUBLE, INT64, Graph, Shape

ANY_SIZE: Shape = [1, "height", "width", 3]
_FILTERS: dict[str, dict[str, Any]] = {
    "bicubic": {"mode": "cubic", "cubic_coeff_a": -0.5},
    "bilinear": {"mode": "linear"},
}


def resized(graph: Graph, image: str, sides: Any, resample: str = "bicubic") -> str:
    """`sides` are the height and the width."""
    shape = graph.op("Concat", [1], sides, [3], axis=0)
    how = _FILTERS[resample]
    return graph.op("Resize", image, "", "", shape, antialias=1, exclude_outside=1, **how)


def sides_of(graph: Graph, image: str) -> str:
    return graph.op("Shape", image, start=1, end=3)


def in_whole_patches(graph: Graph, patches: int, patch: int, resample: str = "bicubic") -> str:
    """The image with its shape kept, in about so many patches. `grid_for` has the same rule."""
    op, count = graph.op, graph.op("Cast", np.int32(patches), to=DOUBLE)
    sides = op("Cast", sides_of(graph, "image"), to=DOUBLE)
    share = op("Div", op("Mul", count, op("ReduceMin", sides)), op("ReduceMax", sides))
    short = op("Max", op("Round", op("Sqrt", share)), op("Cast", 1, to=DOUBLE))
    long = op("Round", op("Div", count, short))
    short, long = (op("Cast", side, to=INT64) for side in (short, long))
    is_tall = op("Greater", *(op("Shape", "image", start=n, end=n + 1) for n in (1, 2)))
    grid = op(
        "Where", is_tall, op("Concat", long, short, axis=0), op("Concat", short, long, axis=0)
    )
    return resized(graph, "image", op("Mul", grid, patch), resample)


def centre(graph: Graph, image: str, sides: Any) -> str:
    starts = graph.op("Div", graph.op("Sub", sides_of(graph, image), sides), 2)
    return graph.op("Slice", image, starts, graph.op("Add", starts, sides), [1, 2])
