import json
from collections import Counter
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import treescout
from edge.unit.status import fetch_report
from tests.live_devices import wait_until
from treescout.cli import main

TOKEN = "larch-and-spruce"
RIG = '[cameras.left]\nsource = "rtsp://pilot:secret@127.0.0.1:1/a"\n[cameras.right]\nsource = "/dev/video1"'


def get(url, method="GET"):
    with build_opener(ProxyHandler({})).open(Request(url, method=method), timeout=60) as response:
        return response.read()


def paths(url):
    return {each.get("id"): each.get("d") for each in ElementTree.fromstring(get(url))}


def test_a_phone_shows_the_survey_and_its_faults(posed, attend, page):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    unit = posed(RIG, f'token = "{TOKEN}"')
    url, asked = attend(unit), []
    page.on("request", lambda request: asked.append((request.method, request.url.removeprefix("blob:"))))
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(f"{url}?token={TOKEN}")
    expect(page.locator("#state")).to_have_text("GO")
    for health, count in Counter(tree.health for tree in treescout.read_trees(unit.config.log)).items():
        expect(page.locator(f"#{health}")).to_have_text(str(count))
    for image in ("#frame", "#map"):
        expect(page.locator(image)).to_be_visible()
        wait_until(lambda image=image: page.locator(image).evaluate("image => image.naturalWidth"))
    assert min(button.bounding_box()["height"] for button in page.get_by_role("button").all()) >= 64
    expect(page.locator("#caption")).to_contain_text("left: last frame used")
    page.get_by_text("Next camera").click()
    page.get_by_text("Live view").click()
    expect(page.locator("#caption")).to_have_text("right: newest frame")
    page.get_by_text("Near me").click()

    fault = "left: <img src=x>"
    unit.set_camera(fault=fault)
    unit.set(faults=(fault,))
    shown = page.locator("#faults li")
    expect(shown).to_have_text("Camera left: <img src=x>")
    expect(shown).to_be_in_viewport(ratio=1)
    assert shown.evaluate("line => parseFloat(getComputedStyle(line).fontSize)") >= 32
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "secret" not in page.content()
    assert all(method == "GET" and address.startswith(url) for method, address in asked)

    attend.stack.close()
    expect(page.locator("#state")).to_have_text("No contact")


def test_the_frame_has_its_boxes_and_the_live_view_none(posed, attend):
    unit = posed()
    url = attend(unit)
    boxed, live = (
        cv2.imdecode(np.frombuffer(get(f"{url}frame.jpg{query}"), np.uint8), 1) for query in ("", "?live=1")
    )
    assert (boxed[100, 200, 1] > 200, boxed[200, 200, 1] < 20, live[100, 200, 1] < 20) == (True,) * 3
    assert not unit.state.cameras[0].look.image[:, :400].any()


def test_the_map_has_the_track_its_gap_the_ground_and_the_trees(posed, attend):
    unit = posed()
    url = attend(unit)
    unit.set_fix(speed_m_s=10.0)
    unit.move(0, 100)
    wait_until(lambda: fetch_report(url).travelled_m)
    unit.move(100, 100)
    assert wait_until(
        lambda: (report := fetch_report(url)).travelled_m > 150 and report
    ).missed_m == pytest.approx(200)
    drawn = paths(f"{url}map.svg?near=1")
    assert drawn["track"] == drawn["gaps"] == "M100 900 100 500 500 500"
    assert (drawn["covered"].count("Z"), drawn["holes"]) == (1, "")
    trees = Counter(tree.health for tree in treescout.read_trees(unit.config.log))
    assert paths(f"{url}map.svg")["damaged"].count("M") == trees["damaged"] > 0


def test_nothing_is_changed_and_nothing_shown_without_the_token(posed, attend):
    unit = posed(status=f'token = "{TOKEN}"')
    url, before = attend(unit), unit.config.log.read_bytes()
    for path in ("", "page.js", "status.json", "frame.jpg", "map.svg"):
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
