from types import SimpleNamespace

import numpy as np
import pytest

from treescout.demo.rendering import KnownTree
from treescout.demo.trial import _verdict

SCENE = SimpleNamespace(trees=[KnownTree(0, 0, 10, 5), KnownTree(3, 0, 10, 5)], reach_m=2.0)


@pytest.mark.parametrize(
    ("logged_east_m", "found", "rest"),
    [
        ([], 0, "; 0 false."),
        ([0.5, 9], 1, ", a median 0.50 m off; 1 false."),
        pytest.param([-0.4, -0.1], 1, ", a median 0.10 m off; 1 false.", id="logged twice is found once"),
        pytest.param([1.2, -1.9], 2, ", a median 1.85 m off; 0 false.", id="one pair gives way to two"),
    ],
)
def test_trees_are_paired_one_to_one_within_reach(logged_east_m, found, rest):
    verdict = _verdict(SCENE, np.outer(logged_east_m, (1, 0)), ["unrated"] * len(logged_east_m))
    assert verdict == f"Found {found} of 2 known trees within 2 m{rest}"
