"""Trees as a file for a GIS, a spreadsheet or a GPS receiver: the name picks the format.

Only an earlier export that nobody has changed is ever replaced.
"""

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import TextIO, cast

import click
import numpy as np
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from edge.arrays import Mask
from edge.errors import InputError, TreeScoutError
from edge.files.atomic import free_name, probe_disk, written_whole
from edge.files.gis import far_grid_warnings, parse_crs, read_area
from edge.inference.verdicts import HEALTHS, Health
from edge.log.database import reading
from office.comparisons import register_columns
from office.gis_export.layers import write_geojson, write_geopackage, write_shapefile
from office.gis_export.replacing import check_replaceable, checksum, files_of, record_checksum
from office.gis_export.sheets import csv_encoding, write_csv, write_workbook
from office.gis_export.waypoints import layer_gpx, write_kml
from office.inventory import HEALTH_COLOURS, Inventory, read_inventory
from office.points import PointLayer

Box = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""

SUFFIXES = (".gpkg", ".geojson", ".shp", ".csv", ".xlsx", ".gpx", ".kml")
SHAPEFILE_INDEXES = (".qix", ".sbn", ".sbx")


def export_trees(
    log: Path,
    out: Path | None,
    crs: str | None = None,
    health: Collection[str] = (),
    min_confidence: float | None = None,
    area: Path | Box | None = None,
) -> tuple[dict[Health, int], list[str]]:
    """Writes the trees that pass the filters. Returns their counts, and any warnings."""
    system = parse_crs(crs) if crs else None
    if unknown := set(health) - set(HEALTHS):
        raise TreeScoutError(f"--health: {min(unknown)!r} is not one of {', '.join(HEALTHS)}")
    check_target(out, system, [log, area if isinstance(area, Path) else None])
    outline = None if area is None else area_outline(area)
    with reading(log) as database:
        trees = read_inventory(database)
        own = register_columns(database, trees.tree_id)
    kept: Mask = np.isin(trees.health, list(health or HEALTHS))
    if min_confidence:
        kept &= trees.health_confidence >= min_confidence
    if outline is not None:
        kept &= shapely.intersects_xy(outline, trees.longitude, trees.latitude)
    trees = trees[kept]
    layer = _tree_layer(trees).with_own((name, column[kept]) for name, column in own.items())
    return trees.counts, far_grid_warnings(system, trees.positions) + write_layer(out, layer, system)


def area_outline(area: Path | Box) -> shapely.Geometry:
    """The value of `--area`, in longitude and latitude."""
    outline = read_area(area) if isinstance(area, Path) else _box(*area)
    shapely.prepare(outline)
    return outline


def _box(west: float, south: float, east: float, north: float) -> shapely.Geometry:
    if not (-90 <= south < north <= 90 and abs(west) <= 180 and abs(east) <= 180):
        raise TreeScoutError("--area: a box is WEST,SOUTH,EAST,NORTH, in degrees")
    if west <= east:
        return shapely.box(west, south, east, north)
    if west - east < 180:  # or else it spans the 180th meridian
        raise TreeScoutError("--area: the box's west lies east of its east")
    return shapely.box(west, south, 180, north) | shapely.box(-180, south, east, north)


def _tree_layer(trees: Inventory) -> PointLayer:
    columns = {
        name: column.astype(np.int32) if column.dtype.kind in "ib" else column
        for name, column in vars(trees).items()
        if name not in ("latitude", "longitude", "landmark")
    }
    return PointLayer("trees", trees.positions, columns, trees.tree_id, "health", HEALTH_COLOURS)


def check_target(out: Path | None, crs: CRS | None, inputs: Iterable[Path | None]) -> None:
    """Refuses an unusable `--out` before any work is done."""
    if out is None:
        return
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(out, f"its name should end in one of {', '.join(SUFFIXES)}")
    if crs and crs.to_epsg() != 4326 and out.suffix.lower() in (".gpx", ".kml"):
        raise InputError(out, "this format is always in WGS 84 degrees: leave out --crs")
    files = filter(Path.exists, files_of(out))
    if any(path and path.exists() and file.samefile(path) for file, path in product(files, inputs)):
        raise InputError(out, "is also an input: choose another --out")


def write_layer(out: Path | None, layer: PointLayer, crs: CRS | None = None) -> list[str]:
    """With no file, prints CSV. Returns any warnings."""
    if out is None:
        with click.open_file("-", "w", encoding="utf-8") as standard_output:
            write_csv(cast(TextIO, standard_output), layer, crs)
        return []
    files = files_of(out)
    unverified = check_replaceable(out, layer)
    with ExitStack() as stack:
        partials = [stack.enter_context(written_whole(each)) for each in files]
        try:
            notes = _write_file(out, partials[0], layer, crs)
        except (DataSourceError, DataLayerError) as error:
            probe_disk(partials[0])
            raise InputError(out, f"cannot be written: {str(error).splitlines()[0]}") from error
        digest = checksum(partials)
        if unverified and checksum(files) != digest:
            kept = out.rename(free_name(out.with_stem(f"{out.stem}-old")))
            notes.append(f"{out} may have been edited, so it was kept as {kept.name}")
    if len(files) > 1:
        for suffix in SHAPEFILE_INDEXES:  # a GIS made them of the earlier points
            out.with_suffix(suffix).unlink(missing_ok=True)
    record_checksum(out, digest)
    return notes


def _write_file(out: Path, path: Path, layer: PointLayer, crs: CRS | None) -> list[str]:
    """Writes to `path` what is to become `out`."""
    match out.suffix.lower():
        case ".shp":
            return write_shapefile(out, path, layer, crs)
        case ".xlsx":
            return write_workbook(out, path, layer, crs)
        case ".gpkg":
            write_geopackage(path, layer, crs)
        case ".geojson":
            write_geojson(path, layer, crs)
        case ".gpx":
            path.write_bytes(layer_gpx(layer))
        case ".kml":
            with path.open("w", encoding="utf-8", newline="") as file:
                write_kml(file, layer)
        case _:
            with path.open("w", encoding=csv_encoding(layer), newline="") as file:
                write_csv(file, layer, crs)
    return []
