"""A small renderer: the world is flat pictures standing in space, painted from the back to the front."""

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.geometry.camera import Camera
from treescout.demo.foliage import Cloud

NEAR_M = 1.0  # what is nearer to the camera is cut off
SMALLEST_PX = 8  # a picture is not halved below this


class Card:
    """A picture in the world: its corner, and the whole of its top and left edges as vectors."""

    def __init__(self, picture: Floats, corner_m: Floats, across_m: Floats, down_m: Floats) -> None:
        """The picture is opaque, or has a fourth channel of opacity by which the others are multiplied."""
        self._levels = [cv2.convertScaleAbs(picture)]
        while min(self._levels[-1].shape[:2]) > SMALLEST_PX:
            self._levels.append(
                cv2.resize(self._levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            )
        self._cell_m = float(np.linalg.norm(across_m)) / picture.shape[1]
        self._edges_m = np.column_stack([across_m, down_m])
        self._corner_m = corner_m
        self.middle_m = corner_m + (across_m + down_m) / 2

    def paint(self, canvas: Image, camera: Camera, position_m: Floats, world_from_camera: Floats) -> None:
        lens = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
        to_pixels = lens @ world_from_camera.T @ np.column_stack([self._edges_m, self._corner_m - position_m])
        outline = _in_front(np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]) @ to_pixels.T)
        if not len(outline):
            return
        pixels, size = outline[:, :2] / outline[:, 2:], (camera.width, camera.height)
        left, top = np.floor(pixels.min(0)).clip(0, size).astype(int).tolist()
        right, bottom = np.ceil(pixels.max(0)).clip(0, size).astype(int).tolist()
        if left == right or top == bottom:
            return
        level = np.log2(outline[:, 2].min() / camera.fx / self._cell_m) + 0.3
        picture = self._levels[int(np.clip(level, 0, len(self._levels) - 1))]
        rows, columns, channels = picture.shape
        # OpenCV counts from the middle of the first pixel.
        from_cells = np.array([[1 / columns, 0, 0.5 / columns], [0, 1 / rows, 0.5 / rows], [0, 0, 1]])
        warp = np.array([[1, 0, -left - 0.5], [0, 1, -top - 0.5], [0, 0, 1]]) @ to_pixels @ from_cells
        under = canvas[top:bottom, left:right]
        if channels == 3:
            under[:] = cv2.warpPerspective(picture, warp, under.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
            return
        over = cv2.warpPerspective(picture, warp, under.shape[1::-1])
        clear = cv2.cvtColor(255 - over[..., 3], cv2.COLOR_GRAY2BGR)
        under[:] = cv2.add(cv2.multiply(under, clear, scale=1 / 255), cv2.cvtColor(over, cv2.COLOR_BGRA2BGR))


def flatten(cloud: Cloud, axes: Floats, dot_m: float) -> Card:
    """A cloud as seen along the last of the columns right, down and forward, standing at its mean depth."""
    right, down, depth_m = axes.T.astype(np.float32) @ cloud.points_m.T
    cell_m = dot_m / 2
    corner_m = np.array([right.min() - dot_m, down.min() - dot_m, depth_m.mean()])
    column, row = ((right - corner_m[0]) / cell_m).astype(int), ((down - corner_m[1]) / cell_m).astype(int)
    shape = row.max() + 3, column.max() + 3
    rank = np.zeros(shape[0] * shape[1], np.float32)
    order = np.argsort(-depth_m)
    np.maximum.at(rank, (row * shape[1] + column)[order], np.arange(1, len(order) + 1, dtype=np.float32))
    nearest = cv2.dilate(rank.reshape(shape), np.ones((2, 2), np.uint8)).astype(int)
    colours = np.pad(np.pad(cloud.colours[order], ((0, 0), (0, 1)), constant_values=255), ((1, 0), (0, 0)))
    across_m, down_m = (axes[:, :2] * cell_m * np.array(shape[::-1])).T
    return Card(colours.take(nearest, axis=0), axes @ corner_m, across_m, down_m)


def _in_front(outline: Floats) -> Floats:
    """The part of a polygon, in homogeneous pixels, that lies beyond NEAR_M."""
    beyond_m = outline[:, 2] - NEAR_M
    if beyond_m.min() > 0:
        return outline
    start = np.flatnonzero(beyond_m * np.roll(beyond_m, 1) < 0)
    share = beyond_m[start] / (beyond_m[start] - beyond_m[start - 1])
    cuts = outline[start] + share[:, None] * (outline[start - 1] - outline[start])
    return np.vstack([outline[beyond_m >= 0], cuts])
