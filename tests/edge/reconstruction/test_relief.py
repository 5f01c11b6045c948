import numpy as np
import pytest

from edge.reconstruction.relief import Surface

EAST, NORTH = np.meshgrid(np.arange(0.25, 96, 0.5), np.arange(95.75, 0, -0.5))


def mound(east, north, radius, height):
    inside = 1 - (np.hypot(EAST - east, NORTH - north) / radius) ** 2
    return np.where(inside > 0, height - radius * (1 - np.sqrt(inside.clip(0))) * 0.8, 0)


def hillside(*standing, slope=0.2):
    return Surface((slope * EAST + sum(standing)).astype(np.float32), 0.0, 96.0)


@pytest.mark.parametrize("seed", range(4))
def test_rays_meet_a_slope_where_geometry_says(seed):
    rng = np.random.default_rng(seed)
    origin_m, rays = (
        np.array([48.0, 48.0, 70.0]),
        np.column_stack([rng.uniform(-0.5, 0.5, (50, 2)), [-1] * 50]),
    )
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    range_m, measured = hillside().ranges_m(origin_m, rays)
    assert measured.all()
    assert range_m == pytest.approx((70 - 0.2 * 48) / (0.2 * rays[:, 0] - rays[:, 2]), abs=0.8)


def test_the_ground_runs_on_under_a_crown_and_is_unknown_under_a_forest():
    place_m = np.array([[40.0, 50.0]])
    surface = hillside(mound(40, 50, 6, 15))
    assert surface.tops_m(place_m, np.array([2.0])) - surface.ground_m(place_m) == pytest.approx(15, abs=0.6)
    assert np.isnan(hillside(20 + 3 * np.sin(EAST) * np.sin(NORTH)).ground_m(place_m))


def test_a_pitched_roof_is_smooth_and_a_crown_is_not():
    surface = hillside(mound(20, 20, 4, 10), (abs(EAST - 60) < 8) * (abs(NORTH - 60) < 8) * (NORTH / 3 - 10))
    roof_m, crown_m = surface.roughness_m(np.array([[60.0, 60.0], [20.0, 20.0]]), np.array([4.0, 4.0]))
    assert roof_m < 0.1 < 0.5 < crown_m


def test_a_tree_in_a_row_is_a_summit_and_a_bough_of_a_wide_crown_is_not():
    row = np.max([mound(east, 20, 3, 9) for east in (14, 20, 26)], 0)
    places_m = np.array([[20.0, 20.0], [64.0, 60.0]])
    tree, bough = hillside(row, mound(60, 60, 10, 16)).summit_shares(places_m, np.array([3.0, 2.5]))
    assert bough < 0.3 < 0.6 < tree


def test_a_lone_oak_is_a_dome_but_a_building_and_a_small_tree_are_not():
    building = 9.0 * (abs(EAST - 70) < 9) * (abs(NORTH - 25) < 9)
    centres_m, radii_m = hillside(mound(30, 60, 10, 16), mound(70, 70, 3, 9), building, slope=0.02).domes()
    assert len(radii_m)
    assert np.hypot(*(centres_m - (30, 60)).T).max() < 1
    assert radii_m == pytest.approx(10, abs=1)
