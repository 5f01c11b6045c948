"""Puts a report, its scripts and its pictures into one HTML page."""

import base64
import gzip
import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from edge import web_map
from edge.arrays import Floats
from edge.inference.season import OUT_OF_SEASON
from edge.wording import counted
from office.coverage import hectares
from office.inventory import DOUBTFUL_BELOW
from office.points import to_python
from office.report.contents import Report
from office.report.themes import Column, Theme, comparison_theme, health_theme

HERE = Path(__file__).parent
SCRIPTS = (
    *web_map.SCRIPTS,
    *(HERE / name for name in ("points.js", "crowns.js", "map.js", "cards.js", "page.js")),
)
DEGREE_PLACES = 6  # 11 cm
LINE_DETAIL_DEG = 2e-6
PRINTED_TREES = 150  # a longer list is printed only as far as the reader has opened it
OPEN_SPOTS = 50  # that are listed before the reader asks for more


def render_page(report: Report, gpx: str, title: str) -> Iterator[str]:
    """The page in pieces, since joining them would take several times its size in memory."""
    environment = Environment(
        loader=FileSystemLoader(HERE),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"thousands": "{:,.0f}".format, "tenths": "{:,.1f}".format, "counted": counted}
    themes = [health_theme(report), *(comparison_theme(report, each) for each in report.comparisons)]
    script, trees, places = "\n".join(map(_asset, SCRIPTS)), report.trees, _Places(report)
    errors_m = trees.error_m[np.isfinite(trees.error_m)]
    return environment.get_template("report.html").generate(
        title=title,
        report=report,
        themes=themes,
        stand_names=np.array(dict(themes[0].facts)["Stand"], object),
        area_hectares=None if report.outline is None else hectares(report.outline),
        error_m=np.median(errors_m) if len(errors_m) else None,
        out_of_season=np.count_nonzero((trees.label == OUT_OF_SEASON.name) & (trees.health == "unrated")),
        recall={test: share for survey in report.surveys for test, share in survey.recall.items()},
        doubtful_below=DOUBTFUL_BELOW,
        printed_trees=PRINTED_TREES,
        open_spots=OPEN_SPOTS,
        data=_script_data(report, places),
        theme_data=partial(_theme_data, places=places),
        photos={
            row: [(_base64(jpeg), *crown) for jpeg, crown in views] for row, views in report.photos.items()
        },
        gpx=_base64(gzip.compress(gpx.encode(), 3, mtime=0)),
        style=_asset(web_map.STYLE) + _asset(HERE / "report.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        leaflet_licence=_asset(web_map.LICENCE),
    )


class _Places:
    """Latitudes and longitudes for the map. They run on past 180°, so that a survey stays in one piece."""

    def __init__(self, report: Report) -> None:
        lost = (frame.longitude for frame in report.losses.lost[:1])
        track = shapely.get_coordinates([report.coverage.track, report.coverage.area])[:1, 0]
        self._middle_deg = float(next(iter([*report.trees.longitude[:1], *track, *lost]), 0.0))

    def points(self, positions: Floats | list[tuple[float, float]]) -> Floats:
        latitude, longitude = np.reshape(positions, (-1, 2)).T
        turns = np.round((self._middle_deg - longitude) / 360)
        return np.column_stack([latitude, longitude + 360 * turns]).round(DEGREE_PLACES)

    def lines(self, lines: Any) -> list[Any]:
        parts = shapely.simplify(shapely.get_parts(lines), LINE_DETAIL_DEG)
        return [self.points(shapely.get_coordinates(part)[:, ::-1]).tolist() for part in parts]

    def rings(self, area: shapely.Geometry | None) -> list[Any]:
        return self.lines(shapely.get_rings(shapely.get_parts(shapely.get_parts(area))))


def _script_data(report: Report, places: _Places) -> dict[str, Any]:
    tiles, mosaic = report.tiles, None
    if tiles:
        mosaic = {
            "zooms": (tiles.whole, tiles.closest),
            "tiles": {"/".join(map(str, place)): _base64(webp) for place, webp in tiles.webps.items()},
        }
    lost = [
        (frame.latitude, frame.longitude)
        for frame in report.losses.lost
        if report.outline is None or shapely.intersects_xy(report.outline, frame.longitude, frame.latitude)
    ]
    row_of = {tree_id: row for row, tree_id in enumerate(report.trees.tree_id.tolist())}
    return {
        "aliases": [
            (alias, row_of[tree_id]) for alias, tree_id in report.aliases.items() if tree_id in row_of
        ],
        "spots": [(spot.middle, spot.rows.tolist()) for spot in report.spots],
        "mosaic": mosaic,
        "searched": places.rings(report.coverage.area),
        "outline": places.rings(report.outline),
        "track": places.lines(report.coverage.track),
        "lost": places.points(lost).tolist(),
        "roads": places.lines(report.roads),
        "stands": [
            {
                "name": stand.name,
                "rings": places.rings(stand.outline),
                "label": places.points(shapely.get_coordinates(stand.label_at)[:, ::-1])[0].tolist(),
            }
            for stand in report.stands
        ],
    }


def _theme_data(theme: Theme, places: _Places) -> dict[str, Any]:
    latitudes, longitudes = map(to_python, places.points(theme.positions).T)
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(theme.colours)}
    return {
        "title": theme.title,
        "kinds": [{"name": kind.name, "colour": kind.colour, **kind.look._asdict()} for kind in theme.kinds],
        "latitudes": latitudes,
        "longitudes": longitudes,
        "kind": [numbers[each] for each in theme.category],
        "crown": to_python(theme.crown_m.round(1)),
        "doubtful": np.flatnonzero(theme.doubtful).tolist(),
        "ids": theme.ids,
        "captions": _packed(theme.captions),
        "facts": [(heading, _packed(column)) for heading, column in theme.facts if any(column)],
        "treeRows": None if theme.tree_rows is None else theme.tree_rows.tolist(),
    }


def _packed(column: Column) -> tuple[list[str | None], list[int]]:
    """Its different texts, and which of them each row has."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys(column))}
    return list(numbers), list(map(numbers.__getitem__, column))


def _asset(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
