"""Cuts scenes into tiles, and writes those as the YOLO folders that training reads.

A scene is first divided into blocks. Tiles overlap only inside a block, so blocks can go to different splits.
"""

import csv
import math
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, pairwise, product
from pathlib import Path

import cv2
import numpy as np
import shapely
import tomlkit

from edge.arrays import Floats, Ints
from edge.files.atomic import free_name
from edge.files.cells import guarded
from edge.inference.scaling import Size
from edge.telemetry.photo_tags import read_tags
from edge.telemetry.photos import photo_pose
from training.datasets import CLASSES_NAME, DESCRIPTION_NAME, GROUPS_NAME, Description
from training.labels.options import ConvertOptions
from training.labels.scene import Canvas, Scene, disc, outlines, unlabelled

TILE_PX = 640  # the black-pine paper's
FINEST_GSD_M = 0.05  # training shrinks anything finer: the detector sees 12 cm
SAME_SCALE = 0.05  # a picture this near the others' scale is not worth resampling
CONTEXT_PX = 32  # kept around labelled ground, since a detector judges a crown with its surroundings
WANTED_BLOCKS = 30  # enough for splits to get their shares, and as large as that allows

# With no scale, a drone's usual lens sees as far to each corner as it is high, and any other photo this far.
LOW_M, SIGHT_M = 10.0, 50.0

JPEG_QUALITY = 95
LEAST_LABELLED = 0.02  # of a tile with no trees: less teaches nothing


@dataclass
class Tile:
    """A rectangle of a scene that becomes one training picture."""

    scene: Scene
    bounds: Floats
    """In the scene's pixels."""
    size: Size
    rows: Ints
    """The scene's trees that show in it, even in part."""
    block: str
    """Empty for a picture that is not cut."""
    site: str
    footprint: shapely.Geometry | None
    """Of its block or photo, in longitude and latitude."""
    group: str = ""
    split: str = ""

    @property
    def own(self) -> Ints:
        """The rows of the trees that stand in it."""
        trees, (left, top, right, bottom) = self.scene.trees[self.rows], self.bounds
        x, y = trees.point.T
        stands = (left <= x) & (x < right) & (top <= y) & (y < bottom) if self.block else True
        return self.rows[stands & ~trees.doubtful]


def common_gsd_m(scenes: list[Scene], options: ConvertOptions) -> float | None:
    """The metres a pixel at which all pictures are written, or None if no scene's scale is known."""
    sizes_m = []
    for canvas in map(Canvas, scenes):
        if canvas.pixel_m is not None:
            sizes_m.append(max(float(canvas.pixel_m.mean()), FINEST_GSD_M if canvas.mosaic else 0))
    if not sizes_m:
        return None
    return options.tile_gsd or float(np.median(sizes_m))


def cut_tiles(scene: Scene, gsd_m: float | None, options: ConvertOptions) -> list[Tile]:
    """A scene's tiles. A photo stays whole, unless a tile size is given."""
    canvas, step = Canvas(scene), np.ones(2)
    if gsd_m and canvas.pixel_m is not None and abs(np.log(gsd_m / canvas.pixel_m)).max() > SAME_SCALE:
        step = gsd_m / canvas.pixel_m
    tile_px, whole = options.tile_px or TILE_PX, np.array([0, 0, *canvas.size], float)
    scaled = np.maximum(np.rint(canvas.size / step), 1).astype(int)
    boxes = shapely.STRtree(outlines(scene.trees.xyxy))
    if not (canvas.mosaic or options.tile_px) or (scaled.max() <= tile_px and scene.ground is None):
        rows, size = np.sort(boxes.query(shapely.box(*whole))), (int(scaled[0]), int(scaled[1]))
        return [Tile(scene, whole, size, rows, "", _site(scene, rows), _footprint(canvas, whole))]

    step = np.tile(canvas.size / scaled, 2)
    patches = _labelled_rectangles(scene.ground, step, scaled)
    if options.block_m:
        block_px = max(round(options.block_m / (canvas.known_pixel_m * step[:2]).mean()), CONTEXT_PX)
    else:
        across = math.sqrt(
            sum((right - left) * (bottom - top) for left, top, right, bottom in patches) / WANTED_BLOCKS
        )
        block_px = tile_px * max(int(across / tile_px), 2 if options.overlap else 1)
    shapely.prepare(scene.ground)
    tiles = []
    for left, top, right, bottom in patches:
        for (y0, y1), (x0, x1) in product(
            _equal_parts(top, bottom, block_px), _equal_parts(left, right, block_px)
        ):
            block = np.array([x0, y0, x1, y1]) * step
            site = _site(scene, np.sort(boxes.query(shapely.box(*block))))
            footprint = _footprint(canvas, block)
            down, along = (
                _overlapping_parts(*ends, tile_px, options.overlap) for ends in ((y0, y1), (x0, x1))
            )
            for (y, y_end), (x, x_end) in product(down, along):
                bounds = np.array([x, y, x_end, y_end]) * step
                if scene.ground is None or shapely.intersects(scene.ground, shapely.box(*bounds)):
                    rows = np.sort(boxes.query(shapely.box(*bounds)))
                    tiles.append(
                        Tile(scene, bounds, (x_end - x, y_end - y), rows, f"{x0}_{y0}", site, footprint)
                    )
    return tiles


def _labelled_rectangles(ground: shapely.Geometry | None, step: Floats, scaled: Ints) -> list[list[int]]:
    """Rectangles that hold the labelled ground and do not overlap, in the tiles' pixels."""
    if ground is None:
        return [[0, 0, *scaled.tolist()]]
    bounds = np.rint(shapely.bounds(shapely.get_parts(ground)) / step) + CONTEXT_PX * np.array([-1, -1, 1, 1])
    bounds, count = bounds[np.isfinite(bounds[:, 0])], -1
    while len(bounds) not in (count, 0):
        count = len(bounds)
        bounds = shapely.bounds(shapely.get_parts(shapely.union_all(outlines(bounds))))
    bounds = bounds.clip(0, np.tile(scaled, 2)).astype(int)
    return sorted(bounds[(bounds[:, 2:] > bounds[:, :2]).all(1)].tolist())


def _equal_parts(start: int, stop: int, longest: int) -> list[tuple[int, int]]:
    """Divides a range into equal parts no longer than `longest`, so that none is a sliver."""
    edges = np.linspace(start, stop, math.ceil((stop - start) / longest) + 1)
    return list(pairwise(edges.round().astype(int).tolist()))


def _overlapping_parts(start: int, stop: int, tile_px: int, overlap: float) -> list[tuple[int, int]]:
    if not overlap or stop - start <= tile_px:
        return _equal_parts(start, stop, tile_px)
    count = math.ceil((stop - start - tile_px) / (tile_px * (1 - overlap))) + 1
    return [
        (first, first + tile_px)
        for first in np.linspace(start, stop - tile_px, count).round().astype(int).tolist()
    ]


def _site(scene: Scene, rows: Ints) -> str:
    """The scene's own site, or else the site of most of these trees."""
    sites = Counter(filter(None, scene.trees.site[rows]))
    return scene.site or max(sites, key=sites.__getitem__, default="")


def _in_sight(canvas: Canvas) -> shapely.Geometry | None:
    """The ground around the place where a photo was taken, if its tags say."""
    latitude, longitude, _, height_m, *_ = photo_pose(read_tags(canvas.path)).values
    if not math.isfinite(latitude + longitude):
        return None
    if canvas.pixel_m is not None:
        return disc(longitude, latitude, math.hypot(*canvas.pixel_m * canvas.size) / 2)
    return disc(longitude, latitude, height_m if height_m > LOW_M else SIGHT_M)


def _footprint(canvas: Canvas, bounds: Floats) -> shapely.Geometry | None:
    """The ground that a rectangle shows, a pixel smaller all round so that neighbours do not touch."""
    if not (mosaic := canvas.mosaic):
        return _in_sight(canvas)
    inner: shapely.Geometry = shapely.box(*(bounds + np.array([1, 1, -1, -1])))
    return shapely.transform(inner, lambda pixels: mosaic.positions(pixels)[:, ::-1])


def write_tiles(
    tiles: list[Tile],
    class_names: list[str],
    description: Description,
    out: Path,
    black: bool,
    step: Callable[[], None],
) -> int:
    """Writes each tile into its split's folder. Returns the number of trees written, each counted once."""
    groups: dict[Path, list[tuple[str, str]]] = {}
    written = set()
    for _, of_scene in groupby(tiles, lambda tile: id(tile.scene)):
        canvas = None
        for tile in of_scene:
            canvas = canvas or Canvas(tile.scene)
            name, own = _write_tile(tile, canvas, class_names, out / tile.split, black)
            written |= {(id(tile.scene), row) for row in own.tolist()}
            if name:
                groups.setdefault(out / tile.split, []).append((guarded(name), guarded(tile.group)))
            step()
    for folder, rows in groups.items():
        (folder / CLASSES_NAME).write_text("".join(f"{name}\n" for name in class_names), "utf-8")
        (folder / DESCRIPTION_NAME).write_text(
            tomlkit.dumps(description.model_dump(exclude_defaults=True)), "utf-8"
        )
        with (folder / GROUPS_NAME).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([("image", "group"), *rows])
    return len(written)


def _write_tile(
    tile: Tile, canvas: Canvas, class_names: list[str], folder: Path, black: bool
) -> tuple[str, Ints]:
    """Returns the picture's name and the rows of its trees. The name is empty if it was not worth writing."""
    trees, size, own = tile.scene.trees, np.array(tile.size), tile.own
    corner, extent = tile.bounds[:2], tile.bounds[2:] - tile.bounds[:2]
    ignored = unlabelled(tile.scene, canvas.size, tile.bounds, tile.size)
    image, stem = None, canvas.path.stem.lstrip(".")
    if canvas.mosaic or tile.block or tile.size != canvas.size or (black and ignored.any()):
        image, known = canvas.view(tile.bounds, tile.size)
        x, y = ((trees.point[own] - corner) / extent * size).astype(int).clip(0, size - 1).T
        own, ignored = own[known[y, x]], ignored | ~known
        image[ignored if black else ~known] = 0

    def fractions(xyxy: Floats) -> Floats:
        return ((xyxy - np.tile(corner, 2)) / np.tile(extent, 2)).clip(0, 1)  # type: ignore[no-any-return]

    own = own[(np.diff(fractions(trees.xyxy[own]).reshape(-1, 2, 2), axis=1) > 0).all((1, 2))]
    # A doubtful crown, or the edge of one that stands in the next tile, is not background either.
    for rows, unjudged in (np.setdiff1d(tile.rows, own), True), (own, False):
        for left, top, right, bottom in np.rint(fractions(trees.xyxy[rows]) * np.tile(size, 2)).astype(int):
            ignored[top:bottom, left:right] = unjudged
    if not len(own) and (~ignored).mean() < LEAST_LABELLED:
        return "", own

    def place(part: str, name: str) -> Path:
        (folder / part).mkdir(parents=True, exist_ok=True)
        return folder / part / name

    stem += "_{:.0f}_{:.0f}".format(*corner) if tile.block else ""
    labels = free_name(place("labels", f"{stem}.txt"))
    xyxy = fractions(trees.xyxy[own])
    rows = np.hstack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]])
    numbers = [class_names.index(name) for name in trees.name[own]]
    np.savetxt(labels, np.column_stack([numbers, rows]), "%d %.6f %.6f %.6f %.6f")
    if trees.from_point[own].any():
        np.savetxt(place("points", labels.name), (trees.point[own] - corner) / extent, "%.6f")
    if ignored.any():
        mask = cv2.imencode(".png", ignored * np.uint8(255), (cv2.IMWRITE_PNG_BILEVEL, 1))[1]
        place("ignore", f"{labels.stem}.png").write_bytes(mask.tobytes())
    picture = place("images", labels.stem + (canvas.path.suffix if image is None else ".jpg"))
    if image is None:
        shutil.copyfile(canvas.path, picture)
    else:
        picture.write_bytes(
            cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()
        )
    return picture.name, own
