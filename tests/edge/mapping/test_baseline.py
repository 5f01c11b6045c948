import numpy as np
import pytest

from edge.geometry.geodesy import offsets_m, positions_at
from edge.mapping.baseline import three_station_trees

HOME = (48.0, 11.0)
ROAD_M = [(0, 0), (10, 0), (20, 0)]


def locate(stations_m, trees_m, origin=HOME, errors_deg=0.0):
    """Every station sights every tree."""
    ids = np.repeat(np.arange(len(stations_m)), len(trees_m))
    from_m = np.array(stations_m, float)[ids]
    towards_m = np.tile(np.array(trees_m, float), (len(stations_m), 1)) - from_m
    bearing_deg = np.degrees(np.arctan2(*towards_m.T)) + errors_deg
    positions, spread_m, owners = three_station_trees(positions_at(origin, from_m), ids, bearing_deg)
    return offsets_m(origin, positions), spread_m, owners


def test_no_sightings_give_no_trees():
    positions, spread_m, owners = three_station_trees(np.empty((0, 2)), np.empty(0, int), np.empty(0))
    assert (positions.shape, spread_m.shape, owners.shape) == ((0, 2), (0,), (0,))


@pytest.mark.parametrize("origin", [HOME, (-16.8, 179.9999), (78.2, 15.6)])
def test_three_stations_place_each_tree_and_no_ghost(origin):
    trees_m = [(4, 12), (19, 15)]
    found_m, spread_m, owners = locate(ROAD_M, trees_m, origin)
    assert len(found_m) == 2
    assert found_m[owners] == pytest.approx(np.tile(trees_m, (3, 1)), abs=0.01)
    assert spread_m.max() < 0.01


@pytest.mark.parametrize(
    ("stations_m", "tree_m", "errors_deg"),
    [
        pytest.param(ROAD_M[:2], (10, 12), 0, id="two stations"),
        pytest.param(ROAD_M, (10, 12), [0, 4, 0], id="rays that disagree"),
        pytest.param(ROAD_M, (10, 12), 180, id="rays that point away"),
        pytest.param(ROAD_M, (10, 55), 0, id="beyond the rays"),
        pytest.param(ROAD_M, (5, 4), 0, id="on the road between stations"),
        pytest.param([(0, 0)] * 12, (10, 12), 0, id="standing still"),
    ],
)
def test_no_tree_from(stations_m, tree_m, errors_deg):
    found_m, _, owners = locate(stations_m, [tree_m], errors_deg=errors_deg)
    assert len(found_m) == 0
    assert (owners == -1).all()


def test_crossings_within_the_angle_are_gathered_into_one_tree():
    found_m, spread_m, _ = locate(ROAD_M, [(10, 12)], errors_deg=[0, 0.5, 0])
    assert found_m == pytest.approx(np.array([[10, 12]]), abs=0.2)
    assert 0.01 < spread_m[0] < 0.3


def test_a_gap_in_the_track_is_not_road():
    stations = positions_at(HOME, np.array([*ROAD_M, (-80, 120)], float))
    bearing_deg = np.degrees(np.arctan2([10, 0, -10, 0], 12))
    assert len(three_station_trees(stations, np.arange(4), bearing_deg)[0]) == 1


def test_trees_a_thousand_kilometres_apart_are_both_exact():
    origins = [HOME, (48.0, 25.0)]
    stations = np.vstack([positions_at(origin, np.array(ROAD_M, float)) for origin in origins])
    positions, _, owners = three_station_trees(stations, np.arange(6) * 7, np.tile([45.0, 0.0, 315.0], 2))
    for origin, tree in zip(origins, owners[::3], strict=True):
        assert offsets_m(origin, positions[[tree]])[0] == pytest.approx([10, 10], abs=0.01)


def test_every_tree_has_a_sighting_even_among_ghosts():
    trees_m = np.random.default_rng(0).uniform((0, 6), (80, 30), (14, 2))
    found_m, _, owners = locate([(east, 0) for east in range(0, 80, 10)], trees_m)
    assert set(owners) - {-1} == set(range(len(found_m)))
