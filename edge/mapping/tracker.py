"""Follows trees through one pass of the camera. It knows nothing of earlier passes, so it cannot drift
with them: each pass is tied to the GPS by itself, and the atlas joins the passes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.columns import stacked
from edge.geometry.rotations import from_rotation_vectors
from edge.mapping.adjustment import MEDIAN_SIGMAS, NO_BIAS, adjust
from edge.mapping.edges import bearing_edges, misfit
from edge.mapping.matching import Matching, match
from edge.mapping.sensors import AERIAL, BEARINGS, Sensor
from edge.mapping.tracks import CANOPY_SPREAD_M, FADED_PRIOR, Canopy, Tracks, canopy_below, new_tracks
from edge.mapping.views import View
from edge.mapping.wander import Wander

PATIENCE_STATIONS = 3  # a track outlives this many misses, however far apart the frames are
MOUNT_WANDER_RAD = math.radians(0.03)  # between adjustments: lets a knocked mount be learnt again
FEWEST_LEVELS = 10  # trees with parallax, for their level to stand for the canopy's

NOISE_SCALES = (0.6, 2.5)  # the range within which the sightings' measured noise is believed
_IDENTITY = np.eye(4)


@dataclass
class Held:
    """A frame in the window."""

    view: View
    correction: Floats
    track: Ints
    """Each sighting's."""
    trusted: bool = True
    """False while the tracker is lost."""

    def corrected(self) -> View:
        return corrected(self.view, self.correction)


@dataclass(frozen=True)
class Fit:
    """A frame laid over the tracks, and not yet taken in."""

    view: View
    correction: Floats
    matching: Matching

    def unmatched(self) -> "Fit":
        """For a frame whose matches are chance ones."""
        none, step = np.zeros(0, int), self.matching.step
        return Fit(self.view, self.correction - step, Matching(none, none, 0 * step, 0.0))


@dataclass(frozen=True)
class Followed:
    """Tracks with the frames that saw them."""

    tracks: Tracks
    frames: list[Held]
    noise_scale: float

    def trusted(self) -> "Followed":
        """Without the tracks that were seen mostly while the tracker was lost."""
        doubtful = [held.track for held in self.frames if not held.trusted]
        if not doubtful:
            return self
        seen = np.sort(np.concatenate(doubtful))
        doubts = np.searchsorted(seen, self.tracks.track, "right") - np.searchsorted(seen, self.tracks.track)
        return replace(self, tracks=self.tracks[2 * doubts < self.tracks.views])


def corrected(view: View, correction: Floats) -> View:
    turn = from_rotation_vectors(correction[:3])
    origin = view.origin_m + correction[3:] if len(correction) > 3 else view.origin_m
    return replace(
        view, origin_m=origin, world_from_camera=turn @ view.world_from_camera, edges=view.edges.turned(turn)
    )


class Tracker:
    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self.frames: list[Held] = []
        self.canopy = Canopy(0.0, CANOPY_SPREAD_M)
        self.tracks = new_tracks(
            np.zeros(0, int), bearing_edges(np.zeros(0), np.zeros(0)), np.zeros(3), sensor, self.canopy
        )
        self.bias = self._bias_prior = NO_BIAS
        self.noise_scale = 1.0
        self._accuracy_m: float | None = None
        self.taken = self._since_adjusted = 0
        self._set_wanders(sensor.wanders)

    @property
    def due(self) -> bool:
        return self._since_adjusted >= self.sensor.stride

    def expected(self, view: View) -> tuple[Floats, Floats]:
        """The correction that this frame will need, and its covariance."""
        if view.shot.pose.accuracy_m != self._accuracy_m:
            self._accuracy_m = view.shot.pose.accuracy_m
            self._set_wanders(self._wanders[:3] + self.sensor.shift_wanders(self._accuracy_m))
        self.bias = self.bias.knowing(view, self.sensor)
        self._bias_prior = self._bias_prior.knowing(view, self.sensor)
        correction, effect, kept = (
            np.zeros(len(self._drift)),
            self.bias.effect(view),
            np.zeros(len(self._drift)),
        )
        if self.frames:
            last = self.frames[-1]
            kept = np.exp((last.view.clock_s - view.clock_s) / self._memory_s)
            correction = kept * last.correction
            effect_before = self.bias.effect(last.view)
            correction[:3] += (effect - kept[:3, None] * effect_before) @ self.bias.mean
            effect = effect - effect_before
        else:
            correction[:3] = effect @ self.bias.mean
        covariance = np.diag(self._drift**2 * (1 - kept**2) + 2 * self._jitter**2)
        covariance[:3, :3] += effect @ self.bias.covariance @ effect.T
        return correction, covariance

    def fit(self, view: View, nudge: Floats | float = 0.0, steady: bool = False) -> Fit:
        """A `steady` frame is matched almost as it lies."""
        correction, covariance = self.expected(view)
        correction, covariance = correction + nudge, covariance * (0.1 if steady else 1.0)
        seen = corrected(view, correction)
        matching = match(seen.edges, seen.origin_m, self.tracks, covariance, self.noise_scale, self.sensor)
        return Fit(view, correction + matching.step, matching)

    def take(self, fit: Fit) -> Ints:
        """Adds the frame to the window, and returns each sighting's track."""
        view, count = corrected(fit.view, fit.correction), len(fit.view.edges)
        row = np.full(count, -1)
        row[fit.matching.sighting] = fit.matching.track
        new = np.flatnonzero(row < 0)
        if len(new):
            if self.sensor is AERIAL:
                self._level_canopy(fit.matching.track, view)
            row[new] = len(self.tracks) + np.arange(len(new))
            born = new_tracks(
                view.first_sighting + new, view.edges[new], view.origin_m, self.sensor, self.canopy
            )
            self.tracks = stacked([self.tracks, born])
        if count:
            self._update(row, view)
        self.frames.append(Held(fit.view, fit.correction, self.tracks.track[row]))
        self.taken += 1
        self._since_adjusted += 1
        return self.frames[-1].track

    def advance(self) -> Followed:
        """Adjusts the window, hands on the tracks that have ended, and slides on."""
        self._adjust()
        newest, tracks = self.frames[-1].view, self.tracks
        leaving = max(len(self.frames) + self.sensor.stride - self.sensor.window, 0)
        ended = (newest.station - tracks.last_station >= PATIENCE_STATIONS) & (
            newest.travelled_m - tracks.last_travelled_m >= self.sensor.patience_m
        )
        followed = self._close(ended | (tracks.track < self.frames[leaving].view.first_sighting))
        self._keep(self.frames[leaving:])
        return followed

    def flush(self) -> Followed:
        """Ends every track."""
        self._adjust()
        followed = self._close(self.tracks.open)
        self._keep([])
        return followed

    def in_view(self) -> Followed:
        return Followed(self.tracks[self.tracks.open], self.frames, self.noise_scale)

    def unsettled_frames(self) -> int:
        """How many of the newest frames have nothing on the map yet, so can be followed again."""
        handed_on = self.tracks.track[~self.tracks.open]
        settled = [held.trusted and np.isin(held.track, handed_on).any() for held in self.frames[:-1]]
        return 1 + [*reversed(settled), True].index(True)

    def forget(self, frames: int) -> None:
        """Drops the newest frames, and the tracks that only they saw."""
        self._keep(self.frames[: max(len(self.frames) - frames, 0)])

    def doubt_mount(self) -> None:
        """Unlearns the mount's bias, after the logged yaw has been replaced."""
        self.bias = self._bias_prior = NO_BIAS

    def _close(self, ending: Mask) -> Followed:
        ending = ending & self.tracks.open
        self.tracks.open = self.tracks.open & ~ending
        return Followed(self.tracks[ending], self.frames, self.noise_scale)

    def _keep(self, frames: list[Held]) -> None:
        self.frames = frames
        seen = np.concatenate([held.track for held in frames]) if frames else np.zeros(0, int)
        views = np.bincount(np.searchsorted(self.tracks.track, seen), minlength=len(self.tracks))
        self.tracks.views = views
        self.tracks = self.tracks[views > 0]

    def _level_canopy(self, rows: Ints, view: View) -> None:
        levels = self.tracks.state[rows[self.tracks.views[rows] > 1], 2]
        if len(levels) >= (FEWEST_LEVELS if view.shot.drop_m else 3):
            low, level, high = np.sort(levels)[[len(levels) // 6, len(levels) // 2, -1 - len(levels) // 6]]
            self.canopy = Canopy(level, max(0.6 * (high - low), CANOPY_SPREAD_M))
        elif view.shot.drop_m:
            self.canopy = canopy_below(view.origin_m, view.shot.drop_m)

    def _update(self, row: Ints, view: View) -> None:
        """One Kalman step for each track."""
        tracks = self.tracks
        error, slope = misfit(view.edges, tracks.state[row], view.origin_m, self.noise_scale)
        before = tracks.loosened(row, self.sensor.range_slack)
        shared = slope[..., :5] @ before
        gain = np.linalg.solve(_IDENTITY + shared @ slope[..., :5].swapaxes(1, 2), shared).swapaxes(1, 2)
        tracks.state[row] -= (gain @ error[..., None])[..., 0]
        tracks.covariance[row] = before - gain @ shared
        if self.sensor is AERIAL:
            tracks.prior_information[row[tracks.views[row] == 1], :3, :3] *= FADED_PRIOR
        tracks.views[row] += 1
        tracks.last_origin_m[row] = view.origin_m
        tracks.last_station[row], tracks.last_travelled_m[row] = view.station, view.travelled_m

    def _adjust(self) -> None:
        share, self._since_adjusted = self._since_adjusted / max(len(self.frames), 1), 0
        if not len(self.tracks):
            return
        frames, tracks = self.frames, self.tracks
        row = np.searchsorted(tracks.track, np.concatenate([held.track for held in frames]))
        frame = np.repeat(np.arange(len(frames)), [len(held.track) for held in frames])
        adjusted = adjust(
            [held.view for held in frames],
            np.array([held.correction for held in frames]),
            stacked([held.view.edges for held in frames]),
            frame,
            row,
            tracks,
            self._bias_prior,
            self._wanders,
            self.noise_scale,
            self.sensor.size_doubt,
        )
        for held, correction in zip(frames, adjusted.corrections, strict=True):
            held.correction = correction
        tracks.state, tracks.covariance = adjusted.state, adjusted.covariance
        tracks.pose_variance, self.bias = adjusted.pose_variance, adjusted.bias
        share = min(share, self.sensor.stride / self.sensor.window)
        self._bias_prior = self._bias_prior.towards(adjusted.bias, share, MOUNT_WANDER_RAD)
        self._measure_noise(adjusted.error, tracks.views[row])
        self._measure_wander(adjusted.corrections)

    def _measure_wander(self, corrections: Floats) -> None:
        views = [held.view for held in self.frames]
        errors = corrections[:, :3] - np.array([self.bias.effect(view) for view in views]) @ self.bias.mean
        clock_s = np.array([view.clock_s for view in views])
        axes = zip(self._wanders, errors.T, self.sensor.wanders, strict=False)
        turns = [wander.measured(error, clock_s, usual) for wander, error, usual in axes]
        self._set_wanders(turns + self._wanders[3:])  # trusting the GPS less would let the map's scale go

    def _set_wanders(self, wanders: list[Wander]) -> None:
        self._wanders = wanders
        self._drift, self._memory_s, self._jitter = np.array(
            [[w.drift, w.memory_s, w.jitter] for w in wanders]
        ).T

    def _measure_noise(self, error: Floats, views: Ints) -> None:
        # Of a track's sightings, the worth that its fit uses up.
        fitted = 2.0 if self.sensor is BEARINGS else 1.25
        error = (abs(error) / np.sqrt(np.maximum(1 - fitted / views, 0.1))[:, None])[views >= 3]
        error = error[error > 0]
        if len(error):
            measured = np.sort(error)[len(error) // 2] / MEDIAN_SIGMAS
            pace = 0.5 * len(error) / (len(error) + 30)
            self.noise_scale = float(np.clip(self.noise_scale * measured**pace, *NOISE_SCALES))
