"""Reads an ONNX file from another tool."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, external_data_helper, numpy_helper

from edge.arrays import Floats
from edge.errors import InputError
from edge.inference import providers
from export.nodes import IR_VERSION, OPSET, opset_of, sort_nodes
from export.source import Source, blamed_on, yolo_facts

OLDEST_OPSET = 13  # the first with INT8 ranges for each channel
ROUNDED = {"QuantizeLinear", "DequantizeLinear", "QLinearConv", "ConvInteger"}
# What exporters add to a file's name for the file that holds its weights.
WEIGHTS_ENDINGS = (".data", "_data")


def read_onnx(path: Path, branch: str | None = None, trust: bool = False) -> Source:
    with blamed_on(path, "not an ONNX file, or a damaged one"):
        model = onnx.load(path, format="protobuf", load_external_data=False)
        opset = opset_of(model)
        sort_nodes(model.graph)
    graph = model.graph
    if any(node.op_type in ROUNDED for node in graph.node):
        raise InputError(path, "is already in INT8: give the FP32 or FP16 file, from which that is made")
    with blamed_on(path, "its weights cannot be read"):
        _load_weights(path, model, trust)
        _widen(model)
    weights = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in weights]  # old exporters list both
    del graph.input[:]
    graph.input.extend(inputs)
    if branch:
        if not any(branch in node.output for node in graph.node):
            raise InputError(path, f"--branch names '{branch}', but the graph has no such tensor")
        del graph.output[:]
        graph.output.append(onnx.helper.make_tensor_value_info(branch, TensorProto.FLOAT, None))
    facts = yolo_facts(path, "ONNX", {each.key: each.value for each in model.metadata_props})
    model.ir_version = IR_VERSION
    with blamed_on(path, "ONNX Runtime cannot load it"):
        original = providers.load_graph(model.SerializeToString())
        if opset < OLDEST_OPSET:
            model = onnx.version_converter.convert_version(model, OPSET)

    def run(batch: Floats) -> list[Floats]:
        """A Siamese pair is given the same crop twice."""
        return list(original.run(None, {each.name: batch for each in original.get_inputs()}))

    return Source(model, run, facts)


def _load_weights(path: Path, model: onnx.ModelProto, trust: bool) -> None:
    """A graph may name any file as its weights, and that would be copied into a folder that gets shared."""
    own = [path.name + ending for ending in WEIGHTS_ENDINGS]
    for part in _parts(model):
        if isinstance(part, TensorProto) and external_data_helper.uses_external_data(part):
            named = [each.value for each in part.external_data if each.key == "location"]
            if not trust and (others := [name for name in named if name not in own]):
                fix = "add --trust if you trust where it came from"
                raise InputError(path, f"would copy the file {others[0]!r} into the model as weights: {fix}")
            external_data_helper.load_external_data_for_tensor(part, str(path.parent))
            part.data_location = TensorProto.DEFAULT
            del part.external_data[:]


def _widen(model: onnx.ModelProto) -> None:
    """Whatever is FP16 becomes FP32, which holds the same weights exactly."""
    for part in _parts(model):
        if isinstance(part, TensorProto) and part.data_type == TensorProto.FLOAT16:
            part.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(part).astype(np.float32), part.name))
        elif isinstance(part, onnx.TypeProto.Tensor) and part.elem_type == TensorProto.FLOAT16:
            part.elem_type = TensorProto.FLOAT
        elif isinstance(part, onnx.AttributeProto) and part.name in ("to", "dtype"):
            part.i = TensorProto.FLOAT if part.i == TensorProto.FLOAT16 else part.i


def _parts(message: Any) -> Iterator[Any]:
    """Every message within it. onnx's own search for tensors misses sparse ones."""
    yield message
    if not isinstance(message, TensorProto):
        for field, value in message.ListFields():
            if field.message_type:
                for each in [value] if hasattr(value, "ListFields") else value:
                    yield from _parts(each)
