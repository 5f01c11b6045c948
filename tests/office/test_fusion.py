import numpy as np
import pytest

from edge.geometry.geodesy import positions_at
from office.coverage import united
from office.merge.fusion import fuse
from office.point_index import TreePoints, to_ecef


@pytest.mark.parametrize("seed", range(4))
def test_blocks_of_a_plantation_that_only_abut_are_not_drawn_over_one_another(seed):
    rng = np.random.default_rng(seed)
    grid = np.stack(np.meshgrid(*[np.arange(50) * 6.0] * 2), -1).reshape(-1, 2)
    corners = [(0, 0), (0, 300), (300, 0), (300, 300)]
    blocks = [corner + grid + rng.uniform(-1.6, 1.6, grid.shape) + rng.normal(0, 1, 2) for corner in corners]
    at_m = to_ecef(positions_at((60.2, 24.9), np.vstack(blocks)))
    maps = [slice(n * len(grid), (n + 1) * len(grid)) for n in range(len(blocks))]
    observed = TreePoints(at_m, np.full(len(at_m), 2.2), np.full(len(at_m), 4.0))
    tree, trees, _ = fuse(observed, maps, [united([])] * len(maps), lambda: None)
    assert len(trees) >= len(at_m) - 10
    assert np.linalg.norm(trees.at_m[tree] - at_m, axis=1).max() < 1


def test_streets_that_only_lie_side_by_side_or_end_to_end_are_not_drawn_over_one_another():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        along_m = rng.uniform(0.5, 1.5, 120).cumsum() * rng.uniform(3, 9)
        first, second = np.split(np.column_stack([np.tile([0, 16], 60), along_m]), 2)
        if seed % 2:
            second += (45, -second[0, 1])
        at_m = to_ecef(positions_at((60.2, 24.9), np.vstack([first, second]) + rng.normal(0, 0.3, (120, 2))))
        observed = TreePoints(at_m, np.full(120, 2.2), np.full(120, 4.0))
        tree, trees, _ = fuse(observed, [slice(0, 60), slice(60, 120)], [united([])] * 2, lambda: None)
        assert np.linalg.norm(trees.at_m[tree] - at_m, axis=1).max() < 10
