"""Turns a torch module into an ONNX graph, and into a function of arrays to compare that graph with."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from edge.arrays import Floats
from edge.errors import InputError
from edge.inference.model_folder import INPUT_NAME
from export.graphs import OPSET
from export.network import ForeignNetwork, Metadata, Run, blamed_on
from export.request import ExportRequest


def to_onnx(
    module: torch.nn.Module, example: torch.Tensor, free_axes: Mapping[int, str], outputs: Sequence[str] = ()
) -> bytes:
    """Traces the module on the example. `free_axes` names the input's axes that may have other lengths."""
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
    """The module as a function from one array to a list of arrays."""

    def run(batch: Floats) -> list[Floats]:
        torch.set_num_threads(1)  # as the ONNX files are timed
        with torch.no_grad():
            return [tensor.numpy() for tensor in tensors_in(module(torch.from_numpy(batch)))]

    module.eval()
    return run


def tensors_in(outputs: Any) -> list[torch.Tensor]:
    """The tensors in a module's nested outputs, in the order of an ONNX graph's outputs."""
    if isinstance(outputs, dict):
        outputs = list(outputs.values())
    if isinstance(outputs, list | tuple):
        return [tensor for each in outputs for tensor in tensors_in(each)]
    return [outputs] if isinstance(outputs, torch.Tensor) else []


class _Call(nn.Module):
    """A module, or one of its parts or methods, given one picture or the same one twice."""

    def __init__(self, module: nn.Module, part: str | None, copies: int) -> None:
        super().__init__()
        self.module, self.part, self.copies = module, part, copies

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        called = attrgetter(self.part)(self.module) if self.part else self.module
        return tuple(tensors_in(called(*[images] * self.copies)))

    def train(self, mode: bool = True) -> "_Call":
        """torch.export's modules refuse to change mode."""
        self.training = mode
        return self


def module_source(
    module: nn.Module, metadata: Metadata, request: ExportRequest, example: Tensor | None = None
) -> ForeignNetwork:
    """Any module that takes a picture, as a source. A torch.export program brings its own `example` input."""
    path, free_axes = request.checkpoint, {0: "batch"} if example is None else {}
    if example is None:
        if not (size := request.size or metadata.size):
            raise InputError(path, "does not say what size of input it was trained on: give --size")
        example, metadata = torch.zeros(1, 3, size[1], size[0]), replace(metadata, size=size)
        module.eval()
    with blamed_on(path, f"does not run on a batch shaped {tuple(example.shape)}"), torch.no_grad():
        call: Any = _working_call(module, example, request)
    with blamed_on(path, "cannot be turned into ONNX"), torch.no_grad():
        traced = call
        if type(module).__module__.startswith("torch.jit"):  # the exporter cannot trace into a script
            from torch.jit._trace import trace

            traced = trace(call, example, check_trace=False)  # type: ignore[no-untyped-call]
        model = onnx.load_from_string(to_onnx(traced, example, free_axes))
    return ForeignNetwork(model, in_torch(call), metadata)


def _working_call(module: nn.Module, example: Tensor, request: ExportRequest) -> _Call:
    """Calls the module with one picture or, failing that, with the pair that a Siamese network takes."""
    call = _Call(module, request.branch, 1)
    try:
        call(example)
    except (TypeError, RuntimeError, ValueError) as first:
        if not request.references:
            raise
        call = _Call(module, request.branch, 2)  # a Siamese pair
        try:
            call(example)
        except (TypeError, RuntimeError, ValueError):
            raise first from None
    return call
