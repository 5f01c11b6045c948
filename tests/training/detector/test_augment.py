from dataclasses import replace

import cv2
import numpy as np
import pytest

from training.detector.augment import CropSampler
from training.detector.data import Example
from training.detector.settings import Settings

PLAIN = Settings(colour=0, mosaic=0, mixup=0, crop_px=128)


def white_crown(background_weight=1.0):
    image = np.zeros((150, 200, 3), np.uint8)
    cv2.ellipse(image, (80, 60), (30, 18), 0, 0, 360, (255, 255, 255), -1)
    return Example(image, np.array([[50.0, 42, 111, 79]]), np.array([0]), 1.0, background_weight, 1.0)


def flat(level, number):
    image = np.full((400, 400, 3), level, np.uint8)
    return Example(image, np.array([[20.0, 20, 380, 380]]), np.array([number]), 1.0, 1.0, 1.0)


def crops(examples, settings, count=40):
    sampler = CropSampler(examples, settings)
    return [sampler.draw(np.random.default_rng(seed)) for seed in range(count)]


@pytest.mark.parametrize("view", ["aerial", "street"])
@pytest.mark.parametrize("mosaic", [0, 1])
def test_boxes_follow_their_crowns(view, mosaic):
    errors = []
    for crop in crops([white_crown()], replace(PLAIN, view=view, mosaic=mosaic, crop_px=256)):
        stats = cv2.connectedComponentsWithStats((crop.image[..., 0] > 160).astype(np.uint8))[2][1:]
        crowns = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        errors += [np.abs(crowns - box).max(axis=1).min() for box in crop.xyxy]
    assert len(errors) > 40
    assert np.percentile(errors, 70) < 2


def test_unboxed_ground_of_a_partly_labelled_set_does_not_count():
    for crop in crops([white_crown(background_weight=0)], replace(PLAIN, scale=1), 10):
        boxed = np.zeros((128, 128), bool)
        for left, top, right, bottom in crop.xyxy.round().astype(int):
            boxed[top:bottom, left:right] = True
        assert (crop.background_weight == boxed).all()


def test_masked_ground_does_not_count_wherever_the_crop_takes_it():
    image = np.zeros((300, 300, 3), np.uint8)
    image[:170, :140] = 255
    example = Example(image, np.zeros((0, 4)), np.zeros(0, int), 1.0, 1.0, 1.0, image[..., 0] > 0)
    drawn = crops([example], PLAIN)
    shade, weight = np.stack([c.image[..., 0] for c in drawn]), np.stack([c.background_weight for c in drawn])
    assert weight[shade == 255].mean() < 0.005
    assert weight[shade == 0].mean() > 0.99


def test_a_mosaic_shows_several_images_and_a_mixup_keeps_the_trees_of_both():
    examples = [flat(0, 0), flat(250, 1)]
    assert all(len(crop.xyxy) <= 1 for crop in crops(examples, PLAIN))
    mosaics = crops(examples, replace(PLAIN, mosaic=1))
    assert sum({0, 250} <= set(crop.image.flat) for crop in mosaics) > 30
    blends = crops(examples, replace(PLAIN, mixup=1, crop_px=256))
    mixed = [crop for crop in blends if set(crop.classes) == {0, 1}]
    assert len(mixed) > 10
    assert all(60 < np.median(crop.image) < 190 for crop in mixed)


def test_a_street_is_never_upside_down():
    image = np.zeros((128, 128, 3), np.uint8)
    image[:64] = 255
    example = Example(image, np.zeros((0, 4)), np.zeros(0, int), 1.0, 1.0, 1.0)
    for crop in crops([example], replace(PLAIN, view="street", scale=1)):
        assert crop.image[20, 64, 0] > crop.image[100, 64, 0]
