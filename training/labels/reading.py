"""Reads labels in any format, and gives every tree a class.

Tables are read here: DeepForest's CSV in pixels, and GIS layers or field sheets over orthomosaics.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import shapely

from edge.arrays import Floats, Mask, stacked
from edge.errors import InputError
from edge.files import gis
from edge.files.layers import Layer
from edge.files.tables import Table
from edge.log.database import is_log
from edge.sources.media import sibling
from edge.sources.orthomosaic import Mosaic
from training.datasets import plain
from training.labels.annotations import ImageFinder, is_coco, read_coco, read_voc, read_yolo
from training.labels.field_sheet import is_field_sheet, stems_and_plots
from training.labels.options import LabelOptions
from training.labels.reviewed import read_reviewed
from training.labels.rows import (
    EDGES,
    boxes_of,
    classes_of,
    each_tree,
    read_rows,
    refuse_heaps,
    rows_by_image,
)
from training.labels.scene import Labels, Scene, Texts, Trees, outlines, size_of, trees_of

MOST_CLASSES = 500  # more than a city has species: the column holds ids or remarks

MOST_BEYOND = 0.1  # the share of a picture's trees that may lie beyond its edge as slips of the hand


def read_labels(sources: Sequence[Path], reading: LabelOptions) -> Labels:
    """Reads and merges the sources. Labelled points get their boxes later, from `size_points`."""
    parts = [part for source in sources for part in _read_source(source, reading)]
    scenes = [replace(scene, gsd_m=reading.gsd or scene.gsd_m) for part in parts for scene in part.scenes]
    if not any(len(scene.trees) for scene in scenes):
        raise InputError(sources[0], "holds no labelled trees")
    labels = Labels(
        _merge_scenes(scenes), [], parts[0].description, [note for part in parts for note in part.notes]
    )
    labels.scratch = [folder for part in parts for folder in part.scratch]
    _name_classes(labels, [name for part in parts for name in part.class_names], reading.new_names)
    if len(labels.class_names) > MOST_CLASSES:
        raise InputError(sources[0], f"has {len(labels.class_names):,} classes: see --class-column")
    return labels


def _read_source(source: Path, reading: LabelOptions) -> list[Labels]:
    source.stat()
    if not source.is_dir():
        if is_log(source):
            return [read_reviewed(source, reading.images)]
        if source.suffix.lower() == ".xml":
            return [read_voc(source, [source], reading.images)]
        if source.suffix.lower() in (".yaml", ".yml"):
            return [read_yolo(source.parent, reading.images)]
        return [
            read_coco(source, source, reading.images) if is_coco(source) else _read_table(source, reading)
        ]
    files = sorted(path for path in source.rglob("*.*") if not path.name.startswith("."))
    if not any(chain(source.glob("labels/**/*.txt"), source.glob("*/labels/*.txt"))):
        voc = read_voc(source, [path for path in files if path.suffix.lower() == ".xml"], reading.images)
        if voc.scenes:
            return [voc]
        if coco := [read_coco(path, source, reading.images) for path in files if is_coco(path)]:
            return coco
        if not any(path.suffix == ".txt" for path in files):
            raise InputError(
                source, "holds no YOLO, VOC or COCO labels: for a table or a GIS layer, name the file"
            )
    return [read_yolo(source, reading.images)]


def _merge_scenes(scenes: list[Scene]) -> list[Scene]:
    """Merges the scenes of one picture, as from a layer for each class. A tree that is in two counts once."""
    by_picture: dict[object, Scene] = {}
    for scene in scenes:
        first = by_picture.setdefault(scene.path.resolve() if scene.path else scene.name, scene)
        if first is not scene:
            known = set(_identities(first.trees))
            new = np.array([each not in known for each in _identities(scene.trees)], bool)
            first.trees = stacked([first.trees, scene.trees[new]])
            first.ground = shapely.union(first.ground, scene.ground)  # None if either is
    return list(by_picture.values())


def _identities(trees: Trees) -> list[tuple[bytes, str]]:
    places = np.hstack([trees.point, np.nan_to_num(trees.xyxy)]).round(1)
    return [(place.tobytes(), plain(name)) for place, name in zip(places, trees.name, strict=True)]


def _name_classes(labels: Labels, listed: list[str], new_names: dict[str, str]) -> None:
    """Applies --rename, and gives each class its first spelling. A tree with no class becomes doubtful."""
    used = sorted({name for scene in labels.scenes for name in scene.trees.name.tolist()} - {""})
    renamed = {name: new_names.get(plain(name), name) for name in (*listed, *used)}
    spellings: dict[str, str] = {}
    for name in renamed.values():
        spellings.setdefault(plain(name), " ".join(name.split()))
    labels.class_names, labels.given_names = list(filter(None, spellings.values())), list(renamed)
    unnamed = 0
    for scene in labels.scenes:
        trees, blank = scene.trees, scene.trees.name == ""
        trees.name[~blank] = [spellings[plain(renamed[name])] for name in trees.name[~blank]]
        unnamed += int((blank & ~trees.doubtful).sum())
        trees.doubtful |= blank
        scene.trees = trees[blank | (trees.name != "")]
    if unnamed:
        labels.notes.append(f"Trees with no class count as unlabelled ground: {unnamed:,}")


def _read_table(path: Path, reading: LabelOptions) -> Labels:
    layer = read_rows(path, reading)
    table = layer.table
    notes: list[str] = []
    names, background = classes_of(layer, reading, notes)
    boxed = EDGES.keys() <= table.columns.keys()
    if "image" in table.columns and not layer.crs and (boxed or not reading.ortho):
        labels = _labels_in_pictures(layer, names, background, reading)
    else:
        labels = _labels_on_mosaics(layer, names, background, reading)
    return replace(labels, notes=notes + labels.notes)


def _trees_with_sites(xyxy: Floats, names: Texts, table: Table) -> Trees:
    trees = trees_of(xyxy, names)
    trees.site[:] = table.texts("site")
    return trees


def _labels_in_pictures(layer: Layer, names: Texts, background: Mask, reading: LabelOptions) -> Labels:
    """For a table whose rows name a picture and lie in its pixels."""
    table = layer.table
    if EDGES.keys() <= table.columns.keys():
        xyxy = boxes_of(table)
    elif layer.shapes is not None:
        xyxy = shapely.bounds(layer.shapes)
    else:
        missing = ", ".join(edge for edge in EDGES if edge not in table.columns)
        raise InputError(table.path, f"has no column for {missing}, and no x and y")
    trees, pictures = _trees_with_sites(xyxy, names, table), ImageFinder(table.path, reading.images)
    wanted = np.isfinite(xyxy[:, 0]) & ~background
    scenes = []
    for name, listed in rows_by_image(table).items():
        rows = np.array(listed)
        mosaic = next((each for each in reading.ortho if each.name == Path(name).name), None)
        path = mosaic or pictures.find(name)
        scenes.append(Scene(name, path, trees[rows[wanted[rows]]], table.path, site=trees.site[rows[0]]))
        _refuse_misfit(scenes[-1])
    return Labels(scenes)


def _refuse_misfit(scene: Scene) -> None:
    """Refuses a picture that seems to have been resized, since many of its trees lie beyond its edge."""
    if scene.path:
        size = size_of(scene.path)
        corner = np.fmin(scene.trees.xyxy[:, :2], scene.trees.point)
        if (beyond := (corner > size).any(1)).sum() > MOST_BEYOND * len(corner):
            cause = "lie beyond {}, which upright is {}×{}".format(scene.name, *size)
            raise InputError(
                scene.source, f"{beyond.sum():,} of {len(corner):,} trees {cause}: was it resized or turned?"
            )


def _labels_on_mosaics(layer: Layer, names: Texts, background: Mask, reading: LabelOptions) -> Labels:
    """For a table whose rows have positions on the earth."""
    table, path = layer.table, layer.table.path
    paths = reading.ortho or list(filter(None, (sibling(path, suffix) for suffix in (".tif", ".tiff"))))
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
        trees = _trees_with_sites(shapely.bounds(shapes), names[rows], table.take(rows.tolist()))
        inside = ((trees.point >= 0) & (trees.point < mosaic.size)).all(1)
        placed[rows[inside]] = True
        scene = Scene(
            mosaic.path.name, mosaic.path, trees[inside & ~background[rows]], path, mapped=plots is None
        )
        if plots is not None:
            discs = gis.reprojected(path, plots, gis.LONGITUDE_LATITUDE, mosaic.crs)
            scene.ground = shapely.union_all(shapely.transform(discs, mosaic.pixels))
        if inside.any():
            scenes.append(scene)
    on = ", ".join(each.name for each in paths)
    if not placed.any():
        raise InputError(path, f"none of its {len(layer):,} rows lies on {on}: check --crs, and x against y")
    if not placed.all():
        notes.append(f"{(~placed).sum():,} of the {len(layer):,} rows of {path.name} have no place on {on}")
    return Labels(scenes, notes=notes)
