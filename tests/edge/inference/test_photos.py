import cv2
import numpy as np
import pytest

from edge.inference.photos import WIDE_PX, cut_photo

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
def test_a_street_photo_shows_nothing_below_the_crown_and_no_detail_beside_it(top, heads):
    image = np.random.default_rng(0).integers(0, 2, (600, 800, 1), np.uint8).repeat(3, 2) * 255
    image[heads:] = RED
    photo = cut_photo(image, np.array([300, top, 420, 500], float), "street")
    for jpeg in photo.crown, photo.wide:
        assert np.ptp(decoded(jpeg), axis=2).max() < 10
    steps = abs(np.diff(decoded(photo.wide)[..., 0].astype(int))).mean(0)
    left, right = (round(share * len(steps)) for share in photo.box[::2])
    assert max(steps[: left - 8].max(), steps[right + 8 :].max()) < steps[left + 2 : right - 2].min() / 10
