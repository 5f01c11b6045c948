"""Cuts the photos that a log keeps of a sighting: the crown alone, and a wide one with its surroundings."""

import math
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.geometry.camera import Camera
from edge.geometry.pose import Pose, View
from edge.inference.health import STREET_CROWN
from edge.inference.scaling import resized

CROWN_PX, CROWN_QUALITY = 128, 80  # about 3 kB, and more than a health network takes
WIDE_PX, WIDE_QUALITY = 320, 60
MARGIN = 0.35  # of the box's longer side, all round: enough to show its neighbours' colour
LEAST_MARGIN_PX = 20

# A street tree whose top is out of the frame has lost part of its crown, so less of its box is above heads.
CUT_STREET_CROWN = 0.45
CUT_SHARE = 0.01  # of the frame's height: a box that begins this near its top is cut
# Somebody beside a small tree reaches into its crown. They stand this many times as high as a low camera, in
# a windscreen, and their head is this share of their height.
PERSON_A_CAMERA_HEIGHT, HEAD_SHARE = 1.9 / 1.4, 0.12
FACELESS_PX = 8  # a head that is no taller shows no features
LEAST_STREET_CROWN = 0.25  # stays sharp however small the tree, or it could not be graded
# All of a street photo but the crown is coarse. It is coarser down than across, which leaves a trunk plain
# to see but no row of eyes or letters.
COARSE_COLUMNS, COARSE_ROWS = 56, 18  # in the length of the photo's longer side
STREET_MARGIN = 0.12  # more would only show more of the street's people

_Box: TypeAlias = tuple[int, int, int, int]
"""Left, top, right and bottom. A frame has hundreds, and NumPy takes longer over four numbers than Python."""


class Photo(NamedTuple):
    """Both are JPEG."""

    crown: bytes
    wide: bytes
    box: tuple[float, float, float, float]
    """The tree's left, top, right and bottom in the wide photo, as shares of its sides."""


def horizon_share(camera: Camera, pose: Pose) -> float:
    """How far down a street camera's picture the horizon lies, straight ahead."""
    pitch = math.radians(camera.mount.axis_pitch_deg(pose.pitch_deg or 0, pose.roll_deg or 0))
    return float(camera.project(np.array([[0, math.sin(pitch), math.cos(pitch)]]))[0, 1]) / camera.height


def cut_photo(image: Image, xyxy: Floats, view: View, horizon: float | None = None) -> Photo:
    """From a street, the wide photo has the whole tree, but is sharp only above people and number plates.

    `horizon` is a share of the image's height.
    """
    left, top, right, bottom = xyxy.tolist()
    share = STREET_MARGIN if view == "street" else MARGIN
    margin = max(round(share * max(right - left, bottom - top)), LEAST_MARGIN_PX)
    inner = _inside(image, math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))
    outer = _inside(image, inner[0] - margin, inner[1] - margin, inner[2] + margin, inner[3] + margin)
    box, wide = _shares(inner, outer), _shrunk(_part(image, outer), WIDE_PX)
    if view == "street":
        inner = _inside(image, *inner[:3], math.ceil(_row_above_heads(top, bottom, len(image), horizon)))
        wide = _coarse_around(wide, np.reshape(_shares(inner, outer), (2, 2)))
    crown = _shrunk(_part(image, inner), CROWN_PX)
    return Photo(_jpeg(crown, CROWN_QUALITY), _jpeg(wide, WIDE_QUALITY), box)


def _row_above_heads(top: float, foot: float, rows: int, horizon: float | None) -> float:
    """The horizon crosses a tree at the camera's own height, which gives the size of a person beside it."""
    height = foot - top
    row = top + height * (CUT_STREET_CROWN if top < CUT_SHARE * rows else STREET_CROWN)
    person_px = 0 if horizon is None else (foot - horizon * rows) * PERSON_A_CAMERA_HEIGHT
    if HEAD_SHARE * person_px > FACELESS_PX:
        row = min(row, max(foot - person_px, top + height * LEAST_STREET_CROWN))
    return row


def _inside(image: Image, left: int, top: int, right: int, bottom: int) -> _Box:
    return max(left, 0), max(top, 0), min(right, image.shape[1]), min(bottom, len(image))


def _shares(inner: _Box, outer: _Box) -> tuple[float, float, float, float]:
    left, top, right, bottom = outer
    width, height = right - left, bottom - top
    return (
        round((inner[0] - left) / width, 3),
        round((inner[1] - top) / height, 3),
        round((inner[2] - left) / width, 3),
        round((inner[3] - top) / height, 3),
    )


def _part(image: Image, box: _Box) -> Image:
    left, top, right, bottom = box
    return image[top:bottom, left:right]


def _shrunk(picture: Image, longest_px: int) -> Image:
    height, width = picture.shape[:2]
    factor = min(longest_px / max(height, width), 1)
    return resized(picture, (max(round(width * factor), 1), max(round(height * factor), 1)))


def _coarse_around(picture: Image, crown: Floats) -> Image:
    """`crown` is its two corners, as shares of the picture's sides.

    Beside it is coarse too, since somebody near the camera can stand as high in the picture as a far crown.
    """
    size = np.array(picture.shape[1::-1])
    columns, rows = np.ceil(size / size.max() * (COARSE_COLUMNS, COARSE_ROWS)).astype(int).tolist()
    coarse = cv2.resize(cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_AREA), size.tolist())
    (left, _), (right, bottom) = np.rint(crown * size).astype(int).tolist()
    coarse[:bottom, left:right] = picture[:bottom, left:right]
    return coarse


def _jpeg(picture: Image, quality: int) -> bytes:
    return cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()
