"""Simulated bearings with a rough range, from panoramas far apart, to things that stand in tight groups."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.geometry.geodesy import positions_at

ORIGIN = 48.2, 16.4
LENGTH_M = 1500.0


@dataclass(frozen=True)
class Conditions:
    step_m: float = 10.0
    reach_m: float = 22.0
    found: float = 0.65
    """The chance that a thing within reach is reported."""
    bearing_noise_deg: float = 1.5
    gps_jitter_m: float = 0.4
    range_noise: float = 0.25
    range_bias: float = 1.0
    """A factor on every range."""
    false_bearings: float = 0.4
    """In each panorama."""
    shuffled: bool = False
    """The panoramas have no times, so their order in the file says nothing."""


def write_scene(seed: int, folder: Path, conditions: Conditions) -> None:
    """Writes sightings.csv and truth.csv. Whatever was reported twice is due."""
    rng = np.random.default_rng(seed)
    along_m = np.arange(0, LENGTH_M, conditions.step_m)
    stations = _on_street(along_m + rng.normal(0, 1, len(along_m)), rng.normal(0, 0.7, len(along_m)))
    things = _things(rng)
    towards = things - stations[:, None]
    seen = (abs(towards) < conditions.reach_m) & (rng.random(towards.shape) < conditions.found)
    logged = _positions(stations + rng.normal(0, conditions.gps_jitter_m, (len(stations), 2)) @ (1, 1j))

    rows: list[list[object]] = [["frame", "latitude", "longitude", "bearing", "range"]]
    for n in rng.permutation(len(stations)) if conditions.shuffled else range(len(stations)):
        count = rng.poisson(conditions.false_bearings)
        false = rng.uniform(4, conditions.reach_m, count) * np.exp(2j * np.pi * rng.random(count))
        rays = rng.permutation(np.r_[towards[n, seen[n]], false])
        compass_deg = rng.normal(0, conditions.bearing_noise_deg / 2)
        bearing = np.angle(rays, deg=True) + rng.normal(compass_deg, conditions.bearing_noise_deg, len(rays))
        range_m = abs(rays) * conditions.range_bias * rng.lognormal(0, conditions.range_noise, len(rays))
        rows += [[n, *logged[n], *each] for each in zip(bearing % 360, range_m, strict=True)]
    truth: list[list[object]] = [["latitude", "longitude", "height", "crown", "health", "views"]]
    # The scorer counts a thing as due from three views on.
    truth += [[*at, "", "", "", views + 1] for at, views in zip(_positions(things), seen.sum(0), strict=True)]
    folder.mkdir(exist_ok=True)
    for name, table in (("sightings.csv", rows), ("truth.csv", truth)):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(table)


def _things(rng: np.random.Generator) -> np.ndarray:
    """Groups of one to five, on either side, with 2 m or more between any two."""
    kept: list[complex] = []
    for middle_m in np.arange(30, LENGTH_M - 30, 40.0):
        for side in (-1, 1):
            count = rng.integers(1, 6)
            for spot in _on_street(middle_m + rng.uniform(-7, 7, count), side * rng.uniform(3, 11, count)):
                if all(abs(spot - other) > 2 for other in kept[-5:]):
                    kept.append(spot)
    return np.array(kept)


def _on_street(along_m: np.ndarray, right_m: np.ndarray) -> np.ndarray:
    """As north + east * 1j, whose angle is a bearing. The street winds gently."""
    return np.asarray(along_m + 1j * (right_m + 30 * np.sin(along_m / 150)))


def _positions(north_east_m: np.ndarray) -> np.ndarray:
    return positions_at(ORIGIN, np.column_stack([north_east_m.imag, north_east_m.real]))
