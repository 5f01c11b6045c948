"""Whether a picture could show a tree at all.

Finding no tree in a black, fogged or blurred picture says nothing of the ground. Each limit is near where
the bundled detectors lose half of their boxes, and well clear of real pictures taken in daylight. Water or a
plain field has little detail too, but it is neither veiled nor smeared, so it passes.
"""

import math

import cv2
import numpy as np

from edge.arrays import Image
from edge.inference.scaling import resized

BLACK, TOO_DARK, OVEREXPOSED = "black (lens cap?)", "too dark", "overexposed"
FOGGED, BLURRED = "fog or haze", "blurred"

SIDE_PX = 400  # the square root of the area at which pictures are judged. The limits are in grey levels there
HIGHLIGHTS = 0.98  # the quantile that stands for the brightest things, but not for a lamp or a caption
BLACK_LEVEL, DARK_LEVEL = 12, 50  # of the highlights. A daylight picture reaches 85 even over dark water
CLIPPED_LEVEL, MOST_CLIPPED = 250, 0.7  # a white sky can fill half of a street picture
SHADOWS = 0.001  # the quantile that stands for the darkest things: one tree on snow is enough
VEIL_LEVEL = 95  # fog lifts even the shadows above this
VEILED_DETAIL = 0.06  # of the shadows' level: the detail that is left in fog
VEIL_TINT = 30  # between the colours' means. Sand and stubble are pale and plain too, but not grey
# Behind a lens cap, automatic gain turns the noise into an even grey. Calm water has more colour.
BLANK_TINT, BLANK_SPREAD, BLANK_SIZE = 8, 3.0, (40, 40)
DETAIL_PX, SHAPE_PX, PATCH_PX = 15, 41, 141  # the largest details, shapes and patches of light
LEAST_PATCHES = 7.0  # with less there is nothing that could be blurred
NOISE, SHARP_SHARE = 0.4, 0.04  # a sharp picture's finest detail is above this, plus that share of its shapes
# A shaken camera smears the picture one way only, so each direction is tried.
_LINES = [each / 3 for each in (np.ones((1, 3)), np.ones((3, 1)), np.eye(3), np.eye(3)[::-1])]


def picture_fault(image: Image) -> str | None:
    """What would keep a detector from seeing trees in it, if there were any."""
    rows, columns = image.shape[:2]
    factor = min(SIDE_PX / math.sqrt(rows * columns), 1)
    image = resized(image, (max(round(columns * factor), 1), max(round(rows * factor), 1)))
    blue, green, red = cv2.split(image)
    lower, higher = cv2.min(blue, green), cv2.max(blue, green)
    brightest = cv2.max(higher, red)
    if _share_up_to(DARK_LEVEL, brightest) > HIGHLIGHTS:
        return BLACK if _share_up_to(BLACK_LEVEL, brightest) > HIGHLIGHTS else TOO_DARK
    middle = cv2.max(lower, cv2.min(higher, red))  # a strong colour clips one channel alone
    if 1 - _share_up_to(CLIPPED_LEVEL, middle) > MOST_CLIPPED:
        return OVEREXPOSED

    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)

    def differs_from(smoothed: Image) -> float:
        return float(cv2.norm(grey, smoothed)) / math.sqrt(grey.size)

    darkest, tint = cv2.min(lower, red), np.ptp(cv2.mean(image)[:3])
    if tint < VEIL_TINT and _share_up_to(VEIL_LEVEL, darkest) < SHADOWS:
        veil = np.quantile(darkest, SHADOWS, method="inverted_cdf")
        if differs_from(cv2.blur(grey, (DETAIL_PX, DETAIL_PX))) < VEILED_DETAIL * veil:
            return FOGGED
    if tint < BLANK_TINT and cv2.resize(grey, BLANK_SIZE, interpolation=cv2.INTER_AREA).std() < BLANK_SPREAD:
        return BLACK
    shapes = differs_from(cv2.blur(grey, (SHAPE_PX, SHAPE_PX)))
    finest = min(differs_from(cv2.filter2D(grey, -1, line)) for line in _LINES)
    soft = finest < NOISE + SHARP_SHARE * shapes
    return BLURRED if soft and differs_from(cv2.blur(grey, (PATCH_PX, PATCH_PX))) > LEAST_PATCHES else None


def _share_up_to(level: int, levels: Image) -> float:
    """The share of the pixels that are no brighter."""
    return int(np.count_nonzero(levels <= level)) / levels.size
