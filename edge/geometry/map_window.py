"""A rectangle of an orthomosaic, which the log keeps in place of a camera's frame."""

import math
from dataclasses import dataclass, field

import numpy as np

from edge.arrays import Floats
from edge.geometry.geodesy import offsets_m, positions_at
from edge.geometry.pose import Pose, PosedFrame

ORTHOMOSAIC = "orthomosaic"
"""The sensor of such a survey, and the `camera_name` of its frames."""
PIXEL_M = 0.1  # of the grid on which the log keeps boxes, whatever the mosaic's own. Part of the log's format


@dataclass(frozen=True, slots=True)
class MapWindow(PosedFrame):
    """Searched ground. It has no camera, since a box on a map already lies where its tree stands.

    The pose holds its centre, noon UTC of its day if that is known, and as yaw the direction from its bottom
    to its top. Its sightings' boxes are in pixels of `PIXEL_M` from its top left corner.
    """

    camera: None = None
    camera_name: str = ORTHOMOSAIC
    keyframe: bool = True
    size_px: tuple[int, int] = field(kw_only=True)

    @classmethod
    def from_corners(cls, key: str, name: str, corners: Floats, time_s: float | None = None) -> "MapWindow":
        """`corners` are as `MapWindow.corners` gives them."""
        first = (float(corners[0, 0]), float(corners[0, 1]))
        latitude, longitude = positions_at(first, offsets_m(first, corners).mean(0)[None])[0].tolist()
        top_left, top_right, _, bottom_left = offsets_m((latitude, longitude), corners)
        across, up = top_right - top_left, top_left - bottom_left
        width, height = (max(math.ceil(math.hypot(*side) / PIXEL_M), 1) for side in (across, up))
        pose = Pose(latitude, longitude, time_s, yaw_deg=math.degrees(math.atan2(*up)) % 360)
        return cls(key, name, pose, size_px=(width, height))

    def corners(self) -> Floats:
        """The latitude and longitude of its top left, top right, bottom right and bottom left."""
        return self._positions(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * self.size_px)

    def crowns(self, xyxy: Floats) -> tuple[Floats, Floats]:
        """For each box, the latitude and longitude of its centre, and its width and height in metres."""
        return self._positions((xyxy[:, :2] + xyxy[:, 2:]) / 2), (xyxy[:, 2:] - xyxy[:, :2]) * PIXEL_M

    def boxes(self, positions: Floats, sizes_m: Floats) -> Floats:
        """The inverse of `crowns`."""
        from_centre_m = offsets_m((self.pose.latitude, self.pose.longitude), positions)
        centres = from_centre_m @ np.linalg.inv(self._ground_from_grid).T + np.divide(self.size_px, 2)
        half_sizes = sizes_m / PIXEL_M / 2
        return np.hstack([centres - half_sizes, centres + half_sizes])

    def _positions(self, pixels: Floats) -> Floats:
        from_centre_m = (pixels - np.divide(self.size_px, 2)) @ self._ground_from_grid.T
        return positions_at((self.pose.latitude, self.pose.longitude), from_centre_m)

    @property
    def _ground_from_grid(self) -> Floats:
        """From pixels right and down to metres east and north."""
        yaw = math.radians(self.pose.yaw_deg or 0.0)
        cos, sin = PIXEL_M * math.cos(yaw), PIXEL_M * math.sin(yaw)
        return np.array([[cos, -sin], [-sin, -cos]])
