"""The photos and the mosaic's tiles that go into a report: as many as leave it small enough to send."""

import math
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from edge.arrays import Floats, Image
from edge.log.mosaic import WEB_TILE_PX, BoundsDeg, LogMosaic, mercator
from edge.log.photos import TreePhoto, crown_photo, tree_photos
from edge.web_map import webp
from office.inventory import Inventory

PHOTO_BYTES = 16_000_000  # the first half go to views with surroundings, and the rest to small crowns
EQUATOR_M = 40_075_017
FINEST_PIXEL_M = 0.3  # the mosaic's own are 0.25 m, so the next zoom would show no more
WHOLE_TILES, CLOSE_TILES = 300, 200  # some 15 kB and 10 ms each
FEWEST_TILES = 4  # a browser can shrink this many for any wider view
SPOT_REACH_M = 15.0  # of ground around a sick tree that is kept sharp


@dataclass(frozen=True)
class Tiles:
    """Every zoom from `widest` to `whole` shows all of the mosaic. `closest` may show only parts."""

    webps: dict[tuple[int, int, int], bytes]
    """By zoom, x and y."""
    widest: int
    whole: int
    closest: int
    bounds_deg: BoundsDeg


def choose_photos(
    database: sqlite3.Connection, trees: Inventory, urgent: Sequence[int]
) -> tuple[dict[int, list[TreePhoto]], bool]:
    """Photos by row of `trees`, and whether all fitted. `urgent` rows come first, and get several views."""
    landmarks, size = trees.landmark.tolist(), 0
    photos: dict[int, list[TreePhoto]] = {}
    for place, row in enumerate(dict.fromkeys([*urgent, *range(len(trees))])):
        if size > PHOTO_BYTES:
            return photos, False
        views = (tree_photos if size < PHOTO_BYTES / 2 else crown_photo)(database, landmarks[row])
        if views:
            photos[row] = views if place < len(urgent) else views[:1]
            size += sum(len(view.jpeg) for view in photos[row])
    return photos, True


def choose_tiles(mosaic: LogMosaic, urgent: Floats, outline: shapely.Geometry | None) -> Tiles | None:
    """A large mosaic is sharp only around the first `urgent` positions. Nothing beyond `outline` is shown."""
    if not mosaic:
        return None
    _, south, _, north = bounds_deg = mosaic.bounds_deg
    world_m = EQUATOR_M * math.cos(math.radians((south + north) / 2))
    closest = whole = math.ceil(math.log2(world_m / WEB_TILE_PX / FINEST_PIXEL_M))
    inside = None if outline is None else shapely.transform(outline, lambda xy: mercator(xy[:, ::-1]))

    def level(zoom: int) -> list[tuple[int, int, int]]:
        every = [(zoom, x, y) for x, y in mosaic.web_tiles(zoom)]
        return [each for each in every if inside is None or shapely.intersects(inside, _square(*each))]

    sharpest = set(wanted := level(closest))
    while len(wanted) > WHOLE_TILES:
        wanted = level(whole := whole - 1)
    widest = whole
    while len(level(widest)) > FEWEST_TILES:
        wanted += level(widest := widest - 1)
    if whole < closest:
        corners = (
            mercator(urgent)[:, None]
            + np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)]) * SPOT_REACH_M / world_m
        )
        around = dict.fromkeys(
            (closest, x, y) for x, y in (corners.reshape(-1, 2) * 2**closest).astype(int).tolist()
        )
        wanted += [each for each in around if each in sharpest][:CLOSE_TILES]

    webps = {}
    for place in wanted:
        picture = mosaic.web_tile(*place)
        if encoded := webp(picture if inside is None else _masked(picture, inside, *place)):
            webps[place] = encoded
    return Tiles(webps, widest, whole, closest, bounds_deg) if webps else None


def _square(zoom: int, x: int, y: int) -> shapely.Polygon:
    """A tile's outline, in the units of `mercator`."""
    side = 0.5**zoom
    return shapely.box(x * side, y * side, (x + 1) * side, (y + 1) * side)


def _masked(picture: Image, inside: shapely.Geometry, zoom: int, x: int, y: int) -> Image:
    rings = shapely.get_rings(shapely.get_parts(shapely.intersection(inside, _square(zoom, x, y))))
    pixels = [
        ((shapely.get_coordinates(ring) * 2**zoom - (x, y)) * WEB_TILE_PX).astype(np.int32) for ring in rings
    ]
    mask = cv2.fillPoly(np.zeros(picture.shape[:2], np.uint8), pixels, (1,))
    return picture * mask[..., None]
