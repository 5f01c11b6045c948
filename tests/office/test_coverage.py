import numpy as np
import pytest

from edge.geometry.geodesy import positions_at
from edge.log.database import reading, writing
from office.coverage import read_coverage
from tests import surveys
from tests.forests import logged


def held(log, origin, *at_m):
    with reading(log) as database:
        return read_coverage(database).contains(positions_at(origin, np.array(at_m, float))).tolist()


@pytest.mark.parametrize("origin", [(52.25, -1.5), (-16.8, 179.9996)])
def test_the_area_is_what_three_frames_showed(tmp_path, origin):
    log = logged(tmp_path / "a.db", [], origin=origin)
    with reading(log) as database:
        coverage = read_coverage(database)
    assert coverage.hectares == pytest.approx(122 * 120 / 1e4, rel=0.04)
    assert coverage.area.is_valid
    assert max(map(abs, [*coverage.area.bounds, *coverage.track.bounds])) <= 180
    assert held(log, origin, (0, 0), (100, 97), (50, 103), (110, 40)) == [True, True, False, False]


def test_a_flights_footprints_follow_its_trees_and_lost_frames_cover_nothing(tmp_path):
    scene = surveys.flight(strips=1)
    scene.logged[:, 4] = 0  # a stuck compass would turn each footprint's long side along the strip
    log = scene.locate(tmp_path)
    assert held(log, scene.origin, (60, 46), (60, 56), (-30, 0)) == [True, False, False]
    with writing(log) as database:
        database.execute("DELETE FROM mapped_trees")
    assert held(log, scene.origin, (60, 0)) == [False]


def test_a_drive_covers_both_verges_but_not_behind_a_hedge_of_trees(tmp_path):
    scene = surveys.drive(length_m=140)
    scene.trees = np.array([(7, north, 8, 4) for north in np.arange(40, 100, 4.5)])
    scene.grades, scene.views = ["healthy"] * len(scene.trees), np.zeros(len(scene.trees), int)
    log = scene.locate(tmp_path)
    places = (-15, 80), (7, 120), (15, 80), (-40, 80), (8, -10)
    assert held(log, scene.origin, *places) == [True, True, False, False, False]
