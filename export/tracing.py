"""A torch module as an ONNX graph, and as a function of arrays."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from edge.arrays import Floats
from edge.inference.model_folder import INPUT_NAME
from export.network import Run
from export.nodes import OPSET


def to_onnx(
    module: torch.nn.Module, example: torch.Tensor, free_axes: Mapping[int, str], outputs: Sequence[str] = ()
) -> bytes:
    """`free_axes` names the input's axes that may differ from the example's."""
    graph = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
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


def in_torch(module: torch.nn.Module) -> Run:
    def run(batch: Floats) -> list[Floats]:
        torch.set_num_threads(1)  # as the ONNX files are timed
        with torch.no_grad():
            return [tensor.numpy() for tensor in tensors_in(module(torch.from_numpy(batch)))]

    module.eval()
    return run


def tensors_in(outputs: Any) -> list[torch.Tensor]:
    """Flattened in the order of an ONNX graph's outputs."""
    if isinstance(outputs, dict):
        outputs = list(outputs.values())
    if isinstance(outputs, list | tuple):
        return [tensor for each in outputs for tensor in tensors_in(each)]
    return [outputs] if isinstance(outputs, torch.Tensor) else []
