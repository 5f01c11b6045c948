import numpy as np
import pytest

from edge.unit.route import MOST_POINTS, RouteRecorder


def driven(unit, speed_m_s, length_m, looks=lambda at_m: True, fixed=lambda at_m: True):
    """Eastwards, sampled twice a second."""
    follower, used = RouteRecorder(aerial=False), 0
    for tick, at_m in enumerate(np.arange(0, length_m + 1, speed_m_s / 2)):
        used += looks(at_m) and fixed(at_m)
        unit.move(at_m, 0)
        unit.set_camera(used=used)
        unit.set_fix(speed_m_s=speed_m_s, **({} if fixed(at_m) else {"pose": None}))
        follower.update(unit.snapshot(), 100 + tick / 2)
    return follower.route


@pytest.mark.parametrize("speed_m_s", [1, 10, 30])
def test_frames_that_come_once_a_second_leave_no_gap(posed, speed_m_s):
    route = driven(posed(), speed_m_s, 300, looks=lambda at_m: at_m % speed_m_s == 0)
    assert (route.gaps, route.length_m) == ((), pytest.approx(300, abs=3))


@pytest.mark.parametrize("lost", ["looks", "fixed"])
def test_a_stretch_with_no_frames_or_no_fix_is_one_gap(posed, lost):
    (gap,) = driven(posed(), 10, 300, **{lost: lambda at_m: not 100 < at_m < 200}).gaps
    assert gap == pytest.approx((100, 200), abs=6)


def test_one_blind_camera_of_two_makes_a_gap_that_grows(posed):
    unit = posed('[cameras.left]\nsource = "/dev/video0"\n[cameras.right]\nsource = "/dev/video1"')
    assert driven(unit, 10, 300).missed_m == pytest.approx(300, abs=1)


def test_a_parked_unit_goes_nowhere(posed):
    unit, follower, rng = posed(), RouteRecorder(aerial=False), np.random.default_rng(0)
    unit.set_fix(speed_m_s=0.1)
    for tick in range(500):
        unit.move(*rng.normal(0, 2, 2))
        follower.update(unit.snapshot(), tick / 2)
    assert (follower.route.length_m, follower.route.gaps) == (0, ())


def test_a_long_day_keeps_its_length_in_few_points(posed):
    route = driven(posed(), 10, 45_000)
    assert MOST_POINTS / 4 < len(route.points) <= MOST_POINTS + 1
    assert route.length_m == pytest.approx(45_000, rel=1e-3)
    assert np.diff(route.points[:, 2]).max() < 60
