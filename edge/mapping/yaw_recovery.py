"""Recovery from gross faults in the logged yaw, which no small correction can mend.

A strip may be logged backwards, a gimbal may always say north, or a camera may face sideways. Each class
here feeds frames to the tracker, finds the true yaw from the sightings when they stop fitting, and marks
the frames that fit nothing, so that they make no trees.
"""

import math
from collections import deque
from typing import Protocol

import numpy as np

from edge.arrays import Floats, Ints
from edge.geometry.pose import ImageMotion
from edge.geometry.rotations import about_vertical, wrap_deg
from edge.mapping.measurement import Observation
from edge.mapping.registration import FEWEST_VOTES, Peak, vote_on_offset
from edge.mapping.tracking import FrameFit, TrackBatch, Tracker
from edge.mapping.tracks import CANOPY_SPREAD_M, Canopy, canopy_below
from edge.telemetry.attitude import CUSP_DEG

# From the air. A tree is "due" in a frame if the last frame saw it and it should still be in the picture.
USUAL_DROP_M = 60.0  # to the canopy, until something says otherwise
FEWEST_DUE = 8  # trees that must be due in a frame before finding or missing them means anything
LOCKED_SHARE, SURE_SHARE = 0.45, 0.65  # of those found again; between the two, other fits are tried too
LOCKED_ODDS = 2.6  # log odds a match: chance matches in a closed canopy earn about two
SLIP_DEG = 3.0  # the logged yaw may stray this far from the measured turn before it is overruled
GROSS_DEG = 45.0  # and this far from the measured direction of travel, which GPS lag blurs on turns
SHORTEST_BASE_M = 3.0  # of travel, for its direction to be trusted
NUDGE_BLUR_RAD, NUDGE_REACH_RAD = 0.008, 0.15  # the tilt that a turn or a gust can bring at once
NUDGE_LEAD = 1.3  # times the plain fit's odds: among many shifts, some gain a few matches by chance
AGREEING = 0.3  # of the travel between frames: how closely the GPS must match what the frames show
MOST_DISAGREEMENTS = 3  # in a row: more than a glitch

# For the motion between two aerial frames, from their boxes.
SIZE_AGREEMENT = 0.3  # the log ratio within which two boxes may be one crown
MOTION_VOTERS = 60  # boxes of the newer frame: enough for a clear peak, few enough to try every turn
TURN_STEP_DEG = 3.0
MOTION_BLUR = 0.012  # in camera heights: a box's jitter plus the parallax of tall and short trees

# On a street.
CHECK_FRAMES = 14  # between checks of the yaw
FEWEST_SIGHTINGS = 14  # for a verdict
TRIAL_STATIONS, TRIAL_SIGHTINGS = 8, 50  # a trial takes the latest frames that hold both
TRIAL_STEP_DEG = 15.0  # the adjustment finds the rest
TRIAL_LEAD = 1.15  # times the present yaw's odds, for another to replace it
ABOVE_CHANCE = 1.8  # times the median yaw's odds: a row of like trees fits any yaw somewhat
CHANCE_ODDS = 2.2  # log odds a sighting past which it is no chance, however well other yaws fit close frames
SURE_ODDS = 3.3  # log odds a sighting that no wrong yaw or chance reaches
SLUMP = 0.5  # of the odds at the last verdict, below which the yaw is tried again
CUSP_FRAMES = 6  # after the logged yaw has flipped, within which a frame must show whether the camera did
WALKING_M_S = 2.5  # a walker can turn on the spot,
TURNING_ROUND_S = 20.0  # but a vehicle needs this long, or else a curve that the track shows


class YawRecovery(Protocol):
    yaw_offset_deg: float
    """Added to the logged yaw."""
    lost: bool
    """The newest frames fit nothing."""

    def follow(self, observation: Observation) -> tuple[Ints, list[TrackBatch]]:
        """Gives the frame to the tracker. Returns each sighting's track, and the tracks that have ended."""
        ...


class NoYawRecovery:
    """For bearings, which have no yaw."""

    yaw_offset_deg = 0.0
    lost = False

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def follow(self, observation: Observation) -> tuple[Ints, list[TrackBatch]]:
        return self._tracker.take(self._tracker.fit(observation)), []


class AerialYawRecovery:
    """Finds a drone's yaw from how the pattern of crowns moves, for frames that pictures did not solve.

    Any two frames that overlap can be made to fit, so a yaw is proven only by a third frame that lies where
    the GPS says. Until then, a survey that has been lost before makes no trees.
    """

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.yaw_offset_deg = 0.0
        self.lost = False
        self._before: Observation | None = None
        self._locked = self._proven = False
        self._disagreements = 0

    def follow(self, observation: Observation) -> tuple[Ints, list[TrackBatch]]:
        tracker, before = self._tracker, self._before
        self._before = observation
        if observation.frame.solved:
            return self._follow_solved(observation, before), []
        if before is None or not tracker.frames:
            self._locked = self._proven = False
            drop_m = observation.frame.drop_m or observation.frame.pose.height_m or USUAL_DROP_M
            tracker.canopy = canopy_below(observation.origin_m, drop_m)
        if before is None or not tracker.frames or observation.station == before.station:
            return self._take(tracker.fit(observation.yawed(self.yaw_offset_deg))), []

        fit = self._best_fit(observation) if self._locked else None
        motion = None if fit and self._is_good(fit) else box_motion(before, observation)
        if motion and self._contradicts_gps(before, observation, motion):
            ended = self._restart(before, observation, motion)
            return self._take(self._best_fit(observation, motion)), [ended]
        if motion:
            self._follow_turn(before, observation, motion)
        if motion or fit is None:
            fit = self._best_fit(observation, motion)

        due, _ = self._found_again(fit)
        if due >= FEWEST_DUE and self._is_good(fit):
            slip_m = fit.correction[3:] - tracker.frames[-1].correction[3:]
            self._check_against_gps(slip_m, before, observation)
        elif due >= FEWEST_DUE:
            self.lost, self._locked, fit = True, False, fit.unmatched()
        return self._take(fit), []

    def _follow_solved(self, observation: Observation, before: Observation | None) -> Ints:
        tracker, drop_m = self._tracker, observation.frame.drop_m or USUAL_DROP_M
        self.yaw_offset_deg, self.lost, self._locked, self._proven = 0.0, False, True, True
        if not (tracker.frames and before and before.frame.solved):
            tracker.canopy = canopy_below(observation.origin_m, drop_m)
        return self._take(self._best_fit(observation) if tracker.frames else tracker.fit(observation))

    def _take(self, fit: FrameFit) -> Ints:
        track = self._tracker.take(fit)
        self._tracker.frames[-1].trusted = not self.lost
        return track

    def _check_against_gps(self, slip_m: Floats, before: Observation, observation: Observation) -> None:
        """`slip_m` is how far the frame had to move from where the GPS put it."""
        agrees = math.hypot(*slip_m) <= AGREEING * math.dist(observation.origin_m, before.origin_m) + 1
        self._disagreements = 0 if agrees else self._disagreements + 1
        if agrees:
            if self._locked and not self._proven:
                self._trust_latest(True)
            self.lost, self._proven = False, self._locked
        elif not self._proven or self._disagreements >= MOST_DISAGREEMENTS:
            self._trust_latest(False)
            self.lost, self._locked = True, False

    def _trust_latest(self, trusted: bool) -> None:
        for tracked in self._tracker.frames[-2:]:
            tracked.trusted = trusted

    def _chained_yaw_deg(self, before: Observation, motion: ImageMotion) -> float:
        """The solved yaw of the frame before, and the turn since."""
        solved_deg = self.yaw_offset_deg - math.degrees(self._tracker.frames[-1].correction[2])
        return before.logged_yaw_deg + solved_deg + motion.turn_deg

    def _contradicts_gps(self, before: Observation, observation: Observation, motion: ImageMotion) -> bool:
        travel = observation.origin_m - before.origin_m
        if math.hypot(*travel[:2]) < SHORTEST_BASE_M or not (motion.right or motion.forward):
            return False
        off_deg = wrap_deg(motion.yaw_deg(travel) - self._chained_yaw_deg(before, motion))
        return not self._locked or abs(off_deg) > GROSS_DEG

    def _follow_turn(self, before: Observation, observation: Observation, motion: ImageMotion) -> None:
        correction = self._tracker.predict(observation.yawed(self.yaw_offset_deg))[0]
        expected_deg = observation.logged_yaw_deg + self.yaw_offset_deg - math.degrees(correction[2])
        slip_deg = wrap_deg(self._chained_yaw_deg(before, motion) - expected_deg)
        if abs(slip_deg) > SLIP_DEG:
            self.yaw_offset_deg = wrap_deg(self.yaw_offset_deg + slip_deg)

    def _restart(self, before: Observation, observation: Observation, motion: ImageMotion) -> TrackBatch:
        """Begins a pass at the frame before, with the yaw and the canopy's level that the motion gives."""
        tracker, travel = self._tracker, observation.origin_m - before.origin_m
        if self._locked and not self._proven:
            self.lost = True
            self._trust_latest(False)
        tracker.forget(1)
        ended = tracker.flush()
        tracker.reset_mount_bias()
        drop_m, yaw_deg = motion.drop_m(travel), motion.yaw_deg(travel)
        tracker.canopy = Canopy(observation.origin_m[2] - drop_m, max(0.1 * drop_m, CANOPY_SPREAD_M))
        self._take(tracker.fit(before.yawed(yaw_deg - motion.turn_deg - before.logged_yaw_deg)))
        self.yaw_offset_deg = wrap_deg(yaw_deg - observation.logged_yaw_deg)
        self._locked, self._proven = True, False
        return ended

    def _best_fit(self, observation: Observation, motion: ImageMotion | None = None) -> FrameFit:
        observation = observation.yawed(self.yaw_offset_deg)
        fit = self._tracker.fit(observation)
        due, found = self._found_again(fit)
        if due < FEWEST_DUE or found >= SURE_SHARE * due:
            return fit
        nudges = [self._shift_by(motion, observation)] if motion else []
        nudges.append(self._tilt_to_tracks(observation))
        fits = [self._tracker.fit(observation, nudge) for nudge in nudges]
        clearly = [
            each
            for each in fits
            if self._is_good(each) and each.association.odds > NUDGE_LEAD * fit.association.odds
        ]
        return max(clearly, key=lambda each: each.association.odds, default=fit)

    def _is_good(self, fit: FrameFit) -> bool:
        due, found = self._found_again(fit)
        close = fit.association.odds >= LOCKED_ODDS * len(fit.association.track)
        return due < FEWEST_DUE or (found >= LOCKED_SHARE * due and close)

    def _found_again(self, fit: FrameFit) -> tuple[int, int]:
        """How many of the last frame's trees are due in this one, and how many of those were matched."""
        tracks = self._tracker.tracks
        due = tracks.open & (tracks.last_station == self._tracker.frames[-1].observation.station)
        due[due] = fit.observation.shows(tracks.state[due, :3])
        return min(int(due.sum()), len(fit.observation.edges)), int(due[fit.association.track].sum())

    def _shift_by(self, motion: ImageMotion, observation: Observation) -> Floats:
        """The correction that moves the frame to where the motion puts it, whatever the GPS says."""
        tracker = self._tracker
        correction, last = tracker.predict(observation)[0], tracker.frames[-1].corrected()
        yaw_deg = observation.logged_yaw_deg + self.yaw_offset_deg - math.degrees(correction[2])
        drop_m = observation.frame.drop_m or observation.origin_m[2] - tracker.canopy.level_m
        travel = about_vertical(yaw_deg) @ (motion.right, motion.forward, 0.0) * drop_m
        east, north, _ = last.origin_m + travel - observation.origin_m - correction[3:]
        return np.array([0, 0, 0, east, north, 0])

    def _tilt_to_tracks(self, observation: Observation) -> Floats:
        """The tilt that lays most sightings over tracks."""
        tracks = self._tracker.tracks
        seen = observation.corrected(self._tracker.predict(observation)[0])
        towards = tracks.state[tracks.open, :3] - seen.origin_m
        towards /= np.linalg.norm(towards, axis=1, keepdims=True)
        sighting, track = np.nonzero(seen.edges.ray @ towards.T > math.cos(NUDGE_REACH_RAD))
        ray = seen.edges.ray[sighting]
        turns = (towards[track] - ray)[:, :2] / np.maximum(-ray[:, 2:], 0.3)
        east, north = vote_on_offset(turns, NUDGE_BLUR_RAD, NUDGE_REACH_RAD).offset
        return np.array([north, -east, 0, 0, 0, 0])


def box_motion(before: Observation, after: Observation) -> ImageMotion | None:
    """The motion between two aerial frames, from the pattern of their crowns alone."""
    (old, old_size), (new, new_size) = _on_the_level(before), _on_the_level(after)
    voters = np.argsort((new * new).sum(1), kind="stable")[:MOTION_VOTERS]
    a, b = np.nonzero(abs(np.log(old_size[:, None] / new_size[voters])) < SIZE_AGREEMENT)
    if len(a) < FEWEST_VOTES:
        return None
    paired, reach = new[voters[b]], float(min(abs(old).max() + abs(new).max(), 1.5))

    def vote(turn_deg: float) -> Peak:
        return vote_on_offset(old[a] @ about_vertical(turn_deg)[:2, :2] - paired, MOTION_BLUR, reach)

    logged = after.logged_yaw_deg - before.logged_yaw_deg
    for turns in (logged + np.array([0, -1.5, 1.5]), np.arange(0, 360, TURN_STEP_DEG)):
        peaks = [vote(turn) for turn in turns]
        best = int(np.argmax([peak.votes for peak in peaks]))
        if peaks[best].clear and math.hypot(*peaks[best].offset) > 3 * MOTION_BLUR:
            right, forward = peaks[best].offset.tolist()
            return ImageMotion(float(turns[best]), right, forward)
    return None


def _on_the_level(observation: Observation) -> tuple[Floats, Floats]:
    """Right and forward of each whole box, and its size, on a plane one unit below the camera."""
    edges = observation.edges[~observation.edges.partial & (observation.edges.ray[:, 2] < -0.3)]
    dip = -edges.ray[:, 2:]
    east_north = edges.ray[:, :2] / dip
    right_forward = east_north @ about_vertical(observation.logged_yaw_deg)[:2, :2]
    return right_forward, edges.half_size_rad.mean(1) / dip[:, 0]


class StreetYawRecovery:
    """Finds a street camera's yaw by tracking the latest frames again with the camera facing every way.

    A yaw that is taken from the direction of travel flips when the vehicle reverses. The trees that are in
    view then show at once that the camera has not turned.
    """

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.yaw_offset_deg = 0.0
        self.lost = False
        self._recent: deque[tuple[Observation, float]] = deque(
            maxlen=tracker.sensor.window - tracker.sensor.stride
        )
        self._enough_odds = SURE_ODDS
        self._frames = self._until_search = 0
        self._pause = 1
        self._last: dict[str, Observation] = {}  # by camera, with the offset applied to its rotation
        self._several_views = self._reversing = self._likely_cusp = False
        self._cusp_frames = 0

    def follow(self, observation: Observation) -> tuple[Ints, list[TrackBatch]]:
        tracker = self._tracker
        if not tracker.frames:
            self._recent.clear()
        if self._has_flipped(observation):
            self._likely_cusp = self._reversing or self._had_no_time_to_turn(observation)
            self._cusp_frames, self._until_search, self._pause = CUSP_FRAMES, 0, 1
        if self._cusp_frames:
            self._settle_cusp(observation)
        fit = tracker.fit(observation.yawed(self.yaw_offset_deg))
        self._recent.append((observation, fit.association.odds))
        tracker.take(fit)
        tracker.frames[-1].trusted = not self.lost
        self._frames += 1
        if self._frames % CHECK_FRAMES == 0:
            self._check()
        return tracker.frames[-1].track, []

    def _has_flipped(self, observation: Observation) -> bool:
        name, now = observation.frame.camera_name, observation.yawed(self.yaw_offset_deg)
        before, self._last[name] = self._last.get(name), now
        if before is None:
            return False
        self._several_views |= before.clock_s == now.clock_s  # a panorama's views, all under one name
        turn = now.world_from_camera @ before.world_from_camera.T
        return not self._several_views and turn[0, 0] < math.cos(math.radians(CUSP_DEG))

    def _had_no_time_to_turn(self, observation: Observation) -> bool:
        if not self._recent:
            return False
        first, last = self._recent[0][0], self._recent[-1][0]
        driving = last.travelled_m - first.travelled_m > WALKING_M_S * (last.clock_s - first.clock_s)
        near = observation.travelled_m - last.travelled_m < 2 * SHORTEST_BASE_M
        return driving and near and observation.clock_s - last.clock_s < TURNING_ROUND_S

    def _settle_cusp(self, observation: Observation) -> None:
        """Takes the flip back if the trees in view say so, or if there are none and it is likely."""
        self._cusp_frames -= 1
        offsets_deg = self.yaw_offset_deg, self.yaw_offset_deg + 180
        turned, kept = (self._tracker.fit(observation.yawed(each)).association.odds for each in offsets_deg)
        if kept > turned + CHANCE_ODDS * max(len(observation.edges) / 2, 2):
            flip = True
        elif turned > kept + 2 * CHANCE_ODDS or not self._cusp_frames:
            flip = self._likely_cusp and turned <= kept
        else:
            return
        self._cusp_frames = 0
        if flip:
            self._reversing, self.yaw_offset_deg = not self._reversing, wrap_deg(offsets_deg[1])
            self._last = {observation.frame.camera_name: observation.yawed(self.yaw_offset_deg)}
            self._recent = deque(
                ((each.yawed(180), odds) for each, odds in self._recent), self._recent.maxlen
            )

    def _check(self) -> None:
        sightings = sum(len(observation.edges) for observation, _ in self._recent)
        stations = self._recent[-1][0].station - self._recent[0][0].station
        young = len(self._recent) != self._recent.maxlen and (
            stations < TRIAL_STATIONS or sightings < TRIAL_SIGHTINGS
        )
        if sightings < FEWEST_SIGHTINGS or young:
            return
        was_lost = self.lost
        if self._odds() >= self._enough_odds:
            self.lost = False
        elif self._until_search > 0:
            self._until_search -= 1
        else:
            self.lost = not self._search()
            self._until_search, self._pause = self._pause, 2 * self._pause  # a poor survey must not cost more
        if self.lost:
            self._enough_odds = SURE_ODDS
        elif self._enough_odds == SURE_ODDS:
            self._enough_odds = min(SLUMP * self._odds(), SURE_ODDS * SLUMP)
        if self.lost != was_lost:
            for tracked in self._tracker.frames[-len(self._recent) :]:
                tracked.trusted = not self.lost

    def _odds(self) -> float:
        """The recent frames' log odds for each sighting."""
        sightings = sum(len(observation.edges) for observation, _ in self._recent)
        return sum(odds for _, odds in self._recent) / max(sightings, 1)

    def _search(self) -> bool:
        """Whether any yaw fits. If it is not the present one, the recent frames are tracked again."""
        observations = [observation for observation, _ in self._recent]
        since = np.cumsum([len(observation.edges) for observation in reversed(observations)])[::-1]
        early = np.array([observations[-1].station - each.station >= TRIAL_STATIONS for each in observations])
        trial = observations[max(int((early & (since >= TRIAL_SIGHTINGS)).sum()) - 1, 0) :]
        offsets_deg = self.yaw_offset_deg + np.arange(0, 360, TRIAL_STEP_DEG)
        odds = np.array([sum(_retrack(Tracker(self._tracker.sensor), trial, each)) for each in offsets_deg])
        sightings = sum(len(observation.edges) for observation in trial)
        if odds.max() <= min(ABOVE_CHANCE * np.median(odds), CHANCE_ODDS * sightings):
            return False
        if odds.max() > TRIAL_LEAD * odds[0]:
            self.yaw_offset_deg = wrap_deg(float(offsets_deg[odds.argmax()]))
            observations = observations[max(len(observations) - self._tracker.unsettled_frames(), 0) :]
            self._tracker.forget(len(self._tracker.frames))
            self._tracker.reset_mount_bias()
            self._recent.clear()
            self._last, self._reversing = {}, False
            new_odds = _retrack(self._tracker, observations, self.yaw_offset_deg)
            self._recent.extend(zip(observations, new_odds, strict=True))
        return True


def _retrack(tracker: Tracker, observations: list[Observation], yaw_offset_deg: float) -> list[float]:
    odds = []
    for observation in observations:
        fit = tracker.fit(observation.yawed(yaw_offset_deg))
        tracker.take(fit)
        odds.append(fit.association.odds)
    return odds
