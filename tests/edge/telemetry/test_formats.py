"""Every recorder's files: real ones against their right values, and written ones whole, cut and mangled."""

import csv
import json
import math
import random
from contextlib import suppress
from datetime import date

import numpy as np
import pytest
from click.testing import CliRunner

from edge.errors import InputError
from edge.files import text as text_files
from edge.files.cells import parse_time
from edge.sources.recorded_poses import read_poses
from edge.telemetry.formats import is_telemetry
from tests import recorders
from tests.recorders import WRITERS, sentence, write
from treescout.cli import main

MIDNIGHT_S = 1_780_358_400
ROWS = [(MIDNIGHT_S - 3 + n / 10, -33.5 + n * 1.23e-5, -70.25 - n * 1.11e-5) for n in range(60)]
GGA = "GPGGA,{},4807.038,N,01131.000,E,{},08,0.9,545.4,M,46.9,M,,"
RMC = "GPRMC,{},A,4807.038,N,01131.000,E,0,0,{},,,{}"


def real(shared, folder):
    """Each file's name, the rows that `track` prints, and what is expected."""
    folder = shared / "data/devices" / folder
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if not name.startswith("_"):
            result = CliRunner().invoke(main, ["track", str(folder / name)])
            yield name, list(csv.DictReader(result.stdout.splitlines())), expected


def place(row, *more):
    return [float(row[name]) for name in ("latitude", "longitude", *more)]


def seconds(text):
    return parse_time(text)[0]


def test_real_nmea(shared):
    for name, rows, expected in real(shared, "nmea"):
        first, last = expected["first_fix"], expected["last_fix"]
        assert place(rows[0]) == pytest.approx([first["lat"], first["lon"]], abs=1e-8), name
        (row,) = (row for row in rows if row["time"][11:23] == last["time"][11:23])
        assert place(row) == pytest.approx([last["lat"], last["lon"]], abs=1e-8), name
        assert row["altitude"] == str(last.get("altMSL", "")).removesuffix(".0"), name
        day = date.fromisoformat(rows[0]["time"][:10])
        assert f"{day:%d%m%y}" == expected.get("rmc_first_valid_ddmmyy", "070918"), name
        assert 0 <= len(rows) - expected["distinct_fix_times"] <= 2, name  # gpsd cannot date the first


def test_real_gpx(shared):
    for _, rows, expected in real(shared, "gpx"):
        first = expected["first"]
        assert len(rows) == expected["points"]
        assert place(rows[0]) == pytest.approx([first["lat"], first["lon"]], abs=1e-8)
        assert float(rows[0]["altitude"]) == pytest.approx(first["ele"], abs=1e-3)
        assert sum(bool(row["time"]) for row in rows) == expected["points_with_time"]
        assert rows[0]["time"][:19] == (first["time"] or "")[:19]


def test_real_tlogs(shared):
    for name, rows, expected in real(shared, "mavlink"):
        first, times = expected["first_nonzero_position"], [seconds(row["time"]) for row in rows]
        assert len(rows) == expected["nonzero_positions"]
        assert place(rows[0], "altitude", "height") == [
            first[k] for k in ("lat", "lon", "alt_m", "relative_alt_m")
        ]
        assert float(rows[0]["yaw"]) == pytest.approx(first["hdg_deg"], abs=1)
        late_s = expected["log_clock_minus_vehicle_clock_s"]
        assert seconds(first["log_time"]) - times[0] == pytest.approx(late_s, abs=0.2)
        assert times == sorted(times)  # though the first reboots
        if "gimbal" in name:  # its servos hold the camera steady while the airframe pitches by 25°
            assert np.std([float(row["pitch"]) for row in rows if row["pitch"]]) < 3


def test_real_airdata(shared):
    ((_, rows, expected),) = real(shared, "flight_csv")
    assert len(rows) == expected["rows"]
    assert rows[0]["time"] == "2021-09-06T02:50:57.900+00:00"
    assert place(rows[0], "height", "yaw", "pitch") == pytest.approx(
        [47.5734206, -122.6253316, 75.4, 346.6, -0.8]
    )


def test_real_gopro(shared):
    for name, rows, expected in real(shared, "gopro"):
        if name.endswith(".raw"):
            stream = expected.get("GPS9", expected["GPS5"])
            assert (len(rows), place(rows[0], "altitude")) == (
                stream["count"],
                stream["first_row_scaled"][:3],
            )
            stamp = expected["first_GPSU"]
            assert seconds(rows[0]["time"]) == pytest.approx(seconds(f"20{stamp[:6]}T{stamp[6:]}Z"), abs=1.5)
        else:
            assert (len(rows), place(rows[0], "altitude")) == (191, [33.12677, -117.3273436, -22.959])
            assert rows[0]["time"] == "2019-11-18T23:45:14.000+00:00"
            assert (np.diff([seconds(row["time"]) for row in rows]) > 0).all()
            assert place(rows[0], "pitch", "roll")[2:] == pytest.approx([-7.6, 0], abs=0.1)


def test_a_gopro_without_a_lock_has_no_position(shared, tmp_path):
    raw = (shared / "data/devices/gopro/hero5.raw").read_bytes()
    at = raw.index(b"GPSF") + 11
    (tmp_path / "a.bin").write_bytes(raw[:at] + b"\0" + raw[at + 1 :])
    with pytest.raises(InputError, match="no GPS fix"):
        read_poses(tmp_path / "a.bin")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_journey_across_midnight_comes_back(kind, tmp_path):
    path = write(tmp_path / f"a.{kind.upper()}", WRITERS[kind](ROWS))
    track = read_poses(path).track
    assert track.time_s == pytest.approx([row[0] for row in ROWS], abs=1e-3)
    assert track.rows[:, 1:4] == pytest.approx(np.array([(*row[1:], 140) for row in ROWS]), abs=1e-5)
    assert is_telemetry(path) == (kind != "srt")


@pytest.mark.parametrize("kind", ["nmea", "gpx", "tlog"])
def test_a_file_cut_anywhere_gives_no_wrong_position(kind, tmp_path):
    whole = b"".join(WRITERS[kind](ROWS[:6]))
    for length in range(len(whole) - 300, len(whole), 7):
        track = read_poses(write(tmp_path / f"a.{kind}", [whole[:length]])).track
        assert len(track) >= 2
        assert track.rows[:, :3] == pytest.approx(np.array(ROWS[: len(track)]), abs=1e-3, rel=0)


def mangled(whole, rng):
    data = bytearray(whole)
    for _ in range(rng.choice([1, 3, 30])):
        at = rng.randrange(len(data))
        data[at : at + rng.choice([1, 1, 1, 9])] = rng.choice(
            [b"", b"\0", b"\xff", b"9", b",", b"e9", rng.randbytes(1)]
        )
    return data[: rng.choice([None, None, rng.randrange(len(data))])]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", WRITERS)
def test_a_mangled_file_is_read_or_refused(kind, tmp_path):
    whole, rng, read = b"".join(WRITERS[kind](ROWS[:12])), random.Random(0), 0
    for _ in range(100):
        with suppress(InputError):
            track = read_poses(write(tmp_path / f"a.{kind}", [mangled(whole, rng)])).track
            read += 1
            if kind in ("nmea", "tlog"):  # they have checksums
                assert np.nanmax(np.abs(track.latitude + 33.5)) < 1e-3
    assert read > 5


@pytest.mark.filterwarnings("error")
def test_mangled_gopro_metadata_is_read_or_refused(shared, tmp_path):
    raw, rng, read = (shared / "data/devices/gopro/hero11.raw").read_bytes()[:7000], random.Random(0), 0
    for _ in range(200):
        data = bytearray(raw)
        for _ in range(20):
            data[raw.index(b"GPSF") + rng.randrange(1000)] = rng.choice(
                [0, 255, *b"f?lJ", rng.randrange(256)]
            )
        with suppress(InputError):
            read += bool(read_poses(write(tmp_path / "a.raw", [data])).track.placed.any())
    assert read > 10


def nmea_track(tmp_path, *texts):
    return read_poses(write(tmp_path / "a.txt", [sentence(text).encode() for text in texts])).track


def test_nmea_uses_only_measured_fixes(tmp_path):
    texts = [GGA.format(120000 + quality, quality) for quality in range(9)]
    track = nmea_track(tmp_path, *texts, RMC.format(120010, "020626", "E"), RMC.format(120011, "020626", "D"))
    assert (track.time_s[track.placed] - MIDNIGHT_S - 43200).tolist() == [1, 2, 3, 4, 5, 11]
    assert (track.latitude[1], track.longitude[1]) == pytest.approx((48.1173, 11.516667))


@pytest.mark.parametrize("days", [("060419", "220899"), ("210899", "220899")])
def test_nmea_dates_survive_the_week_rollover(tmp_path, days):
    track = nmea_track(tmp_path, RMC.format(235959, days[0], "A"), RMC.format("000000", days[1], "A"))
    assert track.time_s.tolist() == [seconds("2019-04-06T23:59:59Z"), seconds("2019-04-07T00:00:00Z")]


def test_nmea_dates_with_four_digit_years(tmp_path):
    assert nmea_track(tmp_path, RMC.format(120000, "02062026", "A")).time_s.tolist() == [MIDNIGHT_S + 43200]


def test_a_gpx_file_with_decimal_commas(tmp_path):
    text = b"".join(recorders.gpx(ROWS[:2])).replace(b"-33.5", b"-33,5")
    assert read_poses(write(tmp_path / "a.gpx", [text])).track.latitude[0] == -33.5


def test_damage_costs_a_tlog_only_the_packets_near_it(tmp_path):
    whole = b"".join(recorders.tlog(ROWS[:20]))
    for at in range(0, 700, 3):
        for patch in b"", b"\xfd\x01\0\0" * 5:
            path = write(tmp_path / "a.tlog", [whole[:at], patch, whole[at + 20 :]])
            assert len(read_poses(path).track) >= 17, (at, patch)


def test_a_tlog_with_no_gps_time_uses_the_stations(tmp_path):
    table = read_poses(write(tmp_path / "a.tlog", list(recorders.tlog(ROWS[:10]))[1:]))
    assert table.track.time_s[0] == pytest.approx(ROWS[1][0] + 3, abs=1e-3)
    assert (table.angles, table.track.pitch_deg[0]) == ("airframe", pytest.approx(-5))


@pytest.mark.parametrize(("pitch", "expected"), [(-80, -80), (0, math.nan)])
def test_a_tlog_prefers_a_gimbal_that_is_there(tmp_path, pitch, expected):
    table = read_poses(write(tmp_path / "a.tlog", recorders.tlog(ROWS, pitch)))
    assert (table.angles, table.track.pitch_deg[5]) == ("camera", pytest.approx(expected, nan_ok=True))


@pytest.mark.parametrize(
    ("gimbal", "yaw"),
    [
        (lambda n: 290, 90),
        (lambda n: 91, 91),
        (lambda n: 90 + n / 5, 90),
        (lambda n: 90 + 80 * (n > 50), 170),
    ],
    ids=["starts anywhere", "follows", "drifts", "pans"],
)
def test_airdatas_gimbal_heading_is_used_only_if_it_is_true(tmp_path, gimbal, yaw):
    rows = [(MIDNIGHT_S + n / 10, 49, 8) for n in range(100)]
    assert (
        read_poses(write(tmp_path / "a.csv", recorders.airdata(rows, gimbal=gimbal))).track.yaw_deg[-1] == yaw
    )


def test_airdata_in_metres(tmp_path):
    text = b"".join(recorders.airdata(ROWS)).replace(b"(feet)", b"(meters)")
    assert read_poses(write(tmp_path / "a.csv", [text])).track.height_m[0] == 131.2336


def test_an_entity_bomb_is_refused(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    (tmp_path / "a.gpx").write_text(f'<!DOCTYPE gpx [<!ENTITY e0 "tree">{entities}]><gpx>&e12;</gpx>')
    with pytest.raises(InputError, match="not readable as GPX"):
        read_poses(tmp_path / "a.gpx")


@pytest.mark.parametrize("kind", WRITERS)
def test_empty_and_huge_files_are_refused(kind, tmp_path, monkeypatch):
    with pytest.raises(InputError):
        read_poses(write(tmp_path / f"a.{kind}", []))
    monkeypatch.setattr(text_files, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="larger than 1,000 bytes"):
        read_poses(write(tmp_path / f"a.{kind}", WRITERS[kind](ROWS)))


def test_nmea_without_checksums_is_not_blamed_on_the_receiver(tmp_path):
    with pytest.raises(InputError, match="right checksum"):
        read_poses(write(tmp_path / "a.nmea", [f"${GGA.format(120000, 1)}\n".encode()]))


@pytest.mark.parametrize("kind", ["gpx", "srt"])
def test_an_impossible_altitude_is_unknown(kind, tmp_path):
    text = b"".join(WRITERS[kind](ROWS[:2])).replace(b"140.0", b"99999999.0", 1)
    track = read_poses(write(tmp_path / f"a.{kind}", [text])).track
    assert track.altitude_m == pytest.approx([np.nan, 140], nan_ok=True)


def test_nmea_sentences_of_one_time_make_one_pose(tmp_path):
    track = nmea_track(
        tmp_path,
        "GPGGA,,,,,,0,00,,,M,,M,,",
        "GNGLL,3330.00,S,07015.00,W,120000.50,A,D",
        "GPHDT,,T",
        "GPHDT,274.5,T",
        "GPGST,120000.5,1,1,1,1,3,3,1",
        "GPZDA,120000.50,02,06,2026,00,00",
        "GNGNS,120001.00,3330.00,S,07015.00,W,NN,0,1,-5.5",
        "GNGNS,120002.00,3330.00,S,07015.00,W,NA,9,1,-5.5",
    )
    assert (track.time_s - MIDNIGHT_S - 43200).tolist() == [0.5, 1, 2]
    assert (track.placed.tolist(), track.altitude_m[2]) == ([True, False, True], -5.5)
    assert track.rows[0, [1, 2, 5, 8]] == pytest.approx([-33.5, -70.25, 274.5, 3])
