"""Reads all that a report says from a log, and from the client's own GIS files."""

import json
import sqlite3
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
import shapely

from edge.errors import InputError, TreeScoutError
from edge.log.lost_frames import Losses, read_losses, why_no_trees
from edge.log.mosaic import whole_mosaic
from edge.log.photos import TreePhoto
from office.absence import merge_warnings
from office.comparisons import SavedComparison, read_comparisons, register_columns
from office.coverage import Coverage, read_coverage
from office.gis_export import Box, area_outline
from office.inventory import Inventory, Rating, Texts, gone_count, health_history, read_inventory
from office.report.pictures import Tiles, choose_photos, choose_tiles
from office.report.stands import Stand, count_stands, read_roads, read_stands
from office.report.work_list import Spot, work_list

ELSEWHERE = "lies outside the survey: check its coordinate system"


@dataclass(frozen=True)
class ReportOptions:
    """Each field is the option of the same name."""

    title: str | None = None
    photos: bool = True
    area: Path | Box | None = None
    stands: Path | None = None
    stand_name: str | None = None
    layer: str | None = None
    roads: Path | None = None


@dataclass(frozen=True)
class SurveyInfo:
    name: str
    """The recording's file name. Its folders are left out, since a report is sent to others."""
    sensor: str
    complete: bool
    model: str | None
    recall: dict[str, float]
    """The share of trees that the model found in each of its tests. Empty if that is not known."""


@dataclass(frozen=True)
class Report:
    """With `--area`, all but the surveys, their losses and their warnings are of that area alone."""

    trees: Inventory
    history: dict[str, list[Rating]]
    aliases: dict[str, str]
    """The present id of each id that a tree once had."""
    own_columns: dict[str, Texts]
    """A register's, by heading."""
    spots: list[Spot]
    comparisons: list[SavedComparison]
    gone: int
    surveys: list[SurveyInfo]
    losses: Losses
    warnings: list[str]
    coverage: Coverage
    outline: shapely.Geometry | None
    stands: list[Stand]
    roads: list[shapely.Geometry]
    tiles: Tiles | None
    photos: dict[int, list[TreePhoto]]
    """By row of `trees`."""
    all_photos: bool

    @property
    def dates(self) -> list[str]:
        """The first and last days of surveying: only one if they are the same, and none with no clock."""
        days = {time[:10] for time in (*self.trees.first_seen, *self.trees.last_seen) if time}
        return sorted({min(days), max(days)}) if days else []

    @property
    def outside_stands(self) -> Inventory:
        outside = np.ones(len(self.trees), bool)
        for stand in self.stands:
            outside[stand.rows] = False
        return self.trees[outside]


def read_report(database: sqlite3.Connection, options: ReportOptions) -> Report:
    outline = None if options.area is None else area_outline(options.area)
    database.execute("BEGIN")  # one moment of a log that is still being written
    trees, coverage = read_inventory(database), read_coverage(database)
    comparisons, warnings = read_comparisons(database), merge_warnings(database)
    if not len(trees) and (why := why_no_trees(database)):
        warnings.append(why)
    if outline is not None:
        trees = trees[shapely.intersects_xy(outline, trees.longitude, trees.latitude)]
        coverage = coverage.within(outline)
        comparisons = [_within(each, outline) for each in comparisons]
        if not len(trees) and coverage.area.is_empty:
            raise TreeScoutError(f"--area: it {ELSEWHERE}")
    history = health_history(database)
    spots = work_list(trees, history)
    urgent = [row for spot in spots for row in spot.rows.tolist()]
    stands, roads = _client_map(options, trees, coverage)
    photos, all_photos = choose_photos(database, trees, urgent) if options.photos else ({}, True)
    tiles = None
    if options.photos:
        with whole_mosaic(database) as mosaic:
            tiles = choose_tiles(mosaic, trees.positions[urgent], outline)
    return Report(
        trees=trees,
        history=history,
        aliases=dict(database.execute("SELECT alias, tree_id FROM aliases")),
        own_columns=register_columns(database, trees.tree_id),
        spots=spots,
        comparisons=comparisons,
        gone=gone_count(database, outline),
        surveys=_surveys(database),
        losses=read_losses(database),
        warnings=warnings,
        coverage=coverage,
        outline=outline,
        stands=stands,
        roads=roads,
        tiles=tiles,
        photos=photos,
        all_photos=all_photos,
    )


def _within(comparison: SavedComparison, outline: shapely.Geometry) -> SavedComparison:
    latitude, longitude = comparison.points.positions.T
    return replace(comparison, points=comparison.points[shapely.intersects_xy(outline, longitude, latitude)])


def _client_map(
    options: ReportOptions, trees: Inventory, coverage: Coverage
) -> tuple[list[Stand], list[shapely.Geometry]]:
    """The stands and the roads. A survey that searched nothing has no map to put them on."""
    if (options.layer or options.stand_name) and not options.stands:
        raise TreeScoutError("--layer and --stand-name describe the file of --stands: give that too")
    stands, roads = [], []
    if not len(trees) and coverage.area.is_empty:
        return [], []
    if options.stands:
        stands = count_stands(read_stands(options.stands, options.layer, options.stand_name), trees, coverage)
        if not stands:
            raise InputError(options.stands, ELSEWHERE)
    if options.roads:
        ground = np.vstack([shapely.get_coordinates(coverage.area), trees.positions[:, ::-1]])
        if not (roads := list(read_roads(options.roads, ground))):
            raise InputError(options.roads, ELSEWHERE)
    return stands, roads


def _surveys(database: sqlite3.Connection) -> list[SurveyInfo]:
    surveys = []
    for source, sensor, complete, details in database.execute(
        "SELECT source, sensor, complete, details FROM surveys"
    ):
        models = json.loads(details).get("models", {})
        model = models.get("description", "").partition(" (")[0]  # without the precision and provider
        name, recall = PureWindowsPath(source).name, models.get("recall") or {}
        surveys.append(SurveyInfo(name, sensor, bool(complete), model or None, recall))
    return surveys
