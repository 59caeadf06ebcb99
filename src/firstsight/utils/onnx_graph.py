"""Writing ONNX graphs as ordinary expressions, and running them."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from importlib import import_module
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from firstsight.errors import FirstsightError

Shape = list[int | str]

FLOAT, UINT8, INT32, INT64, DOUBLE = 1, 2, 6, 7, 11  # ONNX's numbers for these types
_EXPANDED = "expanded/"
_LARGE_CONSTANT = 4096  # numbers
RUNTIME_OPS = "com.microsoft"  # ONNX Runtime's fused operators
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_NO_GPU = (
    "--device cuda needs an NVIDIA GPU, and none was found. If there is one, install the 'torch' "
    "extra with CUDA, or for an .onnx backbone onnxruntime-gpu in place of onnxruntime."
)


class _Node(NamedTuple):
    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass
class Graph:
    nodes: list[_Node] = field(default_factory=list)
    constants: dict[str, np.ndarray] = field(default_factory=dict)  # each named by its content
    coarse_constants: set[str] = field(default_factory=set)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node and returns its output's name. An input that is no name is a constant."""
        return self.op_with_outputs(1, kind, *inputs, **attributes)[0]

    def op_with_outputs(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [f"{len(self.nodes)}.{number}" for number in range(count)]
        self.nodes.append(_Node(kind, names, outputs, attributes))
        return outputs

    def product_of_bytes(self, codes: str, weights: np.ndarray) -> str:
        """uint8 times int8, exactly. With signed weights, AVX2 would saturate at 16 bits."""
        return self.op("MatMulInteger", codes, weights.view(np.uint8) ^ 128, "", np.uint8(128))

    def windows(
        self, x: str, axes: tuple[int, int], counts: tuple[int, int], unit: int = 1
    ) -> list[str]:
        """Parts of about one size, in whole units, row by row."""
        parts = [x]
        for axis, count in zip(axes, counts, strict=True):
            units = self.op("Div", self.op("Shape", x, start=axis, end=axis + 1), [unit])
            size = self.op("Div", self.op("Cast", units, to=FLOAT), float(count))
            rounded = (self.op("Round", self.op("Mul", size, float(n))) for n in range(count + 1))
            ends = [self.op("Cast", end, to=INT64) for end in rounded]
            spans = list(pairwise(self.op("Mul", end, [unit]) for end in ends))
            parts = [self.op("Slice", part, *span, [axis]) for part in parts for span in spans]
        return parts

    def top_k(self, values: str, k: int) -> tuple[str, str]:
        """The k smallest and their places. Ties go to the earlier place."""
        smallest, places = self.op_with_outputs(2, "TopK", values, [k], largest=0)
        return smallest, places

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = np.asarray(array, np.float32 if array.dtype.kind == "f" else None, order="C")
        digest = sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        self.constants[name := f"c{digest.hexdigest()[:12]}"] = array
        return name

    def coarse(self, matrix: np.ndarray) -> str:
        """A constant for which a byte a number is enough, if the graph is made compact."""
        self.coarse_constants.add(name := self.constant(matrix))
        return name

    def compact(self) -> "Graph":
        """With its large constants in 16 bits or fewer. A runtime expands them as it loads it.

        That is for models on 8-bit backbones, whose own rounding is far larger.
        """
        small, names = Graph(), dict[str, str]()
        for name, array in self.constants.items():
            if array.size >= _LARGE_CONSTANT and array.ndim > 1:
                names[name] = _in_fewer_bits(small, array, name in self.coarse_constants)
        whole = Graph(constants={n: a for n, a in self.constants.items() if n not in names})
        whole.include(small, "", "", _EXPANDED)
        names = {old: n if n in small.constants else _EXPANDED + n for old, n in names.items()}
        for node in self.nodes:
            whole.nodes.append(node._replace(inputs=[names.get(n, n) for n in node.inputs]))
        return whole

    def include(self, other: "Graph", output: str, image: str, prefix: str = "") -> str:
        """Applies another graph to `image`, and returns what its `output` is called here."""
        prefix = prefix or f"{len(self.nodes)}/"

        def renamed(name: str) -> str:
            if not name or name in other.constants:
                return name
            return image if name == "image" else prefix + name

        for node in other.nodes:
            inputs, outputs = list(map(renamed, node.inputs)), list(map(renamed, node.outputs))
            self.nodes.append(node._replace(inputs=inputs, outputs=outputs))
        self.constants |= other.constants
        self.coarse_constants |= other.coarse_constants
        return renamed(output)

    def serialised(
        self,
        images: Mapping[str, Shape],
        outputs: Mapping[str, tuple[str, Shape | None]],
        **metadata: str,
    ) -> bytes:
        """A model from inputs of bytes to outputs of floats, each a tensor here and its shape."""
        from onnx import TensorProto, helper, numpy_helper

        named = [_Node("Identity", [tensor], [name], {}) for name, (tensor, _) in outputs.items()]
        nodes = _needed_for(set(outputs), self.nodes + named)
        used = {name for node in nodes for name in node.inputs}
        info = helper.make_tensor_value_info
        graph = helper.make_graph(
            [helper.make_node(*node[:3], **node.attributes) for node in nodes],
            "firstsight",
            [info(name, TensorProto.UINT8, shape) for name, shape in images.items()],
            [info(name, TensorProto.FLOAT, shape) for name, (_, shape) in outputs.items()],
            [
                numpy_helper.from_array(a, name)
                for name, a in self.constants.items()
                if name in used
            ],
        )
        opsets = [helper.make_opsetid("", 18)]
        if any(node.attributes.get("domain") == RUNTIME_OPS for node in nodes):
            opsets.append(helper.make_opsetid(RUNTIME_OPS, 1))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())


def _in_fewer_bits(graph: Graph, array: np.ndarray, is_coarse: bool) -> str:
    op = graph.op
    if array.dtype == np.int8 and array.shape[-1] % 8 == 0 and (np.abs(array) == 1).all():
        bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.int8)
        eights = op("Cast", np.packbits(array > 0, axis=-1), to=INT32)
        return op("Reshape", op("Gather", 2 * bits - 1, eights), array.shape)
    if array.dtype != np.float32:
        return graph.constant(array)
    steps = np.abs(array).max(axis=-2 if is_coarse else None, keepdims=True) / 127 + 1e-30
    codes = np.rint(array / steps).astype(np.int8) if is_coarse else (array / steps).astype("f2")
    graph.constants[name := f"{graph.constant(codes)}.small"] = codes  # which stays as it is
    return op("Mul", op("Cast", name, to=FLOAT), steps)


def _needed_for(wanted: set[str], nodes: list[_Node]) -> list[_Node]:
    needed = []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            needed.append(node)
            wanted.update(node.inputs)
    return needed[::-1]


class OnnxFeatures(NamedTuple):
    """A graph from `image`, RGB bytes of any size, to the tensor named `output`."""

    graph: Graph
    output: str
    resize: dict[str, Any] | None  # a rule that gives a size which the graph leaves as it is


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
