import json
import signal
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pytest
from playwright.sync_api import expect

import treescout
from edge.errors import TreeScoutError
from edge.log.database import reading, writing
from office.inventory import health_history
from office.merge import merge
from office.review import reviewing
from office.review.actions import Judge, Merge, Review, Shown
from office.review.trees import read_cards, read_rows
from tests.forests import logged, places_m, rule
from tests.office.planting import HOSTILE, planted

ORIGIN = (57.0, 12.0)


@pytest.fixture
def log(tmp_path):
    """The order of review is T3, T2, T1, T0."""
    healths = ("healthy", "dead", "damaged", "healthy")
    log = planted(tmp_path / "a.db", [(8 * n, 0, health) for n, health in enumerate(healths)], ORIGIN)
    with writing(log) as database:
        database.execute("UPDATE mapped_trees SET health_confidence = 0.9 - landmark / 10.0, crown_m = 4")
        database.execute("INSERT INTO assets VALUES ('T3', 'r', '', 'A1', NULL, ?)", (HOSTILE,))
    return log


@pytest.fixture
def address(log):
    with reviewing(log, 0) as address:
        yield address


@pytest.fixture
def tab(page, address):
    page.set_viewport_size({"width": 1366, "height": 650})
    page.goto(address)
    on_tree(page, "T3")
    return page


def on_tree(page, tree_id):
    expect(page.locator("#tree-id")).to_have_text(tree_id)
    page.wait_for_selector("body:not([aria-busy=true])")


def says(page, text):
    expect(page.locator("#status")).to_contain_text(text, timeout=20_000)
    page.wait_for_selector("body:not([aria-busy=true])")


def click(page, name):
    page.get_by_role("button", name=name).first.click()


def column(log, name):
    return {tree.tree_id: getattr(tree, name) for tree in treescout.read_trees(log)}


def shown(log, *ids):
    with reading(log) as database:
        rows = {row.tree_id: row for row in read_rows(database, ids)}
    return [Shown(tree_id=each, health=rows[each].health, status=rows[each].status) for each in ids]


def test_keys_rule_on_the_least_sure_first_to_a_clear_end_and_undo_after_reloading(tab, log):
    before = treescout.read_trees(log)
    expect(tab.locator("#health")).to_have_text("healthy, 60% sure")
    expect(tab.locator("#facts")).to_contain_text(HOSTILE)
    expect(tab.locator("#views canvas")).to_have_count(1)
    for key, text in ("x", "T3: not a tree"), ("3", "T2: graded dead, was damaged"), ("0", "T1: a tree, but"):
        tab.keyboard.press(key)
        says(tab, text)
    tab.keyboard.press("Enter")
    expect(tab.locator("#done")).to_contain_text("All 4 trees are reviewed")
    assert column(log, "health") == {"T0": "healthy", "T1": "unrated", "T2": "dead"}
    assert column(log, "health_confidence") == {"T0": 1, "T1": None, "T2": 1}
    tab.reload()
    says(tab, "Last change: T0")
    for _ in range(4):
        tab.keyboard.press("u")
    expect(tab.locator("#count")).to_have_text("Tree 1 of 4; 0 reviewed")
    assert treescout.read_trees(log) == before


def test_a_word_typed_without_pressing_s_rules_on_no_tree(tab, log):
    for word in "larch", "ulmus x hollandica", "spruce":
        tab.keyboard.type(f"{word}\n")
        says(tab, f"T3: species {word}")
    expect(tab.locator("#count")).to_have_text("Tree 1 of 4; 0 reviewed")
    assert column(log, "species") == {"T0": None, "T1": None, "T2": None, "T3": "spruce"}


def test_a_species_stays_with_its_own_tree_unless_it_is_dropped(tab, log):
    tab.keyboard.press("s")
    tab.keyboard.type(HOSTILE)
    click(tab, "Skip")
    on_tree(tab, "T2")
    tab.keyboard.type("oak")
    tab.keyboard.press("Escape")
    click(tab, "Confirm")
    says(tab, "T2: confirmed as damaged.")
    tab.click("#species")
    tab.get_by_role("option", name="Norway spruce").click()
    says(tab, "T1: species Picea abies")
    tab.keyboard.type("larix decidua")
    click(tab, "Healthy")
    on_tree(tab, "T0")
    assert column(log, "species") == {"T0": None, "T1": "Larix decidua", "T2": None, "T3": HOSTILE}


def test_a_double_click_rules_on_one_tree(tab, log):
    tab.get_by_role("button", name="Not a tree").dblclick(delay=100)
    says(tab, "T3: not a tree")
    assert list(column(log, "health")) == ["T0", "T1", "T2"]


def test_a_second_tab_neither_erases_a_species_nor_rules_on_a_grade_that_it_did_not_show(tab, log):
    other = Review(log)
    other.act(Judge(action="judge", trees=shown(log, "T3"), species="Larix"))
    other.act(Judge(action="judge", trees=shown(log, "T2"), verdict="dead"))
    tab.keyboard.press("2")
    says(tab, "T3: graded damaged")
    on_tree(tab, "T1")
    other.act(Judge(action="judge", trees=shown(log, "T1"), verdict="healthy"))
    tab.keyboard.press("Enter")
    says(tab, "Not saved: T1 was changed in another tab")
    expect(tab.locator("#health")).to_have_text("healthy")
    assert (column(log, "species")["T3"], column(log, "health")["T1"]) == ("Larix", "healthy")


def test_the_sick_are_judged_in_a_grid_and_the_place_outlives_reloading(tab, log):
    tab.select_option("#list", "sick")
    click(tab, "Grid")
    expect(tab.locator(".tile")).to_have_count(2)
    tab.reload()
    says(tab, "Each change")
    tab.keyboard.type("larch\n")
    says(tab, "changed nothing")
    tab.locator(".tile").first.click()
    click(tab, "Not a tree")
    says(tab, "T2: not a tree")
    tab.wait_for_timeout(500)  # a grid cannot be confirmed sooner
    click(tab, "Confirm all 1")
    expect(tab.locator("#done")).to_contain_text('"Damaged and dead" are reviewed')
    click(tab, "One tree")
    click(tab, "Go on with the other 2 trees")
    on_tree(tab, "T3")
    click(tab, "Next unreviewed")
    on_tree(tab, "T0")
    tab.keyboard.press("g")
    tab.keyboard.type("t1\n")
    on_tree(tab, "T1")
    tab.reload()
    on_tree(tab, "T1")
    assert column(log, "health") == {"T0": "healthy", "T1": "dead", "T3": "healthy"}


def test_trees_are_merged_added_moved_and_sized_by_mouse_and_undone(tab, log):
    before = treescout.read_trees(log)
    box = tab.locator("#map").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    click(tab, "Move")
    metre = (tab.locator(".rim").bounding_box()["x"] + 10 - x) / 2  # since its crown is 4 m wide
    click(tab, "Merge")
    tab.mouse.click(x - 8 * metre, y)
    says(tab, "Merged T2 (damaged) into T3 (healthy)")
    click(tab, "Add a tree")
    tab.mouse.click(x, y - 10 * metre)
    says(tab, "a new tree")
    for handle, east_m, text in (".handle:not(.rim)", -5, "moved"), (".rim", 3, "moved 0.0"):
        start = tab.locator(handle).bounding_box()
        tab.locator(handle).hover()
        tab.mouse.down()
        tab.mouse.move(start["x"] + 10 + east_m * metre, start["y"] + 10, steps=3)
        tab.mouse.up()
        says(tab, text)
    click(tab, "Dead")
    says(tab, "graded dead")
    trees = treescout.read_trees(log)
    assert places_m(trees, ORIGIN) == pytest.approx(np.array([(0, 0), (8, 0), (20, 0), (19, 10)]), abs=0.8)
    assert (trees[3].health, trees[3].crown_m) == ("dead", pytest.approx(4 + 6, abs=0.8))
    for _ in range(5):
        tab.keyboard.press("Control+z")
    says(tab, "Undone. Merged")
    assert treescout.read_trees(log) == before


@pytest.mark.parametrize("size", [(1366, 650), (360, 640)])
def test_what_cannot_be_saved_is_said_in_sight_and_stays_on_its_tree(tab, log, size, monkeypatch):
    monkeypatch.setattr("edge.log.database.WRITER_WAIT_S", 0)
    tab.set_viewport_size({"width": size[0], "height": size[1]})
    expect(tab.locator("footer nav")).to_be_in_viewport(ratio=1)
    with writing(log):
        tab.keyboard.type("lime")
        click(tab, "Dead")
        says(tab, "another program is writing")
    for part in "#status", "#verdicts", "#species":
        expect(tab.locator(part)).to_be_in_viewport(ratio=1)
    expect(tab.locator("#count")).to_have_text("Tree 1 of 4; 0 reviewed")
    expect(tab.locator("#species")).to_have_value("lime")


def test_last_years_grade_is_not_offered_for_this_years_photo_nor_brought_back_by_undo(tmp_path):
    log = tmp_path / "m.db"
    merge([logged(tmp_path / "a.db", [(0, 0), (20, 0)])], log)
    rule(log, "a-0", "confirmed", "healthy", "Larix")
    merge([logged(tmp_path / "b.db", [(0, 0), (20, 0)], day="2027-06-01", health="damaged")], log)
    review, due = Review(log), [Shown(tree_id="a-0", health="damaged", status="due")]
    review.act(Judge(action="judge", trees=due, species="Larix decidua"))
    review.act(Judge(action="judge", trees=due, verdict="dead"))
    assert column(log, "health")["a-0"] == "dead"
    review.undo(2)
    review.undo(1)
    assert shown(log, "a-0") == due
    with reading(log) as database:
        assert read_cards(database, ["a-0"], 0)[0]["species"] == "Larix"
        assert [each.health for each in health_history(database)["a-0"]] == ["healthy", "damaged"]


def test_undo_takes_back_nothing_that_another_tab_or_program_did_since(log):
    review = Review(log)
    for tree_id in "T0", "T1":
        review.act(Judge(action="judge", trees=shown(log, tree_id), verdict="reject"))
    rule(log, "T1", "confirmed", "damaged")
    for step, cause in (1, "Another tab"), (2, "Another program"):
        with pytest.raises(TreeScoutError, match=cause):
            review.undo(step)
    assert column(log, "health") == {"T1": "damaged", "T2": "damaged", "T3": "healthy"}


def test_merging_keeps_the_tree_that_was_surveyed_later(log):
    with writing(log) as database:
        database.execute("UPDATE mapped_trees SET last_seen = (2026 + landmark) || '-06-01'")
    Review(log).act(Merge(action="merge", trees=shown(log, "T0", "T1")))
    assert list(column(log, "health")) == ["T1", "T2", "T3"]


@pytest.mark.parametrize(
    ("headers", "change", "status"),
    [
        ({"Origin": "http://other.example"}, {}, 403),
        ({"Origin": "null"}, {}, 403),
        ({"Host": "other.example"}, {}, 403),
        ({}, {"verdict": "ill"}, 400),
        ({}, {"trees": [{"tree_id": "' OR 1 --", "health": "healthy", "status": "due"}]}, 400),
    ],
)
def test_other_sites_and_bad_requests_change_nothing(log, address, headers, change, status):
    before = treescout.read_trees(log)
    action = {"action": "judge", "trees": [shown(log, "T0")[0].model_dump()], "verdict": "reject"} | change
    with pytest.raises(HTTPError) as refusal:
        urlopen(Request(f"{address}act", json.dumps({"do": action}).encode(), headers))
    assert (refusal.value.code, treescout.read_trees(log)) == (status, before)


def test_the_command_serves_on_loopback_until_it_is_stopped(log):
    command = [sys.executable, "-m", "treescout", "review", log]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        address = process.stdout.readline().strip()
        with urlopen(f"{address}find?id=A1") as answer:
            assert json.load(answer) == "T3"
        process.send_signal(signal.SIGTERM)
    assert (address.rpartition(":")[0], process.returncode) == ("http://127.0.0.1", 0)
