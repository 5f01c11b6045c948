"""Runs a fully convolutional detector over an image of any size, in bounded memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import cv2

from edge.arrays import Image
from edge.columns import stacked
from edge.inference.boxes import suppress_duplicates
from edge.inference.detections import Detections


@dataclass(frozen=True)
class Tiling:
    multiple_px: int
    """The network takes only sides that are a multiple of this."""
    pad_value: int
    nms_iou: float
    tile_px: int = 1280
    """The longest side of one pass: a 4K frame over forest needs one, and the largest takes about 150 MB."""
    margin_px: int = 128
    """How far a tile sees past the part it answers for: half of a 30 m crown at 12 cm a pixel."""


@dataclass(frozen=True)
class Span:
    """Along one axis: the pixels that a tile sees, and those that it answers for."""

    start: int
    stop: int
    own_start: float
    own_stop: float


def spans(length: int, tiling: Tiling) -> list[Span]:
    """As few equal tiles as will do, each starting on the grid of cells that the whole image would have."""
    margin, multiple = tiling.margin_px, tiling.multiple_px
    if length <= tiling.tile_px:
        return [Span(0, length, -math.inf, math.inf)]
    count = math.ceil((length - 2 * margin) / (tiling.tile_px - 2 * margin))
    step = math.ceil((length - 2 * margin) / count / multiple) * multiple
    # Neighbours both answer near a seam, or each could place a tree just on the other's side.
    shared = margin / 8
    return [
        Span(
            start=start,
            stop=min(start + step + 2 * margin, length),
            own_start=start + margin - shared if start else -math.inf,
            own_stop=start + step + margin + shared if start + step + 2 * margin < length else math.inf,
        )
        for start in range(0, length - 2 * margin, step)
    ]


def detect_tiled(image: Image, find: Callable[[Image], Detections], tiling: Tiling) -> Detections:
    """`find` gives every candidate box of one padded tile. A tree belongs to the tile with its centre."""
    height, width = image.shape[:2]
    parts = []
    for rows, columns in product(spans(height, tiling), spans(width, tiling)):
        tile = _padded(image[rows.start : rows.stop, columns.start : columns.stop], tiling)
        found = find(tile).shifted(columns.start, rows.start).clipped(width, height)
        x, y = ((found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2).T
        owned = (
            (columns.own_start <= x) & (x < columns.own_stop) & (rows.own_start <= y) & (y < rows.own_stop)
        )
        in_view = (found.xyxy[:, 2:] > found.xyxy[:, :2]).all(axis=1)
        parts.append(suppress_duplicates(found[owned & in_view], tiling.nms_iou))
    return parts[0] if len(parts) == 1 else suppress_duplicates(stacked(parts), tiling.nms_iou)


def _padded(tile: Image, tiling: Tiling) -> Image:
    below, right = (-side % tiling.multiple_px for side in tile.shape[:2])
    return cv2.copyMakeBorder(tile, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(tiling.pad_value,) * 3)
