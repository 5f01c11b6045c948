"""An aerial picture's ground resolution, from the scale at which a detector is surest of its crowns."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from edge.arrays import Image
from edge.frames.picture import resized
from edge.frames.scaling import scaled_size
from edge.inference.detections import Detections

OCTAVES = np.arange(-1.5, 2, 0.5)  # tried either side of the guess; a detector tolerates half a step
GUESS_OCTAVES = 2.0  # the spread of the guess, which decides where the detector hardly cares
WINDOW_PX = 640  # the middle of the scaled picture: 75 m, which holds enough trees to judge by
DOUBT = 2.0  # counts like this many worthless boxes, so that one lucky box does not win


def sureness(found: Detections) -> float:
    """From 0 to 1: the typical score, whether there are ten trees or a thousand."""
    return float((found.score**2).sum() / (found.score.sum() + DOUBT))


def best_multiple(
    detect: Callable[[Image], Detections], model_gsd_m: float, guessed: Sequence[tuple[Image, float]]
) -> tuple[float, float]:
    """For pictures with guesses at their metres a pixel: what to multiply those by, and the sureness."""
    sure = np.zeros(len(OCTAVES))
    for image, guess_m in guessed:
        sure += [sureness(detect(_window(image, guess_m * 2**octave / model_gsd_m))) for octave in OCTAVES]
    if not sure.any():
        return 1.0, 0.0
    best = int((sure * np.exp(-0.5 * (OCTAVES / GUESS_OCTAVES) ** 2)).argmax())
    return float(2 ** OCTAVES[best]), float(sure[best]) / len(guessed)


def search_gsd_m(
    detect: Callable[[Image], Detections], model_gsd_m: float, image: Image, guess_m: float
) -> float:
    """With its first two arguments bound, a recording's `scene_scale`."""
    return guess_m * best_multiple(detect, model_gsd_m, [(image, guess_m)])[0]


def _window(image: Image, factor: float) -> Image:
    side = math.ceil(WINDOW_PX / factor)
    top, left = (max(length - side, 0) // 2 for length in image.shape[:2])
    middle = image[top : top + side, left : left + side]
    return resized(middle, scaled_size((middle.shape[1], middle.shape[0]), factor))
