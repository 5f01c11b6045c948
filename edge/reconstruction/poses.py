"""Aerial poses, solved a frame at a time from tie points, with the logged poses as priors.

The result depends only on the frames and their ties, in order, so a log can be solved again without images.
Positions are east and north in metres from one origin, and up from the take-off point or the altitude's zero.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge.arrays import Floats, Ints, Mask, stacked
from edge.geometry.camera import Camera, Mount
from edge.geometry.geodesy import offsets_m
from edge.geometry.pose import Pose, PosedFrame
from edge.geometry.rotations import about_vertical, from_rotation_vectors, world_from_camera
from edge.reconstruction import bundle
from edge.reconstruction.bundle import LAG, LENS, MOUNT, Adjusted, Calibration, Cameras, TieObservations
from edge.reconstruction.features import fit_similarity, image_points, on_level_ground
from edge.reconstruction.placement import NO_TIES, Placement, SolvedFrame, Ties, centres_m, measured_camera

USUAL_DROP_M = 60.0  # before anything is measured: low for a survey, so that the first frames overlap
DROP_RANGE_M = (5.0, 1000.0)  # outside it, the measurement or the altitude is wrong
FEATURE_NOISE_PX = 0.7  # on each axis, of both views together, in the picture where features were found

# The logged poses' standard errors.
GPS_SIGMA_M = 0.8  # the part of an ordinary receiver's error that changes within a flight
GPS_SHARED_M = 0.7  # the part that does not, which no adjustment can see
ROUGHEST_GPS = 10.0  # times its stated or usual error, where the pictures show that it is worse
SHUTTER_SIGMA_M = 0.05  # even an exact fix is not taken exactly at the exposure
BAROMETER_SIGMA_M, ALTITUDE_SIGMA_M, NO_ALTITUDE_SIGMA_M = 0.6, 1.2, 3.0
TILT_SIGMAS_RAD = math.radians(1.0), math.radians(10.0)  # from a gimbal to a camera that is fixed to a wing
GUESSED_PITCH_RAD = math.radians(10.0)  # where the opening frames gave the pitch, since none was logged
UNTIED_YAW_RAD = math.radians(5.0)  # a compass that no picture has checked

UNTIMED_SPEED_M_S, FASTEST_M_S = 8.0, 30.0
LONGEST_STEP_S = 20.0  # fixes further apart say nothing of the speed at either
SHORTEST_BASE_M, LEAST_PARALLAX = 3.0, 0.04  # travel, and travel over height, whose direction can be trusted
FEWEST_FITTING = 10  # observations that make a frame count as tied
FEWEST_POINTS = 6  # whose median stands for the scene's level
# So many frames running, this far from their fixes, were led astray by a wrong match or a damaged picture.
STRAYED_FRAMES, STRAYED_M = 5, 50.0

LOCAL_FRAMES, LOCAL_ROUNDS = 2, 3  # adjusted as each frame arrives
WIDE_FRAMES, WIDE_ROUNDS, WIDE_EVERY = 24, 3, 8  # adjusted now and then, with the calibration
EARLY_WIDE = (2, 4)  # and at these frames too, so that a wrong lens or mount is found soon
# At the end. A longer flight is calibrated on its middle, and then adjusted in blocks, each within a ring.
WHOLE_FRAMES, BLOCK_FRAMES, RING_FRAMES, FINAL_ROUNDS = 130, 64, 56, 10


@dataclass
class _Rows(Cameras):
    """All that the solver keeps of each frame."""

    centre_m: Floats
    """East and north of the picture's centre."""
    swerve_m_s: Floats
    """How far the velocity may be out, as it is on a turn."""
    shared_m: Floats
    """The GPS error that the whole flight shares."""
    error_m: Floats
    support: Floats
    """Observations that fit."""
    ranged: Mask
    """`error_m` and `ranged` are as in `SolvedFrame`."""
    root: Ints
    """The first of a group of frames that have no yaw or scale yet; -1 once they have."""

    @classmethod
    def blank(cls, count: int) -> "_Rows":
        shapes = [(3,), (3, 3), (), (3,), (3, 3), (3,), (3,), (2,), (), (), (), ()]
        numbers = [np.zeros((count, *shape)) for shape in shapes]
        return cls(*numbers, np.zeros(count, bool), np.zeros(count, int))  # type: ignore[call-arg]


@dataclass(frozen=True)
class _Points:
    """A frame's ties in normalised coordinates."""

    partners: Ints
    points: Floats
    seen: Mask
    noise: float


class PoseSolver:
    """Frames are numbered from 0. Each takes bounded work, and leaves only its pose in memory."""

    def __init__(
        self,
        stored: Callable[[int], Ties],
        origin: tuple[float, float] | None = None,
        pitch_logged: bool = True,
    ) -> None:
        """`stored` gives back a frame's ties. The `origin` is by default the first frame's position."""
        self.origin = origin
        self.terms = np.zeros(bundle.TERMS)
        self.altitude_of_zero_m: float | None = None
        sigmas = bundle.TERM_SIGMAS.copy()
        if not pitch_logged:
            sigmas[MOUNT.start] = GUESSED_PITCH_RAD
        self._assumed = self._belief = Calibration.assumed(sigmas)
        self._tilt_sigma_rad, self._gps_roughness = 2 * TILT_SIGMAS_RAD[0], 1.0
        self._points = lru_cache(WHOLE_FRAMES)(lambda number: self._normalised(number, stored(number)))
        self._count, self._rows = 0, _Rows.blank(16)
        self._stated: list[Camera] = []
        self._strayed: set[int] = set()
        self._last_time_s: float | None = None

    def __len__(self) -> int:
        return self._count

    @property
    def cameras(self) -> _Rows:
        return self._rows[: self._count]

    def stated_camera(self, number: int) -> Camera:
        return self._stated[number]

    def oriented(self, number: int) -> bool:
        """Whether travel has given it a yaw and a scale, so that neither is merely as logged."""
        return bool(self._rows.root[number] < 0)

    def placement(self, number: int) -> Placement:
        rows = self._rows
        position_m, rotation = rows.position_m[number].copy(), rows.world_from_camera[number].copy()
        return Placement(position_m, rotation, float(rows.drop_m[number]))

    def measured(self, stated: Camera) -> Camera:
        return measured_camera(stated, tuple(self.terms[LENS].tolist()))

    def solved(self, number: int) -> SolvedFrame:
        rows, camera = self._rows, self.measured(self._stated[number])
        tied, ranged = bool(rows.support[number] >= FEWEST_FITTING), bool(rows.ranged[number])
        return SolvedFrame(self.placement(number), camera, tied, ranged, float(rows.error_m[number]))

    def nearest(self, centre_m: Floats, count: int) -> Ints:
        """The frames whose pictures' centres are nearest, nearest first."""
        apart = self._rows.centre_m[: self._count] - centre_m
        distance2 = np.einsum("ij,ij->i", apart, apart)
        near = np.argpartition(distance2, count)[:count] if count < self._count else np.arange(self._count)
        return near[np.lexsort((near, distance2[near]))]

    def expected(self, frame: PosedFrame) -> Placement:
        """The next frame's logged pose, corrected as the last one's was."""
        position_m, rotation = self._logged(frame)
        rotation = rotation @ from_rotation_vectors(self.terms[MOUNT])
        drop_m = frame.drop_m or frame.pose.height_m or USUAL_DROP_M
        if self._count:
            last = self._rows[self._count - 1 : self._count]
            rotation = _turn(bundle.attitude_errors(last, self.terms)[1][0]) @ rotation
            if last.ranged[0] or not frame.drop_m:
                drop_m = last.drop_m[0] + position_m[2] - last.logged_m[0, 2]
            position_m = position_m + last.position_m[0] - last.logged_m[0]
        return Placement(position_m, rotation, float(np.clip(drop_m, *DROP_RANGE_M)))

    def add(self, frame: PosedFrame) -> None:
        """`stored` must be able to give this frame's ties from now on."""
        number = self._append(frame)
        if not len(self._points(number).partners):
            return
        self._place(number)
        self._adjust(np.arange(max(number - LOCAL_FRAMES + 1, 0), number + 1), LOCAL_ROUNDS)
        if self._has_strayed():
            self._return_to_fixes()
        elif number % WIDE_EVERY == 0 or number in EARLY_WIDE:
            window = self.nearest(self._rows.centre_m[number], WIDE_FRAMES)
            if posterior := self._adjust(window, WIDE_ROUNDS, self._belief):
                self._belief = self._belief.towards(posterior, WIDE_EVERY / WIDE_FRAMES / 2)

    def refine(self, heartbeat: Callable[[], None] = lambda: None) -> None:
        """Adjusts every frame once more, now that all its neighbours are known."""
        if not self._count:
            return
        done, centre_m = np.zeros(self._count, bool), self.cameras.centre_m
        middle = self.nearest(np.median(centre_m, 0), WHOLE_FRAMES)
        self._adjust(middle, FINAL_ROUNDS, self._assumed, done)
        if self._count > WHOLE_FRAMES:
            for block in self._blocks():
                heartbeat()
                near = self.nearest(centre_m[block].mean(0), BLOCK_FRAMES + RING_FRAMES)
                self._adjust(np.union1d(block, near), FINAL_ROUNDS, None, done)
                done[block] = True
        self._follow_tied_frames()

    def points_m(self, number: int) -> Floats:
        """The frame's tie points whose depth can be measured."""
        if not len(self._points(number).partners):
            return np.zeros((0, 3))
        involved, observations = self._observations(np.array([number]))
        points_m = bundle.triangulate(self._rows[involved], observations, self.terms)[0]
        measured: Floats = points_m[np.isfinite(points_m[:, 0])]
        return measured

    # What was logged.

    def _logged(self, frame: PosedFrame) -> tuple[Floats, Floats]:
        pose, mount = frame.pose, frame.camera.mount if frame.camera else Mount()
        position = pose.latitude, pose.longitude
        antenna_m = np.append(offsets_m(self.origin or position, np.array([position]))[0], self._up_m(pose))
        rotation = world_from_camera(pose.yaw_deg or 0.0, pose.pitch_deg or 0.0, pose.roll_deg or 0.0)
        return antenna_m + about_vertical(pose.yaw_deg or 0.0) @ mount.lever_arm, rotation @ mount.rotation

    def _up_m(self, pose: Pose) -> float:
        if pose.height_m is not None:  # a barometer's, and steadier than a receiver's altitude
            return pose.height_m
        if pose.altitude_m is not None:
            return pose.altitude_m - (self.altitude_of_zero_m or 0.0)
        return float(self._rows.logged_m[self._count - 1, 2])

    def _append(self, frame: PosedFrame) -> int:
        assert frame.camera
        number, pose = self._count, frame.pose
        if number == len(self._rows):
            self._rows = stacked([self._rows, _Rows.blank(number)])
        self.origin = self.origin or (pose.latitude, pose.longitude)
        if self.altitude_of_zero_m is None and pose.altitude_m is not None:
            self.altitude_of_zero_m = pose.altitude_m - self._up_m(pose)
        rows = self._rows
        self._set(number, self.expected(frame))
        rows.logged_m[number], rows.logged_rotation[number] = self._logged(frame)
        rows.sigma_m[number], rows.root[number] = _fix_sigmas_m(pose), number
        rows.shared_m[number] = min(pose.accuracy_m or GPS_SHARED_M, GPS_SHARED_M)
        rows.error_m[number] = self._untied_error_m(np.array([number]), 0.0)[0]
        unchanged = number and self._stated[-1] == frame.camera
        self._stated.append(self._stated[-1] if unchanged else frame.camera)
        if number:
            self._measure_velocity(number, pose.time_s)
        self._count, self._last_time_s = number + 1, pose.time_s
        return number

    def _measure_velocity(self, number: int, time_s: float | None) -> None:
        """A frame's velocity is the mean of the steps to it and from it, once both are known."""
        rows = self._rows
        step_m = (rows.logged_m[number] - rows.logged_m[number - 1]) * (1, 1, 0)
        length_m = float(np.linalg.norm(step_m))
        if self._last_time_s is None or time_s is None:
            elapsed_s = max(length_m / UNTIMED_SPEED_M_S, 1.0)
        else:
            elapsed_s = max(time_s - self._last_time_s, length_m / FASTEST_M_S, 0.1)
        if elapsed_s <= LONGEST_STEP_S:
            arriving, leaving = rows.velocity_m_s[number - 1].copy(), step_m / elapsed_s
            rows.velocity_m_s[number] = leaving
            rows.velocity_m_s[number - 1] = (arriving + leaving) / 2 if arriving.any() else leaving
            rows.swerve_m_s[number - 1] = np.linalg.norm(leaving - arriving) / 2

    def _normalised(self, number: int, ties: Ties) -> _Points:
        if number in self._strayed:
            ties = NO_TIES
        cameras = [self._stated[each] for each in (number, *ties.partners)]
        points = np.array([image_points(xy, camera) for xy, camera in zip(ties.xy, cameras, strict=True)])
        usable = np.isfinite(points[..., 0]) & (ties.xy[..., 0] > 0)
        usable[1:][[each in self._strayed for each in ties.partners]] = False
        noise = FEATURE_NOISE_PX * ties.pixel * cameras[0].width / cameras[0].fx
        return _Points(np.array(ties.partners, int), np.nan_to_num(points), usable[1:] & usable[0], noise)

    # A start for the adjustment. No logged yaw is needed, since travel gives one.

    def _set(self, number: int, placement: Placement) -> None:
        rows = self._rows
        rows.position_m[number] = placement.position_m
        rows.world_from_camera[number] = placement.world_from_camera
        rows.drop_m[number] = np.clip(placement.drop_m, *DROP_RANGE_M)
        rows.centre_m[number] = placement.centre_m

    def _place(self, number: int) -> None:
        """By its best partner. Other partners that have no yaw yet then take theirs from it."""
        rows, tied, placed = self._rows, self._points(number), False
        for slot in np.lexsort((-tied.seen.sum(1), rows.root[tied.partners] >= 0)).tolist():
            partner, seen = int(tied.partners[slot]), tied.seen[slot]
            if placed and rows.root[partner] in (-1, rows.root[number]):
                continue
            here, there = self.placement(number), self.placement(partner)
            ours = on_level_ground(tied.points[0, seen], here.world_from_camera)
            theirs = on_level_ground(tied.points[slot + 1, seen], there.world_from_camera)
            if not (similarity := fit_similarity(ours, theirs, fewest=4)):
                continue
            if placed:
                scale = here.drop_m / similarity.scale / there.drop_m
                self._orient(rows.root[partner], -similarity.turn_rad, scale, rows.root[number])
                continue
            placed, rows.root[number] = True, rows.root[partner]
            self._set(number, here.fitted_to(there, similarity))
            if not self.oriented(number):
                self._orient_by_travel(number)
            elif self._agrees_with_gps(number, partner):
                rows.position_m[number] = rows.logged_m[number] + there.position_m - rows.logged_m[partner]

    def _agrees_with_gps(self, number: int, partner: int) -> bool:
        rows = self._rows
        logged_m, seen_m = (each[number] - each[partner] for each in (rows.logged_m, rows.position_m))
        return bool(np.linalg.norm(logged_m - seen_m) < SHORTEST_BASE_M + np.linalg.norm(seen_m) / 2)

    def _orient_by_travel(self, number: int) -> None:
        rows = self._rows
        root = rows.root[number]
        logged, seen = (
            complex(*(each[number] - each[root])[:2]) for each in (rows.logged_m, rows.position_m)
        )
        if abs(logged) >= SHORTEST_BASE_M and abs(seen) >= LEAST_PARALLAX * rows.drop_m[number]:
            self._orient(root, float(np.angle(logged / seen)), abs(logged / seen), -1)

    def _orient(self, root: int, turn_rad: float, scale: float, new_root: int) -> None:
        """Turns a group of frames that were tied only to each other, and scales their heights."""
        rows = self._rows
        for each in np.flatnonzero(rows.root[: self._count] == root).tolist():
            rotation = _turn(turn_rad) @ rows.world_from_camera[each]
            self._set(each, Placement(rows.logged_m[each], rotation, rows.drop_m[each] * scale))
            rows.root[each] = new_root

    def _has_strayed(self) -> bool:
        latest = self.cameras[-STRAYED_FRAMES:]
        return bool((np.hypot(*(latest.position_m - latest.logged_m)[:, :2].T) > STRAYED_M).all())

    def _return_to_fixes(self) -> None:
        """The latest frames lose their ties and keep their logged poses, so the next one starts afresh."""
        rows = self._rows
        for each in range(max(self._count - STRAYED_FRAMES, 0), self._count):
            self._strayed.add(each)
            self._set(each, Placement(rows.logged_m[each], rows.logged_rotation[each], rows.drop_m[each]))
            rows.root[each], rows.support[each], rows.ranged[each] = each, 0, False
        self._points.cache_clear()

    # The adjustment.

    def _observations(self, anchors: Ints) -> tuple[Ints, TieObservations]:
        """Also returns the frames that are involved, to whose rows the observations refer."""
        tied = [self._points(each) for each in anchors.tolist()]
        partners, points = np.max([each.seen.shape for each in tied], 0)
        partner = np.repeat(anchors[:, None], partners, 1)
        xy = np.zeros((len(tied), partners + 1, 2, points))
        seen = np.zeros((len(tied), partners, points), bool)
        for row, each in enumerate(tied):
            slots, count = each.seen.shape
            partner[row, :slots], seen[row, :slots, :count] = each.partners, each.seen
            xy[row, : slots + 1, :, :count] = each.points.swapaxes(1, 2)
        involved, noise = np.union1d(anchors, partner), np.array([each.noise for each in tied])
        rows = np.searchsorted(involved, anchors), np.searchsorted(involved, partner)
        return involved, TieObservations(*rows, xy[:, 0], xy[:, 1:], seen, noise)

    def _adjust(
        self, window: Ints, rounds: int, belief: Calibration | None = None, done: Mask | None = None
    ) -> Calibration | None:
        """Moves the window's frames. With a `belief` the calibration moves too, and the new one is returned.

        Other frames that they are tied to are held where they are. If `done` is given, only those are held,
        and the rest give way but are left as they were.
        """
        anchors = np.array([each for each in window.tolist() if len(self._points(each).partners)], int)
        if not len(anchors):
            return None
        involved, observations = self._observations(anchors)
        held = ~np.isin(involved, window) if done is None else done[involved]
        moving, cameras = np.isin(involved, window) & ~held, self._rows[involved]
        stated_m = cameras.sigma_m[:, 0].copy()
        cameras.sigma_m *= self._gps_roughness
        cameras.sigma_m[:, :2] = np.hypot(
            cameras.sigma_m[:, :2], self.terms[LAG] * cameras.swerve_m_s[:, None]
        )
        adjusted = bundle.adjust(
            cameras, held, observations, self.terms, belief, self._tilt_sigma_rad, rounds
        )
        if adjusted is None:
            return None
        self._keep(involved, moving, observations, adjusted)
        if belief is None and done is None:
            return None
        posterior, error_m = adjusted.uncertainty()
        self._rows.error_m[involved[moving]] = np.hypot(error_m, cameras.shared_m)[moving]
        if belief is not None:
            self.terms = adjusted.terms
            self._measure_noise(adjusted.cameras[moving], stated_m[moving])
        return posterior

    def _measure_noise(self, cameras: Cameras, stated_m: Floats) -> None:
        """A camera with no gimbal, or a slow receiver, is further out than is usual."""
        tilt_rad = bundle.attitude_errors(cameras, self.terms)[0]
        self._tilt_sigma_rad = float(np.clip(2 * np.median(abs(tilt_rad)), *TILT_SIGMAS_RAD))
        off_m = cameras.position_m - cameras.logged_m - self.terms[LAG] * cameras.velocity_m_s
        roughness = np.median(np.hypot(off_m[:, 0], off_m[:, 1]) / stated_m)
        self._gps_roughness = float(np.clip(roughness, 1, ROUGHEST_GPS))

    def _keep(self, involved: Ints, moving: Mask, observations: TieObservations, adjusted: Adjusted) -> None:
        rows, after, moved = self._rows, adjusted.cameras, involved[moving]
        rows.position_m[moved] = after.position_m[moving]
        rows.world_from_camera[moved] = after.world_from_camera[moving]
        support = np.bincount(observations.partner.ravel(), adjusted.support.ravel(), len(involved))
        support[observations.anchor] += adjusted.support.sum(1)
        rows.support[involved] = np.where(moving, support, np.maximum(support, rows.support[involved]))

        # The scene's level is the median of a frame's own points, or else of those of a frame tied to it.
        heights_m = np.sort(adjusted.points_m[..., 2], 1)
        counts = np.isfinite(heights_m).sum(1)
        measured = counts >= FEWEST_POINTS
        median_m = heights_m[np.arange(len(counts)), counts // 2][measured]
        level_m = np.full(len(involved), np.nan)
        level_m[observations.partner[measured]] = median_m[:, None]
        level_m[rows.ranged[involved] & ~moving] = np.nan
        level_m[observations.anchor[measured]] = median_m
        known = np.isfinite(level_m)
        rows.drop_m[involved[known]] = np.clip((after.position_m[:, 2] - level_m)[known], *DROP_RANGE_M)
        rows.ranged[involved[known]] = True
        rows.centre_m[moved] = centres_m(
            rows.position_m[moved], rows.world_from_camera[moved], rows.drop_m[moved]
        )

    def _blocks(self) -> Iterator[Ints]:
        """Compact groups of frames, each next to one before it."""
        pending = [np.arange(self._count)]
        while pending:
            frames = pending.pop()
            if len(frames) <= BLOCK_FRAMES:
                yield frames
                continue
            centre_m = self._rows.centre_m[frames]
            frames = frames[np.argsort(centre_m[:, np.ptp(centre_m, axis=0).argmax()], kind="stable")]
            pending += [frames[len(frames) // 2 :], frames[: len(frames) // 2]]

    def _follow_tied_frames(self) -> None:
        """Gives each frame that matched nothing its logged pose, corrected as the nearest tied one's was."""
        rows = self.cameras
        tied = np.flatnonzero(rows.support >= FEWEST_FITTING)
        untied = np.flatnonzero(rows.support < FEWEST_FITTING)
        if not len(tied):
            return
        nearest = tied[np.rint(np.interp(untied, tied, np.arange(len(tied)))).astype(int)]
        turns_rad = bundle.attitude_errors(rows[tied], self.terms)[1]
        mount = from_rotation_vectors(self.terms[MOUNT])
        for each, guide in zip(untied.tolist(), nearest.tolist(), strict=True):
            position_m = rows.logged_m[each] + self.terms[LAG] * rows.velocity_m_s[each]
            rotation = _turn(turns_rad[np.searchsorted(tied, guide)]) @ rows.logged_rotation[each] @ mount
            drop_m = rows.drop_m[guide] + position_m[2] - rows.position_m[guide, 2]
            self._set(each, Placement(position_m, rotation, drop_m))
        changes_rad = abs(
            np.angle(np.exp(1j * np.diff(turns_rad, prepend=turns_rad[0], append=turns_rad[-1])))
        )
        compass_rad = np.hypot(np.median(changes_rad), changes_rad[np.searchsorted(tied, untied)] / 2)
        rows.error_m[untied], rows.ranged[untied] = self._untied_error_m(untied, compass_rad), False

    def _untied_error_m(self, numbers: Ints, compass_rad: Floats | float) -> Floats:
        """`compass_rad` is how much the logged yaw's error changes from frame to frame there."""
        rows = self._rows[numbers]
        turned_m = rows.drop_m * np.hypot(
            math.hypot(self._tilt_sigma_rad, UNTIED_YAW_RAD / 2), compass_rad / 2
        )
        fix_m = rows.sigma_m[:, 0] * self._gps_roughness
        error_m: Floats = np.sqrt(fix_m**2 + rows.shared_m**2 + turned_m**2)
        return error_m


def _turn(anticlockwise_rad: float) -> Floats:
    return about_vertical(-math.degrees(anticlockwise_rad))


def _fix_sigmas_m(pose: Pose) -> tuple[float, float, float]:
    across_m = GPS_SIGMA_M if pose.accuracy_m is None else max(pose.accuracy_m, SHUTTER_SIGMA_M)
    if pose.height_m is not None:
        return across_m, across_m, BAROMETER_SIGMA_M
    if pose.altitude_m is not None:
        return across_m, across_m, ALTITUDE_SIGMA_M * across_m / GPS_SIGMA_M
    return across_m, across_m, NO_ALTITUDE_SIGMA_M
