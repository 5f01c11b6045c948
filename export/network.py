"""A network from any source, in the one form that is converted, compared and written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from edge.arrays import Floats, Image
from edge.inference.model_folder import DetectorSpec, HealthSpec, Precision, Variant, View

Run: TypeAlias = Callable[[Image], Sequence[Floats]]

# A spec's `variants` until its files have been made.
UNWRITTEN: dict[Precision, Variant] = {"fp32": Variant(file="", sha256="")}


@dataclass(frozen=True)
class Network:
    """Takes uint8 (batch, rows, columns, BGR). Gives xyxy, score and class scores, or else embeddings."""

    view: View
    spec: DetectorSpec | HealthSpec
    graph: bytes
    """ONNX, in FP32."""
    source: Run
    """The same, as the network's own framework computes it."""
    samples: Sequence[Image]
    """Pictures at the network's scale that fit one tile, or crops at its size. There may be none."""
    card: Callable[[Any], str]
    """The model card, given the finished spec."""
    note: str = ""
    """For the user, beside the comparison."""
