"""Not seeing is not evidence: surveys that saw badly, lie out of place, or came out of season."""

from collections import Counter

import cv2
import numpy as np
import pytest

import treescout
from edge.geometry.geodesy import positions_at
from edge.inference.season import OUT_OF_SEASON, STILL_GREEN
from edge.log.database import writing
from edge.log.tiles import TileGrid, save_tile
from edge.reconstruction.scene import MosaicTile
from office.compare import RegisterOptions, compare
from office.merge import merge
from office.point_index import TreePoints, to_ecef
from office.weak_trees import FAINT, weaknesses
from tests import surveys
from tests.forests import ORIGIN, forest, logged, places_m, rows, rule
from tests.office.test_compare import registered

TREES = np.random.default_rng(0).permutation(forest(jitter_m=2.5))
STREET = np.column_stack([np.tile([20, 36], 25), np.random.default_rng(1).uniform(5, 14, 50).cumsum() / 2])
LATER = "2027-06-01"


def changes(earlier, later):
    """The counts of each change, and the warnings."""
    result = compare(earlier, later, None, RegisterOptions(), save=False)
    return Counter(result.points.columns["change"]), " ".join(result.warnings)


def merged(*logs):
    return merge(logs, logs[0].with_name("merged.db"))


@pytest.mark.parametrize("found", [0.1, 0.3, 0.5])
def test_a_survey_that_missed_trees_all_over_makes_none_gone_and_none_new(tmp_path, found):
    seen = TREES[: int(found * len(TREES))]
    clear, fogged = logged(tmp_path / "a.db", TREES), logged(tmp_path / "fog.db", seen, day=LATER)
    said, warnings = changes(clear, fogged)
    assert said == {"unchanged": len(seen), "not looked at": len(TREES) - len(seen)}
    assert "fog.db found too few" in warnings
    result = merged(clear, fogged)
    assert (result.gone, sum(result.trees.values())) == (0, len(TREES))
    assert "fog.db found too few" in result.warnings[0]
    assert not changes(fogged, logged(tmp_path / "c.db", TREES, day="2028-06-01"))[0]["new"]


def test_a_thinning_and_a_clearing_are_still_gone(tmp_path):
    standing = TREES[20:][np.hypot(*(TREES[20:] - 40).T) > 18]
    logs = logged(tmp_path / "a.db", TREES), logged(tmp_path / "b.db", standing, day=LATER)
    assert changes(*logs)[0]["gone"] == merged(*logs).gone >= 0.9 * (len(TREES) - len(standing))


@pytest.mark.parametrize("trees", [TREES, STREET], ids=["wood", "street"])
@pytest.mark.parametrize("offset_m", [(0, 13), (-21, 8), (33, -36)])
def test_a_far_offset_is_taken_out_and_moves_no_known_tree(tmp_path, trees, offset_m):
    scatter_m = np.random.default_rng(2).normal(0, 0.3, trees.shape)
    first = logged(tmp_path / "a.db", trees)
    second = logged(tmp_path / "b.db", trees + offset_m + scatter_m, day=LATER, east_m=(-40, 130))
    said, warnings = changes(first, second)
    assert said == {"unchanged": len(trees)}
    result = merged(first, second)
    assert all("over 10 m from where they were mapped" in each for each in (warnings, *result.warnings))
    assert abs(places_m(treescout.read_trees(result.log)) - trees).max() < 1


def test_a_late_clock_that_doubles_a_stretch_of_street_makes_no_tree_new(tmp_path):
    street = STREET * (1, 0.9) - (0, 10)
    late = np.vstack([street + np.array([0, 12]), street[4:14] - (0, 12)])
    logs = logged(tmp_path / "a.db", street), logged(tmp_path / "b.db", late, day=LATER)
    said, warnings = changes(*logs)
    assert said.keys() == {"unchanged", "not looked at"}
    assert said["unchanged"] > 40
    assert "do not align" in warnings


def test_maps_that_do_not_align_claim_no_change(tmp_path):
    turned = (TREES - 40) @ np.array([[0.8, -0.6], [0.6, 0.8]]) + 40
    logs = logged(tmp_path / "a.db", TREES), logged(tmp_path / "b.db", turned, day=LATER, health="dead")
    said, warnings = changes(*logs)
    assert said == {"not looked at": 2 * len(TREES)}
    result = merged(*logs)
    assert (result.gone, result.seen_again) == (0, 0)
    assert "do not align" in warnings
    assert "do not align" in result.warnings[0]


def test_maps_that_only_abut_are_not_misaligned(tmp_path):
    west = TREES[:, 0] < 40
    assert not merged(
        logged(tmp_path / "a.db", TREES[west]), logged(tmp_path / "b.db", TREES[~west])
    ).warnings


def test_a_tree_that_was_placed_differently_is_neither_gone_nor_new(tmp_path):
    trees = forest(side=6, gap_m=14)
    moved = trees + np.eye(len(trees))[14, :, None] * (4.5, 0)
    logs = logged(tmp_path / "a.db", trees), logged(tmp_path / "b.db", moved, day=LATER)
    assert changes(*logs)[0] == {"unchanged": len(trees) - 1, "not looked at": 2}


@pytest.mark.parametrize(("score", "gone"), [(0.8, 1), (0.52, 0)])
def test_a_tree_that_was_barely_detected_is_not_gone_when_it_is_missed(tmp_path, score, gone):
    scene = surveys.flight(strips=2)
    first = scene.locate(tmp_path / "a")
    tree, row = max(scene.pairs(first), key=lambda pair: pair[0].views)
    with writing(first) as database:
        own = "SELECT sighting FROM members JOIN mapped_trees USING (landmark) WHERE tree_id = ?"
        database.execute(f"UPDATE sightings SET score = ? WHERE sighting IN ({own})", (score, tree.tree_id))
    scene.trees[row, :2], scene.logged[:, 0] = 1000, scene.logged[:, 0] + 365 * 86400
    second = scene.locate(tmp_path / "b")
    merge([first], tmp_path / "first.db")
    assert changes(first, second)[0]["gone"] == changes(tmp_path / "first.db", second)[0]["gone"] == gone
    assert merged(tmp_path / "first.db", second).gone == gone
    rule(first, tree.tree_id, "confirmed")
    assert changes(first, second)[0]["gone"] == merge([first, second], tmp_path / "sure.db").gone == 1


def with_mosaic(log, trees, brightness):
    """Dark crowns on a mottled lawn, on the one tile north-east of the origin."""
    picture = cv2.resize(np.random.default_rng(0).uniform(90, 150, (32, 32, 3)), (256, 256))
    for east, north in trees:
        cv2.circle(picture, (round(4 * east), round(256 - 4 * north)), 8, (30, 60, 40), cv2.FILLED)
    tile = MosaicTile(
        (picture * brightness).astype(np.uint8), np.ones((256, 256), np.uint8), np.full((128, 128), np.nan)
    )
    with writing(log) as database:
        save_tile(database, 1, TileGrid(ORIGIN), 0, 0, tile)
    return log


def test_a_tree_that_the_later_mosaic_still_shows_is_not_gone(tmp_path):
    trees = forest(side=5, gap_m=10) + 12
    first = with_mosaic(logged(tmp_path / "a.db", trees), trees, 1)
    second = logged(tmp_path / "b.db", np.delete(trees, [6, 18], 0), day=LATER)
    with_mosaic(second, np.delete(trees, 18, 0), 0.6)
    assert changes(first, second)[0] == {"unchanged": len(trees) - 2, "gone": 1, "not looked at": 1}
    assert rows(merged(first, second).log, "SELECT tree_id FROM gone_trees") == [("a-18",)]


def test_a_register_s_row_is_not_sure_of_a_tree_that_is_on_the_map_twice(tmp_path):
    log = logged(tmp_path / "a.db", [*STREET, STREET[9] + (0, 2.1)])
    register = registered(tmp_path / "r.csv", STREET, "A")
    result = compare(log, register, None, RegisterOptions()).points
    assert Counter(result.columns["status"]) == {"matched": len(STREET) - 1, "ambiguous": 1}
    assert result.columns["note"][9] == "could be a-9 or a-50"
    assert treescout.read_trees(log)[9].asset_id is None
    rule(log, "a-50", "rejected")
    assert compare(log, register, None, RegisterOptions()).points.counts["matched"] == len(STREET)


def relabelled(log, labels):
    with writing(log) as database:
        for landmark, label in labels.items():
            database.execute(
                "UPDATE mapped_trees SET health = ?, label = ? WHERE landmark = ?",
                (label.health or "unrated", label.name, landmark),
            )
    return log


def test_an_autumn_survey_replaces_no_summer_grade_and_makes_no_bare_tree_gone(tmp_path):
    summer = logged(tmp_path / "a.db", TREES, health=["damaged", "dead", *["healthy"] * (len(TREES) - 2)])
    autumn = logged(tmp_path / "b.db", TREES[:-9], day="2026-11-20", health="damaged")
    relabelled(autumn, {n: STILL_GREEN if n % 2 else OUT_OF_SEASON for n in range(len(TREES)) if n != 5})
    said, warnings = changes(summer, autumn)
    assert said == {"worse": 1, "unchanged": len(TREES) - 10, "not looked at": 9}
    assert "out of the leaf-on season" in warnings
    result = merged(summer, autumn)
    assert result.trees == {"healthy": len(TREES) - 3, "damaged": 2, "dead": 1, "unrated": 0}


@pytest.mark.parametrize(("day", "dead"), [(None, 0), ("2026-05-30", 0), (LATER, len(TREES))])
def test_an_orthomosaic_ranks_by_its_date_and_is_not_overruled_in_silence_without_one(tmp_path, day, dead):
    result = merged(
        logged(tmp_path / "a.db", TREES), logged(tmp_path / "o.db", TREES, day=day, health="dead")
    )
    assert result.trees["dead"] == dead
    assert ["o.db: with no date" in each for each in result.warnings] == [True] * (day is None)


@pytest.mark.parametrize(
    ("street", "views", "error_m", "cause"),
    [(True, 5, 3.0, FAINT), (True, 9, 3.0, None), (True, 5, 2.6, None), (False, 5, 3.0, None)],
)
def test_a_half_hidden_group_on_a_street_is_too_faint_to_be_gone_or_new(street, views, error_m, cause):
    trees = np.arange(len(STREET))
    group = (trees >= 20) & (trees < 28)
    at_m, crown_m = to_ecef(positions_at(ORIGIN, STREET)), np.full(len(trees), 4.0)
    points = TreePoints(at_m, np.where(group, error_m, 2.5), crown_m)
    causes = weaknesses(points, np.where(group, views, 10), np.full(len(trees), None, object), trees, street)
    assert set(causes[group]) == {cause}
    assert not causes[~group].any()
