"""How to present a picture to a detector: which view it shows, and by how much to scale it.

A detector finds trees only near the size at which it was trained. Where a picture's metadata gives neither
its view nor its ground resolution, both are estimated here from the pixels.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.geometry.camera import Camera
from edge.geometry.pose import View
from edge.inference.detections import Detections

Size: TypeAlias = tuple[int, int]
"""Width and height in pixels."""

MAX_SCALED_PIXELS = 16_000_000  # 48 MB, and 23 hectares at 12 cm a pixel
MAX_ENLARGEMENT = 4.0  # beyond this a crown is a blur of a few source pixels
MIN_SIDE_PX = 32  # the detector's coarsest cells need something to see
SHARP_FACTOR = 2  # health crops use finer pixels than boxes need
STREET_FOCAL = 0.75  # an ordinary dash camera's focal length, over the square root of its picture's area

OCTAVES = np.arange(-2, 2, 0.5)  # tried either side of the guess; a detector tolerates half a step
GUESS_OCTAVES = 1.5  # the spread of the guess, which decides where the detector hardly cares
SHARPNESS = 6  # a scale's weight is its confidence to this power: the best alone would jump between pictures
SUREST_OCTAVE = -0.3  # wide crowns score best in a picture that is shrunk a little too far
SEARCH_WINDOW_PX = 640  # the middle of the scaled picture: 75 m, which holds enough trees to judge by

VIEW_SIDE_PX = 384  # the square root of the area at which the limits below were found
SKY_TEXTURE = 8.0  # grey levels of Laplacian: sky and cloud are smoother
PALE_SKY, DEEP_SKY = 170, 110  # the least blue of a white or grey sky, and of a clear one
DEEP_SKY_TINT = 40  # how far a clear sky's blue exceeds its red
SKY_WEIGHT = 3.0  # a tenth more sky above than below is nearly enough by itself
STREET_EVIDENCE = 0.35  # between what city photos from above reach and what shaded streets fall to


def resized(image: Image, size: Size) -> Image:
    """Halves and then interpolates: nearly as smooth as averaging, which is ten times slower."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[1::-1] == size else cv2.resize(image, size)


def scaled_size(size: Size, factor: float) -> Size:
    """The size times the factor, kept within the limits of what a detector can use."""
    width, height = size
    factor = max(min(factor, MAX_ENLARGEMENT), MIN_SIDE_PX / min(size))
    factor = min(factor, math.sqrt(MAX_SCALED_PIXELS / (width * height)))
    return max(round(width * factor), 1), max(round(height * factor), 1)


def sharp_size(size: Size, scaled: Size) -> Size:
    """The size from which crops are cut: twice the detector's, where the picture has the pixels."""
    width, height = scaled
    if SHARP_FACTOR * width <= size[0]:
        return SHARP_FACTOR * width, SHARP_FACTOR * height
    return max(size, scaled)


def street_factor(size: Size, camera: Camera | None, frame_px: float) -> float:
    """By how much to scale a street picture so that the square root of its area is `frame_px`."""
    if camera and camera.model != "pinhole":  # shrunk whole, a panorama's trees would be specks
        return STREET_FOCAL * frame_px / camera.fx
    return frame_px / math.sqrt(size[0] * size[1])


def search_scale(
    detect: Callable[[Image], Detections], model_gsd_m: float, guessed: Sequence[tuple[Image, float]]
) -> float | None:
    """Corrects a guess at the ground resolution, from the scales at which the detector is surest.

    `guessed` holds aerial pictures, each with a guess at its metres a pixel. The result is the one factor
    by which to multiply those guesses, or None if no scale shows a tree.
    """
    confidence = np.zeros(len(OCTAVES))
    for image, guess_m in guessed:
        for index, octave in enumerate(OCTAVES):
            confidence[index] += _confidence(detect, _scaled_centre(image, guess_m * 2**octave / model_gsd_m))
    if not confidence.any():
        return None
    octaves = OCTAVES - SUREST_OCTAVE
    weights = (confidence / confidence.max()) ** SHARPNESS * np.exp(-0.5 * (octaves / GUESS_OCTAVES) ** 2)
    return float(2 ** np.average(octaves, weights=weights))


def _confidence(detect: Callable[[Image], Detections], image: Image) -> float:
    """Scores weighted by box area. A count would favour the scale that breaks crowns into branches."""
    found = detect(image)
    shares = ((found.xyxy[:, 2:] - found.xyxy[:, :2]) / image.shape[1::-1]).prod(1)
    return float(np.cbrt(shares @ found.score**3))


def _scaled_centre(image: Image, factor: float) -> Image:
    side = math.ceil(SEARCH_WINDOW_PX / factor)
    top, left = (max(length - side, 0) // 2 for length in image.shape[:2])
    middle = image[top : top + side, left : left + side]
    return resized(middle, scaled_size((middle.shape[1], middle.shape[0]), factor))


def guess_view(images: Sequence[Image]) -> View:
    """Whether pictures that were all taken the same way look from the ground or from above.

    The detectors cannot decide this, because each finds trees in the other's pictures.
    """
    if images and np.median([_street_evidence(image) for image in images]) > STREET_EVIDENCE:
        return "street"
    return "aerial"


def _street_evidence(image: Image) -> float:
    """Seen from the ground, the top has sky, and the bottom is foreshortened into level streaks."""
    height, width = image.shape[:2]
    image = resized(image, scaled_size((width, height), VIEW_SIDE_PX / math.sqrt(width * height)))
    grey, third = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32), max(len(image) // 3, 1)
    blue, green, red = image.astype(np.int16).transpose(2, 0, 1)
    pale = (blue > PALE_SKY) & (blue + 3 >= np.maximum(green, red))
    deep = (blue > DEEP_SKY) & (blue > red + DEEP_SKY_TINT) & (blue > green)
    sky = (pale | deep) & (cv2.blur(np.abs(cv2.Laplacian(grey, -1)), (5, 5)) < SKY_TEXTURE)
    foreshortening = _streakiness(grey[-third:]) - _streakiness(grey[: 2 * third]) / 2
    return float(SKY_WEIGHT * (sky[:third].mean() - sky[-third:].mean()) + foreshortening)


def _streakiness(grey: Floats) -> float:
    """Zero where the brightness changes as much across the picture as down it."""
    across, down = (np.abs(cv2.Sobel(grey, -1, *order)).mean() + 1 for order in ((1, 0), (0, 1)))
    return math.log(down / across)
