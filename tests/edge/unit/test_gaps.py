import numpy as np
import pytest
import shapely

from edge.geometry.coverage import covered_area
from edge.unit.gaps import aerial_gaps, street_gaps

WIDTH_M = 60.0
FOOTPRINT = np.array([[-30, -40], [30, -40], [30, 40], [-30, 40]])


def along(*corners, step_m=15.0):
    line = shapely.LineString(corners)
    return shapely.get_coordinates(line.interpolate(np.arange(0, line.length + 1, step_m)))


def strip(number, start_m=0, end_m=600):
    return [(start_m, 50 * number), (end_m, 50 * number)][:: -1 if number % 2 else 1]


def photos(numbers=range(6), but=lambda east, north: False, **ends):
    taken = np.vstack([along(*strip(number, **ends)) for number in numbers])
    return taken[[not but(*each) for each in taken]]


def gaps(taken, route=(), lost=lambda east, north: False, seed=0):
    """In a plane that is turned at random, with GPS noise. They are given back unturned."""
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    usable = [not lost(*each) for each in taken]
    taken = taken + rng.normal(0, 1, taken.shape)
    footprints = (taken[usable, None] + FOOTPRINT) @ turn
    covered = covered_area(
        taken[usable] @ turn, np.zeros(len(footprints)), footprints, 2, np.empty((0, 3)), 0
    )
    routes = [along(*route, step_m=5) @ turn] if route else []
    found = aerial_gaps(covered, [taken @ turn], routes, WIDTH_M)
    return [shapely.transform(gap, lambda points: points @ turn.T) for gap in found]


def mission(numbers=range(6), home=(-400, -300), run_in_m=40):
    return [home, *(end for each in numbers for end in strip(each, -run_in_m, 600 + run_in_m)), home]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("home", [(-400, -300), (-900, 0), (-1200, 120), (300, -500), (20, 20)])
def test_turns_and_the_way_to_the_site_are_no_gaps(home, seed):
    route = mission(home=home)
    assert gaps(photos(), route, seed=seed) == []
    assert gaps(along(*route), route, seed=seed) == []  # as video, which also covers the way there


def test_a_flight_has_no_gap_at_any_moment():
    taken = photos(range(3), end_m=200)
    assert [count for count in range(1, len(taken), 3) if gaps(taken[:count], seed=count)] == []


def test_the_inner_corner_of_a_site_is_no_gap():
    assert gaps(photos(but=lambda east, north: east > 250 and north > 120)) == []


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("numbers", [[0], range(6)])
@pytest.mark.parametrize("how", ["but", "lost"])
def test_missing_or_black_photos_in_an_outer_strip_are_one_gap(numbers, how, seed):
    def there(east, north):
        return north == 0 and 200 < east < 400

    taken = photos(numbers, but=there) if how == "but" else photos(numbers)
    (gap,) = gaps(taken, seed=seed, **({"lost": there} if how == "lost" else {}))
    assert gap.bounds[::2] == pytest.approx((210, 390), abs=8)


@pytest.mark.parametrize(
    ("missing", "inside"),
    [
        (lambda east, north: abs(east - 300) < 120 and 40 < north < 210, (300, 125)),
        (lambda east, north: north in (100, 150), (300, 125)),
        (lambda east, north: east > 480 and north in (100, 150), (560, 125)),  # on both sides of a turn
    ],
)
def test_a_hole_is_a_gap_until_it_is_flown_again(missing, inside):
    first = photos(but=missing)
    (gap,) = gaps(first)
    assert gap.contains(shapely.Point(inside))
    assert gaps(np.vstack([first, photos(but=lambda *place: not missing(*place))])) == []


def test_strips_that_were_flown_after_the_camera_died_are_a_gap():
    (gap,) = gaps(photos(range(2)), mission())
    assert gap.bounds == pytest.approx((20, 90, 580, 250), abs=8)


def test_ground_that_a_free_flight_went_around_is_a_gap():
    (gap,) = gaps(along((0, 0), (400, 0), (200, 350), (0, 0), (60, 0)))
    assert gap.contains(shapely.Point(200, 120))


def test_a_flight_with_the_lens_cap_on_is_all_gap():
    (gap,) = gaps(photos(), lost=lambda *_: True)
    assert gap.area == pytest.approx(600 * 274, rel=0.05)


STREET = along((0, 0), (300, 0), (300, 300), step_m=5)
FRAMES = along((0, 0), (300, 0), (300, 300), step_m=2)
WITH_A_BREAK = np.delete(FRAMES, np.s_[100:200], 0)  # around the corner


@pytest.mark.parametrize("step_m", [2, 10, 18])
def test_a_street_with_frames_all_along_has_no_gap(step_m):
    assert street_gaps([STREET], [along((0, 0), (300, 0), (300, 300), step_m=step_m)]) == []


def test_a_stretch_of_street_is_a_gap_until_it_is_driven_again_the_same_way():
    (gap,) = street_gaps([STREET], [WITH_A_BREAK])
    assert gap.length == pytest.approx(190, abs=10)
    assert gap.distance(shapely.Point(300, 0)) < 3
    assert len(street_gaps([STREET, STREET[::-1]], [np.vstack([WITH_A_BREAK, FRAMES[::-1]])])) == 1
    assert street_gaps([STREET, STREET], [np.vstack([WITH_A_BREAK, FRAMES])]) == []


def test_one_blind_camera_of_two_leaves_the_whole_street_a_gap():
    (gap,) = street_gaps([STREET], [FRAMES, np.empty((0, 2))])
    assert gap.length == pytest.approx(600, abs=6)
