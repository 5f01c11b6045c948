from dataclasses import replace

import numpy as np
import pytest

from calibration.board import BoardView
from calibration.lens import WeakViewsError, solve_lens
from edge.geometry.camera import Camera
from edge.geometry.rotations import from_rotation_vectors

SIZE = {"width": 1920, "height": 1080, "cx": 975.0, "cy": 530.0}
DRONE = Camera(**SIZE, fx=1300, fy=1302, distortion=(-0.12, 0.06, 0.001, 0.0))
LONG = Camera(**SIZE, fx=4500, fy=4500)
ACTION = Camera(**SIZE, fx=870, fy=870, model="fisheye", distortion=(0.05, 0.01, 0, 0))
FISHEYE = Camera(**SIZE, fx=520, fy=520, model="fisheye", distortion=(-0.03, 0.002, 0, 0))
SQUARES = np.indices((10, 7), float).T.reshape(-1, 2)


def views_of(camera, count=16, tilt_rad=0.6, reach=0.4, board_px=800, noise_px=0.2, seed=0, aimed=True):
    rng, views, size = np.random.default_rng(seed), [], np.array([camera.width, camera.height])
    for index in range(count):
        towards = camera.unproject(size * rng.uniform(0.5 - reach, 0.5 + reach, 2))
        aim = from_rotation_vectors(np.cross((0, 0, 1), towards) * aimed)
        axes = aim @ from_rotation_vectors(rng.uniform(-1, 1, 3) * (tilt_rad, tilt_rad, 0.5))[:, :2]
        points = (SQUARES - SQUARES.mean(0)) @ axes.T + towards * 10 * camera.fx / board_px
        pixels = rng.normal(camera.project(points), noise_px)
        seen = ((pixels > 0) & (pixels < size)).all(1)
        views.append(BoardView(str(index), SQUARES[seen], pixels[seen]))
    return views


def solve(views, model=None):
    return solve_lens(views, 1920, 1080, model)


@pytest.mark.parametrize("camera", [DRONE, LONG, ACTION, FISHEYE], ids=["drone", "long", "action", "fisheye"])
def test_the_lens_and_its_model_are_recovered(camera):
    solution = solve(views_of(camera))
    assert solution.camera.model == camera.model
    assert solution.camera.fx == pytest.approx(camera.fx, rel=4 * solution.focal_error)
    assert solution.error_px == pytest.approx(0.2 * 2**0.5, rel=0.15)
    pixels = np.random.default_rng(1).uniform(0.05, 0.95, (200, 2)) * (1920, 1080)
    assert np.degrees(np.abs(solution.camera.unproject(pixels) - camera.unproject(pixels)).max()) < 0.15


def test_the_model_can_be_forced():
    assert solve(views_of(DRONE), "fisheye").camera.model == "fisheye"
    with pytest.raises(WeakViewsError):
        solve(views_of(FISHEYE), "pinhole")


def test_a_misread_view_and_a_stray_corner_are_left_out():
    views = views_of(DRONE)
    views[3] = replace(views[3], squares=np.random.default_rng(0).permutation(views[3].squares))
    views[5].pixels[0] += 15
    solution = solve(views)
    assert [view.name for view in solution.views if not view.used] == ["3"]
    assert solution.views[5].corners == len(views[5].pixels) - 1
    assert solution.camera.fx == pytest.approx(DRONE.fx, rel=0.003)


@pytest.mark.parametrize(
    ("views", "cause"),
    [
        ([], "at least 5"),
        (views_of(DRONE, count=3) * 10, "at least 5 .* has 3"),
        *[(views_of(DRONE, tilt_rad=0, aimed=False, seed=seed), "tilt") for seed in range(3)],
        (views_of(DRONE, reach=0.1, board_px=400), "covers only"),
        (views_of(LONG, count=8, tilt_rad=0.2, board_px=400, noise_px=0.6), "focal length only to"),
        (views_of(DRONE, noise_px=4), "no one lens"),
    ],
)
def test_views_that_leave_the_lens_open_are_refused(views, cause):
    with pytest.raises(WeakViewsError, match=cause):
        solve(views)
