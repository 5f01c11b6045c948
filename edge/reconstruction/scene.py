"""A solved flight's ground: which frames show each part of it, and its surface and mosaic."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Protocol

import numpy as np

from edge.arrays import Floats, Image, Ints
from edge.reconstruction.imagery import Imagery, decoded_thumbnail
from edge.reconstruction.mosaic import paint_tile
from edge.reconstruction.placement import SolvedFrame, Ties
from edge.reconstruction.poses import PoseSolver
from edge.reconstruction.surface import CELLS, TILE_M, SolvedPicture, measure_tile

MOST_PICTURES = 160  # of one tile, nearest first: a hover or an orbit would otherwise make it slow
CACHED_PICTURES = 48
CACHED_SURFACES = 600  # 40 MB: a tile is painted with its neighbours' surfaces, in three rows of up to 12 km
LEVEL_FRAMES, FEWEST_POINTS = 10, 40  # whose tie points say between which levels a tile's surface lies
BELOW_POINTS_M, ABOVE_POINTS_M = 3.0, 6.0
TALL_TREE_M = 28.0  # a crown may stand this far above the lowest points and have no tie point of its own
NEAREST_SHARE = 0.7  # of the way up to the camera: no surface is looked for above it


class FlightStore(Protocol):
    """Gives back what came with each keyframe, by its place in the flight."""

    def ties(self, number: int) -> Ties: ...

    def imagery(self, number: int) -> Imagery | None:
        """None if there was no room for it, or once the flight is solved."""
        ...


@dataclass(frozen=True)
class MosaicTile:
    colours: Image
    merit: Image
    """0 where no picture shows the ground. Of two flights' pixels, that with more is the better."""
    up_m: Floats
    """NaN where the surface could not be measured."""


class FlightScene:
    """The frames as they are solved at one moment."""

    def __init__(self, store: FlightStore, solver: PoseSolver, numbers: Ints) -> None:
        """`numbers` are the frames whose pictures are fit to use."""
        self._store, self._solver, self._numbers = store, solver, numbers
        self.solved = lru_cache(4 * MOST_PICTURES)(solver.solved)
        self._bounds_m = np.array([solver.solved(each).bounds_m for each in numbers.tolist()]).reshape(-1, 4)
        self._pictures = lru_cache(CACHED_PICTURES)(self._picture)
        self._surfaces = lru_cache(CACHED_SURFACES)(self._surface)
        self._points_m = lru_cache(MOST_PICTURES)(solver.points_m)

    def squares(self, side_m: float) -> list[tuple[int, int]]:
        """Columns and rows of the squares that any frame may show, each next to the one before."""
        cells = np.unique(np.floor(self._bounds_m / side_m).astype(int), axis=0).tolist()
        squares = {
            (column, row)
            for west, south, east, north in cells
            for column in range(west, east + 1)
            for row in range(south, north + 1)
        }
        # Odd rows run backwards.
        return sorted(squares, key=lambda square: (square[1], -square[0] if square[1] % 2 else square[0]))

    def frames_over(self, bounds_m: Floats) -> Ints:
        """In order, those that may show ground between this west, south, east and north."""
        over = (self._bounds_m[:, :2] < bounds_m[2:]) & (self._bounds_m[:, 2:] > bounds_m[:2])
        frames: Ints = self._numbers[over.all(1)]
        return frames

    def make_tile(self, column: int, row: int) -> MosaicTile | None:
        """None if no picture shows any of it."""
        if not (pictures := self._pictures_over(column, row)):
            return None
        around = [[self._surfaces(column + right, row + up) for right in (-1, 0, 1)] for up in (1, 0, -1)]
        around_m = np.block([[up_m for up_m, _ in line] for line in around])
        levels_m = np.array([[level_m for _, level_m in line] for line in around])
        # A picture that keeps its logged pose is used only where there is no other.
        tied = [picture for each, picture in pictures.items() if self.solved(each).ranged]
        loose = [picture for each, picture in pictures.items() if not self.solved(each).ranged]
        colours, merit = paint_tile(column, row, tied or loose, around_m, levels_m)
        if tied and loose and not merit.all():
            more_colours, more_merit = paint_tile(column, row, loose, around_m, levels_m)
            colours[merit == 0], merit = more_colours[merit == 0], np.maximum(merit, more_merit > 0)
        return MosaicTile(colours, merit, around[1][1][0]) if merit.any() else None

    def _pictures_over(self, column: int, row: int) -> dict[int, SolvedPicture]:
        """By their frames' numbers, nearest first."""
        middle_m = (np.array([column, row]) + 0.5) * TILE_M
        numbers = self.frames_over(np.concatenate([middle_m - TILE_M / 2, middle_m + TILE_M / 2]))
        apart_m = np.linalg.norm(self._solver.cameras.centre_m[numbers] - middle_m, axis=1)
        nearest = numbers[np.argsort(apart_m, kind="stable")[:MOST_PICTURES]].tolist()
        return {each: picture for each in nearest if (picture := self._pictures(each))}

    def _surface(self, column: int, row: int) -> tuple[Floats, float]:
        """A tile's surface, and a rough level for where that is not measured."""
        middle_m, pictures = (np.array([column, row]) + 0.5) * TILE_M, self._pictures_over(column, row)
        placement = self._solver.placement(next(iter(pictures or self._solver.nearest(middle_m, 1))))
        level_m = placement.position_m[2] - placement.drop_m
        up_m = np.full((CELLS, CELLS), np.nan, np.float32)
        tied = [each for each in pictures if self.solved(each).ranged]
        if len(heights_m := self._heights_near(middle_m, tied[:LEVEL_FRAMES])):
            low_m, level_m, high_m = np.percentile(heights_m, [2, 50, 99])
            ceiling_m = low_m + NEAREST_SHARE * max(placement.position_m[2] - low_m, 1.0)
            high_m = min(max(high_m + ABOVE_POINTS_M, low_m + TALL_TREE_M), max(ceiling_m, high_m))
            up_m = measure_tile(
                column, row, [pictures[each] for each in tied], low_m - BELOW_POINTS_M, high_m
            )
        return up_m, level_m

    @cached_property
    def _usual_gain(self) -> Floats:
        """Gains count from the first frame's exposure, and the mosaic should have the flight's usual one."""
        usual: Floats = np.median([self._store.ties(each).gain for each in self._numbers.tolist()], 0)
        return usual

    def _heights_near(self, middle_m: Floats, numbers: list[int]) -> Floats:
        points_m = np.concatenate([np.zeros((0, 3)), *map(self._points_m, numbers)])
        apart_m = abs(points_m[:, :2] - middle_m).max(1)
        count = max(np.count_nonzero(apart_m < 0.75 * TILE_M), FEWEST_POINTS)
        heights_m: Floats = points_m[np.argsort(apart_m, kind="stable")[:count], 2]
        return heights_m

    def _picture(self, number: int) -> SolvedPicture | None:
        if not (imagery := self._store.imagery(number)):
            return None
        load = partial(decoded_thumbnail, imagery.thumbnail)
        solved: SolvedFrame = self.solved(number)
        return SolvedPicture(
            load, solved.camera, solved.placement, self._store.ties(number).gain / self._usual_gain
        )
