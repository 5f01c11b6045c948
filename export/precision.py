"""An FP32 graph in FP16 or static INT8.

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

from edge.arrays import Image
from edge.inference import providers
from edge.inference.model_folder import INPUT_NAME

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


def simplified(graph: bytes) -> onnx.ModelProto:
    """With constants and batch statistics folded, every node named, and every tensor's shape inferred."""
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
    """The names of the nodes from the first layers up to, but without, the last."""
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
    """ONNX Runtime's own converter would also round between the nodes that it leaves in FP32."""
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
    """For CPUs. Ranges are the batches' extremes or, if `averaged`, the mean of each batch's."""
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
    """TensorRT takes only signed, symmetric Q/DQ and float biases, and fuses best if outputs have none."""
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
    """A calibration data reader."""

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
