import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from edge.geometry.rotations import (
    about_vertical,
    cross_matrices,
    from_rotation_vectors,
    world_from_camera,
    wrap_deg,
    yaw_pitch_roll,
)

EAST, NORTH, UP = np.eye(3)


@pytest.mark.parametrize(
    ("angles_deg", "right", "down", "forward"),
    [
        ((0, 0, 0), EAST, -UP, NORTH),
        ((90, 0, 0), -NORTH, -UP, EAST),
        ((0, 90, 0), EAST, NORTH, UP),
        ((0, 0, 90), -UP, -EAST, NORTH),
        pytest.param((0, -90, 0), EAST, -NORTH, -UP, id="nadir, top to the north"),
        pytest.param((90, -90, 0), -NORTH, -EAST, -UP, id="nadir, top to the east"),
        pytest.param((0, -90, 180), -EAST, NORTH, -UP, id="nadir, rolled over"),
    ],
)
def test_worked_attitudes(angles_deg, right, down, forward):
    assert world_from_camera(*angles_deg) == pytest.approx(np.column_stack([right, down, forward]))


def test_attitudes_match_the_aircraft_convention_and_invert():
    world_from_ned = np.column_stack([NORTH, EAST, -UP])
    body_from_camera = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
    for angles in np.random.default_rng(0).uniform((-180, -89, -180), (180, 89, 180), (100, 3)):
        ned_from_body = Rotation.from_euler("ZYX", angles, degrees=True).as_matrix()
        rotation = world_from_camera(*angles)
        assert rotation == pytest.approx(world_from_ned @ ned_from_body @ body_from_camera)
        assert yaw_pitch_roll(rotation) == pytest.approx(tuple(angles))


@pytest.mark.parametrize("pitch_deg", [-90, 90, -89.9999999])
def test_a_vertical_camera_gets_angles_that_give_the_same_attitude(pitch_deg):
    rng = np.random.default_rng(1)
    for yaw, roll in rng.uniform(-180, 180, (50, 2)):
        there = from_rotation_vectors(rng.normal(size=3))
        rotation = there.T @ (there @ world_from_camera(yaw, pitch_deg, roll))  # with rounding errors
        assert world_from_camera(*yaw_pitch_roll(rotation)) == pytest.approx(rotation, abs=1e-6)


def test_turning_about_the_vertical_adds_to_the_yaw():
    assert about_vertical(90) @ NORTH == pytest.approx(EAST)
    assert about_vertical(25) @ world_from_camera(10, -40, 5) == pytest.approx(world_from_camera(35, -40, 5))


def test_cross_matrices_give_cross_products():
    one, other = np.random.default_rng(2).normal(size=(2, 20, 3))
    assert np.einsum("nij,nj->ni", cross_matrices(one), other) == pytest.approx(np.cross(one, other))


@pytest.mark.parametrize("size_rad", [0, 1e-9, 1e-3, 3])
def test_rotation_vectors_match_scipy(size_rad):
    vectors = np.random.default_rng(3).normal(0, size_rad, (20, 3))
    assert from_rotation_vectors(vectors) == pytest.approx(Rotation.from_rotvec(vectors).as_matrix())


@pytest.mark.parametrize(("angle", "wrapped"), [(0, 0), (180, -180), (-180, -180), (359, -1), (-541, 179)])
def test_wrapping(angle, wrapped):
    assert wrap_deg(angle) == wrapped
