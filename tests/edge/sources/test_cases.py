"""Files of the kinds that users bring, from shared/cases, against the right values in its README."""

import numpy as np
import pytest

from edge.errors import InputError
from edge.geometry.geodesy import offsets_m
from edge.sources.recorded_poses import read_poses

DRIVE = {"fov": 95, "pitch": 6}


@pytest.fixture
def cases(shared):
    return shared / "cases"


def assert_is_the_drive(recording):
    """All 109 frames, at 5 a second and 10 m/s eastward from 30, -40."""
    east, north = offsets_m(
        (30, -40), np.column_stack([recording.track.latitude, recording.track.longitude])
    ).T
    assert east == pytest.approx(2 * np.arange(109), abs=1.5)
    assert north == pytest.approx(0, abs=2.5)
    assert recording.track.time_s[0] == 1_782_054_000


def test_androids_stamp_marks_the_end(cases, opened):
    assert_is_the_drive(opened(cases / "android-end-stamp", **DRIVE))


@pytest.mark.parametrize("case", ["dashcam-novatek", "camm-track"])
def test_gps_inside_a_video(cases, opened, program, monkeypatch, case):
    program("exiftool")
    assert_is_the_drive(opened(cases / case, **DRIVE))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="install ExifTool"):
        opened(cases / case, **DRIVE)


def test_djis_own_track(cases):
    track = read_poses(cases / "dji-djmd").track
    assert (track.latitude[0], track.longitude[0]) == pytest.approx((50.890765, 6.674394), abs=1e-6)
    assert track.placed.sum() == 125
