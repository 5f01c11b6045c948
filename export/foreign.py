"""Adapts another tool's detector or Siamese network to TreeScout's inputs and outputs.

Preprocessing and box decoding are added to the graph itself, so the result runs like any other model.
Whatever the file does not say about the network must be given as an option, and is never guessed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from edge.arrays import Floats, Image
from edge.errors import InputError
from edge.geometry.pose import View
from edge.inference.model_folder import INPUT_NAME, DetectorSpec, HealthSpec
from edge.inference.session import open_graph
from export import layouts
from export.cards import foreign_card
from export.graphs import PREPROCESSED, GraphBuilder, join_graphs, opset_of
from export.network import UNWRITTEN, ForeignNetwork, Network, Run, blamed_on
from export.request import ExportRequest, Layout, Pixels, label_for, with_meanings
from export.samples import read_sample_crops, read_samples
from training.health.examples import find_examples
from training.teaching import learn

# The mean that is subtracted from each channel, and the deviation by which it is then divided.
SCALINGS: dict[Pixels, tuple[list[float], list[float]]] = {
    "rgb": ([0] * 3, [255] * 3),
    "imagenet": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
    "centred": ([127.5] * 3, [127.5] * 3),
    "rgb-255": ([0] * 3, [1] * 3),
    "bgr-255": ([0] * 3, [1] * 3),
}
ASK_PIXELS = f"how it takes colours: --pixels {'|'.join(SCALINGS)}"

LETTERBOX_GREY = 114
SMALLEST_SIDE_PX = 32
# An end-to-end head takes its best 300 cells, so it fails on a picture with fewer. Five strides have more.
# Odd counts also fail on a network whose true stride is coarser than we were told.
PROBED_STRIDES = (1, 3, 5)
# If no box's edge lies past this, the boxes are shares of the picture's sides and not pixels.
LARGEST_SHARE = 2

MOST_SAMPLE_CROPS = 256
ASK_BRANCH = "name the part that embeds one crop with --branch"


@dataclass(frozen=True)
class DeclaredInput:
    """A graph's input as the graph declares it. None stands for an axis of any length."""

    name: str
    kind: int
    channels_last: bool
    batch: int | None
    size: tuple[int, int] | None

    def noise(self, size: tuple[int, int], batch: int = 1) -> Floats:
        """A random input of the right type and layout, for probing the network."""
        shape = (size[1], size[0], 3) if self.channels_last else (3, size[1], size[0])
        values = np.random.default_rng(0).random((self.batch or batch, *shape))
        return values.astype(onnx.helper.tensor_dtype_to_np_dtype(self.kind))


def declared_input(path: Path, model: onnx.ModelProto) -> DeclaredInput:
    first = model.graph.input[0] if model.graph.input else onnx.ValueInfoProto()
    shape = [axis.dim_value if axis.dim_value > 0 else None for axis in first.type.tensor_type.shape.dim]
    if len(shape) != 4 or not (shape[1] in (3, None) or shape[3] == 3):
        raise InputError(path, f"takes an input of shape {shape}, not a batch of colour pictures")
    last = shape[1] != 3 and shape[3] == 3
    height, width = shape[1:3] if last else shape[2:]
    size = (width, height) if width and height else None
    return DeclaredInput(first.name, first.type.tensor_type.elem_type, last, shape[0], size)


def _input_size(source: ForeignNetwork, declared: DeclaredInput, request: ExportRequest) -> tuple[int, int]:
    if declared.size and request.size not in (None, declared.size):
        raise InputError(
            request.checkpoint, "takes only {}×{} pixels: leave out --size".format(*declared.size)
        )
    if size := declared.size or request.size or source.metadata.size:
        return size
    raise InputError(request.checkpoint, "does not say what size of input it was trained on: give --size")


def _takes_batches(source: ForeignNetwork, declared: DeclaredInput, size: tuple[int, int]) -> bool:
    """Tries a batch of two, since a traced graph may declare a free batch and have the example's built in."""
    return not declared.batch and _runs_at(source, declared, size, 2)


def _runs_at(source: ForeignNetwork, declared: DeclaredInput, size: tuple[int, int], batch: int = 1) -> bool:
    noise = declared.noise(size, batch)
    try:
        loaded = open_graph(source.model.SerializeToString(), "fp32").runtime
        return len(loaded.run(None, {each.name: noise for each in loaded.get_inputs()})[0]) == len(noise)
    except Exception:  # noqa: BLE001 (ONNX Runtime's errors share no narrower base)
        return False


def _wrap(
    path: Path, source: ForeignNetwork, pixels: Pixels, size: tuple[int, int], fixed: bool, after: bytes
) -> tuple[bytes, Run]:
    """Puts preprocessing before the source, and the graph `after` behind it.

    Returns the result twice: as one ONNX graph, and as a function that runs the source in its own framework.
    With `fixed`, the graph takes pictures of only this size.
    """
    declared = declared_input(path, source.model)
    if declared.kind == TensorProto.UINT8 and not pixels.endswith("255"):
        raise InputError(path, "takes whole bytes: give --pixels rgb-255 or bgr-255")
    nodes = GraphBuilder("pixels", opset_of(source.model))
    batch = "batch" if _takes_batches(source, declared, size) else declared.batch or 1
    sides = size[::-1] if fixed else ("rows", "columns")
    # TensorRT takes bytes only as an input, so they become floats first.
    picture = nodes(
        "Cast", nodes.input(INPUT_NAME, TensorProto.UINT8, [batch, *sides, 3]), to=TensorProto.FLOAT
    )
    if not declared.channels_last:
        picture = nodes("Transpose", picture, perm=[0, 3, 1, 2])
    if pixels != "bgr-255":
        picture = nodes("Gather", picture, [2, 1, 0], axis=3 if declared.channels_last else 1)
    for operator, values, idle in zip(("Sub", "Div"), SCALINGS[pixels], (0, 1), strict=True):
        if set(values) != {idle}:
            channels = np.array(values, float)
            picture = nodes(
                operator, picture, channels if declared.channels_last else channels[:, None, None]
            )
    before = nodes.model({PREPROCESSED: (nodes("Cast", picture, to=declared.kind), 4)}, declared.kind)
    first, last = open_graph(before, "fp32"), open_graph(after, "fp32").runtime

    def run(images: Image) -> list[Floats]:
        """Each picture alone, repeated to fill a batch of fixed length."""
        results = []
        for image in images:
            given = source.run(first.run(image[None])[0].repeat(declared.batch or 1, axis=0))
            feeds = {each.name: output[:1] for each, output in zip(last.get_inputs(), given, strict=False)}
            results.append(last.run(None, feeds))
        return [np.concatenate(output) for output in zip(*results, strict=True)]

    return join_graphs(before, source.model, after), run


def _detector_view(request: ExportRequest) -> View:
    if request.gsd and request.view == "street":
        raise InputError(request.checkpoint, "--gsd is for aerial networks: street frames are scaled whole")
    if not request.gsd and request.view != "street":
        cause = "give the metres of ground in one pixel of its input, as it was trained, with --gsd"
        other = "; or --view street; or, for a Siamese net, --references" if not request.view else ""
        raise InputError(request.checkpoint, f"does not say at what scale it sees trees: {cause}{other}")
    return request.view or "aerial"


def foreign_detector(source: ForeignNetwork, request: ExportRequest) -> Network:
    """Another tool's detector, ready to export."""
    path, metadata, view = request.checkpoint, source.metadata, _detector_view(request)
    declared = declared_input(path, source.model)
    size = _input_size(source, declared, request)
    if min(size) < SMALLEST_SIDE_PX:
        raise InputError(path, f"a detector's input must be at least {SMALLEST_SIDE_PX} pixels a side")
    with blamed_on(path, f"does not run on a picture of {size[0]}×{size[1]}"):
        outputs = source.run(declared.noise(size))
    shapes = [output.shape for output in outputs]
    layout = _choose_layout(path, request.layout, metadata.layout, outputs, size)
    if layout == "scaled-yolov4":
        layouts.check_anchors(path, shapes, request.anchors)
    if layout == "treescout" and not request.pixels:
        raise InputError(path, f"does not say {ASK_PIXELS}")
    names = _checked_names(
        path, request.classes or metadata.names, metadata.classes or layouts.class_count(layout, shapes)
    )
    if layout == "yolo26":
        numbers = outputs[0][..., 5]
        if (numbers != numbers.round()).any() or numbers.max(initial=0) >= len(names):
            raise InputError(
                path, f"its rows do not end in one of {len(names)} classes: check --layout, --classes"
            )

    smallest = size if declared.size or layout == "scaled-yolov4" else _smallest_size(source, declared, size)
    trees = [name not in request.ignore for name in names]
    after = layouts.decoder(layout, shapes, size, trees, request.anchors, opset_of(source.model))
    graph, run = _wrap(path, source, request.pixels or "rgb", size, smallest == size, after)
    with blamed_on(path, f"its outputs cannot be read as {layout}"):
        xyxy = run(np.full((1, size[1], size[0], 3), LETTERBOX_GREY, np.uint8))[0]
    if 0 < xyxy.max(initial=0) <= LARGEST_SHARE:
        raise InputError(path, "gives its boxes as shares of the picture: export it with boxes in pixels")
    usual_threshold, usual_nms_iou = layouts.DEFAULTS[layout]
    spec = DetectorSpec(
        variants=UNWRITTEN,
        labels=with_meanings([label_for(name) for name in names], request),
        size_multiple_px=1 if smallest == size else metadata.stride,
        pad_value=LETTERBOX_GREY,
        gsd_m=request.gsd,
        frame_px=None if request.gsd else round(math.sqrt(size[0] * size[1])),
        threshold=_first_given(request.threshold, metadata.threshold, usual_threshold),
        nms_iou=_first_given(request.nms_iou, metadata.nms_iou, usual_nms_iou),
        nms_by_class=True,
        tile_px=size,
        smallest_tile_px=smallest,
    )
    samples = read_samples(request.images, spec, run, graph) if request.images else []
    card = partial(foreign_card, request, replace(metadata, layout=layout), view)
    return Network(view, spec, graph, run, samples, card)


def _first_given(*values: float | None) -> float:
    return next(value for value in values if value is not None)


def _choose_layout(
    path: Path, told: Layout | None, said: Layout | None, outputs: Sequence[Floats], size: tuple[int, int]
) -> Layout:
    """The outputs' layout: the user's word (`told`), the file's (`said`), or what the shapes prove."""
    shapes = [output.shape for output in outputs]
    possible = layouts.possible_layouts(shapes) if shapes else []
    given = ", ".join(str(tuple(shape)) for shape in shapes) or "nothing"
    if not possible:
        raise InputError(path, f"gives {given}, as no known detector does; a Siamese net needs --references")
    doubted = said == "yolov5" and layouts.contradicts_yolov5(outputs, size)
    told = told or (None if doubted else said or layouts.sure_layout(shapes, size))
    if told and told not in possible:
        raise InputError(path, f"gives {given}, which is not the layout of {told}")
    if told:
        return told
    raise InputError(path, f"gives {given}, and does not say what that means: --layout {'|'.join(possible)}")


def _checked_names(path: Path, names: Sequence[str], count: int | None) -> Sequence[str]:
    if not names and count == 1:
        return ["tree"]
    if not names:
        raise InputError(
            path, f"does not name its {f'{count} ' if count else ''}classes: give --classes A,B,..."
        )
    if count not in (None, len(names)):
        raise InputError(path, f"scores {count} classes, but {len(names)} are named: {', '.join(names)}")
    if len(set(names)) < len(names):
        raise InputError(
            path, f"two of its classes share a name: give --classes in place of {','.join(names)}"
        )
    return names


def _smallest_size(source: ForeignNetwork, declared: DeclaredInput, size: tuple[int, int]) -> tuple[int, int]:
    """The smallest input that the network runs on, which saves padding small pictures to its full size."""
    stride = source.metadata.stride
    for side in (count * stride for count in PROBED_STRIDES):
        whole = not any(length % stride for length in size) and SMALLEST_SIDE_PX <= side <= min(size)
        if whole and _runs_at(source, declared, (side, side)):
            return side, side
    return size


def foreign_health(source: ForeignNetwork, request: ExportRequest, references: Path) -> Network:
    """One branch of the user's own Siamese network, with references fitted to their example crops."""
    path = request.checkpoint
    if not request.view:
        raise InputError(path, "does not say what it was trained on: give --view aerial or --view street")
    if not request.pixels:
        raise InputError(path, f"does not say {ASK_PIXELS}")
    declared = declared_input(path, source.model)
    size = _input_size(source, declared, request)
    if size[0] != size[1]:
        raise InputError(path, f"takes {size[0]}×{size[1]} pixels, and crops of crowns are square")
    with blamed_on(path, f"does not run on a crop of {size[0]} pixels"):
        shapes = [output.shape for output in source.run(declared.noise(size))]
    if not shapes or (length := int(np.prod(shapes[0][1:]))) < 2:
        raise InputError(path, f"gives a distance or a score, not an embedding: {ASK_BRANCH}")
    if set(shapes) != {shapes[0]}:
        raise InputError(path, f"gives outputs of several shapes, {shapes}: {ASK_BRANCH}")

    nodes = GraphBuilder("embedding", opset_of(source.model))
    flat = nodes("Reshape", nodes.input("given", TensorProto.FLOAT, [None] * len(shapes[0])), [-1, length])
    graph, run = _wrap(path, source, request.pixels, size, True, nodes.model({"embedding": (flat, 2)}))
    with blamed_on(path, "ONNX Runtime cannot load it"):
        session = open_graph(graph, "fp32")
    untaught = HealthSpec(variants=UNWRITTEN, labels=[], crop_px=size[0], temperature=1, references={})
    examples = find_examples([references])
    lesson = learn(
        examples, lambda crops: session.run(crops)[0], untaught, request.view, request.grades, request.species
    )
    crops = read_sample_crops(request.images or references, untaught, MOST_SAMPLE_CROPS)
    right = sum(tally.right for tally in lesson.taught.values())
    tried = sum(tally.crops for tally in lesson.taught.values())
    note = f"Of the {tried} example crops, {right} are rated right when left out of the fit."
    card = partial(foreign_card, request, source.metadata, request.view)
    return Network(request.view, lesson.spec, graph, run, crops, card, note)
