"""A torch module as an ONNX graph, in FP32 or static INT8."""

import io
import logging
import os
import tempfile
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from numpy.typing import NDArray

# Official builds report usage unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from onnxruntime import quantization

# The newest that every supported ONNX Runtime and TensorRT reads.
OPSET = 17
INPUT_NAME = "images"
# Everything else, such as the normalising of an embedding, stays in float.
QUANTISED_OPERATORS = ["Conv", "Relu", "Clip", "Add", "Resize", "MaxPool", "GlobalAveragePool"]


def to_onnx(
    module: torch.nn.Module, example: torch.Tensor, free_axes: Mapping[int, str], outputs: Sequence[str]
) -> bytes:
    """`free_axes` names the input's axes that may differ from the example's."""
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The newer exporter starts at opset 18 and needs onnxscript.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            (example,),
            graph,  # type: ignore[arg-type]
            input_names=[INPUT_NAME],
            output_names=list(outputs),
            dynamic_axes={INPUT_NAME: dict(free_axes)},
            opset_version=OPSET,
            dynamo=False,
        )
    return graph.getvalue()


class _Batches(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, batches: Iterable[NDArray[Any]]) -> None:
        self._feeds = ({INPUT_NAME: batch} for batch in batches)

    def get_next(self) -> dict[str, NDArray[Any]] | None:
        return next(self._feeds, None)


def to_int8(graph: bytes, batches: Iterable[NDArray[Any]], float_modules: Collection[str] = ()) -> bytes:
    """Puts Q/DQ nodes in the graph, with ranges from the sample `batches`.

    `float_modules` are the attribute names of torch layers to leave in float.
    """
    nodes = onnx.load_from_string(graph).graph.node
    left_float = [node.name for node in nodes if set(node.name.split("/")) & set(float_modules)]
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "fp32.onnx"), Path(scratch, "int8.onnx")
        source.write_bytes(graph)
        logging.disable(logging.WARNING)  # it gives advice on the root logger
        try:
            quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
            quantization.quantize_static(
                source,
                target,
                _Batches(batches),
                quant_format=quantization.QuantFormat.QDQ,
                op_types_to_quantize=QUANTISED_OPERATORS,
                nodes_to_exclude=left_float,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                per_channel=True,
                # Seven-bit weights: x86 without VNNI sums pairs of products in 16 bits, which eight overflow.
                reduce_range=True,
                # The mean of the batches' extremes, so that one outlier does not coarsen every value.
                extra_options={"CalibMovingAverage": True},
            )
        finally:
            logging.disable(logging.NOTSET)
        return target.read_bytes()
