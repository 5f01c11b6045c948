"""Finds trees with a model folder's detector, in an image of any size.

A large image is cut into overlapping tiles, so that memory stays bounded. Each tree belongs to the tile that
holds its centre.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice, product

import cv2
import numpy as np

from edge.arrays import Floats, Image, stacked
from edge.errors import InputError
from edge.inference.detections import Detections, suppress_duplicates
from edge.inference.model_folder import DetectorSpec, Model
from edge.inference.session import Limits, Provider, open_session

# Two boxes that overlap by more are on one crown, however many a network's own tool would keep.
SAME_CROWN_IOU = 0.5

# Tiles in one call to TensorRT; four of the largest fit a Jetson's memory. A CPU gains nothing from batches.
GPU_BATCH = 4
# CUDA plans every convolution again when the input's shape changes, and a frame's size follows the flying
# height. Sides that are rounded up to this seldom change. Much more padding hides trees near it.
CUDA_STEP_PX = 128
# Of a small tile's side. More would spend most of the time on overlap.
MARGIN_SHARE = 0.2


@dataclass(frozen=True)
class Tiling:
    """How an image is cut into tiles for one network, and how their boxes are joined."""

    multiple_px: int
    """The network takes only sides that are a multiple of this."""
    pad_value: int
    nms_iou: float
    tile_px: int = 1280
    """The longest side of one pass: a 4K frame over forest needs one, and the largest takes about 150 MB."""
    margin_px: int = 128
    """How far a tile sees past the part that it owns: half of a 30 m crown at 12 cm a pixel."""
    letterbox: tuple[int, int] | None = None
    """For a network from another tool: its width and height, in place of `tile_px`. Padding is centred."""
    smallest_px: tuple[int, int] = (1, 1)
    by_class: bool = False
    step_px: int | None = None
    """If given, all of an image's tiles are padded to one size, a multiple of this or the largest allowed."""


@dataclass(frozen=True)
class Span:
    """A tile along one axis: the pixels that it sees, and the narrower range of box centres that it owns."""

    start: int
    stop: int
    own_start: float
    own_stop: float


def spans(length: int, tiling: Tiling, axis: int = 0) -> list[Span]:
    """Cuts an axis into as few equal tiles as will do, aligned to the network's grid of cells."""
    margin, multiple = tiling.margin_px, tiling.multiple_px
    tile = tiling.letterbox[axis] if tiling.letterbox else tiling.tile_px
    if length <= tile:
        return [Span(0, length, -math.inf, math.inf)]
    count = math.ceil((length - 2 * margin) / (tile - 2 * margin))
    step = math.ceil((length - 2 * margin) / count / multiple) * multiple
    # Neighbours both own a strip at their seam, or each could place a tree just on the other's side.
    shared = margin / 8
    # A network with one input size is shown more of the image, not padding.
    seen = max(step + 2 * margin, tiling.smallest_px[axis])
    return [
        Span(
            start=min(start, length - tiling.smallest_px[axis]),
            stop=min(start + seen, length),
            own_start=start + margin - shared if start else -math.inf,
            own_stop=start + step + margin + shared if start + step + 2 * margin < length else math.inf,
        )
        for start in range(0, length - 2 * margin, step)
    ]


def detect_tiled(image: Image, find: Callable[[Image], Detections], tiling: Tiling) -> Detections:
    """Runs `find`, which gives every candidate box of one padded tile, over the whole image."""
    return detect_batched(image, lambda tiles: map(find, tiles), tiling)


def detect_batched(
    image: Image, find: Callable[[Image], Iterable[Detections]], tiling: Tiling, batch: int = 1
) -> Detections:
    """As `detect_tiled`, but `find` takes up to `batch` tiles of one shape at once."""
    height, width = image.shape[:2]
    places = sorted(product(spans(height, tiling, 1), spans(width, tiling, 0)), key=_tile_shape)
    common = _common_size(places, tiling)
    parts = []
    for _, group in groupby(places, _tile_shape):
        while some := list(islice(group, batch)):
            tiles = [padded(image[y.start : y.stop, x.start : x.stop], tiling, common) for y, x in some]
            left, top = tiles[0][1]
            pixels = tiles[0][0][None] if len(tiles) == 1 else np.stack([tile for tile, _ in tiles])
            for (rows, columns), found in zip(some, find(pixels), strict=True):
                found = found.shifted(columns.start - left, rows.start - top)
                if tiling.letterbox:  # such networks' own tools compare boxes before cutting them
                    parts.append(_owned_by(_suppressed(found, tiling).clipped(width, height), rows, columns))
                else:
                    parts.append(_suppressed(_owned_by(found.clipped(width, height), rows, columns), tiling))
    if len(parts) == 1:
        return parts[0]
    return suppress_duplicates(stacked(parts), min(tiling.nms_iou, SAME_CROWN_IOU), tiling.by_class)


def padded(tile: Image, tiling: Tiling, least: Sequence[int] = (0, 0)) -> tuple[Image, tuple[int, int]]:
    """The tile padded to a size that the network takes, and the left and top padding.

    Any further padding, to reach the width and height `least`, goes to the right and below.
    """
    across, down = (
        max(side + -side % tiling.multiple_px, smallest) - side
        for side, smallest in zip(tile.shape[1::-1], tiling.smallest_px, strict=True)
    )
    left, top = (across // 2, down // 2) if tiling.letterbox else (0, 0)
    across, down = max(across, least[0] - tile.shape[1]), max(down, least[1] - tile.shape[0])
    grey = (tiling.pad_value,) * 3
    whole = cv2.copyMakeBorder(tile, top, down - top, left, across - left, cv2.BORDER_CONSTANT, value=grey)
    return whole, (left, top)


def _common_size(places: Sequence[tuple[Span, Span]], tiling: Tiling) -> Sequence[int]:
    """The width and height to which every tile is padded, or zeros if each keeps its own."""
    if not tiling.step_px:
        return 0, 0
    step = math.ceil(tiling.step_px / tiling.multiple_px) * tiling.multiple_px
    sides = np.max([_tile_shape(place) for place in places], axis=0)[::-1]
    return [int(side) for side in np.minimum(sides + -sides % step, tiling.letterbox or tiling.tile_px)]


def _tile_shape(place: tuple[Span, Span]) -> list[int]:
    return [span.stop - span.start for span in place]


def _owned_by(found: Detections, rows: Span, columns: Span) -> Detections:
    x, y = ((found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2).T
    owned = (columns.own_start <= x) & (x < columns.own_stop) & (rows.own_start <= y) & (y < rows.own_stop)
    return found[owned & (found.xyxy[:, 2:] > found.xyxy[:, :2]).all(axis=1)]


def _suppressed(found: Detections, tiling: Tiling) -> Detections:
    return suppress_duplicates(found, tiling.nms_iou, tiling.by_class)


class Detector:
    """A model folder's detector, ready to run. It may be called from several threads at once."""

    def __init__(self, model: Model, provider: Provider = "auto", threads: int = 1) -> None:
        if model.manifest.detector is None:
            raise InputError(model.folder, "holds no detector: export one into it")
        self.spec = model.manifest.detector
        self._tiling = tiling_of(self.spec)
        shortest = max(self._tiling.multiple_px, min(self._tiling.smallest_px))
        longest = max(self.spec.tile_px or [self._tiling.tile_px])
        limits = Limits(
            GPU_BATCH, shortest, longest if self.spec.tile_px else longest // 2, longest, cuda_batch=1
        )
        self.session = open_session(model.folder, self.spec.variants, provider, threads, limits)
        self.provider = self.session.provider
        if self.provider == "cuda":
            self._tiling = replace(self._tiling, step_px=CUDA_STEP_PX)
        self.precision = self.session.precision

    def __call__(self, image: Image, threshold: float | None = None, as_source: bool = False) -> Detections:
        """Finds the trees, best first, in an image that is already at the scale that `spec` gives.

        Each crown gets one box. For an imported network, `as_source` instead keeps every box that the tool
        which trained it would keep.
        """
        tiling = self._tiling
        if tiling.letterbox and not as_source:
            tiling = replace(tiling, by_class=False, nms_iou=min(tiling.nms_iou, SAME_CROWN_IOU))
        lowest = self.spec.threshold if threshold is None else threshold
        return find_boxes(self.session.run, image, tiling, lowest, 1 if self.provider == "cpu" else GPU_BATCH)

    def resizes_as_source(self, size: tuple[int, int]) -> bool:
        """Whether an imported network's own tool would take a picture of this size in one pass."""
        tile = self.spec.tile_px
        return tile is not None and size[0] <= tile[0] and size[1] <= tile[1]


def find_boxes(
    network: Callable[[Image], Sequence[Floats]], image: Image, tiling: Tiling, lowest: float, batch: int = 1
) -> Detections:
    """Runs a bare network over the image, and keeps the boxes that score at least `lowest`."""

    def find(tiles: Image) -> Iterator[Detections]:
        for xyxy, score, class_scores in zip(*network(tiles), strict=True):
            yield Detections(xyxy, score, class_scores)[score >= lowest]

    return detect_batched(image, find, tiling, batch)


def tiling_of(spec: DetectorSpec) -> Tiling:
    """The tiling for a detector. An imported one has its own tile size, and margins in proportion."""
    tiling = Tiling(spec.size_multiple_px, spec.pad_value, spec.nms_iou, by_class=spec.nms_by_class)
    if not spec.tile_px:
        return tiling
    half = max(spec.size_multiple_px // 2, 1)  # so that two margins are a whole multiple
    margin = min(int(MARGIN_SHARE * min(spec.tile_px)) // half * half, tiling.margin_px)
    smallest = spec.smallest_tile_px or tiling.smallest_px
    return replace(tiling, margin_px=margin, letterbox=spec.tile_px, smallest_px=smallest)
