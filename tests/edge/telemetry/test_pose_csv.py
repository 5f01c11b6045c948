import io
import random

import numpy as np
import pytest

from edge.errors import InputError
from edge.files.cells import parse_time
from edge.telemetry.pose_csv import read_pose_csv, write_pose_csv
from edge.telemetry.track import PoseTable, Track

HALF_PAST_NINE_S = 1_786_699_800
PLAIN = "time,latitude,longitude,altitude\n2026-08-14T09:30:00Z,49.5,-8.25,1200.5\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "poses.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_pose_csv(tmp_path / "poses.csv")

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace("49.5", "49.5°").encode("cp1252"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace("itude,a", "itude_degrees,a").replace("altitude", "altitude\uff08m\uff09"),
        PLAIN.replace(",", " , "),
        PLAIN.replace(",", ";").replace(".", ","),
        "sep=,\nFlight 7, north wood\n\n" + PLAIN + ",,,\n\n# the end\n",
        'Notes,ALT (m),Lon,Lat [deg], Time (UTC)\n"a,\nb","1,200.5",\N{MINUS SIGN}8.25°,49.5,1786699800000',
        "date;time;latitude;longitude;altitude\n14.08.2026;11:30:00+02:00;49,5;351,75;1.200,5",
    ],
)
def test_tables_are_read_as_people_save_them(read, content):
    assert read(content).track.rows[:, :4].tolist() == [[HALF_PAST_NINE_S, 49.5, -8.25, 1200.5]]


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2026-08-14 09:30:00", False),
        ("2026-08-14T09:30:00.0000000Z", True),
        ("20260814T093000Z", True),
        ("2026:08:14 09:30:00", False),
        ("8/14/2026 9:30 AM", False),
        ("14/08/2026 09:30", False),
        ("14 Aug 2026 11:30 UTC+2", True),
        ("14.08.2026 09:29:60,0", False),
        ("8/14/2026 9:30:00.0 AM +0000", True),
        ("1786699800", True),
    ],
)
def test_spellings_of_a_time(text, utc):
    assert parse_time(text) == (HALF_PAST_NINE_S, utc)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no latitude or longitude column"),
        (PLAIN.encode("utf-16-le"), "save it as UTF-8"),
        (PLAIN.replace("49.5,-8.25", "0,0"), "no row has a position"),
        (PLAIN.replace("time", "note"), "no time or image column"),
        (PLAIN.replace("altitude", "altitude (furlongs)"), "use metres"),
        (PLAIN.replace("altitude", "Latitude"), "two columns give the latitude"),
        (PLAIN.replace("49.5", "149.5"), "line 2: latitude '149.5' should be from -90 to 90"),
        (PLAIN.replace("1200.5", '"1,200"'), "line 2: altitude '1,200' could be 1200 or 1.200"),
        (PLAIN.replace(".", ","), "line 2: 7 values under 4 headings"),
        (PLAIN.replace("2026-08-14T", "01/02/2026 "), "line 2: .* could be 2026-02-01 or 2026-01-02"),
        (PLAIN.replace("2026-08-14T", ""), "has no date"),
        (PLAIN.replace("T09", "T" + "9" * 40), "is not a date and time"),
        (PLAIN.replace("Z", " CST"), "is not a date and time"),
        (PLAIN.replace("1200", '"1200') + PLAIN, "line 2: a quotation mark is never closed"),
        pytest.param(PLAIN[:-1] + "0" * 100_000, "line 2: longer than 100,000", id="long"),
        pytest.param("lat" + "[" * 90_000, "no longitude column", id="brackets"),
        pytest.param(PLAIN.replace("1200.5", "1" * 90_000 + "m"), "too long for a number", id="digits"),
        ("time,lat,lon\n46248.3958,1,1\n46248.3959,1,1\n", "count of days"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, content, message):
    with pytest.raises(InputError, match=rf"poses\.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("start_s", "utc"), [(HALF_PAST_NINE_S, True), (HALF_PAST_NINE_S, False), (0, False)]
)
def test_what_is_written_is_read_back(read, start_s, utc):
    rng = np.random.default_rng(0)
    rows = rng.uniform(1, 80, (3000, 9)).round(3)
    rows[:, 0] += start_s
    rows[:, 3:][rng.random((3000, 6)) < 0.3] = np.nan
    table, file = PoseTable(Track.from_rows(rows, utc), ["=1+1.jpg", 'a, "b".jpg', ""] * 1000), io.StringIO()
    write_pose_csv(table, file)
    assert ",'=1+1.jpg" in file.getvalue()
    again = read(file.getvalue())
    np.testing.assert_allclose(again.track.rows, rows, rtol=0, atol=1e-6)
    assert (again.images, again.track.utc) == (table.images, utc)


def test_a_mangled_table_is_read_or_refused(read):
    rng = random.Random(0)
    for _ in range(500):
        content = list(PLAIN + PLAIN[33:])
        for _ in range(3):
            content[rng.randrange(len(content))] = rng.choice([*',;"\n\r\0-+:.eTé9 ', "", "9" * 20, "inf"])
        try:
            table = read("".join(content))
        except InputError:
            continue
        write_pose_csv(table, io.StringIO())


def test_a_row_that_a_power_cut_ended_is_left_out(read):
    row = PLAIN.splitlines()[1]
    for tail in [*(row[:length] for length in range(1, row.rindex(","))), "\0" * 4096]:
        table = read(PLAIN + tail)
        assert (len(table.track), "line 3 was cut off" in table.faults[0]) == (1, True)
    short = row.rpartition(",")[0]
    assert len(read(f"{PLAIN}{short}\n{short}").track) == 3  # typed, with its empty cells left off


def test_a_last_coordinate_that_a_power_cut_shortened_is_left_out(read):
    rows = "time,lat,lon\n0,49.053501,8.397001\n1,49.053511,"
    for tail in "", "8", "8.3", "8.397":
        table = read(rows + tail)
        assert (len(table.track), "line 3 was cut off" in table.faults[0]) == (1, True)
    assert len(read(rows + "8.397002").track) == len(read(rows + "8.397\n").track) == 2


def test_numbers_are_spelled_as_python_would():
    rng, file = np.random.default_rng(0), io.StringIO()
    altitude_m = np.r_[0, -1e-9, 1000, -0.5, 0.9996, rng.normal(size=500) * 10.0 ** rng.integers(-4, 4, 500)]
    ones = np.ones(len(altitude_m))
    track = Track.from_columns(ones, True, latitude=ones, longitude=ones, altitude_m=altitude_m)
    write_pose_csv(PoseTable.of(track), file)
    expected = [np.format_float_positional(round(each, 3) + 0.0, trim="-") for each in altitude_m.tolist()]
    assert file.getvalue().splitlines()[1:] == [f"1,1,1,{each},,,,,," for each in expected]
