import cv2
import numpy as np
import pytest

from edge.geometry.rotations import world_from_camera
from edge.reconstruction.features import find_features
from edge.reconstruction.pitch import PicturePair, measure_pitch_deg
from edge.settings import Settings
from edge.sources import recording
from edge.sources.card import find_recordings
from tests.parkland import CAMERA, picture


def features(east, yaw, pitch):
    image = picture(np.array([east, 0.0, 55.0]), world_from_camera(yaw, pitch, 0))
    return find_features(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), 600)


@pytest.mark.parametrize(("yaw", "pitch"), [(90, -90), (90, -60), (0, -70), (230, -45)])
def test_the_pitch_is_found_whichever_way_the_camera_faces(yaw, pitch):
    pairs = [
        PicturePair(features(east, yaw, pitch), features(east + 10, yaw, pitch), CAMERA, 10.0)
        for east in (0, 50)
    ]
    assert measure_pitch_deg(pairs) == pytest.approx(pitch, abs=5)


def test_unrelated_pictures_and_a_hedge_close_by_give_no_pitch():
    here, next_one, far_off = (features(east, 90, -90) for east in (0, 10, 120))
    assert measure_pitch_deg([]) is None
    assert measure_pitch_deg([PicturePair(here, far_off, CAMERA, 10.0)]) is None
    assert measure_pitch_deg([PicturePair(here, next_one, CAMERA, 1.0)]) is None


def test_a_real_walk_along_a_street_is_not_taken_for_a_flight(shared):
    (files,) = find_recordings(shared / "data/street/lund-exif-walk/images").recordings
    assert recording.open_recording(files, Settings()).view == "street"
