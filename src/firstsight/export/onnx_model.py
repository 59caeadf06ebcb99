"""A whole model as one ONNX graph, from an image's bytes to calibrated probabilities."""

import json
from dataclasses import asdict
from typing import Any

from onnx import TensorProto

from firstsight import __version__
from firstsight.model.model import Model
from firstsight.model.training_index import Sketch
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import unit_rows
from firstsight.utils.onnx_graph import Graph

_LARGEST_SKETCH_VALUES = 50_000_000


def exported(model: Model) -> bytes:
    """Each part of combined features resizes in its own way, and has an input of its own."""
    model, graph, shapes, rules, parts = model.shareable(), Graph(), {}, {}, []
    for number, part in enumerate(model.extractor.parts, start=1):
        found, ending = part.onnx(), f"_{number}" * (number > 1)
        parts.append(graph.include(found.graph, found.output, f"image{ending}"))
        shapes[f"image{ending}"] = found.image_shape
        rule = {"draft": part.decode_side, "resample": "bicubic", "mode": "RGB"} | found.resize
        rule |= {"reading": part.reading and asdict(part.reading)}
        rules[f"resize{ending}"] = json.dumps(rule)
    features = graph.op("Concat", *parts, axis=1)
    op, index, calibration = graph.op, model.training_index, model.target.calibration
    scores = model.head.onnx(graph, _transformed(graph, features, model.transform))
    logits = op("Add", op("Mul", scores, calibration.inverse_temperature), calibration.offsets)
    chances = model.target.onnx_probabilities(graph, logits)
    outputs: Any = {"probabilities": (chances, [1, len(model.classes)])}
    if index.unknown_beyond is not None and index.sketch.rows.size <= _LARGEST_SKETCH_VALUES:
        distance = _distance_to_nearest(graph, features, index.sketch)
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
