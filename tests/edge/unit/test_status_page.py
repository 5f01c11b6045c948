import json
import re
import shutil
import time
from collections import Counter
from dataclasses import replace
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import treescout
from edge.unit.checks import check
from edge.unit.config import unit_config
from edge.unit.status import fetch_report, page_address, verdict_of
from edge.unit.status_map import trees_in_view
from tests.live_devices import free_port, wait_until
from tests.live_scenes import rows, running_unit
from treescout.cli import main

TOKEN = "larch-and-spruce"
RIG = '[cameras.left]\nsource = "rtsp://pilot:secret@127.0.0.1:1/a"\n[cameras.right]\nsource = "/dev/video1"'


def get(url, method="GET"):
    with build_opener(ProxyHandler({})).open(Request(url, method=method), timeout=60) as response:
        return response.read()


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    return expect


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 360, "height": 640})
    return page


def test_a_phone_shows_the_survey_and_its_faults(posed, attend, phone, expect):
    unit = posed(RIG, f'token = "{TOKEN}"')
    url, asked = attend(unit), []
    phone.on("request", lambda request: asked.append((request.method, request.url.removeprefix("blob:"))))
    phone.goto(f"{url}?token={TOKEN}")
    expect(phone.locator("#verdict")).to_have_text("GO")
    for health, count in Counter(tree.health for tree in treescout.read_trees(unit.config.log)).items():
        expect(phone.locator(f"#{health}")).to_have_text(str(count))
    wait_until(lambda: phone.locator("#frame").evaluate("image => image.naturalWidth"))
    assert min(button.bounding_box()["height"] for button in phone.locator("button:visible").all()) >= 64
    expect(phone.locator("#caption")).to_have_text("left: last frame used")
    unit.set_camera(
        last_detected=replace(unit.state.cameras[0].last_detected, moment_s=time.monotonic() - 600)
    )
    expect(phone.locator("#age")).to_have_text(re.compile("1[01] min old"))
    phone.get_by_text("Next camera").click()
    phone.get_by_text("Live view").click()
    expect(phone.locator("#caption")).to_have_text("right: newest frame")
    expect(phone.locator("#age")).to_be_hidden()

    unit.set_camera(fault="left: <img src=x>")
    shown = phone.locator("#banner.no-go #reasons li")
    expect(shown).to_have_text("Camera left: <img src=x>")
    expect(shown).to_be_in_viewport(ratio=1)
    assert shown.evaluate("line => parseFloat(getComputedStyle(line).fontSize)") >= 32
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360
    assert "secret" not in phone.content()
    assert all(method == "GET" and address.startswith(url) for method, address in asked)

    attend.stack.close()
    expect(phone.locator("#verdict")).to_have_text("No contact")


def test_a_wrong_token_is_told_so_legibly(posed, attend, phone, expect):
    url = attend(posed(status=f'token = "{TOKEN}"'))
    for query, title in (("", "This page needs its token"), ("?token=wrong", "Wrong token")):
        phone.goto(url + query)
        expect(phone.get_by_role("heading")).to_have_text(title)
        assert "width=device-width" in phone.content()
    phone.goto(f"{url}?token={TOKEN}")
    expect(phone.locator("#verdict")).to_have_text("GO")
    phone.context.clear_cookies()
    expect(phone.locator("#verdict")).to_have_text("Wrong token")


def test_the_map_leads_to_gaps_and_sick_trees(posed, attend, phone, expect):
    unit = posed()
    unit.change_log("UPDATE frames SET fault = 'too dark' WHERE frame NOT IN (1, 2, 12, 13, 14, 15, 25, 26)")
    trees = [each for each in treescout.read_trees(unit.config.log) if each.health in ("dead", "damaged")]
    phone.goto(attend(unit))
    expect(phone.locator("#coverage")).to_contain_text("1 gap of")
    expect(phone.locator("#map .mark.dead")).to_have_attribute("d", re.compile("L"))
    marks = phone.locator("#map .mark").evaluate_all("marks => marks.map((mark) => mark.classList[1])")
    assert marks == ["unrated", "healthy", "damaged", "dead", "unit"]  # the last is on top

    phone.get_by_text("Next gap").click()
    expect(phone.locator(".leaflet-popup")).to_contain_text("Gap 1 of 1")
    expect(phone.locator("#site")).to_have_attribute("aria-pressed", "false")
    phone.get_by_text("Older").click()
    place = f"{trees[-11].latitude:.5f}, {trees[-11].longitude:.5f}"
    expect(phone.locator(".tree").first).to_contain_text(place)
    phone.locator(".tree").first.click()
    expect(phone.locator(".leaflet-popup").last).to_contain_text(place)
    expect(phone.locator(".leaflet-popup").last).to_be_in_viewport(ratio=1)

    phone.get_by_text("Whole site").click()
    expect(phone.locator("#site")).to_have_attribute("aria-pressed", "true")
    phone.locator("#map").drag_to(phone.locator("#coverage"), steps=3)
    expect(phone.locator("#site")).to_have_attribute("aria-pressed", "false")


def test_a_real_flight_grows_its_mosaic_and_coverage_as_its_photos_come(shared, tmp_path, phone, expect):
    photos = sorted((shared / "data/aerial/flight-brighton-beach").rglob("*.JPG"))[:6]
    (tmp_path / "in").mkdir()
    (tmp_path / "unit.toml").write_text(f'source = "watch:in"\nlog = "log.db"\nstatus.port = {free_port()}')
    config = unit_config(tmp_path / "unit.toml")
    url = page_address(config.status)

    def shows_the_newest_mosaic():
        version = json.loads(get(f"{url}mosaic.json"))["version"]
        return phone.locator(f'.leaflet-tile-loaded[src$="version={version}"]').count()

    with running_unit(tmp_path / "output.txt", "--config", tmp_path / "unit.toml"):
        wait_until(lambda: rows(tmp_path / "log.db", "SELECT 1 FROM sqlite_master"))
        phone.goto(url)
        expect(phone.locator("#reasons")).to_have_text("No photo yet: take one")
        for count, photo in enumerate(photos, 1):
            shutil.copy(photo, tmp_path / "in")
            wait_until(lambda count=count: fetch_report(url, brief=True).frames_used == count)
            if count == 1:
                wait_until(shows_the_newest_mosaic)
        expect(phone.locator("#coverage")).to_have_text(re.compile(r"No gaps in 0\.[4-7] ha covered"))
        wait_until(shows_the_newest_mosaic)
        (tmp_path / "in/cut.jpg").write_bytes(photos[0].read_bytes()[:90_000])
        expect(phone.locator("#banner.no-go")).to_contain_text("cut.jpg: cannot be read")
        assert verdict_of(check(config, 0)) == fetch_report(url).verdict


def test_the_frame_has_its_boxes_and_the_live_view_none(posed, attend):
    unit = posed()
    url = attend(unit)
    boxed, live = (
        cv2.imdecode(np.frombuffer(get(f"{url}frame.jpg{query}"), np.uint8), 1) for query in ("", "?live=1")
    )
    assert (boxed[100, 200, 1] > 200, boxed[200, 200, 1] < 20, live[100, 200, 1] < 20) == (True,) * 3
    assert not unit.state.cameras[0].last_detected.image[:, :400].any()


def test_where_trees_crowd_the_dead_one_is_shown():
    trees = np.array([[57, 179.9999, 3], [57, 179.9999, 2], [57, -179.999, 1], [58, 179.999, 3]])
    shown = trees_in_view(trees, (179.99, 56.99, 180.01, 57.01))
    assert shown == {"unrated": [], "healthy": [[57, 180.001]], "damaged": [], "dead": [[57, 179.9999]]}


@pytest.mark.parametrize(
    "path", ["trees.json?west=nan", "tile.webp?zoom=a", "sick.json?page=1e99", "tree.jpg"]
)
def test_a_request_without_its_numbers_is_refused(posed, attend, path):
    with pytest.raises(HTTPError, match="400"):
        get(attend(posed()) + path)


def test_nothing_is_changed_and_nothing_shown_without_the_token(posed, attend):
    unit = posed(status=f'token = "{TOKEN}"')
    url, before = attend(unit), unit.config.log.read_bytes()
    for path in ("", "page.js", "status.json", "frame.jpg", "map.json", "mosaic.json"):
        with pytest.raises(HTTPError, match="401"):
            get(url + path)
        with pytest.raises(HTTPError, match="405"):
            get(f"{url}{path}?token={TOKEN}", "POST")
        assert TOKEN.encode() not in get(f"{url}{path}?token={TOKEN}")
    assert unit.config.log.read_bytes() == before


def test_status_prints_the_same_and_fails_on_a_fault(posed, attend, tmp_path):
    unit = posed(status=f'token = "{TOKEN}"')

    def status(*arguments):
        result = CliRunner().invoke(
            main, ["status", *map(str, arguments or ("--config", tmp_path / "unit.toml"))]
        )
        assert TOKEN not in result.output
        return result.exit_code, result.output

    assert status()[0] == 1
    assert "no survey is running" in status()[1]
    url, total = attend(unit), len(treescout.read_trees(unit.config.log))
    assert status()[0] == 0
    assert f"Trees:  {total} in" in status()[1]
    assert "Provider     INT8 on cpu; no cuda (x)\n" in status()[1]
    assert sum(json.loads(status(f"{url}?token={TOKEN}", "--json")[1])["trees"].values()) == total
    assert "needs its token" in status(url)[1]
    assert "has another token" in status(f"{url}?token=wrong")[1]
    assert "should be like" in status("127.0.0.1:port")[1]
    unit.set_fix(pose=None, fault="gpsd://127.0.0.1:1: no fix")
    unit.set(faults=(unit.state.fix.fault,))
    wait_until(lambda: status()[1].startswith("NO-GO\n  GPS: no fix\n"))
    assert status()[0] == 1
