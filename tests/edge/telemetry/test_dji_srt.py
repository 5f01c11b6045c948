import json
import random
from contextlib import suppress
from datetime import datetime, timezone

import numpy as np
import pytest

from edge.errors import InputError
from edge.telemetry.dji_srt import read_srt

NINE_UTC_S = 1_780_390_800
FIELDS = {"lat": "latitude", "lon": "longitude", "abs_alt": "altitude_m", "altitude": "altitude_m"}
FIELDS |= dict.fromkeys(["rel_alt", "barometer", "Hb", "H"], "height_m")
FIELDS |= {f"gimbal_{angle}": f"{angle}_deg" for angle in ("yaw", "pitch", "roll")}
TEXT = "".join(
    f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n2026-06-02 11:00:0{n}.250\n"
    f"[latitude: {position}] [longitude: {position}] [rel_alt: 50.0 abs_alt: 150.0] "
    "[gb_yaw: 10.0 gb_pitch: -90.0 gb_roll: 0.0]\n\n"
    for n, position in enumerate(["0.000000", "45.123451", "45.123461", "45.123471"])
)


@pytest.fixture
def read(tmp_path):
    def read(text, created_s=None):
        (tmp_path / "a.srt").write_text(text)
        return read_srt(tmp_path / "a.srt", created_s)

    return read


def test_every_real_dialect(shared):
    folder = shared / "data/devices/dji_srt"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if name.startswith("_"):
            continue
        if expected["first_cue"] == "no fix":
            assert not read_srt(folder / name).track.placed[:1].any(), name
            continue
        pose = read_srt(folder / name).track.pose(0)
        for field in FIELDS.keys() & expected["first_cue"].keys():
            assert getattr(pose, FIELDS[field]) == pytest.approx(expected["first_cue"][field], abs=1e-9), name
        if clock := expected["first_cue"].get("local_time"):
            local_s = datetime.fromisoformat(clock).replace(tzinfo=timezone.utc).timestamp()
            assert (pose.time_s, pose.utc) == (pytest.approx(local_s, abs=1e-3), False), name


@pytest.mark.parametrize(("created_s", "hours"), [(NINE_UTC_S, 0), (None, 2), (NINE_UTC_S + 5000, 2)])
def test_the_zone_comes_only_from_a_matching_creation_time(read, created_s, hours):
    track = read(TEXT, created_s).track
    assert (track.time_s[0], track.utc) == (NINE_UTC_S + 3600 * hours + 0.25, not hours)


def test_cues_before_the_lock_have_no_position(read):
    assert read(TEXT).at(np.array([0, 0.5, 1, 1.5])).latitude == pytest.approx(
        [np.nan, np.nan, 45.123451, 45.123456], nan_ok=True, abs=1e-9
    )


def test_a_stuck_gimbal_is_not_believed(read):
    pose = read(TEXT.replace("10.0", "0.0")).track.pose(1)
    assert (pose.yaw_deg, pose.pitch_deg) == (None, -90)
    assert read(TEXT.replace("10.0", "0.0").replace("-90.0", "0.0")).track.pose(1).pitch_deg is None


def test_a_file_cut_anywhere_gives_no_wrong_value(read):
    whole = read(TEXT).track.rows
    for length in range(len(TEXT) - 200, len(TEXT)):
        rows = read(TEXT[:length]).track.rows
        assert (np.isnan(rows) | (rows == whole[: len(rows)])).all()


def test_a_mangled_file_is_read_or_refused(read):
    rng = random.Random(0)
    for _ in range(300):
        text = list(TEXT)
        for _ in range(12):
            text[rng.randrange(len(text))] = rng.choice([*"0159\n-.:,[]", ""])
        with suppress(InputError):
            read("".join(text)).at(np.arange(5.0))


def test_numbers_of_any_width_and_sign_are_read_exactly(read):
    rng = random.Random(0)
    texts = [[f"{rng.uniform(-89, 89):+.{rng.randrange(1, 13)}f}" for _ in range(3)] for _ in range(120)]
    cue = "{}\n{}:00:07,250 -->\n[latitude: {}] [longitude: {}] [altitude: {}]\n\n"
    rows = read("".join(cue.format(n, n, *each) for n, each in enumerate(texts))).cues.rows
    assert rows[:, :4].tolist() == [[3600 * n + 7.25, *map(float, each)] for n, each in enumerate(texts)]
