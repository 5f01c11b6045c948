"""Draws training crops: scaled, turned, recoloured and packed so that little of a crop is empty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge.arrays import Floats, Image, Ints
from edge.inference.boxes import areas
from edge.inference.manifest import View
from training.detector.examples import Example
from training.pictures import rescale

MID_GREY = 128
# A cut tree with less than this share of its box in view is neither a tree nor background.
LEAST_VISIBLE = 0.3
# Thinner boxes are slips of the mouse or slivers at a tile's edge.
THINNEST_BOX_PX = 3
# A narrower strip of the crop stays grey, like the padding that the runtime adds.
NARROWEST_PIECE_PX = 32
# Left as shot, so that the colours of the real camera are learnt too.
PLAIN_CHANCE = 0.2


@dataclass(frozen=True)
class Variation:
    """How much the pictures of one view differ between cameras, heights and days."""

    largest_scale: float
    """Scales run from its inverse up to it."""
    largest_stretch: float
    has_up: bool
    tilt_chance: float
    largest_tilt_deg: float
    grey_chance: float


VARIATIONS: dict[View, Variation] = {
    "aerial": Variation(1.6, 1.15, has_up=False, tilt_chance=0.25, largest_tilt_deg=45, grey_chance=0.03),
    "street": Variation(1.8, 1.4, has_up=True, tilt_chance=0.3, largest_tilt_deg=5, grey_chance=0.4),
}


@dataclass(frozen=True)
class Crop:
    image: Image
    xyxy: Floats
    classes: Ints
    background_weight: Floats
    """For each pixel, how much a false tree there counts."""


class CropSampler:
    def __init__(self, examples: Sequence[Example], variation: Variation, size_px: int) -> None:
        self._examples = examples
        self._variation = variation
        self._size_px = size_px
        shares = np.array([example.image.size / example.zoom**2 * example.repeat for example in examples])
        self._chances = shares / shares.sum()

    def draw(self, random: np.random.Generator) -> Crop:
        size = self._size_px
        image = np.full((size, size, 3), MID_GREY, np.uint8)
        background_weight = np.ones((size, size), np.float32)
        boxes, classes = [], []
        gaps = [(0, 0, size, size)]
        while gaps:
            left, top, right, bottom = gaps.pop()
            example = self._examples[random.choice(len(self._examples), p=self._chances)]
            piece = _cut(example, right - left, bottom - top, self._variation, random)
            x, y = left + piece.image.shape[1], top + piece.image.shape[0]
            image[top:y, left:x] = piece.image
            background_weight[top:y, left:x] = piece.background_weight
            boxes.append(piece.xyxy + np.array([left, top] * 2))
            classes.append(piece.classes)
            rest = (x, top, right, y), (left, y, right, bottom)
            gaps += [gap for gap in rest if min(gap[2] - gap[0], gap[3] - gap[1]) >= NARROWEST_PIECE_PX]
        return Crop(image, np.vstack(boxes).astype(np.float32), np.concatenate(classes), background_weight)


def _spread(random: np.random.Generator, largest: float) -> float:
    """A factor between 1/largest and largest, as likely to shrink as to enlarge."""
    return float(largest ** random.uniform(-1, 1))


def _cut(
    example: Example, width: int, height: int, variation: Variation, random: np.random.Generator
) -> Crop:
    """A random view of the example, smaller than asked for where the example is."""
    stretch = math.sqrt(_spread(random, variation.largest_stretch))
    scale = _spread(random, variation.largest_scale) / example.zoom * np.array([stretch, 1 / stretch])
    source, xyxy = _scaled_window(example, scale, math.hypot(width, height), random)

    turn = np.diag([random.choice([-1, 1]), 1 if variation.has_up else random.choice([-1, 1])]).astype(float)
    if not variation.has_up and random.random() < 0.5:
        turn = turn[::-1]
    source_size = np.array(source.shape[1::-1])
    extent = np.abs(turn) @ source_size
    size = np.minimum(extent, [width, height]).astype(int)
    corner = random.integers(0, extent - size + 1)
    if random.random() < variation.tilt_chance:
        tilt_deg = random.uniform(-1, 1) * variation.largest_tilt_deg
        turn = cv2.getRotationMatrix2D((0, 0), tilt_deg, 1)[:, :2] @ turn
    shift = extent / 2 - corner - turn @ source_size / 2

    # OpenCV puts (0, 0) at the middle of the first pixel; boxes put it at the corner.
    matrix = np.column_stack([turn, shift + turn @ [0.5, 0.5] - 0.5])
    source = _recolour(source, variation, random)
    image = cv2.warpAffine(source, matrix, size.tolist(), borderValue=(MID_GREY,) * 3)

    # A crown is nearer an ellipse than a rectangle, whose box would swell as it turned.
    centre = (xyxy[:, :2] + xyxy[:, 2:]) / 2 @ turn.T + shift
    half = np.sqrt(((xyxy[:, 2:] - xyxy[:, :2]) / 2) ** 2 @ (turn**2).T)
    whole = np.hstack([centre - half, centre + half])
    seen = whole.clip(0, np.tile(size, 2))
    thick = (seen[:, 2:] - seen[:, :2]).min(axis=1) >= THINNEST_BOX_PX
    kept = thick & (areas(seen) >= LEAST_VISIBLE * areas(whole))
    background_weight = np.full(image.shape[:2], example.background_weight, np.float32)
    for boxes, weight in (seen[~kept], 0), (seen[kept], 1):
        for left, top, right, bottom in boxes.round().astype(int):
            background_weight[top:bottom, left:right] = weight
    return Crop(image, seen[kept], example.classes[kept], background_weight)


def _scaled_window(
    example: Example, scale: Floats, reach_px: float, random: np.random.Generator
) -> tuple[Image, Floats]:
    """Scales only as much of a large image as one crop can use."""
    full = np.array(example.image.shape[1::-1])
    size = np.minimum(full, np.ceil(reach_px / scale)).astype(int)
    left, top = random.integers(0, full - size + 1)
    window = rescale(example.image[top : top + size[1], left : left + size[0]], scale[0], scale[1])
    return window, (example.xyxy - [left, top, left, top]) * np.tile(window.shape[1::-1] / size, 2)


def _recolour(image: Image, variation: Variation, random: np.random.Generator) -> Image:
    """Another camera, exposure, season and focus."""
    if random.random() < PLAIN_CHANCE:
        return image
    saturation = 0.0 if random.random() < variation.grey_chance else _spread(random, 1.6)
    grey = np.tile(random.dirichlet([4, 12, 8]), (3, 1))
    hue = cv2.Rodrigues(np.full(3, random.normal(0, 0.12)))[0]
    image = cv2.transform(image, grey + saturation * (hue - grey))

    balance = random.uniform(0.9, 1.1, 3) if saturation else np.ones(3)
    levels = np.linspace(0, 1, 256)[:, None] ** _spread(random, 1.8)
    levels = ((levels - 0.5) * _spread(random, 1.35) + 0.5) * random.uniform(0.7, 1.2) * balance
    image = cv2.LUT(image, (levels.clip(0, 1) * 255).round().astype(np.uint8)[None])

    if random.random() < 0.4:
        blurred = cv2.GaussianBlur(image, (0, 0), random.uniform(0.4, 1.3))
        image = blurred if random.random() < 0.6 else cv2.addWeighted(image, 1.8, blurred, -0.8, 0)
    if random.random() < 0.15:
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(30, 80))])[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return image
