import cv2
import numpy as np
import pytest

from edge.geometry.camera import Camera
from edge.geometry.pose import Pose
from edge.inference.photos import WIDE_PX, cut_photo, horizon_share

RED = (0, 0, 255)


def decoded(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


@pytest.mark.parametrize(
    "box", [(300, 200, 360, 240), (0, 0, 50, 50), (100, 100, 700, 600), (799, 599, 800, 600)]
)
def test_the_box_says_where_the_crown_is_in_the_wide_photo(box):
    image = np.zeros((600, 800, 3), np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = 255
    photo = cut_photo(image, np.array(box, float), "aerial")
    wide = decoded(photo.wide)
    rows, columns = np.nonzero(wide[..., 1] > 100)
    found = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert np.multiply(photo.box, wide.shape[1::-1] * 2) == pytest.approx(found, abs=1.1)
    assert len(rows) < wide[..., 0].size
    assert max(wide.shape) <= WIDE_PX
    assert decoded(photo.crown).min() > 240


@pytest.mark.parametrize(("top", "heads"), [(100, 345), (0, 230)])
def test_a_street_photo_shows_the_trunk_but_no_detail_below_the_crown_or_beside_it(top, heads):
    image = np.random.default_rng(0).integers(0, 2, (600, 800, 1), np.uint8).repeat(3, 2) * 255
    image[heads:500, 350:370] = RED
    photo = cut_photo(image, np.array([300, top, 420, 500], float), "street")
    assert np.ptp(decoded(photo.crown), axis=2).max() < 10
    wide = decoded(photo.wide).astype(int)
    left, first, right, foot = np.rint(np.multiply(photo.box, wide.shape[1::-1] * 2)).astype(int)
    assert wide[foot - 25, (left + right) // 2] == pytest.approx(RED, abs=40)
    below = first + round((foot - first) * (heads - top) / (500 - top)) + 8
    steps = abs(np.diff(wide[..., 1], axis=0))
    sharp = steps[first : below - 16, left + 2 : right - 2].mean()
    assert max(steps[below:].mean(), steps[:, : left - 8].mean(), steps[:, right + 8 :].mean()) < sharp / 10


@pytest.mark.parametrize("pitch_deg", [-10, 0, 10])
def test_a_head_beside_a_small_tree_is_not_kept_sharp(pitch_deg):
    def row(up_m):  # 6 m from a camera that is 1.5 m high
        return round(300 - 400 * np.tan(np.arctan((up_m - 1.5) / 6) - np.radians(pitch_deg)))

    image = np.full((600, 800, 3), 128, np.uint8)
    image[row(1.85) : row(1.6), 390:405] = RED
    box = np.array([340, row(3), 460, row(0)], float)
    horizon = horizon_share(Camera.from_fov(800, 600, 90), Pose(50, 8, pitch_deg=pitch_deg))
    assert horizon * 600 == pytest.approx(row(1.5), abs=1)
    assert np.ptp(decoded(cut_photo(image, box, "street").crown), axis=2).max() > 200
    crown = decoded(cut_photo(image, box, "street", horizon).crown)
    assert np.ptp(crown, axis=2).max() < 10
    assert len(crown) > (row(0) - row(3)) / 4
