"""Whether two surveys' mosaics show the same thing at a place.

If they do, a tree that only one survey mapped there was missed by the other's detector. If they do not, that
proves nothing, since the light may have changed.
"""

import cv2
import numpy as np

from edge.arrays import Floats, Image, Mask
from edge.log.mosaic import LogMosaic
from office.point_index import east_north_axes, to_ecef

SIDE_PX, SIDE_CROWNS, LEAST_CROWN_M = 30, 3.0, 3.0  # of the squares that are compared
SLACK_PX = 3  # each way, by which the mosaics may be out of register
LEAST_CONTRAST = 2.0  # grey levels, so that a lawn's noise is not taken for a pattern
# The crown's RMS difference, as a share of its own and its surroundings' contrast. On real flights, three
# standing trees in four are under it, and one in fifty of those that were painted out.
SAME = 0.3
_RADIUS = np.hypot(*(np.indices((SIDE_PX, SIDE_PX)) - (SIDE_PX - 1) / 2)) / SIDE_PX * SIDE_CROWNS
_CROWN, _SURROUNDINGS = _RADIUS < 0.5, _RADIUS > 0.6


def look_the_same(own: LogMosaic, other: LogMosaic, own_m: Floats, other_m: Floats, crown_m: Floats) -> Mask:
    """For each crown, given where it lies on each survey's map."""
    same = np.zeros(len(crown_m), bool)
    if not (own and other and len(same)):
        return same
    own_corners_m, other_corners_m = (to_ecef(each.corners.reshape(-1, 2)) for each in (own, other))
    for n, pixel_m in enumerate(np.fmax(crown_m, LEAST_CROWN_M) * SIDE_CROWNS / SIDE_PX):
        tree = _square(own, own_corners_m, own_m[n], pixel_m, SIDE_PX)
        place = _square(other, other_corners_m, other_m[n], pixel_m, SIDE_PX + 2 * SLACK_PX)
        if tree is not None and place is not None:
            x, y = cv2.minMaxLoc(cv2.matchTemplate(place, tree, cv2.TM_CCOEFF_NORMED))[3]
            was, now = (_levelled(each)[_CROWN] for each in (tree, place[y : y + SIDE_PX, x : x + SIDE_PX]))
            same[n] = np.mean((was - now) ** 2) < SAME**2 * (1 + np.mean(was**2))
    return same


def _square(mosaic: LogMosaic, corners_m: Floats, at_m: Floats, pixel_m: float, side_px: int) -> Image | None:
    """None unless the mosaic shows all of it."""
    east_north_m = (corners_m - at_m) @ east_north_axes(at_m[None])[0].T
    corners_px = east_north_m * (1, -1) / pixel_m + side_px / 2
    square = mosaic.colours(corners_px.reshape(-1, 4, 2), (side_px, side_px))
    return square[..., :3].copy() if square[..., 3].all() else None


def _levelled(square: Image) -> Floats:
    """Without its exposure and white balance, which the surroundings show."""
    around = square[_SURROUNDINGS]
    levelled: Floats = (square - around.mean(0)) / (around.std(0) + LEAST_CONTRAST)
    return levelled
