import json
import subprocess
from xml.etree import ElementTree

import cv2
import numpy as np
import pyogrio
import pytest
import shapely

import treescout
from edge.geometry.geodesy import positions_at
from edge.log.database import reading, writing
from edge.log.mosaic import LogMosaic
from edge.log.placements import TreePlacement, new_tree_id, place
from edge.log.tiles import TileGrid, save_tile
from edge.log.trees import Ruling, correct
from edge.reconstruction.scene import MosaicTile
from office.inventory import HEALTH_COLOURS, Rating, read_inventory
from office.report import pictures
from office.report.work_list import WIDEST_M, grade_texts, work_list
from tests.forests import ORIGIN, command, forest, logged
from tests.office.planting import HOSTILE, JPEG, planted
from tests.surveys import flight

GROUND = "#c896fa"  # of the tests' mosaic


def listed(log, history=None):
    with reading(log) as database:
        return work_list(read_inventory(database), history or {})


def report(log, *options):
    command("report", log, "--out", log.with_suffix(".html"), *options)
    return log.with_suffix(".html")


def pixels(page, colour):
    shot = np.frombuffer(page.locator("#map").screenshot(), np.uint8)
    return coloured(cv2.imdecode(shot, cv2.IMREAD_COLOR), colour)


def coloured(image, colour):
    """Where the image has about this colour, or this health's."""
    rgb = list(bytes.fromhex(HEALTH_COLOURS.get(colour, colour)[1:]))
    return np.argwhere((abs(image[..., ::-1].astype(int) - rgb) < 6).all(2))


def painted(page, colour):
    return len(pixels(page, colour))


def change(log, *statements):
    with writing(log) as database:
        for statement in statements:
            database.execute(statement)
    return log


def with_mosaic(log, side=2, origin=ORIGIN):
    tile = MosaicTile(
        np.full((256, 256, 3), list(bytes.fromhex(GROUND[1:]))[::-1], np.uint8),
        np.full((256, 256), 255, np.uint8),
        np.full((128, 128), np.nan),
    )
    with writing(log) as database:
        for column, row in np.ndindex(side, side):
            save_tile(database, 1, TileGrid(origin), column, row, tile)
    return log


def on_ground(shape):
    """From metres east and north of the origin."""
    return shapely.transform(shape, lambda xy: positions_at(ORIGIN, xy)[:, ::-1])


def gis_file(path, shapes, layer="stands", **columns):
    pyogrio.raw.write(
        path,
        shapely.to_wkb([on_ground(each) for each in shapes]),
        [np.array(each, object) for each in columns.values()],
        list(columns),
        layer=layer,
        geometry_type="Unknown",
        crs="EPSG:4326",
    )
    return path


def find(page, text):
    page.fill("#search input", text)
    page.keyboard.press("Enter")
    return page.inner_text("#chosen")


def test_spots_rank_fresh_damage_then_old_damage_then_dead_trees(tmp_path):
    dead = [(5 * n, 0, "dead") for n in range(6)]
    old = [(5 * n, 200, "damaged") for n in range(3)]
    fresh = [(0, 400, "dead"), (8, 400, "damaged"), (4, 400, "healthy"), (12, 400, "unrated")]
    still = [
        Rating("2025-06-01", "damaged", 1),
        Rating("2026-01-01", "unrated", None),
        Rating("2026-06-01", "damaged", 1),
    ]
    spots = listed(planted(tmp_path / "a.db", dead + old + fresh), dict.fromkeys(["T6", "T7", "T8"], still))
    assert [spot.rows.tolist() for spot in spots] == [[10, 9], [6, 7, 8], [0, 1, 2, 3, 4, 5]]
    assert [(spot.fresh, spot.damaged, spot.dead) for spot in spots] == [(1, 1, 1), (0, 3, 0), (0, 0, 6)]
    assert (spots[1].middle, round(spots[1].across_m)) == (7, 10)


def test_damage_is_no_older_for_being_flown_over_on_two_days(tmp_path):
    twice = [Rating("2026-06-01", "damaged", 1), Rating("2026-06-02", "damaged", 1)]
    (spot,) = listed(planted(tmp_path / "a.db", [(0, 0, "damaged")]), {"T0": twice})
    assert (spot.fresh, spot.rated) == (1, "2026-06-02")


@pytest.mark.parametrize("seed", range(5))
def test_each_sick_tree_is_in_one_spot_and_none_is_too_wide(tmp_path, seed):
    rng = np.random.default_rng(seed)
    healths = rng.choice(["healthy", "damaged", "dead"], 900)
    trees = [(*rng.uniform(0, 300, 2), str(health)) for health in healths]
    spots = listed(planted(tmp_path / "a.db", trees, origin=(rng.uniform(-70, 70), 179.999)))
    assert sorted(row for spot in spots for row in spot.rows) == np.flatnonzero(healths != "healthy").tolist()
    assert 30 < max(spot.across_m for spot in spots) <= WIDEST_M


def test_a_survey_s_report_works_offline_filters_and_prints(page, tmp_path):
    log, requests = flight(strips=2).locate(tmp_path), []
    trees = treescout.read_trees(log)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report(log).as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    counts = [str(sum(tree.health == health for tree in trees)) for health in HEALTH_COLOURS]
    assert page.locator(".counts b").all_inner_texts() == counts
    assert "2026-06-02" in page.inner_text("header")
    assert painted(page, "damaged") > 500
    page.locator(".counts input").nth(1).uncheck()
    assert painted(page, "damaged") == 0
    assert painted(page, "healthy") > 100
    assert page.pdf().startswith(b"%PDF")
    page.emulate_media(media="print")
    assert f"A filter hides trees from this map: {counts[1]} damaged" in page.inner_text("#survey")
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 360, "height": 700})
    page.click("#work summary b")
    page.wait_for_selector(".entries li")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_crowns_are_drawn_at_their_size_over_the_mosaic(page, tmp_path):
    log = with_mosaic(logged(tmp_path / "a.db", [(40, 40), (70, 40)], health=["damaged", "dead"]))
    page.goto(report(change(log, "UPDATE mapped_trees SET crown_m = 15 WHERE landmark = 0")).as_uri())
    page.uncheck("#key [value=spots]")
    page.uncheck("#key [value=unsearched]")
    crown, ground = pixels(page, "damaged"), pixels(page, GROUND)
    metre_px = (np.ptp(ground[:, 1]) + 1) / 128
    assert np.ptp(crown, axis=0) / metre_px == pytest.approx((15, 15), abs=1)
    assert (crown[:, 1].mean() - ground[:, 1].min()) / metre_px == pytest.approx(40, abs=1)
    assert (ground[:, 0].max() - crown[:, 0].mean()) / metre_px < 41
    page.locator("#map").click(position=dict(zip("yx", crown.mean(0) + 5 * metre_px, strict=True)))
    assert "15.0 m" in page.inner_text("#chosen")


def test_the_printed_map_has_the_mosaic_and_the_crowns(page, tmp_path, program):
    log = with_mosaic(logged(tmp_path / "a.db", [(40, 40)], health="damaged"))
    page.goto(report(change(log, "UPDATE mapped_trees SET crown_m = 30")).as_uri())
    page.pdf(path=tmp_path / "a.pdf", format="A4")
    drawn = [program("gdal_translate"), f"PDF:1:{tmp_path / 'a.pdf'}", tmp_path / "a.png"]
    subprocess.run(drawn, check=True, capture_output=True)
    paper = cv2.imread(str(tmp_path / "a.png"))
    assert len(coloured(paper, GROUND)) > 100_000
    assert len(coloured(paper[len(paper) // 4 : len(paper) // 2], "damaged")) > 1000


def test_sites_that_lie_far_apart_each_show_their_mosaic(page, tmp_path):
    for name, origin in ("a", ORIGIN), ("b", (40.0, 25.0)):
        with_mosaic(logged(tmp_path / f"{name}.db", [(40, 40)], origin=origin), 1, origin)
    logged(tmp_path / "c.db", [(40, 40)], origin=(-30.0, 20.0))
    command("merge", *tmp_path.glob("?.db"), "--log", tmp_path / "both.db")
    page.goto(report(tmp_path / "both.db").as_uri())
    assert page.locator("#map img").count() < 100
    for tree_id in "a-0", "b-0":
        find(page, tree_id)
        assert painted(page, GROUND) > 50_000


def test_a_large_mosaic_is_sharp_only_around_sick_trees(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "WHOLE_TILES", 9)
    with reading(with_mosaic(logged(tmp_path / "a.db", []), 4)) as database:
        mosaic = LogMosaic(database)
        tiles = pictures.choose_tiles(mosaic, positions_at(ORIGIN, np.array([(100.0, 100)])), None)
    zooms = [zoom for zoom, _, _ in tiles.webps]
    assert tiles.whole < tiles.closest == 19
    assert 1 <= zooms.count(19) <= 4 < len(mosaic.web_tiles(19))
    assert set(zooms) == {*range(min(zooms), tiles.whole + 1), 19}
    assert min(zooms) < 10


def test_the_work_list_opens_to_trees_whose_places_copy_and_whose_photos_enlarge(page, tmp_path):
    log = planted(tmp_path / "a.db", [(0, 0, "damaged"), (5, 0, "dead"), (90, 0, "healthy")])
    page.goto(
        report(change(log, "UPDATE mapped_trees SET health_confidence = 0.9 - landmark * 0.5")).as_uri()
    )
    assert "1 damaged, 1 dead (1 doubtful)" in page.inner_text("#work summary")
    page.click("#work summary b")
    sure, doubtful = page.locator(".entries li").nth(0), page.locator(".entries li").nth(1)
    assert "Tree 1.1 damaged, 90% sure" in sure.inner_text()
    assert doubtful.locator(".doubtful").inner_text() == "maybe dead, 40% sure"
    sure.get_by_text("Copy").click()
    page.focus("#search input")
    page.keyboard.press("Control+V")
    assert page.input_value("#search input") == "57.000000, 12.000000"
    sure.locator("img").click()
    assert page.locator("#viewer img").bounding_box()["width"] > 400
    names = [
        each.findtext("{*}name")
        for each in ElementTree.parse(tmp_path / "a-work-list.gpx").iterfind("{*}wpt")
    ]
    assert names == ["Spot 1 (1 damaged, 1 dead)", "Tree 1.1 (damaged)", "Tree 1.2 (maybe dead)"]


def test_any_tree_can_be_found_even_in_a_spot_that_is_not_yet_listed(page, tmp_path):
    log = planted(tmp_path / "a.db", [(30 * n, 0, "dead") for n in range(120)] + [(0, 50, "healthy")])
    page.goto(report(change(log, "INSERT INTO aliases VALUES ('old', 'T7')")).as_uri())
    assert page.locator("#work details:visible").count() == 50
    page.locator(".counts input").first.uncheck()
    assert "healthy" in find(page, " t120 ")
    assert page.locator(".counts input").first.is_checked()
    assert "T7" in find(page, "old")
    assert "T11\n" in find(page, "T11")  # and not T110
    assert "T99" in find(page, "Tree 100.1 (dead)")
    page.click("#chosen .to-spot")
    assert "T99" in page.inner_text("#work [open]")
    find(page, "oak")
    assert page.inner_text("#results") == "No tree matches."


def test_stands_are_counted_with_how_much_of_each_was_searched(page, tmp_path):
    places = [(10, 10), (20, 10), (80, 10), (10, 90)]
    log = logged(tmp_path / "a.db", places, health=["healthy", "dead", "damaged", "healthy"])
    boxes = [(0, 0, 15, 50), (15, 0, 50, 50), (50, 0, 250, 50), (900, 0, 950, 50)]
    estate = gis_file(
        tmp_path / "estate.gpkg",
        [shapely.box(*each) for each in boxes],
        Cpt_No=["1a", "1a", HOSTILE, "far"],
        x=list("abcd"),
    )
    gis_file(estate, [shapely.LineString([(0, 60), (9000, 60)])], "tracks")
    page.goto(report(log, "--stands", estate, "--roads", estate).as_uri())
    first, second, outside = (each.split("\t") for each in page.locator("#stands tbody tr").all_inner_texts())
    assert first[2:] == ["100%", "0", "1", "1", "0", "2", "50.0%"]
    assert second[:2] + second[3:] == [HOSTILE, "1.0", "1", "?", "?", "0", "1", "100.0%"]
    assert 25 <= int(second[2][:-1]) <= 30
    assert (outside[0], outside[-2]) == ("In no stand", "1")
    assert page.locator(".stand-name").all_inner_texts() == ["1a", HOSTILE]
    assert "1a" in find(page, "a-1")
    assert page.evaluate("L.latLng(data.roads[0][0]).distanceTo(data.roads[0].at(-1))") < 1000


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--stands", "far.geojson"], "far.geojson: lies outside the survey"),
        (["--area", "far.geojson"], "lies outside the survey"),
        (["--roads", "far.geojson"], "far.geojson: lies outside the survey"),
        (["--stands", "two.gpkg"], "are a, b: name one with --layer"),
        (["--stands", "two.gpkg", "--layer", "b", "--stand-name", "no"], "its columns are code"),
        (["--stands", "line.geojson"], "holds no polygons"),
        (["--layer", "a"], "--stands"),
    ],
)
def test_a_wrong_gis_file_is_refused_in_one_line(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    gis_file(tmp_path / "far.geojson", [shapely.box(9000, 0, 9050, 50)])
    gis_file(tmp_path / "line.geojson", [shapely.LineString([(0, 0), (9, 9)])])
    for layer in "ab":
        gis_file(tmp_path / "two.gpkg", [shapely.box(0, 0, 50, 50)], layer, code=["x"])
    (line,) = command("report", logged(tmp_path / "a.db", [(9, 9)]), *options, fails=True).stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "a.html").exists()


def test_an_area_s_report_holds_nothing_of_the_neighbour_s_land(page, tmp_path):
    log = with_mosaic(logged(tmp_path / "a.db", [(10, 10), (90, 10)], health="dead"))
    area = gis_file(tmp_path / "own.geojson", [shapely.box(-100, 0, 50, 100)])
    page.goto(report(log, "--area", area).as_uri())
    assert "Of the area's 1.5 ha, 0.7 ha (44%)" in page.inner_text("header")
    assert '"a-1"' not in page.content()
    assert "a-1" not in (tmp_path / "a-work-list.gpx").read_text()
    page.uncheck("#key [value=unsearched]")
    height, width = np.ptp(pixels(page, GROUND), axis=0)
    assert width / height == pytest.approx(0.5, abs=0.02)


def test_a_survey_that_mostly_failed_says_so_and_claims_no_zero(page, tmp_path):
    log = logged(tmp_path / "a.db", [(0, 40)])
    page.goto(report(change(log, "UPDATE frames SET fault = 'fog or haze' WHERE frame > 9")).as_uri())
    assert "mostly failed: 27 of 36 frames" in page.inner_text("header .alarm")
    assert page.locator(".counts b").all_inner_texts() == ["1+", "?", "?", "0"]
    assert "too little was searched" in page.inner_text("#work")
    assert "fog or haze, 27" in page.inner_text("#survey-limits")


def test_the_model_s_misses_are_stated_but_not_its_provider(page, tmp_path):
    models = {"description": "oaks (INT8 on cpu; no cuda)", "recall": {"parks": 0.9, "woods": 0.62}}
    log = change(
        logged(tmp_path / "a.db", [(0, 40)]),
        f"UPDATE surveys SET details = '{json.dumps({'models': models})}'",
    )
    page.goto(report(log).as_uri())
    assert "missed 10 to 38 of every 100 trees" in page.inner_text("header")
    assert "Model: oaks." in page.inner_text("#survey-limits")
    assert "cuda" not in page.inner_text("body")


def test_changes_and_a_register_are_shown_after_compare(page, tmp_path):
    places = forest(side=8)
    before = logged(tmp_path / "before.db", places, day="2025-06-01")
    after = logged(tmp_path / "after.db", np.delete(places, 27, 0), health=["dead"] + ["healthy"] * 62)
    rows = [f"A{n},{lat},{lon},Ward {n}" for n, (lat, lon) in enumerate(positions_at(ORIGIN, places))]
    (tmp_path / "city.csv").write_text("\n".join(["id,latitude,longitude,Ward", *rows[:-1], "A99,,,Ward 99"]))
    command("compare", before, after)
    command("compare", after, tmp_path / "city.csv")
    page.goto(report(after).as_uri())
    assert "Changes since 2025-06-01: 1 worse, 1 gone." in page.inner_text("header")
    assert "Register (city.csv): 1 missing, 1 unregistered." in page.inner_text("header")
    assert "unregistered. 1 tree could not be compared." in page.inner_text("header")
    assert painted(page, "#d7263d") == 0
    page.click("summary :text('1 gone')")
    page.click(".entries >> text=before-27")
    assert page.locator("#themes input").last.is_checked()
    assert painted(page, "#d7263d") > 50
    assert all(each in find(page, "a27") for each in ("missing", "Ward 27"))
    assert all(each in find(page, "after-0") for each in ("dead", "worse", "Ward 0"))
    assert "no position" in find(page, "A99")
    page.goto(report(change(after, "DELETE FROM mapped_trees WHERE landmark = 5")).as_uri())
    assert "may be out of date" in page.inner_text("#comparison-1")


def test_unrated_trees_never_read_as_healthy(page, tmp_path):
    log = planted(tmp_path / "a.db", [(0, 0, "unrated"), (9, 0, "unrated")])
    page.goto(report(change(log, "UPDATE mapped_trees SET label = 'out of season'")).as_uri())
    assert "2 of 2 trees were not rated. The survey saw them out of season" in page.inner_text("header")
    assert "No tree was rated, so there is no work list" in page.inner_text("#work")
    assert page.locator(".counts b").all_inner_texts() == ["?", "?", "?", "2"]


def test_a_few_rated_trees_do_not_speak_for_many_unrated_ones(page, tmp_path):
    page.goto(
        report(planted(tmp_path / "a.db", [(0, 0, "unrated"), (9, 0, "unrated"), (0, 9, "healthy")])).as_uri()
    )
    assert page.locator(".counts b").all_inner_texts() == ["1+", "?", "?", "2"]
    assert "%" not in page.inner_text(".counts")


def test_a_tree_that_a_person_added_is_on_the_work_list(page, tmp_path):
    log, tree_id = logged(tmp_path / "a.db", [(0, 40)]), new_tree_id()
    with writing(log) as database:
        place(database, tree_id, TreePlacement(*ORIGIN, 5.0))
        correct(database, tree_id, Ruling("confirmed", "dead"))
    page.goto(report(log).as_uri())
    assert all(each in find(page, tree_id) for each in ("Tree 1.1", "dead, confirmed by a person", "5.0 m"))


def test_a_later_surveys_sure_grade_is_not_put_down_to_a_person(tmp_path):
    log = logged(tmp_path / "a.db", [(0, 0)])
    with writing(log) as database:
        correct(database, "a-0", Ruling("confirmed", "dead"))
        assert grade_texts(read_inventory(database)) == ["dead, confirmed by a person"]
        database.execute("UPDATE mapped_trees SET last_seen = '2027-06-01', health_confidence = 0.998")
        assert grade_texts(read_inventory(database)) == ["healthy, 100% sure"]


def test_an_empty_log_has_a_report(page, tmp_path):
    page.goto(report(planted(tmp_path / "a.db", [])).as_uri())
    assert "0 trees" in page.inner_text("header")


def test_the_register_s_text_stays_text_in_the_list_the_map_and_the_gpx(page, tmp_path):
    log = planted(
        tmp_path / "a.db", [(0, 0, "damaged"), (50, 0, "dead"), (30, 0, "dead")], origin=(-17, 179.9997)
    )
    with writing(log) as database:
        database.execute("INSERT INTO assets VALUES ('T0', 'r', '', ?1, ?1, ?1)", (HOSTILE,))
        correct(database, "T2", Ruling("rejected"))
    page.goto(report(log, "--title", HOSTILE).as_uri())
    assert page.inner_text("h1") == HOSTILE
    assert min(painted(page, "damaged"), painted(page, "dead")) > 50  # either side of the 180th meridian
    assert page.inner_text("#work summary").count(HOSTILE) == 2
    assert find(page, HOSTILE).count(HOSTILE) == 3
    assert "-179.9998" in find(page, "T1")
    with page.expect_download() as saving:
        page.click("text=Save as GPX")
    assert saving.value.path().read_bytes() == (tmp_path / "a-work-list.gpx").read_bytes()
    spot, _, tree, _ = ElementTree.parse(tmp_path / "a-work-list.gpx").findall("{*}wpt")
    assert spot[1].text.count(HOSTILE) == tree[1].text.count(HOSTILE) == 3
    assert float(spot.get("lat")) == -17


def test_pictures_are_optional(tmp_path):
    log = with_mosaic(logged(tmp_path / "a.db", [(0, 0)]))
    change(log, f"UPDATE photos SET jpeg = x'{JPEG.hex()}'")
    marks = '"/9j/', '"UklGR'  # how JPEG and WebP begin in base 64
    assert all(each in report(log).read_text(encoding="utf-8") for each in marks)
    assert not any(each in report(log, "--no-photos").read_text(encoding="utf-8") for each in marks)


def test_where_photos_do_not_all_fit_the_work_list_s_are_kept(page, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "PHOTO_BYTES", len(JPEG) // 2)
    page.goto(report(planted(tmp_path / "a.db", [(0, 0, "healthy"), (9, 0, "dead")])).as_uri())
    assert page.evaluate("Object.keys(photos)") == ["1"]
    assert "To keep this file small" in page.inner_text("#survey-limits")


@pytest.mark.parametrize("name", ["a.html", "a-work-list.gpx"])
def test_only_an_earlier_report_is_replaced(tmp_path, name):
    log = planted(tmp_path / "a.db", [(0, 0, "damaged")])
    (tmp_path / name).write_text("mine")
    assert f"{name}: exists" in command("report", log, "--out", tmp_path / "a.html", fails=True).stderr
    assert (tmp_path / name).read_text() == "mine"
