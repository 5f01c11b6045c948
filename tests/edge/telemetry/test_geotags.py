"""Photogrammetry's and PPK's position files, tracks other than GPX, and headings with units."""

import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from edge.errors import InputError
from edge.telemetry.formats import is_telemetry, read_telemetry
from edge.telemetry.sync import CameraHints, photo_poses
from edge.telemetry.track import PoseTable, Track

NINE_UTC_S = 1_780_390_800  # GPS week 2421, second 205218
UTM = "500000.0 6428710.0"  # 58° north on zone 33's meridian, which is 15° east
WKT = 'PROJCS["WGS 84 / UTM zone 33N",GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["",6378137,298.257223563]],'
WKT += 'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],'
WKT += 'PARAMETER["central_meridian",15],PARAMETER["scale_factor",0.9996],PARAMETER["false_easting",500000],'
WKT += 'UNIT["metre",1]]'
MARKS = "".join(
    f"{n + 1}\t{205218.3 + 3 * n:.6f}\t[2421]\t  1113,N\t    -0,E\t   200,V\t{58 + n / 1e4:.8f},Lat\t"
    "15.00000000,Lon\t100.200,Ellh\t0.030000, 0.030000, 0.050000\t50,Q\n"
    for n in range(4)
)
SOLUTION = "% program : RTKLIB\n%  {}    latitude(deg) longitude(deg)  height(m)   Q  ns   sdn(m)   sde(m)\n"
FIX = "  58.000000000  15.000000000  100.0000  1  12  0.0300  0.0300\n"


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        (tmp_path / name).write_text(text)
        return read_telemetry(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,58.0,15.0,100,0.1,-0.2,90",
        "a.jpg;58,0;15,0;100",
        "EPSG:4326\na.jpg 15 58 100",
        f"EPSG:32633\n\na.jpg\t{UTM}   100 0 0 0",
        f"WGS84 UTM 33N\na.jpg {UTM} 100",
        f"+proj=utm +zone=33 +datum=WGS84 +units=m +no_defs\na.jpg {UTM} 100",
        f"# CoordinateSystem: {WKT}\n#Label,X/Easting,Y/Northing,Z/Altitude\na,{UTM.replace(' ', ',')},100",
        "EPSG:32633\nimage,northing,easting,elevation\na.jpg,6428710,500000,100",
        "#Label,X/Longitude,Y/Latitude,Z/Altitude\na,15,58,100\n#Total error,,,",
        "#name latitude/Y longitude/X height/Z yaw pitch roll\na.jpg 58 15 100 90 0 0",
        "# image name,latitude [decimal degrees],longitude [decimal degrees],alt [meter]\na.jpg,58,15,100",
        "SourceFile,GPSLatitude,GPSLongitude,GPSAltitude\n./a.jpg,58,15,100",
        "name,lat,lon,altitude (ft MSL),time\na.jpg,58,15,328.084,5",
    ],
)
def test_a_list_of_photos(read, text):
    table = read("geo.txt", text + "\n")
    assert Path(table.images[0]).stem == "a"
    assert table.track.rows[0, 1:4] == pytest.approx([58, 15, 100], abs=1e-4)


def test_a_headerless_lists_order_is_stated_unless_the_numbers_show_it(read):
    assert "latitude, longitude" in read("a.csv", "a.jpg,58,15\n").notes[0]
    for text in "a.jpg,-33,151\n", "a.jpg,151,-33\n":
        table = read("a.csv", text)
        assert (table.track.latitude[0], table.notes) == (-33, ())


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", f"a.jpg {UTM} 100", "line 1.*EPSG:32633"),
        ("a.txt", "EPSG:999999\na.jpg 1 2", "line 1.*no coordinate system"),
        ("a.csv", "a.jpg,58,15\nb.jpg,58,east", "line 2.*not a number"),
        ("a.csv", "a.jpg,about 58,15\nb.jpg,58,15", "line 1.*not a number"),
        ("a.csv", "image,yaw,pitch\na.jpg,58,15", "no latitude or longitude column"),
        ("a.pos", "%  GPST  x-ecef(m) y-ecef(m)\n2421 1.0 1 2 3 1", "not in degrees"),
        ("a.pos", "%  GPST  latitude(d'\") longitude(d'\")\n2421 1.0 58 0 0.0 15 0 0.0", "not in degrees"),
        ("a.MRK", "", "no row has a position"),
        ("a.kml", "<kml><LineString><coordinates>15,58</coordinates></LineString></kml>", "has a time"),
        ("a.fit", "nothing of the kind", "not readable as FIT"),
        ("a.csv", "time (GPS),lat,lon\n2026-06-02 09:00:18,58,15", "its times are in 'gp"),
        ("a.csv", "time (fortnights),lat,lon\n1,58,15", "use metres"),
    ],
)
def test_what_cannot_be_read_is_explained(read, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(name, text + "\n")


@pytest.mark.parametrize(
    ("clock", "moment"),
    [("GPST", "2026/06/02 09:00:18.000"), ("GPST", "2421 205218.000"), ("UTC", "2026/06/02 09:00:00.000")],
)
def test_rtklibs_times_become_utc(read, clock, moment):
    table = read("rover.pos", SOLUTION.format(clock) + moment + FIX + moment + "  58.0")
    assert table.track.rows[:, [0, 1, 2, 3, -1]].tolist() == [[NINE_UTC_S, 58, 15, 100, pytest.approx(0.03)]]
    assert not table.only_shutters


def test_djis_marks_give_the_cameras_place(read):
    missed = (
        "5\t-259200.000000\t[-522]\t0,N\t0,E\t0,V\t0.00000000,Lat\t0.00000000,Lon\t0.000,Ellh\t0, 0, 0\t0,Q\n"
    )
    track = read("Timestamp.MRK", MARKS + missed).track
    assert len(track) == 4
    assert track.rows[0, :4] == pytest.approx([NINE_UTC_S + 0.3, 58.00001, 15, 100], rel=0, abs=1e-6)


def placed(table, seconds, **hints):
    own = Track.from_columns(NINE_UTC_S + np.array(seconds, float), False)
    track = photo_poses(Path("a.MRK"), table, [""] * len(own), own, CameraHints(**hints)).track
    return ((track.latitude - 58) * 1e4).round(1).tolist()


def test_photos_take_their_own_shutters_row_or_none(read):
    table = read("a.MRK", MARKS)
    assert placed(table, [7200, 7206, 7209]) == [0.1, 2.1, 3.1]
    assert np.isnan(placed(table, [0, 3, 6, 40])[-1])
    with pytest.raises(InputError, match="--clock-offset"):
        placed(table, [100, 103, 106])
    assert placed(table, [100, 103, 106], offset_s=-100, offset_is_final=True) == [0.1, 1.1, 2.1]


def test_the_photos_tags_reveal_exchanged_columns(read):
    own = Track.from_columns(np.zeros(1), True, latitude=np.array([58.0]), longitude=np.array([15.0]))
    with pytest.raises(InputError, match="are exchanged"):
        photo_poses(Path("a.csv"), read("a.csv", "a.jpg,15,58\n"), ["a.jpg"], own, CameraHints())


@pytest.mark.parametrize(
    ("header", "cells", "time_s"),
    [
        ("Time(seconds),Time(text),Altitude(feet),Altitude(meters)", "2.5,0m 2.5s,328,100", 2.5),
        ("time_ms,altitude_ft", "2500,328.084", 2.5),
        ("Timestamp [ms],Alt (m AMSL)", f"{NINE_UTC_S}000,100", NINE_UTC_S),
        ("Time (yyyy-MM-dd HH:mm:ss),alt", "2026-06-02 09:00:00,100", NINE_UTC_S),
        (
            "time(millisecond),datetime(local),datetime(utc),alt",
            "0,2026-06-02 11:00,2026-06-02 09:00,100",
            NINE_UTC_S,
        ),
    ],
)
def test_headings_may_state_their_units(read, header, cells, time_s):
    track = read("a.csv", f"Latitude (°),Longitude (°),{header}\n58,15,{cells}\n").track
    assert track.rows[0, :4] == pytest.approx([time_s, 58, 15, 100], rel=0, abs=1e-3)


def test_a_gimbals_angles_come_before_the_airframes(read):
    track = read("a.csv", "time,lat,lon,pitch (rad),yaw (rad),GimbalPitch\n0,58,15,0.1,1.5708,-90\n").track
    assert (track.pitch_deg[0], track.yaw_deg[0]) == pytest.approx((-90, 90), abs=1e-3)


KML = """<kml xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="http://www.google.com/kml/ext/2.2"><Document>
<Placemark><TimeStamp><when>2026-06-02T09:00:01Z</when></TimeStamp>
<Point><coordinates>15.1,58.1</coordinates></Point></Placemark>
<Placemark><Point><coordinates>1,1,0</coordinates></Point></Placemark>
<Placemark><gx:Track><when>2026-06-02T09:00:00Z</when><when>2026-06-02T09:00:01Z</when>
<gx:coord>15 58 100</gx:coord><gx:coord>15.1 58.1 100</gx:coord></gx:Track></Placemark></Document></kml>"""


def test_a_kml_gives_its_timed_points_once(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", KML)
    for table in read("a.kml", KML), read_telemetry(tmp_path / "a.kmz"):
        assert table.track.rows[:, :3].tolist() == [[NINE_UTC_S, 58, 15], [NINE_UTC_S + 1, 58.1, 15.1]]


def test_outlines_and_registers_are_no_telemetry(tmp_path):
    (tmp_path / "stand.kml").write_text("<kml><Polygon/></kml>")
    (tmp_path / "trees.csv").write_text("name,lat,lon\nOak,58,15\n")
    assert not any(map(is_telemetry, tmp_path.iterdir()))


def test_damaged_files_are_read_or_refused(shared, tmp_path):
    random = np.random.default_rng(0)
    files = {path.name: path.read_bytes() for path in (shared / "cases/ppk-geotag-files/tags").iterdir()}
    files |= {"a.fit": (shared / "cases/fit-kml-tcx-tracks/clip.fit").read_bytes()[:600]}
    for name, data in (files | {"a.MRK": MARKS.encode(), "a.kml": KML.encode()}).items():
        for trial in range(25):
            damaged = np.frombuffer(data, np.uint8).copy()
            damaged[random.integers(len(data), size=3)] = random.integers(
                128 + 128 * (name == "a.fit"), size=3
            )
            path = tmp_path / f"{trial}{name}"
            path.write_bytes(damaged[: random.integers(len(data) // 2, len(data))].tobytes())
            with suppress(InputError):
                assert isinstance(read_telemetry(path), PoseTable)
