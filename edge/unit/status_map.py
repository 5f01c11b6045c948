"""What the page's map and its list of sick trees are sent. Each answer is small, however large the log."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any, TypeVar

import numpy as np
import shapely

from edge.arrays import Floats
from edge.errors import InputError, TreeScoutError
from edge.geometry.geodesy import positions_at
from edge.inference.verdicts import HEALTHS
from edge.log.database import reading
from edge.log.observations import numbers_of
from edge.log.photos import crown_photo
from edge.unit.coverage import NOTHING_YET, CoverageReader, LiveCoverage
from edge.unit.mosaic import MosaicTiles
from edge.unit.status import RunningUnit
from edge.unit.throttling import ThrottledCache
from edge.unit.web import Endpoint, Request, Response, as_json, as_text

DETAIL_M = 1.5  # of lines and outlines
MOST_GAPS = 500  # that are drawn, the largest first
URGENCY = ("unrated", "healthy", "damaged", "dead")  # where trees crowd, the latest of these is shown
TREE_CELLS = 64  # each way across the view: a tree's mark is about this fine on a phone
LISTED_TREES = 10  # at a time
CLOSEST_ZOOM = 20  # of the mosaic's tiles, which is finer than its pixels
LARGEST = 2**53  # number in a request

T = TypeVar("T")


class StatusMap:
    """The routes that read the log. They answer once `watch` has given them a running unit."""

    def __init__(self) -> None:
        self._unit: RunningUnit | None = None
        self._grounds: ThrottledCache[tuple[LiveCoverage | None, dict[str, Any]]] = ThrottledCache(1.0)
        self._trees: ThrottledCache[Floats] = ThrottledCache(1.0)
        self._lists: ThrottledCache[dict[str, Any]] = ThrottledCache(1.0)

    def watch(self, unit: RunningUnit) -> None:
        config = unit.config
        self._reader = CoverageReader(unit.view, list(config.cameras))
        self._mosaic, self._unit = MosaicTiles(config.log), unit

    def routes(self) -> dict[str, Endpoint]:
        def once_running(endpoint: Endpoint) -> Endpoint:
            starting = as_text("Still starting.", HTTPStatus.SERVICE_UNAVAILABLE)
            return lambda request: endpoint(request) if self._unit else starting

        endpoints: dict[str, Endpoint] = {
            "GET /map.json": lambda _: as_json(self.figures() | self._ground()[1]),
            "GET /trees.json": self._trees_in_view,
            "GET /mosaic.json": lambda _: as_json({"version": self._mosaic.version()}),
            "GET /tile.webp": self._tile,
            "GET /sick.json": self._sick_trees,
            "GET /tree.jpg": self._photo,
        }
        return {route: once_running(endpoint) for route, endpoint in endpoints.items()}

    def figures(self) -> dict[str, Any]:
        """The fields of a `StatusReport` that come from the log."""
        try:
            urgency, (coverage, _) = self._tree_places()[:, 2], self._ground()
        except InputError:  # the verdict is still worth having
            return {}
        trees = {health: int(np.count_nonzero(urgency == URGENCY.index(health))) for health in HEALTHS}
        if coverage is None:
            return {"trees": trees, "coverage": NOTHING_YET}
        return {
            "trees": trees,
            "coverage": coverage.in_words,
            "travelled_m": coverage.travelled_m,
            "gaps": len(coverage.gaps),
            "missed_m": coverage.missed_m,
            "missed_m2": coverage.missed_m2,
        }

    def _read(self, read: Callable[[sqlite3.Connection], T]) -> T:
        assert self._unit
        with reading(self._unit.config.log) as database:
            return read(database)

    def _ground(self) -> tuple[LiveCoverage | None, dict[str, Any]]:
        def read(database: sqlite3.Connection) -> tuple[LiveCoverage | None, dict[str, Any]]:
            assert self._unit
            now = self._unit.snapshot()
            coverage = self._reader.read(database, now.fix.position, now.utc_s)
            return coverage, {"shapes": coverage and shapes(coverage)}

        return self._grounds.get(None, lambda: self._read(read))

    def _tree_places(self) -> Floats:
        return self._trees.get(None, lambda: self._read(read_tree_places))

    def _trees_in_view(self, request: Request) -> Response:
        return as_json(
            trees_in_view(self._tree_places(), _numbers(request, "west", "south", "east", "north"))
        )

    def _tile(self, request: Request) -> Response:
        zoom, x, y = map(int, _numbers(request, "zoom", "x", "y"))
        tile = self._mosaic.tile(zoom, x, y) if 0 <= zoom <= CLOSEST_ZOOM else None
        return Response(tile or b"", "image/webp", HTTPStatus.OK if tile else HTTPStatus.NO_CONTENT)

    def _sick_trees(self, request: Request) -> Response:
        (page,) = map(int, _numbers(request, "page"))
        return as_json(self._lists.get(page, lambda: self._read(lambda log: sick_trees(log, page))))

    def _photo(self, request: Request) -> Response:
        (landmark,) = map(int, _numbers(request, "landmark"))
        photos = self._read(lambda log: crown_photo(log, landmark))
        return (
            Response(photos[0].jpeg, "image/jpeg") if photos else as_text("No photo.", HTTPStatus.NOT_FOUND)
        )


def _numbers(request: Request, *names: str) -> list[float]:
    with suppress(KeyError, ValueError):
        numbers = [float(request.query[name]) for name in names]
        if all(abs(number) < LARGEST for number in numbers):
            return numbers
    raise TreeScoutError(f"give {', '.join(names)} as numbers")


def shapes(coverage: LiveCoverage) -> dict[str, Any]:
    """Each as a list of lines or rings of latitude and longitude."""

    def lines(geometry: shapely.Polygon | shapely.LineString) -> list[list[list[float]]]:
        simple = geometry.simplify(DETAIL_M)
        parts = shapely.get_rings(simple) if simple.area else [simple]
        places = (positions_at(coverage.origin, shapely.get_coordinates(part)) for part in parts)
        return [_near(each, coverage.origin[1]).round(6).tolist() for each in places]

    return {
        "origin": coverage.origin,
        "route": [line for route in coverage.routes for line in lines(route)],
        "covered": [lines(part) for part in coverage.covered],
        "gaps": [{"area": gap.area > 0, "lines": lines(gap)} for gap in coverage.gaps[:MOST_GAPS]],
    }


def read_tree_places(database: sqlite3.Connection) -> Floats:
    """Rows of latitude, longitude and place in URGENCY, with the most urgent first."""
    urgency = " ".join(f"WHEN '{health}' THEN {rank}" for rank, health in enumerate(URGENCY))
    trees = numbers_of(database.execute(f"SELECT latitude, longitude, CASE health {urgency} END FROM trees"))
    return trees[np.argsort(-trees[:, 2], kind="stable")]


def trees_in_view(trees: Floats, bounds_deg: Sequence[float]) -> dict[str, list[list[float]]]:
    """The positions of each health's trees within west, south, east and north."""
    west, south, east, north = bounds_deg
    if not (west < east and south < north):
        raise TreeScoutError("give the view as west, south, east and north")
    places = _near(trees[:, :2], (west + east) / 2)
    inside = ((places >= (south, west)) & (places <= (north, east))).all(1)
    places, urgency = places[inside], trees[inside, 2]
    # The cells stay put as the map is moved, so that the same trees are chosen.
    cell_deg = 2 ** np.round(np.log2(np.array([north - south, east - west]) / TREE_CELLS))
    _, first = np.unique(places // cell_deg @ (1, 1j), return_index=True)
    places, urgency = places[first].round(6), urgency[first]
    return {health: places[urgency == rank].tolist() for rank, health in enumerate(URGENCY)}


def sick_trees(database: sqlite3.Connection, page: int) -> dict[str, Any]:
    """One page of the dead and damaged trees, with the newest first."""
    columns = "tree_id", "latitude", "longitude", "health", "health_confidence", "landmark", "photo"
    rows = database.execute(
        f"""SELECT {", ".join(columns)} FROM trees WHERE health IN ('damaged', 'dead')
        ORDER BY landmark DESC LIMIT ? OFFSET ?""",
        (LISTED_TREES + 1, page * LISTED_TREES),
    )
    trees = [dict(zip(columns, row, strict=True)) for row in rows]
    return {"trees": trees[:LISTED_TREES], "more": len(trees) > LISTED_TREES}


def _near(places: Floats, longitude: float) -> Floats:
    """A survey may cross the 180th meridian."""
    return np.column_stack([places[:, 0], longitude + (places[:, 1] - longitude + 180) % 360 - 180])
