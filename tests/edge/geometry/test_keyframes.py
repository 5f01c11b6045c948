import numpy as np
import pytest

from edge.geometry.camera import Camera
from edge.geometry.keyframes import KeyframeRule, KeyframeSearch, rule_for_pictures, rule_for_sightings

SQUARE = Camera.from_fov(100, 100, 90)
NARROW = Camera.from_fov(200, 100, 90)  # its shorter side spans one range


@pytest.mark.parametrize(
    ("moved_m", "turned_deg", "due"),
    [
        ((0, 0), (0, 0), False),
        ((3, 3.9), (14, -14), False),
        ((3, 4), (0, 0), True),
        ((0, 0, 5), (0,), True),
        ((0, 0), (0, -15), True),
        ((0, 0), (350, 0), False),
    ],
)
def test_a_keyframe_is_due_after_a_full_step_or_turn(moved_m, turned_deg, due):
    assert KeyframeRule(5, 15).is_due(moved_m, turned_deg) == due


@pytest.mark.parametrize(
    ("rule", "step_m"),
    [
        (rule_for_pictures(NARROW, 90, stills=False), 20),
        (rule_for_pictures(SQUARE, 90, stills=False), 30),
        (rule_for_pictures(SQUARE, None, stills=False), 2),
        (rule_for_sightings(NARROW, 100), 7),
        (rule_for_sightings(NARROW, None), 0.9),
        (rule_for_sightings(None, None), 0.2),
    ],
)
def test_the_step_follows_the_footprint(rule, step_m):
    assert rule.step_m == pytest.approx(step_m)


@pytest.mark.parametrize(("intra_row", "chosen"), [(7, 10), (8, 8), (15, 15), (16, 10)])
def test_a_video_prefers_an_intra_frame_that_is_nearly_due(intra_row, chosen):
    path_m = np.column_stack([np.arange(30.0), np.zeros(30)])
    search = KeyframeSearch(path_m, np.zeros((30, 2)), np.arange(30) == intra_row)
    assert search.next_keyframe(KeyframeRule(10, 15), 0, 1) == chosen


def test_a_long_standstill_is_searched_to_its_end():
    path_m = np.zeros((1000, 2))
    search = KeyframeSearch(path_m, np.zeros((1000, 2)), None)
    assert search.next_keyframe(KeyframeRule(2, 15), 0, 1) == 1000
    path_m[700:] = 5
    assert search.next_keyframe(KeyframeRule(2, 15), 0, 1) == 700


@pytest.mark.parametrize("speed_m_s", [1, 3.5, 6, 8, 10, 14, 25])
@pytest.mark.parametrize("group", [15, 30, 60])
def test_a_street_video_keeps_its_keyframes_number_but_decodes_less(speed_m_s, group):
    frames = 40 * group
    path_m = np.column_stack([np.arange(frames) * speed_m_s / 30, np.zeros(frames)])
    search = KeyframeSearch(path_m, np.zeros((frames, 2)), np.arange(frames) % group == 0)

    def keyframes_and_decoded(rule):
        rows = [0]
        while (row := search.next_keyframe(rule, rows[-1], rows[-1] + 1)) < frames:
            rows.append(row)
        return rows, sum({row // group: row % group + 1 for row in rows}.values())

    even, before = keyframes_and_decoded(KeyframeRule(2, 15))
    crowded, after = keyframes_and_decoded(rule_for_pictures(SQUARE, None, stills=False))
    assert 0.95 * len(even) <= len(crowded) <= 1.4 * len(even)
    assert np.diff(path_m[crowded, 0]).max() < 4.2
    assert after <= before
    if (speed_m_s, group) == (10, 30):
        assert after < 0.65 * frames
