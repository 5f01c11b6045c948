"""Reads labels in any format, and leaves every tree with a class and a box."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import shapely

from edge.arrays import stacked
from edge.errors import InputError
from edge.inference.detector import Detector
from edge.inference.networks import choose_models
from training.labels import sizing
from training.labels.canvas import Canvas
from training.labels.finding import boxes_on
from training.labels.from_coco import is_coco, read_coco
from training.labels.from_tables import read_table
from training.labels.from_voc import read_voc
from training.labels.from_yolo import read_yolo
from training.labels.options import Reading
from training.labels.scene import Labels, Scene, Trees
from training.labels.squares import squares
from training.names import plain

MOST_CLASSES = 500  # more than a city has species: the column holds ids or remarks


def read_labels(sources: Sequence[Path], reading: Reading) -> Labels:
    """Points have no boxes until `size_points`."""
    parts = [part for source in sources for part in _read(source, reading)]
    scenes = [replace(scene, gsd_m=reading.gsd or scene.gsd_m) for part in parts for scene in part.scenes]
    if not any(len(scene.trees) for scene in scenes):
        raise InputError(sources[0], "holds no labelled trees")
    labels = Labels(
        _joined(scenes), [], parts[0].description, [note for part in parts for note in part.notes]
    )
    _name_classes(labels, [name for part in parts for name in part.class_names], reading.new_names)
    if len(labels.class_names) > MOST_CLASSES:
        raise InputError(sources[0], f"has {len(labels.class_names):,} classes: see --class-column")
    return labels


def size_points(labels: Labels, box: str, model: str = "aerial", tile_gsd_m: float | None = None) -> None:
    """`box` is the option of that name. Its pixels are those of `tile_gsd_m`, or else each picture's own."""
    scenes = [scene for scene in labels.scenes if np.isnan(scene.trees.xyxy).any()]
    detector = Detector(choose_models(model, "aerial")[0], "auto") if scenes and box == "image" else None
    how = Counter[str]()
    for scene in scenes:
        trees, bare = scene.trees, np.isnan(scene.trees.xyxy[:, 0])
        if box.endswith("px") and not (tile_gsd_m and Canvas(scene).pixel_m is not None):
            trees.xyxy[bare] = squares(trees.point[bare], float(box[:-2]))
            how[f"as squares of {box}"] += int(bare.sum())
            continue
        canvas = Canvas(scene)
        pixel_m = np.tile(canvas.known_pixel_m, 2)
        points_m, matched = trees.point * pixel_m[:2], np.zeros(len(trees), bool)
        if detector:
            crowns = boxes_on(canvas, detector, sizing.LOWEST_SCORE, trees.point[bare])
            xyxy_m, matched = sizing.from_crowns(points_m, replace(crowns, xyxy=crowns.xyxy * pixel_m))
            method = "from their neighbours"
        elif box == "neighbours":
            xyxy_m, method = sizing.from_neighbours(points_m), "from their neighbours"
        else:
            side_m = float(box[:-2]) * (tile_gsd_m or 0) if box.endswith("px") else float(box.rstrip("m"))
            xyxy_m, method = squares(points_m, side_m), f"as squares of {side_m:.3g} m"
        trees.xyxy[bare] = xyxy_m[bare] / pixel_m
        how.update({"from the image": int((bare & matched).sum()), method: int((bare & ~matched).sum())})
    if how:
        labels.notes.append("Points were sized: " + ", ".join(f"{n:,} {way}" for way, n in (+how).items()))


def _read(source: Path, reading: Reading) -> list[Labels]:
    source.stat()
    if not source.is_dir():
        if source.suffix.lower() == ".xml":
            return [read_voc(source, [source], reading.images)]
        if source.suffix.lower() in (".yaml", ".yml"):
            return [read_yolo(source.parent, reading.images)]
        return [read_coco(source, source, reading.images) if is_coco(source) else read_table(source, reading)]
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


def _joined(scenes: list[Scene]) -> list[Scene]:
    """Several files may label one picture, as with a layer for each class. A tree in two counts once."""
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
    """A name's first spelling stands for the others. A tree with none is doubtful."""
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
        trees.doubtful |= blank
        scene.trees, unnamed = trees[blank | (trees.name != "")], unnamed + int(blank.sum())
    if unnamed:
        labels.notes.append(f"Trees with no class count as unlabelled ground: {unnamed:,}")
