from dataclasses import replace

import cv2
import numpy as np
import pytest

from training.detector.augment import VARIATIONS, CropSampler
from training.detector.examples import Example


def white_crown(background_weight=1.0):
    image = np.zeros((150, 200, 3), np.uint8)
    cv2.ellipse(image, (80, 60), (30, 18), 0, 0, 360, (255, 255, 255), -1)
    return Example(image, np.array([[50.0, 42, 111, 79]]), np.array([0]), 1.0, background_weight, 1.0)


@pytest.mark.parametrize("view", ["aerial", "street"])
def test_boxes_follow_their_crowns(view, monkeypatch):
    monkeypatch.setattr("training.detector.augment.PLAIN_CHANCE", 1)
    sampler = CropSampler([white_crown()], VARIATIONS[view], 256)
    errors = []
    for seed in range(40):
        crop = sampler.draw(np.random.default_rng(seed))
        stats = cv2.connectedComponentsWithStats((crop.image[..., 0] > 160).astype(np.uint8))[2][1:]
        crowns = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        errors += [np.abs(crowns - box).max(axis=1).min() for box in crop.xyxy]
    assert len(errors) > 40
    assert np.percentile(errors, 80) < 2


def test_unboxed_ground_of_a_partly_labelled_set_does_not_count():
    still = replace(VARIATIONS["street"], largest_scale=1, largest_stretch=1, tilt_chance=0)
    crop = CropSampler([white_crown(background_weight=0)], still, 128).draw(np.random.default_rng(0))
    left, top, right, bottom = crop.xyxy[0].round().astype(int)
    assert crop.background_weight[top:bottom, left:right].all()
    assert crop.background_weight.sum() == (right - left) * (bottom - top)
