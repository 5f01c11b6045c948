"""The report: one HTML file with a log's map, counts and work list, and the work list as GPX beside it."""

import base64
import hashlib
import json
import sqlite3
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import shapely
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from edge import web_map
from edge.arrays import Floats
from edge.errors import InputError
from edge.files.atomic import written_whole
from edge.inference.verdicts import HEALTHS
from edge.log.database import reading
from office.coverage import Coverage, read_coverage
from office.inventory import HEALTH_COLOURS, Inventory, Rating, gone_count, health_history, read_inventory
from office.points import to_python
from office.report.work_list import Outbreak, Stop, stops, work_list, work_list_gpx

MOST_PHOTOS = 10_000  # about 40 MB: more would make the file slow to open and too large to send

HERE = Path(__file__).parent
LISTED_STOPS = 100  # some ten printed pages; the GPX has them all
PHOTOS_A_STOP = 3
DEGREE_PLACES = 7  # a centimetre
HTML_MARK, GPX_MARK = '<meta name="generator" content="TreeScout">', "<!-- TreeScout work list -->"
_POPUP_COLUMNS = ("tree_id", "error_m", "health_confidence", "label", "species", "asset_id", "address")


@dataclass(frozen=True)
class SurveyInfo:
    name: str
    """The recording's file name. Its folders are left out, since a report is sent to others."""
    sensor: str
    model: str | None


@dataclass(frozen=True)
class Report:
    """All that a report says."""

    trees: Inventory
    history: dict[str, list[Rating]]
    coverage: Coverage
    outbreaks: list[Outbreak]
    sources: list[SurveyInfo]
    photos: dict[int, bytes]
    """By row of `trees`."""
    photos_left_out: int
    gone: int

    @property
    def dates(self) -> list[str]:
        """The first and last days of surveying: only one if they are the same, and none with no clock."""
        days = {time[:10] for time in (*self.trees.first_seen, *self.trees.last_seen) if time}
        return sorted({min(days), max(days)}) if days else []


def _read_report(database: sqlite3.Connection, with_photos: bool) -> Report:
    database.execute("BEGIN")  # one moment of a log that is still being written
    trees, history = read_inventory(database), health_history(database)
    outbreaks = work_list(trees, history)
    photos, left_out = _photos(database, trees, outbreaks) if with_photos else ({}, 0)
    sources = [
        SurveyInfo(
            PureWindowsPath(source).name, sensor, json.loads(details).get("models", {}).get("description")
        )
        for source, sensor, details in database.execute("SELECT source, sensor, details FROM surveys")
    ]
    return Report(
        trees, history, read_coverage(database), outbreaks, sources, photos, left_out, gone_count(database)
    )


def _photos(
    database: sqlite3.Connection, trees: Inventory, outbreaks: list[Outbreak]
) -> tuple[dict[int, bytes], int]:
    """The photos by row of `trees`, the work list's first, and how many did not fit."""
    keys = dict(database.execute("SELECT landmark, photo FROM mapped_trees JOIN photos ON sighting = photo"))
    in_order = np.concatenate([*(each.rows for each in outbreaks), np.arange(len(trees))]).tolist()
    landmarks = trees.landmark.tolist()
    rows = [row for row in dict.fromkeys(in_order) if landmarks[row] in keys]
    query = "SELECT jpeg FROM photos WHERE sighting = ?"
    photos = {
        row: database.execute(query, (keys[landmarks[row]],)).fetchone()[0] for row in rows[:MOST_PHOTOS]
    }
    return photos, len(rows) - len(photos)


def write_report(log: Path, out: Path, photos: bool = True, title: str | None = None) -> tuple[Report, Path]:
    """Returns the report's contents and the GPX file's path. Only an earlier report is replaced."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(out, "its name should end in .html")
    gpx_path = out.with_name(f"{out.stem}-work-list.gpx")
    for path, mark in ((out, HTML_MARK), (gpx_path, GPX_MARK)):
        _check_replaceable(path, mark)
    with reading(log) as database:
        contents = _read_report(database, photos)
    route = stops(contents.trees, contents.outbreaks)
    gpx = work_list_gpx(route).replace("\n", f"\n{GPX_MARK}\n", 1)
    for path, text in ((out, _page(contents, route, gpx, title or log.stem)), (gpx_path, gpx)):
        with written_whole(path) as partial:
            partial.write_text(text, encoding="utf-8", errors="replace", newline="\n")
    return contents, gpx_path


def _check_replaceable(path: Path, mark: str) -> None:
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if mark.encode() not in file.read(500):
                raise InputError(path, "exists, and is not from an earlier report: choose another --out")


def _page(contents: Report, route: list[Stop], gpx: str, title: str) -> str:
    environment = Environment(loader=FileSystemLoader(HERE), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["thousands"] = "{:,.0f}".format
    script = "\n".join(map(_asset, (*web_map.SCRIPTS, HERE / "map.js")))
    return environment.get_template("report.html").render(
        title=title,
        contents=contents,
        counts=contents.trees.counts,
        colours=HEALTH_COLOURS,
        sensors={source.sensor for source in contents.sources},
        models=sorted({source.model for source in contents.sources if source.model}),
        error_m=np.median(contents.trees.error_m) if len(contents.trees) else None,
        route=route[:LISTED_STOPS],
        photos_a_stop=PHOTOS_A_STOP,
        photos={row: _base64(jpeg) for row, jpeg in contents.photos.items()},
        gpx=_base64(gpx.encode()),
        data=_map_data(contents, route[:LISTED_STOPS]),
        style=_asset(web_map.STYLE) + _asset(HERE / "report.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        leaflet_licence=_asset(web_map.LICENCE),
    )


def _map_data(contents: Report, route: list[Stop]) -> dict[str, Any]:
    trees, coverage = contents.trees, contents.coverage
    longitudes = [*trees.longitude[:1], *shapely.get_coordinates(coverage.track)[:1, 0]]
    reference_deg = longitudes[0] if longitudes else 0.0

    def unwrapped(latitude_longitude: Floats) -> Floats:
        """Longitudes run on past 180°, so that a survey across that meridian stays in one piece."""
        latitude, longitude = np.reshape(latitude_longitude, (-1, 2)).T
        turns = np.round((reference_deg - longitude) / 360)
        return np.column_stack([latitude, longitude + 360 * turns]).round(DEGREE_PLACES)

    def line(geometry: shapely.Geometry) -> Any:
        return unwrapped(shapely.get_coordinates(geometry)[:, ::-1]).tolist()

    ratings = (contents.history.get(tree_id, ()) for tree_id in trees.tree_id)
    return {
        "healths": [{"name": health, "colour": HEALTH_COLOURS[health]} for health in HEALTHS],
        "places": unwrapped(trees.positions).T.tolist(),
        "health": [HEALTHS.index(health) for health in trees.health],
        "columns": {
            name: to_python(getattr(trees, name))
            for name in (*_POPUP_COLUMNS, "height_m", "crown_m", "reviewed")
            if any(getattr(trees, name))
        },
        "seen": [time and time[:10] for time in trees.last_seen],
        "history": {row: [each[:2] for each in days] for row, days in enumerate(ratings) if len(days) > 1},
        "track": [line(part) for part in coverage.track.geoms],
        "coverage": [
            [line(ring) for ring in (part.exterior, *part.interiors)] for part in coverage.area.geoms
        ],
        "stops": unwrapped(np.array([(stop.latitude, stop.longitude) for stop in route])).tolist(),
    }


def _asset(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
