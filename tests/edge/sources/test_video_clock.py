"""When a video started and how fast it plays, as phones and dashcams record it."""

import numpy as np
import pytest

from edge.errors import InputError
from edge.geometry.geodesy import step_m
from edge.sources.card import REAR, find_recordings
from edge.sources.video_clock import VideoClock
from tests import recorders

NINE_UTC_S = 1_780_390_800
DOWN = {"fov": 90, "pitch": -90}
ANDROID = {"com.android.version": "14"}


@pytest.mark.parametrize(
    ("android", "stamp_s", "named_s", "start_s"),
    [
        (False, 0, None, 0),
        (True, 60, None, 0),
        (True, 60, 7200, 0),
        (True, 60.6, 0, 0),
        (True, 62, 0, 2),
        (True, 1, 7200, 1),  # an app that stamps the start
        (False, 60, 0, 0),  # a dashcam that stamps the end
        (False, 1, -19_800, 1),
        (False, 200, 0, 200),
        (True, 200, 0, None),  # paused
        (True, 60, -9e6, 0),  # named for another day
    ],
)
def test_a_names_time_shows_which_end_the_stamp_marks(android, stamp_s, named_s, start_s):
    named_s = None if named_s is None else NINE_UTC_S + named_s
    clock = VideoClock(NINE_UTC_S + stamp_s, True, android, named_s, played_s=60)
    assert clock.start_s == (None if start_s is None else NINE_UTC_S + start_s)


@pytest.fixture
def filmed(plain, video_writer, tmp_path):
    """Makes 4 s of video of a flight at 13 m/s from nine o'clock, with a long track beside it."""
    rows = [(NINE_UTC_S + second, *plain.position(13 * second)) for second in range(-100, 100)]
    recorders.write(tmp_path / "track.gpx", recorders.gpx(rows))

    def filmed(name, created, tags=None, speed=1):
        pictures = [plain.picture(1.3 * speed * (frame % 11)) for frame in range(40)]
        flags = {"movflags": "use_metadata_tags"} if tags else None
        options = {"g": "10", "bf": "0"}
        return video_writer(tmp_path / name, pictures, "libx264", options, None, flags, created, tags)

    return filmed


def span_m(plain, recording):
    track = recording.track
    return [step_m(*plain.origin, track.latitude[n], track.longitude[n])[0] for n in (0, -1)]


@pytest.mark.parametrize(
    ("name", "created", "tags"),
    [
        ("VID_20260602_110000.mp4", "09:00:04", ANDROID),
        ("drive.mp4", "09:00:04", ANDROID | {"com.android.capture.fps": "10.000000"}),
        ("IMG_0001.mov", "17:45:00", {"com.apple.quicktime.creationdate": "2026-06-02T11:00:00+0200"}),
    ],
)
def test_a_phones_video_starts_where_it_started(plain, filmed, opened, name, created, tags):
    assert span_m(plain, opened(filmed(name, created, tags), **DOWN)) == pytest.approx([0, 50.7], abs=0.05)


def test_a_paused_recording_is_refused(filmed, opened):
    with pytest.raises(InputError, match="paused"):
        opened(filmed("VID_20260602_110000.mp4", "09:00:50", ANDROID), **DOWN)


def test_a_time_lapse_is_timed_by_its_tag_or_the_option(plain, filmed, opened):
    tagged = filmed("VID_20260602_110000.mp4", "09:00:20", ANDROID | {"com.android.capture.fps": "2"}, 5)
    assert span_m(plain, opened(tagged, **DOWN)) == pytest.approx([0, 253.5], abs=0.05)
    recording = opened(filmed("clip.mp4", "09:00:00", speed=5), time_lapse=5, **DOWN)
    assert span_m(plain, recording) == pytest.approx([0, 253.5], abs=0.05)
    assert recording.info.duration_s == pytest.approx(20)


@pytest.mark.parametrize("step_s", [1, 5], ids=["as played", "real"])
def test_a_time_lapses_table_counts_either_kind_of_second(plain, filmed, opened, step_s):
    video = filmed("clip.mp4", "09:00:00", speed=5)
    rows = ["{},{},{}".format(n * step_s, *plain.position(65 * n)) for n in np.arange(0, 4.1, 0.5)]
    video.with_suffix(".csv").write_text("\n".join(["time,lat,lon", *rows, ""]))
    assert span_m(plain, opened(video, time_lapse=5, **DOWN)) == pytest.approx([0, 253.5], abs=0.05)


@pytest.mark.parametrize(
    "names",
    [
        ("2026_0602_110000_F.MP4", "2026_0602_110000_R.MP4"),
        ("2026_0602_110000_001F.MP4", "2026_0602_110000_002I.MP4"),
        ("20260602_110000_NF.mp4", "20260602_110000_NR.mp4"),
        ("260602_110000_001_FH.MP4", "260602_110000_001_RH.MP4"),
    ],
)
def test_a_dashcams_rear_camera_is_not_taken_to_face_ahead(tmp_path, names):
    for name in names:
        (tmp_path / name).touch()
    card = find_recordings(tmp_path)
    assert [recording.name for recording in card.recordings] == [names[0]]
    assert [skipped.reason for skipped in card.left_out] == [REAR]
    (tmp_path / names[0]).unlink()
    assert [recording.name for recording in find_recordings(tmp_path).recordings] == [names[1]]
