"""The photos and the mosaic's tiles that go into a report: as many as leave it small enough to send."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from edge.arrays import Floats, Image
from edge.log.mosaic import WEB_TILE_PX, LogMosaic, mercator
from edge.log.photos import TreePhoto, crown_photo, tree_photos
from edge.threads import map_in_order
from edge.web_map import webp
from office.inventory import Inventory

PHOTO_BYTES = 16_000_000  # the first half go to views with surroundings, and the rest to small crowns
EQUATOR_M = 40_075_017
FINEST_PIXEL_M = 0.3  # the mosaic's own are 0.25 m, so the next zoom would show no more
WHOLE_TILES, CLOSE_TILES = 300, 200  # some 15 kB each
SPOT_REACH_M = 15.0  # of ground around a sick tree that is kept sharp
_CORNERS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])

Place = tuple[int, int, int]
"""A tile's zoom, x and y."""


@dataclass(frozen=True)
class Tiles:
    """Every zoom up to `whole` shows all of the mosaic. `closest` may show only parts."""

    webps: dict[Place, bytes]
    whole: int
    closest: int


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
    _, south, _, north = mosaic.bounds_deg
    world_m = EQUATOR_M * math.cos(math.radians((south + north) / 2))
    closest = whole = math.ceil(math.log2(world_m / WEB_TILE_PX / FINEST_PIXEL_M))
    inside = None if outline is None else shapely.transform(outline, lambda xy: mercator(xy[:, ::-1]))

    def level(zoom: int) -> list[Place]:
        every = [(zoom, x, y) for x, y in mosaic.web_tiles(zoom)]
        return [each for each in every if inside is None or shapely.intersects(inside, _square(*each))]

    def picture(place: Place) -> Image:
        tile = mosaic.web_tile(*place)
        return tile if inside is None else _masked(tile, inside, *place)

    sharpest = set(wanted := level(closest))
    while len(wanted) > WHOLE_TILES:
        wanted = level(whole := whole - 1)
    close = []
    if whole < closest:
        corners = mercator(urgent)[:, None] + _CORNERS * SPOT_REACH_M / world_m
        around = dict.fromkeys(
            (closest, x, y) for x, y in (corners.reshape(-1, 2) * 2**closest).astype(int).tolist()
        )
        close = [each for each in around if each in sharpest][:CLOSE_TILES]

    def pictures() -> Generator[tuple[Place, Image], None, None]:
        yield from _with_wider_zooms((place, picture(place)) for place in wanted)
        yield from ((place, picture(place)) for place in close)

    encoded = map_in_order(lambda tile: (tile[0], webp(tile[1])), pictures())
    webps = {place: tile for place, tile in encoded if tile}
    return Tiles(webps, whole, closest) if webps else None


def _with_wider_zooms(tiles: Iterable[tuple[Place, Image]]) -> Iterator[tuple[Place, Image]]:
    """One zoom's tiles, and then those of all the wider zooms, made by shrinking them."""
    half = WEB_TILE_PX // 2
    wider: dict[Place, Image] = defaultdict(lambda: np.zeros((WEB_TILE_PX, WEB_TILE_PX, 4), np.uint8))
    for (zoom, x, y), tile in tiles:
        yield (zoom, x, y), tile
        quarter = wider[zoom - 1, x // 2, y // 2][y % 2 * half :, x % 2 * half :][:half, :half]
        quarter[:] = cv2.resize(tile, (half, half), interpolation=cv2.INTER_AREA)
    if any(zoom >= 0 for zoom, _, _ in wider):
        yield from _with_wider_zooms(wider.items())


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
