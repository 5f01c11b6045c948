"""Another tool's detector, ready to export. What its file does not say is asked for."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.inference.model_folder import DetectorSpec, View
from export import layouts
from export.classes import label_for, mapped
from export.foreign_card import foreign_card
from export.network import UNWRITTEN, Network
from export.nodes import opset_of
from export.pixels import ASK_PIXELS, Intake, input_size, intake_of, runs_at, wrapped
from export.request import Layout, Request
from export.samples import read_samples
from export.source import Source, blamed_on

LETTERBOX_GREY = 114
SMALLEST_SIDE_PX = 32
# An end-to-end head takes its best 300 cells, so it fails on a picture with fewer. Five strides have more.
# Odd counts also fail on a network whose true stride is coarser than we were told.
PROBED_STRIDES = (1, 3, 5)
# If no box's edge lies past this, they are shares of the picture's sides.
LARGEST_SHARE = 2


def detector_view(request: Request) -> View:
    if request.gsd and request.view == "street":
        raise InputError(request.checkpoint, "--gsd is for aerial networks: street frames are scaled whole")
    if not request.gsd and request.view != "street":
        cause = "give the metres of ground in one pixel of its input, as it was trained, with --gsd"
        other = "; or --view street; or, for a Siamese net, --references" if not request.view else ""
        raise InputError(request.checkpoint, f"does not say at what scale it sees trees: {cause}{other}")
    return request.view or "aerial"


def foreign_detector(source: Source, request: Request) -> Network:
    path, facts, view = request.checkpoint, source.facts, detector_view(request)
    intake = intake_of(path, source.model)
    size = input_size(source, intake, request)
    if min(size) < SMALLEST_SIDE_PX:
        raise InputError(path, f"a detector's input must be at least {SMALLEST_SIDE_PX} pixels a side")
    with blamed_on(path, f"does not run on a picture of {size[0]}×{size[1]}"):
        outputs = source.run(intake.noise(size))
    shapes = [output.shape for output in outputs]
    layout = _layout(path, request.layout, facts.layout, outputs, size)
    if layout == "scaled-yolov4":
        layouts.check_anchors(path, shapes, request.anchors)
    if layout == "treescout" and not request.pixels:
        raise InputError(path, f"does not say {ASK_PIXELS}")
    names = _names(path, request.classes or facts.names, facts.classes or layouts.class_count(layout, shapes))
    if layout == "yolo26":
        numbers = outputs[0][..., 5]
        if (numbers != numbers.round()).any() or numbers.max(initial=0) >= len(names):
            raise InputError(
                path, f"its rows do not end in one of {len(names)} classes: check --layout, --classes"
            )

    smallest = size if intake.size or layout == "scaled-yolov4" else _smallest_size(source, intake, size)
    trees = [name not in request.ignore for name in names]
    after = layouts.decoder(layout, shapes, size, trees, request.anchors, opset_of(source.model))
    graph, run = wrapped(path, source, request.pixels or "rgb", size, smallest == size, after)
    with blamed_on(path, f"its outputs cannot be read as {layout}"):
        xyxy = run(np.full((1, size[1], size[0], 3), LETTERBOX_GREY, np.uint8))[0]
    if 0 < xyxy.max(initial=0) <= LARGEST_SHARE:
        raise InputError(path, "gives its boxes as shares of the picture: export it with boxes in pixels")
    threshold, nms_iou = (
        next(value for value in choices if value is not None)
        for choices in zip(
            (request.threshold, request.nms_iou),
            (facts.threshold, facts.nms_iou),
            layouts.DEFAULTS[layout],
            strict=True,
        )
    )
    spec = DetectorSpec(
        variants=UNWRITTEN,
        labels=mapped([label_for(name) for name in names], request),
        size_multiple_px=1 if smallest == size else facts.stride,
        pad_value=LETTERBOX_GREY,
        gsd_m=request.gsd,
        frame_px=None if request.gsd else round(math.sqrt(size[0] * size[1])),
        threshold=threshold,
        nms_iou=nms_iou,
        nms_by_class=True,
        tile_px=size,
        smallest_tile_px=smallest,
    )
    samples = read_samples(request.images, spec, run, graph) if request.images else []
    card = partial(foreign_card, request, replace(facts, layout=layout), view)
    return Network(view, spec, graph, run, samples, card)


def _layout(
    path: Path, told: Layout | None, said: Layout | None, outputs: Sequence[Floats], size: tuple[int, int]
) -> Layout:
    """`told` is the user's word, and `said` the file's."""
    shapes = [output.shape for output in outputs]
    possible = layouts.possible_layouts(shapes) if shapes else []
    given = ", ".join(str(tuple(shape)) for shape in shapes) or "nothing"
    if not possible:
        raise InputError(path, f"gives {given}, as no known detector does; a Siamese net needs --references")
    doubted = said == "yolov5" and layouts.belies_yolov5(outputs, size)
    told = told or (None if doubted else said or layouts.sure_layout(shapes, size))
    if told and told not in possible:
        raise InputError(path, f"gives {given}, which is not the layout of {told}")
    if told:
        return told
    raise InputError(path, f"gives {given}, and does not say what that means: --layout {'|'.join(possible)}")


def _names(path: Path, names: Sequence[str], count: int | None) -> Sequence[str]:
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


def _smallest_size(source: Source, intake: Intake, size: tuple[int, int]) -> tuple[int, int]:
    stride = source.facts.stride
    for side in (count * stride for count in PROBED_STRIDES):
        whole = not any(length % stride for length in size) and SMALLEST_SIDE_PX <= side <= min(size)
        if whole and runs_at(source, intake, (side, side)):
            return side, side
    return size
