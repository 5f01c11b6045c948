"""A faster first layer for the INT8 file of a CPU, with the same results.

The picture's bytes go straight in, where they would be turned into floats and back. And ONNX Runtime's fast
kernel needs a multiple of four channels, so each four pixels of a row are read as twelve channels.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge.arrays import Floats
from edge.inference.model_folder import INPUT_NAME
from edge.inference.session import open_graph
from export.nodes import needed_for

GROUP_PX = 4
# The usual first layer, which halves the picture.
STEM = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "dilations": [1, 1], "group": 1}


def with_fast_stems(graph: bytes, example: Floats) -> bytes:
    """`example` has the shape of an input. Every input's width must be a multiple of GROUP_PX."""
    model = onnx.load_from_string(graph)
    for conv in [node for node in model.graph.node if node.op_type == "Conv"]:
        said = {each.name: helper.get_attribute_value(each) for each in conv.attribute}
        if all(said.get(name) == value for name, value in STEM.items()):
            _rewrite(model, conv, example)
    kept = needed_for(model.graph, [each.name for each in model.graph.output])
    model.graph.CopyFrom(
        helper.make_graph(kept[0], "treescout", model.graph.input, model.graph.output, kept[1])
    )
    return bytes(model.SerializeToString())


def _rewrite(model: onnx.ModelProto, conv: onnx.NodeProto, example: Floats) -> None:
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    given = [makers.get(name) for name in conv.input]
    readers = [node for node in graph.node if conv.output[0] in node.input]
    kinds = [node and node.op_type for node in (*given, *readers)]
    if kinds != ["DequantizeLinear"] * 3 + ["QuantizeLinear"]:
        return
    stored = {each.name: each for each in graph.initializer}
    picture, *constants = (makers[name] for name in conv.input)
    (weights, scales), (bias, bias_scales) = (
        [numpy_helper.to_array(stored[name]) for name in node.input[:2]] for node in constants
    )
    if weights.shape[1] != 3 or not (found := _scaling(model, makers[picture.input[0]].input[0], example)):
        return
    order, scale, zero = found
    filters = len(weights)
    new: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str | Floats, **attributes: object) -> str:
        name = f"{conv.name}/fast_{len(new)}"
        names = [each if isinstance(each, str) else f"{name}/{n}" for n, each in enumerate(inputs)]
        arrays = [
            (each, label) for each, label in zip(inputs, names, strict=True) if not isinstance(each, str)
        ]
        graph.initializer.extend(numpy_helper.from_array(*each) for each in arrays)
        new.append(helper.make_node(operator, names, [name], name, **attributes))  # type: ignore[arg-type]
        return name

    def twice(values: Floats, value_scales: Floats) -> str:
        tiled = np.tile(value_scales, 2).astype(np.float32)
        return add("DequantizeLinear", values, tiled, np.zeros(2 * filters, values.dtype), axis=0)

    # Each group gives two cells, from pixels 3 to 5 and 5 to 7 of it and the group before.
    wide = np.zeros((2, filters, 3, 3, 2 * GROUP_PX), weights.dtype)
    wide[0, ..., 3:6] = wide[1, ..., 5:8] = weights[:, order]
    wide = (
        wide.reshape(2 * filters, 3, 3, 2, GROUP_PX).transpose(0, 4, 1, 2, 3).reshape(2 * filters, -1, 3, 2)
    )
    bias = np.rint(bias * bias_scales / (scale * scales)).astype(np.int32)
    groups = add(
        "Transpose", add("Reshape", INPUT_NAME, np.array([0, 0, -1, 3 * GROUP_PX])), perm=[0, 3, 1, 2]
    )
    fed = add("DequantizeLinear", groups, np.array(scale, np.float32), np.array(zero, np.uint8))
    inputs = fed, twice(wide, scales), twice(np.tile(bias, 2), scale * scales)
    cells = add("Conv", *inputs, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 1, 1, 0])
    rounded = add("Transpose", add("QuantizeLinear", cells, *readers[0].input[1:]), perm=[0, 2, 3, 1])
    add("Transpose", add("Reshape", rounded, np.array([0, 0, -1, filters])), perm=[0, 3, 1, 2])
    new[-1].output[0] = readers[0].output[0]
    nodes = [*new, *(node for node in graph.node if node != readers[0])]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))


def _scaling(model: onnx.ModelProto, tensor: str, example: Floats) -> tuple[slice, float, int] | None:
    """The order, scale and zero that make a tensor of the picture's bytes, if they are all that it takes."""
    nodes, constants = needed_for(model.graph, [tensor])
    output = helper.make_tensor_value_info(tensor, TensorProto.FLOAT, None)
    part = helper.make_graph(nodes, "start", model.graph.input, [output], constants)
    start = helper.make_model(part, opset_imports=model.opset_import, ir_version=model.ir_version)
    noise = np.random.default_rng(0).integers(0, 256, example.shape, np.uint8)
    values = open_graph(start.SerializeToString(), "fp32").run(noise)[0].transpose(0, 2, 3, 1)
    if values.shape != noise.shape:
        return None
    scale = float(np.ptp(values)) / int(np.ptp(noise))
    zero = round(int(noise.min()) - float(values.min()) / scale) if scale else -1
    for order in slice(None), slice(None, None, -1):
        if 0 <= zero < 256 and np.allclose(
            (noise[..., order] - float(zero)) * scale, values, atol=scale / 100
        ):
            return order, scale, zero
    return None
