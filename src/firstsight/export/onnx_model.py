"""A whole model as one ONNX graph, from an image's bytes to its answer."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from firstsight import __version__
from firstsight.features.extractor import Extractor
from firstsight.features.onnx_resizing import ANY_SIZE
from firstsight.model.exported import UNSEALED, input_name, sealed
from firstsight.model.model import Model
from firstsight.utils.onnx_graph import Graph, OnnxFeatures, Shape

_SHAPES: dict[str, Shape] = {"score": [1], "unknown": [1], "value": [1], "interval": [1, 2]}


def exported(model: Model) -> bytes:
    """It has one input, unless its images have more than three bands. Then each three have one."""
    model.stored()  # which an export refuses
    parts, graph = model.extractor.parts, Graph()
    readings = list(dict.fromkeys(part.reading for part in parts))
    found = [part.onnx() for part in parts]
    features = [
        graph.include(one.graph, one.output, input_name(readings.index(part.reading)))
        for part, one in zip(parts, found, strict=True)
    ]
    tensors = model.onnx(graph, graph.op("Concat", *features, axis=1))
    row: Shape = [1, model.target.objective.width]
    outputs = {name: (tensor, _SHAPES.get(name, row)) for name, tensor in tensors.items()}
    inputs = {input_name(number): ANY_SIZE for number in range(len(readings))}
    notes = {"classes": json.dumps(model.classes), "model": model.identifier}
    for name, reading in zip(inputs, readings, strict=True):
        rule = _resize_rule(model.extractor, found) | {"reading": reading and asdict(reading)}
        notes[name.replace("image", "resize")] = json.dumps(rule)
    notes |= {"firstsight": __version__, "firstsight_model": _facts(model), "sha256": UNSEALED}

    graph = graph.compact() if model.extractor.is_rounded else graph
    content = graph.serialised(inputs, outputs, **notes)
    if model.max_size and len(content) > model.max_size:  # no answer rests on this output
        outputs.pop("unknown", None)
        content = graph.serialised(inputs, outputs, **notes)
    return sealed(content)


def _resize_rule(extractor: Extractor, parts: list[OnnxFeatures]) -> dict[str, Any]:
    """For a program that resizes the image itself: a size at which that changes little."""
    roomy = {"patch": 1, "patches": (4 * max(64, extractor.decode_side)) ** 2}
    rule = parts[0].resize if len(parts) == 1 else None
    return {"draft": extractor.decode_side, "resample": "bicubic", "mode": "RGB"} | (rule or roomy)


def _facts(model: Model) -> str:
    """What firstsight needs to take the file as a model. It says nothing of any training image."""
    stored = model.target.stored() | (model.subjects.stored() if model.subjects else {})
    arrays = {name: part.tolist() for name, part in stored.items() if isinstance(part, np.ndarray)}
    values = {name: part for name, part in stored.items() if name not in arrays}
    own = {"target": model.target.kind, "classifier": model.classifier, "arrays": arrays}
    return json.dumps(values | own)
