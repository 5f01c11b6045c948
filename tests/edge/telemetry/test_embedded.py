"""Positions inside a video: DJI's own track, and what ExifTool reads."""

import math
import struct
from pathlib import Path

import numpy as np
import pytest

from edge.errors import InputError
from edge.telemetry import exiftool
from edge.telemetry.dji_djmd import read_djmd
from tests.recorders import clock

PATH, START_S = Path("a.mp4"), 1_780_390_800


def varint(value):
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def message(fields):
    """Protocol Buffers' wire format. Bytes stand for a 32-bit float."""
    data = b""
    for number, value in fields.items():
        if isinstance(value, dict):
            data += varint(number << 3 | 2) + varint(len(message(value))) + message(value)
        elif isinstance(value, bytes):
            data += varint(number << 3 | 5) + value
        elif isinstance(value, float):
            data += varint(number << 3 | 1) + struct.pack("<d", value)
        else:
            data += varint(number << 3) + varint(value)
    return data


GPS = {1: {2: math.radians(-33.5), 3: math.radians(151.25)}, 2: -2500}
DRONE = message(
    {3: {3: {3: {3: 880}, 4: GPS, 5: {1: struct.pack("<f", 60_500)}}, 4: {3: {1: -899, 3: -1205}}}}
)


def test_a_drones_track_gives_its_position_and_gimbal():
    track = read_djmd(PATH, [(0.5, 0.1, DRONE)], START_S).track
    assert track.rows[0, :-1] == pytest.approx([START_S + 0.5, -33.5, 151.25, -2.5, 60.5, -120.5, -89.9, 0])


@pytest.mark.parametrize("place", [2, 4], ids=["Osmo", "Avata"])
def test_other_cameras_give_no_angles(place):
    sample = message({3: {4: {3: {1: 50}, place: {1: {1: 1, 2: 50.5, 3: 6.25}, 2: 122_000}}}})
    track = read_djmd(PATH, [(0, 0.1, sample)], None).track
    assert track.rows[0, :4].tolist() == [0, 50.5, 6.25, 122]
    assert np.isnan(track.pitch_deg[0])


def test_damaged_samples_lose_only_themselves():
    random = np.random.default_rng(0)
    samples = [DRONE[:length] for length in range(len(DRONE))] + [random.bytes(60) for _ in range(200)]
    cues = read_djmd(PATH, [(n, 1, sample) for n, sample in enumerate([*samples, DRONE])], None).cues
    assert np.flatnonzero(cues.placed).tolist() == [len(samples)]


def embedded(monkeypatch, seconds, start_s=START_S + 7200, **more):
    """A minute of video, with these fixes as ExifTool prints them, on a clock two hours ahead."""
    samples = [
        {"GPSDateTime": f"{clock(START_S + second):%Y:%m:%d %H:%M:%S}Z", "GPSLatitude": 1, "GPSLongitude": 2}
        | {tag: values[n] for tag, values in more.items() if values[n] is not None}
        for n, second in enumerate(seconds)
    ]
    monkeypatch.setattr(exiftool, "_samples", lambda path: samples)
    return exiftool.read_embedded(PATH, 60, start_s, False)


@pytest.mark.parametrize(
    ("seconds", "video_s"),
    [(range(60), range(60)), (range(25, 60), range(25, 60)), (range(0, 600, 10), range(60))],
    ids=["whole", "late lock", "time-lapse"],
)
def test_fixes_with_only_the_gps_time_find_their_second(monkeypatch, seconds, video_s):
    cues = embedded(monkeypatch, seconds)
    assert cues.cues.time_s == pytest.approx(list(video_s))
    assert cues.track.time_s - START_S == pytest.approx(list(seconds))


def test_a_late_lock_and_a_wrong_clock_are_refused(monkeypatch):
    with pytest.raises(InputError, match="at which second"):
        embedded(monkeypatch, range(25, 60), START_S + 300)


def test_a_sample_may_hold_several_fixes_and_void_ones(monkeypatch):
    cues = embedded(monkeypatch, range(4), SampleTime=[10, None, 12, 13], GPSMeasureMode=[3, 3, 0, 2])
    assert cues.cues.time_s.tolist() == [10, 11, 13]
