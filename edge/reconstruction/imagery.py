"""What is kept of an aerial keyframe's pixels until its flight is solved, and what may be wrong with them."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge.arrays import Image, Ints
from edge.reconstruction.features import BORDER_PX, PHOTO_EFFORT, SHARES, VIDEO_EFFORT, Effort, Features

PIXEL_M = 0.25  # of the thumbnails, and of the mosaic that is made from them
THUMBNAIL_PIXELS = (20_000, 1_000_000)  # however low or high the drone flies
JPEG_QUALITY = 85  # the surface is measured from fine texture, which a lower quality smears
COLOUR_PX = 7  # of a thumbnail: wide enough that a slightly wrong match still has the same colour

# In grey levels.
DARK_LEVEL, GLARE_LEVEL = 28, 240
HAZY_CONTRAST = 10.0  # the standard deviation of fog, still water or snow
GREY_SPREAD = 22.0  # between the channels' means. A lawn is plain too, but it is green
SHARP_SHARE = 0.085  # fine detail over coarse detail: a blurred picture has less

TOO_DARK, OVEREXPOSED, FOGGY, BLURRED = "too dark", "overexposed", "fog, haze or snow", "blurred"


@dataclass(frozen=True)
class Imagery:
    features: Features
    colours: Ints
    """Blue, green and red around each feature."""
    thumbnail: bytes
    """A JPEG of the whole frame."""
    still: bool
    """A photo, and not a video's frame."""
    fault: str | None

    @property
    def effort(self) -> Effort:
        return effort_for(self.still)


def effort_for(still: bool) -> Effort:
    return PHOTO_EFFORT if still else VIDEO_EFFORT


def take_imagery(features: Features, grey: Image, colour: Image, gsd_m: float, still: bool) -> Imagery:
    """`grey` is where the features were found. `colour` is the same frame, at `gsd_m` metres a pixel."""
    rows, columns, _ = colour.shape
    pixels = np.clip(rows * columns * (gsd_m / PIXEL_M) ** 2, *THUMBNAIL_PIXELS)
    factor = min(math.sqrt(pixels / (rows * columns)), 1)
    size = max(round(columns * factor), 1), max(round(rows * factor), 1)
    while colour.shape[1] >= 1.7 * size[0]:  # halving is much quicker than averaging by any other factor
        colour = cv2.resize(colour, None, fx=0.5, fy=0.5) if min(colour.shape[:2]) > 1 else colour[:, ::2]
    small = cv2.resize(colour, size)
    column, row = (features.xy * (np.array(size) / SHARES)).astype(int).T
    colours = cv2.blur(small, (COLOUR_PX, COLOUR_PX))[row, column]
    jpeg = cv2.imencode(".jpg", small, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()
    return Imagery(features, colours, jpeg, still, picture_fault(grey, small))


def picture_fault(grey: Image, colour: Image) -> str | None:
    """What would keep a detector from seeing trees in it, if there were any."""
    level, contrast = (float(each[0, 0]) for each in cv2.meanStdDev(grey))
    if level < DARK_LEVEL:
        return TOO_DARK
    if level > GLARE_LEVEL:
        return OVEREXPOSED
    if contrast < HAZY_CONTRAST and np.ptp(cv2.mean(colour)[:3]) < GREY_SPREAD:
        return FOGGY
    coarse = cv2.norm(grey, cv2.blur(grey, (BORDER_PX + 1,) * 2), cv2.NORM_L1)
    # A shaken camera smears the picture one way only, so each direction is tried.
    kernels = (np.ones((1, 3)), np.ones((3, 1)), np.eye(3), np.eye(3)[::-1])
    fine = min(cv2.norm(grey, cv2.filter2D(grey, -1, kernel / 3), cv2.NORM_L1) for kernel in kernels)
    return BLURRED if fine < SHARP_SHARE * coarse else None
