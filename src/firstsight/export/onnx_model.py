"""A whole model as one ONNX graph, from an image's bytes to calibrated probabilities."""

import json
from typing import Any

import numpy as np
from onnx import TensorProto

from firstsight import __version__
from firstsight.errors import FirstsightError
from firstsight.features.graph import Graph
from firstsight.model.heads import SHARE_FLOOR, LinearHead, NeighborHead
from firstsight.model.model import Model
from firstsight.neighbors.votes import DINO_TEMPERATURE

_LARGEST_ROWS_BYTES = 1_600_000_000  # an ONNX file holds 2 GB in all


def exported(model: Model) -> bytes:
    """Each part of combined features resizes in its own way, and has an input of its own."""
    graph, shapes, rules, parts = Graph(), {}, {}, []
    for number, part in enumerate(model.extractor.parts, start=1):
        found, ending = part.onnx(), f"_{number}" * (number > 1)
        parts.append(graph.include(found.graph, found.output, f"image{ending}"))
        shapes[f"image{ending}"] = found.image_shape
        rule = {"draft": part.decode_side, "resample": "bicubic", "mode": "RGB"} | found.resize
        rules[f"resize{ending}"] = json.dumps(rule)
    features = graph.op("Concat", *parts, axis=1)
    op, transform, head = graph.op, model.transform, model.head
    for kind, operand in zip(("Sub", "Mul", "MatMul"), vars(transform).values(), strict=True):
        features = features if operand is None else op(kind, features, operand)
    if isinstance(head, LinearHead):
        scores = op("Add", op("MatMul", features, head.coef.T), head.intercept)
    else:
        scores = _vote(graph, features, head)
    logits = op(
        "Add", op("Mul", scores, model.calibration.inverse_temperature), model.calibration.offsets
    )
    outputs: Any = {"probabilities": (op("Softmax", logits), [1, len(model.classes)])}
    return graph.serialised(
        shapes, outputs, classes=json.dumps(model.classes), **rules, firstsight=__version__
    )


def _vote(graph: Graph, query: str, head: NeighborHead) -> str:
    if head.search == "approximate":
        raise FirstsightError("Approximate search cannot be exported. Train with --search exact.")
    if head.rows.nbytes > _LARGEST_ROWS_BYTES:
        raise FirstsightError("This k-NN model's rows are too many for an ONNX file. Try --reduce.")
    op = graph.op

    def double(value: Any) -> str:
        return op("Cast", value, to=TensorProto.DOUBLE)

    def unit(vectors: str) -> str:
        return op("Div", vectors, op("Max", op("ReduceL2", vectors, [-1]), double(1e-30)))

    # In float64, as the search itself is, or near ties would fall the other way.
    rows, query = double(head.rows), double(query)
    gaps = op("Sub", unit(rows), unit(query)) if head.metric == "cosine" else op("Sub", rows, query)
    distances = op("ReduceL1" if head.metric == "l1" else "ReduceSumSquare", gaps, [1], keepdims=0)
    distances, nearest = graph.top_k(distances, head.k)
    distances = op(
        "Cast", op("Sqrt", distances) if head.metric == "l2" else distances, to=TensorProto.FLOAT
    )
    if head.vote == "uniform":
        weights = graph.constant(np.ones(head.k))
    elif head.vote == "distance":
        weights = op("Reciprocal", op("Max", distances, 1e-30))  # an exact match outweighs the rest
    else:
        cosines = op(
            "ReduceSum", op("Mul", unit(op("Gather", rows, nearest)), unit(query)), [1], keepdims=0
        )
        weights = op(
            "Softmax", op("Div", op("Cast", cosines, to=TensorProto.FLOAT), DINO_TEMPERATURE)
        )
    voted = op(
        "OneHot", op("Gather", head.labels.astype(np.int64), nearest), head.class_count, [0.0, 1.0]
    )
    shares = op(
        "MatMul", op("Reshape", op("Div", weights, op("ReduceSum", weights)), [1, -1]), voted
    )
    return op("Log", op("Add", shares, SHARE_FLOOR))
