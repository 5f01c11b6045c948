"""The mosaic: each piece of ground as the camera most nearly above it saw it."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.reconstruction.imagery import PIXEL_M
from edge.reconstruction.placement import SHALLOWEST_DIP
from edge.reconstruction.surface import TILE_M, SolvedPicture

PIXELS = round(TILE_M / PIXEL_M)
CHOICES = 32  # places each way in a tile at which a picture is chosen. Between them, pictures are blended
EDGE_SHARE = 0.15  # of a picture: so near its edge it is used only where no other will do
# The sines of the angles at which the ground is seen. In a slanting view every bump of the surface smears the
# picture, so from the first to the second it is draped over a smoother and smoother surface.
SLANTS = (0.93, 0.8)
MERIT_STEP = 8  # merits are rounded, so that they compress well


def paint_tile(column: int, row: int, pictures: Sequence[SolvedPicture], up_m: Floats) -> tuple[Image, Image]:
    """The tile's colours, and each pixel's merit: 0 where no picture shows it, and most for a view from above.

    `up_m` is the tile's surface, with no holes.
    """
    corner_m = np.array([column * TILE_M, (row + 1) * TILE_M, 0])
    fine_m = cv2.GaussianBlur(cv2.medianBlur(up_m, 5), (0, 0), 2)
    coarse_m = cv2.medianBlur(cv2.resize(up_m, (CHOICES, CHOICES), interpolation=cv2.INTER_AREA), 5)
    coarse_m = cv2.GaussianBlur(coarse_m, (0, 0), 3)
    places_m = corner_m + _from_corner_m(coarse_m).reshape(-1, 3)
    merits = np.array([_merit(picture, places_m) for picture in pictures]).reshape(-1, CHOICES, CHOICES)
    merit = merits.max(0).astype(np.float32)
    best = np.where(merit > 0, merits.argmax(0), -1)
    smoothing = np.clip((SLANTS[0] - merit) / (SLANTS[0] - SLANTS[1]), 0, 1)
    fine_m, coarse_m, smoothing, merit = (
        cv2.resize(each, (PIXELS, PIXELS)) for each in (fine_m, coarse_m, smoothing, merit)
    )
    points_m = _from_corner_m(fine_m + smoothing * (coarse_m - fine_m))

    total, weights = np.zeros((PIXELS, PIXELS, 3), np.float32), np.zeros((PIXELS, PIXELS), np.float32)
    for number in np.unique(best[best >= 0]).tolist():
        picture, chosen = pictures[number], (best == number).astype(np.float32)
        # Around its own part it has a trace of weight, to fill what a neighbour's edge leaves bare.
        weight = cv2.resize(chosen + 1e-3 * cv2.dilate(chosen, np.ones((5, 5))), (PIXELS, PIXELS))
        left, top, width, height = cv2.boundingRect((weight > 0).astype(np.uint8))
        part = np.s_[top : top + height, left : left + width]
        projection = picture.projection.copy()
        projection[:, 3] += projection[:, :3] @ corner_m
        x, y, depth = cv2.split(cv2.transform(points_m[part], projection))
        x, y, (rows, columns, _) = x / depth, y / depth, picture.undistorted.shape
        weight = weight[part] * ((x >= 0) & (y >= 0) & (x <= columns - 1) & (y <= rows - 1))
        colours = cv2.remap(picture.undistorted, x, y, cv2.INTER_LINEAR).astype(np.float32)
        total[part] += cv2.transform(colours, np.diag(picture.gain)) * weight[..., None]
        weights[part] += weight
    shown = weights > 0
    colours = cv2.convertScaleAbs(total / np.maximum(weights, 1e-9)[..., None])
    if shown.any():  # black beside the edge would ring into it in a JPEG
        colours[~shown] = cv2.mean(colours, shown.view(np.uint8))[:3]
    return colours, ((merit * 254).astype(np.uint8) // MERIT_STEP * MERIT_STEP + 1) * shown


def _from_corner_m(up_m: Floats) -> Floats:
    """The middle of each cell of a grid over the tile, from its north-western corner."""
    steps_m = ((np.arange(len(up_m)) + 0.5) * TILE_M / len(up_m)).astype(np.float32)
    return np.stack([*np.meshgrid(steps_m, -steps_m), up_m], -1)


def _merit(picture: SolvedPicture, points_m: Floats) -> Floats:
    towards = picture.placement.position_m - points_m
    dip = towards[:, 2] / np.linalg.norm(towards, axis=1)
    merit: Floats = dip * (dip > SHALLOWEST_DIP) * np.clip(picture.shows(points_m) / EDGE_SHARE, 0, 1) ** 0.25
    return merit
