import numpy as np
import pytest

from edge.geometry.pose import ImageMotion
from edge.sources.preparation import Odometer

UP_M, STEP_M = 80.0, 15.0


def measured_drops_m(true_drops_m, fix_errors_m):
    """Along a straight strip, with one more fix than steps."""
    odometer = Odometer(level_m=0)
    for drop_m, error_m in zip(true_drops_m, np.diff(fix_errors_m), strict=True):
        odometer.update(ImageMotion(0, 0, STEP_M / drop_m), np.array([error_m, STEP_M]), UP_M)
        yield odometer.drop_m(UP_M)


@pytest.mark.parametrize("error_m", [20, 40, -60])
def test_one_wild_fix_does_not_move_the_canopy(error_m):
    errors_m = [0] * 6 + [error_m] + [0] * 6
    assert list(measured_drops_m([60] * 12, errors_m)) == pytest.approx([60] * 12)


@pytest.mark.parametrize(("after_m", "frames_late"), [(70, 1), (120, 2), (30, 2)])
def test_a_real_step_in_the_canopy_is_soon_followed(after_m, frames_late):
    drops_m = list(measured_drops_m([60] * 6 + [after_m] * 6, [0] * 13))
    assert drops_m == pytest.approx([60] * (6 + frames_late) + [after_m] * (6 - frames_late))
