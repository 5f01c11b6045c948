"""How large a picture must be for a detector to see trees at the size it was trained on."""

import math

from edge.arrays import Image
from edge.frames.picture import Picture, Size, resized
from edge.geometry.camera import Camera

MAX_SCALED_PIXELS = 16_000_000  # 48 MB, and 23 hectares at 12 cm a pixel
MAX_ENLARGEMENT = 4.0  # beyond this a crown is a blur of a few source pixels
MIN_SIDE_PX = 32  # the detector's coarsest cells need something to see
SHARP_FACTOR = 2  # health crops use finer pixels than boxes need
STREET_FOCAL = 0.75  # an ordinary dash camera's focal length, over the square root of its picture's area
SHALLOWEST_DEG = 20.0  # nearer the horizon, the range to the picture's centre means little


def slant_m(drop_m: float, pitch_deg: float) -> float:
    """The range at the picture's centre."""
    return drop_m / math.sin(math.radians(max(-pitch_deg, SHALLOWEST_DEG)))


def street_factor(size: Size, camera: Camera | None, frame_px: float) -> float:
    if camera and camera.model != "pinhole":  # shrunk whole, a panorama's trees would be specks
        return STREET_FOCAL * frame_px / camera.fx
    return frame_px / math.sqrt(size[0] * size[1])


def scaled_size(size: Size, factor: float) -> Size:
    width, height = size
    factor = max(min(factor, MAX_ENLARGEMENT), MIN_SIDE_PX / min(size))
    factor = min(factor, math.sqrt(MAX_SCALED_PIXELS / (width * height)))
    return max(round(width * factor), 1), max(round(height * factor), 1)


def sharp_size(size: Size, scaled: Size) -> Size:
    width, height = scaled
    if SHARP_FACTOR * width <= size[0]:
        return SHARP_FACTOR * width, SHARP_FACTOR * height
    return max(size, scaled)


def scaled_and_sharp(picture: Picture, size: Size, factor: float, spaced: bool = True) -> tuple[Image, Image]:
    """Crops are taken only from spaced frames, so the others need no finer picture."""
    scaled = scaled_size(size, factor)
    sharp = picture.colour(sharp_size(size, scaled) if spaced else scaled)
    return resized(sharp, scaled), sharp
