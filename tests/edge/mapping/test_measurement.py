import numpy as np
import pytest

from edge.geometry.camera import Camera
from edge.geometry.rotations import from_rotation_vectors, world_from_camera
from edge.mapping.measurement import RANGE_NOISE, bearing_edges, box_edges, residuals

CAMERA = Camera.from_fov(2000, 2000, 90)


def test_a_street_tree_touches_the_planes_of_its_box():
    # 20 m north and 8 m tall, from 2 m up: its top is 300 px above the centre, and its foot 100 px below.
    edges = box_edges(np.array([[900.0, 700, 1100, 1100]]), CAMERA, world_from_camera(0, 0, 0), aerial=False)
    error, _ = residuals(edges, np.array([[0, 20, 4, 4, 2.0]]), np.array([0, 0, 2.0]), 1.0)
    assert abs(error).max() < 0.05


def test_an_aerial_box_at_the_top_of_the_picture_lies_along_the_yaw():
    edges = box_edges(np.array([[950.0, 450, 1050, 550]]), CAMERA, world_from_camera(90, -90, 0), aerial=True)
    assert edges.ray[0] / -edges.ray[0, 2] == pytest.approx([0.5, 0, -1])


@pytest.mark.parametrize(("half_height", "objects"), [(20.0, False), (4.0, True)])
def test_a_cut_edge_lets_the_tree_reach_past_it_but_not_fall_short(half_height, objects):
    edges = box_edges(np.array([[900.0, 0, 1100, 1100]]), CAMERA, world_from_camera(0, 0, 0), aerial=False)
    error, _ = residuals(
        edges, np.array([[0, 20, half_height, half_height, 2.0]]), np.array([0, 0, 2.0]), 1.0
    )
    assert (error[0, 1] != 0) == objects


def test_a_bearing_is_clockwise_from_north_and_its_range_counts():
    edges = bearing_edges(np.array([90.0, 90.0]), np.array([10.0, 20.0]))
    error, _ = residuals(edges, np.array([[10, 0, 0, 1, 1.0]] * 2), np.zeros(3), 1.0)
    assert abs(error[0]).max() < 1e-9
    assert error[1, 1] == pytest.approx(-1 / RANGE_NOISE, rel=0.01)  # short by its whole distance


@pytest.mark.parametrize("seed", range(10))
def test_the_jacobian_predicts_small_changes_of_tree_and_attitude(seed):
    rng = np.random.default_rng(seed)
    axes = world_from_camera(rng.uniform(0, 360), rng.uniform(-90, -50), rng.uniform(-180, 180))
    corner = rng.uniform(300, 1500, 2)
    edges = box_edges(np.r_[corner, corner + 80][None], CAMERA, axes, aerial=True)
    state = np.r_[edges.ray[0] * 60, [60 * edges.half_size_rad.mean()] * 2][None]
    step = rng.normal(0, [0.01] * 5 + [1e-4] * 3)
    before, jacobian = residuals(edges, state, np.zeros(3), 1.0)
    after, _ = residuals(edges.rotated(from_rotation_vectors(step[5:])), state + step[:5], np.zeros(3), 1.0)
    assert after - before == pytest.approx(jacobian @ step, abs=1e-3)
