import numpy as np
import pytest

from edge.inference.detections import Detections
from edge.inference.scaling import search_scale


def test_the_search_finds_the_scale_at_which_the_detector_is_sure():
    def find(image):
        score = np.full(20, 0.9 if image.shape[1] == 200 else 0.4)
        return Detections(
            np.array([[0, 0, 1, 1]] * 20) * (image.shape[1::-1] * 2) / 5, score, np.ones((20, 1))
        )

    assert search_scale(find, 0.1, [(np.zeros((300, 400, 3), np.uint8), 0.1)]) == pytest.approx(0.6, abs=0.05)
