"""A flight with pictures, in the log: its tie points and solved poses, and its map made from them.

While it flies, each keyframe is tied to earlier ones and its pose is solved, and the tracker logs trees from
those first poses. When it ends, the poses are refined, the surface is measured, and the trees are placed on
it anew, keeping their ids.
"""

import json
import math
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np

from edge.arrays import Floats, Mask
from edge.geometry.camera import Mount
from edge.geometry.geodesy import positions_at
from edge.geometry.pose import PosedFrame
from edge.geometry.rotations import yaw_pitch_roll
from edge.inference.verdicts import sick_labels
from edge.log.map_tables import MapTables
from edge.log.observations import Record, RecordedFrame, Survey
from edge.log.tiles import TileGrid, drop_tiles, read_cells, read_grid, save_tile
from edge.mapping.crowns import MappedCrowns, map_crowns
from edge.mapping.evidence import Ground, heights_above, take_off_altitude_m
from edge.mapping.grouping import MARGIN_M, SolvedSightings, within
from edge.mapping.map import LandmarkMap
from edge.mapping.sensors import AERIAL
from edge.reconstruction.features import XY_SCALE, Features
from edge.reconstruction.imagery import Imagery
from edge.reconstruction.placement import NO_TIES, Placement, Ties
from edge.reconstruction.poses import PoseSolver
from edge.reconstruction.relief import Surface
from edge.reconstruction.scene import FlightScene, MosaicTile
from edge.reconstruction.surface import CELLS, TILE_M
from edge.reconstruction.ties import TieFinder

REGION_TILES = 3  # each way: trees are placed a region at a time, so memory does not grow with the flight
SEAM_M = 3.0  # by which two regions may disagree on where a crown is
CACHED_FRAMES = 128
FORMAT_2_PIXELS = 100_000  # of the pictures in which the tie points of format 2 were found
_FEATURE = np.dtype([("xy", "<u2", 2), ("angle", "u1"), ("descriptor", "u1", 32), ("colour", "u1", 3)])


class FlightTables:
    """The tables `ties` and `imagery`, for one survey's keyframes by their place in it."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._record = database, Record(database)
        self._keys: list[str] = []
        self._numbers: dict[str, int] = {}

    def append(self, key: str) -> None:
        self._numbers[key] = len(self._keys)
        self._keys.append(key)

    def key(self, number: int) -> str:
        return self._keys[number]

    def save_ties(self, key: str, ties: Ties, features: int) -> None:
        partners = json.dumps([self._keys[each] for each in ties.partners])
        xy = zlib.compress(ties.xy.astype("<u2").tobytes(), 1)
        row = key, partners, xy, ties.pixel, json.dumps(ties.gain), features
        self._database.execute("INSERT OR REPLACE INTO ties VALUES (?,?,?,?,?,?)", row)

    def ties(self, number: int) -> Ties:
        query = "SELECT partners, xy, pixel, gain FROM ties WHERE key = ?"
        if not (row := self._database.execute(query, (self._keys[number],)).fetchone()):
            return self._format_2_ties(number)
        partners = [self._numbers.get(key, number) for key in json.loads(row[0])]
        xy = np.frombuffer(zlib.decompress(row[1]), "<u2").reshape(len(partners) + 1, -1, 2)
        earlier = [slot for slot, partner in enumerate(partners, 1) if partner < number]
        kept = tuple(partners[slot - 1] for slot in earlier)
        return Ties(kept, xy[[0, *earlier]], row[2], tuple(json.loads(row[3])))

    def _format_2_ties(self, number: int) -> Ties:
        """That format kept a few points that each keyframe shared with the one before."""
        frame = self._record.frame(self._keys[number])
        if not (number and frame and frame.camera and frame.motion and frame.motion.ties):
            return NO_TIES
        size = frame.camera.width, frame.camera.height
        xy = np.reshape(frame.motion.ties, (-1, 2, 2)).swapaxes(0, 1)[::-1] / size * XY_SCALE
        width = min(math.sqrt(FORMAT_2_PIXELS * size[0] / size[1]), size[0])
        return Ties((number - 1,), xy.clip(1, XY_SCALE - 1).astype(np.uint16), 1 / width)

    def save_imagery(self, key: str, imagery: Imagery) -> None:
        packed, features = np.empty(len(imagery.features), _FEATURE), imagery.features
        packed["xy"], packed["angle"] = features.xy, features.angle
        packed["descriptor"], packed["colour"] = features.descriptors, imagery.colours
        row = key, imagery.still, packed.tobytes(), imagery.thumbnail
        self._database.execute("INSERT OR REPLACE INTO imagery VALUES (?,?,?,?)", row)

    def imagery(self, number: int) -> Imagery | None:
        return self.imagery_of(self._keys[number])

    def imagery_of(self, key: str) -> Imagery | None:
        query = "SELECT still, features, thumbnail FROM imagery WHERE key = ?"
        if not (row := self._database.execute(query, (key,)).fetchone()):
            return None
        packed = np.frombuffer(row[1], _FEATURE)
        features = Features(packed["xy"], packed["angle"], packed["descriptor"])
        return Imagery(features, packed["colour"], row[2], bool(row[0]))


def has_pictures(frame: PosedFrame) -> bool:
    """Whether an aerial frame came from a camera, which chose its keyframes, and not from a Sightings CSV."""
    return frame.keyframe is not None and frame.camera is not None


class Flight:
    """Call `add` for each new frame or `replay` for each logged one, and then `refine` and the rest."""

    def __init__(self, database: sqlite3.Connection, survey: Survey) -> None:
        self._database, self._record, self._survey = database, Record(database), survey
        self._tables = FlightTables(database)
        grid = read_grid(database, survey.number)
        pitch_logged = not survey.details.get("pitch_from_pictures")
        self.solver = PoseSolver(self._tables.ties, grid.origin if grid else None, pitch_logged)
        self._finder = TieFinder(self.solver, self._tables.imagery, self._tables.ties)
        self.heartbeat: Callable[[], None] = lambda: None
        """Called between the steps of solving. What it raises ends them."""
        self._faulty: set[int] = set()
        self._sightings = lru_cache(CACHED_FRAMES)(self._solved_sightings)

    def add(self, frame: PosedFrame, imagery: Imagery | None, keep_imagery: bool = True) -> PosedFrame:
        """Ties a new frame to the earlier ones, and returns it with its solved pose."""
        if imagery:
            self._tables.save_ties(frame.key, self._finder.find(frame, imagery), len(imagery.features))
            if keep_imagery and not frame.fault:
                self._tables.save_imagery(frame.key, imagery)
        return self.replay(frame)

    def replay(self, frame: PosedFrame) -> PosedFrame:
        """Returns a logged frame with the pose that it had when it was new."""
        if not has_pictures(frame):
            return frame
        if not frame.keyframe:
            return self._moved(frame, self.solver.expected(frame), False) if len(self.solver) else frame
        if frame.fault:
            self._faulty.add(len(self.solver))
        self._tables.append(frame.key)
        self.solver.add(frame)
        return self._as_solved(frame, len(self.solver) - 1)

    def replay_all(self, tie_again: bool = False, step: Callable[[], None] = lambda: None) -> None:
        """`tie_again` is for frames that came out of order, and works where their imagery is still kept."""
        for frame in self._record.each_frame(self._survey):
            if not has_pictures(frame):
                return
            self.add(frame, self._tables.imagery_of(frame.key) if tie_again else None, keep_imagery=False)
            step()

    @property
    def newest_gain(self) -> tuple[float, ...]:
        return self._tables.ties(len(self.solver) - 1).gain if len(self.solver) else NO_TIES.gain

    def save_newest_pose(self) -> None:
        """Once the newest keyframe is in the table `frames`."""
        self._save_pose(len(self.solver) - 1, measured=False)

    def refine(self) -> None:
        """Solves all the poses for the last time, and saves them."""
        self.solver.refine(self.heartbeat)
        self._database.execute("DELETE FROM solved_poses WHERE frame NOT IN (SELECT frame FROM frames)")
        for number in range(len(self.solver)):
            self._save_pose(number, measured=True)

    def refined(self) -> Iterator[RecordedFrame]:
        """The keyframes, with their poses as they now are."""
        number = 0
        for stored in self._record.frames(self._survey):
            if has_pictures(stored.frame) and stored.frame.keyframe:
                yield replace(stored, frame=self._as_solved(stored.frame, number))
                number += 1

    @property
    def mostly_tied(self) -> bool:
        return 2 * sum(self.solver.solved(each).tied for each in range(len(self.solver))) > len(self.solver)

    # The surface and the mosaic.

    @property
    def grid(self) -> TileGrid:
        assert self.solver.origin
        return TileGrid(self.solver.origin, self.solver.altitude_of_zero_m)

    @property
    def has_imagery(self) -> bool:
        query = "SELECT 1 FROM frames JOIN imagery USING (key) WHERE survey = ? LIMIT 1"
        return self._database.execute(query, (self._survey.number,)).fetchone() is not None

    @property
    def has_tiles(self) -> bool:
        return read_grid(self._database, self._survey.number) is not None

    def tiles(self) -> Iterator[tuple[int, int, MosaicTile]]:
        """Made from the imagery, with the poses as they now are."""
        scene = FlightScene(
            self._tables, self.solver, np.setdiff1d(np.arange(len(self.solver)), list(self._faulty))
        )
        for column, row in scene.squares(TILE_M):
            self.heartbeat()
            if tile := scene.make_tile(column, row):
                yield column, row, tile

    def save_tiles(self) -> None:
        """Without imagery, the tiles that were made from it stay."""
        if self.has_imagery:
            drop_tiles(self._database, self._survey.number)
            for column, row, tile in self.tiles():
                save_tile(self._database, self._survey.number, self.grid, column, row, tile)

    def drop_imagery(self) -> None:
        own = "SELECT key FROM frames WHERE survey = ?"
        self._database.execute(f"DELETE FROM imagery WHERE key IN ({own})", (self._survey.number,))
        for _ in range(self._database.execute("PRAGMA freelist_count").fetchone()[0]):
            self._database.execute("PRAGMA incremental_vacuum(1)")  # Python stops it after one page anyway

    # The trees.

    def place_trees(self, tables: MapTables, ground: Ground | None) -> None:
        """Puts the flight's trees on the map, where they join those of earlier surveys."""
        on_map = LandmarkMap(tables, AERIAL)
        (last,) = self._database.execute("SELECT coalesce(max(sighting), 0) FROM sightings").fetchone()
        taken, beyond = np.zeros(last + 1, bool), []

        def store(mapped: MappedCrowns) -> None:
            """Leaves out the crowns that a neighbouring region has given already."""
            shared = np.bincount(mapped.tree, taken[mapped.sighting]) / np.bincount(mapped.tree)
            new = mapped.only((shared < 0.5) & ~tables.holds(mapped.trees.landmark.astype(int)))
            if len(new.trees):
                taken[new.sighting], joined = True, on_map.join(new.trees)
                landmark = joined.present_ids(new.trees.landmark[new.tree].astype(int))
                tables.store(joined, new.sighting, landmark, np.zeros(len(landmark), bool))

        # Two regions may each put a crown just inside the other. It is added last, if neither kept it.
        for mapped, bounds_m in self._regions(sick_labels(tables.labels), ground):
            inside = within(mapped.top_m, bounds_m)
            store(mapped.only(inside))
            beyond.append(mapped.only(~inside & mapped.trees.confirmed))
        for mapped in beyond:
            store(mapped)

    def _regions(self, sick: Mask, ground: Ground | None) -> Iterator[tuple[MappedCrowns, Floats]]:
        """The crowns in and just beyond each region, and its west, south, east and north."""
        scene = FlightScene(self._tables, self.solver, np.arange(len(self.solver)))
        side_m, outwards = REGION_TILES * TILE_M, np.array([-1, -1, 1, 1])
        zero_m = take_off_altitude_m(self._sightings(0).frame.pose, ground)
        zero_m = self.solver.altitude_of_zero_m if zero_m is None else zero_m
        for column, row in scene.squares(side_m):
            self.heartbeat()
            bounds_m = np.array([column, row, column + 1, row + 1]) * side_m
            frames = list(map(self._sightings, scene.frames_over(bounds_m + outwards * MARGIN_M).tolist()))
            mapped = map_crowns(frames, self._surface(column, row), bounds_m + outwards * SEAM_M, sick)
            if not mapped:
                continue
            trees = mapped.trees
            trees.latitude, trees.longitude = positions_at(self.grid.origin, mapped.top_m).T
            trees.top_altitude_m[:] = mapped.top_m[:, 2] + (math.nan if zero_m is None else zero_m)
            trees.survey[:] = self._survey.number
            if ground:
                above_m = heights_above(ground, trees.positions, trees.top_altitude_m)
                trees.height_m[:] = np.where(np.isnan(trees.height_m), above_m, trees.height_m)
            yield mapped, bounds_m

    def _surface(self, column: int, row: int) -> Surface | None:
        """Of a region and the ring of tiles around it."""
        side, west, north = REGION_TILES + 2, REGION_TILES * column - 1, REGION_TILES * (row + 1)
        grids = np.full((2, side * CELLS, side * CELLS), np.nan, np.float32)
        for down, right in product(range(side), repeat=2):
            if cells := read_cells(self._database, self._survey.number, west + right, north - down):
                grids[:, down * CELLS : (down + 1) * CELLS, right * CELLS : (right + 1) * CELLS] = cells
        up_m, green = grids
        return Surface(up_m, west * TILE_M, (north + 1) * TILE_M, green) if np.isfinite(up_m).any() else None

    def _solved_sightings(self, number: int) -> SolvedSightings:
        stored = self._record.recorded(self._tables.key(number))
        solved = self.solver.solved(number)
        return SolvedSightings(
            stored.frame, solved, stored.sightings, stored.first_sighting, stored.photographed
        )

    # Solved poses in other forms.

    def _as_solved(self, frame: PosedFrame, number: int) -> PosedFrame:
        solved = self.solver.solved(number)
        return self._moved(frame, solved.placement, solved.tied and self.solver.oriented(number))

    def _moved(self, frame: PosedFrame, placement: Placement, solved: bool) -> PosedFrame:
        assert frame.camera
        (latitude, longitude), up_m = self._position(placement), float(placement.position_m[2])
        yaw, pitch, roll = yaw_pitch_roll(placement.world_from_camera)
        pose = replace(
            frame.pose, latitude=latitude, longitude=longitude, yaw_deg=yaw, pitch_deg=pitch, roll_deg=roll
        )
        if pose.altitude_m is not None:
            pose = replace(pose, altitude_m=up_m + (self.solver.altitude_of_zero_m or 0.0))
        if pose.height_m is not None or pose.altitude_m is None:
            pose = replace(pose, height_m=up_m)
        camera, drop_m = self.solver.measured(frame.camera), placement.drop_m if solved else frame.drop_m
        return replace(frame, pose=pose, camera=camera, drop_m=drop_m, solved=solved)

    def _position(self, placement: Placement) -> list[float]:
        position: list[float] = positions_at(self.grid.origin, placement.position_m[None])[0].tolist()
        return position

    def _save_pose(self, number: int, measured: bool) -> None:
        """A lens that is still being measured is not saved, or `cameras` would get a row for each change."""
        solved, stated = self.solver.solved(number), self.solver.stated_camera(number)
        camera = solved.camera if measured else stated.model_copy(update={"mount": Mount()})
        placement = solved.placement
        row = (
            self._record.camera_id(camera),
            *self._position(placement),
            placement.position_m[2],
            *yaw_pitch_roll(placement.world_from_camera),
            placement.drop_m,
            solved.error_m,
            solved.tied,
            solved.ranged,
        )
        self._database.execute(
            f"INSERT OR REPLACE INTO solved_poses SELECT frame{', ?' * len(row)}, features"
            " FROM frames LEFT JOIN ties USING (key) WHERE key = ?",
            (*row, self._tables.key(number)),
        )


def pending_tiles(
    database: sqlite3.Connection, survey: Survey
) -> Iterator[tuple[TileGrid, int, int, MosaicTile]]:
    """The tiles of a flight that was cut short, made from its imagery. The log is only read."""
    flight = Flight(database, survey)
    if flight.has_imagery and not (survey.solved_by and flight.has_tiles):
        flight.replay_all()
        flight.solver.refine()
        for column, row, tile in flight.tiles():
            yield flight.grid, column, row, tile
