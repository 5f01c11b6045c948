"""Steering from the air, by how the pattern of crowns or the picture moves between frames."""

import math

import numpy as np

from edge.arrays import Floats, Ints
from edge.geometry.motion import ImageMotion
from edge.geometry.rotations import about_vertical, wrap_deg
from edge.mapping.tracker import Fit, Followed, Tracker, corrected
from edge.mapping.tracks import CANOPY_SPREAD_M, Canopy, canopy_below
from edge.mapping.views import View
from edge.mapping.voting import box_motion, densest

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


class AerialSteering:
    """Any two frames that overlap can be made to fit, so a lock is proven only by a third that lies where
    the GPS says. Until then, a survey that has been lost before makes no trees."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.fix_deg = 0.0
        self.lost = False
        self._before: View | None = None
        self._locked = self._proven = False
        self._disagreements = 0

    def follow(self, view: View) -> tuple[Ints, list[Followed]]:
        tracker, before, self._before = self._tracker, self._before, view
        if before is None or not tracker.frames:
            self._locked = self._proven = False
            drop_m = view.shot.drop_m or view.shot.pose.height_m or USUAL_DROP_M
            tracker.canopy = canopy_below(view.origin_m, drop_m)
        if before is None or not tracker.frames or view.station == before.station:
            return self._take(tracker.fit(view.yawed(self.fix_deg))), []

        pictured = view.shot.motion if before.shot.spaced else None
        fit = self._best_fit(view) if self._locked and not pictured else None
        motion = None if fit and self._holds(fit) else pictured or box_motion(before, view)
        if motion and self._astray(before, view, motion):
            ended = self._restart(before, view, motion)
            return self._take(self._best_fit(view, motion)), [ended]
        if motion:
            self._follow_turn(before, view, motion)
        if motion or fit is None:
            fit = self._best_fit(view, motion)

        due, _ = self._found_again(fit)
        if due >= FEWEST_DUE and self._holds(fit):
            self._judge(fit.correction[3:] - tracker.frames[-1].correction[3:], before, view)
        elif pictured:
            self._judge(self._shift_by(pictured, fit.view)[3:], before, view)
            if due >= FEWEST_DUE:  # its few matches may be chance ones, which must not turn it
                fit = tracker.fit(fit.view, steady=True)
        elif due >= FEWEST_DUE:
            self.lost, self._locked, fit = True, False, fit.unmatched()
        return self._take(fit), []

    def _take(self, fit: Fit) -> Ints:
        track = self._tracker.take(fit)
        self._tracker.frames[-1].trusted = not self.lost
        return track

    def _judge(self, slip_m: Floats, before: View, view: View) -> None:
        """From how far the frame had to move from where the GPS put it."""
        agrees = math.hypot(*slip_m) <= AGREEING * math.dist(view.origin_m, before.origin_m) + 1
        self._disagreements = 0 if agrees else self._disagreements + 1
        if agrees:
            if self._locked and not self._proven:
                self._trust_latest(True)
            self.lost, self._proven = False, self._locked
        elif not self._proven or self._disagreements >= MOST_DISAGREEMENTS:
            self._trust_latest(False)
            self.lost, self._locked = True, False

    def _trust_latest(self, trusted: bool) -> None:
        for held in self._tracker.frames[-2:]:
            held.trusted = trusted

    def _chained_yaw_deg(self, before: View, motion: ImageMotion) -> float:
        """The solved yaw of the frame before, and the turn since."""
        solved_deg = self.fix_deg - math.degrees(self._tracker.frames[-1].correction[2])
        return (before.shot.pose.yaw_deg or 0.0) + solved_deg + motion.turn_deg

    def _astray(self, before: View, view: View, motion: ImageMotion) -> bool:
        travel = view.origin_m - before.origin_m
        if math.hypot(*travel[:2]) < SHORTEST_BASE_M or not (motion.right or motion.forward):
            return False
        off_deg = wrap_deg(motion.yaw_deg(travel) - self._chained_yaw_deg(before, motion))
        return not self._locked or abs(off_deg) > GROSS_DEG

    def _follow_turn(self, before: View, view: View, motion: ImageMotion) -> None:
        correction = self._tracker.expected(view.yawed(self.fix_deg))[0]
        expected_deg = (view.shot.pose.yaw_deg or 0.0) + self.fix_deg - math.degrees(correction[2])
        slip_deg = wrap_deg(self._chained_yaw_deg(before, motion) - expected_deg)
        if abs(slip_deg) > SLIP_DEG:
            self.fix_deg = wrap_deg(self.fix_deg + slip_deg)

    def _restart(self, before: View, view: View, motion: ImageMotion) -> Followed:
        """Begins a pass at the frame before, with the yaw and the canopy's level that the motion gives."""
        tracker, travel = self._tracker, view.origin_m - before.origin_m
        if self._locked and not self._proven:
            self.lost = True
            self._trust_latest(False)
        tracker.forget(1)
        ended = tracker.flush()
        tracker.doubt_mount()
        drop_m, yaw_deg = motion.drop_m(travel), motion.yaw_deg(travel)
        tracker.canopy = (
            canopy_below(view.origin_m, drop_m)
            if view.shot.motion
            else Canopy(view.origin_m[2] - drop_m, max(0.1 * drop_m, CANOPY_SPREAD_M))
        )
        self._take(tracker.fit(before.yawed(yaw_deg - motion.turn_deg - (before.shot.pose.yaw_deg or 0.0))))
        self.fix_deg = wrap_deg(yaw_deg - (view.shot.pose.yaw_deg or 0.0))
        self._locked, self._proven = True, False
        return ended

    def _best_fit(self, view: View, motion: ImageMotion | None = None) -> Fit:
        view = view.yawed(self.fix_deg)
        fit = self._tracker.fit(view)
        due, found = self._found_again(fit)
        if due < FEWEST_DUE or found >= SURE_SHARE * due:
            return fit
        nudges = [self._shift_by(motion, view)] if motion else []
        if not view.shot.motion:  # which is surer than any vote of boxes
            nudges.append(self._tilt_to_tracks(view))
        fits = [self._tracker.fit(view, nudge) for nudge in nudges]
        clearly = [
            each for each in fits if self._holds(each) and each.matching.odds > NUDGE_LEAD * fit.matching.odds
        ]
        return max(clearly, key=lambda each: each.matching.odds, default=fit)

    def _holds(self, fit: Fit) -> bool:
        due, found = self._found_again(fit)
        close = fit.matching.odds >= LOCKED_ODDS * len(fit.matching.track)
        return due < FEWEST_DUE or (found >= LOCKED_SHARE * due and close)

    def _found_again(self, fit: Fit) -> tuple[int, int]:
        """How many of the last frame's trees are due in this one, and how many of those were matched."""
        tracks = self._tracker.tracks
        due = tracks.open & (tracks.last_station == self._tracker.frames[-1].view.station)
        due[due] = fit.view.shows(tracks.state[due, :3])
        return min(int(due.sum()), len(fit.view.edges)), int(due[fit.matching.track].sum())

    def _shift_by(self, motion: ImageMotion, view: View) -> Floats:
        """To where the motion puts the frame, whatever the GPS says."""
        tracker = self._tracker
        correction, last = tracker.expected(view)[0], tracker.frames[-1].corrected()
        yaw_deg = (view.shot.pose.yaw_deg or 0.0) + self.fix_deg - math.degrees(correction[2])
        drop_m = view.shot.drop_m or view.origin_m[2] - tracker.canopy.level_m
        travel = about_vertical(yaw_deg) @ (motion.right, motion.forward, 0.0) * drop_m
        east, north, _ = last.origin_m + travel - view.origin_m - correction[3:]
        return np.array([0, 0, 0, east, north, 0])

    def _tilt_to_tracks(self, view: View) -> Floats:
        """The tilt that lays most sightings over tracks."""
        tracks = self._tracker.tracks
        seen = corrected(view, self._tracker.expected(view)[0])
        towards = tracks.state[tracks.open, :3] - seen.origin_m
        towards /= np.linalg.norm(towards, axis=1, keepdims=True)
        sighting, track = np.nonzero(seen.edges.ray @ towards.T > math.cos(NUDGE_REACH_RAD))
        ray = seen.edges.ray[sighting]
        turns = (towards[track] - ray)[:, :2] / np.maximum(-ray[:, 2:], 0.3)
        east, north = densest(turns, NUDGE_BLUR_RAD, NUDGE_REACH_RAD).shift
        return np.array([north, -east, 0, 0, 0, 0])
