"""Aerial poses, solved a frame at a time from tie points, with the logged poses as priors.

The result depends only on the frames and their ties, in order, so a log can be solved again without images.
Positions are east, north and up in metres about the first frame.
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
from edge.reconstruction.bundle import LAG, MOUNT, Adjusted, Calibration, Cameras, Observations
from edge.reconstruction.features import Similarity, fit_similarity, image_points, on_level_ground

USUAL_DROP_M = 60.0
DROP_RANGE_M = (3.0, 1500.0)
FEATURE_NOISE_PX = 0.7  # in the picture where features were found, on each axis, of both views together
GPS_SIGMA_M = 0.8  # the part of an ordinary receiver's error that changes within a flight
GPS_SHARED_M = 0.7  # the part that does not, which no adjustment can see
SHUTTER_SIGMA_M = 0.05  # even an exact fix is not taken exactly at the exposure
BAROMETER_SIGMA_M, ALTITUDE_SIGMA_M, NO_ALTITUDE_SIGMA_M = 0.6, 1.2, 3.0
TILT_SIGMAS_RAD = (
    math.radians(1.0),
    math.radians(10.0),
)  # from a gimbal's to that of a camera fixed to a wing
UNTIMED_SPEED_M_S, FASTEST_M_S = 8.0, 30.0
LONGEST_STEP_S = 20.0  # fixes further apart say nothing of the speed at either
SHORTEST_BASE_M, LEAST_PARALLAX = 3.0, 0.04  # travel, and travel over height, whose direction can be trusted
FEWEST_FITTING = 10  # observations that make a frame count as tied
FEWEST_POINTS = 6  # whose median stands for the scene's level

LOCAL_FRAMES, LOCAL_ROUNDS = 2, 3  # adjusted as each frame arrives
WIDE_FRAMES, WIDE_ROUNDS, WIDE_EVERY = 24, 3, 8  # adjusted now and then, with the calibration
BLOCK_FRAMES, BLOCK_RING, BLOCK_ROUNDS = 120, 60, 10  # adjusted together at the end, within a ring of others


@dataclass(frozen=True)
class Ties:
    """The tie points of which one frame is the anchor."""

    partners: tuple[int, ...]
    """Earlier frames, by their number in the solver."""
    xy: Ints
    """(1 + partners, points, 2): in the anchor, then in each partner, in 65,536ths of the picture's width and
    height. Zero where a partner does not show the point."""
    pixel: float
    """The size of a pixel of the picture in which they were found, as a share of its width."""
    gain: tuple[float, ...] = (1.0, 1.0, 1.0)
    """What evens out the anchor's blue, green and red with its partners'."""

    @classmethod
    def of(cls, partners: list[int], shares: Floats, pixel: float, gain: Floats) -> "Ties":
        xy = np.nan_to_num(np.clip(np.rint(shares * 65536), 1, 65535)).astype(np.uint16)
        return cls(tuple(partners), xy, pixel, tuple(gain.tolist()))


NO_TIES = Ties((), np.zeros((1, 0, 2), np.uint16), 0.0)


@dataclass(frozen=True)
class Placement:
    """Where a camera is, and how far below it the scene lies."""

    position_m: Floats
    world_from_camera: Floats
    drop_m: float

    @property
    def centre_m(self) -> Floats:
        return _centres_m(self.position_m, self.world_from_camera, np.array(self.drop_m))

    def on_ground(self, points: Floats, level_m: float | None = None) -> Floats:
        """Where image points' rays meet level ground. NaN near the horizon."""
        drop_m = self.drop_m if level_m is None else self.position_m[2] - level_m
        level = on_level_ground(points, self.world_from_camera)
        ground: Floats = self.position_m + drop_m * np.column_stack([level, np.full(len(level), -1)])
        return ground

    def fitted_to(self, other: "Placement", similarity: Similarity) -> "Placement":
        """As the pictures alone place it. The similarity takes its points on level ground to the other's."""
        position_m = other.position_m + other.drop_m * np.append(similarity.shift, similarity.scale - 1)
        rotation = about_vertical(-math.degrees(similarity.turn_rad)) @ self.world_from_camera
        return Placement(position_m, rotation, other.drop_m * similarity.scale)


@dataclass(frozen=True)
class SolvedFrame:
    placement: Placement
    camera: Camera
    """With the measured lens, and no mount."""
    tied: bool
    """False if it matched no other frame, and keeps its logged pose."""
    ranged: bool
    """Whether parallax gave its height above the scene. In a hover it does not."""
    error_m: float
    """The standard error on each axis of the ground that it shows."""


@dataclass(frozen=True)
class _Points:
    """A frame's ties in normalised coordinates."""

    partners: Ints
    points: Floats
    seen: Mask
    noise: float


class PoseSolver:
    """Work and memory for a frame are bounded, but for a few hundred bytes that each frame leaves behind."""

    def __init__(self, stored: Callable[[int], Ties], tilt_known: bool = True) -> None:
        """`stored` gives back the ties that came with the frame of that number, counting from 0."""
        self.origin = (0.0, 0.0)
        self.terms = np.zeros(bundle.TERMS)
        sigmas = bundle.TERM_SIGMAS.copy()
        sigmas[MOUNT.start] *= 1 if tilt_known else 5
        self._assumed = self._belief = Calibration.assumed(sigmas)
        self._tilt_sigma_rad = 2 * TILT_SIGMAS_RAD[0]
        self._stored = stored
        self._points = lru_cache(2 * WIDE_FRAMES)(lambda number: self._normalised(number, stored(number)))
        self._count = 0
        self._rows = _blank(16)
        self._stated: list[Camera] = []
        self._times_s: list[float | None] = []
        self._take_off_m: float | None = None

    def __len__(self) -> int:
        return self._count

    @property
    def cameras(self) -> "_Rows":
        return self._rows[: self._count]

    def gain(self, number: int) -> Floats:
        return np.array(self._stored(number).gain)

    def stated_camera(self, number: int) -> Camera:
        return self._stated[number]

    def oriented(self, number: int) -> bool:
        """Whether travel has given it a yaw and a scale, so that neither is merely as logged."""
        return bool(self._rows.root[number] < 0)

    def placement(self, number: int) -> Placement:
        rows = self._rows
        return Placement(
            rows.position_m[number].copy(), rows.world_from_camera[number].copy(), rows.drop_m[number]
        )

    def solved(self, number: int) -> SolvedFrame:
        rows = self._rows
        camera = measured_camera(self._stated[number], tuple(self.terms[bundle.LENS]))
        tied, ranged = bool(rows.support[number] >= FEWEST_FITTING), bool(rows.ranged[number])
        return SolvedFrame(self.placement(number), camera, tied, ranged, float(rows.error_m[number]))

    def nearest(self, centre_m: Floats, count: int) -> Ints:
        """The frames whose pictures' centres are nearest, nearest first."""
        apart = self._rows.centre_m[: self._count] - centre_m
        distance2 = np.einsum("ij,ij->i", apart, apart)
        near = (
            np.argpartition(distance2, count)[:count] if count < len(distance2) else np.arange(len(distance2))
        )
        return near[np.lexsort((near, distance2[near]))]

    def expected(self, frame: PosedFrame) -> Placement:
        """The next frame's logged pose, corrected as the last one's was."""
        position_m, rotation = self._logged(frame)
        rotation = rotation @ from_rotation_vectors(self.terms[MOUNT])
        drop_m = frame.drop_m or frame.pose.height_m or USUAL_DROP_M
        if self._count:
            last = self._rows[self._count - 1 : self._count]
            rotation = (
                about_vertical(-math.degrees(bundle.attitude_errors(last, self.terms)[1][0])) @ rotation
            )
            if last.ranged[0] or not frame.drop_m:
                drop_m = last.drop_m[0] + position_m[2] - last.logged_m[0, 2]
            position_m = position_m + last.position_m[0] - last.logged_m[0]
        return Placement(position_m, rotation, float(np.clip(drop_m, *DROP_RANGE_M)))

    def add(self, frame: PosedFrame, ties: Ties) -> None:
        """`stored` must be able to give these ties from now on."""
        number = self._append(frame)
        if not ties.partners:
            return
        self._place(number)
        self._adjust(np.arange(max(number - LOCAL_FRAMES + 1, 0), number + 1), None, LOCAL_ROUNDS)
        if number % WIDE_EVERY == 0 or number in (2, 4):
            window = self.nearest(self._rows.centre_m[number], WIDE_FRAMES)
            posterior = self._adjust(window, self._belief, WIDE_ROUNDS, learn=True)
            self._belief = self._belief.towards(posterior, WIDE_EVERY / WIDE_FRAMES / 2)

    def refine(self) -> None:
        """Adjusts every frame once more, now that all its neighbours are known."""
        belief, done = self._assumed, np.zeros(self._count, bool)
        for block in self._blocks():
            middle_m = self._rows.centre_m[block].mean(0)
            near = self.nearest(middle_m, BLOCK_FRAMES + 2 * BLOCK_RING)
            window = np.concatenate([block, near[~np.isin(near, block)][:BLOCK_RING]])
            self._adjust(window, belief, BLOCK_ROUNDS, learn=True, held=done)
            belief, done[block] = None, True
        self._follow_tied_frames()

    def points_m(self, number: int) -> Floats:
        """The frame's tie points whose depth could be measured."""
        if not len(self._points(number).partners):
            return np.zeros((0, 3))
        involved, observations = self._observations(np.array([number]))
        points_m = bundle.triangulate(self._rows[involved], observations, self.terms)[0]
        return points_m[np.isfinite(points_m[:, 0])]

    def _logged(self, frame: PosedFrame) -> tuple[Floats, Floats]:
        pose, mount = frame.pose, frame.camera.mount if frame.camera else Mount()
        east_north = offsets_m(self.origin, np.array([[pose.latitude, pose.longitude]]))[0]
        position_m = np.append(east_north if self._count else (0.0, 0.0), self._up_m(pose))
        rotation = world_from_camera(pose.yaw_deg or 0.0, pose.pitch_deg or 0.0, pose.roll_deg or 0.0)
        return position_m + about_vertical(pose.yaw_deg or 0.0) @ mount.lever_arm, rotation @ mount.rotation

    def _up_m(self, pose: Pose) -> float:
        if pose.height_m is not None:  # a barometer's, and steadier than a receiver's altitude
            return pose.height_m
        if pose.altitude_m is not None:
            return pose.altitude_m - (self._take_off_m or 0.0)
        return float(self._rows.logged_m[self._count - 1, 2])

    def _append(self, frame: PosedFrame) -> int:
        assert frame.camera
        number, pose, expected = self._count, frame.pose, self.expected(frame)
        if number == len(self._rows):
            self._rows = stacked([self._rows, _blank(number)])
        if not number:
            self.origin = (pose.latitude, pose.longitude)
        if self._take_off_m is None and pose.height_m is not None and pose.altitude_m is not None:
            self._take_off_m = pose.altitude_m - pose.height_m
        rows = self._rows
        rows.logged_m[number], rows.logged_rotation[number] = self._logged(frame)
        rows.sigma_m[number], rows.root[number] = _fix_sigmas_m(pose), number
        rows.shared_m[number] = (
            GPS_SHARED_M if pose.accuracy_m is None else min(pose.accuracy_m, GPS_SHARED_M)
        )
        self._set(number, expected)
        same = self._stated and self._stated[-1] == frame.camera
        self._stated.append(self._stated[-1] if same else frame.camera)
        self._times_s = [*self._times_s[-2:], pose.time_s]
        self._count += 1
        self._measure_velocities(number)
        rows.error_m[number] = self._untied_error_m(np.array([number]))[0]
        return number

    def _set(self, number: int, placement: Placement) -> None:
        rows = self._rows
        rows.position_m[number], rows.world_from_camera[number] = (
            placement.position_m,
            placement.world_from_camera,
        )
        rows.drop_m[number], rows.centre_m[number] = (
            np.clip(placement.drop_m, *DROP_RANGE_M),
            placement.centre_m,
        )

    def _measure_velocities(self, number: int) -> None:
        """A frame's velocity is the mean of the steps to it and from it, once both are known."""
        if not number:
            return
        rows, (before_s, now_s) = self._rows, self._times_s[-2:]
        step_m = (rows.logged_m[number] - rows.logged_m[number - 1]) * (1, 1, 0)
        length_m = float(np.linalg.norm(step_m))
        if before_s is None or now_s is None:
            elapsed_s = max(length_m / UNTIMED_SPEED_M_S, 1.0)
        else:
            elapsed_s = max(now_s - before_s, length_m / FASTEST_M_S, 1e-3)
        if elapsed_s > LONGEST_STEP_S:
            return
        arriving, leaving = rows.velocity_m_s[number - 1].copy(), step_m / elapsed_s
        rows.velocity_m_s[number] = leaving
        rows.velocity_m_s[number - 1] = (arriving + leaving) / 2 if arriving.any() else leaving
        rows.swerve_m_s[number - 1] = np.linalg.norm(leaving - arriving) / 2

    def _normalised(self, number: int, ties: Ties) -> _Points:
        cameras = [self._stated[each] for each in (number, *ties.partners)]
        points = np.array(
            [image_points(xy / 65536, camera) for xy, camera in zip(ties.xy, cameras, strict=True)]
        )
        usable = np.isfinite(points[..., 0]) & (ties.xy[..., 0] > 0)
        noise = FEATURE_NOISE_PX * ties.pixel * cameras[0].width / cameras[0].fx
        return _Points(np.array(ties.partners, int), np.nan_to_num(points), usable[1:] & usable[0], noise)

    def _place(self, number: int) -> None:
        """Finds a start for the adjustment. No logged yaw is needed, since travel gives one."""
        rows, tied = self._rows, self._points(number)
        order = np.lexsort((-tied.seen.sum(1), rows.root[tied.partners] >= 0))
        placed = False
        for slot in order.tolist():
            partner, seen = int(tied.partners[slot]), tied.seen[slot]
            if placed and rows.root[partner] in (-1, rows.root[number]):
                continue
            here, there = self.placement(number), self.placement(partner)
            similarity = fit_similarity(
                on_level_ground(tied.points[0, seen], here.world_from_camera),
                on_level_ground(tied.points[slot + 1, seen], there.world_from_camera),
                fewest=4,
            )
            if similarity is None:
                continue
            if placed:
                self._orient(
                    rows.root[partner],
                    -similarity.turn_rad,
                    here.drop_m / similarity.scale / there.drop_m,
                    rows.root[number],
                )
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
        rows, turn = self._rows, about_vertical(-math.degrees(turn_rad))
        for each in np.flatnonzero(rows.root[: self._count] == root).tolist():
            rotation = turn @ rows.world_from_camera[each]
            self._set(each, Placement(rows.logged_m[each], rotation, rows.drop_m[each] * scale))
            rows.root[each] = new_root

    def _observations(self, anchors: Ints) -> tuple[Ints, Observations]:
        """Also returns the frames that are involved, to whose rows the observations refer."""
        tied = [self._points(each) for each in anchors.tolist()]
        partners, points = np.max([each.seen.shape for each in tied], 0)
        partner = np.repeat(anchors[:, None], partners, 1)
        xy, seen = (
            np.zeros((len(tied), partners + 1, 2, points)),
            np.zeros((len(tied), partners, points), bool),
        )
        for row, each in enumerate(tied):
            slots, count = each.seen.shape
            partner[row, :slots], seen[row, :slots, :count] = each.partners, each.seen
            xy[row, : slots + 1, :, :count] = each.points.swapaxes(1, 2)
        involved, noise = np.union1d(anchors, partner), np.array([each.noise for each in tied])
        rows = np.searchsorted(involved, anchors), np.searchsorted(involved, partner)
        return involved, Observations(*rows, xy[:, 0], xy[:, 1:], seen, noise)

    def _adjust(
        self, window: Ints, belief: Calibration, rounds: int, learn: bool = False, held: Mask | None = None
    ) -> Calibration:
        """Moves the window's frames that are not `held`. Returns the belief about the calibration after it."""
        anchors = np.array([each for each in window.tolist() if len(self._points(each).partners)], int)
        if not len(anchors):
            return belief
        involved, observations = self._observations(anchors)
        free = np.isin(involved, window) if held is None else np.isin(involved, window) & ~held[involved]
        cameras = self._rows[involved]
        cameras.sigma_m[:, :2] = np.hypot(
            cameras.sigma_m[:, :2], self.terms[LAG] * cameras.swerve_m_s[:, None]
        )
        try:
            adjusted = bundle.adjust(
                cameras, ~free, observations, self.terms, belief, self._tilt_sigma_rad, rounds
            )
            posterior, error_m = adjusted.uncertainty() if learn else (belief, None)
        except np.linalg.LinAlgError:
            return belief
        if not np.isfinite(adjusted.terms).all():
            return belief
        self._keep(involved, free, observations, adjusted)
        if error_m is not None:
            self.terms = adjusted.terms
            self._rows.error_m[involved[free]] = np.hypot(error_m, cameras.shared_m)[free]
            tilt = bundle.attitude_errors(adjusted.cameras, self.terms)[0][free]
            self._tilt_sigma_rad = float(np.clip(2 * np.median(abs(tilt)), *TILT_SIGMAS_RAD))
        return posterior

    def _keep(self, involved: Ints, free: Mask, observations: Observations, adjusted: Adjusted) -> None:
        rows, after, moved = self._rows, adjusted.cameras, involved[free]
        rows.position_m[moved] = after.position_m[free]
        rows.world_from_camera[moved] = after.world_from_camera[free]
        support = np.bincount(observations.partner.ravel(), adjusted.support.ravel(), len(involved))
        support[observations.anchor] += adjusted.support.sum(1)
        rows.support[involved] = np.where(free, support, np.maximum(support, rows.support[involved]))

        heights_m = np.sort(adjusted.points_m[..., 2], 1)
        counts = np.isfinite(heights_m).sum(1)
        measured = counts >= FEWEST_POINTS
        level_m = np.full(len(involved), np.nan)
        anchor_level_m = heights_m[np.arange(len(counts)), counts // 2][measured]
        level_m[observations.partner[measured]] = anchor_level_m[
            :, None
        ]  # for those with no points of their own
        level_m[rows.ranged[involved] & ~free] = np.nan
        level_m[observations.anchor[measured]] = anchor_level_m
        known = np.isfinite(level_m)
        rows.drop_m[involved[known]] = np.clip((after.position_m[:, 2] - level_m)[known], *DROP_RANGE_M)
        rows.ranged[involved[known]] = True
        rows.centre_m[moved] = _centres_m(
            rows.position_m[moved], rows.world_from_camera[moved], rows.drop_m[moved]
        )

    def _blocks(self) -> Iterator[Ints]:
        """Compact groups of frames, each next to the one before."""
        pending = [np.arange(self._count)] if self._count else []
        while pending:
            frames = pending.pop()
            if len(frames) <= BLOCK_FRAMES:
                yield frames
                continue
            centres_m = self._rows.centre_m[frames]
            frames = frames[np.argsort(centres_m[:, np.ptp(centres_m, axis=0).argmax()], kind="stable")]
            pending += [frames[len(frames) // 2 :], frames[: len(frames) // 2]]

    def _follow_tied_frames(self) -> None:
        """Gives each frame that matched nothing its logged pose, corrected as the nearest tied frame's was."""
        rows = self.cameras
        tied, untied = (np.flatnonzero((rows.support >= FEWEST_FITTING) == each) for each in (True, False))
        if not len(tied):
            return
        after = np.searchsorted(tied, untied).clip(0, len(tied) - 1)
        before = (after - 1).clip(0)
        nearest = tied[np.where(abs(tied[before] - untied) <= abs(tied[after] - untied), before, after)]
        turns_rad = bundle.attitude_errors(rows[nearest], self.terms)[1]
        mount = from_rotation_vectors(self.terms[MOUNT])
        for each, guide, turn_rad in zip(untied.tolist(), nearest.tolist(), turns_rad.tolist(), strict=True):
            position_m = rows.logged_m[each] + self.terms[LAG] * rows.velocity_m_s[each]
            rotation = about_vertical(-math.degrees(turn_rad)) @ rows.logged_rotation[each] @ mount
            drop_m = rows.drop_m[guide] + position_m[2] - rows.position_m[guide, 2]
            self._set(each, Placement(position_m, rotation, drop_m))
        rows.error_m[untied], rows.ranged[untied] = self._untied_error_m(untied), False

    def _untied_error_m(self, numbers: Ints) -> Floats:
        rows = self._rows[numbers]
        turned_m = rows.drop_m * math.hypot(self._tilt_sigma_rad, UNTIED_YAW_RAD / 2)
        error_m: Floats = np.sqrt(rows.sigma_m[:, 0] ** 2 + rows.shared_m**2 + turned_m**2)
        return error_m


UNTIED_YAW_RAD = math.radians(5.0)


@dataclass
class _Rows(Cameras):
    centre_m: Floats
    """East and north of the picture's centre."""
    swerve_m_s: Floats
    """How far the velocity may be out, as it is on a turn."""
    shared_m: Floats
    error_m: Floats
    support: Floats
    ranged: Mask
    root: Ints
    """The first of a group of frames that have no yaw or scale yet; -1 once they have."""


def _blank(count: int) -> _Rows:
    shapes = [(3,), (3, 3), (), (3,), (3, 3), (3,), (3,), (2,), (), (), (), ()]
    columns = [np.zeros((count, *shape)) for shape in shapes]
    return _Rows(*columns, np.zeros(count, bool), np.zeros(count, int))  # type: ignore[call-arg]


def _centres_m(position_m: Floats, rotation: Floats, drop_m: Floats) -> Floats:
    axis = rotation[..., 2]
    centres: Floats = position_m[..., :2] + axis[..., :2] * drop_m[..., None] / np.maximum(
        -axis[..., 2:], 0.4
    )
    return centres


def _fix_sigmas_m(pose: Pose) -> tuple[float, float, float]:
    across_m = GPS_SIGMA_M if pose.accuracy_m is None else max(pose.accuracy_m, SHUTTER_SIGMA_M)
    if pose.height_m is not None:
        return across_m, across_m, BAROMETER_SIGMA_M
    if pose.altitude_m is not None:
        return across_m, across_m, ALTITUDE_SIGMA_M * across_m / GPS_SIGMA_M
    return across_m, across_m, NO_ALTITUDE_SIGMA_M


@lru_cache(8)
def measured_camera(stated: Camera, lens_terms: tuple[float, ...]) -> Camera:
    """The stated lens with the calibration's change, fitted to the same model, and with no mount."""
    corner = np.hypot(stated.width / stated.fx, stated.height / stated.fy) / 2
    bent = np.linspace(0.02, 1, 30) * corner
    along_x = np.column_stack([stated.cx + bent * stated.fx, np.full(len(bent), stated.cy)])
    p1, p2 = stated.distortion[2:4] if stated.model == "pinhole" and stated.distortion else (0.0, 0.0)
    radial = (
        stated.model_copy(update={"distortion": (*stated.distortion[:2], 0, 0, *stated.distortion[4:])})
        if p1 or p2
        else stated
    )
    points = image_points(along_x / (stated.width, stated.height), radial)
    known = np.isfinite(points[:, 0])
    radius = bundle.corrected(points[known].T, np.array([*lens_terms[:3], 0, 0, 0]))[0]
    if stated.model == "fisheye":
        radius = np.arctan(radius)
    fit = np.linalg.lstsq(radius[:, None] ** np.array([1, 3, 5, 7]), bent[known], rcond=None)[0]
    k1, k2, k3 = (fit[1:] / fit[0]).tolist()
    distortion = (k1, k2, k3, 0.0) if stated.model == "fisheye" else (k1, k2, p1, p2, k3)
    scale, _, _, stretch, right, down = lens_terms
    fx, fy = float(stated.fx * fit[0]), float(stated.fy * fit[0] * (1 + scale) / (1 + scale + stretch))
    focal = {"fx": fx, "fy": fy, "cx": stated.cx - fx * right, "cy": stated.cy - fy * down}
    return stated.model_copy(update={**focal, "distortion": distortion, "mount": Mount()})
