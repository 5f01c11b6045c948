import cv2
import numpy as np

from edge.geometry.coverage import count_views, coverage_outlines

FRAME = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 0.06


def frames(downs, acrosses=None, but=lambda x, y: False):
    acrosses = np.arange(0.1, 0.9, 0.025) if acrosses is None else acrosses
    return np.array([FRAME + np.array([x, y]) for y in downs for x in acrosses if not but(x, y)])


def holds(rings, point):
    return sum(cv2.pointPolygonTest(ring.astype(np.float32), point, False) > 0 for ring in rings) % 2 == 1


def test_nothing_flown_covers_nothing():
    assert coverage_outlines(np.empty((0, 4, 2))).covered == coverage_outlines(frames([3.0])).covered == []


def test_overlapping_strips_leave_no_gap_even_round_a_corner():
    found = coverage_outlines(frames(np.arange(0.1, 0.9, 0.08), but=lambda x, y: x > 0.5 and y > 0.5))
    assert (holds(found.covered, (0.3, 0.3)), holds(found.covered, (0.8, 0.8)), found.gaps) == (
        True,
        False,
        [],
    )


def test_strips_too_far_apart_leave_a_gap_between_them():
    found = coverage_outlines(frames([0.3, 0.38, 0.56]))
    assert (len(found.gaps), holds(found.gaps, (0.5, 0.47)), holds(found.gaps, (0.5, 0.34))) == (
        1,
        True,
        False,
    )


def test_an_enclosed_hole_of_any_size_is_a_gap():
    found = coverage_outlines(
        frames(np.arange(0.1, 0.9, 0.08), but=lambda x, y: max(abs(x - 0.5), abs(y - 0.5)) < 0.28)
    )
    assert (holds(found.gaps, (0.5, 0.5)), holds(found.covered, (0.5, 0.5))) == (True, False)


def test_one_view_is_not_enough():
    assert coverage_outlines(frames([0.5], [0.3, 0.5])).covered == []


def test_views_add_up_except_where_a_frame_could_not_see():
    square = np.array([[0.5, 0.5], [7.5, 0.5], [7.5, 3.5], [0.5, 3.5]])
    hidden = np.full((2, 1, 4, 2), np.nan)
    hidden[1, 0] = [[5.5, 0.5], [7.5, 0.5], [7.5, 3.5], [5.5, 3.5]]
    views = count_views(np.array([square, square]), 10, hidden)
    assert views[2].tolist() == [2, 2, 2, 2, 2, 1, 1, 1, 0, 0]
    assert not views[4:].any()
