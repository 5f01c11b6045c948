from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from edge.errors import InputError
from edge.geometry.pose import Pose, PosedFrame
from edge.telemetry.clocks import shifted_frames
from edge.telemetry.sync import CameraHints, VideoTiming, photo_poses, video_poses
from edge.telemetry.track import PoseTable, Track

PATH, START_S, RATE = Path("poses.csv"), 1_780_390_800, 1.23e-5


def drive(seconds, start_s=START_S, utc=True):
    return Track.from_poses([Pose(1 + RATE * n, 1, start_s + n, utc) for n in range(seconds + 1)])


def seconds_in(track):
    return ((track.latitude - 1) / RATE).round(2).tolist()


def filmed(track, video_s, created_s, utc=True, changes=None, **told):
    video_s = np.array(video_s, float)
    own = Track.from_columns(video_s + (created_s or np.nan), utc)
    table = track if isinstance(track, PoseTable) else PoseTable.of(track)
    return video_poses(PATH, table, VideoTiming(video_s, own, False, changes), CameraHints(**told))


def photos(*times_s):
    return Track.from_poses([Pose(0, 0, time_s, False, pitch_deg=-80) for time_s in times_s])


@pytest.mark.parametrize(
    ("track", "created_s", "first"),
    [
        (drive(100), START_S + 20, 20),
        (drive(100), START_S + 20 + 7200, 20),
        (drive(100, 0, False), None, 0),
        (drive(10), None, 0),
        (drive(10, START_S + 0.7), START_S, 0),
        (drive(10), START_S + 10, 0),
        (drive(10), START_S + 1e7, 0),
    ],
    ids=["by stamp", "stamp in local time", "video seconds", "no stamp", "whole second", "end", "edited"],
)
def test_a_video_finds_its_place_on_a_track(track, created_s, first):
    assert seconds_in(filmed(track, [0, 2.5, 10], created_s).track) == [
        first,
        first + 2.5,
        first + 10,
    ]


@pytest.mark.parametrize(
    ("created_s", "message"), [(None, "no start time"), (START_S + 400, "--clock-offset")]
)
def test_a_video_that_cannot_be_placed_is_refused(created_s, message):
    with pytest.raises(InputError, match=message):
        filmed(drive(100), [0, 10], created_s)


def test_photos_on_a_local_clock_join_a_utc_track_if_only_one_zone_fits():
    own = photos(START_S + 7210, START_S + 7220)
    joined = photo_poses(PATH, PoseTable(drive(100), [""]), ["a", "b"], own, CameraHints(0.5)).track
    assert (seconds_in(joined), joined.utc, joined.pitch_deg[0]) == ([10.5, 20.5], True, -80)
    with pytest.raises(InputError, match=r"could be \+1 or \+2 hours from UTC.*--time-zone"):
        photo_poses(PATH, PoseTable(drive(5000), [""]), ["a", "b"], own, CameraHints())
    told = photo_poses(PATH, PoseTable(drive(5000), [""]), ["a", "b"], own, CameraHints(zone_s=3600)).track
    assert seconds_in(told) == [3610, 3620]


def test_photos_are_matched_by_the_end_of_their_path():
    table = PoseTable(drive(3), ["C:\\card\\A\\1.JPG", "b/1.jpg", "2", "gone.jpg"])
    joined = photo_poses(
        PATH, table, ["b/1.jpg", "a/1.jpg", "a/2.png", "3.jpg"], photos(*[None] * 4), CameraHints()
    ).track
    assert seconds_in(joined) == pytest.approx([1, 0, 2, np.nan], nan_ok=True)


@pytest.mark.parametrize(("images", "message"), [(["1.jpg"] * 2, "several rows"), (["x", "y"], "names none")])
def test_bad_names_are_refused(images, message):
    with pytest.raises(InputError, match=message):
        photo_poses(PATH, PoseTable(drive(1), images), ["1.jpg"], photos(None), CameraHints())


def test_each_camera_and_view_is_shifted_along_its_own_track():
    shots = [
        PosedFrame("", "", Pose(1 + RATE * n, 1, START_S + n, yaw_deg=yaw), None, camera)
        for n in range(3)
        for camera, yaw in (("rig", 0), ("rig", 80), ("other", 0))
    ]
    shifted = shifted_frames(shots, {"rig": 0.5})
    assert seconds_in(Track.from_poses([shot.pose for shot in shifted])) == [
        0.5,
        0.5,
        0,
        1.5,
        1.5,
        1,
        2.5,
        2.5,
        2,
    ]
    assert [shot.pose.yaw_deg for shot in shifted] == [0, 80, 0] * 3
    assert shifted[0].pose.time_s == START_S + 0.5


def test_a_track_that_started_late_is_not_taken_for_another_zone():
    joined = filmed(drive(2700, START_S + 300), np.arange(0, 1801, 300), START_S, utc=False).track
    assert seconds_in(joined)[:3] == pytest.approx([np.nan, 0, 300], nan_ok=True)


def test_half_hour_zones_are_tried_only_where_they_are_kept():
    track = drive(100)
    with pytest.raises(InputError, match="--clock-offset"):
        filmed(track, [0, 10], START_S + 5.5 * 3600 + 20, utc=False)
    india = replace(track, longitude=track.longitude + 77)
    assert seconds_in(filmed(india, [0, 10], START_S + 5.5 * 3600 + 20, utc=False).track) == [20, 30]


def test_a_video_with_no_start_time_takes_the_offset_from_the_tracks_start():
    assert seconds_in(filmed(drive(100), [0, 10], None, offset_s=30, offset_is_final=True).track) == [30, 40]


def test_a_photos_name_matches_however_its_accents_are_stored():
    table = PoseTable(drive(1), ["all\N{LATIN SMALL LETTER E WITH ACUTE}e.jpg", "b.jpg"])
    joined = photo_poses(
        PATH, table, ["alle\N{COMBINING ACUTE ACCENT}e.jpg", "b.jpg"], photos(0, 1), CameraHints()
    )
    assert seconds_in(joined.track) == [0, 1]
