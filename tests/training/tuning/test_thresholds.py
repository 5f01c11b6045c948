import numpy as np
import pytest

from edge.errors import TreeScoutError
from edge.inference.detections import Detections
from training.evaluation.metrics import Truth
from training.tuning.thresholds import search_grid


def boxes(lefts):
    return np.array([[left, 0, left + 10, 10] for left in lefts], np.float32)


@pytest.fixture(scope="module")
def grid():
    # The trees at 0 and 7 overlap by 0.18, and the box at 104 is a duplicate that overlaps by 0.43.
    found = {0: 0.9, 7: 0.85, 100: 0.8, 104: 0.75, 500: 0.5, 600: 0.4, 700: 0.3, 200: 0.2}
    detections = Detections(boxes(found), np.array(list(found.values())), np.ones((8, 1)))
    return search_grid([[(detections, boxes([0, 7, 100, 200, 300]))]], 0.5)


def test_the_best_pair_keeps_neighbours_and_drops_duplicates(grid):
    best = grid.best_f1()
    assert 0.18 < best.nms_iou < 0.43
    assert 0.5 < best.threshold <= 0.8
    assert (best.precision, best.recall) == (1, 0.6)


def test_precision_and_recall_can_be_balanced(grid):
    choice = grid.balanced()
    assert choice.precision == choice.recall == 0.6


def test_a_chosen_recall_is_met_or_refused(grid):
    choice = grid.with_recall(0.7)
    assert (choice.precision, choice.recall) == pytest.approx((4 / 7, 0.8))
    with pytest.raises(TreeScoutError, match=r"the most is 0\.800"):
        grid.with_recall(0.9)


def test_a_wrong_class_counts_only_when_classes_are_named():
    found = Detections(boxes([0, 100]), np.array([0.9, 0.9]), np.array([[1.0, 0], [1, 0]]))
    sets = [[(found, Truth(boxes([0, 100]), np.array([0, 1])))]]
    assert [search_grid(sets, 0.5, classes).best_f1().f1 for classes in ([], [0, 1], [1])] == [1, 0.5, 0]
