import csv
import io
from collections import Counter

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import Transformer

import treescout
from edge.geometry.geodesy import offsets_m, positions_at
from edge.log.database import reading
from office.comparisons import read_comparisons
from office.merge import merge
from office.register import read_register
from tests.forests import ORIGIN, command, forest, logged, rule

TREES = forest()


def table(*words):
    return list(csv.DictReader(io.StringIO(command("compare", *words).stdout)))


def test_each_kind_of_change_and_nothing_outside_the_coverage_is_gone(tmp_path):
    was, now = np.full((2, len(TREES)), "healthy", object)
    now[0], was[1], now[2] = "damaged", "dead", "unrated"
    first, second = np.delete(np.arange(len(TREES)), 30), np.delete(np.flatnonzero(TREES[:, 0] < 51), 4)
    a = logged(tmp_path / "a.db", TREES[first], health=was[first], ids=first)
    beyond = np.array([*TREES[second], (20, 103)]) + np.array([3, -2])
    b = logged(
        tmp_path / "b.db",
        beyond,
        day="2027-06-01",
        health=[*now[second], "dead"],
        east_m=(-12, 48),
        ids=[*second, 999],
    )
    said = {row["tree_id"]: row for row in table(a, b)}
    changes = [said[each]["change"] for each in ("a-0", "a-1", "a-2", "a-3", "a-4", "b-30", "b-999")]
    assert changes == ["worse", "better", "unchanged", "unchanged", "gone", "new", "not looked at"]
    assert (said["a-0"]["tree_id_after"], said["a-0"]["health_after"]) == ("b-0", "damaged")
    assert "did not rate" in said["a-2"]["note"]
    assert {said[f"a-{n}"]["change"] for n in np.flatnonzero(TREES[:, 0] > 51)} == {"not looked at"}

    merge([a, b], tmp_path / "both.db")
    both = {row["tree_id"]: row for row in table(a, tmp_path / "both.db")}
    assert Counter(row["change"] for row in both.values())["gone"] == 1
    assert "did not rate" in both["a-2"]["note"]
    assert table(b, a) == table(a, b)
    assert all(
        words in command("compare", b, a).stderr for words in ("the later survey", "1 unchanged trees")
    )
    assert {row["change"] for row in table(a, a)} == {"unchanged"}


def test_a_new_tree_is_not_faint_beside_those_of_many_years(tmp_path):
    merge(
        [logged(tmp_path / f"{n}.db", TREES[1:], day=f"202{n}-06-01") for n in range(3)], tmp_path / "old.db"
    )
    merge([tmp_path / "old.db", logged(tmp_path / "b.db", TREES)], tmp_path / "all.db")
    said = Counter(row["change"] for row in table(tmp_path / "old.db", tmp_path / "all.db"))
    assert said == {"new": 1, "unchanged": len(TREES) - 1}


def test_a_survey_that_found_nothing_says_nothing_here_or_elsewhere(tmp_path):
    a, empty = logged(tmp_path / "a.db", TREES), logged(tmp_path / "b.db", [])
    assert {row["change"] for row in table(a, empty)} == {"not looked at"}
    assert "b.db found too few of the known trees" in command("compare", a, empty).stderr
    elsewhere = logged(tmp_path / "c.db", [], east_m=(500, 600))
    assert {row["change"] for row in table(a, elsewhere) + table(elsewhere, a)} == {"not looked at"}


def test_a_mark_that_was_rejected_in_one_survey_is_neither_gone_nor_new(tmp_path):
    a, b = logged(tmp_path / "a.db", TREES), logged(tmp_path / "b.db", TREES + 1, day="2027-06-01")
    rule(a, "a-5", "rejected")
    rule(b, "b-9", "rejected")
    assert {row["tree_id"]: (row["change"], row["note"]) for row in table(a, b) if row["note"]} == {
        "a-9": ("not looked at", "rejected by review in the second survey"),
        "b-5": ("not looked at", "rejected by review in the first survey"),
    }


def registered(path, at_m, prefix):
    path.parent.mkdir(exist_ok=True)
    places = positions_at(ORIGIN, np.array(at_m, float)).tolist()
    lines = [f"{prefix and f'{prefix}{n}'},{lat},{lon},Acer" for n, (lat, lon) in enumerate(places)]
    path.write_text("\n".join(["asset id,lat,lon,species", *lines]))
    return path


def test_one_register_takes_no_ids_from_another(tmp_path):
    log = logged(tmp_path / "a.db", [(0, 0), (30, 0), (60, 0)])
    for path, at_m, prefix in [
        ("west/trees.csv", [(0, 0)], "W"),
        ("east/trees.csv", [(30, 0), (60, 0)], "E"),
        ("without ids.csv", [(60, 0)], ""),
        ("draft.csv", [(30, 0), (0, 0)], "D"),
        ("draft.csv", [(0, 0)], ""),
    ]:
        command("compare", log, registered(tmp_path / path, at_m, prefix))
    assert [tree.asset_id for tree in treescout.read_trees(log)] == ["W0", "E0", "E1"]


def test_chance_matches_of_a_register_on_another_datum_are_not_saved(tmp_path):
    at_m = np.random.default_rng(0).uniform(0, 90, (25, 2))
    log = logged(tmp_path / "a.db", at_m)
    before = log.read_bytes()
    result = command("compare", log, registered(tmp_path / "r.csv", at_m + np.array([58, -11]), "A"))
    assert ",matched," in result.stdout
    assert "check its CRS" in result.stderr
    assert log.read_bytes() == before
    result = command("compare", log, registered(tmp_path / "r.csv", at_m + np.array([14, -11]), "A"))
    assert "about 18 m from the survey" in result.stderr
    assert [tree.asset_id for tree in treescout.read_trees(log)] == [f"A{n}" for n in range(25)]


ENTRIES = [
    ("A1", (0.5, 0.5), "Tilia cordata", "=1+1", "12", "matched"),
    ("A1", (20, 1), "Quercus robur", "2 High St", "10-15 m", "matched"),
    ("A3", (38.5, 0), "", "", "", "ambiguous"),
    ("A4", (41.5, 0), "", "", "", "ambiguous"),
    ("A5", (60, 0), "", "", "8", "missing"),
    ("A6", (70, 0), "", "", "1,5", "not seen"),
    ("A7", (400, 0), "", "", "8", "not seen"),
    ("A8", None, "", "", "", "not seen"),
    ("A9", (0, 30), "", "", "9", "matched"),
    ("A9", (0, 30), "", "", "9", "matched"),
]


@pytest.fixture
def street(tmp_path):
    with (tmp_path / "register.csv").open("w", newline="") as file:
        rows = csv.writer(file, delimiter=";")
        rows.writerows(
            [["Trees of the borough"], ["Asset No", "Easting", "Northing", "Latin name", "Address", "Height"]]
        )
        for name, at_m, *rest, _ in ENTRIES:
            grid = ("", "")
            if at_m:
                grid = Transformer.from_crs(4326, 27700).transform(
                    *positions_at(ORIGIN, np.array([at_m], float))[0]
                )
            rows.writerow([name, *grid, *rest])
    return logged(tmp_path / "a.db", [(0, 0), (20, 0), (40, 0), (80, 0), (0, 30)]), tmp_path / "register.csv"


def test_each_row_of_a_register_gets_a_status(street):
    assert "--crs" in command("compare", *street, fails=True).stderr
    before = street[0].read_bytes()
    said = table(*street[::-1], "--crs", "EPSG:27700", "--no-save")
    assert [row["status"] for row in said] == [*(entry[-1] for entry in ENTRIES), "unregistered"]
    assert [row["note"] for row in said[5:8]] == [
        "too small to detect",
        "outside the coverage",
        "no position",
    ]
    assert said[2]["note"] == "could be a-2, and so could A4"
    assert (said[1]["tree_id"], said[1]["note"]) == ("a-1", "its id is repeated in the register")
    assert (said[0]["address"], said[-1]["tree_id"]) == ("'=1+1", "a-3")
    assert street[0].read_bytes() == before


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "gpx", "kml"])
def test_the_registers_words_reach_every_output_and_outlive_merging(street, tmp_path, suffix):
    command("compare", *street, "--crs", "27700", "--out", tmp_path / f"checked.{suffix}")
    merge([street[0], logged(tmp_path / "old.db", [(20, 0)], day="2020-01-01")], tmp_path / "m.db")
    command("trees", tmp_path / "m.db", "--out", tmp_path / f"trees.{suffix}")
    for name in ("checked", "trees"):
        text = str(
            [column.tolist() for column in pyogrio.raw.read(tmp_path / f"{name}.{suffix}", layer=0)[3]]
        )
        assert all(word in text for word in ("A1", "Quercus robur", "2 High St"))
    assert [tree.asset_id for tree in treescout.read_trees(tmp_path / "m.db")] == [
        "A1",
        "A1",
        None,
        None,
        "A9",
    ]


def test_comparing_again_withdraws_a_match_even_from_a_merged_log(street, tmp_path):
    log, register = street
    for _ in range(2):
        command("compare", log, register, "--crs", "27700")
        merge([log], tmp_path / "m.db")
        register.write_text(
            "".join(line for line in register.read_text().splitlines(True) if "Quercus" not in line)
        )
    assert [tree.asset_id for tree in treescout.read_trees(tmp_path / "m.db")][:2] == ["A1", None]


def test_comparing_a_merged_log_keeps_a_match_made_under_a_former_id(street, tmp_path):
    log, register = street
    command("compare", log, register, "--crs", "27700")
    merge([log, logged(tmp_path / "0.db", [(20, 0)], day="2020-01-01")], tmp_path / "m.db")
    command("compare", tmp_path / "m.db", register, "--crs", "27700")
    assert treescout.read_trees(tmp_path / "m.db")[0].species == "Quercus robur"


def test_named_columns_and_refusals(street):
    said = table(*street, "--crs", "27700", "--species", "address")
    assert said[1]["species"] == "2 High St"
    assert "Asset No" in command("compare", *street, "--crs", "27700", "--id", "tag", fails=True).stderr
    assert "not a finite number" in command("compare", *street, "--within", "nan", fails=True).stderr
    assert "also an input" in command("compare", *street, "--out", street[1], fails=True).stderr
    assert "check its CRS" in command("compare", *street, "--crs", "EPSG:32630").stderr


@pytest.mark.parametrize(
    ("heading", "cell", "height_m"),
    [
        ("Height", "1.25e+01", 12.5),
        ("Height", ".5", 0.5),
        ("Height", "5-10m", 10),
        ("Height", "c.15m", 15),
        ("Height (surveyor's guess)", "12", 12),
        ("Height", "-9999", np.nan),
        ("Height", "8'", 2.4384),
        ("Height (cm)", "1 250", 12.5),
        ("height_cm", "1,250", 12.5),
        ("Height_Feet", "10", 3.048),
    ],
)
def test_a_register_as_a_database_exports_it(tmp_path, heading, cell, height_m):
    (tmp_path / "r.csv").write_text(f"ID;Species;Tree_Lat;Lon WGS84;{heading}\n17.0;<Null>;52.25;-1.5;{cell}")
    register, _ = read_register(tmp_path / "r.csv", None, None, {})
    assert (*register.asset_id, *register.species, *register.positions[0]) == ("17", None, 52.25, -1.5)
    assert register.height_m == pytest.approx([height_m], nan_ok=True)


def test_a_register_of_crown_outlines(tmp_path):
    crowns = shapely.buffer(shapely.points(positions_at(ORIGIN, TREES)[:, ::-1]), 2e-5)
    ids = [np.arange(len(crowns))]
    pyogrio.raw.write(
        tmp_path / "r.shp", shapely.to_wkb(crowns), ids, ["TREE_ID"], geometry_type="Polygon", crs="EPSG:4326"
    )
    said = table(logged(tmp_path / "a.db", TREES + np.array([3.5, 2])), tmp_path / "r.shp")
    assert [(row["status"], row["tree_id"]) for row in said] == [("matched", f"a-{n}") for n in ids[0]]


@pytest.mark.parametrize("name", ["colac_otway_trees.geojson", "wyndham_trees.csv"])
def test_a_real_register(shared, tmp_path, name):
    path = shared / "data/street/inventories" / name
    register, _ = read_register(path, None, None, {})
    origin = tuple(register.positions[0])
    at_m = offsets_m(origin, register.positions)
    near = np.flatnonzero(np.hypot(*at_m.T) < 700)
    seen_m = at_m[near] + (2, -1.5) + np.random.default_rng(0).normal(0, 0.6, (len(near), 2))
    said = table(logged(tmp_path / "a.db", seen_m, origin=origin, ids=near), path)
    matched = {n: row["tree_id"] for n, row in enumerate(said) if row["status"] == "matched"}
    assert len(matched) > 0.8 * len(near) > 30
    assert np.mean([tree_id == f"a-{n}" for n, tree_id in matched.items()]) > 0.99
    assert "missing" not in {row["status"] for row in said}
    if "colac" in name:
        words = [said[0][each] for each in ("asset_id", "species", "address")]
        assert words == ["10001", "Melaleuca stypheliodes", "106 Queen ST COLAC VIC 3250"]


OWN = {
    "Asset No": ["007", "008"],
    "Lat": ["52.25", "52.26"],
    "Lon": ["-1.5", "-1.5"],
    "Status": ["protected", None],
    "Girth": ["120", None],
    "girth": ["1.5", "2"],
    '=<Owner> & "{x}"': ["Örjan\r=1+1", "Parks"],
}


@pytest.mark.parametrize("suffix", ["csv", "gpkg", "geojson", "xlsx", "shp", "kml", "gpx"])
def test_outputs_keep_all_of_the_registers_own_columns(tmp_path, suffix):
    with (tmp_path / "r.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([OWN, *zip(*OWN.values(), strict=True)])
    log = logged(tmp_path / "a.db", [(0, 0), (30, 0)])
    command("compare", log, tmp_path / "r.csv", "--out", tmp_path / f"checked.{suffix}")
    merge([log, logged(tmp_path / "old.db", [(0, 0)], day="2020-01-01")], tmp_path / "m.db")
    command("trees", tmp_path / "m.db", "--out", tmp_path / f"trees.{suffix}")
    for name, count in (("checked", 3), ("trees", 2)):
        about, _, _, columns = pyogrio.raw.read(tmp_path / f"{name}.{suffix}", layer=0)
        first = {field: column[0] for field, column in zip(about["fields"], columns, strict=True)}
        assert len(columns[0]) == count
        if suffix == "gpx":
            assert "Asset No: 007, Lat: 52.25, Lon: -1.5, register_Status: protected" in first["desc"]
            continue
        own = [value for field, value in first.items() if field != "icon"][-len(OWN) :]
        numbers = ["52.25", "-1.5", "120", "1.5"] if suffix in ("csv", "kml") else [52.25, -1.5, 120, 1.5]
        assert own[:-1] == ["007", *numbers[:2], "protected", *numbers[2:]]
        assert own[-1].splitlines() == ["Örjan", "=1+1"]
        if suffix == "csv":
            assert list(first)[-4:] == [
                "register_Status",
                "Girth",
                "register_girth",
                """'=<Owner> & "{x}\"""",
            ]


def saved(log):
    with reading(log) as database:
        return read_comparisons(database)


def test_the_later_log_keeps_each_result_and_knows_when_it_is_stale(tmp_path):
    a, b = logged(tmp_path / "a.db", TREES), logged(tmp_path / "b.db", TREES[1:], day="2027-06-01")
    command("compare", a, b, "--no-save")
    assert saved(b) == []
    for _ in range(2):
        command("compare", b, a)
    command("compare", b, registered(tmp_path / "r.csv", TREES[:-2], "A"))
    register, changes = saved(b)
    assert saved(a) == []
    assert (changes.kind, changes.against, changes.counts["gone"], changes.stale) == (
        "changes",
        "a.db",
        1,
        False,
    )
    assert changes.points.positions[-1] == pytest.approx(positions_at(ORIGIN, TREES[:1])[0], abs=1e-7)
    assert (register.against, register.counts["missing"], register.counts["unregistered"]) == ("r.csv", 1, 2)
    assert register.points.columns["asset id"][0] == "A0"
    rule(b, "b-3", "rejected")
    assert all(each.stale for each in saved(b))
