import numpy as np
import pytest

from edge.geometry.geodesy import offsets_m, positions_at, step_m

ORIGINS = [(0, 0), (60.17, 24.94), (-16.8, 179.9999), (-16.8, -180), (89.9999, 30), (90, 0), (-90, 0)]


@pytest.mark.parametrize(
    ("start", "end", "east_north_m"),
    [
        ((10, 20), (10, 20), (0, 0)),
        ((0, 0), (0, 0.001), (111.319, 0)),
        ((0, 0), (0.001, 0), (0, 110.574)),
        ((60, 10), (60, 9.999), (-55.800, 0)),
        ((60, 10), (59.999, 10), (0, -111.412)),
        pytest.param((0, 179.9995), (0, -179.9995), (111.319, 0), id="across longitude 180"),
        pytest.param((89.9995, 0), (89.9995, 180), (0, 111.694), id="over the pole"),
    ],
)
def test_worked_steps(start, end, east_north_m):
    assert step_m(*start, *end) == pytest.approx(east_north_m, abs=0.002)
    assert offsets_m(start, np.array([end], float))[0] == pytest.approx(east_north_m, abs=0.002)


@pytest.mark.parametrize("count", [0, 1, 50])
@pytest.mark.parametrize("origin", ORIGINS)
def test_positions_and_offsets_undo_each_other(origin, count):
    east_north_m = np.random.default_rng(0).normal(0, 5000, (count, 2))
    positions = positions_at(origin, east_north_m)
    assert (np.abs(positions) <= (90, 180)).all()
    assert offsets_m(origin, positions) == pytest.approx(east_north_m, abs=1e-6)


def test_arguments_are_left_as_they_were():
    positions = np.array([[1.0, 2.0], [3.0, 4.0]])
    offsets_m((0, 0), positions)
    positions_at((0, 0), positions)
    assert positions.tolist() == [[1, 2], [3, 4]]
