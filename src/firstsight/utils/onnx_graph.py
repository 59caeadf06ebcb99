"""Writing ONNX graphs as ordinary expressions, and running them."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from firstsight.errors import FirstsightError

Shape = list[int | str]

FLOAT, UINT8, DOUBLE = 1, 2, 11  # ONNX's numbers for these types
RUNTIME_OPS = "com.microsoft"  # ONNX Runtime's fused operators
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_NO_GPU = (
    "--device cuda needs an NVIDIA GPU, and none was found. If there is one, install the 'torch' "
    "extra with CUDA, or for an .onnx backbone onnxruntime-gpu in place of onnxruntime."
)


@dataclass
class Graph:
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node and returns its output's name. An input that is no name is a constant."""
        from onnx.helper import make_node

        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(make_node(kind, names, [f"{kind}_{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def op_with_outputs(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        first = self.op(kind, *inputs, **attributes)
        self.nodes[-1].output.extend(f"{first}_{number}" for number in range(1, count))
        return list(self.nodes[-1].output)

    def top_k(self, values: str, k: int) -> tuple[str, str]:
        """The k smallest and their places. Ties go to the earlier place."""
        smallest, places = self.op_with_outputs(2, "TopK", values, [k], largest=0)
        return smallest, places

    def constant(self, value: Any) -> str:
        from onnx.numpy_helper import from_array

        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(from_array(array, f"constant_{len(self.constants)}"))
        return str(self.constants[-1].name)

    def include(self, other: "Graph", output: str, image: str) -> str:
        """Takes in another graph's nodes, with its input renamed. Returns its output's new name."""

        def renamed(name: str) -> str:
            return image if name == "image" else name and f"{image}/{name}"

        for node in other.nodes:
            node.input[:] = map(renamed, [*node.input])
            node.output[:] = map(renamed, [*node.output])
        for constant in other.constants:
            constant.name = renamed(constant.name)
        self.nodes += other.nodes
        self.constants += other.constants
        return renamed(output)

    def serialised(
        self,
        images: Mapping[str, Shape],
        outputs: Mapping[str, tuple[str, Shape | None]],
        **metadata: str,
    ) -> bytes:
        """A model from inputs of bytes to outputs of floats, each a tensor here and its shape."""
        from onnx import TensorProto, helper

        info = helper.make_tensor_value_info
        graph = helper.make_graph(
            self.nodes
            + [
                helper.make_node("Identity", [tensor], [name])
                for name, (tensor, _) in outputs.items()
            ],
            "firstsight",
            [info(name, TensorProto.UINT8, shape) for name, shape in images.items()],
            [info(name, TensorProto.FLOAT, shape) for name, (_, shape) in outputs.items()],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 18)]
        if any(node.domain == RUNTIME_OPS for node in self.nodes):
            opsets.append(helper.make_opsetid(RUNTIME_OPS, 1))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())


class OnnxFeatures(NamedTuple):
    """A graph from `image` to the tensor named `output`, and the rule to resize images by."""

    graph: Graph
    output: str
    image_shape: Shape
    resize: dict[str, Any]


@cache
def _runtime() -> Any:
    """ONNX Runtime, without telemetry. If the program has imported it, its own choice stands."""
    if "onnxruntime" not in sys.modules:
        is_unset = "ORT_DISABLE_TELEMETRY" not in os.environ
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read on import
        import_module("onnxruntime").disable_telemetry_events()
        if is_unset:
            del os.environ["ORT_DISABLE_TELEMETRY"]
    return import_module("onnxruntime")


def open_session(
    model: bytes | str, device: str = "cpu", data_files: Mapping[str, bytes] | None = None
) -> Any:
    """One thread for each image: that keeps every core busy, and no image affects another.

    `data_files` stand in for the files of those names in which the model keeps its weights.
    """
    onnxruntime = _runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Releases that lack this follow any link by themselves.
    if data_files and hasattr(options, "add_external_initializers_from_files_in_memory"):
        contents = list(data_files.values())
        options.add_external_initializers_from_files_in_memory(
            list(data_files), contents, list(map(len, contents))
        )
    provider = _PROVIDERS[device]
    if provider not in onnxruntime.get_available_providers():
        raise FirstsightError(_NO_GPU)
    try:
        session = onnxruntime.InferenceSession(model, options, providers=[provider])
    except Exception as error:  # its exceptions share no base class
        raise FirstsightError(f"ONNX Runtime cannot load the backbone: {error}") from error
    if provider not in session.get_providers():  # it falls back to the CPU with only a log line
        raise FirstsightError(_NO_GPU)
    return session
