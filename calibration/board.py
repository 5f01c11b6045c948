"""Finding the corners of a chessboard or ChArUco board of any size, whole or cut by the picture's edge."""

from dataclasses import dataclass

import cv2
import numpy as np

from calibration.board_markers import corners_between_markers
from edge.arrays import Floats, Image, Mask

SEARCH_PX = 1280  # the longest side searched; corners are then refined at full size
# OpenCV grows its grid from a random start and may stop short, so it tries these until two agree.
SEARCHES = (0, cv2.CALIB_CB_NORMALIZE_IMAGE, cv2.CALIB_CB_EXHAUSTIVE)
MIN_CORNERS = 16  # fewer turn up by chance on keyboards and tiled floors
REFINE_SQUARES = 0.12  # half the refining window: any more reaches a ChArUco board's markers
REFINE_LIMITS_PX = (3, 15)  # a smaller window is all blur, and a larger one sees the lens's bending
MIN_SYMMETRY = 0.6  # a correlation: near 1 at a true corner, and below 0 on an edge
MIN_PICTURE_PX = 64  # no board can be made out in less
REFINE_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-3)


@dataclass(frozen=True)
class BoardView:
    """The corners seen in one picture. A lens needs neither the squares' size nor which corner is first."""

    name: str
    squares: Floats
    """Each corner's column and row."""
    pixels: Floats


def find_board(name: str, grey: Image) -> BoardView | None:
    if min(grey.shape) < MIN_PICTURE_PX:
        return None
    shrink = min(1.0, SEARCH_PX / max(grey.shape))
    small = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    for search in (corners_between_markers, _chessboard_corners):
        found = search(small)
        if found is None or len(found[0]) < MIN_CORNERS:
            continue
        squares, rough, square_px = found
        # OpenCV counts from the middle of the first pixel, and TreeScout from its corner.
        corners, real = _refined(grey, (rough + 0.5) / shrink - 0.5, square_px / shrink)
        if real.sum() >= MIN_CORNERS:
            return BoardView(name, squares[real], corners[real] + 0.5)
    return None


def _chessboard_corners(grey: Image) -> tuple[Floats, Floats, Floats] | None:
    grid: Floats = np.empty(0)
    cv2.setRNGSeed(1)
    for flags in SEARCHES:
        found, corners, cells = cv2.findChessboardCornersSBWithMeta(grey, (4, 4), cv2.CALIB_CB_LARGER | flags)
        size = corners.size if found else 0
        if flags and size == grid.size:
            break
        if size > grid.size:
            grid = corners.reshape(*cells.shape, 2)
    if not grid.size:
        return None
    square_px = np.minimum(*(np.linalg.norm(np.gradient(grid, axis=axis), axis=2) for axis in (0, 1)))
    squares = np.indices(grid.shape[1::-1], float).T
    return squares.reshape(-1, 2), grid.reshape(-1, 2), square_px.ravel()


def _refined(grey: Image, rough: Floats, square_px: Floats) -> tuple[Floats, Mask]:
    """Exact corners, and which of them are where four squares meet."""
    halves_px = np.clip(np.rint(REFINE_SQUARES * square_px), *REFINE_LIMITS_PX).astype(int)
    corners: Floats = np.clip(rough, 0, np.array(grey.shape[::-1]) - 1).astype(np.float32)
    for half in np.unique(halves_px).tolist():
        chosen = halves_px == half
        corners[chosen] = cv2.cornerSubPix(grey, corners[chosen], (half, half), (-1, -1), REFINE_UNTIL)
    real = [_is_crossing(grey, *each) for each in zip(corners.tolist(), halves_px.tolist(), strict=True)]
    return corners.astype(float), np.array(real)


def _is_crossing(grey: Image, corner: list[float], half_px: int) -> bool:
    """Four squares look the same upside down. The board's rim, which OpenCV may take for a row, does not."""
    patch = cv2.getRectSubPix(grey, (2 * half_px + 1, 2 * half_px + 1), corner).astype(float)
    patch -= patch.mean()
    return bool((patch * patch[::-1, ::-1]).sum() > MIN_SYMMETRY * (patch * patch).sum())
