"""A video joined to another device's log."""

import numpy as np
import pytest

from edge.errors import InputError
from edge.geometry.geodesy import step_m
from edge.geometry.rotations import world_from_camera
from edge.settings import Settings
from edge.sources.card import find_recordings
from edge.sources.recording import open_recording
from tests import recorders

NINE_UTC_S = 1_780_390_800
DOWN = {"fov": 90, "pitch": -90}


def easts(plain, frames):
    return [
        step_m(*plain.origin, frame.posed.pose.latitude, frame.posed.pose.longitude)[0] for frame in frames
    ]


def logged(plain, path, seconds, east=lambda second: 13 * second, start_s=NINE_UTC_S, **options):
    rows = [(start_s + second, *plain.position(east(second))) for second in seconds]
    return recorders.write(path, recorders.WRITERS[path.name.split(".", 1)[1]](rows, **options))


@pytest.fixture
def video(plain, video_writer, tmp_path):
    pictures = [plain.picture(1.3 * frame) for frame in range(21)]
    return video_writer(tmp_path / "clip.mp4", pictures, options={"g": "10", "bf": "0"})


@pytest.mark.parametrize("kind", ["nmea", "gpx", "csv", "airdata.csv", "tlog"])
def test_the_only_log_beside_a_video_places_it(plain, video, play, kind):
    logged(plain, video.with_name(f"log.{kind}"), np.arange(-20, 30, 0.5))
    assert easts(plain, play(video, **DOWN)[0]) == pytest.approx([0, 13, 26], abs=0.05)


def test_a_camera_on_the_airframe_tilts_with_it(plain, video, play):
    logged(plain, video.with_suffix(".tlog"), range(-20, 30))
    with pytest.raises(InputError, match=r"airframe.*--pitch"):
        play(video, fov=90)
    shot = play(video, **DOWN)[0][0].posed
    airframe = world_from_camera(shot.pose.yaw_deg, shot.pose.pitch_deg, shot.pose.roll_deg)
    assert airframe @ shot.camera.mount.rotation == pytest.approx(world_from_camera(90, -95, 0), abs=1e-6)


def test_a_gimbal_needs_no_pitch(plain, video, play):
    logged(plain, video.with_suffix(".tlog"), range(-20, 30), gimbal_pitch=-80)
    assert play(video, fov=90)[0][0].posed.pose.pitch_deg == -80


def test_a_vehicles_heading_is_turned_by_facing(plain, video, play):
    log = logged(plain, video.with_suffix(".nmea"), range(-20, 30))
    log.write_bytes(
        log.read_bytes().replace(b"$GNVTG", recorders.sentence("GNHDT,80.0,T").encode() + b"$GNVTG")
    )
    assert play(video, facing=90, **DOWN)[0][0].posed.pose.yaw_deg == 170


def test_an_old_receivers_era_and_a_missing_date_come_from_the_camera(plain, video, play):
    log = logged(plain, video.with_suffix(".nmea"), range(-20, 30), start_s=NINE_UTC_S - 1024 * 7 * 86400)
    assert play(video, **DOWN)[0][0].posed.pose.time_s == NINE_UTC_S
    log.write_text("\n".join(line for line in log.read_text().splitlines() if "GGA" in line))
    assert play(video, **DOWN)[0][0].posed.pose.time_s == NINE_UTC_S


def test_a_flight_record_says_when_it_filmed(plain, video, play):
    start_s = NINE_UTC_S + 500
    filming = [(start_s - 15, start_s - 5), (start_s, start_s + 2.1)]
    logged(
        plain, video.with_name("a.airdata.csv"), np.arange(-200, 300) / 10, start_s=start_s, filming=filming
    )
    assert easts(plain, play(video, fov=90)[0]) == pytest.approx([0, 13, 26], abs=0.05)


def test_a_clock_that_is_off_is_asked_for(plain, video, play):
    logged(plain, video.with_suffix(".gpx"), range(-20, 30), start_s=NINE_UTC_S + 317)
    with pytest.raises(InputError, match="--clock-offset"):
        play(video, **DOWN)
    assert easts(plain, play(video, clock_offset=317, **DOWN)[0]) == pytest.approx([0, 13, 26], abs=0.05)


def test_an_unknown_cameras_zone_is_asked_for_on_a_long_track(plain, video, play):
    logged(plain, video.with_suffix(".gpx"), range(-9000, 100, 10), lambda second: 13 * (second + 7200))
    video.write_bytes(video.read_bytes().replace(b"Lavf", b"Dash"))
    with pytest.raises(InputError, match=r"\+0 or \+1 or \+2 hours.*--time-zone"):
        play(video, **DOWN)
    assert easts(plain, play(video, time_zone=2, **DOWN)[0])[0] == pytest.approx(0, abs=0.05)


def test_a_stated_zone_makes_a_lone_clock_utc(plain, tmp_path, play):
    plain.photos(tmp_path, [0], header="time,yaw,pitch", cells="2026-06-02 14:30:00,90,-90")
    pose = play(tmp_path, fov=90, time_zone=5.5)[0][0].posed.pose
    assert (pose.time_s, pose.utc) == (NINE_UTC_S, True)


def test_a_videos_own_positions_give_the_offset(plain, tmp_path, opened, play):
    video = plain.film(tmp_path / "a.mp4", np.arange(41) * 1.3)
    log = logged(plain, tmp_path / "rtk.nmea", range(-60, 60), start_s=NINE_UTC_S + 18.4)
    assert "+18.4 s was added" in opened(video, fov=90, telemetry=log).info.notes[0]
    frames, _ = play(video, fov=90, telemetry=log)
    assert easts(plain, frames) == pytest.approx([0, 13, 26, 39, 52], abs=0.4)
    assert frames[0].posed.pose.pitch_deg == -90


@pytest.mark.parametrize("late_s", [0, 37.4, -7200 - 12.7, 9e7])
def test_a_videos_stops_give_the_offset(plain, video_writer, tmp_path, opened, late_s):
    def east(second):
        return np.interp(
            second, [-300, -100, -94, 8, 15, 24, 28, 300], [-900, -300, -300, 30, 30, 60, 60, 900]
        )

    pictures = [plain.picture(east(second)) for second in range(40)]
    video = video_writer(tmp_path / "a.mp4", pictures, options={"g": "1"}, ticks=range(0, 400, 10))
    logged(plain, tmp_path / "a.gpx", range(-300, 300), east, NINE_UTC_S + late_s)
    recording = opened(video, fov=90, pitch=0)
    assert recording.track.time_s[0] - NINE_UTC_S == pytest.approx(late_s, abs=0.6 if late_s else 0)
    assert len(recording.info.notes) == bool(late_s)


def test_points_from_1901_place_nothing(plain, video, play):
    log = logged(plain, video.with_suffix(".gpx"), range(-20, 30))
    log.write_text(log.read_text().replace("2026-06-02", "1901-12-13", 3))
    assert easts(plain, play(video, **DOWN)[0]) == pytest.approx([0, 13, 26], abs=0.05)
    log.write_text(log.read_text().replace("2026-06-02", "1901-12-13"))
    with pytest.raises(InputError, match="no position in it has a time"):
        play(video, **DOWN)


def test_the_only_table_is_chosen_among_other_logs(plain, video, play):
    logged(plain, video.with_name("phone.gpx"), range(-20, 30), lambda second: 13 * second + 50)
    logged(plain, video.with_name("poses.csv"), range(-20, 30))
    assert easts(plain, play(video, **DOWN)[0]) == pytest.approx([0, 13, 26], abs=0.05)


def outcomes(card, **options):
    """For each recording, the first frame's seconds after nine, or why it was refused."""
    found = []
    for take in find_recordings(card).recordings:
        try:
            recording = open_recording(take, Settings(**DOWN, **options))
            found.append(recording.track.time_s[0] - NINE_UTC_S)
        except InputError as error:
            found.append(error.cause)
    return found


@pytest.mark.parametrize("name", ["clip.gpx", "day.gpx"])
def test_a_video_never_takes_anothers_log_for_being_as_long(plain, video, video_writer, name):
    video_writer(video.with_name("later.mp4"), [plain.picture(0)] * 21, created="09:20:00")
    logged(plain, video.with_name(name), range(3))
    first, later = outcomes(video.parent)
    assert first == 0
    assert "its times miss" in later


def test_seconds_belong_to_one_video(plain, video, video_writer):
    video_writer(video.with_name("later.mp4"), [plain.picture(0)] * 21, created="09:20:00")
    rows = ["{},{},{}".format(second, *plain.position(13 * second)) for second in range(3)]
    video.with_name("poses.csv").write_text("\n".join(["time,lat,lon", *rows]))
    assert all("seconds of one video" in cause for cause in outcomes(video.parent))
    video.with_name("poses.csv").rename(video.with_suffix(".csv"))
    assert [type(each) is str for each in outcomes(video.parent)] == [False, True]


def test_a_cards_recordings_share_one_zone(plain, video_writer, tmp_path):
    for hour in (11, 12):
        video = video_writer(tmp_path / f"{hour}.mp4", [plain.picture(0)] * 21, created=f"{hour}:00:00")
        video.write_bytes(video.read_bytes().replace(b"Lavf", b"Dash"))
    logged(plain, tmp_path / "day.gpx", range(-20, 30))  # the logger was off by the second
    assert all("+2 or +3 hours" in cause for cause in outcomes(tmp_path))
    first, later = outcomes(tmp_path, time_zone=2)
    assert first == 0
    assert "its times miss" in later
    logged(plain, tmp_path / "day.gpx", range(-20, 3700, 2))  # each alone would fit two zones
    assert outcomes(tmp_path) == [0, 3600]
