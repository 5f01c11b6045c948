"""Rectangles of a mosaic, recorded as frames of a camera far above that looks straight down.

The log then needs nothing new to solve them again or to say what ground they cover.
"""

import math

import numpy as np

from edge.arrays import Floats, Mask
from edge.geometry.pose import PosedFrame as Shot
from edge.geometry.camera import Camera
from edge.geometry.earth import offsets_m, positions_at
from edge.geometry.pose import Pose

ORTHOMOSAIC = "orthomosaic"
DROP_M = 1000.0
PIXEL_M = 0.1  # of the made-up camera, whatever the mosaic's own


def shot_over(key: str, name: str, corners: Floats) -> Shot:
    """`corners` are the latitude and longitude of the top left, top right, bottom right and bottom left."""
    first = (float(corners[0, 0]), float(corners[0, 1]))
    latitude, longitude = positions_at(first, offsets_m(first, corners).mean(0)[None])[0].tolist()
    at_m = offsets_m((latitude, longitude), corners)
    across, up = at_m[1] - at_m[0], at_m[0] - at_m[3]
    width, height = (max(math.ceil(math.hypot(*side) / PIXEL_M), 1) for side in (across, up))
    focal = DROP_M / PIXEL_M
    camera = Camera(width=width, height=height, fx=focal, fy=focal, cx=width / 2, cy=height / 2)
    yaw_deg = math.degrees(math.atan2(*up)) % 360
    pose = Pose(latitude, longitude, yaw_deg=yaw_deg, pitch_deg=-90.0, roll_deg=0.0)
    return Shot(key, name, pose, camera, ORTHOMOSAIC, drop_m=DROP_M, keyframe=True)


def boxes_in(shot: Shot, positions: Floats, sizes_m: Floats) -> Floats:
    """The shot's boxes for crowns with these centres, widths and heights."""
    origin, middle_px, ground_from_image = _geometry(shot)
    centres = offsets_m(origin, positions) @ np.linalg.inv(ground_from_image).T + middle_px
    return np.hstack([centres - sizes_m / PIXEL_M / 2, centres + sizes_m / PIXEL_M / 2])


def crowns_in(shot: Shot, xyxy: Floats) -> tuple[Floats, Floats]:
    """The inverse of `boxes_in`."""
    origin, middle_px, ground_from_image = _geometry(shot)
    from_middle = (xyxy[:, :2] + xyxy[:, 2:]) / 2 - middle_px
    return positions_at(origin, from_middle @ ground_from_image.T), (xyxy[:, 2:] - xyxy[:, :2]) * PIXEL_M


def rectangles(cells: Mask) -> list[tuple[int, int, int, int]]:
    """Left, top, right and bottom of a few rectangles that hold just the true cells."""
    growing: dict[tuple[int, int], int] = {}
    done = []
    for row, line in enumerate(np.pad(cells, ((0, 1), (1, 1)))):
        runs = [(left, right) for left, right in np.flatnonzero(np.diff(line)).reshape(-1, 2).tolist()]
        done += [
            (left, top, right, row) for (left, right), top in growing.items() if (left, right) not in runs
        ]
        growing = {run: growing.get(run, row) for run in runs}
    return done


def _geometry(shot: Shot) -> tuple[tuple[float, float], Floats, Floats]:
    pose, camera = shot.pose, shot.camera
    assert camera is not None
    yaw = math.radians(pose.yaw_deg or 0.0)
    ground_from_image = PIXEL_M * np.array(
        [[math.cos(yaw), -math.sin(yaw)], [-math.sin(yaw), -math.cos(yaw)]]
    )
    return (pose.latitude, pose.longitude), np.array([camera.cx, camera.cy]), ground_from_image
