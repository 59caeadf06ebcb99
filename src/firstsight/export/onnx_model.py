"""A whole model as one ONNX graph, from an image's bytes to calibrated probabilities."""

import json
from base64 import b64encode
from dataclasses import asdict
from pathlib import Path
from typing import Any

from onnx import TensorProto

from firstsight import __version__
from firstsight.export.onnx_inputs import input_name
from firstsight.model.model import Model
from firstsight.model.training_index import Sketch
from firstsight.targets.defects import Defects
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import unit_rows
from firstsight.utils.onnx_graph import Graph

_LARGEST_SKETCH_VALUES = 50_000_000


def exported(model: Model) -> bytes:
    """Each part of combined features resizes in its own way, and has an input of its own."""
    model = model.shareable()
    graph = Graph()
    shapes = {}
    rules = {}
    parts = []
    for number, part in enumerate(model.extractor.parts):
        found, name = part.onnx(), input_name(number)
        parts.append(graph.include(found.graph, found.output, name))
        shapes[name] = found.image_shape
        rule = {"draft": part.decode_side, "resample": "bicubic", "mode": "RGB"} | found.resize
        rule |= {"reading": part.reading and asdict(part.reading)}
        rules[name.replace("image", "resize")] = json.dumps(rule)
    features = graph.op("Concat", *parts, axis=1)
    op, index, target = graph.op, model.training_index, model.target
    scores = model.head.onnx(graph, _transformed(graph, features, model.transform))
    logits = op(
        "Add", op("Mul", scores, target.calibration.inverse_temperature), target.calibration.offsets
    )
    shape: Any = [1, len(model.classes)]
    outputs: Any = {"probabilities": (target.onnx_probabilities(graph, logits), shape)}
    if isinstance(target, Defects):
        outputs = {"score": (op("Exp", op("Gather", logits, 1, axis=1)), [1])}
    if index.unknown_beyond is not None and index.sketch.rows.size <= _LARGEST_SKETCH_VALUES:
        distance = _distance_to_nearest(graph, features, index.sketch)
        outputs["unknown"] = op("Div", distance, max(index.unknown_beyond, 1e-30)), [1]
    outputs["answer"] = target.onnx_answer(graph, op("Add", logits, target.decision)), shape
    outputs["logits"] = logits, shape
    notes = {"classes": json.dumps(model.classes), "model": model.identifier, **rules}
    return graph.serialised(
        shapes, outputs, **notes, firstsight=__version__, firstsight_model=_facts(model)
    )


def _facts(model: Model) -> str:
    """What firstsight itself needs, to take the file as a model."""
    inputs = [part.spec() for part in model.extractor.parts]
    for spec in inputs:
        spec |= {"path": Path(spec["path"]).name} if spec.get("path") else {}
    facts = {
        "target": model.target.kind,
        "classifier": model.head.classifier,
        "weights": model.target.weights.tolist(),
        "decision": model.target.decision.tolist(),
        "min_recall": model.target.min_recall,
        "inputs": [
            {k: v for k, v in spec.items() if k not in ("tuning", "memory")} for spec in inputs
        ],
        "hashes": b64encode(model.training_index.hashes.tobytes()).decode(),
    }
    return json.dumps(facts)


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
