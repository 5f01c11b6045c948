import numpy as np
import pytest

from edge.inference.detections import Detections
from training.evaluation import best_threshold, evaluate

A, B, ELSEWHERE = [0, 0, 10, 10], [20, 0, 30, 10], [50, 50, 60, 60]


def pair(found, truth):
    xyxy = np.array([box for box, _ in found], float).reshape(-1, 4)
    score = np.array([score for _, score in found], float)
    return Detections(xyxy, score, np.ones((len(found), 1))), np.array(truth, float).reshape(-1, 4)


@pytest.mark.parametrize(
    ("found", "truth", "precision", "recall"),
    [
        ([], [], 0, 0),
        ([], [A], 0, 0),
        ([(A, 0.9)], [], 0, 0),
        ([(A, 0.4)], [A], 0, 0),
        ([(A, 0.9)], [A, B], 1, 0.5),
        ([(A, 0.9), (A, 0.8)], [A], 0.5, 1),
        ([([0, 0, 10, 5], 0.9)], [A], 1, 1),
        ([([0, 0, 10, 4.9], 0.9)], [A], 0, 0),
    ],
)
def test_precision_and_recall_at_a_threshold(found, truth, precision, recall):
    figures = evaluate([pair(found, truth)], threshold=0.5)
    assert (figures.precision, figures.recall) == (precision, recall)


def test_average_precision_and_best_threshold_of_a_worked_case():
    images = [pair([(A, 0.9), (ELSEWHERE, 0.8)], [A]), pair([(ELSEWHERE, 0.1), (B, 0.7)], [B])]
    figures = evaluate(images, best_threshold([images]))
    assert figures.average_precision == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert (figures.threshold, figures.f1) == (0.41, pytest.approx(0.8))


def test_a_small_set_has_as_much_say_in_the_threshold_as_a_large_one():
    large, small = [pair([(A, 0.9), (ELSEWHERE, 0.4)], [A])] * 20, [pair([(A, 0.3)], [A])]
    assert best_threshold([large + small]) > 0.4
    assert best_threshold([large, small]) <= 0.3
