import csv
import io
import json
import subprocess
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pyogrio
import pytest
import shapely
from pyproj import CRS

from edge.geometry.geodesy import positions_at
from edge.log.database import writing
from office.gis_export import write_layer
from office.gis_export.waypoints import waypoints_gpx
from office.points import PointLayer
from tests.forests import ORIGIN, command, logged, rows, rule

AT_M = np.array([(0, 0), (10, 0), (20, 0), (30, 0)], float)
AWKWARD = '=Ösp & <b>"x",\x07]]>'
FORMATS = ["gpkg", "geojson", "csv", "shp", "gpx", "kml"]


@pytest.fixture
def log(tmp_path):
    path = logged(tmp_path / "a.db", AT_M, health=["healthy", "damaged", "dead", "unrated"])
    rule(path, "a-1", "confirmed", "damaged", AWKWARD)
    return path


def read(path, x="longitude", y="latitude"):
    options = {"X_POSSIBLE_NAMES": x, "Y_POSSIBLE_NAMES": y} if path.suffix == ".csv" else {}
    about, _, wkb, columns = pyogrio.raw.read(path, layer=0, **options)
    return (
        about["crs"],
        shapely.get_coordinates(shapely.from_wkb(wkb)),
        dict(zip(about["fields"], columns, strict=True)),
    )


@pytest.mark.parametrize("suffix", FORMATS)
def test_gdal_reads_each_format_back(log, tmp_path, program, suffix):
    out = tmp_path / f"trees.{suffix}"
    command("trees", log, "--out", out, "--min-confidence", 1, "--health", "dead")
    assert len(read(out)[1]) == 0
    command("trees", log, "--out", out)
    _, xy, fields = read(out)
    assert xy[:, ::-1] == pytest.approx(positions_at(ORIGIN, AT_M), abs=1e-8)
    assert list(fields["type" if suffix == "gpx" else "health"]) == ["healthy", "damaged", "dead", "unrated"]
    assert '=Ösp & <b>"x",' in fields["desc" if suffix == "gpx" else "species"][1]
    shown = subprocess.run([program("ogrinfo"), "-al", out], capture_output=True, text=True, check=True)
    assert "a-3" in shown.stdout
    assert not shown.stderr


@pytest.mark.parametrize("suffix", FORMATS[:4])
@pytest.mark.parametrize(
    ("crs", "first"),
    [("EPSG:27700", (434_230, 261_400)), ("+proj=aeqd +lat_0=52.25 +lon_0=-1.5 +datum=WGS84", (0, 0))],
)
def test_any_crs(log, tmp_path, suffix, crs, first):
    command("trees", log, "--out", tmp_path / f"trees.{suffix}", "--crs", crs)
    stated, xy, _ = read(tmp_path / f"trees.{suffix}", "x", "y")
    assert suffix == "csv" or CRS(stated).equals(crs)
    assert xy[0] == pytest.approx(first, abs=50)
    assert xy[1] - xy[0] == pytest.approx((10, 0), abs=0.2)


@pytest.mark.parametrize(
    ("code", "far"), [(27700, False), (32631, False), (3857, False), (32618, True), (3832, True)]
)
def test_a_grid_for_another_part_of_the_world_gets_a_warning(log, code, far):
    assert ("another part of the world" in command("trees", log, "--crs", f"EPSG:{code}").stderr) == far


def test_a_geopackage_is_styled_by_health(log, tmp_path):
    command("trees", log, "--out", tmp_path / "a.gpkg")
    ((qml,),) = rows(
        tmp_path / "a.gpkg",
        """SELECT styleQML FROM layer_styles JOIN gpkg_geometry_columns
        ON f_table_name = table_name AND f_geometry_column = column_name
        WHERE useAsDefault AND f_table_schema = ''""",
    )
    renderer = ElementTree.fromstring(qml).find("renderer-v2")
    assert renderer.get("attr") == "health"
    assert [each.get("value") for each in renderer.iter("category")] == [
        "healthy",
        "damaged",
        "dead",
        "unrated",
    ]


def test_filters(log, tmp_path):
    def kept(*options):
        return "".join(
            row["tree_id"][-1] for row in csv.DictReader(io.StringIO(command("trees", log, *options).stdout))
        )

    (south, west), (north, east) = positions_at(ORIGIN, np.array([(5.0, -5), (25, 5)]))
    (tmp_path / "stand.geojson").write_text(
        json.dumps(shapely.box(west, south, east, north).__geo_interface__)
    )
    assert kept("--health", "Damaged, dead", "--health", "unrated") == "123"
    assert (kept("--min-confidence", 0.5), kept("--min-confidence", 0.95)) == ("012", "1")
    assert (
        kept("--area", tmp_path / "stand.geojson") == kept("--area", f"{west},{south},{east},{north}") == "12"
    )
    rule(log, "a-0", "rejected")
    assert kept() == "123"


def test_a_spreadsheet_gets_text_not_formulas(log, tmp_path):
    with writing(log) as database:
        database.execute("INSERT INTO assets VALUES ('a-0', 'r', '2026', '-7', '@x', '+1 High St')")
    command("trees", log, "--out", tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        first, second, *_ = csv.DictReader(file)
    assert [first[name] for name in ("asset_id", "species", "address", "longitude")] == [
        "'-7",
        "'@x",
        "'+1 High St",
        "-1.5",
    ]
    assert second["species"] == f"'{AWKWARD}"


@pytest.mark.parametrize("suffix", FORMATS)
def test_someone_elses_file_is_never_replaced(log, tmp_path, suffix):
    out = tmp_path / f"theirs.{suffix}"
    pyogrio.raw.write(
        out,
        None if suffix == "csv" else shapely.to_wkb([shapely.Point(1, 2)]),
        [np.array(["TreeScout"], object)],
        ["name"],
        layer="trees",
        driver="KML" if suffix == "kml" else None,
        geometry_type="Point",
        crs="EPSG:4326",
    )
    before = out.read_bytes()
    assert "choose another --out" in command("trees", log, "--out", out, fails=True).stderr
    assert out.read_bytes() == before


def test_a_geopackage_that_was_edited_is_never_replaced(log, tmp_path):
    out = tmp_path / "trees.gpkg"
    for _ in range(2):
        command("trees", log, "--out", out)
    added = shapely.to_wkb([shapely.Point(1, 2)])
    pyogrio.raw.write(out, added, [], [], layer="trees", geometry_type="Point", crs="EPSG:4326", append=True)
    assert "choose another --out" in command("trees", log, "--out", out, fails=True).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "a.txt"], "should end in"),
        (["--out", "a.gpx", "--crs", "27700"], "WGS 84"),
        (["--crs", "nowhere"], "not a coordinate system"),
        (["--health", "sick"], "'sick' is not one of"),
        (["--area", "3,1,2,2"], "west lies east"),
        (["--area", "1,2,3"], "neither a file nor"),
        (["--area", "1,2,nan,3"], "a box is"),
        (["--area", "absent.gpkg"], "absent.gpkg"),
    ],
)
def test_faults_take_one_line(log, options, cause):
    (line,) = command("trees", log, *options, fails=True).stderr.splitlines()
    assert cause in line


def test_geojson_that_a_gis_saved_again_is_never_replaced(log, tmp_path, program):
    out = tmp_path / "trees.geojson"
    for _ in range(2):
        command("trees", log, "--out", out)
    assert "crs" not in json.loads(out.read_bytes())
    edit = "UPDATE trees SET address = 'mine'"
    subprocess.run([program("ogrinfo"), out, "-dialect", "sqlite", "-sql", edit], check=True)
    assert b"mine" in out.read_bytes()
    assert "choose another --out" in command("trees", log, "--out", out, fails=True).stderr


def test_gpx_keeps_to_its_range_of_longitudes_and_to_the_characters_of_xml():
    positions = np.array([(1, 180), (np.nan, np.nan)])
    gpx = waypoints_gpx(positions, ["a\ufffe\x07b", "lost"], ["", ""], ["", ""])
    (waypoint,) = ElementTree.fromstring(gpx).findall("{*}wpt")
    assert (float(waypoint.get("lon")), waypoint.findtext("{*}name")) == (-180, "a  b")


@pytest.mark.parametrize("suffix", [*FORMATS, "xlsx"])
@pytest.mark.parametrize("trees", [12, 2000])
def test_a_disk_that_fills_leaves_no_half_file(tmp_path, suffix, trees):
    resource = pytest.importorskip("resource")
    names = np.array(["a tree with a rather long name"] * trees, object)
    layer = PointLayer(
        "trees", np.ones((trees, 2)), {"health": names}, names, "health", {names[0]: "#000000"}
    )
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=f"too large: .*/trees.({suffix}|dbf)"):  # noqa: PT012
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
        try:
            write_layer(tmp_path / f"trees.{suffix}", layer)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_a_workbook_holds_numbers_as_numbers_and_formulas_as_text(log, tmp_path):
    command("trees", log, "--out", tmp_path / "a.xlsx", "--crs", "27700")
    header, *body = openpyxl.load_workbook(tmp_path / "a.xlsx")["trees"].rows
    second = {name.value: cell for name, cell in zip(header, body[1], strict=True)}
    assert [row[0].value for row in body] == ["a-0", "a-1", "a-2", "a-3"]
    assert (second["species"].value, second["species"].data_type) == (AWKWARD.replace("\x07", " "), "s")
    assert (second["latitude"].value, second["x"].value) == pytest.approx((52.25, 434_240), rel=1e-4)


def test_a_shapefile_has_clear_short_names_and_says_what_it_cut(log, tmp_path):
    rule(log, "a-0", "confirmed", None, "é" * 200)
    assert "species was cut" in command("trees", log, "--out", tmp_path / "a.shp").stderr
    fields = read(tmp_path / "a.shp")[2]
    assert (fields["species"][0], fields["confidence"][1]) == ("é" * 127, 1)


@pytest.mark.parametrize("edited", ["csv", "xlsx", "dbf", "gpx", "kml", "geojson", "gpkg"])
def test_an_export_is_replaced_until_it_is_edited(log, tmp_path, edited):
    out, file = tmp_path / f"a.{edited.replace('dbf', 'shp')}", tmp_path / f"a.{edited}"
    command("trees", log, "--out", out, "--health", "dead")
    command("trees", log, "--out", out)
    if edited == "xlsx":
        book = openpyxl.load_workbook(out)
        book.active["A2"] = "a-7"
        book.save(out)
    else:
        file.write_bytes(file.read_bytes().replace(b"a-0", b"a-7"))
    before = file.read_bytes()
    assert "has been changed" in command("trees", log, "--out", out, fails=True).stderr
    assert file.read_bytes() == before
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("suffix", ["csv", "gpkg", "kml"])
def test_an_export_from_elsewhere_is_kept_beside_the_new_one(log, tmp_path, suffix):
    command("trees", log, "--out", tmp_path / f"there.{suffix}", "--health", "dead")
    out = (tmp_path / f"there.{suffix}").rename(tmp_path / f"a.{suffix}")
    before = out.read_bytes()
    assert f"kept as a-old.{suffix}" in command("trees", log, "--out", out).stderr
    assert (tmp_path / f"a-old.{suffix}").read_bytes() == before
    assert len(read(out)[1]) == 4


def test_a_geopackage_on_a_windows_share_is_known_for_an_export(log, tmp_path, monkeypatch):
    command("trees", log, "--out", tmp_path / "there.gpkg")
    out = (tmp_path / "there.gpkg").rename(tmp_path / "a.gpkg")
    # A share's URI has a host, which SQLite refuses. Here the path's first folder plays it.
    monkeypatch.setattr(type(out), "as_uri", lambda path: f"file:/{path}")
    command("trees", log, "--out", out)
    assert len(read(out)[1]) == 4
