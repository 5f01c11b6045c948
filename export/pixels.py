"""Feeds another tool's network from our pictures, inside the graph."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from edge.arrays import Floats, Image
from edge.errors import InputError
from edge.inference.model_folder import INPUT_NAME
from edge.inference.session import open_graph
from export.network import Run
from export.nodes import FED, Nodes, joined, opset_of
from export.request import Pixels, Request
from export.source import Source

# What is taken from each channel's byte, and what the rest is divided by.
SCALINGS: dict[Pixels, tuple[list[float], list[float]]] = {
    "rgb": ([0] * 3, [255] * 3),
    "imagenet": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
    "centred": ([127.5] * 3, [127.5] * 3),
    "rgb-255": ([0] * 3, [1] * 3),
    "bgr-255": ([0] * 3, [1] * 3),
}
ASK_PIXELS = f"how it takes colours: --pixels {'|'.join(SCALINGS)}"


@dataclass(frozen=True)
class Intake:
    """A graph's input, as it declares it. None is an axis of any length."""

    name: str
    kind: int
    channels_last: bool
    batch: int | None
    size: tuple[int, int] | None

    def noise(self, size: tuple[int, int], batch: int = 1) -> Floats:
        shape = (size[1], size[0], 3) if self.channels_last else (3, size[1], size[0])
        values = np.random.default_rng(0).random((self.batch or batch, *shape))
        return values.astype(onnx.helper.tensor_dtype_to_np_dtype(self.kind))


def intake_of(path: Path, model: onnx.ModelProto) -> Intake:
    first = model.graph.input[0] if model.graph.input else onnx.ValueInfoProto()
    shape = [axis.dim_value if axis.dim_value > 0 else None for axis in first.type.tensor_type.shape.dim]
    if len(shape) != 4 or not (shape[1] in (3, None) or shape[3] == 3):
        raise InputError(path, f"takes an input of shape {shape}, not a batch of colour pictures")
    last = shape[1] != 3 and shape[3] == 3
    height, width = shape[1:3] if last else shape[2:]
    size = (width, height) if width and height else None
    return Intake(first.name, first.type.tensor_type.elem_type, last, shape[0], size)


def input_size(source: Source, intake: Intake, request: Request) -> tuple[int, int]:
    if intake.size and request.size not in (None, intake.size):
        raise InputError(request.checkpoint, "takes only {}×{} pixels: leave out --size".format(*intake.size))
    if size := intake.size or request.size or source.facts.size:
        return size
    raise InputError(request.checkpoint, "does not say what size of input it was trained on: give --size")


def takes_batches(source: Source, intake: Intake, size: tuple[int, int]) -> bool:
    """A traced graph may declare a free batch and yet have the example's built in."""
    return not intake.batch and runs_at(source, intake, size, 2)


def runs_at(source: Source, intake: Intake, size: tuple[int, int], batch: int = 1) -> bool:
    noise = intake.noise(size, batch)
    try:
        loaded = open_graph(source.model.SerializeToString(), "fp32").runtime
        return len(loaded.run(None, {each.name: noise for each in loaded.get_inputs()})[0]) == len(noise)
    except Exception:  # noqa: BLE001 (ONNX Runtime's errors share no narrower base)
        return False


def wrapped(
    path: Path, source: Source, pixels: Pixels, size: tuple[int, int], fixed: bool, after: bytes
) -> tuple[bytes, Run]:
    """The source between our pixels and the graph `after`: as one graph, and in its own framework."""
    intake = intake_of(path, source.model)
    if intake.kind == TensorProto.UINT8 and not pixels.endswith("255"):
        raise InputError(path, "takes whole bytes: give --pixels rgb-255 or bgr-255")
    nodes = Nodes("pixels", opset_of(source.model))
    batch = "batch" if takes_batches(source, intake, size) else intake.batch or 1
    sides = size[::-1] if fixed else ("rows", "columns")
    # TensorRT takes bytes only as an input, so they become floats first.
    picture = nodes(
        "Cast", nodes.input(INPUT_NAME, TensorProto.UINT8, [batch, *sides, 3]), to=TensorProto.FLOAT
    )
    if not intake.channels_last:
        picture = nodes("Transpose", picture, perm=[0, 3, 1, 2])
    if pixels != "bgr-255":
        picture = nodes("Gather", picture, [2, 1, 0], axis=3 if intake.channels_last else 1)
    for operator, values, idle in zip(("Sub", "Div"), SCALINGS[pixels], (0, 1), strict=True):
        if set(values) != {idle}:
            channels = np.array(values, float)
            picture = nodes(operator, picture, channels if intake.channels_last else channels[:, None, None])
    before = nodes.model({FED: (nodes("Cast", picture, to=intake.kind), 4)}, intake.kind)
    first, last = open_graph(before, "fp32"), open_graph(after, "fp32").runtime

    def run(images: Image) -> list[Floats]:
        """Each picture alone, repeated to fill a batch of fixed length."""
        results = []
        for image in images:
            given = source.run(first.run(image[None])[0].repeat(intake.batch or 1, axis=0))
            feeds = {each.name: output[:1] for each, output in zip(last.get_inputs(), given, strict=False)}
            results.append(last.run(None, feeds))
        return [np.concatenate(output) for output in zip(*results, strict=True)]

    return joined(before, source.model, after), run
