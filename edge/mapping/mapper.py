"""The mapper: frames' sightings go in one at a time, and changes to the map come out."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.columns import stacked
from edge.frames.frame import Shot
from edge.geometry.rotations import wrap_deg
from edge.mapping.aerial_steering import AerialSteering
from edge.mapping.atlas import Archive, Atlas, Joined
from edge.mapping.between import Between
from edge.mapping.landmarks import Landmarks
from edge.mapping.looks import SURE_SCORE, LookChooser, Looks, quality
from edge.mapping.passes import Ground, summed_up
from edge.mapping.sensors import AERIAL, BEARINGS, STREET, Sensor
from edge.mapping.sighted import Sighted
from edge.mapping.steering import NoSteering, Steering
from edge.mapping.street_steering import StreetSteering
from edge.mapping.tracker import Followed, Tracker
from edge.mapping.views import Path, View

AERIAL_SPACING = 0.07  # of the footprint's short side: closer frames would fill the window with one view
STREET_SPACING_M, BEARING_SPACING_M = 0.9, 0.2
SPACING_TURN_DEG = 20.0  # a camera that has turned this far sees new trees, however little it has moved
STANDSTILL_M = 0.03  # a frame that has moved less than this repeats the one before
MOST_BETWEEN = 60  # frames that may vote between two spaced ones: any more are a hover's jitter
NEW_PASS_S = 60.0  # after such a pause the GPS's error has changed, and tracks cannot go on
TAKE_OFF_HEIGHT_M = 15.0  # a recording that starts this low starts over its take-off point


STEERINGS: dict[Sensor, Callable[[Tracker], Steering]] = {
    AERIAL: AerialSteering,
    STREET: StreetSteering,
    BEARINGS: NoSteering,
}


RateCrops = Callable[[Mask], tuple[Floats, Mask]]
"""Given which sightings are worth a crop, returns every sighting's votes, and which now have a photo."""


class MapStore(Archive, Protocol):
    def settle(self, joined: Joined, looks: Looks, landmark: Ints) -> None:
        """Stores the landmarks, and the landmark of each look; -1 for one that came to nothing."""
        ...


@dataclass(frozen=True)
class InView:
    """Trees that are already certain but are still being followed, and are not on the map yet."""

    trees: Landmarks
    members: Ints
    """Rows of a tree's landmark and one of its sightings."""


@dataclass
class _Spaced:
    view: View
    track: Ints
    between: Between | None = None


@dataclass(frozen=True)
class _Pending:
    view: View
    track: Ints
    spaced: bool
    ended: list[Followed]


class Mapper:
    """Call `add` for each frame, and `finish` after the last."""

    def __init__(
        self,
        store: MapStore,
        sensor: Sensor,
        survey: int,
        ground: Ground | None = None,
        watch: Callable[[Followed], None] | None = None,
    ) -> None:
        """`watch` is shown each batch of ended tracks, with their frames' solved poses."""
        self._watch = watch
        self._store, self._sensor, self._survey, self._ground = store, sensor, survey, ground
        self._path, self._tracker, self._atlas = Path(sensor), Tracker(sensor), Atlas(store, sensor)
        self._steering = STEERINGS[sensor](self._tracker)
        self._chooser = LookChooser()
        self._looks: list[Looks] = []
        self._last_spaced: dict[str, _Spaced] = {}
        self._last_seen: dict[str, View] = {}
        self._take_off_m: float | None = None
        self.lost_frames = self._between = 0
        self._catching_up = False
        self._shown: Landmarks | None = None

    @property
    def memory(self) -> Any:
        """What its frames alone cannot bring back, as JSON: all else is blind to the map."""
        return self._atlas.ballots

    @contextmanager
    def catching_up(self, memory: Any) -> Iterator[None]:
        """For frames whose trees an earlier mapper, which had this memory, has put on the map."""
        self._catching_up = True
        yield
        self._catching_up, self._atlas.ballots = False, memory

    def add(self, frame: Shot, sightings: Sighted, first_sighting: int, rate_crops: RateCrops) -> None:
        """Takes one frame, whose sightings' ids run from `first_sighting`. Calls `rate_crops` once."""
        self.match(frame, sightings, first_sighting)
        self.update(*rate_crops(self.choose_crops()))

    def match(self, shot: Shot, sighted: Sighted, first_sighting: int) -> None:
        """Follows the frame's sightings, whose ids run from `first_sighting`."""
        view, tracker = self._path.view(shot, sighted, first_sighting), self._tracker
        if view.serial == 0:
            self._anchor(view)
        if tracker.frames and view.clock_s - tracker.frames[-1].view.clock_s > NEW_PASS_S and self._far(view):
            self.finish()
        spaced, track = self._spaced(view), np.full(len(sighted), -1)
        ended: list[Followed] = []
        if spaced:
            track, ended = self._steering.follow(view)
            self._last_spaced[shot.camera_name], self._between = _Spaced(view, track), 0
            self.lost_frames += self._steering.lost
        elif (
            self._between < MOST_BETWEEN
            and view.travelled_m - self._last_seen[shot.camera_name].travelled_m > STANDSTILL_M
        ):
            self._between += 1
            track = self._follow_between(view)
        self._last_seen[shot.camera_name] = view
        self._pending = _Pending(view, track, spaced, ended)

    def choose_crops(self) -> Mask:
        """Which sightings are among their trees' best so far. Spaced frames offer views enough."""
        if not self._pending.spaced:
            return np.zeros(len(self._pending.track), bool)
        return self._chooser.wanted(self._pending.view, self._pending.track)

    def update(self, votes: Floats, photographed: Mask) -> None:
        """Takes what the crops showed, and puts the trees that have left the view on the map."""
        pending, tracker = self._pending, self._tracker
        self._chooser.note(pending.view, pending.track, votes)
        if pending.spaced or (pending.track >= 0).any():
            self._looks.append(self._looks_of(pending, votes, photographed))
        ended = [*pending.ended, tracker.advance()] if tracker.due else pending.ended
        for followed in ended:
            self._settle(followed)
        if ended:
            oldest = tracker.frames[0].view.first_sighting
            self._looks = [looks for looks in self._looks if len(looks) and looks.sighting[0] >= oldest]
            self._chooser.keep_only(tracker.tracks.track[tracker.tracks.open])

    def finish(self) -> None:
        self._settle(self._tracker.flush())
        self._looks, self._last_spaced = [], {}

    def in_view(self) -> InView | None:
        """A tree that was shown stays, as it last was, until its track ends: logged trees do not flicker."""
        followed = self._tracker.in_view().trusted()
        if not len(followed.tracks):
            return None
        landmarks, looks = self._summed_up(followed)
        sure = landmarks.confirmed & (landmarks.views > 2)
        if sure.any():
            sure[sure] = self._atlas.unknown(landmarks[sure])
        shown = landmarks[sure]
        if self._shown is not None:
            shown = stacked([shown, self._shown[np.isin(self._shown.landmark, landmarks.landmark[~sure])]])
        self._shown = shown
        owner = landmarks.landmark[np.searchsorted(followed.tracks.track, looks.track)]
        members = np.column_stack([owner.astype(int), looks.sighting])[np.isin(owner, shown.landmark)]
        return InView(shown, members) if len(shown) else None

    def _follow_between(self, view: View) -> Ints:
        last, fix_deg = self._last_spaced[view.shot.camera_name], self._steering.fix_deg
        last.between = last.between or Between(last.view.yawed(fix_deg), last.track, self._tracker.tracks)
        return last.between.follow(view.yawed(fix_deg))

    def _far(self, view: View) -> bool:
        return view.travelled_m - self._tracker.frames[-1].view.travelled_m > STREET_SPACING_M

    def _spaced(self, view: View) -> bool:
        if view.shot.camera_name not in self._last_spaced:
            return True
        last, camera = self._last_spaced[view.shot.camera_name].view, view.shot.camera
        if view.shot.spaced is not None:
            return view.shot.spaced
        if camera is None:
            return (
                math.dist(view.origin_m, last.origin_m) >= BEARING_SPACING_M or view.clock_s == last.clock_s
            )
        if (
            abs(wrap_deg((view.shot.pose.yaw_deg or 0.0) - (last.shot.pose.yaw_deg or 0.0)))
            > SPACING_TURN_DEG
        ):
            return True
        spacing_m = STREET_SPACING_M
        if self._sensor is AERIAL:
            drop_m = view.shot.drop_m or view.origin_m[2] - self._tracker.canopy.level_m
            spacing_m = max(
                AERIAL_SPACING * drop_m * min(camera.width / camera.fx, camera.height / camera.fy, 1.2), 1
            )
        return math.dist(view.origin_m, last.origin_m) >= spacing_m

    def _anchor(self, view: View) -> None:
        """A drone's altitude can be a hundred metres out. Its height and the terrain at take-off are not."""
        pose = view.shot.pose
        if (
            self._ground
            and self._sensor is AERIAL
            and pose.height_m is not None
            and pose.height_m < TAKE_OFF_HEIGHT_M
        ):
            altitude = float(self._ground(np.array([[pose.latitude, pose.longitude]]))[0])
            self._take_off_m = None if math.isnan(altitude) else altitude

    def _looks_of(self, pending: _Pending, votes: Floats, photographed: Mask) -> Looks:
        view, count, pose = pending.view, len(pending.track), pending.view.shot.pose
        ground_m = math.nan if pose.altitude_m is None else pose.altitude_m - view.antenna_m[2]
        return Looks(
            sighting=view.first_sighting + np.arange(count),
            track=pending.track,
            frame=np.full(count, self._tracker.taken),
            spaced=np.full(count, pending.spaced),
            score=view.score,
            ray=view.edges.ray,
            quality=quality(view),
            photographed=photographed,
            votes=votes,
            clock_s=np.full(count, view.clock_s),
            time_s=np.full(count, math.nan if pose.time_s is None else pose.time_s),
            ground_m=np.full(count, ground_m if self._take_off_m is None else self._take_off_m),
        )

    def _summed_up(self, followed: Followed) -> tuple[Landmarks, Looks]:
        return summed_up(followed, stacked(self._looks), self._sensor, self._survey, self._ground)

    def _settle(self, followed: Followed) -> None:
        followed = followed.trusted()
        if self._catching_up or not len(followed.tracks):
            return
        if self._watch:
            self._watch(followed)
        passed, looks = self._summed_up(followed)
        joined = self._atlas.join(passed)
        # A lone box may yet be another pass's third view, unless it is doubtful or on a street.
        kept = joined.landmarks.passes > 0
        if self._sensor is not STREET:
            kept |= joined.landmarks.support >= SURE_SCORE
        joined = Joined(joined.landmarks[kept], joined.absorbed)
        ids = np.array([joined.absorbed.get(each, each) for each in passed.landmark.astype(int).tolist()])
        ids[~np.isin(ids, joined.landmarks.landmark)] = -1
        self._store.settle(joined, looks, ids[np.searchsorted(followed.tracks.track, looks.track)])
