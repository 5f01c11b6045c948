"""The two forms that a network takes during an export.

A `ForeignNetwork` is another tool's network as it was read. A `Network` has TreeScout's inputs and outputs,
wherever it came from, and is what gets converted, compared and written.
"""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from edge.arrays import Floats, Image
from edge.errors import InputError, TreeScoutError
from edge.geometry.pose import View
from edge.inference.model_folder import DetectorSpec, HealthSpec, Precision, Variant
from export.request import Layout

if TYPE_CHECKING:
    import onnx

Run: TypeAlias = Callable[[Image], Sequence[Floats]]

# A spec's `variants` until its files have been made.
UNWRITTEN: dict[Precision, Variant] = {"fp32": Variant(file="", sha256="")}

LONGEST_CAUSE = 300  # characters of another tool's error that are passed on


@dataclass(frozen=True)
class Network:
    """A network that takes uint8 (batch, rows, columns, BGR).

    A detector gives xyxy, score and class scores. A health network gives embeddings.
    """

    view: View
    spec: DetectorSpec | HealthSpec
    graph: bytes
    """ONNX, in FP32."""
    source: Run
    """Runs the network in its own framework, as the reference for the ONNX files."""
    samples: Sequence[Image]
    """Pictures at the network's scale that fit one tile, or crops at its size. There may be none."""
    card: Callable[[Any], str]
    """The model card, given the finished spec."""
    note: str = ""
    """A remark for the user, printed under the comparison."""
    rehearsal: Floats | None = None
    """A health network's embeddings of some of its training crops."""


@dataclass(frozen=True)
class Metadata:
    """What a network's file says about it."""

    origin: str
    layout: Layout | None = None
    names: Sequence[str] = ()
    size: tuple[int, int] | None = None
    """Width and height."""
    stride: int = 32
    threshold: float | None = None
    nms_iou: float | None = None
    classes: int | None = None
    """The number of classes, where the outputs do not show it."""


@dataclass(frozen=True)
class ForeignNetwork:
    """A network from another tool, with its own inputs and outputs."""

    model: "onnx.ModelProto"
    run: Run
    """Takes and gives what `model` does, in the network's own framework."""
    metadata: Metadata


def yolo_metadata(path: Path, origin: str, metadata: Mapping[str, Any]) -> Metadata:
    """Reads what Ultralytics and YOLOv5 store: Python literals in ONNX files, and JSON in TorchScript."""
    if not {"stride", "names"} <= metadata.keys():
        return Metadata(origin)
    with blamed_on(path, "its metadata cannot be read"):
        said = {key: _literal(value) for key, value in metadata.items()}
        if said.get("task", "detect") != "detect" or said.get("head") == "RTDETRDecoder":
            kind = said["task"] if said["task"] != "detect" else "RT-DETR"
            raise InputError(path, f"is a {kind} model, and only YOLO's detect models can be imported")
        layout: Layout | None = None if "author" in said else "yolov5"
        if said.get("end2end") or said.get("args", {}).get("nms") is True:
            layout = "yolo26"
        elif "end2end" in said:
            layout = "yolov8"
        shape = said.get("imgsz") or said.get("shape")
        size = (int(shape[-1]), int(shape[-2])) if shape else None
        tool = "Ultralytics" if "author" in said else "YOLOv5"
        return Metadata(
            f"{origin}, from {tool}", layout, class_names(said["names"]), size, int(said["stride"])
        )


def class_names(names: Mapping[Any, Any] | Sequence[Any]) -> list[str]:
    """Class names in order, from a list or from a mapping by number."""
    if isinstance(names, Mapping):
        return [str(names[number]) for number in sorted(names, key=int)]
    return [str(name) for name in names]


@contextmanager
def blamed_on(path: Path, what: str) -> Iterator[None]:
    """Turns any exception from another tool's code, or the user's, into an InputError about `path`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        said = " ".join(str(error).split())[:LONGEST_CAUSE]
        kind = "" if isinstance(error, TreeScoutError) else f"{type(error).__name__}: "
        raise InputError(path, f"{what}: {kind}{said}") from error


def _literal(value: Any) -> Any:
    try:
        return ast.literal_eval(value) if isinstance(value, str) else value
    except (SyntaxError, ValueError):  # plain words, such as a description
        return value
