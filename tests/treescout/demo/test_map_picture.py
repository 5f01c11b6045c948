import numpy as np
from PIL import ImageColor

from treescout.demo.map_picture import FOOTER_PX, HEALTH_COLOURS, draw_map
from treescout.demo.rendering import KnownTree

TRACK_M = np.array([[0.0, 0.0], [50.0, 0.0]])
KNOWN = [KnownTree(10, 10, 9, 5)]


def test_a_map_is_drawn_even_with_no_logged_tree():
    assert draw_map("Title", "Caption", TRACK_M, KNOWN, np.empty((0, 2)), []).width > 0


def test_north_is_up_east_is_right_and_both_have_one_scale():
    picture = draw_map("", "", TRACK_M, KNOWN, np.array([[20.0, 5.0], [40.0, 25.0]]), ["damaged", "unrated"])
    pixels = np.asarray(picture)[:-FOOTER_PX]
    south_west, north_east = (
        np.argwhere((pixels == ImageColor.getrgb(HEALTH_COLOURS[health][0])).all(2)).mean(0)
        for health in ("damaged", "unrated")
    )
    down, right = north_east - south_west
    assert right > 100
    assert abs(right + down) < 2
