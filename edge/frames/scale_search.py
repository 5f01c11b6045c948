"""An aerial picture's ground resolution, from the scale at which a detector is surest of its crowns."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from edge.arrays import Image
from edge.frames.picture import resized
from edge.frames.scaling import scaled_size
from edge.inference.detections import Detections

OCTAVES = np.arange(-1.5, 2, 0.5)  # tried either side of the guess; a detector tolerates half a step
GUESS_OCTAVES = 1.5  # the spread of the guess, which decides where the detector hardly cares
WINDOW_PX = 640  # the middle of the scaled picture: 75 m, which holds enough trees to judge by


def best_multiple(
    detect: Callable[[Image], Detections], model_gsd_m: float, guessed: Sequence[tuple[Image, float]]
) -> float:
    """For pictures with guesses at their metres a pixel, what to multiply those by."""
    sure = np.zeros(len(OCTAVES))
    for image, guess_m in guessed:
        sure += [_sureness(detect, _window(image, guess_m * 2**octave / model_gsd_m)) for octave in OCTAVES]
    likely = sure * np.exp(-0.5 * (OCTAVES / GUESS_OCTAVES) ** 2)
    return float(2 ** OCTAVES[likely.argmax()]) if likely.any() else 1.0


def search_gsd_m(
    detect: Callable[[Image], Detections], model_gsd_m: float, image: Image, guess_m: float
) -> float:
    """With its first two arguments bound, a recording's `scene_scale`."""
    return guess_m * best_multiple(detect, model_gsd_m, [(image, guess_m)])


def _sureness(detect: Callable[[Image], Detections], image: Image) -> float:
    """By area, since counting boxes would favour the scale that breaks each crown into branches."""
    found = detect(image)
    shares = ((found.xyxy[:, 2:] - found.xyxy[:, :2]) / image.shape[1::-1]).prod(1)
    return float(np.cbrt(shares @ found.score**3))


def _window(image: Image, factor: float) -> Image:
    side = math.ceil(WINDOW_PX / factor)
    top, left = (max(length - side, 0) // 2 for length in image.shape[:2])
    middle = image[top : top + side, left : left + side]
    return resized(middle, scaled_size((middle.shape[1], middle.shape[0]), factor))
