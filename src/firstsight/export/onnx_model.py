"""A whole model as one ONNX graph, from an image's bytes to calibrated probabilities."""

import json
from base64 import b64encode
from pathlib import Path
from typing import Any

from firstsight import __version__
from firstsight.model.exported import input_name
from firstsight.model.model import Model
from firstsight.utils.onnx_graph import Graph


def exported(model: Model) -> bytes:
    """Each part of combined features resizes in its own way, and has an input of its own."""
    model.stored()  # which an export refuses
    graph, shapes, rules, parts = Graph(), {}, {}, []
    for number, part in enumerate(model.extractor.parts):
        found, name = part.onnx(), input_name(number)
        parts.append(graph.include(found.graph, found.output, name))
        shapes[name] = found.image_shape
        rule = {"draft": part.decode_side, "resample": "bicubic", "mode": "RGB"} | found.resize
        rule |= {"reading": part.reading and part.reading.stored()}
        rules[name.replace("image", "resize")] = json.dumps(rule)
    tensors = model.onnx(graph, graph.op("Concat", *parts, axis=1))
    row: Any = [1, len(model.classes)]
    outputs = {n: (t, [1] if n in ("score", "unknown") else row) for n, t in tensors.items()}
    notes = {"classes": json.dumps(model.classes), "model": model.identifier, **rules}
    return graph.serialised(
        shapes, outputs, **notes, firstsight=__version__, firstsight_model=_facts(model)
    )


def _facts(model: Model) -> str:
    """What firstsight itself needs, to take the file as a model."""
    inputs = [part.spec() for part in model.extractor.parts]
    for spec in inputs:
        spec |= {"path": Path(spec["path"]).name} if spec.get("path") else {}
    target = model.target.as_classification("export")
    facts = {
        "target": model.target.kind,
        "classifier": model.classifier,
        "weights": target.weights.tolist(),
        "decision": target.decision.tolist(),
        "min_recall": target.min_recall,
        "inputs": [
            {k: v for k, v in spec.items() if k not in ("tuning", "layers")} for spec in inputs
        ],
        "hashes": b64encode(model.training_images.hashes.tobytes()).decode(),
    }
    return json.dumps(facts)
