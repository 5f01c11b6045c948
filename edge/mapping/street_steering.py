"""Steering on a street, by trying the latest frames with the camera facing every way."""

from collections import deque

import numpy as np

from edge.arrays import Ints
from edge.geometry.rotations import wrap_deg
from edge.mapping.tracker import Followed, Tracker
from edge.mapping.views import View

CHECK_FRAMES = 14
FEWEST_SIGHTINGS = 14  # for a verdict
TRIAL_STATIONS, TRIAL_SIGHTINGS = 8, 50  # a trial takes the latest frames that hold both
TRIAL_STEP_DEG = 15.0  # the adjustment finds the rest
TRIAL_LEAD = 1.15  # times the present yaw's odds, for another to replace it
ABOVE_CHANCE = 1.8  # times the median yaw's odds: a row of like trees fits any yaw somewhat
CHANCE_ODDS = 2.2  # log odds a sighting past which it is no chance, however well other yaws fit close frames
SURE_ODDS = 3.3  # log odds a sighting that no wrong yaw or chance reaches
SLUMP = 0.5  # of the odds at the last verdict, below which the yaw is tried again


class StreetSteering:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.fix_deg = 0.0
        self.lost = False
        self._recent: deque[tuple[View, float]] = deque(maxlen=tracker.sensor.window - tracker.sensor.stride)
        self._enough_odds = SURE_ODDS
        self._followed = self._until_search = 0
        self._pause = 1

    def follow(self, view: View) -> tuple[Ints, list[Followed]]:
        tracker = self._tracker
        if not tracker.frames:
            self._recent.clear()
        fit = tracker.fit(view.yawed(self.fix_deg))
        self._recent.append((view, fit.matching.odds))
        tracker.take(fit)
        tracker.frames[-1].trusted = not self.lost
        self._followed += 1
        if self._followed % CHECK_FRAMES == 0:
            self._check()
        return tracker.frames[-1].track, []

    def _check(self) -> None:
        sightings = sum(len(view.edges) for view, _ in self._recent)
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
            for held in self._tracker.frames[-len(self._recent) :]:
                held.trusted = not self.lost

    def _odds(self) -> float:
        return sum(odds for _, odds in self._recent) / max(
            sum(len(view.edges) for view, _ in self._recent), 1
        )

    def _search(self) -> bool:
        """Whether any yaw fits. If it is not the present one, the recent frames are followed again."""
        views = [view for view, _ in self._recent]
        since = np.cumsum([len(view.edges) for view in reversed(views)])[::-1]
        early = np.array([views[-1].station - view.station >= TRIAL_STATIONS for view in views])
        trial = views[max(int((early & (since >= TRIAL_SIGHTINGS)).sum()) - 1, 0) :]
        fixes = self.fix_deg + np.arange(0, 360, TRIAL_STEP_DEG)
        odds = np.array([sum(_retrack(Tracker(self._tracker.sensor), trial, fix)) for fix in fixes])
        sightings = sum(len(view.edges) for view in trial)
        if odds.max() <= min(ABOVE_CHANCE * np.median(odds), CHANCE_ODDS * sightings):
            return False
        if odds.max() > TRIAL_LEAD * odds[0]:
            self.fix_deg = wrap_deg(float(fixes[odds.argmax()]))
            views = views[max(len(views) - self._tracker.unsettled_frames(), 0) :]
            self._tracker.forget(len(self._tracker.frames))
            self._tracker.doubt_mount()
            self._recent.clear()
            self._recent.extend(zip(views, _retrack(self._tracker, views, self.fix_deg), strict=True))
        return True


def _retrack(tracker: Tracker, views: list[View], fix_deg: float) -> list[float]:
    odds = []
    for view in views:
        fit = tracker.fit(view.yawed(fix_deg))
        tracker.take(fit)
        odds.append(fit.matching.odds)
    return odds
