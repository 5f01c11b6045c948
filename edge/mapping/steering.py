"""Gross faults in the logged yaw, which no small correction can mend: a strip logged backwards, a gimbal
that always says north, a camera that faces sideways. Steering notices them, finds the yaw from the
sightings, and keeps the frames of a lost tracker from making trees."""

import math
from collections import deque
from typing import Protocol

import numpy as np

from edge.arrays import Floats, Ints
from edge.geometry.motion import ImageMotion
from edge.geometry.rotations import wrap_deg
from edge.mapping.matching import Matching
from edge.mapping.tracker import CANOPY_SPREAD_M, Fit, Followed, Tracker, corrected
from edge.mapping.tracks import Canopy
from edge.mapping.views import View
from edge.mapping.voting import box_motion, densest

USUAL_DROP_M = 60.0  # to the canopy, until something says otherwise
FEWEST_EXPECTED = 8  # trees that must be due in a frame before missing them means anything
LOCKED_SHARE = 0.45  # of those found again; a wrong lock finds about a quarter by chance
SLIP_DEG = 3.0  # the logged yaw may stray this far from the measured turn before it is overruled
GROSS_DEG = 45.0  # and this far from the measured direction of travel, which GPS lag blurs on turns
SHORTEST_BASE_M = 3.0  # of travel, for its direction to be trusted
NUDGE_BLUR_RAD, NUDGE_REACH_RAD = 0.008, 0.15  # the tilt that a turn or a gust can bring at once

TRIAL_FRAMES, TRIAL_SIGHTINGS = 14, 40  # a street trial's length, and the least evidence for one
TRIAL_STEP_DEG = 15.0  # the adjustment finds the rest
TRIAL_LEAD = 1.15  # times the present yaw's odds, for another to replace it
LOST_ODDS = 1.0  # log odds a sighting; a locked tracker earns three or more


class Steering(Protocol):
    fix_deg: float
    """Added to the logged yaw."""
    lost: bool
    """The newest frames fit nothing."""

    def follow(self, view: View) -> tuple[Ints, list[Followed]]:
        """Gives the frame to the tracker. Returns each sighting's track, and the tracks that have ended."""
        ...


class NoSteering:
    """For bearings, which have no yaw."""

    fix_deg = 0.0
    lost = False

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def follow(self, view: View) -> tuple[Ints, list[Followed]]:
        return self._tracker.take(self._tracker.fit(view)), []


class AerialSteering:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.fix_deg = 0.0
        self._before: View | None = None
        self._locked = self.lost = False

    def follow(self, view: View) -> tuple[Ints, list[Followed]]:
        tracker, before, self._before = self._tracker, self._before, view
        if before is None or not tracker.frames or view.station == before.station:
            if not tracker.frames:
                self._locked = False
                drop_m = view.shot.drop_m or view.shot.pose.height_m or USUAL_DROP_M
                tracker.canopy = Canopy(view.origin_m[2] - drop_m, 0.2 * drop_m)
            return tracker.take(tracker.fit(view.yawed(self.fix_deg))), []

        ended: list[Followed] = []
        motion = view.shot.motion if view.serial == before.serial + 1 else None
        if motion:
            ended += self._steer(before, view, motion)
        fit = self._best_fit(view) if self._locked else None
        if fit is None and not motion and (motion := box_motion(before, view)):
            self._locked = False
            ended += self._steer(before, view, motion)
        if fit is None:
            fit = self._best_fit(view)
        self.lost = fit is None and not motion
        if fit is None:
            fit = tracker.fit(view.yawed(self.fix_deg))
            if self.lost:  # its matches are chance ones
                self._locked, none = False, np.zeros(0, int)
                fit = Fit(
                    fit.view, fit.correction - fit.matching.step, Matching(none, none, fit.matching.step, 0.0)
                )
        return tracker.take(fit), ended

    def _steer(self, before: View, view: View, motion: ImageMotion) -> list[Followed]:
        tracker, travel = self._tracker, view.origin_m - before.origin_m
        last = tracker.frames[-1]
        logged = view.shot.pose.yaw_deg or 0.0
        expected = logged + self.fix_deg - math.degrees(tracker.expected(view.yawed(self.fix_deg))[0][2])
        chained = (
            (before.shot.pose.yaw_deg or 0.0)
            + self.fix_deg
            - math.degrees(last.correction[2])
            + motion.turn_deg
        )
        measurable = math.hypot(*travel[:2]) >= SHORTEST_BASE_M and (motion.right or motion.forward)
        if measurable and (not self._locked or abs(wrap_deg(motion.yaw_deg(travel) - chained)) > GROSS_DEG):
            return [self._restart(before, view, motion)]
        if abs(wrap_deg(chained - expected)) > SLIP_DEG:
            self.fix_deg = wrap_deg(self.fix_deg + chained - expected)
        return []

    def _restart(self, before: View, view: View, motion: ImageMotion) -> Followed:
        """Begins a new pass from the frame before, with the yaw and the canopy's level that the motion gives."""
        tracker, travel = self._tracker, view.origin_m - before.origin_m
        tracker.forget(1)
        ended = tracker.flush()
        tracker.doubt_mount()
        drop_m, yaw_deg = motion.drop_m(travel), motion.yaw_deg(travel)
        tracker.canopy = Canopy(view.origin_m[2] - drop_m, max(0.1 * drop_m, CANOPY_SPREAD_M))
        tracker.take(tracker.fit(before.yawed(yaw_deg - motion.turn_deg - (before.shot.pose.yaw_deg or 0.0))))
        self.fix_deg, self._locked = wrap_deg(yaw_deg - (view.shot.pose.yaw_deg or 0.0)), True
        return ended

    def _best_fit(self, view: View) -> Fit | None:
        view = view.yawed(self.fix_deg)
        fit = self._tracker.fit(view)
        share = self._found_again(fit)
        if share < 1.5 * LOCKED_SHARE:
            nudged = self._tracker.fit(view, self._nudge(view))
            fit = max(fit, nudged, key=lambda each: each.matching.odds)
            share = self._found_again(fit)
        return fit if share >= LOCKED_SHARE else None

    def _found_again(self, fit: Fit) -> float:
        tracks = self._tracker.tracks
        due = tracks.open & (tracks.last_station == self._tracker.frames[-1].view.station)
        due &= fit.view.shows(tracks.state[:, :3])
        expected = min(int(due.sum()), len(fit.view.edges))
        return 1.0 if expected < FEWEST_EXPECTED else float(due[fit.matching.track].sum() / expected)

    def _nudge(self, view: View) -> Floats:
        """The tilt that lays most sightings over tracks."""
        tracks = self._tracker.tracks
        seen = corrected(view, self._tracker.expected(view)[0])
        towards = tracks.state[tracks.open, :3] - seen.origin_m
        towards /= np.linalg.norm(towards, axis=1, keepdims=True)
        sighting, track = np.nonzero(seen.edges.ray @ towards.T > math.cos(NUDGE_REACH_RAD))
        ray = seen.edges.ray[sighting]
        east, north = densest(
            (towards[track] - ray)[:, :2] / np.maximum(-ray[:, 2:], 0.3), NUDGE_BLUR_RAD, NUDGE_REACH_RAD
        ).shift
        return np.array([north, -east, 0, 0, 0, 0])


class StreetSteering:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.fix_deg = 0.0
        self._recent: deque[tuple[View, float]] = deque(maxlen=tracker.sensor.window - tracker.sensor.stride)
        self._tried = False
        self._wait = self._pause = TRIAL_FRAMES
        self.lost = False

    def follow(self, view: View) -> tuple[Ints, list[Followed]]:
        tracker = self._tracker
        fit = tracker.fit(view.yawed(self.fix_deg))
        self._recent.append((view, fit.matching.odds))
        track = tracker.take(fit)
        self._wait -= 1
        if self._wait <= 0:
            self._check()
        if self.lost and tracker.due:
            tracker.advance()  # and what it hands on is withheld
        return track, []

    def _check(self) -> None:
        self._wait = TRIAL_FRAMES
        sightings = sum(len(view.edges) for view, _ in self._recent)
        if sightings < TRIAL_SIGHTINGS:
            return
        self.lost = sum(odds for _, odds in self._recent) < LOST_ODDS * sightings
        if self.lost or not self._tried:
            self._tried = True
            self._search()
        self._pause = 2 * self._pause if self.lost else TRIAL_FRAMES  # a hopeless survey must not cost more
        self._wait = self._pause

    def _search(self) -> None:
        views = [view for view, _ in self._recent]
        counts = np.cumsum([len(view.edges) for view in reversed(views)])
        trial = views[-max(TRIAL_FRAMES, int(np.searchsorted(counts, TRIAL_SIGHTINGS)) + 1) :]
        fixes = self.fix_deg + np.arange(0, 360, TRIAL_STEP_DEG)
        odds = np.array([sum(_retrack(Tracker(self._tracker.sensor), trial, fix)) for fix in fixes])
        if odds.max() > TRIAL_LEAD * odds[0] and odds.max() > LOST_ODDS * sum(
            len(view.edges) for view in trial
        ):
            self.fix_deg, self.lost = wrap_deg(float(fixes[odds.argmax()])), False
            self._tracker.forget(len(self._tracker.frames))
            self._tracker.doubt_mount()
            self._recent.extend(zip(views, _retrack(self._tracker, views, self.fix_deg), strict=True))


def _retrack(tracker: Tracker, views: list[View], fix_deg: float) -> list[float]:
    odds = []
    for view in views:
        fit = tracker.fit(view.yawed(fix_deg))
        tracker.take(fit)
        odds.append(fit.matching.odds)
    return odds
