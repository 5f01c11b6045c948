"""The day's route, coverage and gaps. They are read from the log, so they outlast a change of battery."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from edge.arrays import Columns, Floats, Ints, Mask, stacked
from edge.geometry.coverage import covered_area
from edge.geometry.geodesy import offsets_m, step_m
from edge.geometry.pose import View
from edge.log.footprints import Footprints, footprints
from edge.log.lost_frames import UNSETTLED_FRAMES
from edge.log.observations import Record, numbers_of
from edge.sources.preparation import USUAL_DROP_M
from edge.unit.gaps import aerial_gaps, street_gaps
from edge.wording import counted

DAY_S = 12 * 3600.0  # what was surveyed before this is another job, and covers nothing of this one
SITE_M = 1500.0  # flights that are further from the unit, and from each other, are of another site
FEWEST_VIEWS = 2  # that can place a tree
LOW_WIDTHS = 0.5  # a frame that shows so much less than the others was taken on the way up or down
NOTHING_YET = "Nothing covered yet"


@dataclass(frozen=True)
class LiveCoverage:
    """In metres east and north of the origin."""

    origin: tuple[float, float]
    aerial: bool
    routes: Sequence[shapely.LineString] = ()
    covered: Sequence[shapely.Polygon] = ()
    """Only from the air."""
    gaps: Sequence[shapely.Polygon | shapely.LineString] = ()
    """The largest first. They are polygons from the air, and lines on a street."""

    @property
    def travelled_m(self) -> float:
        return sum(route.length for route in self.routes)

    @property
    def missed_m(self) -> float:
        return sum(gap.length for gap in self.gaps if not gap.area)

    @property
    def missed_m2(self) -> float:
        return sum(gap.area for gap in self.gaps)

    @property
    def in_words(self) -> str:
        gaps = counted(len(self.gaps), "gap")
        if self.covered or self.missed_m2:
            covered = f"{_area(sum(part.area for part in self.covered))} covered"
            return f"{gaps} of {_area(self.missed_m2)}, {covered}" if self.gaps else f"No gaps in {covered}"
        if self.aerial:
            return NOTHING_YET
        route = _distance(self.travelled_m)
        return f"{gaps}: {_distance(self.missed_m)} of {route}" if self.gaps else f"No gaps along {route}"


def _area(m2: float) -> str:
    return f"{m2:,.0f} m²" if m2 < 1000 else f"{m2 / 1e4:,.1f} ha"


def _distance(m: float) -> str:
    return f"{m:,.0f} m" if m < 1000 else f"{m / 1000:,.1f} km"


@dataclass
class _Frames(Columns):
    frame: Ints
    survey: Ints
    usable: Mask
    positions: Floats


class CoverageReader:
    """Keeps the footprints of the frames that will not change, so that each is worked out once."""

    def __init__(self, view: View, cameras: Sequence[str]) -> None:
        self._view, self._cameras = view, cameras
        self._settled: Footprints | None = None
        self._origin: tuple[float, float] | None = None
        """It stays put, or the outlines would shimmer as the unit moves."""

    def read(
        self, database: sqlite3.Connection, here: tuple[float, float] | None, utc_s: float | None
    ) -> LiveCoverage | None:
        """None if nothing says where the unit is."""
        query = "SELECT latitude, longitude, time_s FROM frames ORDER BY frame DESC LIMIT 1"
        newest = database.execute(query).fetchone()
        here, now_s = here or (newest and newest[:2]), utc_s or (newest and newest[2])
        if not here:
            return None
        origin = self._origin = self._origin or here
        points = self._route_points(database, now_s)
        routes = _split(offsets_m(origin, points[:, 1:]), points[:, 0])
        cameras = [self._frames(database, now_s, name) for name in self._cameras]
        first = cameras[0]
        track = routes or _split(offsets_m(origin, first.positions), first.survey)  # with no receiver
        lines = [shapely.LineString(each) for each in track]
        if self._view == "street":
            usable = [offsets_m(origin, frames.positions[frames.usable]) for frames in cameras]
            stretches = sorted(street_gaps(track, usable), key=lambda gap: -gap.length)
            return LiveCoverage(origin, False, lines, gaps=stretches)
        day = LiveCoverage(origin, True, lines)
        if any(map(len, cameras)):
            frames = self._footprints(database, int(stacked(cameras).frame.min()))
            covered, gaps = _from_the_air(origin, frames, [each.frame for each in cameras], routes)
            day = replace(day, covered=covered, gaps=sorted(gaps, key=lambda gap: -gap.area))
        return _at_this_site(day, shapely.Point(step_m(*origin, *here)))

    def _route_points(self, database: sqlite3.Connection, now_s: float | None) -> Floats:
        """Rows of survey, latitude and longitude."""
        query = f"SELECT survey, latitude, longitude {_of_the_day('route_points', 'point')} ORDER BY point"
        return numbers_of(database.execute(query, {"now_s": now_s, "view": self._view}))

    def _frames(self, database: sqlite3.Connection, now_s: float | None, camera: str) -> _Frames:
        query = f"""SELECT frame, survey, fault IS NULL, latitude, longitude
            {_of_the_day("frames", "frame")} AND camera_name = :camera ORDER BY frame"""
        rows = numbers_of(database.execute(query, {"now_s": now_s, "view": self._view, "camera": camera}))
        return _Frames(rows[:, 0].astype(int), rows[:, 1], rows[:, 2] > 0, rows[:, 3:])

    def _footprints(self, database: sqlite3.Connection, first: int) -> Footprints:
        known = [] if self._settled is None else [self._settled[self._settled.frame >= first]]
        after = max([first - 1, *(int(each.frame[-1]) for each in known if len(each))])
        numbers = {
            each for (each,) in database.execute("SELECT survey FROM frames WHERE frame > ?", (after,))
        }
        surveys = [each for each in Record(database).surveys() if each.number in numbers]
        new = [footprints(database, each, (after + 1, 2**62)) for each in surveys if each.sensor == "aerial"]
        frames = stacked(known + new)
        self._settled = frames[: -UNSETTLED_FRAMES - 1]
        return frames


def _of_the_day(table: str, key: str) -> str:
    """SQL for the rows since the last one of another day. It reads backwards, and so none that are older."""
    earlier = f"SELECT {key} FROM {table} WHERE abs(time_s - :now_s) > {DAY_S} ORDER BY 1 DESC LIMIT 1"
    return f"""FROM {table} WHERE {key} > coalesce(({earlier}), 0)
        AND survey IN (SELECT survey FROM surveys WHERE sensor = :view)"""


def _split(points: Floats, surveys: Ints) -> list[Floats]:
    """A path for each survey, since the unit was off between them."""
    return [path for path in np.split(points, np.flatnonzero(np.diff(surveys)) + 1) if len(path) > 1]


def _from_the_air(
    origin: tuple[float, float], frames: Footprints, cameras: Sequence[Ints], routes: Sequence[Floats]
) -> tuple[list[shapely.Polygon], list[shapely.Polygon]]:
    """The covered ground and the gaps. `cameras` are each one's frame numbers."""
    positions_m = offsets_m(origin, frames.positions)
    corners = frames.outlines[:, :: frames.outlines.shape[1] // 4]
    corners_m = offsets_m(origin, corners.reshape(-1, 2)).reshape(corners.shape)
    covered = covered_area(positions_m, frames.yaw_deg, corners_m, FEWEST_VIEWS, np.empty((0, 3)), 0.0)
    widths_m = np.linalg.norm(corners_m - np.roll(corners_m, 1, axis=1), axis=2).min(1)
    width_m, ahead_m, known = USUAL_DROP_M, 0.0, np.isfinite(widths_m)
    if known.any():
        width_m = float(np.median(widths_m[known]))
        ahead_m = float(np.median(np.hypot(*(corners_m.mean(1) - positions_m)[known].T)))
    at_height = ~(widths_m < LOW_WIDTHS * width_m)
    paths = [positions_m[np.isin(frames.frame, numbers) & at_height] for numbers in cameras]
    return list(shapely.get_parts(covered)), aerial_gaps(covered, paths, routes, width_m, ahead_m)


def _at_this_site(day: LiveCoverage, here: shapely.Point) -> LiveCoverage:
    """Leaves out the flights at other places."""
    reaches = shapely.buffer(shapely.envelope([here, *day.covered, *day.gaps]), SITE_M / 2, quad_segs=2)
    site = next(each for each in shapely.get_parts(shapely.union_all(reaches)) if each.contains(here))
    routes = shapely.get_parts(shapely.clip_by_rect(np.array(day.routes, object), *site.bounds))
    covered = [part for part in day.covered if site.intersects(part)]
    gaps = [gap for gap in day.gaps if site.intersects(gap)]
    return replace(day, routes=list(routes), covered=covered, gaps=gaps)
