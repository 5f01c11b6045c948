"""A log's trees as a file for a GIS, a spreadsheet or a GPS receiver."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import shapely

from edge.arrays import Mask
from edge.errors import TreeScoutError
from edge.gis import parse_crs, read_area
from edge.inference.verdicts import HEALTHS, Health
from edge.log.database import reading
from office.inventory import Inventory, read_inventory
from office.points.files import check_target, write_points
from office.points.table import Points

# They differ in lightness too, for those who confuse red and green.
HEALTH_COLOURS = {"healthy": "#1b7f4b", "damaged": "#ee7d11", "dead": "#33303a", "unrated": "#2563c9"}
Box = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""


def export_trees(
    log: Path,
    out: Path | None,
    crs: str | None = None,
    health: Collection[str] = (),
    min_confidence: float | None = None,
    area: Path | Box | None = None,
) -> dict[Health, int]:
    """Returns how many it wrote. With no `out`, prints CSV."""
    system = parse_crs(crs) if crs else None
    if unknown := set(health) - set(HEALTHS):
        raise TreeScoutError(f"--health: {min(unknown)!r} is not one of {', '.join(HEALTHS)}")
    check_target(out, system, [log, area if isinstance(area, Path) else None])
    outline = None if area is None else read_area(area) if isinstance(area, Path) else _box(*area)
    with reading(log) as database:
        trees = read_inventory(database)
    kept: Mask = np.isin(trees.health, list(health or HEALTHS))
    if min_confidence:
        kept &= trees.health_confidence >= min_confidence
    if outline is not None:
        shapely.prepare(outline)
        kept &= shapely.intersects_xy(outline, trees.longitude, trees.latitude)
    trees = trees[kept]
    write_points(out, _points(trees), system)
    return trees.counts


def _box(west: float, south: float, east: float, north: float) -> shapely.Geometry:
    if not (-90 <= south < north <= 90 and abs(west) <= 180 and abs(east) <= 180):
        raise TreeScoutError("--area: a box is WEST,SOUTH,EAST,NORTH, in degrees")
    if west <= east:
        return shapely.box(west, south, east, north)
    if west - east < 180:  # or else it spans the 180th meridian
        raise TreeScoutError("--area: the box's west lies east of its east")
    return shapely.box(west, south, 180, north) | shapely.box(-180, south, east, north)


def _points(trees: Inventory) -> Points:
    columns = {
        name: column.astype(np.int32) if column.dtype.kind in "ib" else column
        for name, column in vars(trees).items()
        if name not in ("latitude", "longitude", "landmark")
    }
    return Points("trees", trees.positions, columns, trees.tree_id, "health", HEALTH_COLOURS)
