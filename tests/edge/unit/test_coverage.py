import shutil

import numpy as np
import pytest

from edge.geometry.pose import Pose
from edge.log.database import reading, writing
from edge.sources.state import FixState
from edge.unit.coverage import CoverageReader
from edge.unit.supervisor import ROUTE_DELAY_S, RouteRecorder
from tests.surveys import START

HERE, SOON_S = (57.0, 12.0), START.timestamp() + 600


@pytest.fixture
def log(flown, tmp_path):
    return shutil.copyfile(flown, tmp_path / "survey.db")


def read(log, here=HERE, utc_s=SOON_S, reader=None):
    with reading(log) as database:
        return (reader or CoverageReader("aerial", [""])).read(database, here, utc_s)


def change(log, statement):
    with writing(log) as database:
        database.execute(statement)


def test_black_frames_cover_nothing_and_their_gap_outlasts_a_restart(log):
    assert read(log).in_words.startswith("No gaps in")
    change(log, "UPDATE frames SET fault = 'black (lens cap?)'")
    after_restart = read(log)
    assert (after_restart.covered, after_restart.in_words[:8]) == ([], "1 gap of")


@pytest.mark.parametrize("elsewhere", [{"utc_s": SOON_S + 86_400}, {"here": (57.1, 12.0)}])
def test_another_day_or_site_covers_nothing_of_this_one(log, elsewhere):
    assert read(log, **elsewhere).in_words == "Nothing covered yet"


def test_reading_as_frames_come_gives_what_reading_them_at_once_does(log, flown):
    reader = CoverageReader("aerial", [""])
    change(log, "DELETE FROM frames WHERE frame > 20")
    part, whole = read(log, reader=reader), read(flown, reader=reader)
    assert (
        part.covered[0].area < whole.covered[0].area == pytest.approx(read(flown).covered[0].area, rel=0.01)
    )


def test_a_parked_unit_goes_nowhere_and_a_moving_one_is_logged_after_its_frames():
    recorder, rng = RouteRecorder(), np.random.default_rng(0)

    def due(north_m, speed_m_s, now_s):
        return recorder.due(FixState("gps", Pose(57 + north_m / 111_000, 12), speed_m_s=speed_m_s), now_s)

    assert sum(len(due(rng.normal(0, 5), 0.1, now_s)) for now_s in range(100)) == 1
    assert due(50, 10, 100) == []
    assert len(due(50, 10, 100 + ROUTE_DELAY_S)) == 1
