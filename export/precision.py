"""Converts an FP32 graph to FP16 or static INT8.

Only the network's body is rounded. Its last layers are tiny, and rounding them or the decoding of boxes would
make boxes and scores move in steps.
"""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge.arrays import Floats, Image
from edge.inference import providers
from edge.inference.model_folder import INPUT_NAME
from edge.inference.session import open_graph
from export.graphs import needed_for

LAYERS = {"Conv", "ConvTranspose", "Gemm"}
# These take nothing but data. The others below take data first, and then sizes or indices.
ARITHMETIC = {*LAYERS, "Add", "Clip", "Concat", "Mul", "BatchNormalization"}
ONE_INPUT = {
    *("Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Softplus"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "Slice", "Split", "Pad"),
}
# Those that ONNX Runtime's CPU provider has integer kernels for, or folds into one.
INTEGER_ON_CPU = [
    *("Conv", "Relu", "Clip", "LeakyRelu", "Sigmoid", "Add", "Mul"),
    *("Concat", "Split", "Resize", "MaxPool", "GlobalAveragePool"),
]

GROUP_PX = 4
# The usual first layer, which halves the picture.
STEM = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "dilations": [1, 1], "group": 1}


def simplified(graph: bytes) -> onnx.ModelProto:
    """The graph with constants and batch statistics folded, every node named, and every shape inferred."""
    with tempfile.TemporaryDirectory() as scratch:
        providers.save_folded(graph, path := Path(scratch, "simple.onnx"))
        model = onnx.load(path)
    domains = {node.domain for node in model.graph.node}
    used = [each for each in model.opset_import if each.domain in domains]
    del model.opset_import[:]
    model.opset_import.extend(used)
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{number}"
    return onnx.shape_inference.infer_shapes(model)


def body(graph: onnx.GraphProto) -> set[str]:
    """The names of the nodes that are rounded: those from the first layers up to, but not including, the
    last.
    """
    makers = {name: node for node in graph.node for name in node.output}

    def is_layer(node: onnx.NodeProto) -> bool:
        maker = makers.get(node.input[0]) if node.op_type in LAYERS else None
        if maker and maker.op_type == "Transpose":
            maker = makers.get(maker.input[0], maker)
        # A convolution over a softmax is how YOLOv8 takes the mean of an edge's distribution.
        return node.op_type in LAYERS and not (maker and maker.op_type == "Softmax")

    from_layers: set[str] = set()
    for node in graph.node:
        if is_layer(node) or (node.op_type != "Shape" and from_layers.intersection(node.input)):
            from_layers.update(node.output)
    to_layers: set[str] = set()
    for node in reversed(graph.node):
        if is_layer(node) or to_layers.intersection(node.output):
            to_layers.update(node.input)
    return {node.name for node in graph.node if from_layers & to_layers & set(node.output)}


def to_fp16(simple: onnx.ModelProto) -> bytes:
    """The graph with its body in FP16.

    ONNX Runtime's own converter is not used, because it also rounds between the nodes that it leaves in FP32.
    """
    model = onnx.load_from_string(simple.SerializeToString())
    graph, inner = model.graph, body(model.graph)
    weights = {each.name: each for each in graph.initializer}
    halves: set[str] = set()
    converted: set[str] = set()
    nodes: list[onnx.NodeProto] = []

    def as_type(name: str, half: bool) -> str:
        if not name or (name in halves) == half:
            return name
        twin = f"{name}/{'fp16' if half else 'fp32'}"
        if twin not in converted and name in weights:
            weights[twin] = numpy_helper.from_array(
                numpy_helper.to_array(weights[name]).astype(np.half), twin
            )
        elif twin not in converted:
            kind = TensorProto.FLOAT16 if half else TensorProto.FLOAT
            nodes.append(helper.make_node("Cast", [name], [twin], twin, to=kind))
        converted.add(twin)
        return twin

    for node in graph.node:
        half = node.name in inner and node.op_type in ARITHMETIC | ONE_INPUT
        half = half and (node.op_type in LAYERS or bool(halves.intersection(node.input)))
        data = len(node.input) if node.op_type in ARITHMETIC else 1
        if node.op_type != "Shape":
            node.input[:] = [as_type(name, half and n < data) for n, name in enumerate(node.input)]
        halves.update(node.output if half else ())
        nodes.append(node)
    read = {name for node in nodes for name in node.input}
    kept = [each for name, each in weights.items() if name in read or f"{name}/fp16" not in weights]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    return bytes(onnx.shape_inference.infer_shapes(model).SerializeToString())


def to_int8(simple: onnx.ModelProto, batches: Sequence[Image], averaged: bool) -> bytes:
    """The INT8 file for CPUs. Ranges are the extremes over all batches or, if `averaged`, their mean."""
    from onnxruntime.quantization import QuantType

    return _quantised(
        simple,
        batches,
        INTEGER_ON_CPU,
        activation_type=QuantType.QUInt8,
        # Seven-bit weights: x86 without VNNI sums pairs of products in 16 bits, which eight overflow.
        reduce_range=True,
        extra_options={"CalibMovingAverage": averaged},
    )


def to_tensorrt_int8(simple: onnx.ModelProto, batches: Sequence[Image], averaged: bool) -> bytes:
    """The INT8 file for TensorRT.

    It takes only signed, symmetric quantisation and float biases, and fuses best where outputs are not
    quantised.
    """
    from onnxruntime.quantization import QuantType

    return _quantised(
        simple,
        batches,
        ["Conv"],
        activation_type=QuantType.QInt8,
        extra_options={
            "CalibMovingAverage": averaged,
            "ActivationSymmetric": True,
            "QuantizeBias": False,
            "OpTypesToExcludeOutputQuantization": ["Conv"],
        },
    )


class _Batches:
    """Feeds calibration batches to ONNX Runtime's quantiser."""

    def __init__(self, batches: Iterable[Image]) -> None:
        self._feeds = ({INPUT_NAME: batch} for batch in batches)

    def get_next(self) -> dict[str, Image] | None:
        return next(self._feeds, None)


def _quantised(simple: onnx.ModelProto, batches: Sequence[Image], kinds: list[str], **options: Any) -> bytes:
    from onnxruntime import quantization

    inner = body(simple.graph)
    with tempfile.TemporaryDirectory() as scratch, _without_advice():
        source, target = Path(scratch, "fp32.onnx"), Path(scratch, "int8.onnx")
        onnx.save(simple, source)
        quantization.quantize_static(
            source,
            target,
            _Batches(batches),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=kinds,
            nodes_to_exclude=[node.name for node in simple.graph.node if node.name not in inner],
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            **options,
        )
        return target.read_bytes()


@contextmanager
def _without_advice() -> Iterator[None]:
    logging.disable(logging.WARNING)  # the quantiser gives it on the root logger
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def with_fast_stems(graph: bytes, example: Floats) -> bytes:
    """Rewrites the first convolution of a CPU's INT8 file to be faster, with the same results.

    The picture's bytes go straight in, without being turned into floats and back. ONNX Runtime's fast kernel
    needs a multiple of four channels, so each four pixels of a row are read as twelve channels.

    `example` has the shape of an input. Every input's width must be a multiple of GROUP_PX.
    """
    model = onnx.load_from_string(graph)
    for conv in [node for node in model.graph.node if node.op_type == "Conv"]:
        said = {each.name: helper.get_attribute_value(each) for each in conv.attribute}
        if all(said.get(name) == value for name, value in STEM.items()):
            _rewrite_stem(model, conv, example)
    kept = needed_for(model.graph, [each.name for each in model.graph.output])
    model.graph.CopyFrom(
        helper.make_graph(kept[0], "treescout", model.graph.input, model.graph.output, kept[1])
    )
    return bytes(model.SerializeToString())


def _rewrite_stem(model: onnx.ModelProto, conv: onnx.NodeProto, example: Floats) -> None:
    """Replaces this convolution if it reads the picture's bytes, and otherwise leaves the graph alone."""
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
    if weights.shape[1] != 3 or not (
        found := _input_scaling(model, makers[picture.input[0]].input[0], example)
    ):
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


def _input_scaling(model: onnx.ModelProto, tensor: str, example: Floats) -> tuple[slice, float, int] | None:
    """The channel order, scale and zero point that turn the picture's bytes into this tensor.

    None if the tensor is anything more than that.
    """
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
