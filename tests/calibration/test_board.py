import cv2
import numpy as np
import pytest

from calibration.board import find_board
from edge.geometry.camera import Camera

CAMERA = Camera.from_fov(640, 480, 65)


def chessboard(square_px=40):
    squares = np.indices((7, 10)).sum(0) % 2 * 255
    return np.pad(np.kron(squares, np.ones((square_px, square_px))), square_px, constant_values=255).astype(
        "uint8"
    )


def charuco(dictionary, marker_squares, first_id=0):
    markers = cv2.aruco.getPredefinedDictionary(dictionary)
    board = cv2.aruco.CharucoBoard((10, 7), 1.0, marker_squares, markers, first_id + np.arange(35))
    return np.pad(board.generateImage((400, 280)), 40, constant_values=255)


def grid_error_px(view):
    warp = cv2.findHomography(view.squares, view.pixels)[0]
    return np.abs(cv2.perspectiveTransform(view.squares[None], warp)[0] - view.pixels).max()


@pytest.mark.parametrize("shape", [(1, 1), (5000, 70), (480, 640)])
def test_noise_holds_no_board(shape):
    assert find_board("", np.random.default_rng(0).integers(0, 255, shape, np.uint8)) is None


@pytest.mark.parametrize("square_px", [40, 150])
def test_corners_are_counted_from_the_corner_of_the_first_pixel(square_px):
    view = find_board("", chessboard(square_px))
    assert len(view.pixels) == 54
    assert view.pixels.min(0) == pytest.approx([2 * square_px] * 2, abs=0.05)


@pytest.mark.parametrize(
    "pattern",
    [chessboard(), charuco(cv2.aruco.DICT_4X4_50, 0.75), charuco(cv2.aruco.DICT_5X5_250, 0.7, first_id=100)],
)
@pytest.mark.parametrize(
    ("position", "corners"), [((0, 0, 480), 50), ((170, 0, 400), 24)], ids=["whole", "cut"]
)
def test_boards_are_found_without_being_described(photograph, pattern, position, corners):
    view = find_board("", photograph(pattern, CAMERA, (0.3, -0.2, 0.1), position))
    assert len(view.pixels) >= corners
    assert grid_error_px(view) < 0.5


def test_a_real_charuco_board_gives_all_its_corners(shared):
    view = find_board("", cv2.imread(str(shared / "data/devices/calibration/charuco/choriginal.jpg"), 0))
    assert len(view.pixels) == 24
    assert grid_error_px(view) < 1.5
