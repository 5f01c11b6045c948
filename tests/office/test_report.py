from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import treescout
from edge.log.database import reading, writing
from edge.log.trees import Ruling, correct
from office.inventory import HEALTH_COLOURS, Rating, read_inventory
from office.report.work_list import WIDEST_M, work_list
from tests.office.planting import HOSTILE, planted
from tests.surveys import flight
from treescout.cli import main


def listed(log, history=None):
    with reading(log) as database:
        return work_list(read_inventory(database), history or {})


def report(log, *options):
    result = CliRunner().invoke(main, ["report", str(log), "--out", str(log.with_suffix(".html")), *options])
    assert result.exit_code == 0, result.output
    return log.with_suffix(".html")


def painted(page, health):
    """How many of the map's pixels have a health's colour."""
    image = cv2.imdecode(np.frombuffer(page.locator("#map").screenshot(), np.uint8), cv2.IMREAD_COLOR)
    return (image[..., ::-1] == list(bytes.fromhex(HEALTH_COLOURS[health][1:]))).all(2).sum()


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
    assert page.locator("#counts b").all_inner_texts() == counts
    assert "2026-06-02" in page.inner_text("header")
    assert painted(page, "damaged") > 500
    page.locator("#counts input").nth(1).uncheck()
    assert painted(page, "damaged") == 0
    assert painted(page, "healthy") > 500
    assert page.pdf().startswith(b"%PDF")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_unrated_trees_never_read_as_healthy(page, tmp_path):
    page.goto(report(planted(tmp_path / "a.db", [(0, 0, "unrated"), (9, 0, "unrated")])).as_uri())
    assert "2 of 2 trees were not rated" in page.inner_text("body")
    assert "No tree was rated, so there is no work list" in page.inner_text("body")
    assert "%" not in page.inner_text("#counts")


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
    assert page.inner_text("#work tbody tr").count(HOSTILE) == 3
    page.click("button.stop")
    assert page.inner_text(".leaflet-popup-content").count(HOSTILE) == 3
    assert (
        page.locator(".leaflet-popup-content img").evaluate(
            "image => image.decode().then(() => image.naturalWidth)"
        )
        == 20
    )
    with page.expect_download() as saving:
        page.click("text=Save as GPX")
    assert saving.value.path().read_bytes() == (tmp_path / "a-work-list.gpx").read_bytes()
    first, second = ElementTree.parse(tmp_path / "a-work-list.gpx").findall("{*}wpt")
    assert (first[0].text, second[0].text) == ("1 1 damaged", "2 1 dead")
    assert first[1].text.count(HOSTILE) == 3
    assert float(first.get("lat")) == -17


def test_photos_are_optional(tmp_path):
    log = planted(tmp_path / "a.db", [(0, 0, "damaged")])
    assert "/9j/" in report(log).read_text(encoding="utf-8")
    assert "/9j/" not in report(log, "--no-photos").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["a.html", "a-work-list.gpx"])
def test_only_an_earlier_report_is_replaced(tmp_path, name):
    log = planted(tmp_path / "a.db", [(0, 0, "damaged")])
    (tmp_path / name).write_text("mine")
    result = CliRunner().invoke(main, ["report", str(log), "--out", str(tmp_path / "a.html")])
    assert f"{name}: exists" in result.stderr
    assert (tmp_path / name).read_text() == "mine"
