import numpy as np

from edge.geometry.coverage import count_views


def test_views_add_up_except_where_a_frame_could_not_see():
    square = np.array([[0.5, 0.5], [7.5, 0.5], [7.5, 3.5], [0.5, 3.5]])
    hidden = np.full((2, 1, 4, 2), np.nan)
    hidden[1, 0] = [[5.5, 0.5], [7.5, 0.5], [7.5, 3.5], [5.5, 3.5]]
    views = count_views(np.array([square, square]), 10, hidden)
    assert views[2].tolist() == [2, 2, 2, 2, 2, 1, 1, 1, 0, 0]
    assert not views[4:].any()
