"""Writes the report, and its work list as GPX beside it."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from edge.arrays import Floats
from edge.errors import InputError
from edge.inference.verdicts import HEALTHS
from edge.log.database import reading
from edge.whole_files import written_whole
from office.points.table import cells
from office.report.contents import Contents, read_contents
from office.report.crew import Stop, crew_gpx, stops
from office.trees import HEALTH_COLOURS

HERE = Path(__file__).parent
LISTED_STOPS = 100  # some ten printed pages; the GPX has them all
PHOTOS_A_STOP = 3
DEGREE_PLACES = 7  # a centimetre
HTML_MARK, GPX_MARK = '<meta name="generator" content="TreeScout">', "<!-- TreeScout work list -->"
_POPUP_COLUMNS = ("tree_id", "error_m", "health_confidence", "label", "species", "asset_id", "address")


def write_report(
    log: Path, out: Path, photos: bool = True, title: str | None = None
) -> tuple[Contents, Path]:
    """Returns what it holds, and the GPX file. Only an earlier report is replaced."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(out, "its name should end in .html")
    gpx_path = out.with_name(f"{out.stem}-work-list.gpx")
    for path, mark in ((out, HTML_MARK), (gpx_path, GPX_MARK)):
        _check_replaceable(path, mark)
    with reading(log) as database:
        contents = read_contents(database, photos)
    route = stops(contents.trees, contents.outbreaks)
    gpx = crew_gpx(route).replace("\n", f"\n{GPX_MARK}\n", 1)
    for path, text in ((out, _page(contents, route, gpx, title or log.stem)), (gpx_path, gpx)):
        with written_whole(path) as partial:
            partial.write_text(text, encoding="utf-8", errors="replace", newline="\n")
    return contents, gpx_path


def _check_replaceable(path: Path, mark: str) -> None:
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if mark.encode() not in file.read(500):
                raise InputError(path, "exists, and is not from an earlier report: choose another --out")


def _page(contents: Contents, route: list[Stop], gpx: str, title: str) -> str:
    environment = Environment(loader=FileSystemLoader(HERE), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["thousands"] = "{:,.0f}".format
    script = "\n".join(_text(name) for name in ("leaflet/leaflet.js", "map.js"))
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
        style=_text("leaflet/leaflet.css") + _text("report.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        leaflet_licence=_text("leaflet/LICENSE"),
    )


def _map_data(contents: Contents, route: list[Stop]) -> dict[str, Any]:
    trees, coverage = contents.trees, contents.coverage
    known = np.r_[trees.longitude[:1], shapely.get_coordinates(coverage.track)[:1, 0], 0.0]

    def places(latitude_longitude: Floats) -> Floats:
        """On one side of the 180th meridian."""
        latitude, longitude = np.reshape(latitude_longitude, (-1, 2)).T
        turns = np.round((known[0] - longitude) / 360)
        return np.column_stack([latitude, longitude + 360 * turns]).round(DEGREE_PLACES)

    def line(geometry: shapely.Geometry) -> Any:
        return places(shapely.get_coordinates(geometry)[:, ::-1]).tolist()

    ratings = (contents.history.get(tree_id, ()) for tree_id in trees.tree_id)
    return {
        "healths": [{"name": health, "colour": HEALTH_COLOURS[health]} for health in HEALTHS],
        "places": places(trees.positions).T.tolist(),
        "health": [HEALTHS.index(health) for health in trees.health],
        "columns": {
            name: cells(getattr(trees, name))
            for name in (*_POPUP_COLUMNS, "height_m", "crown_m", "reviewed")
            if any(getattr(trees, name))
        },
        "seen": [time and time[:10] for time in trees.last_seen],
        "history": {row: [each[:2] for each in days] for row, days in enumerate(ratings) if len(days) > 1},
        "track": [line(part) for part in coverage.track.geoms],
        "coverage": [
            [line(ring) for ring in (part.exterior, *part.interiors)] for part in coverage.area.geoms
        ],
        "stops": places(np.array([(stop.latitude, stop.longitude) for stop in route])).tolist(),
    }


def _text(name: str) -> str:
    return (HERE / name).read_text(encoding="utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
