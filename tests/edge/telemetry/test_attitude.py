import numpy as np
import pytest

from edge.geometry.geodesy import positions_at
from edge.geometry.pose import Pose
from edge.telemetry.attitude import headings_deg
from edge.telemetry.track import Track


def headings(east_north_m, origin=(60.0, 25.0)):
    positions = positions_at(origin, np.array(east_north_m, float))
    return headings_deg(Track.from_poses([Pose(*position, n) for n, position in enumerate(positions)]))


def test_a_parked_receiver_has_no_heading():
    assert np.isnan(headings([(0, 0)])).all()
    assert np.isnan(headings([(0.05 * n, 0) for n in range(200)])).all()


def test_heading_is_true_across_longitude_180():
    assert headings([(5 * n, -5 * n) for n in range(9)], (-17, 179.9999)) == pytest.approx(
        [135] * 9, abs=0.01
    )


def test_heading_is_held_at_a_standstill():
    waiting = np.random.default_rng(0).normal((40, 0), 0.5, (60, 2))
    found = headings([*((5 * n, 0) for n in range(9)), *waiting, *((45 + 5 * n, 0) for n in range(9))])
    assert found == pytest.approx([90] * len(found), abs=0.01)


def test_the_ends_of_strips_keep_their_strips_heading():
    out, back = [(0, 15 * n) for n in range(5)], [(25, 60 - 15 * n) for n in range(5)]
    assert (headings(out + back) + 1) % 360 - 1 == pytest.approx([0] * 5 + [180] * 5, abs=0.01)


def test_a_curve_is_followed_without_lag():
    turned = np.arange(0, 3, 0.05)
    found = headings(np.column_stack([22 * np.sin(turned), 22 * np.cos(turned)]))
    assert found[4:-6] == pytest.approx(90 + np.degrees(turned[4:-6]), abs=0.3)
