import numpy as np
import pytest

from edge.inference.detections import Detections
from training.evaluation.metrics import (
    ANY_OVERLAP,
    Truth,
    ap50_interval,
    best_threshold,
    confusion,
    evaluate,
    evaluate_classes,
    mean_figures,
    rank,
)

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


@pytest.mark.parametrize(("right", "wrong"), [(0, 15), (33, 27), (250, 190)])
def test_the_interval_is_what_the_black_pine_paper_samples(right, wrong):
    figures = evaluate([pair([(A, 0.9)], [A])] * right + [pair([], [A])] * wrong, 0.5)
    random = np.random.default_rng(0)
    u, v = random.gamma(right + 0.5, 2, 300_000), random.gamma(wrong + 1, 1, 300_000)
    assert figures.f1_interval == pytest.approx(np.quantile(u / (u + v), [0.025, 0.975]), abs=0.003)


def test_any_overlap_needs_shared_area_and_takes_each_tree_once():
    found = [([9, 9, 19, 19], 0.9), ([-9, 0, 1, 10], 0.8), ([30, 0, 40, 10], 0.7)]
    figures = evaluate([pair(found, [A, B])], 0.5, ANY_OVERLAP)
    assert (figures.right, figures.boxes) == (1, 3)


def test_a_box_on_unlabelled_ground_that_matches_nothing_is_not_counted():
    found, xyxy = pair([(A, 0.9), (B, 0.9), (ELSEWHERE, 0.9)], [A])
    ignored = np.zeros((64, 64), bool)
    ignored[:20] = True
    figures = evaluate([(found, Truth(xyxy, np.zeros(1, int), ignored))], 0.5)
    assert (figures.right, figures.boxes) == (1, 2)


def test_confusion_of_a_worked_case():
    found = Detections(np.array([A, ELSEWHERE, B], float), np.array([0.9, 0.9, 0.1]), np.eye(2)[[1, 0, 1]])
    counts = confusion([(found, Truth(np.array([A, B], float), np.array([0, 1])))], 2, 0.5)
    assert counts.tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_the_interval_of_ap_narrows_with_more_pictures():
    images = [pair([(A, 0.9)], [A]), pair([], [A])]
    few, many = (ap50_interval([rank(images * count)]) for count in (5, 80))
    assert few[0] < many[0] < 0.5 < many[1] < few[1]


@pytest.mark.parametrize("seed", range(4))
def test_average_precision_agrees_with_pycocotools(seed):
    """On a coarse grid, so that scores and overlaps tie."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    random, pairs, labelled, results = np.random.default_rng(seed), [], [], []
    for image in range(8):
        xywh = np.hstack([random.integers(0, 40, (12, 2)), random.integers(6, 14, (12, 2))])[: 2 * image]
        classes, crowd = random.integers(0, 3, len(xywh)), random.random(len(xywh)) < 0.15
        guesses = np.vstack([xywh, xywh, [[5, 5, 9, 9]]]) + random.integers(-1, 2, (2 * len(xywh) + 1, 4))
        said = np.where(random.random(len(guesses)) < 0.7, np.r_[classes, classes, 0], random.integers(4))
        score = random.integers(1, 20, len(guesses)) / 20
        xyxy, found = (
            each.reshape(-1, 2, 2).cumsum(1).reshape(-1, 4).astype(float) for each in (xywh, guesses)
        )
        truth = Truth(xyxy[~crowd], classes[~crowd], None, xyxy[crowd], classes[crowd])
        pairs.append((Detections(found, score, np.eye(4)[said]), truth))
        for box, kind, is_crowd in zip(xywh.tolist(), classes.tolist(), crowd.tolist(), strict=True):
            own = {"id": len(labelled) + 1, "area": 1, "iscrowd": is_crowd}
            labelled.append({"image_id": image, "category_id": kind, "bbox": box, **own})
        for box, kind, sure in zip(guesses.tolist(), said.tolist(), score, strict=True):
            results.append({"image_id": image, "category_id": kind, "bbox": box, "score": sure})
    coco = COCO()
    ids = [{"id": number} for number in range(8)]
    coco.dataset = {"info": {}, "images": ids, "categories": ids[:4], "annotations": labelled}
    coco.createIndex()
    theirs = COCOeval(coco, coco.loadRes(results), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    theirs.summarize()
    ours = mean_figures(evaluate_classes(pairs, 4, 0.5))
    assert [ours["ap50_95"], ours["ap50"]] == pytest.approx(theirs.stats[:2], abs=1e-9)
