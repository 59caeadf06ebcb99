"""A whole model as one ONNX graph, from an image's bytes to calibrated probabilities."""

import json
from typing import Any

import numpy as np
from onnx import TensorProto

from firstsight import __version__
from firstsight.errors import FirstsightError
from firstsight.model.heads import SHARE_FLOOR, LinearHead, NeighborHead
from firstsight.model.model import Model
from firstsight.model.training_index import Sketch
from firstsight.neighbors.votes import DINO_TEMPERATURE
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import unit_rows
from firstsight.utils.onnx_graph import Graph

_LARGEST_ROWS_BYTES = 1_600_000_000  # an ONNX file holds 2 GB in all
_LARGEST_SKETCH_VALUES = 50_000_000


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
    op, head, index = graph.op, model.head, model.training_index
    features, untransformed = _transformed(graph, features, model.transform), features
    if isinstance(head, LinearHead):
        scores = op("Add", op("MatMul", features, head.coef.T), head.intercept)
    else:
        scores = _vote(graph, features, head)
    logits = op(
        "Add", op("Mul", scores, model.calibration.inverse_temperature), model.calibration.offsets
    )
    outputs: Any = {"probabilities": (op("Softmax", logits), [1, len(model.classes)])}
    if index.unknown_beyond is not None and index.sketch.rows.size <= _LARGEST_SKETCH_VALUES:
        distance = _distance_to_nearest(graph, untransformed, index.sketch)
        outputs["unknown"] = op("Div", distance, max(index.unknown_beyond, 1e-30)), [1]
    return graph.serialised(
        shapes, outputs, classes=json.dumps(model.classes), **rules, firstsight=__version__
    )


def _transformed(graph: Graph, features: str, transform: Affine) -> str:
    for kind, operand in zip(("Sub", "Mul", "MatMul"), vars(transform).values(), strict=True):
        if operand is not None:  # a random projection is kept in bytes
            features = graph.op(kind, features, graph.op("Cast", operand, to=TensorProto.FLOAT))
    return features


def _distance_to_nearest(graph: Graph, features: str, sketch: Sketch) -> str:
    op, query = graph.op, _transformed(graph, features, sketch.transform)
    if sketch.metric == "cosine":
        cosines = op("MatMul", op("LpNormalization", query), unit_rows(sketch.rows).T)
        return op("Sub", 1.0, op("ReduceMax", cosines, [1], keepdims=0))
    gaps = op("Sub", op("Cast", sketch.rows, to=TensorProto.FLOAT), query)
    distances = op("ReduceL1" if sketch.metric == "l1" else "ReduceL2", gaps, [1], keepdims=0)
    return op("ReduceMin", distances, [0])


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
