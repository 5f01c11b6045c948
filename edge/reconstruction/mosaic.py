"""The mosaic: each piece of ground as the camera most nearly above it saw it."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge.arrays import Floats, Image, Mask
from edge.reconstruction.surface import TILE_M, SolvedPicture, shows

PIXEL_M = 0.25
PIXELS = round(TILE_M / PIXEL_M)
CHOICES = 32  # places each way in a tile at which a picture is chosen. Between them, pictures are blended
EDGE_SHARE = 0.15  # of a picture: so near its edge it is used only where no other will do
FLATTEST_SLOPE = 0.35  # ground that is seen at a flatter angle is left out


def paint_tile(column: int, row: int, pictures: Sequence[SolvedPicture], up_m: Floats) -> tuple[Image, Mask]:
    """The tile's colours, and which of its pixels any picture shows."""
    west_m, north_m = column * TILE_M, (row + 1) * TILE_M
    drape_m = cv2.GaussianBlur(cv2.medianBlur(up_m, 5), (0, 0), 2, borderType=cv2.BORDER_REPLICATE)
    places_m = _points_m(
        west_m, north_m, cv2.resize(drape_m, (CHOICES, CHOICES), interpolation=cv2.INTER_AREA)
    )
    merit = np.array([_merit(picture, places_m.reshape(-1, 3)) for picture in pictures])
    best = np.where(merit.max(0) > 0, merit.argmax(0), -1).reshape(CHOICES, CHOICES)
    points_m = _points_m(west_m, north_m, cv2.resize(drape_m, (PIXELS, PIXELS)))
    points_m = (points_m - (west_m, north_m, 0)).astype(np.float32)
    total, weights = np.zeros((PIXELS, PIXELS, 3), np.float32), np.zeros((PIXELS, PIXELS), np.float32)
    for number in np.unique(best[best >= 0]).tolist():
        picture, chosen = pictures[number], (best == number).astype(np.float32)
        # Around its own part it has a trace of weight, to fill what a neighbour's edge leaves bare.
        weight = cv2.resize(chosen + 1e-3 * cv2.dilate(chosen, np.ones((3, 3))), (PIXELS, PIXELS))
        left, top, width, height = cv2.boundingRect((weight > 0).astype(np.uint8))
        part = np.s_[top : top + height, left : left + width]
        projection = picture.projection.copy()
        projection[:, 3] += projection[:, :2] @ (west_m, north_m)
        x, y, depth = cv2.split(cv2.transform(points_m[part], projection))
        x, y, (rows, columns, _) = x / depth, y / depth, picture.image.shape
        weight = weight[part] * ((x >= 0) & (y >= 0) & (x <= columns - 1) & (y <= rows - 1))
        colours = cv2.remap(picture.undistorted, x, y, cv2.INTER_LINEAR)
        total[part] += cv2.transform(colours.astype(np.float32), np.diag(picture.gain)) * weight[..., None]
        weights[part] += weight
    return cv2.convertScaleAbs(total / np.maximum(weights, 1e-9)[..., None]), weights > 0


def _points_m(west_m: float, north_m: float, up_m: Floats) -> Floats:
    steps_m = (np.arange(len(up_m)) + 0.5) * TILE_M / len(up_m)
    return np.stack([*np.meshgrid(west_m + steps_m, north_m - steps_m), up_m], -1)


def _merit(picture: SolvedPicture, points_m: Floats) -> Floats:
    towards = picture.placement.position_m - points_m
    steepness = towards[:, 2] / np.linalg.norm(towards, axis=1)
    merit: Floats = (
        steepness
        * (steepness > FLATTEST_SLOPE)
        * np.clip(shows(picture, points_m) / EDGE_SHARE, 0, 1) ** 0.25
    )
    return merit
