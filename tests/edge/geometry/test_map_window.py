import numpy as np
import pytest

from edge.geometry.geodesy import offsets_m
from edge.geometry.map_window import MapWindow

CORNERS = np.array([[0.001, 0.001], [0, 0.001], [0, 0], [0.001, 0]])


def test_a_window_whose_top_points_east_has_north_on_its_left():
    window = MapWindow.from_corners("", "", CORNERS)
    assert window.pose.yaw_deg == pytest.approx(90)
    xyxy = window.boxes(CORNERS[:1], np.array([[4.0, 2.0]]))
    assert xyxy[0] == pytest.approx([-20, -10, 20, 10], abs=1)
    positions, sizes_m = window.crowns(xyxy)
    assert offsets_m((0.001, 0.001), positions) == pytest.approx(0, abs=1e-6)
    assert sizes_m[0] == pytest.approx([4, 2])


def test_a_window_has_its_corners_and_no_camera():
    window = MapWindow.from_corners("", "", CORNERS)
    assert window.corners() == pytest.approx(CORNERS, abs=1e-6)
    assert (window.camera, window.drop_m, window.pose.pitch_deg) == (None, None, None)
