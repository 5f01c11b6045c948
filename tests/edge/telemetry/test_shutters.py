import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as dialect

from edge.telemetry.shutters import ShutterLog, ShutterMatcher, shutter_times_s
from edge.telemetry.sync import CameraHints, photo_poses
from edge.telemetry.tlog import read_tlog
from edge.telemetry.track import Track

UTC_S = 1.7e9


def strips_s(seed=0, interval_s=2.0):
    """Three strips of 20 photos, with a pause at each turn."""
    steps_s = np.random.default_rng(seed).normal(interval_s, 0.03, 60)
    steps_s[::20] += 9
    return steps_s.cumsum()


@pytest.mark.parametrize("delay_s", [0.6, 3.1, 5.0])
@pytest.mark.parametrize(("unheard", "untaken"), [((), ()), ((7, 30), ()), ((), (5, 6, 41))])
def test_each_live_photo_finds_its_shutter_however_late_it_comes(delay_s, unheard, untaken):
    taken_s, log = strips_s(), ShutterLog()
    arrived_s = taken_s + delay_s + np.random.default_rng(1).uniform(0, 0.3, 60)
    events = [(at_s, "shutter", n) for n, at_s in enumerate(taken_s) if n not in unheard]
    events += [(at_s, "photo", n) for n, at_s in enumerate(arrived_s) if n not in untaken]
    matcher = ShutterMatcher(log, None)
    for at_s, what, n in sorted(events):
        if what == "shutter":
            log.add(at_s, n)
        else:
            assert matcher.match(at_s, at_s) == pytest.approx(taken_s[n], abs=0.3 if n in unheard else 1e-9)


def test_without_shutter_messages_nothing_is_claimed():
    assert ShutterMatcher(ShutterLog(), 1.5).match(10, 10) is None


@pytest.mark.parametrize("seed", range(10))
def test_whole_seconds_on_a_wrong_clock_become_the_shutters_moments(seed):
    rng, taken_s = np.random.default_rng(seed), UTC_S + strips_s(seed, 2.3)
    kept = np.sort(rng.choice(60, 56, replace=False))
    stamps_s = np.floor(taken_s[kept] + rng.uniform(-1e6, 1e6))
    found_s = shutter_times_s(stamps_s, np.delete(taken_s, kept[10]))
    assert np.delete(found_s - taken_s[kept], 10) == pytest.approx(0, abs=1e-3)
    assert found_s[10] == pytest.approx(taken_s[kept[10]], abs=0.7)


def test_an_ambiguous_or_unrelated_series_gives_no_answer():
    assert shutter_times_s(np.arange(20.0) * 3, np.arange(40.0) * 3) is None
    assert shutter_times_s(np.arange(60.0) * 3.7, strips_s()) is None
    assert shutter_times_s(np.arange(60.0), np.empty(0)) is None


def test_a_tlogs_shutters_place_photos_whose_clock_is_seven_seconds_out(tmp_path):
    """The vehicle flies north by 1e-4 degrees a second."""
    mav, taken_s, messages = dialect.MAVLink(None, 1, 1), strips_s(), []
    for at_s in np.arange(0, 160, 0.5):
        boot_ms, latitude = round(at_s * 1e3), round((50 + at_s * 1e-4) * 1e7)
        messages.append((at_s, mav.system_time_encode(round((UTC_S + at_s) * 1e6), boot_ms)))
        messages.append((at_s, mav.global_position_int_encode(boot_ms, latitude, 8 * 10**7, *[0] * 6)))
    for n, at_s in enumerate(taken_s):
        messages.append((at_s, mav.camera_feedback_encode(round((UTC_S + at_s) * 1e6), 0, 0, n, *[0] * 9)))
    messages.sort(key=lambda each: each[0])
    (path := tmp_path / "flight.tlog").write_bytes(
        b"".join(round((UTC_S + at_s) * 1e6).to_bytes(8, "big") + each.pack(mav) for at_s, each in messages)
    )
    own = Track.from_columns(np.floor(UTC_S + taken_s + 7.4), utc=False)
    synced = photo_poses(path, read_tlog(path), [f"{n}.jpg" for n in range(60)], own, CameraHints())
    assert synced.track.latitude == pytest.approx(50 + taken_s * 1e-4, abs=1e-6)
