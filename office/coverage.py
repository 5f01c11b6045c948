"""Where a log's surveys went, and the ground on which they would have found a tree."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from shapely import affinity

from edge.arrays import Floats, Mask
from edge.geometry.coverage import covered_area
from edge.geometry.earth import WGS84
from edge.log.footprints import STREET_REACH_M, Footprints, footprints
from edge.log.numbers import numbers_of
from edge.log.record import Record, Survey
from edge.mapping.landmarks import FEWEST_VIEWS
from edge.mapping.sensors import STREET
from edge.ortho.frames import ORTHOMOSAIC
from office.merged import is_merged

DEGREE_M = 111_320.0
TRACK_DETAIL_M = 0.5
TRACK_GAP_M = 250.0  # a longer step between frames was not surveyed


@dataclass(frozen=True)
class Coverage:
    """x is longitude and y latitude. Both are cut at the 180th meridian, and may be empty."""

    track: shapely.MultiLineString
    area: shapely.MultiPolygon

    @property
    def hectares(self) -> float:
        return (
            sum(abs(WGS84.geometry_area_perimeter(shapely.normalize(part))[0]) for part in self.area.geoms)
            / 1e4
        )

    def holds(self, positions: Floats, margin_m: Floats | float = 0.0) -> Mask:
        """For rows of latitude and longitude: inside, with the margin to spare on every side."""
        shapely.prepare(self.area)
        inside: Mask = np.ones(len(positions), bool)
        for azimuth in range(0, 360, 60):
            around = np.full(len(positions), azimuth), np.broadcast_to(margin_m, len(positions))
            longitude, latitude, _ = WGS84.fwd(positions[:, 1], positions[:, 0], *around)
            inside &= shapely.intersects_xy(self.area, longitude, latitude)
        return inside


def read_coverage(database: sqlite3.Connection, without: Collection[str] = ()) -> Coverage:
    """Of any log, merged or not. `without` are the keys of surveys to leave out."""
    parts = [each for key, each in survey_coverages(database) if key not in without]
    return _coverage([each.track for each in parts], [each.area for each in parts])


def survey_coverages(database: sqlite3.Connection) -> Iterator[tuple[str, Coverage]]:
    if is_merged(database):
        for key, track, area in database.execute("SELECT key, track, area FROM coverage ORDER BY key"):
            yield key, Coverage(shapely.from_wkb(track), shapely.from_wkb(area))
    else:
        surveys = Record(database).surveys()
        crowns = numbers_of(
            database.execute(
                "SELECT latitude, longitude, crown_m FROM mapped_trees WHERE ? AND crown_m NOT NULL",
                (any(survey.sensor == STREET.name for survey in surveys),),
            )
        )
        for survey in surveys:
            blocking = crowns if survey.sensor == STREET.name else crowns[:0]
            yield survey.key, _surveyed(footprints(database, survey), survey, blocking)


def _surveyed(frames: Footprints, survey: Survey, crowns: Floats) -> Coverage:
    """`crowns` are rows of latitude, longitude and width, of the trees that block the view."""
    if not len(frames):
        return _coverage([], [])
    latitude, longitude = frames.positions[len(frames) // 2]
    metres = DEGREE_M * np.array([np.cos(np.radians(latitude)), 1])

    def on_plane(positions: Floats) -> Floats:
        """Only stretched, so that it maps back exactly however large the survey is."""
        east = (positions[..., 1] - longitude + 180) % 360 - 180
        flat: Floats = np.stack([east, positions[..., 0] - latitude], -1) * metres
        return flat

    def on_earth(geometry: shapely.Geometry) -> list[shapely.Geometry]:
        whole = shapely.transform(geometry, lambda points: points / metres + (longitude, latitude))
        west, _, east, _ = shapely.bounds(whole)
        if not (west < -180 or east > 180):
            return [whole]
        world = shapely.box(-180, -90, 180, 90)
        return [shapely.intersection(affinity.translate(whole, turn), world) for turn in (-360, 0, 360)]

    path, mosaic = on_plane(frames.positions), survey.sensor == ORTHOMOSAIC
    runs = np.split(path, np.flatnonzero(np.hypot(*np.diff(path, axis=0).T) > TRACK_GAP_M) + 1)
    track = shapely.MultiLineString([run for run in runs if not mosaic and np.ptp(run, axis=0).any()])
    blocking = np.column_stack([on_plane(crowns[:, :2]), crowns[:, 2]])
    views = 1 if mosaic else FEWEST_VIEWS
    area = covered_area(path, frames.yaw_deg, on_plane(frames.outlines), views, blocking, STREET_REACH_M)
    return _coverage(on_earth(track.simplify(TRACK_DETAIL_M, preserve_topology=False)), on_earth(area))


def _coverage(tracks: Sequence[shapely.Geometry], areas: Sequence[shapely.Geometry]) -> Coverage:
    return Coverage(
        shapely.MultiLineString(_parts(tracks, 1)),
        shapely.MultiPolygon(_parts([shapely.union_all(areas)], 2)),
    )


def _parts(geometries: Sequence[shapely.Geometry], dimensions: int) -> list[Any]:
    parts = shapely.get_parts(shapely.get_parts(np.array(geometries, object)))
    return list(parts[(shapely.get_dimensions(parts) == dimensions) & ~shapely.is_empty(parts)])
