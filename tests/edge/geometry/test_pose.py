import numpy as np
import pytest

from edge.geometry.pose import ImageMotion


@pytest.mark.parametrize(("right", "forward", "yaw_deg"), [(0, 0.2, 90), (0.2, 0, 0), (0, -0.2, -90)])
def test_flying_east_gives_the_yaw_and_height(right, forward, yaw_deg):
    motion, travel_m = ImageMotion(0, right, forward), np.array([16.0, 0.0])
    assert motion.yaw_deg(travel_m) == pytest.approx(yaw_deg)
    assert motion.drop_m(travel_m) == pytest.approx(80)
