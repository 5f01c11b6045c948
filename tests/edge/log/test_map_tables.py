import numpy as np
import pytest

from edge.geometry.geodesy import positions_at
from edge.log.map_tables import cells_near, cells_of


@pytest.mark.parametrize("place", [(0, 0), (57, 12), (-16.8, 180), (89.99999, 40), (-45, -90)])
@pytest.mark.parametrize("reach_m", [8, 70])
def test_everything_within_reach_is_in_a_near_cell(place, reach_m):
    rng = np.random.default_rng(0)
    for centre in positions_at(place, rng.uniform(-60, 60, (50, 2))):
        angle = rng.uniform(0, 2 * np.pi, 30)
        around = positions_at(tuple(centre), reach_m * np.column_stack([np.sin(angle), np.cos(angle)]))
        assert np.isin(cells_of(around), cells_near(centre[None], reach_m)).all()
