import numpy as np
import pytest

from edge.geometry.camera import Camera
from edge.geometry.rotations import world_from_camera
from treescout.demo.rendering import Billboard, PointCloud, flatten

CAMERA = Camera.from_fov(200, 200, 90)
NORTHWARD = world_from_camera(0, 0, 0)


def painted(card):
    """By a camera 2 m up that looks north."""
    canvas = np.zeros((200, 200, 3), np.uint8)
    card.paint(canvas, CAMERA, np.array([0, 0, 2.0]), NORTHWARD)
    return canvas[..., 0]


def test_a_cloud_appears_where_the_camera_projects_it_with_its_near_side_showing():
    far_m = np.random.default_rng(0).uniform((2, 10.1, 4), (4, 10.1, 6), (20_000, 3))
    cloud = PointCloud(
        np.vstack([far_m - (0, 0.2, 0), far_m]), np.repeat([[200.0] * 3, [50.0] * 3], len(far_m), 0)
    )
    grey = painted(flatten(cloud, NORTHWARD, 0.1))
    assert np.average(np.indices(grey.shape).reshape(2, -1) + 0.5, 1, grey.ravel()) == pytest.approx(
        [70, 130], abs=0.5
    )
    assert grey[70, 130] == 200


def test_ground_that_runs_behind_the_camera_stays_below_the_horizon():
    grey = painted(
        Billboard(np.full((9, 9, 3), 90.0), np.array([-50, -50, 0]), *np.diag([100.0, 100.0, 0])[:2])
    )
    assert (grey[:103] == 0).all()
    assert (grey[105:] == 90).all()
