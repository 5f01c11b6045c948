import numpy as np
import pytest

from edge.geometry.camera import Camera
from edge.geometry.lens_fitting import fitted, turned

LENS = Camera(width=400, height=300, fx=310, fy=300, cx=210, cy=140, distortion=(-0.1, 0.02, 0.01, -0.02))


def test_a_turned_lens_sees_the_same_rays():
    right, down, forward = LENS.unproject(np.array([50.0, 70.0]))
    assert turned(LENS, 1).unproject(np.array([300 - 70.0, 50.0])) == pytest.approx([-down, right, forward])


@pytest.mark.parametrize(
    ("size", "turns", "fx"),
    [((800, 600), 0, 620), ((300, 400), 1, 300), ((300, 400), 0, None), ((400, 225), 0, None)],
)
def test_only_the_same_shape_fits(size, turns, fx):
    lens = fitted(LENS, size, turns)
    assert (lens and lens.fx) == fx
