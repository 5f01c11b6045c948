"""ONNX graphs: writing small ones, joining them end to end, and reading those of other tools."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, external_data_helper, helper, numpy_helper

from edge.arrays import Floats
from edge.errors import InputError
from edge.inference import providers
from export.network import ForeignNetwork, blamed_on, yolo_metadata

# The newest that every supported ONNX Runtime and TensorRT reads.
OPSET = 17
IR_VERSION = 10
PREPROCESSED = "fed"  # the output of a graph that goes before a network
# From this opset, ReduceMax takes its axes as an input.
AXES_AS_INPUT = 18

OLDEST_OPSET = 13  # the first with INT8 ranges for each channel
INT8_OPERATORS = {"QuantizeLinear", "DequantizeLinear", "QLinearConv", "ConvInteger"}
# What exporters add to a file's name for the file that holds its weights.
WEIGHTS_ENDINGS = (".data", "_data")


class GraphBuilder:
    """Builds a graph node by node.

    A call adds one node and returns the name of its output. Inputs that are not names become constants.
    """

    def __init__(self, prefix: str, opset: int) -> None:
        self._prefix, self._opset = prefix, opset
        self._graph = onnx.GraphProto(name=prefix)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        name = f"{self._prefix}/{operator}_{len(self._graph.node)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._graph.node.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def input(self, name: str, kind: int, shape: Sequence[int | str | None]) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def columns(self, tensor: str, start: int, stop: int) -> str:
        """A slice of the last axis."""
        return self("Slice", tensor, [start], [stop], [-1])

    def largest(self, tensor: str) -> str:
        """The maximum along the last axis, which is dropped."""
        if self._opset < AXES_AS_INPUT:
            return self("ReduceMax", tensor, axes=[-1], keepdims=0)
        return self("ReduceMax", tensor, [-1], keepdims=0)

    def model(self, outputs: Mapping[str, tuple[str, int]], kind: int = onnx.TensorProto.FLOAT) -> bytes:
        """The serialised model. `outputs` maps each output's name to its tensor and its number of axes."""
        for name, (tensor, axes) in outputs.items():
            self._graph.node.append(helper.make_node("Identity", [tensor], [name], f"{self._prefix}/{name}"))
            self._graph.output.append(helper.make_tensor_value_info(name, kind, [None] * axes))
        opsets = [helper.make_opsetid("", self._opset)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=IR_VERSION)
        return bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        name = f"{self._prefix}/constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name


def opset_of(model: onnx.ModelProto) -> int:
    return int(max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx")))


def join_graphs(before: bytes, middle: onnx.ModelProto, after: bytes) -> bytes:
    """One graph in which `before` feeds every input of `middle`, and `after` takes its first outputs.

    Nodes that the result does not need are dropped.
    """
    first, last = onnx.load_from_string(before).graph, onnx.load_from_string(after).graph
    inner = onnx.compose.add_prefix_graph(middle.graph, "source/")
    for each in inner.input:
        first.node.append(helper.make_node("Identity", [PREPROCESSED], [each.name]))
    for given, taken in zip(inner.output, last.input, strict=False):
        inner.node.append(helper.make_node("Identity", [given.name], [taken.name]))
    parts = first, inner, last
    whole = onnx.GraphProto(
        node=[node for part in parts for node in part.node],
        initializer=[each for part in parts for each in part.initializer],
    )
    nodes, constants = needed_for(whole, [output.name for output in last.output])
    graph = helper.make_graph(nodes, "treescout", first.input, last.output, constants)
    model = helper.make_model(
        graph, opset_imports=middle.opset_import, functions=middle.functions, ir_version=IR_VERSION
    )
    return bytes(model.SerializeToString())


def sort_nodes(graph: onnx.GraphProto) -> None:
    """Sorts the nodes topologically. ONNX demands it, but FP16 converters and graph editors neglect it."""
    nodes = list(graph.node)
    makers = {name: number for number, node in enumerate(nodes) for name in node.output if name}
    after = {
        number: [makers[name] for name in (*node.input, *_read_inside(node)) if name in makers]
        for number, node in enumerate(nodes)
    }
    ordered = onnx.GraphProto(node=[nodes[number] for number in TopologicalSorter(after).static_order()])
    del graph.node[:]
    graph.node.extend(ordered.node)


def needed_for(
    graph: onnx.GraphProto, tensors: Sequence[str]
) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
    """The nodes and constants that are needed to compute these tensors."""
    needed, nodes = set(tensors), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input, _read_inside(node))
            nodes.append(node)
    return nodes[::-1], [each for each in graph.initializer if each.name in needed]


def _read_inside(node: onnx.NodeProto) -> list[str]:
    """The names that a node's own graphs read, such as the branches of an If."""
    inner = [each for attribute in node.attribute for each in attribute.g.node]
    return [name for each in inner for name in (*each.input, *_read_inside(each))]


def read_onnx(path: Path, branch: str | None = None, trust: bool = False) -> ForeignNetwork:
    """Reads another tool's ONNX file as FP32. `branch` names a tensor to use as its only output."""
    with blamed_on(path, "not an ONNX file, or a damaged one"):
        model = onnx.load(path, format="protobuf", load_external_data=False)
        opset = opset_of(model)
        sort_nodes(model.graph)
    graph = model.graph
    if any(node.op_type in INT8_OPERATORS for node in graph.node):
        raise InputError(path, "is already in INT8: give the FP32 or FP16 file, from which that is made")
    with blamed_on(path, "its weights cannot be read"):
        _load_weights(path, model, trust)
        _widen_to_fp32(model)
    weights = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in weights]  # old exporters list both
    del graph.input[:]
    graph.input.extend(inputs)
    if branch:
        if not any(branch in node.output for node in graph.node):
            raise InputError(path, f"--branch names '{branch}', but the graph has no such tensor")
        del graph.output[:]
        graph.output.append(onnx.helper.make_tensor_value_info(branch, TensorProto.FLOAT, None))
    metadata = yolo_metadata(path, "ONNX", {each.key: each.value for each in model.metadata_props})
    model.ir_version = IR_VERSION
    with blamed_on(path, "ONNX Runtime cannot load it"):
        original = providers.load_graph(model.SerializeToString())
        if opset < OLDEST_OPSET:
            model = onnx.version_converter.convert_version(model, OPSET)

    def run(batch: Floats) -> list[Floats]:
        """A Siamese pair is given the same crop twice."""
        return list(original.run(None, {each.name: batch for each in original.get_inputs()}))

    return ForeignNetwork(model, run, metadata)


def _load_weights(path: Path, model: onnx.ModelProto, trust: bool) -> None:
    """Loads external weights, from the graph's own weights file unless it is trusted.

    A graph may name any file as its weights, and that file would be copied into a folder that gets shared.
    """
    own = [path.name + ending for ending in WEIGHTS_ENDINGS]
    for part in _nested_messages(model):
        if isinstance(part, TensorProto) and external_data_helper.uses_external_data(part):
            named = [each.value for each in part.external_data if each.key == "location"]
            if not trust and (others := [name for name in named if name not in own]):
                fix = "add --trust if you trust where it came from"
                raise InputError(path, f"would copy the file {others[0]!r} into the model as weights: {fix}")
            external_data_helper.load_external_data_for_tensor(part, str(path.parent))
            part.data_location = TensorProto.DEFAULT
            del part.external_data[:]


def _widen_to_fp32(model: onnx.ModelProto) -> None:
    """Whatever is FP16 becomes FP32, which holds the same weights exactly."""
    for part in _nested_messages(model):
        if isinstance(part, TensorProto) and part.data_type == TensorProto.FLOAT16:
            part.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(part).astype(np.float32), part.name))
        elif isinstance(part, onnx.TypeProto.Tensor) and part.elem_type == TensorProto.FLOAT16:
            part.elem_type = TensorProto.FLOAT
        elif isinstance(part, onnx.AttributeProto) and part.name in ("to", "dtype"):
            part.i = TensorProto.FLOAT if part.i == TensorProto.FLOAT16 else part.i


def _nested_messages(message: Any) -> Iterator[Any]:
    """A protobuf message and every one inside it. onnx's own search for tensors misses sparse ones."""
    yield message
    if not isinstance(message, TensorProto):
        for field, value in message.ListFields():
            if field.message_type:
                for each in [value] if hasattr(value, "ListFields") else value:
                    yield from _nested_messages(each)
