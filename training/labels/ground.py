"""Which ground was labelled. Elsewhere, a tree without a box is not background."""

import cv2
import numpy as np
import shapely
from rasterio.features import geometry_mask
from rasterio.transform import Affine

from edge.arrays import Floats, Mask
from edge.errors import InputError
from edge.files.gis import read_area
from edge.frames.picture import Size
from training.labels.canvas import Canvas
from training.labels.options import Ground, Reading
from training.labels.scene import Scene, outlines
from training.pictures import read_picture

CROWN_BUFFER_M = 0.5  # the bark-beetle paper's
GAP_M = 20.0  # whoever labelled the trees on both sides of a narrower gap would have seen one in it


def mark_ground(scene: Scene, reading: Reading, usual: Ground) -> None:
    """`usual` is for labels from a map, where neither plots nor an area say what was labelled."""
    extent = reading.ground or (usual if scene.mapped and not reading.area else None)
    if extent == "all":
        scene.ground = None
    if not (reading.area or extent in ("near", "crowns") or scene.ground):
        return
    canvas = Canvas(scene)
    pixel_m, area = canvas.known_pixel_m, None
    if reading.area:
        if not canvas.mosaic:
            raise InputError(canvas.path, "is not georeferenced, so --area cannot be placed on it")
        area = shapely.transform(read_area(reading.area, canvas.mosaic.crs), canvas.mosaic.pixels)
        scene.trees = scene.trees[
            shapely.intersects_xy(area, scene.trees.point[:, 0], scene.trees.point[:, 1])
        ]
    crowns = outlines(scene.trees.xyxy)
    if extent in ("near", "crowns"):
        grown_m = CROWN_BUFFER_M + (GAP_M / 2 if extent == "near" else 0)
        grown = shapely.union_all(outlines(scene.trees.xyxy + grown_m / np.r_[-pixel_m, pixel_m]))
        in_metres = shapely.transform(grown, lambda pixels: pixels * pixel_m)
        closed = in_metres.buffer(CROWN_BUFFER_M - grown_m, join_style="mitre")
        scene.ground = shapely.transform(closed, lambda metres: metres / pixel_m)
    if area is not None:
        scene.ground = area if scene.ground is None else shapely.intersection(scene.ground, area)
    assert scene.ground is not None
    shapely.prepare(scene.ground)
    scene.ground = shapely.union_all([scene.ground, *crowns[~shapely.covers(scene.ground, crowns)]])


def unlabelled(scene: Scene, canvas_size: Size, bounds: Floats, size: Size) -> Mask:
    """For a rectangle of the scene, seen at that size."""
    ignored = np.zeros(size[::-1], bool)
    step = (bounds[2:] - bounds[:2]) / size
    if scene.ground is not None:
        part = shapely.clip_by_rect(scene.ground, *(bounds + np.r_[-step, step]))
        view = Affine(step[0], 0, bounds[0], 0, step[1], bounds[1])
        ignored |= part.is_empty or geometry_mask([part], size[::-1], view)
    if scene.ignore_path:
        white = read_picture(scene.ignore_path)[..., 0]
        left, top, right, bottom = np.rint(
            bounds * np.tile(np.divide(white.shape[::-1], canvas_size), 2)
        ).astype(int)
        ignored |= (
            cv2.resize(white[top:bottom, left:right], size, interpolation=cv2.INTER_NEAREST_EXACT) > 127
        )
    return ignored
