"""What is kept of an aerial keyframe's pixels until its flight is solved."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge.arrays import Floats, Image, Ints
from edge.errors import TreeScoutError
from edge.reconstruction.features import PHOTO_EFFORT, VIDEO_EFFORT, XY_SCALE, Effort, Features

PIXEL_M = 0.25  # of the thumbnails, and of the mosaic that is made from them
THUMBNAIL_PIXELS = (20_000, 1_000_000)  # however low or high the drone flies
EVEN_ENOUGH = 0.02  # a gain that is this near to 1 changes no grade
MID_GREY_SLOPE = 1.7  # a gain's effect on the log odds of a usual grey level, against that on its logarithm
JPEG_QUALITY = 85  # the surface is measured from fine texture, which a lower quality smears
COLOUR_PX = 7  # of a thumbnail: wide enough that a slightly wrong match still has the same colour


@dataclass(frozen=True)
class Imagery:
    features: Features
    colours: Ints
    """Blue, green and red around each feature."""
    thumbnail: bytes
    """A JPEG of the whole frame."""
    still: bool
    """A photo, and not a video's frame."""

    @property
    def effort(self) -> Effort:
        return effort_for(self.still)


def effort_for(still: bool) -> Effort:
    return PHOTO_EFFORT if still else VIDEO_EFFORT


def take_imagery(features: Features, colour: Image, gsd_m: float, still: bool) -> Imagery:
    """`colour` is the frame in which the features were found, at `gsd_m` metres a pixel."""
    rows, columns, _ = colour.shape
    pixels = np.clip(rows * columns * (gsd_m / PIXEL_M) ** 2, *THUMBNAIL_PIXELS)
    factor = min(math.sqrt(pixels / (rows * columns)), 1)
    size = max(round(columns * factor), 1), max(round(rows * factor), 1)
    while colour.shape[1] >= 1.7 * size[0]:  # halving is much quicker than averaging by any other factor
        colour = cv2.resize(colour, None, fx=0.5, fy=0.5) if min(colour.shape[:2]) > 1 else colour[:, ::2]
    small = cv2.resize(colour, size)
    column, row = (features.xy * (np.array(size) / XY_SCALE)).astype(int).T
    colours = cv2.blur(small, (COLOUR_PX, COLOUR_PX))[row, column]
    jpeg = cv2.imencode(".jpg", small, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()
    return Imagery(features, colours, jpeg, still)


def decoded_thumbnail(jpeg: bytes) -> Image:
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise TreeScoutError("a flight's thumbnail in the log is damaged")
    return image


def evened(picture: Image, gain: tuple[float, ...]) -> Image:
    """With each channel's mid-tones multiplied by its `Ties.gain`. White stays white."""
    if max(abs(each - 1) for each in gain) < EVEN_ENOUGH:
        return picture
    levels, odds = np.arange(256.0)[:, None, None], np.array(gain) ** MID_GREY_SLOPE
    return cv2.LUT(picture, np.rint(brightened(levels, odds)).astype(np.uint8))


def brightened(levels: Floats, gain: Floats) -> Floats:
    """Multiplies each level's odds, as a camera's exposure roughly does: white stays white, none clips."""
    result: Floats = levels * gain / (1 + levels * (gain - 1) / 255)
    return result
