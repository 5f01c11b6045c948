"""The ground that each logged frame showed.

A pose that was solved from the pictures is taken as it is. A logged yaw or height can be far out, so any
other frame is turned and scaled to fit the trees that it saw.
Level offsets are complex numbers here: east + north × i.
"""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.arrays import Columns, Floats, Ints, Mask
from edge.geometry.camera import Camera
from edge.geometry.geodesy import WGS84
from edge.geometry.map_window import ORTHOMOSAIC, MapWindow
from edge.geometry.pose import PosedFrame
from edge.geometry.rotations import world_from_camera
from edge.log.lost_frames import KEYFRAMES, SureBoxes, loss_causes, sure_boxes
from edge.log.observations import Record, Survey
from edge.reconstruction.placement import SHALLOWEST_DIP

STREET_REACH_M = 32.0  # beyond this, trees are too small, hidden or without parallax
BEARINGS_REACH_M = 20.0  # all round, since a sensor of bearings states no field of view
USUAL_CANOPY_M = 20.0  # above the take-off point, where nothing measured it
FEWEST_FITTED = 3
_CORNERS = 16  # of an outline. In shares of the picture, they lie around its edge or across its middle
_AROUND = np.column_stack(
    [np.interp(np.arange(_CORNERS) / 4, range(5), side) for side in ((0, 1, 1, 0, 0), (0, 0, 1, 1, 0))]
)
_ACROSS = np.column_stack([np.linspace(0, 1, _CORNERS), np.full(_CORNERS, 0.5)])
_SOLVED_OR_LOGGED = ", ".join(
    f"coalesce(s.{column}, f.{column}, 0)"
    for column in ("camera", "latitude", "longitude", "yaw_deg", "pitch_deg", "roll_deg")
)


@dataclass
class Footprints(Columns):
    """One row for each keyframe, in order. Places are latitude and longitude."""

    frame: Ints
    positions: Floats
    outlines: Floats
    """(N, K, 2), at the canopy's level. NaN for a frame that was lost, or whose height is unknown."""
    yaw_deg: Floats
    cause: NDArray[np.object_]
    """Why the frame was lost, or None."""
    solved: Mask
    """Whether its pose was solved from the pictures."""


def footprints(
    database: sqlite3.Connection, survey: Survey, frames_between: tuple[int, int] = (0, 2**62)
) -> Footprints:
    """`frames_between` are the first and last frame numbers."""
    if survey.sensor == ORTHOMOSAIC:
        return _window_footprints(Record(database).posed_frames(survey, frames_between))
    rows = database.execute(
        f"""SELECT frame, {_SOLVED_OR_LOGGED}, coalesce(s.drop_m, f.drop_m, max(height_m - ?, height_m / 2)),
            s.frame NOT NULL
        FROM frames f LEFT JOIN (SELECT * FROM solved_poses WHERE tied) s USING (frame)
        WHERE frame BETWEEN ? AND ? AND {KEYFRAMES} ORDER BY frame""",
        (USUAL_CANOPY_M, *frames_between, survey.number),
    ).fetchall()
    frames = np.array(rows, float).reshape(-1, 9)
    numbers, camera, positions = frames[:, 0].astype(int), frames[:, 1], frames[:, 2:4]
    angles_deg, drop_m, solved = frames[:, 4:7], frames[:, 7], frames[:, 8] > 0
    aerial, causes = survey.sensor not in ("street", "bearings"), np.full(len(frames), None, object)
    reach = np.full((len(frames), 1), BEARINGS_REACH_M) * np.exp(2j * np.pi * np.arange(_CORNERS) / _CORNERS)
    if survey.sensor != "bearings" and len(frames):
        lenses = _Lenses(database, camera, angles_deg, aerial)
        every = np.repeat(np.arange(len(frames)), _CORNERS)
        edge = np.tile(_AROUND if aerial else _ACROSS, (len(frames), 1))
        reach = lenses.level_rays(every, edge * lenses.sizes[every]).reshape(-1, _CORNERS)
        scale = drop_m if aerial else np.full(len(frames), STREET_REACH_M)
        boxes = sure_boxes(database, survey, numbers)
        causes = loss_causes(database, survey, numbers, boxes)
        lost = causes.astype(bool)
        fit = _fit_to_trees(boxes[~solved[boxes.frame]], positions, lenses, lost)
        fit[solved] = np.nan
        scale = np.where(np.isnan(fit), scale, fit if aerial else scale * np.exp(1j * np.angle(fit)))
        scale[lost] = np.nan
        reach *= scale[:, None]
        if not aerial:  # the outline is a fan, which closes at the camera
            reach = np.column_stack([reach, 0 * scale])
    start = np.repeat(positions, reach.shape[1], 0)
    longitude, latitude, _ = WGS84.fwd(
        start[:, 1], start[:, 0], 90 - np.angle(reach.ravel(), deg=True), abs(reach.ravel())
    )
    outlines = np.stack([latitude, longitude], -1).reshape(*reach.shape, 2)
    return Footprints(numbers, positions, outlines, angles_deg[:, 0], causes, solved)


def _window_footprints(frames: Mapping[int, PosedFrame]) -> Footprints:
    """A mosaic's windows are rectangles on the map already."""
    windows = [frame for frame in frames.values() if isinstance(frame, MapWindow)]
    poses = np.array([(w.pose.latitude, w.pose.longitude, w.pose.yaw_deg) for w in windows]).reshape(-1, 3)
    outlines = np.array([window.corners() for window in windows]).reshape(-1, 4, 2)
    causes = np.array([window.fault for window in windows], object)
    outlines[causes.astype(bool)] = np.nan
    numbers, solved = np.array(list(frames), int), np.zeros(len(windows), bool)
    return Footprints(numbers, poses[:, :2], outlines, poses[:, 2], causes, solved)


class _Lenses:
    """Each frame's camera and attitude."""

    def __init__(
        self, database: sqlite3.Connection, camera: Floats, angles_deg: Floats, aerial: bool
    ) -> None:
        lenses = dict(database.execute("SELECT camera, lens FROM cameras"))
        used, self._camera = np.unique(camera.astype(int), return_inverse=True)
        self._cameras = [Camera.model_validate_json(lenses[each]) for each in used.tolist()]
        mounts = np.array([each.mount.rotation for each in self._cameras])[self._camera]
        self._rotations = np.array([world_from_camera(*each) for each in angles_deg.tolist()]) @ mounts
        self._aerial = aerial
        self.sizes = np.array([(each.width, each.height) for each in self._cameras])[self._camera]

    def level_rays(self, frame: Ints, pixels: Floats) -> Floats:
        """From the air, to a plane one unit below. On a street, of unit length."""
        rays = np.empty((len(frame), 3))
        for number, camera in enumerate(self._cameras):
            own = self._camera[frame] == number
            rays[own] = camera.unproject(pixels[own])
        east, north, up = np.einsum("nij,nj->in", self._rotations[frame], rays)
        length = np.maximum(-up, SHALLOWEST_DIP) if self._aerial else np.hypot(east, north).clip(1e-9)
        level: Floats = (east + 1j * north) / length
        return level


def _fit_to_trees(boxes: SureBoxes, positions: Floats, lenses: _Lenses, lost: Mask) -> Floats:
    """The complex factor that carries each frame's level rays to its trees.

    A frame with too few trees takes its nearest neighbour's factor. It is NaN if no frame has enough.
    """
    boxes, count = boxes[np.isfinite(boxes.tree[:, 0])], len(positions)
    frame = boxes.frame
    azimuth, _, distance = WGS84.inv(positions[frame, 1], positions[frame, 0], *boxes.tree.T[::-1])
    rays = lenses.level_rays(frame, boxes.centre_px)
    products = np.zeros(count, complex)
    np.add.at(products, frame, distance * np.exp(1j * np.radians(90 - azimuth)) * rays.conj())
    good = np.flatnonzero((np.bincount(frame, minlength=count) >= FEWEST_FITTED) & ~lost)
    if not len(good):
        return np.full(count, np.nan)
    fit = products[good] / np.maximum(np.bincount(frame, abs(rays) ** 2, count)[good], 1e-9)
    nearest: Floats = fit[np.rint(np.interp(np.arange(count), good, np.arange(len(good)))).astype(int)]
    return nearest
