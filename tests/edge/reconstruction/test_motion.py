import cv2
import numpy as np
import pytest

from edge.geometry.camera import Camera
from edge.geometry.rotations import world_from_camera, wrap_deg
from edge.reconstruction.features import find_features
from edge.reconstruction.motion import LevelFeatures, measure_motion
from tests.edge.sources.conftest import Plain


@pytest.fixture(scope="module")
def plain():
    return Plain()


def features(picture, pitch=-90, roll=0):
    grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    return LevelFeatures(
        find_features(grey, 500), Camera.from_fov(320, 240, 90), world_from_camera(0, pitch, roll)
    )


@pytest.mark.parametrize(
    ("yaw", "pitch", "roll", "drop"),
    [
        (0, -90, 0, 40),
        (90, -90, 0, 40),
        (180, -90, 0, 40),
        (-130, -90, 180, 40),
        (20, -65, 4, 40),
        (0, -90, 0, 46),
    ],
)
def test_motion_gives_the_true_yaw_and_range(plain, yaw, pitch, roll, drop):
    before = features(plain.picture(50, 0, 40, 0, pitch), pitch)
    motion = measure_motion(before, features(plain.picture(56, 8, drop, yaw, pitch, roll), pitch, roll))
    assert wrap_deg(motion.turn_deg - yaw) == pytest.approx(0, abs=0.5)
    assert wrap_deg(motion.yaw_deg(np.array([6, 8])) - yaw) == pytest.approx(0, abs=1.5)
    assert motion.drop_m(np.array([6, 8])) == pytest.approx(drop, rel=0.03)


def test_unrelated_or_blank_pictures_give_none(plain):
    here = features(plain.picture(0))
    assert all(
        measure_motion(here, features(plain.picture(120, north))) is None for north in range(-90, 90, 20)
    )
    assert measure_motion(here, features(np.zeros((240, 320, 3), np.uint8))) is None
