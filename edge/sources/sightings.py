"""The Sightings CSV: what another detector saw, with one box or one bearing in each row."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

import numpy as np

from edge.arrays import Floats, Ints, Mask, first_true
from edge.errors import InputError
from edge.files.cells import folded
from edge.files.fingerprint import key_of, whole_key
from edge.files.tables import Headings, Table, stream_table
from edge.geometry.camera import Camera, Mount, Rig
from edge.geometry.pose import PosedFrame, View
from edge.inference.detections import Sightings
from edge.settings import Settings
from edge.telemetry.attitude import NO_PITCH, view_of, with_missing_angles
from edge.telemetry.clocks import shifted_track
from edge.telemetry.pose_csv import POSE_COLUMNS, checked_track, parse_poses
from edge.telemetry.track import FIELDS, Track

BOX = ("left", "top", "right", "bottom")
COLUMNS: Headings = {
    **{name: (name,) for name in ("frame", "camera", "bearing", "range", "label")},
    **POSE_COLUMNS,
    "left": ("left", "xmin"),
    "top": ("top", "ymin"),
    "right": ("right", "xmax"),
    "bottom": ("bottom", "ymax"),
    "score": ("score", "confidence"),
}
MAX_LABELS = 1000  # every sighting carries a vote for each label
OVERHANG = 0.5  # a detector may finish a box outside the picture, by up to this share of its size
SAME_POSE = (1e-3, 1e-6, 1e-6)  # seconds and degrees by which rounding lets one frame's rows differ


@dataclass(frozen=True)
class SightingsFile:
    """Iterating gives each frame that has a position, in time order."""

    key: str
    labels: list[str]
    view: View
    unplaced: int
    """How many frames are left out because they have no position."""
    faults: list[str]
    _frames: list[tuple[str, str]]
    """Each frame's camera and name, in the file's order."""
    _order: Ints
    """The numbers of the frames that have a position, in time order."""
    _track: Track
    _recorded: Floats
    """Each frame's time and position before any clock offset. Its key is made from them."""
    _cameras: dict[str, Camera]
    """Empty for a file of bearings."""
    _starts: Ints
    """Where each frame's rows begin in `_sightings`."""
    _sightings: Floats
    """Score, label number or -1, and a box or else a bearing and range; sorted by frame."""

    @property
    def usual_score(self) -> float:
        return float(np.median(self._sightings[:, 0])) if len(self._sightings) else 1.0

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[tuple[PosedFrame, Sightings]]:
        for n in map(int, self._order):
            camera, frame = self._frames[n]
            name = f"{camera}/{frame}" if camera else frame
            key = key_of([name.encode(), self._recorded[n].tobytes()])
            posed = PosedFrame(key, name, self._track.pose(n), self._cameras.get(camera), camera)
            rows = self._sightings[self._starts[n] : self._starts[n + 1]].astype(float)
            votes = (rows[:, 1:2] == np.arange(len(self.labels))).astype(float)
            if self._cameras:
                yield posed, Sightings(rows[:, 0], votes, xyxy=rows[:, 2:])
            else:
                yield posed, Sightings(rows[:, 0], votes, bearing_deg=rows[:, 2], range_m=rows[:, 3])


def read_sightings(path: Path, rig: Rig | None, settings: Settings) -> SightingsFile:
    rows = _SightingRows()
    for table in stream_table(path, COLUMNS):
        rows.add(table)
    track = checked_track(path, [rows.track()])
    frames = list(rows.frames)
    recorded = np.column_stack([track.time_s.round(3), track.latitude.round(7), track.longitude.round(7)])
    frame_of, sightings = rows.sorted_sightings()
    cameras = {}
    if rows.boxes:
        if rig is None:
            raise InputError(path, "boxes need the camera's lens: give --camera camera.toml")
        cameras = {name: rig.camera(name) for name in dict.fromkeys(name for name, _ in frames)}
    order = np.flatnonzero(track.placed)
    order = order[np.argsort(track.time_s[order], kind="stable")]
    names = np.array([name for name, _ in frames])
    poses, pitch_deg = track.rows, np.full(len(track), np.nan)
    for name, camera in cameras.items():
        own = order[names[order] == name]
        _check_size(path, camera, sightings[:, 2:], (names == name)[frame_of])
        own_track = _camera_poses(path, track.take(own), camera.mount, settings)
        poses[own] = own_track.rows
        pitch_deg[own] = camera.mount.axis_pitch_deg(own_track.pitch_deg, own_track.roll_deg)
    if rig and not cameras:
        for name in np.unique(names[order]):
            own = order[names[order] == name]
            poses[own] = shifted_track(track.take(own), rig.camera(str(name)).mount.clock_offset).rows
    track = Track.from_rows(poses, track.utc)
    return SightingsFile(
        key=whole_key(path),
        labels=list(rows.labels),
        view=view_of(pitch_deg),
        unplaced=len(frames) - len(order),
        faults=rows.faults,
        _frames=frames,
        _order=order[np.argsort(track.time_s[order], kind="stable")],
        _track=track,
        _recorded=recorded,
        _cameras=cameras,
        _starts=np.searchsorted(frame_of, np.arange(len(frames) + 1, dtype=frame_of.dtype)),
        _sightings=sightings,
    )


def _camera_poses(path: Path, track: Track, mount: Mount, settings: Settings) -> Track:
    """One camera's track with all three angles, and with its clock offset applied."""
    track = with_missing_angles(track, settings)
    if np.isnan(track.pitch_deg).any():
        raise InputError(path, NO_PITCH)
    if np.isnan(track.yaw_deg).any():
        raise InputError(path, "the camera's yaw is not recorded, and it never moves: add a yaw column")
    return shifted_track(track, mount.clock_offset)


def _check_size(path: Path, camera: Camera, xyxy: Floats, own: Mask) -> None:
    """Refuses boxes that were not measured in this camera's pixels."""
    if not own.any():
        return
    right, bottom = (edge.max(where=own, initial=0) for edge in xyxy.T[2:])
    if right > camera.width * (1 + OVERHANG) or bottom > camera.height * (1 + OVERHANG):
        sizes = f"boxes reach {right:g},{bottom:g} but the camera is {camera.width}×{camera.height}"
        raise InputError(path, f"{sizes}: give the --camera that they were measured in")
    if max(right, bottom) <= 1:
        raise InputError(path, "boxes are fractions of the picture: give them in pixels")


class _SightingRows:
    """Gathers a file's rows as they are read. A frame's pose is parsed once, not once for each box."""

    def __init__(self) -> None:
        self.frames: dict[tuple[str, str], int] = {}
        self.labels: dict[str, int] = {}
        self.boxes = False
        self.faults: list[str] = []
        self._poses = np.empty((0, len(FIELDS)))
        self._utc = True
        # These grow in place, where joining a list of arrays would need twice the memory.
        self._frame_of, self._sightings = bytearray(), bytearray()

    def add(self, table: Table) -> None:
        if not self.frames:
            self.boxes = _has_boxes(table)
        self.faults += table.faults
        frame_of = self._frame_numbers(table)
        values = _boxes(table) if self.boxes else _bearings(table)
        score = np.nan_to_num(table.numbers("score", 0, 1), nan=1.0)
        seen = np.flatnonzero(np.isfinite(values[:, 0]))
        labels = self._label_numbers(table if len(seen) == len(values) else table.take(seen.tolist()))
        self._frame_of += frame_of[seen].tobytes()
        self._sightings += np.column_stack([score[seen], labels, values[seen]]).astype(np.float32).tobytes()

    def track(self) -> Track:
        return Track.from_rows(self._poses[: len(self.frames)], self._utc)

    def sorted_sightings(self) -> tuple[Ints, Floats]:
        frame_of = np.frombuffer(self._frame_of, np.int32)
        width = 2 + (len(BOX) if self.boxes else 2)
        sightings = np.frombuffer(self._sightings, np.float32).reshape(-1, width)
        if (frame_of[1:] >= frame_of[:-1]).all():
            return frame_of, sightings
        order = np.argsort(frame_of, kind="stable")
        return frame_of[order], sightings[order]

    def _frame_numbers(self, table: Table) -> Ints:
        """The number of each row's frame. New frames are added, with their poses."""
        identity = ("frame", "camera", "time", "latitude", "longitude")
        cells_of = itemgetter(*(table.columns[name] for name in identity if name in table.columns))
        first_rows: dict[tuple[str, ...], int] = {}
        first_of = [first_rows.setdefault(cells_of(row), n) for n, row in enumerate(table.rows)]
        firsts = table.take(list(first_rows.values()))
        numbers = []
        for n, (camera, frame) in enumerate(zip(firsts.texts("camera"), firsts.texts("frame"), strict=True)):
            if not frame:
                raise firsts.fault(n, "no frame: every row names the frame that it belongs to")
            numbers.append(self.frames.setdefault((camera, frame), len(self.frames)))
        self._add_poses(firsts, np.array(numbers))
        by_row = np.empty(len(table.rows), np.int32)
        by_row[list(first_rows.values())] = numbers
        return by_row[first_of]

    def _add_poses(self, firsts: Table, numbers: Ints) -> None:
        """Any row of a frame may give its pose, but they may not give different ones."""
        if len(self.frames) > len(self._poses):
            self._poses = np.vstack([self._poses, np.full((len(self.frames), len(FIELDS)), np.nan)])
        track = parse_poses(firsts)
        self._utc &= track.utc
        for known, given in zip(self._poses.T, track.rows.T, strict=True):
            new = np.isnan(known[numbers]) & np.isfinite(given)
            known[numbers[new][::-1]] = given[new][::-1]  # the last assignment wins
        differs = np.abs(track.rows - self._poses[numbers])[:, : len(SAME_POSE)] > SAME_POSE
        if (row := first_true(np.asarray(differs.any(1)))) is not None:
            cause = f"frame {firsts.texts('frame')[row]!r} has another time or position on an earlier line"
            raise firsts.fault(row, f"{cause}: give each frame its own name, or add a camera column")

    def _label_numbers(self, table: Table) -> list[int]:
        texts, numbers = table.texts("label"), {}
        for text in dict.fromkeys(texts):
            label = folded(text).strip().rstrip("\0.")
            numbers[text] = self.labels.setdefault(label, len(self.labels)) if label else -1
        if len(self.labels) > MAX_LABELS:
            raise InputError(table.path, f"more than {MAX_LABELS} different labels: a label names a class")
        return [numbers[text] for text in texts]


def _has_boxes(table: Table) -> bool:
    if "frame" not in table.columns:
        raise InputError(table.path, "no frame column")
    missing = [name for name in BOX if name not in table.columns]
    if "bearing" not in table.columns:
        if missing:
            raise InputError(table.path, f"no {missing[0]} column: it needs {', '.join(BOX)}, or bearing")
        return True
    return not missing and (bool("".join(table.texts("left"))) or not "".join(table.texts("bearing")))


def _boxes(table: Table) -> Floats:
    xyxy = np.column_stack([table.numbers(name) for name in BOX])
    empty = np.isnan(xyxy).all(1)
    if (row := first_true(~empty & ~(xyxy[:, 2:] >= xyxy[:, :2]).all(1))) is not None:
        raise table.fault(row, "a box needs all four edges, with left before right and top before bottom")
    if (row := first_true(empty & np.isfinite(table.numbers("bearing")))) is not None:
        raise table.fault(row, "a bearing among boxes: put the two kinds in separate files")
    xyxy[(xyxy[:, 2:] == xyxy[:, :2]).any(1)] = np.nan  # what clipping leaves of a box outside the picture
    return xyxy


def _bearings(table: Table) -> Floats:
    bearing, range_m = table.numbers("bearing", -720, 720), table.numbers("range", 0, 100_000)
    if (row := first_true(np.isnan(bearing) & np.isfinite(table.numbers("left")))) is not None:
        raise table.fault(row, "a box among bearings: put the two kinds in separate files")
    return np.column_stack([bearing, np.where(range_m > 0, range_m, np.nan)])
