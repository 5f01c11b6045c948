"""Where a log's surveys went, and the ground on which they would have found a tree."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from shapely import affinity

from edge.arrays import Floats, Mask
from edge.geometry.coverage import CELL_M, SAME_VIEW_CELLS, covered_area
from edge.geometry.geodesy import WGS84, step_lengths_m
from edge.geometry.map_window import ORTHOMOSAIC
from edge.log.areas import read_areas
from edge.log.footprints import STREET_REACH_M, Footprints, footprints
from edge.log.observations import Record, Survey, numbers_of
from edge.mapping.landmarks import FEWEST_VIEWS
from edge.mapping.sensors import STREET
from office.inventory import is_merged

DEGREE_M = 111_320.0
TRACK_DETAIL_M = 0.5
CLEAR_VIEW_M = 10.0  # of travel: a street tree that shows for less, between others, is often missed
SOLVED_VIEWS = 2  # with poses from the pictures, two rays do not meet by chance
TRACK_GAP_M = 250.0  # a longer step between frames was not surveyed


@dataclass(frozen=True)
class Coverage:
    """In longitude and latitude. The track and the area are cut at the 180th meridian, and may be empty."""

    track: shapely.MultiLineString
    area: shapely.MultiPolygon

    @property
    def hectares(self) -> float:
        return hectares(self.area)

    def within(self, outline: shapely.Geometry) -> "Coverage":
        return _union([self.track & outline], [self.area & outline])

    def contains(self, positions: Floats, margin_m: Floats | float = 0.0) -> Mask:
        """Which rows of latitude and longitude lie inside, with the margin to spare on every side."""
        shapely.prepare(self.area)
        inside: Mask = shapely.intersects_xy(self.area, positions[:, 1], positions[:, 0])
        if not np.any(margin_m):
            return inside
        for azimuth in range(0, 360, 60):
            around = np.full(len(positions), azimuth), np.broadcast_to(margin_m, len(positions))
            longitude, latitude, _ = WGS84.fwd(positions[:, 1], positions[:, 0], *around)
            inside &= shapely.intersects_xy(self.area, longitude, latitude)
        return inside


def hectares(area: shapely.Geometry) -> float:
    """`area` is in longitude and latitude."""
    areas_m2 = (WGS84.geometry_area_perimeter(shapely.normalize(part))[0] for part in _parts([area], 2))
    return sum(map(abs, areas_m2)) / 1e4


def read_coverage(database: sqlite3.Connection, without: Collection[str] = ()) -> Coverage:
    """The coverage of any log, merged or not. `without` are the keys of surveys to leave out."""
    return united([each for key, each in survey_coverages(database) if key not in without])


def united(parts: Sequence[Coverage]) -> Coverage:
    return _union([each.track for each in parts], [each.area for each in parts])


def survey_coverages(database: sqlite3.Connection) -> Iterator[tuple[str, Coverage]]:
    """Each survey's key and coverage. A merged log stores them, since it has no frames."""
    if is_merged(database):
        for key, track, area in database.execute("SELECT key, track, area FROM coverage ORDER BY key"):
            yield key, Coverage(shapely.from_wkb(track), shapely.from_wkb(area))
        return
    surveys, areas = Record(database).surveys(), read_areas(database)
    crowns = no_crowns = np.empty((0, 3))
    if any(survey.sensor == STREET.name for survey in surveys):
        query = "SELECT latitude, longitude, crown_m FROM mapped_trees WHERE crown_m NOT NULL"
        crowns = numbers_of(database.execute(query))
    for survey in surveys:
        occluders = crowns if survey.sensor == STREET.name else no_crowns
        seen = _survey_coverage(footprints(database, survey), survey, occluders)
        yield survey.key, seen.within(areas[survey.number]) if survey.number in areas else seen


def _survey_coverage(frames: Footprints, survey: Survey, crowns: Floats) -> Coverage:
    """`crowns` are rows of latitude, longitude and width, of the trees that block the view."""
    if not len(frames):
        return _union([], [])
    latitude, longitude = frames.positions[len(frames) // 2]
    metres_per_degree = DEGREE_M * np.array([np.cos(np.radians(latitude)), 1])

    def to_plane(positions: Floats) -> Floats:
        """An equirectangular projection, which maps back exactly however large the survey is."""
        east = (positions[..., 1] - longitude + 180) % 360 - 180
        flat: Floats = np.stack([east, positions[..., 0] - latitude], -1) * metres_per_degree
        return flat

    def to_degrees(geometry: shapely.Geometry) -> list[shapely.Geometry]:
        whole = shapely.transform(geometry, lambda points: points / metres_per_degree + (longitude, latitude))
        west, _, east, _ = shapely.bounds(whole)
        if not (west < -180 or east > 180):
            return [whole]
        world = shapely.box(-180, -90, 180, 90)
        return [shapely.intersection(affinity.translate(whole, turn), world) for turn in (-360, 0, 360)]

    path = to_plane(frames.positions)
    mosaic = survey.sensor == ORTHOMOSAIC  # which has no track, and shows each place once
    runs = np.split(path, np.flatnonzero(step_lengths_m(path) > TRACK_GAP_M) + 1)
    track = shapely.MultiLineString([run for run in runs if not mosaic and np.ptp(run, axis=0).any()])
    occluders = np.column_stack([to_plane(crowns[:, :2]), crowns[:, 2]])
    if mosaic:
        views = 1
    elif survey.sensor == STREET.name:
        views = _street_views(path)
    else:
        views = SOLVED_VIEWS if frames.solved.mean() > 0.5 else FEWEST_VIEWS
    area = covered_area(path, frames.yaw_deg, to_plane(frames.outlines), views, occluders, STREET_REACH_M)
    return _union(to_degrees(track.simplify(TRACK_DETAIL_M, preserve_topology=False)), to_degrees(area))


def _street_views(path_m: Floats) -> int:
    """How many frames must have had a clear view of a place."""
    steps_m = step_lengths_m(path_m)
    moves_m = steps_m[steps_m > TRACK_DETAIL_M]  # a rig's cameras share each position
    spacing_m = max(float(np.median(moves_m)) if len(moves_m) else 0, SAME_VIEW_CELLS * CELL_M)
    return max(round(CLEAR_VIEW_M / spacing_m), FEWEST_VIEWS)


def _union(tracks: Sequence[shapely.Geometry], areas: Sequence[shapely.Geometry]) -> Coverage:
    return Coverage(
        shapely.MultiLineString(_parts(tracks, 1)),
        shapely.MultiPolygon(_parts([shapely.union_all(areas)], 2)),
    )


def _parts(geometries: Sequence[shapely.Geometry], dimensions: int) -> list[Any]:
    parts = shapely.get_parts(shapely.get_parts(np.array(geometries, object)))
    return list(parts[(shapely.get_dimensions(parts) == dimensions) & ~shapely.is_empty(parts)])
