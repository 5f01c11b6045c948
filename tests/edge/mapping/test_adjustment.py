import numpy as np
import pytest

from edge.geometry.rotations import from_rotation_vectors
from edge.mapping.adjustment import TiePoints, tie_equations


@pytest.mark.parametrize("seed", range(5))
def test_ties_turn_a_frame_back_to_where_it_pointed(seed):
    rng = np.random.default_rng(seed)
    origins, points = np.array([[0, 0, 50.0], [12, 3, 50]]), rng.uniform([-20, -20, 0], [30, 20, 20], (30, 3))
    before, after = ((points - each) / np.linalg.norm(points - each, axis=1)[:, None] for each in origins)
    wrong = rng.normal(0, 0.02, 3)
    ties = TiePoints(np.ones(30, int), before, after @ from_rotation_vectors(-wrong).T)
    corrections = np.zeros((2, 6))
    for _ in range(5):
        information, gradient = tie_equations(ties, origins, corrections)
        corrections[1, :3] -= np.linalg.solve(information[6:9, 6:9], gradient[6:9])
    assert corrections[1, :3] == pytest.approx(wrong, abs=1e-4)
