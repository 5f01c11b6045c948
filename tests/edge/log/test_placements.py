import shutil
from itertools import count

import numpy as np
import pytest

import treescout
from edge.geometry.geodesy import positions_at
from edge.log.database import reading, writing
from edge.log.photos import placed_crowns
from edge.log.placements import TreePlacement, mark_duplicate, new_tree_id, place
from edge.log.trees import Ruling, all_trees, correct
from office.merge import merge
from office.review.actions import Clear, Review, Shown
from tests.forests import ORIGIN, forest, logged, places_m, rows, rule
from tests.surveys import drive


def put(log, east_m, north_m, tree_id=None):
    tree_id = tree_id or new_tree_id()
    with writing(log) as database:
        place(database, tree_id, TreePlacement(*positions_at(ORIGIN, np.array([[east_m, north_m]]))[0], 4.0))
    return tree_id


def join(log, tree_id, same_as):
    with writing(log) as database:
        mark_duplicate(database, tree_id, same_as)


def listed(log):
    return {tree.tree_id: tree for tree in treescout.read_trees(log)}


def test_added_moved_and_merged_trees_outlive_solving_again_and_merging_and_can_be_undone(tmp_path):
    log = drive().locate(tmp_path)
    before = listed(log)
    moved, kept, duplicate = list(before)[:3]
    added, there = new_tree_id(), before[moved]
    with writing(log) as database:
        place(database, added, TreePlacement(there.latitude + 1e-5, there.longitude, 3.0))
        place(database, moved, TreePlacement(there.latitude - 1e-5, there.longitude, 9.0))
    join(log, duplicate, kept)
    rule(log, added, "confirmed", "dead")
    treescout.locate(log)
    merge([log], tmp_path / "m.db")
    for trees in listed(log), listed(tmp_path / "m.db"):
        assert trees.keys() == before.keys() - {duplicate} | {added}
        assert (trees[added].health, trees[added].views, trees[added].error_m) == ("dead", 0, there.error_m)
        assert (trees[moved].latitude, trees[moved].crown_m) == (there.latitude - 1e-5, 9.0)
    with writing(log) as database:
        place(database, added, TreePlacement())
        place(database, moved, TreePlacement())
    join(log, duplicate, None)
    assert listed(log).keys() == before.keys()
    assert listed(log)[moved].latitude == pytest.approx(there.latitude, abs=1e-6)


def test_an_added_tree_that_solving_finds_is_listed_once_with_its_grade(tmp_path):
    log = drive().locate(tmp_path)
    before, added = listed(log), new_tree_id()
    missed = max(before.values(), key=lambda tree: tree.views)
    with writing(log) as database:
        database.execute("DELETE FROM mapped_trees WHERE tree_id = ?", (missed.tree_id,))
        place(database, added, TreePlacement(missed.latitude, missed.longitude, 3.0))
    rule(log, added, "confirmed", "damaged", "Tilia")
    treescout.locate(log)
    after = listed(log)
    assert after.keys() == before.keys()
    assert (after[missed.tree_id].health, after[missed.tree_id].species) == ("damaged", "Tilia")


def test_next_years_survey_takes_over_an_added_tree_and_rates_it(tmp_path):
    trees_m = forest(side=6)
    first = logged(tmp_path / "a.db", trees_m[1:])
    rule(first, put(first, *trees_m[0]), "confirmed", "healthy", "Larix")
    merge([first, logged(tmp_path / "b.db", trees_m, day="2027-06-01", health="dead")], tmp_path / "m.db")
    trees = listed(tmp_path / "m.db")
    assert (len(trees), trees["b-0"].health, trees["b-0"].species) == (36, "dead", "Larix")


@pytest.mark.parametrize("east_m", [6, 20])
@pytest.mark.parametrize("reviewed", ["a.db", "m.db"])
def test_a_survey_that_lies_apart_takes_over_an_added_tree(tmp_path, east_m, reviewed):
    trees_m = forest(jitter_m=3)
    a, merged = logged(tmp_path / "a.db", trees_m[1:], day="2025-06-01"), tmp_path / "m.db"
    b = logged(tmp_path / "b.db", trees_m + np.array([east_m, 0]), east_m=(-10, 120))
    merge([a], merged)
    rule(tmp_path / reviewed, put(tmp_path / reviewed, *trees_m[0]), "confirmed", "healthy", "Larix")
    merge([a, b], merged)
    trees = listed(merged)
    assert (len(trees), trees["b-0"].species) == (len(trees_m), "Larix")


@pytest.mark.parametrize("east_m", [6, 20])
def test_placed_trees_move_once_with_their_map_and_keep_their_photos_and_undo(tmp_path, east_m):
    trees_m = forest(jitter_m=3)
    own_m = trees_m + np.array([east_m, 0])
    a = logged(tmp_path / "a.db", trees_m, day="2025-06-01")
    b = logged(tmp_path / "b.db", own_m, east_m=(-10, 120))
    added = put(b, *own_m[0] - 8)
    put(b, *own_m[5] + 1, "b-5")
    with writing(b) as database:
        database.execute(
            "INSERT INTO place_photos SELECT latitude, longitude, crown_m,"
            " 0, 0, 0, 1, 1, x'00', CAST(tree_id AS BLOB) FROM placements"
        )

    def check(log):
        trees = listed(log)
        from_first_m = places_m([trees[added], trees["a-5"]]) - places_m([trees["a-0"]])
        assert from_first_m == pytest.approx(np.array([(-8, -8), trees_m[5] + 1 - trees_m[0]]), abs=0.2)
        with reading(log) as database:
            assert placed_crowns(database) == {added: added.encode(), "a-5": b"b-5"}
        assert rows(log, "SELECT count(*) FROM place_photos") == [(2,)]

    once, twice = tmp_path / "once.db", tmp_path / "twice.db"
    merge([a, b], once)
    check(once)
    merge([once], twice)
    merge([b, once], twice)
    check(twice)
    assert listed(twice) == listed(once)

    review = Review(once)
    review.act(Clear(action="clear", trees=[Shown(tree_id=added, health="unrated", status="due")]))
    assert added not in listed(once)
    review.undo(1)
    check(once)
    merge([once], twice)
    merge([b], once)
    check(once)
    check(twice)


def test_an_added_tree_stays_put_when_its_survey_found_none(tmp_path):
    a, merged = logged(tmp_path / "a.db", []), tmp_path / "m.db"
    added = put(a, 0, 0)
    merge([a], merged)
    put(merged, 20, 0)
    merge([logged(tmp_path / "b.db", [(50, 0)])], merged)
    assert (len(listed(merged)), listed(merged)[added]) == (3, listed(a)[added])


def test_two_copies_add_one_tree_once_and_never_merge_a_pair_away(tmp_path):
    ours = logged(tmp_path / "a.db", [(0, 0), (3, 0)])
    theirs = shutil.copy(ours, tmp_path / "b.db")
    put(ours, 20, 0), put(ours, 21, 0), put(theirs, 20.2, 0)
    join(ours, "a-0", "a-1")
    join(theirs, "a-1", "a-0")
    merge([ours, theirs], tmp_path / "m.db")
    assert sorted(each.partition("ded-")[0] for each in listed(tmp_path / "m.db")) == ["a-1", "ad", "ad"]


def test_a_merge_lapses_when_a_later_survey_finds_only_the_duplicate(tmp_path):
    log = logged(tmp_path / "a.db", [(0, 0), (3, 0)])
    join(log, "a-0", "a-1")
    for surveyed, expected in ("a-0", ["a-0", "a-1"]), ("a-1", ["a-1"]):
        with writing(log) as database:
            database.execute("UPDATE mapped_trees SET last_seen = '2027-06-01' WHERE tree_id = ?", [surveyed])
        assert list(listed(log)) == expected


def test_a_tree_that_nobody_could_grade_has_no_confidence(tmp_path):
    log = logged(tmp_path / "a.db", [(0, 0)])
    rule(log, "a-0", "confirmed", "unrated")
    tree = listed(log)["a-0"]
    assert (tree.health, tree.label, tree.health_confidence) == ("unrated", None, None)


def test_reading_the_trees_takes_steps_in_proportion_to_the_corrections(tmp_path):
    def steps(side):
        log, counted = logged(tmp_path / f"{side}.db", forest(side=side), key="a"), count()
        with writing(log) as database:
            for n in range(1, side**2):
                correct(database, f"a-{n}", Ruling("confirmed"))
                place(database, f"a-{n}", TreePlacement(*ORIGIN))
                mark_duplicate(database, f"a-{n}", "a-0" if n % 2 else None)
            database.execute("INSERT INTO assets SELECT tree_id, 'r', '', 'A', '', '' FROM mapped_trees")
            database.set_progress_handler(lambda: next(counted) < 0, 100)
            all_trees(database)
        return next(counted)

    assert steps(20) < 5 * steps(10)
