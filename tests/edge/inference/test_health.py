"""Crops, references and the health network."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from edge.errors import InputError
from edge.inference.health import BATCH, HealthRater, class_probabilities, crop_crowns
from edge.inference.model_folder import find_model

# Each pixel holds its own column and row.
GRADIENT = np.dstack([*np.meshgrid(np.arange(200), np.arange(100)), np.zeros((100, 200))]).astype(np.uint8)

REFERENCES = [np.array([[1.0, 0], [-1, 0]]), np.array([[0, 1.0]])]

IMAGE = np.random.default_rng(0).integers(0, 255, (120, 160, 3), np.uint8)


def test_no_boxes_give_no_crops():
    assert crop_crowns(GRADIENT, np.zeros((0, 4)), 8).shape == (0, 8, 8, 3)


def test_a_box_of_the_crop_size_is_copied_exactly():
    assert (crop_crowns(GRADIENT, np.array([[30.2, 9.8, 38.2, 17.8]]), 8)[0] == GRADIENT[10:18, 30:38]).all()


@pytest.mark.parametrize(
    ("xyxy", "centre"),
    [
        ([20, 10, 120, 30], (69.5, 19.5)),
        ([-20, -20, 10, 10], (4.5, 4.5)),
        ([190, 90, 230, 130], (194.5, 94.5)),
        ([50, 50, 50, 50], (50, 50)),
        ([300, 300, 320, 320], (199, 99)),
    ],
)
def test_a_box_is_cut_at_the_edge_and_never_empty(xyxy, centre):
    crop = crop_crowns(GRADIENT, np.array([xyxy]), 8)[0]
    assert crop.mean(axis=(0, 1))[:2] == pytest.approx(centre, abs=0.5)


def test_fine_detail_in_a_large_crown_is_averaged_rather_than_aliased():
    stripes = np.zeros((80, 80, 3), np.uint8)
    stripes[:, ::5] = 250
    assert (crop_crowns(stripes, np.array([[0, 0, 80, 80]]), 8) == 50).all()


def test_no_embeddings_give_no_rows():
    assert class_probabilities(np.zeros((0, 2)), REFERENCES, 1).shape == (0, 2)


@pytest.mark.parametrize(
    ("embedding", "temperature", "first"),
    [
        ([5, 0], 2, np.e / (1 + np.e)),  # squared distances of 0 and 2
        ([-0.1, 0], 2, np.e / (1 + np.e)),
        ([1, 1], 2, 0.5),
        ([0, 0], 2, 0.5),
        ([0, 1], 1e-9, 0),
    ],
)
def test_the_nearest_reference_of_each_class_decides(embedding, temperature, first):
    probabilities = class_probabilities(np.array([embedding], float), REFERENCES, temperature)
    assert probabilities[0] == pytest.approx([first, 1 - first])


def test_a_short_reference_is_compared_with_the_first_numbers():
    assert class_probabilities(np.array([[0, 1.0, 9]]), REFERENCES, 0.01)[0] == pytest.approx([0, 1])


@pytest.fixture(scope="module")
def rater():
    return HealthRater(find_model("aerial"), "cpu")


def grades(rater, image, xyxy):
    return np.array([label.health for label in rater.spec.labels])[rater(image, xyxy).argmax(axis=1)]


def test_no_boxes_give_no_rows(rater):
    assert rater(IMAGE, np.zeros((0, 4))).shape == (0, len(rater.spec.labels))


def test_a_rating_depends_on_neither_its_batch_nor_its_thread(rater):
    corners = np.random.default_rng(1).uniform(-20, 140, (2 * BATCH + 1, 2))
    xyxy = np.hstack([corners, corners + 40])
    together = rater(IMAGE, xyxy)
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate(list(pool.map(lambda box: rater(IMAGE, box[None]), xyxy)))
    assert together.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert alone == pytest.approx(together, abs=1e-4)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda manifest: manifest.pop("health"), "has no health network"),
        (lambda manifest: manifest["health"].update(crop_px=7), "do not fit the network"),
        (lambda manifest: manifest["health"].update(temperature=0), "temperature"),
        (lambda manifest: manifest["health"]["references"].pop("dead"), "dead has no references"),
        (lambda manifest: manifest["health"]["references"]["dead"][0].pop(), "differ in length"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(tmp_path, spoil, cause):
    path = shutil.copytree(find_model("aerial").folder, tmp_path / "model") / "manifest.json"
    manifest = json.loads(path.read_text())
    spoil(manifest)
    path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=cause):
        HealthRater(find_model(path.parent), "cpu")


def test_an_unseen_larch_stand_is_graded_as_it_was_labelled(rater, shared):
    found, truth = [], []
    for path in (shared / "data/aerial/larch-casebearer/labels").glob("B03_*.txt"):
        image = cv2.imread(path.parents[1] / "images" / f"{path.stem}.jpg")
        rows = np.array(path.read_text().split(), float).reshape(-1, 5)
        rows = rows[rows[:, 0] > 0]
        centre, half = rows[:, 1:3] * len(image), rows[:, 3:] * len(image) / 2
        found.extend(grades(rater, image, np.hstack([centre - half, centre + half])))
        truth.extend(np.where(rows[:, 0] == 1, "healthy", "damaged"))
    right = np.array(found) == truth
    assert right[np.array(truth) == "healthy"].mean() > 0.78
    assert right[np.array(truth) == "damaged"].mean() > 0.85
