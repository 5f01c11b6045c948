import cv2
import numpy as np
import pytest

from edge.inference.usability import BLACK, BLURRED, FOGGED, OVEREXPOSED, TOO_DARK, picture_fault

SPOILERS = {
    BLACK: lambda image: np.random.default_rng(0).integers(0, 8, image.shape, np.uint8),
    TOO_DARK: lambda image: image // 10,
    OVEREXPOSED: lambda image: cv2.convertScaleAbs(image, alpha=6, beta=160),
    FOGGED: lambda image: cv2.convertScaleAbs(image, alpha=0.12, beta=185),
    BLURRED: lambda image: cv2.blur(image, (image.shape[1] // 25, 1)),
}
SETS = ["aerial/flight-brighton-beach", "aerial/flight-garfield-autumn", "street/kitti06-tree-row-drive"]


def pictures(folder, count):
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".png", ".webp"))
    return [cv2.imread(str(path)) for path in paths[:: len(paths) // count]]


@pytest.mark.parametrize("name", SETS)
def test_real_pictures_pass_and_each_way_of_spoiling_them_is_named(shared, name):
    for image in pictures(shared / "data" / name, 2):
        image = cv2.resize(image, (800, 800 * image.shape[0] // image.shape[1]), interpolation=cv2.INTER_AREA)
        assert picture_fault(image) is None
        assert [picture_fault(spoil(image)) for spoil in SPOILERS.values()] == list(SPOILERS)


def test_ground_without_trees_is_no_fault(shared):
    assert {picture_fault(image) for image in pictures(shared / "data/aerial/treeless", 20)} == {None}


def test_a_lens_cap_under_automatic_gain_is_black_and_strong_colours_are_not_overexposed():
    assert picture_fault(np.random.default_rng(0).normal(75, 12, (480, 640, 3)).astype(np.uint8)) == BLACK
    bars = 255 * np.array(list(np.ndindex(2, 2, 2))[1:], np.uint8)
    assert picture_fault(np.tile(bars.repeat(90, 0), (480, 1, 1))) != OVEREXPOSED
