import json
import signal
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

import treescout
from edge.log.database import reading, writing
from edge.log.trees import Ruling
from office.inventory import health_history
from office.merge import merge
from office.review import ReviewQueue, reviewing
from tests.forests import logged, rule
from tests.office.planting import HOSTILE, planted


@pytest.fixture
def log(tmp_path):
    log = planted(tmp_path / "a.db", [(5 * n, 0, "healthy") for n in range(4)])
    with writing(log) as database:
        database.execute("UPDATE mapped_trees SET health_confidence = 0.9 - landmark / 10.0")
        database.execute("INSERT INTO assets VALUES ('T3', 'r', '', 'A1', NULL, ?)", (HOSTILE,))
    return log


@pytest.fixture
def address(log):
    with reviewing(ReviewQueue(log), 0) as address:
        yield address


def healths(log):
    return {tree.tree_id: tree.health for tree in treescout.read_trees(log)}


def test_keys_rule_on_the_least_certain_first_and_undo(page, log, address):
    page.goto(address)
    expect(page.locator("#health")).to_have_text("healthy, 60% sure")
    expect(page.locator("#facts")).to_contain_text(HOSTILE)
    expect(page.locator("#photo")).to_have_js_property("naturalWidth", 20)
    for key in ("x", "3", "Enter"):  # faster than they are saved
        page.keyboard.press(key)
    expect(page.locator("#count")).to_have_text("Tree 4 of 4; 3 reviewed")
    assert healths(log) == {"T0": "healthy", "T1": "healthy", "T2": "dead"}
    page.reload()
    for _ in range(3):
        page.keyboard.press("u")
    expect(page.locator("#count")).to_have_text("Tree 1 of 4; 0 reviewed")
    assert list(healths(log).values()) == ["healthy"] * 4


def test_a_tree_is_found_by_id_and_named_and_comes_last_next_time(page, log, address):
    page.goto(address)
    page.keyboard.press("g")
    page.keyboard.type("T2\n")
    expect(page.locator("#count")).to_contain_text("Tree 2 of 4")
    page.keyboard.press("s")
    page.keyboard.type("Tilia x europaea\n")
    expect(page.locator("#count")).to_contain_text("1 reviewed")
    assert [tree.species for tree in treescout.read_trees(log)] == [None, None, "Tilia x europaea", None]
    assert ReviewQueue(log).index_of("T2") == 3


def test_last_years_grade_is_not_offered_for_this_years_photo_nor_brought_back_by_undo(tmp_path):
    log = tmp_path / "m.db"
    merge([logged(tmp_path / "a.db", [(0, 0), (20, 0)])], log)
    rule(log, "a-0", "confirmed", "healthy", "Larix")
    merge([logged(tmp_path / "b.db", [(0, 0), (20, 0)], day="2027-06-01", health="damaged")], log)
    queue = ReviewQueue(log)
    due = queue.details(0)
    assert (due["tree"]["tree_id"], due["reviewed"]) == ("a-0", 0)
    assert (due["ruling"]["health"], due["ruling"]["species"]) == (None, "Larix")
    queue.rule("a-0", Ruling("confirmed", "dead"))
    assert (healths(log)["a-0"], queue.reviewed) == ("dead", 1)
    assert queue.details(queue.undo()) == due == ReviewQueue(log).details(0)
    assert healths(log)["a-0"] == "damaged"
    with reading(log) as database:
        assert [each.health for each in health_history(database)["a-0"]] == ["healthy", "damaged"]


def test_a_correction_that_cannot_be_saved_says_so_and_stays_on_its_tree(page, log, address):
    page.goto(address)
    with writing(log):
        page.keyboard.press("x")
        expect(page.locator("#fault")).to_contain_text("another program is writing", timeout=20_000)
    expect(page.locator("#count")).to_have_text("Tree 1 of 4; 0 reviewed")


@pytest.mark.parametrize(
    ("headers", "change", "status"),
    [
        ({"Origin": "http://other.example"}, {}, 403),
        ({"Origin": "null"}, {}, 403),
        ({"Host": "other.example"}, {}, 403),
        ({}, {"health": "ill"}, 400),
        ({}, {"tree_id": "' OR 1 --"}, 400),
    ],
)
def test_other_sites_and_bad_requests_change_nothing(log, address, headers, change, status):
    untouched, body = log.read_bytes(), json.dumps({"tree_id": "T0", "verdict": "rejected"} | change)
    with pytest.raises(HTTPError) as refusal:
        urlopen(Request(f"{address}rule", body.encode(), headers))
    assert (refusal.value.code, log.read_bytes()) == (status, untouched)


def test_the_command_serves_on_loopback_until_it_is_stopped(log):
    command = [sys.executable, "-m", "treescout", "review", log]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        address = process.stdout.readline().strip()
        with urlopen(f"{address}tree") as answer:
            assert json.load(answer)["tree"]["tree_id"] == "T3"
        process.send_signal(signal.SIGTERM)
    assert (address.rpartition(":")[0], process.returncode) == ("http://127.0.0.1", 0)
