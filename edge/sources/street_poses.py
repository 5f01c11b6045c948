"""Takes from a street recording's own pictures what its tags lack or have wrong.

A few pairs of pictures give a vehicle's camera its tilt and facing, show where it reversed, and time its
corners against the track's. Photos that were taken on foot are all measured, each against the last.
"""

from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from edge.arrays import Floats, Ints
from edge.errors import InputError
from edge.geometry.geodesy import distances_along_m, positions_at, step_lengths_m
from edge.geometry.rotations import world_from_camera, wrap_deg
from edge.log.summary import TOO_CLOSE, Skipped
from edge.mapping.clock_recovery import TURN_NOISE_RAD, LoggedTurns, SeenTurns, clock_offset_s, within
from edge.mapping.sensors import GPS_ERROR_M
from edge.mapping.yaw_recovery import WALKING_M_S
from edge.reconstruction.features import PHOTO_EFFORT, VIDEO_EFFORT
from edge.reconstruction.odometry import Keypoints, Step, find_keypoints, measure_step, mount_deg, solve_walk
from edge.settings import Settings
from edge.sources.reader import FrameReader
from edge.telemetry.attitude import AERIAL_PITCH_DEG, CUSP_DEG, headings_deg, view_of
from edge.telemetry.clocks import shifted_track
from edge.telemetry.track import Track

PLACES = (0.5, 0.1, 0.9, 0.3, 0.7, 0.2, 0.8, 0.4, 0.6)  # along the way, at which pairs are taken in turn
ENOUGH_PAIRS = 4  # that agree
AGREEING_DEG = 6.0
BASE_M = 2.5  # between the pictures of a pair
STRAIGHT_DEG = 5.0  # in a pair that turns more, a camera ahead of the rear axle moves sideways
NEAR_PERCENTILE, NEAR_M = 3, 30.0  # of a street's features lie this near, and none of those that a drone sees
HIGHEST_M, STEEPEST_DEG = 8.0, 45.0  # of a camera on a street
COMPASS_DEG = 10.0  # the mapper corrects a smaller error by itself
MOST_CUSPS = 60  # more are a receiver's jitter
TURN_STEP_S = 0.6  # between the pictures that time a corner
TURN_ODDS = 10.0  # that a turn between two pictures is measured right
ROUNDED_SHARE = 0.2  # of a turn, by which a track that rounds the corner off may differ
SURE_FIX_M = 0.5  # a receiver that is this good needs no help
SHORTEST_WALK_M = 15.0  # over less, a phone's fixes give no heading


class _Pictures:
    """Measures steps between frames, by their rows in the reader."""

    def __init__(self, reader: FrameReader) -> None:
        self._reader = reader
        self._effort = PHOTO_EFFORT if reader.stills else VIDEO_EFFORT
        self._last: tuple[int, Keypoints] | None = None

    def step(self, before: int, after: int) -> Step | None:
        if self._reader.camera(before) and self._reader.camera(before) == self._reader.camera(after):
            with suppress(InputError):  # it is reported when its turn comes
                return measure_step(self._keypoints(before), self._keypoints(after))
        return None

    def _keypoints(self, index: int) -> Keypoints:
        if not self._last or self._last[0] != index:
            camera = self._reader.camera(index)
            assert camera
            size = self._effort.size(camera)
            self._last = index, find_keypoints(self._reader.read(index, size[0]).grey(size), camera)
        return self._last[1]


@dataclass(frozen=True)
class _Route:
    """The frames that have a position."""

    pictures: _Pictures
    index: Ints
    """Their rows in the reader."""
    intra_rows: Ints
    """Those of its own rows that can be decoded by themselves."""
    path_m: Floats
    course_deg: Floats

    def travel(self, start: int, end: int, share: float) -> tuple[int, Floats, float] | None:
        """A row at about this share of the way between two, the travel in its axes, and the scene's range."""
        along_m = distances_along_m(self.path_m[start:end])
        first = start + max(int(np.searchsorted(along_m, share * (along_m[-1] - BASE_M), "right")) - 1, 0)
        first = int(
            self.intra_rows[(self.intra_rows >= start) & (self.intra_rows <= first)].max(initial=start)
        )
        apart_m = np.hypot(*(self.path_m[first:end] - self.path_m[first]).T)
        second = first + int((apart_m >= BASE_M).argmax())
        step = self.pictures.step(*self.index[[first, second]].tolist()) if second > first else None
        if step is None or abs(np.degrees(step.turn_rad(np.array([0, -1, 0])))) > STRAIGHT_DEG:
            return None
        near_m = np.percentile(step.ranges[0], NEAR_PERCENTILE) * apart_m[second - first]
        return first, (step.direction + step.direction_after) / 2, float(near_m)

    def usual_travel(self) -> tuple[Floats, list[int]] | None:
        """The way that the vehicle moves in the camera's axes, and the rows that showed it."""
        found: dict[int, tuple[Floats, float]] = {}
        agreeing: list[int] = []
        for share in PLACES:
            if measured := self.travel(0, len(self.index), share):
                found[measured[0]] = measured[1:]
                directions = np.array([direction for direction, _ in found.values()])
                alike = directions @ directions.T > np.cos(np.radians(AGREEING_DEG))
                agreeing = np.array(list(found))[alike[alike.sum(1).argmax()]].tolist()
            if len(agreeing) == ENOUGH_PAIRS:
                break
        if len(agreeing) < max(len(found) / 2, 2) or np.median([found[n][1] for n in agreeing]) > NEAR_M:
            return None
        return np.median([found[n][0] for n in agreeing], axis=0), agreeing

    def reversed_deg(self, forwards: Floats) -> Floats:
        """180 for each row at which the vehicle was reversing."""
        cusps = np.flatnonzero(abs(wrap_deg(np.diff(self.course_deg))) > CUSP_DEG) + 1
        turned_deg = np.zeros(len(self.index))
        if not 0 < len(cusps) <= MOST_CUSPS:
            return turned_deg
        for start, end in pairwise([0, *cusps.tolist(), len(self.index)]):
            measured = next(filter(None, (self.travel(start, end, share) for share in PLACES[:3])), None)
            if measured and measured[1] @ forwards < 0:
                turned_deg[start:end] = 180
        return turned_deg


def with_street_angles(
    reader: FrameReader, track: Track, settings: Settings
) -> tuple[Track, tuple[str, ...]]:
    """Measures the pitch and facing that neither the tags nor the user give. Also returns notes."""
    placed, camera = track.take(track.placed), reader.camera(0)
    needs_pitch = not np.isfinite(track.pitch_deg).any()
    needs_facing = settings.facing is None and not np.isfinite(reader.track.yaw_deg).any()
    if len(placed) < 3 or not (needs_pitch or needs_facing) or not _may_be_street(reader, placed):
        return track, ()
    if camera and (camera.mount.yaw or camera.mount.pitch or camera.mount.roll):
        return track, ()
    index = np.flatnonzero(track.placed)
    route = _Route(
        _Pictures(reader),
        index,
        np.flatnonzero(reader.is_intra[index]),
        placed.path_m(),
        headings_deg(placed),
    )
    usual = route.usual_travel()
    if usual is None:
        return track, ()
    travel, rows = usual
    facing, pitch, roll = mount_deg(travel)
    if not AERIAL_PITCH_DEG < pitch < STEEPEST_DEG or abs(roll) > -AERIAL_PITCH_DEG:
        return track, ()

    notes = []
    if needs_pitch:
        track = replace(track, pitch_deg=np.full(len(track), pitch), roll_deg=np.full(len(track), roll))
        notes.append(
            f"no pitch is recorded, and the pictures show about {round(pitch)}°. --pitch overrules it"
        )
    off_deg = abs(wrap_deg(placed.yaw_deg - route.course_deg - facing))[rows]
    if needs_facing or (settings.facing is None and np.median(off_deg) > COMPASS_DEG):
        yaw_deg = track.yaw_deg.copy()
        yaw_deg[index] = (route.course_deg + facing + route.reversed_deg(travel)) % 360
        track = replace(track, yaw_deg=yaw_deg)
        if np.median(off_deg) > COMPASS_DEG:
            cause = "no facing is given" if needs_facing else "the recorded heading is wrong"
            notes.append(
                f"{cause}: the pictures face {round(facing)}° clockwise from the direction of travel"
            )
    return track, tuple(notes)


def _may_be_street(reader: FrameReader, placed: Track) -> bool:
    high = (placed.height_m > HIGHEST_M).any()
    return not (reader.joined.airframe or high) and view_of(placed.pitch_deg) == "street"


def with_timed_corners(reader: FrameReader, track: Track) -> tuple[Track, tuple[str, ...]]:
    """Moves a video along another device's track, so that both turn their corners at the same moment."""
    usable = track.placed & np.isfinite(track.time_s + track.yaw_deg + track.pitch_deg)
    if usable.sum() < 3 or not _may_be_street(reader, track.take(usable)):
        return track, ()
    logged = LoggedTurns.of(track.take(usable))
    offset_s = clock_offset_s(logged, partial(_seen_turns, _Pictures(reader), track))
    if not offset_s:
        return track, ()
    note = f"{offset_s:+.1f} s was added to the camera's clock, as measured by its corners"
    return shifted_track(track, offset_s), (note,)


def _seen_turns(pictures: _Pictures, track: Track, spans_s: Floats) -> SeenTurns | None:
    rows = np.flatnonzero(within(track.time_s, spans_s) & np.isfinite(track.pitch_deg))
    rows = rows[np.unique(track.time_s[rows] // TURN_STEP_S, return_index=True)[1]]
    turns = []
    for before, after in pairwise(rows.tolist()):
        from_s, to_s = track.time_s[[before, after]]
        if to_s - from_s < 3 * TURN_STEP_S and (step := pictures.step(before, after)):
            up = world_from_camera(0, track.pitch_deg[before], track.roll_deg[before])[2]
            turns.append((from_s, to_s, step.turn_rad(up)))
    # A track rounds a corner off, which matters less over several steps together.
    runs = [
        run
        for run in zip(turns, turns[1:], turns[2:], strict=False)
        if run[2][1] - run[0][0] < 4 * TURN_STEP_S
    ]
    if not runs:
        return None
    from_s, to_s, turn_rad = np.array(
        [(run[0][0], run[2][1], sum(each[2] for each in run)) for run in runs]
    ).T
    noise_rad = np.hypot(2 * TURN_NOISE_RAD, ROUNDED_SHARE * turn_rad)
    return SeenTurns(from_s, to_s, turn_rad, noise_rad, np.full(len(runs), TURN_ODDS), np.arange(len(runs)))


def is_walk(reader: FrameReader, track: Track) -> bool:
    """Whether these are photos that were taken on foot, with a phone's or a camera's own receiver."""
    if not reader.stills or len(track) < 3 or (track.accuracy_m <= SURE_FIX_M).any():
        return False
    camera = reader.camera(0)
    if not _may_be_street(reader, track) or (camera and not np.allclose(camera.mount.rotation, np.eye(3))):
        return False
    step_m = step_lengths_m(track.path_m())
    return bool(step_m.any() and np.percentile(step_m - WALKING_M_S * np.diff(track.time_s), 75) < 0)


def walked_track(reader: FrameReader, track: Track, index: Ints) -> Generator[Skipped, None, Track]:
    """The track with the poses that the photos show. `index` is the reader's row for each of the track's.

    After each photo it yields a count of no frames, which lets the run be stopped.
    """
    pictures, steps = _Pictures(reader), []
    for before, after in pairwise(index.tolist()):
        steps.append(pictures.step(before, after))
        yield Skipped(TOO_CLOSE, 0)
    walked = track.take(np.arange(len(track)))
    for rows, chain in _chains(steps):
        fixes_m = track.take(rows).path_m()
        if len(chain) < 2 or np.hypot(*np.ptp(fixes_m, axis=0)) < SHORTEST_WALK_M:
            continue
        walk, origin = solve_walk(chain, fixes_m), (track.latitude[rows[0]], track.longitude[rows[0]])
        walked.latitude[rows], walked.longitude[rows] = positions_at(origin, walk.path_m).T
        walked.yaw_deg[rows] = walk.angles_deg[:, 0]
        walked.accuracy_m[rows] = np.fmax(track.accuracy_m[rows], max(walk.gps_error_m, GPS_ERROR_M))
        if not np.ptp(track.pitch_deg):  # one figure for all the photos can only be their usual pitch
            pitch_deg, walked.roll_deg[rows] = walk.angles_deg[:, 1:].T
            walked.pitch_deg[rows] += pitch_deg - np.median(pitch_deg)
    return walked


def _chains(steps: list[Step | None]) -> Iterator[tuple[Ints, list[Step]]]:
    """Each unbroken run of steps, with the rows of its photos."""
    for measured, run in groupby(enumerate(steps), lambda each: each[1] is not None):
        if measured:
            chain = {row: step for row, step in run if step}
            yield np.arange(min(chain), max(chain) + 2), list(chain.values())
