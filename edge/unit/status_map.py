"""The status page's map, as SVG. North is up, and its size is bounded however much the log holds."""

import math
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats
from edge.geometry.coverage import coverage_outlines
from edge.geometry.geodesy import offsets_m, positions_at
from edge.log.footprints import footprints
from edge.log.observations import Record
from edge.unit.route import Route

SIDE = 1000  # in SVG units
NEAR_M = 250.0  # the width of the close view, and the least width of the whole view
MARGIN = 1.15
SITE_M = 1500.0  # earlier flights this near the unit belong to the same job
TREE_CELLS = 90  # across the map; each cell shows only its most urgent tree
DEGREE_M = 111_000.0
TRACK, COVERED, GAP = "#0048c8", "#d3e8ff", "#d4009b"
# In drawing order. Size and shape tell them apart as well as colour, for sunlight and colour blindness.
TREES = {
    "unrated": ("#5b6470", "round", 0.8),
    "healthy": ("#1b7f4b", "round", 0.8),
    "dead": ("#000000", "square", 1.1),
    "damaged": ("#ff8a00", "round", 1.25),
}
_URGENCY = " ".join(f"WHEN '{health}' THEN {rank}" for rank, health in enumerate(TREES))

MOST_FRAMES = 5000  # only this many of the newest are drawn, which is a long day's flights
FRAMES_AT_ONCE = 250  # after a start, earlier flights are read a little at a time
UNSETTLED_FRAMES = 16  # the newest frames' trees are not yet confirmed, so their footprints can change


class FootprintCache:
    """The ground footprints of the log's newest aerial frames. Each is computed once it has settled."""

    def __init__(self) -> None:
        self._settled = np.empty((0, 4, 2))
        self._span: tuple[int, int] | None = None
        """The first and last frame in `_settled`."""

    def read(self, database: sqlite3.Connection) -> tuple[Floats, bool]:
        """Each footprint's corners as latitude and longitude, and whether all frames have been read yet."""
        (newest,) = database.execute("SELECT coalesce(max(frame), 0) FROM frames").fetchone()
        settled, oldest = max(newest - UNSETTLED_FRAMES, 0), max(newest - MOST_FRAMES, 0) + 1
        if self._span is None or self._span[1] < oldest - 1:
            self._settled, self._span = self._settled[:0], (settled + 1, settled)
        first, last = self._span
        since, until = min(max(first - FRAMES_AT_ONCE, oldest), first), min(last + FRAMES_AT_ONCE, settled)
        parts = (
            _footprints_between(database, since, first - 1),
            self._settled,
            _footprints_between(database, last + 1, until),
        )
        self._settled, self._span = np.concatenate(parts)[-MOST_FRAMES:], (since, until)
        outlines = np.concatenate([self._settled, _footprints_between(database, settled + 1, newest)])
        return outlines, since <= oldest and until == settled


def _footprints_between(database: sqlite3.Connection, first: int, last: int) -> Floats:
    query = "SELECT DISTINCT survey FROM frames WHERE frame BETWEEN ? AND ?"
    numbers = {number for (number,) in database.execute(query, (first, last))}
    surveys = [
        each for each in Record(database).surveys() if each.number in numbers and each.sensor == "aerial"
    ]
    parts = [footprints(database, survey, (first, last)).outlines for survey in surveys]
    corners = np.concatenate([np.empty((0, 4, 2)), *(part[:, :: part.shape[1] // 4] for part in parts)])
    known: Floats = corners[np.isfinite(corners).all((1, 2))]
    return known


@dataclass(frozen=True)
class MapExtent:
    """The square of ground that the map shows."""

    centre: tuple[float, float]
    span_m: float

    def place(self, positions: Floats) -> Floats:
        """Latitudes and longitudes as map coordinates, which run right and down from 0 to 1."""
        placed: Floats = offsets_m(self.centre, positions.reshape(-1, 2)) * (1, -1) / self.span_m + 0.5
        return placed.reshape(positions.shape)


def draw_map(database: sqlite3.Connection, route: Route, frames: FootprintCache, near: bool) -> str:
    """The trees, route and coverage: of the whole job or, with `near`, around the unit."""
    outlines, complete = frames.read(database)
    here = route.points[-1, :2]
    extent = MapExtent((here[0], here[1]), NEAR_M) if near else _whole_extent(route, outlines)
    ground = coverage_outlines(extent.place(outlines))
    holes = ground.gaps if complete else []
    gaps = [extent.place(route.stretch(*gap)) for gap in route.gaps]
    track = extent.place(route.points[:, :2])
    x, y = extent.place(here) * SIDE
    return _svg(
        f'<path id="covered" d="{_lines(ground.covered, "Z")}" fill="{COVERED}"/>',
        f'<path id="holes" d="{_lines(holes, "Z")}" fill="{GAP}" fill-opacity=".55"/>',
        *_trees(database, extent),
        f'<path id="track" d="{_lines([track])}" stroke="{TRACK}" stroke-width="7"/>',
        f'<path id="gaps" d="{_lines(gaps)}" stroke="{GAP}" stroke-width="26" stroke-linecap="round"/>',
        f'<circle cx="{x:.0f}" cy="{y:.0f}" r="24" fill="{TRACK}" stroke="#fff" stroke-width="9"/>',
        _scale_bar(extent.span_m),
        _label(SIDE - 110, 70, "N↑"),
        _label(30, 70, "Still drawing earlier frames") if len(outlines) and not complete else "",
    )


def blank_map(reason: str) -> str:
    return _svg(f'<text x="{SIDE // 2}" y="{SIDE // 2}" text-anchor="middle" fill="#000">{reason}</text>')


def _whole_extent(route: Route, outlines: Floats) -> MapExtent:
    """The extent that holds the route and the frames near it."""
    here = route.points[-1, 0], route.points[-1, 1]
    flown = offsets_m(here, outlines.reshape(-1, 2))
    shown = np.vstack([offsets_m(here, route.points[:, :2]), flown[np.hypot(*flown.T) < SITE_M]])
    low, high = shown.min(0), shown.max(0)
    latitude, longitude = positions_at(here, (low + high)[None] / 2)[0]
    return MapExtent((latitude, longitude), max(MARGIN * float((high - low).max()), NEAR_M))


def _trees(database: sqlite3.Connection, extent: MapExtent) -> list[str]:
    """A path for each health. The trees are thinned in SQLite, which leaves the GIL to the survey."""
    north = extent.span_m / DEGREE_M
    east = north / max(math.cos(math.radians(extent.centre[0])), 0.01)
    rows = database.execute(
        f"""SELECT latitude, longitude, max(CASE health {_URGENCY} END),
            round((latitude - ?1) / ?3 * ?5) AS up,
            round((longitude - ?2 - 360 * round((longitude - ?2) / 360)) / ?4 * ?5) AS across
        FROM trees WHERE abs(up) <= ?5 / 2 AND abs(across) <= ?5 / 2 GROUP BY up, across""",
        (*extent.centre, north, east, TREE_CELLS),
    ).fetchall()
    trees = np.array(rows, float).reshape(-1, 5)
    placed, paths = np.rint(extent.place(trees[:, :2]) * SIDE).astype(int), []
    size = float(np.interp(len(trees), (100, 3000), (22, 12)))
    for rank, (health, (colour, shape, scale)) in enumerate(TREES.items()):
        dots = "".join(f"M{x} {y}h.1" for x, y in placed[trees[:, 2] == rank].tolist())
        path = f'd="{dots}" stroke-linecap="{shape}"'
        if health == "damaged":
            paths.append(f'<path {path} stroke="#000" stroke-width="{size * scale + 5:.0f}"/>')
        paths.append(f'<path id="{health}" {path} stroke="{colour}" stroke-width="{size * scale:.0f}"/>')
    return paths


def _lines(lines: Iterable[Floats], ending: str = "") -> str:
    numbers = (np.rint(line * SIDE).astype(int).ravel().tolist() for line in lines)
    return "".join(f"M{' '.join(map(str, line))}{ending}" for line in numbers if line)


def _scale_bar(span_m: float) -> str:
    decade = 10 ** math.floor(math.log10(span_m / 3))
    length_m = max(step * decade for step in (1, 2, 5) if step * decade <= span_m / 3)
    text = f"{length_m:,} m" if length_m < 1000 else f"{length_m // 1000:,} km"
    bar = f'd="M30 {SIDE - 30}h{length_m / span_m * SIDE:.0f}"'
    lines = f'<path {bar} stroke="#fff" stroke-width="22"/><path {bar} stroke="#000" stroke-width="10"/>'
    return lines + _label(30, SIDE - 52, text)


def _label(x: int, y: int, text: str) -> str:
    halo = 'stroke="#fff" stroke-width="12" paint-order="stroke"'
    return f'<text x="{x}" y="{y}" fill="#000" {halo}>{text}</text>'


def _svg(*parts: str) -> str:
    style = 'fill="none" fill-rule="evenodd" stroke-linejoin="round" style="font: bold 52px sans-serif"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {SIDE} {SIDE}" {style}>{"".join(parts)}</svg>'
    )
