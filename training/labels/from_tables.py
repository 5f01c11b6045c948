"""Labels in a table: DeepForest's CSV in pixels, or a GIS layer or field sheet over orthomosaics."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from edge import gis
from edge.arrays import Floats, Mask
from edge.errors import InputError
from edge.frames.files import sibling
from edge.ortho.mosaic import Mosaic
from edge.ortho.recognition import SUFFIXES
from edge.telemetry.table import Block
from office.layers import Layer
from training.labels.canvas import size_of
from training.labels.field_sheet import is_field_sheet, stems_and_plots
from training.labels.image_files import ImageFiles
from training.labels.options import Reading
from training.labels.rows import (
    EDGES,
    boxes_of,
    classes_of,
    each_tree,
    read_rows,
    refuse_heaps,
    rows_by_image,
)
from training.labels.scene import Labels, Scene, Texts, Trees, outlines, trees_of

MOST_BEYOND = 0.1  # of a picture's trees: a few may be slips, and are left out


def read_table(path: Path, reading: Reading) -> Labels:
    layer, notes = read_rows(path, reading), list[str]()
    table, (names, background) = layer.table, classes_of(layer, reading, notes)
    boxed = EDGES.keys() <= table.columns.keys()
    if "image" in table.columns and not layer.crs and (boxed or not reading.ortho):
        labels = _in_pictures(layer, names, background, reading)
    else:
        labels = _on_mosaics(layer, names, background, reading)
    return replace(labels, notes=notes + labels.notes)


def _trees(xyxy: Floats, names: Texts, table: Block) -> Trees:
    trees = trees_of(xyxy, names)
    trees.site[:] = table.texts("site")
    return trees


def _in_pictures(layer: Layer, names: Texts, background: Mask, reading: Reading) -> Labels:
    table = layer.table
    if EDGES.keys() <= table.columns.keys():
        xyxy = boxes_of(table)
    elif layer.shapes is not None:
        xyxy = shapely.bounds(layer.shapes)
    else:
        missing = ", ".join(edge for edge in EDGES if edge not in table.columns)
        raise InputError(table.path, f"has no column for {missing}, and no x and y")
    trees, pictures = _trees(xyxy, names, table), ImageFiles(table.path, reading.images)
    wanted = np.isfinite(xyxy[:, 0]) & ~background
    scenes = []
    for name, listed in rows_by_image(table).items():
        rows = np.array(listed)
        path = next((each for each in reading.ortho if each.name == Path(name).name), None) or pictures.find(
            name
        )
        scenes.append(Scene(name, path, trees[rows[wanted[rows]]], table.path, site=trees.site[rows[0]]))
        _refuse_misfit(scenes[-1])
    return Labels(scenes)


def _refuse_misfit(scene: Scene) -> None:
    """A table does not state its pictures' size, so only trees beyond the edge show that it has changed."""
    if scene.path:
        size = size_of(scene.path)
        corner = np.fmin(scene.trees.xyxy[:, :2], scene.trees.point)
        if (beyond := (corner > size).any(1)).sum() > MOST_BEYOND * len(corner):
            cause = "lie beyond {}, which upright is {}×{}".format(scene.name, *size)
            raise InputError(
                scene.source, f"{beyond.sum():,} of {len(corner):,} trees {cause}: was it resized or turned?"
            )


def _on_mosaics(layer: Layer, names: Texts, background: Mask, reading: Reading) -> Labels:
    table, path = layer.table, layer.table.path
    paths = reading.ortho or list(filter(None, (sibling(path, suffix) for suffix in SUFFIXES)))
    if not paths:
        raise InputError(path, "names no image for its rows: give --ortho, the GeoTIFF that they lie on")
    mosaics = [Mosaic(each) for each in paths]
    plots, notes, crs = None, [], layer.crs or mosaics[0].crs
    if is_field_sheet(layer, reading):
        stems, plots = stems_and_plots(layer, reading, crs)
        layer = replace(layer, shapes=stems, crs=gis.LONGITUDE_LATITUDE)
    elif EDGES.keys() <= table.columns.keys() and path.suffix.lower() not in gis.SUFFIXES:
        layer = replace(layer, shapes=outlines(boxes_of(table)), crs=crs)
    elif not layer.crs:
        layer = replace(layer, crs=crs)
        notes.append(f"{path.name} names no coordinate system, so it is taken to be in {crs.name}: see --crs")
    if plots is None:
        refuse_heaps(layer)

    scenes, placed = [], np.zeros(len(layer), bool)
    for mosaic in mosaics:
        shapes, rows = each_tree(shapely.transform(layer.shapes_in(mosaic.crs), mosaic.pixels))
        trees = _trees(shapely.bounds(shapes), names[rows], table.take(rows.tolist()))
        inside = ((trees.point >= 0) & (trees.point < mosaic.size)).all(1)
        placed[rows[inside]] = True
        scene = Scene(
            mosaic.path.name, mosaic.path, trees[inside & ~background[rows]], path, mapped=plots is None
        )
        if plots is not None:
            discs = gis.reprojected(path, plots, gis.LONGITUDE_LATITUDE, mosaic.crs)
            scene.ground = shapely.union_all(shapely.transform(discs, mosaic.pixels))
        scenes += [scene] if inside.any() else []
    on = ", ".join(each.name for each in paths)
    if not placed.any():
        raise InputError(path, f"none of its {len(layer):,} rows lies on {on}: check --crs, and x against y")
    if not placed.all():
        notes.append(f"{(~placed).sum():,} of the {len(layer):,} rows of {path.name} have no place on {on}")
    return Labels(scenes, notes=notes)
