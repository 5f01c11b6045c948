import numpy as np
import pytest

from edge.geometry.pose import Pose
from edge.telemetry.track import Track, poses_at, smoothed_if_coarse


def northwards(times, latitudes):
    return Track.from_poses(
        [Pose(latitude, 8.0, time) for time, latitude in zip(times, latitudes, strict=True)]
    )


def test_an_empty_track_places_nothing():
    assert not poses_at(Track.from_poses([]), np.array([0.0])).placed.any()


def test_longitude_and_yaw_take_the_short_way_round():
    track = Track.from_poses([Pose(1, 179.9999, 0, yaw_deg=350), Pose(1, -179.9997, 1, yaw_deg=30)])
    pose = poses_at(track, np.array([0.5])).pose(0)
    assert (pose.longitude, pose.yaw_deg, pose.pitch_deg) == (pytest.approx(-179.9999, abs=1e-9), 10, None)


def test_gaps_and_ends_have_no_position():
    track = northwards([0, 1, 2, 3, 60, 61], [1, 2, 3, 4, 5, 6])
    times = np.array([-0.1, 0, 2.5, 3, 3.1, 30, 60, 61, 61.1])
    assert poses_at(track, times).placed.tolist() == [0, 1, 1, 1, 0, 0, 1, 1, 0]
    reaching = poses_at(track, np.array([-0.5, 3.5, 30, 59.5, 61.5]), reach_s=1)
    assert reaching.latitude == pytest.approx([0.5, 4.5, np.nan, 4.5, 6.5], nan_ok=True)


def test_a_repeated_fix_is_not_a_standstill_but_a_long_one_is():
    times = np.arange(120) / 10
    seconds = np.floor(times)
    track = northwards(times, 1 + np.minimum(seconds, 3) + np.maximum(seconds - 9, 0))
    assert poses_at(track, np.array([0.5, 2.25, 6, 8.5])).latitude == pytest.approx([1.5, 3.25, 4, 4])


def test_a_gimbal_flip_is_not_interpolated():
    track = Track.from_poses(
        [Pose(1, 1, 0, yaw_deg=10, roll_deg=0), Pose(2, 1, 1, yaw_deg=-170, roll_deg=180)]
    )
    assert poses_at(track, np.array([0.4, 0.6])).rows[:, [5, 7]].tolist() == [[10, 0], [-170, 180]]


def test_coarse_fixes_are_smoothed_and_marked():
    times = np.arange(60.0)
    true = 47 + times * 3.7e-5
    track = smoothed_if_coarse(northwards(times, true.round(4)))
    assert np.abs(track.latitude - true)[2:-2].max() < 0.4 * np.abs(true.round(4) - true).max()
    assert (track.accuracy_m == 4).all()
    assert np.isnan(smoothed_if_coarse(northwards(times, true)).accuracy_m).all()


@pytest.mark.parametrize("seed", range(20))
def test_steady_motion_is_reproduced_from_shuffled_rows_with_dropouts(seed):
    rng = np.random.default_rng(seed)
    start, rate = rng.uniform([-80, 179.99, 0], [80, 180, 360]), rng.uniform(-1, 1, 3) * [1e-3, 1e-3, 20]
    times = np.r_[0, rng.uniform(0, 20, 100), 20]
    poses = []
    for time in rng.permutation(np.r_[times, times[:5]]):
        latitude, longitude, yaw = start + rate * time
        poses.append(Pose(latitude, (longitude + 180) % 360 - 180, time, yaw_deg=yaw % 360))
    poses += [Pose(0, 0, time) for time in rng.uniform(0, 20, 5)]
    at = rng.uniform(0, 20, 50)
    error = poses_at(Track.from_poses(poses), at).rows[:, [1, 2, 5]] - start - rate * at[:, None]
    assert np.abs((error + 180) % 360 - 180).max() < 1e-8
