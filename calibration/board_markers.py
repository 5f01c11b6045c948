"""The corners of a ChArUco board, whose layout is read from how its markers lie beside each other."""

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.spatial import KDTree

from edge.arrays import Floats, Image

# Each of these holds the smaller dictionaries of its family.
DICTIONARIES = (
    cv2.aruco.DICT_4X4_1000,
    cv2.aruco.DICT_5X5_1000,
    cv2.aruco.DICT_6X6_1000,
    cv2.aruco.DICT_7X7_1000,
    cv2.aruco.DICT_ARUCO_ORIGINAL,
    cv2.aruco.DICT_APRILTAG_36h11,
)
MIN_MARKERS = 10  # fewer than this may be chance matches from another dictionary
SAME_CORNER_SQUARES = 0.25  # how far apart two markers may place the corner that their squares share
DIAGONALS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)
"""A marker's corners, in OpenCV's order."""


def corners_between_markers(grey: Image) -> tuple[Floats, Floats, Floats] | None:
    """Each corner's column and row, its rough pixel, and a square's size there in pixels."""
    for dictionary in DICTIONARIES:
        detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(dictionary))
        markers = detector.detectMarkers(grey)[0]
        if len(markers) >= MIN_MARKERS:
            return _shared_corners(_squares_around(np.reshape(markers, (-1, 4, 2))))
    return None


def _squares_around(markers: Floats) -> Floats:
    """The four pixels of the white square that each marker sits in."""
    warps = [cv2.getPerspectiveTransform(DIAGONALS, marker) for marker in markers]
    centres = np.array([warp[:2, 2] / warp[2, 2] for warp in warps])
    nearest = centres[KDTree(centres).query(centres, 2)[1][:, 1]]
    diagonal_steps = [
        cv2.perspectiveTransform(centre[None, None], np.linalg.pinv(warp))
        for centre, warp in zip(nearest, warps, strict=True)
    ]
    square = DIAGONALS[None] * np.median(np.abs(diagonal_steps)) / 2
    return np.concatenate([cv2.perspectiveTransform(square, warp) for warp in warps])


def _shared_corners(white: Floats) -> tuple[Floats, Floats, Floats]:
    side_px = np.linalg.norm(white - np.roll(white, 1, axis=1), axis=2).min(1)
    links = []
    for corner in (2, 3):
        gap_px, other = KDTree(white[:, corner - 2]).query(white[:, corner])
        links += [(one, other[one], corner) for one in np.flatnonzero(gap_px < SAME_CORNER_SQUARES * side_px)]
    upper, lower, corners = np.array(links, int).reshape(-1, 3).T
    cells = _cells(len(white), upper, lower, DIAGONALS[corners])
    squares = cells[upper] + DIAGONALS[corners] / 2 + 0.5
    pixels = (white[upper, corners] + white[lower, corners - 2]) / 2
    placed = np.isfinite(squares[:, 0])
    return squares[placed], pixels[placed], side_px[upper[placed]]


def _cells(count: int, upper: Floats, lower: Floats, steps: Floats) -> Floats:
    """Each marker's column and row; NaN for those not joined to the largest patch."""
    graph = coo_array((np.ones(len(upper)), (upper.astype(np.int32), lower.astype(np.int32))), (count, count))
    patch = connected_components(graph, directed=False)[1]
    order, parents = breadth_first_order(graph, np.argmax(np.bincount(patch)[patch]), directed=False)
    step = dict(zip(zip(upper, lower, strict=True), steps, strict=True))
    step |= {(two, one): -forward for (one, two), forward in step.items()}
    cells = np.full((count, 2), np.nan)
    cells[order[0]] = 0
    for marker in order[1:]:
        cells[marker] = cells[parents[marker]] + step[parents[marker], marker]
    return cells
