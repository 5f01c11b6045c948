"""Whether a picture was taken from the ground or from above, by its pixels alone.

The detectors cannot tell: each finds trees in the other's pictures.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.frames.picture import resized
from edge.frames.scaling import scaled_size
from edge.inference.manifest import View

SIDE_PX = 384  # the square root of the area at which the limits below were found
SKY_TEXTURE = 8.0  # grey levels of Laplacian: sky and cloud are smoother
PALE_SKY, DEEP_SKY = 170, 110  # the least blue of a white or grey sky, and of a clear one
DEEP_SKY_TINT = 40  # how far a clear sky's blue exceeds its red
SKY_WEIGHT = 3.0  # a tenth more sky above than below is nearly enough by itself
STREET_EVIDENCE = 0.35  # between what city photos from above reach and what shaded streets fall to


def guess_view(images: Sequence[Image]) -> View:
    """For pictures that were all taken the same way."""
    return (
        "street" if images and np.median([_evidence(each) for each in images]) > STREET_EVIDENCE else "aerial"
    )


def _evidence(image: Image) -> float:
    """Seen from the ground, the top has sky, and the bottom is foreshortened into level streaks."""
    height, width = image.shape[:2]
    image = resized(image, scaled_size((width, height), SIDE_PX / math.sqrt(width * height)))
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
