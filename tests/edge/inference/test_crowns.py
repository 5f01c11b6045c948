import numpy as np
import pytest

from edge.inference.crowns import crop_crowns

# Each pixel holds its own column and row.
IMAGE = np.dstack([*np.meshgrid(np.arange(200), np.arange(100)), np.zeros((100, 200))]).astype(np.uint8)


def test_no_boxes_give_no_crops():
    assert crop_crowns(IMAGE, np.zeros((0, 4)), 8).shape == (0, 8, 8, 3)


def test_a_box_of_the_crop_size_is_copied_exactly():
    assert (crop_crowns(IMAGE, np.array([[30.2, 9.8, 38.2, 17.8]]), 8)[0] == IMAGE[10:18, 30:38]).all()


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
    crop = crop_crowns(IMAGE, np.array([xyxy]), 8)[0]
    assert crop.mean(axis=(0, 1))[:2] == pytest.approx(centre, abs=0.5)


def test_fine_detail_in_a_large_crown_is_averaged_rather_than_aliased():
    stripes = np.zeros((80, 80, 3), np.uint8)
    stripes[:, ::5] = 250
    assert (crop_crowns(stripes, np.array([[0, 0, 80, 80]]), 8) == 50).all()
