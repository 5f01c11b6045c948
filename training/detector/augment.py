"""Draws training crops: scaled, turned, recoloured and packed so that little of a crop is empty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge.arrays import Floats, Image, Ints
from edge.geometry.pose import View
from edge.inference.detections import areas
from training.datasets import rescale
from training.detector.data import Example
from training.detector.settings import Settings

MID_GREY = 128
# Thinner boxes are slips of the mouse or slivers at a tile's edge.
THINNEST_BOX_PX = 3
# A narrower strip of the crop stays grey, like the padding that the runtime adds.
NARROWEST_PIECE_PX = 32
# A piece that would overhang its image by up to this share is pushed back, or edges would seldom be seen.
OVERHANG = 0.25
# Both parameters of the beta law of mixup's blend: near a half, so that the trees of both crops show.
MIXUP_EVENNESS = 16

# Left as shot, so that the colours of the real camera are learnt too.
PLAIN_CHANCE = 0.2
# Air between a high camera and the canopy lifts the shadows and pales the colours.
HAZE_CHANCE = 0.3


@dataclass(frozen=True)
class Variation:
    """How the pictures of one view differ between cameras, heights and days."""

    largest_stretch: float
    has_up: bool
    tilt_chance: float
    largest_tilt_deg: float
    grey_chance: float
    least_visible: float
    """A cut tree with less than this share of its box in view is neither a tree nor background."""


VARIATIONS: dict[View, Variation] = {
    "aerial": Variation(
        1.15, False, tilt_chance=0.3, largest_tilt_deg=45, grey_chance=0.03, least_visible=0.15
    ),
    "street": Variation(1.3, True, tilt_chance=0.3, largest_tilt_deg=5, grey_chance=0.25, least_visible=0.4),
}


@dataclass(frozen=True)
class Crop:
    image: Image
    xyxy: Floats
    classes: Ints
    background_weight: Floats
    """For each pixel, how much a false tree there counts."""


class CropSampler:
    def __init__(self, examples: Sequence[Example], settings: Settings) -> None:
        self._examples = examples
        self._settings = settings
        self._variation = VARIATIONS[settings.view]
        shares = np.cumsum([example.image.size / example.zoom**2 * example.repeat for example in examples])
        self._bounds = shares / shares[-1]

    def draw(self, random: np.random.Generator) -> Crop:
        crop = self._pack(random)
        if random.random() >= self._settings.mixup:
            return crop
        other, share = self._pack(random), random.beta(MIXUP_EVENNESS, MIXUP_EVENNESS)
        return Crop(
            cv2.addWeighted(crop.image, share, other.image, 1 - share, 0),
            np.vstack([crop.xyxy, other.xyxy]),
            np.concatenate([crop.classes, other.classes]),
            np.minimum(crop.background_weight, other.background_weight),
        )

    def _pack(self, random: np.random.Generator) -> Crop:
        size = self._settings.crop_px
        image = np.full((size, size, 3), MID_GREY, np.uint8)
        background_weight = np.ones((size, size), np.float32)
        boxes, classes = [], []
        gaps = [(0, 0, size, size)]
        if random.random() < self._settings.mosaic:
            x, y = random.integers(size // 4, 3 * size // 4, 2).tolist()
            gaps = [(0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size)]
        while gaps:
            left, top, right, bottom = gaps.pop()
            example = self._examples[self._bounds.searchsorted(random.random())]
            piece = self._cut(example, right - left, bottom - top, random)
            x, y = left + piece.image.shape[1], top + piece.image.shape[0]
            image[top:y, left:x] = piece.image
            background_weight[top:y, left:x] = piece.background_weight
            boxes.append(piece.xyxy + np.array([left, top] * 2))
            classes.append(piece.classes)
            rest = (x, top, right, y), (left, y, right, bottom)
            gaps += [gap for gap in rest if min(gap[2] - gap[0], gap[3] - gap[1]) >= NARROWEST_PIECE_PX]
        return Crop(image, np.vstack(boxes).astype(np.float32), np.concatenate(classes), background_weight)

    def _cut(self, example: Example, width: int, height: int, random: np.random.Generator) -> Crop:
        """A random view of the example, smaller than asked for where the example is."""
        settings, variation = self._settings, self._variation
        stretch = math.sqrt(spread(random, variation.largest_stretch))
        scale = spread(random, settings.scale) / example.zoom * np.array([stretch, 1 / stretch])
        flips = random.random(3) < settings.flip * np.array([1, not variation.has_up, not variation.has_up])
        turn = np.diag(np.where(flips[:2], -1.0, 1.0))[:: -1 if flips[2] else 1]

        scaled_size = np.array(example.image.shape[1::-1]) * scale
        extent = np.abs(turn) @ scaled_size
        size = np.minimum(extent, [width, height]).clip(1).astype(int)
        room = (extent - size).clip(0)
        corner = (random.random(2) * (room + 2 * OVERHANG * size) - OVERHANG * size).clip(0, room)
        if random.random() < variation.tilt_chance:
            tilt_deg = random.uniform(-1, 1) * variation.largest_tilt_deg
            turn = cv2.getRotationMatrix2D((0, 0), tilt_deg, 1)[:, :2] @ turn
        middle = (turn.T @ (corner + (size - extent) / 2) + scaled_size / 2) / scale
        window, xyxy, middle, ignored = _scaled_window(example, middle, np.abs(turn.T) @ size, scale)
        shift = (size / 2 - turn @ middle).round()

        # OpenCV puts (0, 0) at the middle of the first pixel; boxes put it at the corner.
        matrix = np.column_stack([turn, shift + turn @ [0.5, 0.5] - 0.5])
        window = recolour(window, settings.colour, variation.grey_chance, random)
        image = cv2.warpAffine(window, matrix, size.tolist(), borderValue=(MID_GREY,) * 3)
        background_weight = np.full(image.shape[:2], example.background_weight, np.float32)
        if ignored is not None:
            background_weight[cv2.warpAffine(ignored, matrix, size.tolist()) > 0] = 0

        # A crown is nearer an ellipse than a rectangle, whose box would swell as it turned.
        centre = (xyxy[:, :2] + xyxy[:, 2:]) / 2 @ turn.T + shift
        half = np.sqrt(((xyxy[:, 2:] - xyxy[:, :2]) / 2) ** 2 @ (turn**2).T)
        whole = np.hstack([centre - half, centre + half])
        seen = whole.clip(0, np.concatenate([size, size]))
        thinnest = (seen[:, 2:] - seen[:, :2]).min(axis=1)
        kept = (thinnest >= THINNEST_BOX_PX) & (areas(seen) >= variation.least_visible * areas(whole))
        for boxes, weight in (seen[~kept & (thinnest > 0)], 0), (seen[kept], 1):
            for left, top, right, bottom in boxes.round().astype(int).tolist():
                background_weight[top:bottom, left:right] = weight
        return Crop(image, seen[kept], example.classes[kept], background_weight)


def _scaled_window(
    example: Example, middle: Floats, reach_px: Floats, scale: Floats
) -> tuple[Image, Floats, Floats, Image | None]:
    """Scales only the part that one piece shows. Gives it with its boxes, `middle` and unlabelled ground."""
    full = np.array(example.image.shape[1::-1])
    half = (reach_px / 2 + 1) / scale
    first = np.floor(middle - half).clip(0, full - 1).astype(int)
    last = np.ceil(middle + half).clip(first + 1, full).astype(int)
    part = np.s_[first[1] : last[1], first[0] : last[0]]
    window = rescale(example.image[part], scale[0], scale[1])
    size = window.shape[1], window.shape[0]
    exact = size / (last - first)
    ignored = None if example.ignored is None else cv2.resize(example.ignored[part].astype(np.uint8), size)
    xyxy = ((example.xyxy.reshape(-1, 2) - first) * exact).reshape(-1, 4)
    return window, xyxy, (middle - first) * exact, ignored


def spread(random: np.random.Generator, largest: float) -> float:
    """A factor between 1/largest and largest, as likely to shrink as to enlarge."""
    return float(largest ** random.uniform(-1, 1))


def recolour(image: Image, strength: float, grey_chance: float, random: np.random.Generator) -> Image:
    if not strength or random.random() < PLAIN_CHANCE:
        return image

    def vary(largest: float) -> float:
        return spread(random, largest**strength)

    # Where colour tells the classes apart, and so is varied little, a grey picture would only mislead.
    saturation = 0.0 if strength >= 1 and random.random() < grey_chance else vary(1.6)
    grey = np.tile(random.dirichlet([4, 12, 8]), (3, 1))
    hue = cv2.Rodrigues(np.full(3, random.normal(0, 0.12 * strength)))[0]
    image = cv2.transform(image, grey + saturation * (hue - grey))

    balance = np.array([vary(1.1) for _ in range(3)]) if saturation else np.ones(3)
    levels = np.linspace(0, 1, 256)[:, None] ** vary(1.8)
    levels = ((levels - 0.5) * vary(1.35) + 0.5) * vary(1.3) * 0.92**strength * balance
    if random.random() < HAZE_CHANCE * strength:
        haze = random.uniform(0.5, 0.85) * np.array([vary(1.12) for _ in range(3)])
        levels = levels.clip(0, 1) + random.uniform(0.15, 0.55) * (haze - levels.clip(0, 1))
    image = cv2.LUT(image, (levels.clip(0, 1) * 255).round().astype(np.uint8)[None])

    if random.random() < 0.4 * strength:
        blurred = cv2.GaussianBlur(image, (0, 0), random.uniform(0.4, 1.3))
        image = blurred if random.random() < 0.5 else cv2.addWeighted(image, 1.8, blurred, -0.8, 0)
    if random.random() < 0.15 * strength:
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(30, 80))])[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return image
