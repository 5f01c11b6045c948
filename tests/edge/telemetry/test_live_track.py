import math

import numpy as np
import pytest

from edge.geometry.geodesy import positions_at, step_m
from edge.telemetry.live_track import KEPT_S, Angles, CourseFilter, Fix, SensorBuffer

ORIGIN = (50.0, 8.0)


def fix(moment_s, east_m, north_m, heading_deg=math.nan, speed_m_s=math.nan):
    place = positions_at(ORIGIN, np.array([[east_m, north_m]], float))[0]
    return Fix(moment_s, *place, heading_deg=heading_deg, speed_m_s=speed_m_s)


def trail(*readings):
    made = SensorBuffer()
    for reading in readings:
        made.add(reading)
    return made


def place_m(found):
    return step_m(*ORIGIN, found.latitude, found.longitude)


def test_a_frame_gets_a_forecast_and_then_the_real_thing():
    fixes = trail(fix(0, 0, 0), fix(1, 10, 0))
    forecast, final = fixes.at(1.5, 1.5)
    assert not final
    assert place_m(forecast) == pytest.approx([15, 0], abs=0.01)
    fixes.add(fix(2, 16, 0))
    found, final = fixes.at(1.5, 2.1)
    assert final
    assert place_m(found) == pytest.approx([13, 0], abs=0.01)


@pytest.mark.parametrize(
    ("readings", "moment_s", "now_s"),
    [
        ([], 1, 1),
        ([fix(2, 0, 0)], 1, 2),
        ([fix(0, 0, 0)], 3, 3),
        ([fix(0, 0, 0)], 0.5, 4),
        ([fix(0, 0, 0), fix(4, 40, 0)], 1, 4),
        ([fix(0, 0, 0), Fix(1)], 0.5, 1),
        ([Fix(0), fix(1, 0, 0)], 0.5, 1),
        ([fix(0, 0, 0), Fix(1, 0, 0)], 0.5, 1),
        ([fix(0, 0, 0), Fix(1, 91, 8)], 0.5, 1),
    ],
)
def test_an_absent_stale_or_null_fix_places_nothing(readings, moment_s, now_s):
    assert trail(*readings).at(moment_s, now_s) == (None, True)


@pytest.mark.parametrize("side", [1, -1])
def test_a_corner_is_not_cut(side):
    def on_circle(time_s):
        turn = time_s * 8 / 12  # 8 m/s round a radius of 12 m, where a chord is 0.66 m off
        return side * 12 * (1 - math.cos(turn)), 12 * math.sin(turn), side * math.degrees(turn) % 360

    found, _ = trail(*(fix(t, *on_circle(t), 8) for t in (0, 1))).at(0.5, 1)
    assert [*place_m(found), found.heading_deg] == pytest.approx(on_circle(0.5), abs=0.03)


def test_braking_is_followed():
    found, _ = trail(fix(0, 0, 0, 0, 10), fix(1, 0, 8, 0, 6)).at(0.5, 1)
    assert place_m(found) == pytest.approx([0, 4.5], abs=0.01)


def test_longitude_and_angles_wrap():
    assert abs(trail(Fix(0, 9, 179.9999), Fix(1, 9, -179.9999)).at(0.5, 1)[0].longitude) == pytest.approx(180)
    found, _ = trail(Angles(0, 350, -80, 170, False), Angles(1, 20, -90, -160, False)).at(0.5, 1)
    assert (found.yaw_deg, found.pitch_deg, found.roll_deg) == pytest.approx((5, -85, -175))


def test_old_readings_are_forgotten():
    assert trail(*(Fix(t, 1, 1) for t in range(1000))).count_since(0) == KEPT_S + 1


def test_heading_is_held_at_a_standstill():
    course, rng = CourseFilter(), np.random.default_rng(0)
    assert math.isnan(course.update(fix(0, 0, 0, 123, 0.2)).heading_deg)
    assert course.update(fix(1, 2, 0, 90, 4)).heading_deg == 90
    parked = [
        fix(t, 2 + rng.normal(0, 1.5), rng.normal(0, 1.5), rng.uniform(0, 360), 0.1) for t in range(2, 200)
    ]
    assert {course.update(each).heading_deg for each in parked} == {90}


@pytest.mark.parametrize(("speed_m_s", "stated"), [(10, math.nan), (0.6, 0.6)])
def test_heading_comes_from_the_track_without_a_course_or_at_a_crawl(speed_m_s, stated):
    course = CourseFilter()
    headings = [course.update(fix(t, -t * speed_m_s, 0, 5, stated)).heading_deg for t in range(10)]
    assert headings[-1] == pytest.approx(270, abs=0.1)


def test_a_parked_fix_that_drifts_faster_than_its_stated_speed_turns_nothing():
    course = CourseFilter()
    course.update(fix(0, 0, 0, 10, 4))
    assert {course.update(fix(t, 1.5 * t, 0, 300, 0.3)).heading_deg for t in range(1, 9)} == {10}
