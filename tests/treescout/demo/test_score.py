import numpy as np
import pytest

from treescout.demo.score import pair_trees


@pytest.mark.parametrize(
    ("logged_east_m", "errors_m", "false"),
    [
        ([], [], 0),
        ([0.5, 9], [0.5], 1),
        pytest.param([-0.4, -0.1], [0.1], 1, id="a tree logged twice is found once"),
        pytest.param([1.2, -1.9], [1.8, 1.9], 0, id="the nearest pair gives way to two pairs"),
    ],
)
def test_trees_are_paired_one_to_one_within_reach(logged_east_m, errors_m, false):
    score = pair_trees(np.outer(logged_east_m, (1, 0)), np.array([[0.0, 0.0], [3.0, 0.0]]), 2.0)
    assert (score.found, score.false) == (len(errors_m), false)
    assert score.errors_m == pytest.approx(errors_m)
