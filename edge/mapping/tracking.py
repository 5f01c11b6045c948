"""Tracking of trees through one pass of the camera, over a sliding window of keyframes.

The tracker knows nothing of earlier passes, so it cannot drift with them. Each pass is tied to the GPS by
itself, and the map joins the passes.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Floats, Ints, Mask, stacked
from edge.geometry.rotations import from_rotation_vectors
from edge.mapping.adjustment import NO_BIAS, AdjustedWindow, adjust
from edge.mapping.association import Association, associate, reassociate
from edge.mapping.measurement import Edges, Observation, bearing_edges, residuals
from edge.mapping.sensors import AERIAL, BEARINGS, STREET, BoxNoise, GaussMarkov, Sensor
from edge.mapping.sparse_bearings import MOST_SIGHTINGS, group_bearings
from edge.mapping.tracks import CANOPY_SPREAD_M, FADED_PRIOR, Canopy, Tracks, canopy_below, new_tracks

PATIENCE_STATIONS = 3  # a track outlives this many misses, however far apart the frames are
MOUNT_DRIFT_RAD = math.radians(0.03)  # between adjustments: lets a knocked mount be learnt again
LEARNT_MOUNT_RAD = math.radians(2.0)  # the doubt under which a rig's cameras predict each other's frames
SPARSE_M = 6.0  # between the places that bearings are taken from, past which they are grouped all at once
FEWEST_LEVELS = 10  # trees with parallax, for their level to stand for the canopy's

_IDENTITY = np.eye(4)


@dataclass
class TrackedFrame:
    """A keyframe in the window, with the correction that its logged pose needs."""

    observation: Observation
    correction: Floats
    track: Ints
    """The id of each sighting's track."""
    trusted: bool = True
    """False while the tracker is lost."""

    def corrected(self) -> Observation:
        return self.observation.corrected(self.correction)


@dataclass(frozen=True)
class FrameFit:
    """A frame that has been associated with the tracks, but is not yet in the window."""

    observation: Observation
    correction: Floats
    association: Association

    def unmatched(self) -> "FrameFit":
        """The same frame with no pairs, for when its pairs are only chance."""
        none, step = np.zeros(0, int), self.association.step
        unpaired = Association(none, none, np.zeros_like(step), 0.0)
        return FrameFit(self.observation, self.correction - step, unpaired)


@dataclass(frozen=True)
class TrackBatch:
    """Tracks with the frames that saw them."""

    tracks: Tracks
    frames: list[TrackedFrame]
    noise: BoxNoise

    def trusted(self) -> "TrackBatch":
        """Without the tracks that were seen mostly while the tracker was lost."""
        lost = [tracked.track for tracked in self.frames if not tracked.trusted]
        if not lost:
            return self
        seen = np.sort(np.concatenate(lost))
        ids = self.tracks.track
        lost_views = np.searchsorted(seen, ids, "right") - np.searchsorted(seen, ids)
        return replace(self, tracks=self.tracks[2 * lost_views < self.tracks.views])


class Tracker:
    """`fit` associates a keyframe, `take` adds it to the window, and `advance` runs whenever it is `due`."""

    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self.frames: list[TrackedFrame] = []
        self.canopy = Canopy(0.0, CANOPY_SPREAD_M)
        self.tracks = new_tracks(
            np.zeros(0, int), bearing_edges(np.zeros(0), np.zeros(0)), np.zeros(3), sensor, self.canopy
        )
        self.bias = self._bias_prior = NO_BIAS
        self.noise = BoxNoise(street_boxes=sensor is STREET)
        self._accuracy_m: float | None = None
        self.taken = self._since_adjusted = 0
        self._set_pose_noise(sensor.pose_noise)

    @property
    def due(self) -> bool:
        return self._since_adjusted >= self.sensor.stride

    def predict(self, observation: Observation) -> tuple[Floats, Floats]:
        """The correction that this frame will need, and its covariance."""
        if observation.frame.pose.accuracy_m != self._accuracy_m:
            self._accuracy_m = observation.frame.pose.accuracy_m
            self._set_pose_noise(self._pose_noise[:3] + self.sensor.position_noise(self._accuracy_m))
        self.bias = self.bias.with_camera(observation, self.sensor)
        self._bias_prior = self._bias_prior.with_camera(observation, self.sensor)
        correction = np.zeros(len(self._drift))
        correlation = np.zeros(len(self._drift))
        effect = self.bias.effect(observation)
        if self.frames:
            last = self._predicting_frame(observation.frame.camera_name)
            correlation = np.exp((last.observation.clock_s - observation.clock_s) / self._correlation_s)
            correction = correlation * last.correction
            effect_before = self.bias.effect(last.observation)
            correction[:3] += (effect - correlation[:3, None] * effect_before) @ self.bias.mean
            effect = effect - effect_before
        else:
            correction[:3] = effect @ self.bias.mean
        covariance = np.diag(self._drift**2 * (1 - correlation**2) + 2 * self._jitter**2)
        covariance[:3, :3] += effect @ self.bias.covariance @ effect.T
        return correction, covariance

    def fit(self, observation: Observation, nudge: Floats | float = 0.0, steady: bool = False) -> FrameFit:
        """`nudge` is added to the predicted correction. A `steady` frame may hardly move from it."""
        correction, covariance = self.predict(observation)
        correction, covariance = correction + nudge, covariance * (0.1 if steady else 1.0)
        seen = observation.corrected(correction)
        association = associate(
            seen.edges, seen.origin_m, self.tracks, covariance, self.noise, self.sensor.association_rounds
        )
        return FrameFit(observation, correction + association.step, association)

    def take(self, fit: FrameFit) -> Ints:
        """Adds the frame to the window, and returns each sighting's track."""
        observation = fit.observation.corrected(fit.correction)
        count = len(observation.edges)
        row = np.full(count, -1)
        row[fit.association.sighting] = fit.association.track
        new = np.flatnonzero(row < 0)
        if len(new):
            if self.sensor is AERIAL:
                self._level_canopy(fit.association.track, observation)
            row[new] = len(self.tracks) + np.arange(len(new))
            started = new_tracks(
                observation.first_sighting + new,
                observation.edges[new],
                observation.origin_m,
                self.sensor,
                self.canopy,
            )
            self.tracks = stacked([self.tracks, started])
        if count:
            self._update(row, observation)
        self.frames.append(TrackedFrame(fit.observation, fit.correction, self.tracks.track[row]))
        self.taken += 1
        self._since_adjusted += 1
        return self.frames[-1].track

    def advance(self) -> TrackBatch:
        """Adjusts the window, slides it on, and returns the tracks that have ended."""
        self._adjust()
        newest, tracks = self.frames[-1].observation, self.tracks
        leaving = max(len(self.frames) + self.sensor.stride - self.sensor.window, 0)
        missed = newest.station - tracks.last_station >= PATIENCE_STATIONS
        ended = missed & (newest.travelled_m - tracks.last_travelled_m >= self.sensor.patience_m)
        batch = self._close(ended | (tracks.track < self.frames[leaving].observation.first_sighting))
        self._keep(self.frames[leaving:])
        return batch

    def flush(self) -> TrackBatch:
        """Ends every track."""
        self._adjust()
        batch = self._close(self.tracks.open)
        self._keep([])
        return batch

    def in_view(self) -> TrackBatch:
        return TrackBatch(self.tracks[self.tracks.open], self.frames, self.noise)

    def unsettled_frames(self) -> int:
        """How many of the newest frames have nothing on the map yet, and so can be tracked again."""
        on_map = self.tracks.track[~self.tracks.open]
        settled = [each.trusted and np.isin(each.track, on_map).any() for each in self.frames[:-1]]
        unsettled = 1
        while settled and not settled.pop():
            unsettled += 1
        return unsettled

    def forget(self, frames: int) -> None:
        """Drops the newest frames, and the tracks that only they saw."""
        self._keep(self.frames[: max(len(self.frames) - frames, 0)])

    def reset_mount_bias(self) -> None:
        """Unlearns the mount's bias, after the logged yaw has been replaced."""
        self.bias = self._bias_prior = NO_BIAS

    def _predicting_frame(self, camera: str) -> TrackedFrame:
        """The newest frame, or the camera's own newest while a rig's mounts are still being learnt.

        A camera's own frames share its mount's error. Predicted from another camera's, a frame is free to
        turn by both mounts' errors, and then pairs its boxes with the wrong trees.
        """
        if self.bias.covariance.diagonal().max() < LEARNT_MOUNT_RAD**2:
            return self.frames[-1]
        own = (each for each in reversed(self.frames) if each.observation.frame.camera_name == camera)
        return next(own, self.frames[-1])

    def _close(self, ending: Mask) -> TrackBatch:
        ending = ending & self.tracks.open
        self.tracks.open = self.tracks.open & ~ending
        return TrackBatch(self.tracks[ending], self.frames, self.noise)

    def _keep(self, frames: list[TrackedFrame]) -> None:
        self.frames = frames
        seen = np.concatenate([tracked.track for tracked in frames]) if frames else np.zeros(0, int)
        views = np.bincount(np.searchsorted(self.tracks.track, seen), minlength=len(self.tracks))
        self.tracks.views = views
        self.tracks = self.tracks[views > 0]

    def _level_canopy(self, rows: Ints, observation: Observation) -> None:
        """Takes the canopy's level from the matched trees that have parallax, or else from the frame."""
        levels = self.tracks.state[rows[self.tracks.views[rows] > 1], 2]
        if len(levels) >= (FEWEST_LEVELS if observation.frame.drop_m else 3):
            low, level, high = np.sort(levels)[[len(levels) // 6, len(levels) // 2, -1 - len(levels) // 6]]
            self.canopy = Canopy(level, max(0.6 * (high - low), CANOPY_SPREAD_M))
        elif observation.frame.drop_m:
            self.canopy = canopy_below(observation.origin_m, observation.frame.drop_m)

    def _update(self, row: Ints, observation: Observation) -> None:
        """One Kalman step for each track."""
        tracks = self.tracks
        edges = observation.edges.with_size_bias(
            tracks.state[row], observation.origin_m, self.noise.size_bias
        )
        error, jacobian = residuals(edges, tracks.state[row], observation.origin_m, self.noise.scale)
        before = tracks.inflated_covariance(row, self.noise.range_slack)
        shared = jacobian[..., :5] @ before
        gain = np.linalg.solve(_IDENTITY + shared @ jacobian[..., :5].swapaxes(1, 2), shared).swapaxes(1, 2)
        tracks.state[row] -= (gain @ error[..., None])[..., 0]
        tracks.covariance[row] = before - gain @ shared
        if self.sensor is AERIAL:
            tracks.prior_information[row[tracks.views[row] == 1], :3, :3] *= FADED_PRIOR
        tracks.views[row] += 1
        tracks.last_origin_m[row] = observation.origin_m
        tracks.last_station[row], tracks.last_travelled_m[row] = observation.station, observation.travelled_m

    def _adjust(self) -> None:
        share = self._since_adjusted / max(len(self.frames), 1)
        self._since_adjusted = 0
        if not len(self.tracks):
            return
        adjusted = self._solve()
        for _ in range(self.sensor.reassociations):
            self._reassociate()
            adjusted = self._solve()
        share = min(share, self.sensor.stride / self.sensor.window)
        self._bias_prior = self._bias_prior.towards(adjusted.bias, share, MOUNT_DRIFT_RAD)
        fitted_views = 2.0 if self.sensor is BEARINGS else 1.25
        noise = self.noise.measured(adjusted.error, self._sightings()[1], fitted_views)
        self.noise = noise.with_size_bias_step(*adjusted.size_bias)
        self._measure_pose_noise(adjusted.corrections)

    def _sightings(self) -> tuple[Ints, Ints]:
        """For each sighting of the window, the rows of its frame and its track."""
        frame = np.repeat(np.arange(len(self.frames)), [len(tracked.track) for tracked in self.frames])
        return frame, np.searchsorted(self.tracks.track, np.concatenate([each.track for each in self.frames]))

    def _solve(self) -> AdjustedWindow:
        frames, tracks = self.frames, self.tracks
        adjusted = adjust(
            [tracked.observation for tracked in frames],
            np.array([tracked.correction for tracked in frames]),
            stacked([tracked.observation.edges for tracked in frames]),
            *self._sightings(),
            tracks,
            self._bias_prior,
            self._pose_noise,
            self.noise,
        )
        for tracked, correction in zip(frames, adjusted.corrections, strict=True):
            tracked.correction = correction
        tracks.state, tracks.covariance = adjusted.state, adjusted.covariance
        tracks.pose_variance, self.bias = adjusted.pose_variance, adjusted.bias
        return adjusted

    def _reassociate(self) -> None:
        (frame, own), tracks = self._sightings(), self.tracks
        seen = [tracked.observation for tracked in self.frames]
        turns = from_rotation_vectors(np.array([tracked.correction for tracked in self.frames]))
        edges = stacked([each.edges for each in seen]).rotated(turns[frame])
        origin_m = np.array([each.origin_m for each in seen])[frame]
        travelled_m = seen[-1].travelled_m - seen[0].travelled_m
        sparse = travelled_m > SPARSE_M * (seen[-1].station - seen[0].station) and len(own) <= MOST_SIGHTINGS
        if sparse and edges.reach_m[:, 1].all():
            track = self._regroup(edges, origin_m, frame, own)
        else:
            track = tracks.track[reassociate(edges, origin_m, frame, own, tracks, self.noise)]
        for n in np.unique(frame[track != tracks.track[own]]):
            self.frames[n].track = track[frame == n]
        tracks, row = self.tracks, np.searchsorted(self.tracks.track, track)
        tracks.last_origin_m[row] = origin_m  # the last assignment wins
        tracks.last_station[row] = np.array([each.station for each in seen])[frame]
        tracks.last_travelled_m[row] = np.array([each.travelled_m for each in seen])[frame]
        self._keep(self.frames)

    def _regroup(self, edges: Edges, origin_m: Floats, frame: Ints, own: Ints) -> Ints:
        """Replaces the open tracks with groups that are found afresh. Returns each sighting's track."""
        track, free = self.tracks.track[own], self.tracks.open[own]
        ids = np.concatenate([tracked.observation.sighting_ids for tracked in self.frames])[free]
        if not len(ids) or np.isin(ids, track[~free]).any():  # an ended track may bear a free sighting's id
            return track
        edges, origin_m = edges[free], origin_m[free]
        first, at_m = group_bearings(edges, origin_m, frame[free], self.noise.scale)
        track[free], first = ids[first], np.unique(first)
        started = new_tracks(ids[first], edges[first], origin_m[first], self.sensor, self.canopy)
        started.state[:, :2] = started.prior[:, :2] = at_m[first]
        tracks = stacked([self.tracks[~self.tracks.open], started])
        self.tracks = tracks[np.argsort(tracks.track)]
        return track

    def _measure_pose_noise(self, corrections: Floats) -> None:
        """Rescales the attitude's noise to the corrections that the window needed."""
        observations = [tracked.observation for tracked in self.frames]
        effects = np.array([self.bias.effect(each) for each in observations])
        errors = corrections[:, :3] - effects @ self.bias.mean
        clock_s = np.array([each.clock_s for each in observations])
        axes = zip(self._pose_noise, errors.T, self.sensor.pose_noise, strict=False)
        turns = [noise.measured(error, clock_s, usual) for noise, error, usual in axes]
        # The position's noise stays: trusting the GPS less would let the map's scale go.
        self._set_pose_noise(turns + self._pose_noise[3:])

    def _set_pose_noise(self, pose_noise: list[GaussMarkov]) -> None:
        self._pose_noise = pose_noise
        terms = [[noise.drift, noise.correlation_s, noise.jitter] for noise in pose_noise]
        self._drift, self._correlation_s, self._jitter = np.array(terms).T
