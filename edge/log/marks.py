"""Where a log's trees lie in its own frames."""

import sqlite3
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from edge.arrays import Columns, Floats, Ints, Mask, stacked
from edge.geometry.camera import Camera
from edge.geometry.geodesy import offsets_m
from edge.geometry.rotations import world_from_camera
from edge.log.observations import Survey
from edge.log.tiles import read_grid, read_surface
from edge.reconstruction.placement import Placement, SolvedFrame
from edge.reconstruction.surface import CELL_M, TILE_M

USUAL_CROWN_M = 4.0  # for a tree whose width is unknown
TOP_CELLS = 3  # each way: the surface is taken at its highest there
CACHED_TILES = 256
FOLDED = 1e-3  # between unit rays. A lens model folds rays from far outside the picture back into it


@dataclass
class MarkedTrees(Columns):
    """The log's trees, after people's corrections."""

    tree_id: NDArray[np.object_]
    health: NDArray[np.object_]
    landmark: Ints
    positions: Floats
    crown_m: Floats


@dataclass
class Marks(Columns):
    """The trees in one picture."""

    tree: Ints
    """Its row in `MarkedTrees`."""
    xyxy: Floats
    detected: Mask
    """False where the detector missed it in this picture, and the box is projected from the map."""


def read_marked_trees(database: sqlite3.Connection) -> MarkedTrees:
    query = (
        "SELECT tree_id, health, landmark, latitude, longitude, coalesce(crown_m, ?) FROM trees ORDER BY 3"
    )
    rows = np.array(database.execute(query, (USUAL_CROWN_M,)).fetchall(), object).reshape(-1, 6)
    numbers = rows[:, 3:].astype(float)
    return MarkedTrees(rows[:, 0], rows[:, 1], rows[:, 2].astype(np.int64), numbers[:, :2], numbers[:, 2])


class FrameMarks:
    """Finds the trees in each frame of one survey, in the pixels of its camera."""

    def __init__(self, database: sqlite3.Connection, survey: Survey, trees: MarkedTrees) -> None:
        self._database, self._survey, self._trees = database, survey, trees
        self._grid = read_grid(database, survey.number)
        self._places_m = offsets_m(self._grid.origin, trees.positions) if self._grid else np.zeros((0, 2))
        self._index = KDTree(self._places_m)
        self._tops_m = lru_cache(CACHED_TILES)(self._tile_tops_m)

    @cached_property
    def _members(self) -> tuple[Ints, Ints]:
        """The survey's sightings of the trees, in order, and each one's tree."""
        query = "SELECT sighting, landmark FROM members WHERE sighting >= ? ORDER BY 1"
        members = self._database.execute(query, (self._survey.first_sighting,))
        sighting, landmark = np.fromiter(members, "i8, i8").view("i8").reshape(-1, 2).T
        on_tree = np.isin(landmark, self._trees.landmark)
        return sighting[on_tree], np.searchsorted(self._trees.landmark, landmark[on_tree])

    def of(self, frame: int) -> Marks:
        detected, projected = self._detected(frame), self.projected(frame)
        return stacked([detected, projected[~np.isin(projected.tree, detected.tree)]])

    def _detected(self, frame: int) -> Marks:
        rows = self._database.execute(
            """SELECT sighting, "left", top, "right", bottom FROM frames
            JOIN sightings ON sighting >= first_sighting AND sighting < first_sighting + sightings
            WHERE frames.frame = ?""",
            (frame,),
        )
        boxes = np.array(rows.fetchall(), float).reshape(-1, 5)
        sighting, tree = self._members
        first, end = np.searchsorted(sighting, boxes[:, 0]), np.searchsorted(sighting, boxes[:, 0], "right")
        known = end > first
        return Marks(tree[first[known]], boxes[known, 1:], np.ones(known.sum(), bool))

    def projected(self, frame: int) -> Marks:
        """Only a pose that was solved from the pictures is good enough to put a box on its crown."""
        row = self._database.execute(
            """SELECT lens, latitude, longitude, up_m, drop_m, yaw_deg, pitch_deg, roll_deg
            FROM solved_poses JOIN cameras USING (camera) WHERE frame = ? AND tied""",
            (frame,),
        ).fetchone()
        if not (row and self._grid):
            return Marks(np.zeros(0, int), np.zeros((0, 4)), np.zeros(0, bool))
        camera, (up_m, drop_m) = Camera.model_validate_json(row[0]), row[3:5]
        position_m = np.append(offsets_m(self._grid.origin, np.array([row[1:3]])), up_m)
        placement = Placement(position_m, world_from_camera(*row[5:]), drop_m)
        low_m, high_m = SolvedFrame(placement, camera, True, True, 0).bounds_m.reshape(2, 2)
        near = np.array(self._index.query_ball_point((low_m + high_m) / 2, np.hypot(*high_m - low_m)), int)
        levels_m = np.nan_to_num([self._level_m(*each) for each in self._places_m[near]], nan=up_m - drop_m)
        rays = (np.column_stack([self._places_m[near], levels_m]) - position_m) @ placement.world_from_camera
        centres, size = camera.project(rays), (camera.width, camera.height)
        inside = ((centres >= 0) & (centres < size)).all(1)
        near, rays, centres = near[inside], rays[inside], centres[inside]
        range_m = np.linalg.norm(rays, axis=1, keepdims=True)
        radii = self._trees.crown_m[near, None] / 2 / range_m * camera.fx
        xyxy = np.hstack([centres - radii, centres + radii]).clip(0, size * 2)
        marks = Marks(near, xyxy, np.zeros(len(near), bool))
        return marks[abs(camera.unproject(centres) - rays / range_m).max(1) < FOLDED] if len(near) else marks

    def _level_m(self, east_m: float, north_m: float) -> float:
        tops_m = self._tops_m(int(east_m // TILE_M), int(north_m // TILE_M))
        if tops_m is None:
            return np.nan
        return float(tops_m[-1 - int(north_m % TILE_M / CELL_M), int(east_m % TILE_M / CELL_M)])

    def _tile_tops_m(self, column: int, row: int) -> Floats | None:
        up_m = read_surface(self._database, self._survey.number, column, row)
        if up_m is None:
            return None
        tops_m = cv2.dilate(np.nan_to_num(up_m, nan=-np.inf), np.ones((TOP_CELLS, TOP_CELLS)))
        return np.where(tops_m >= np.nanmin(up_m), tops_m, np.nan)
