"""The output layouts of other tools' detectors: recognising each, and decoding it into boxes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from onnx import TensorProto

from edge.arrays import Floats
from edge.errors import InputError
from export.graphs import GraphBuilder
from export.request import Layout

Shapes: TypeAlias = Sequence[Sequence[int]]

# Each tool's own default score and overlap. An end-to-end head's boxes are final.
DEFAULTS: dict[Layout, tuple[float, float]] = {
    "yolov5": (0.25, 0.45),
    "scaled-yolov4": (0.4, 0.5),
    "yolov8": (0.25, 0.7),
    "yolo26": (0.25, 1.0),
    "treescout": (0.25, 0.4),
}
# The strides of the usual head, of the P6 one and of the P2 one.
PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
ANCHORS_A_CELL = 3
ROW_LENGTH = 6  # xyxy, score and class


def possible_layouts(shapes: Shapes) -> list[Layout]:
    """The layouts that could give outputs of these shapes. Raw maps may follow them, as in training."""
    first = shapes[0]
    if all(len(shape) == 5 and shape[-1] == first[-1] > 5 for shape in shapes):
        return ["scaled-yolov4"]
    if [len(shape) for shape in shapes] == [3, 2, 3] and first[-1] == 4:
        return ["treescout"]
    if len(first) != 3:
        return []
    fits: dict[Layout, bool] = {
        "yolov5": first[2] > 5,
        "yolov8": first[1] > 4,
        "yolo26": first[2] == ROW_LENGTH,
    }
    return [layout for layout, fit in fits.items() if fit]


def sure_layout(shapes: Shapes, size: tuple[int, int]) -> Layout | None:
    """The layout that the number of grid cells for this input size proves, if there is one."""
    possible = possible_layouts(shapes)
    if possible == ["scaled-yolov4"]:
        return possible[0]
    cells = [sum(-(-size[0] // s) * -(-size[1] // s) for s in strides) for strides in PYRAMIDS]
    if "yolov8" in possible and shapes[0][2] in cells:
        return "yolov8"
    if "yolov5" in possible and "yolo26" not in possible and shapes[0][1] / ANCHORS_A_CELL in cells:
        return "yolov5"
    return None


def contradicts_yolov5(outputs: Sequence[Floats], size: tuple[int, int]) -> bool:
    """Whether the outputs contradict a file that says it is YOLOv5.

    Forks keep its metadata, but may give YOLOv8's columns, or final rows that end in class 0.
    """
    final = outputs[0].shape[-1] == ROW_LENGTH and not outputs[0][..., -1].any()
    return final or sure_layout([output.shape for output in outputs], size) == "yolov8"


def class_count(layout: Layout, shapes: Shapes) -> int | None:
    """The number of classes that the outputs show, or None where each row holds only a class's number."""
    if layout == "yolo26":
        return None
    if layout == "treescout":
        return shapes[2][2]
    return shapes[0][1] - 4 if layout == "yolov8" else shapes[0][-1] - 5


def check_anchors(path: Path, shapes: Shapes, anchors: Sequence[float]) -> None:
    if len(anchors) != (needed := 2 * sum(shape[1] for shape in shapes)):
        given = f", not {len(anchors)}" if anchors else ""
        cause = f"gives raw maps, so it needs its anchors in pixels: --anchors with {needed} numbers{given}"
        raise InputError(path, cause)


def decoder(
    layout: Layout,
    shapes: Shapes,
    size: tuple[int, int],
    trees: Sequence[bool],
    anchors: Sequence[float],
    opset: int,
) -> bytes:
    """A graph that turns a layout's outputs into xyxy, score and class scores.

    `trees` says of each class whether it is a tree. A box whose best class is not a tree scores zero.
    """
    nodes, count = GraphBuilder("boxes", opset), len(trees)
    used = shapes if layout in ("scaled-yolov4", "treescout") else shapes[:1]
    given = [
        nodes.input(f"given_{n}", TensorProto.FLOAT, [None] * len(shape)) for n, shape in enumerate(used)
    ]
    if layout == "treescout":
        xyxy, score, classes = given
    elif layout == "yolo26":
        xyxy, score = nodes.columns(given[0], 0, 4), nodes("Gather", given[0], 4, axis=2)
        named = nodes("Equal", nodes.columns(given[0], 5, 6), np.arange(count, dtype=float))
        classes = nodes("Cast", named, to=TensorProto.FLOAT)
    else:
        rows = given[0]
        if layout == "yolov8":
            rows = nodes("Transpose", rows, perm=[0, 2, 1])
        elif layout == "scaled-yolov4":
            rows = _anchored(nodes, given, shapes, size, anchors)
        centre, half = nodes.columns(rows, 0, 2), nodes("Mul", nodes.columns(rows, 2, 4), 0.5)
        xyxy = nodes("Concat", nodes("Sub", centre, half), nodes("Add", centre, half), axis=2)
        first = 4 if layout == "yolov8" else 5
        chances = nodes.columns(rows, first, first + count)
        score = nodes.largest(chances)
        if layout != "yolov8":
            score = nodes("Mul", score, nodes("Gather", rows, 4, axis=2))
        total = nodes("ReduceSum", chances, [2], keepdims=1)
        classes = nodes("Div", chances, nodes("Max", total, 1e-4))  # a floor that FP16 can hold
    if not all(trees):
        best = nodes("ArgMax", classes, axis=2, keepdims=0)
        score = nodes("Mul", score, nodes("Gather", np.array(trees, float), best))
    return nodes.model({"xyxy": (xyxy, 3), "score": (score, 2), "class_scores": (classes, 3)})


def _anchored(
    nodes: GraphBuilder, maps: Sequence[str], shapes: Shapes, size: tuple[int, int], anchors: Sequence[float]
) -> str:
    """YOLOv5's rows, from maps of logits shaped (batch, anchors, rows, columns, 5 + classes)."""
    sizes, parts = np.reshape(anchors, (-1, 1, 1, 2)).astype(float), []
    finest_first = sorted(zip(maps, shapes, strict=True), key=lambda named: -named[1][2])
    for name, (_, count, rows, columns, length) in finest_first:
        chance = nodes("Sigmoid", name)
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)
        stride = size[0] / columns
        centre = nodes("Add", nodes("Mul", nodes.columns(chance, 0, 2), 2 * stride), (cells - 0.5) * stride)
        root = nodes.columns(chance, 2, 4)
        sides = nodes("Mul", nodes("Mul", root, root), 4 * sizes[:count])
        whole = nodes("Concat", centre, sides, nodes.columns(chance, 4, length), axis=4)
        parts.append(nodes("Reshape", whole, [0, -1, length]))
        sizes = sizes[count:]
    return nodes("Concat", *parts, axis=1)
