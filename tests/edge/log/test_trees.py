import pytest

import treescout
from edge.log.database import reading, writing
from edge.log.trees import Ruling, correct, ruling_of
from tests.surveys import drive


@pytest.fixture
def log(tmp_path):
    return drive().locate(tmp_path)


def test_corrections_show_in_the_trees_outlive_solving_again_and_can_be_undone(log):
    before = treescout.read_trees(log)
    gone, regraded = before[0], next(tree for tree in before[1:] if tree.health == "healthy")
    with writing(log) as database:
        undo = correct(database, gone.tree_id, Ruling("rejected"))
        correct(database, regraded.tree_id, Ruling("confirmed", "dead", "Tilia"))
    treescout.locate(log)
    after = {tree.tree_id: tree for tree in treescout.read_trees(log)}
    assert len(after) == len(before) - 1
    tree = after[regraded.tree_id]
    assert (tree.health, tree.label, tree.health_confidence, tree.species) == ("dead", "dead", 1, "Tilia")
    with writing(log) as database:
        assert correct(database, gone.tree_id, undo) == Ruling("rejected")
        assert ruling_of(database, gone.tree_id) == Ruling()
    assert treescout.read_trees(log)[0] == gone


def test_a_later_survey_outranks_a_regrade(log):
    tree = next(tree for tree in treescout.read_trees(log) if tree.health == "dead")
    with writing(log) as database:
        correct(database, tree.tree_id, Ruling("confirmed", "healthy"))
        database.execute("UPDATE mapped_trees SET last_seen = '2027-06-02T09:00:00.000Z'")
    assert {each.tree_id: each.health for each in treescout.read_trees(log)}[tree.tree_id] == "dead"


def test_a_correction_finds_its_tree_again_after_a_solving_that_lost_it(log):
    tree = max(treescout.read_trees(log), key=lambda tree: tree.views)
    with writing(log) as database:
        correct(database, tree.tree_id, Ruling("rejected"))
        database.execute("DELETE FROM mapped_trees")
    treescout.locate(log)
    with reading(log) as database:
        assert database.execute(
            "SELECT (SELECT count(*) FROM mapped_trees) - count(*) FROM trees"
        ).fetchone() == (1,)


def test_an_unknown_tree_is_refused(log):
    with writing(log) as database, pytest.raises(treescout.TreeScoutError, match="no tree T1"):
        correct(database, "T1", Ruling("rejected"))
