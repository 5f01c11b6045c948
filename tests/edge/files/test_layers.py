import random
import zipfile

import numpy as np
import openpyxl
import pyogrio
import pytest
import shapely
from pyproj import CRS, Transformer

from edge.errors import InputError
from edge.files.gis import read_area
from edge.files.layers import read_layer

WANTED = {"id": ("asset id", "id"), "species": ("species",)}
GRID = CRS.from_epsg(27700)
EAST, NORTH = Transformer.from_crs(4326, GRID, always_xy=True).transform(-1.5, 52.25)


def save(path, shapes, crs="EPSG:27700", **options):
    columns = [np.array([7.0, np.nan])[: len(shapes)], np.array(["Ösp", None], object)[: len(shapes)]]
    wkb, kind = shapely.to_wkb(shapes), shapes[0].geom_type
    pyogrio.raw.write(path, wkb, columns, ["ID", "Species"], geometry_type=kind, crs=crs, **options)
    return path


def check(layer):
    assert (layer.table.texts("id")[0], layer.table.texts("species")[0]) == ("7", "Ösp")
    assert shapely.get_coordinates(layer.shapes_in())[0] == pytest.approx([-1.5, 52.25], abs=1e-6)


@pytest.mark.parametrize(
    ("text", "crs"),
    [
        ("id,species,lat,lon\n7,Ösp,52.25,-1.5\n", None),
        (
            "\ufeffTrees, by id\r\n\r\nAsset_ID;SPECIES;Latitude (°);Long\r\n;;;\r\n7; Ösp ;52,25;-1,5\r\n",
            None,
        ),
        (f'id\tspecies\tX\tY\n7\tÖsp\t"{EAST:,.3f}"\t"{NORTH:,.3f}"\n', GRID),
        (f"id,species,WKT\n7,Ösp,POINT ({EAST} {NORTH})\n8,,\n", GRID),
    ],
)
def test_text_files(tmp_path, text, crs):
    (tmp_path / "a.CSV").write_text(text, encoding="utf-8", newline="")
    check(read_layer(tmp_path / "a.CSV", WANTED, crs))


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Trees")
    for row in (["Register"], [], [None, "ID", "Species", "Lat", "Lon"], [None, 7, "Ösp", 52.25, "-1.5"]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    check(read_layer(tmp_path / "a.xlsx", WANTED))


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])
def test_gis_files_in_a_grid(tmp_path, suffix):
    layer = read_layer(save(tmp_path / f"a.{suffix}", [shapely.Point(EAST, NORTH)] * 2), WANTED)
    check(layer)
    assert layer.table.texts("id") == ["7", ""]


def test_several_layers_need_a_choice(tmp_path):
    for name in ("parks", "streets"):
        path = save(tmp_path / "a.gpkg", [shapely.Point(EAST, NORTH)], layer=name)
    with pytest.raises(InputError, match="parks, streets"):
        read_layer(path, WANTED)
    check(read_layer(path, WANTED, layer="Streets"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"id,x,y\n1,434000,261000\n", "coordinate system"),
        ("a.csv", b"id,species\n1,oak\n", "no positions"),
        ("a.csv", b"id,lat,lon\n1,144.6,-37.8\n", "line 2: latitude"),
        ("a.csv", b'id,lat,lon\n"1,52.1,1.1\n2,52.2,1.1\n', "line 2: a quotation mark"),
        ("a.csv", b"id,lat,lon\n\x81,52.1,1.1\n", "UTF-8"),
        ("a.csv", b"", "no header"),
        ("a.xlsx", b"text", "not an Excel workbook"),
        ("a.gpkg", b"text", "cannot be read"),
        ("a.pdf", b"text", "not a kind of file"),
    ],
)
def test_faults_are_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_layer(tmp_path / name, WANTED).shapes_in()


def test_an_area_is_all_its_polygons_in_degrees(tmp_path):
    area = read_area(save(tmp_path / "a.shp", [shapely.Point(EAST + n, NORTH).buffer(50) for n in (0, 500)]))
    assert area.contains(shapely.Point(-1.5, 52.25))
    assert len(area.geoms) == 2
    with pytest.raises(InputError, match="no polygons"):
        read_area(save(tmp_path / "b.shp", [shapely.Point(EAST, NORTH)]))


@pytest.mark.parametrize(
    ("rows", "crs", "first"),
    [
        ('"434,221","261,512"', GRID, (434_221, 261_512)),
        ("434.221,261.512", GRID, (434_221, 261_512)),
        ('"400,020","6,399,980"', None, (400_020, 6_399_980)),
        ('"434,221","261,512.25"', GRID, (434_221, 261_512.25)),
        ("434.221,261.512\n12.5,3", GRID, (434.221, 261.512)),
        ("434.221,261.512", None, (434.221, 261.512)),
    ],
)
def test_thousands_in_a_grid_are_no_fraction(tmp_path, rows, crs, first):
    (tmp_path / "a.csv").write_text(f"x,y\n{rows}\n")
    assert tuple(shapely.get_coordinates(read_layer(tmp_path / "a.csv", {}, crs).shapes)[0]) == first


def test_degrees_stay_degrees_when_a_grid_is_named_and_a_total_is_no_row(tmp_path):
    for place in "52.25,-1.5", f"{NORTH},{EAST}":
        (tmp_path / "a.csv").write_text(f"id,species,lat,lon\n7,Ösp,{place}\n,Total:,209,-6\n", "utf-8")
        check(layer := read_layer(tmp_path / "a.csv", WANTED, GRID))
        assert len(layer) == 1


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    for sheet in book.active, book.create_sheet("Last year's"):
        sheet.append(["ID", "Species", "Lat", "Lon"])
        sheet.append([7, "Ösp", 52.25, -1.5])
    sheet.sheet_state = "hidden"
    book.active["XFD2"].number_format = "0.0"
    book.save(tmp_path / "a.xlsx")
    return tmp_path / "a.xlsx"


def test_hidden_sheets_and_formatted_blanks_are_passed_over(workbook):
    check(layer := read_layer(workbook, WANTED))
    assert len(layer.table.rows[0]) == 4


def test_a_note_beside_a_sheet_is_passed_over_and_a_far_stray_is_named(workbook):
    book = openpyxl.load_workbook(workbook)
    book.active["AZ2"] = "a note"
    book.save(workbook)
    check(read_layer(workbook, WANTED))
    book.active["XFD1048576"] = "stray"
    book.save(workbook)
    with pytest.raises(InputError, match="column XFD and row 1048576"):
        read_layer(workbook, WANTED)


def test_a_damaged_workbook_is_read_or_named(workbook):
    with zipfile.ZipFile(workbook) as packed:
        parts = {name: packed.read(name) for name in packed.namelist() if "theme" not in name}
    whole, rng, refused = workbook.read_bytes(), random.Random(0), 0

    def spoilt(content):
        at = rng.randrange(len(content))
        return content[:at] + rng.choice([b"", b"x", b"9", b"\xff"]) + content[at + 1 :]

    for turn in range(100):
        if turn % 2:
            workbook.write_bytes(spoilt(whole))
        else:
            with zipfile.ZipFile(workbook, "w") as packed:
                chosen = rng.choice([name for name in parts if name.startswith("xl/")])
                for name, content in parts.items():
                    packed.writestr(name, spoilt(content) if name == chosen else content)
        try:
            read_layer(workbook, WANTED)
        except InputError:
            refused += 1
    assert 20 < refused < 100


@pytest.mark.parametrize(
    ("head", "line", "times", "cause"),
    [
        ("lat,lon\n", "1,2\n", 5_000_000, "more than 5,000,000 rows"),
        ("lat,lon" + ",a" * 40_000 + "\n", "1,2\n", 3000, "100,000,000 cells"),
        ("lat,lon\n", "1,", 60_000, "line 2: longer than 100,000"),
        ("", "(", 99_000, "no header"),
    ],
    ids=["rows", "cells", "line", "heading"],
)
def test_vast_tables_are_refused(tmp_path, head, line, times, cause):
    (tmp_path / "a.csv").write_text(head + line * times)
    with pytest.raises(InputError, match=cause):
        read_layer(tmp_path / "a.csv", WANTED)
