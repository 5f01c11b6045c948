"""The shadows that trees cast on themselves, each other and the ground."""

import cv2
import numpy as np

from edge.arrays import Floats, Ints
from treescout.demo.foliage import Cloud

SHADOW_SLANT = np.array([0.4, 0.32], np.float32)  # east and north for each metre of height: a high sun
SHADE = np.array([0.66, 0.61, 0.55], np.float32)  # what is left in shadow: bluish light from the sky
LIT_DEPTH_M = 1.2  # how far sunlight reaches into foliage
CELL_M = 0.15  # about a spray of leaves


class Sunlight:
    """Over the ground that reaches `extent_m` east and north of `corner_m`."""

    def __init__(self, clouds: list[Cloud], corner_m: tuple[float, float], extent_m: tuple[float, float]):
        self._corner_m = np.array(corner_m, np.float32)
        self._size = (np.array(extent_m) / CELL_M).astype(int)
        self._highest_m = np.zeros(self._size.prod(), np.float32)
        for cloud in clouds:
            np.maximum.at(self._highest_m, self._cells(cloud), cloud.points_m[:, 2])

    def on_tree(self, cloud: Cloud) -> Cloud:
        depth_m = self._highest_m[self._cells(cloud)] - cloud.points_m[:, 2]
        lit = np.exp(-depth_m / LIT_DEPTH_M)[:, None]
        return Cloud(cloud.points_m, cloud.colours * (SHADE + (1 - SHADE) * lit))

    def on_ground(self, ground: Floats) -> Floats:
        """For a picture of the whole ground whose rows run north."""
        covered = (self._highest_m > 0).reshape(self._size[::-1]).astype(np.float32)
        shadow = cv2.resize(cv2.GaussianBlur(covered, (0, 0), 0.9), ground.shape[1::-1])
        lit: Floats = ground * cv2.merge([1 - (1 - left) * shadow for left in 0.8 * SHADE])
        return lit

    def _cells(self, cloud: Cloud) -> Ints:
        falls_m = cloud.points_m[:, :2] + cloud.points_m[:, 2:] * SHADOW_SLANT - self._corner_m
        column, row = (falls_m / CELL_M).astype(int).T
        return np.asarray(np.ravel_multi_index((row, column), self._size[::-1].tolist(), mode="clip"))
