"""The mapper: sightings go in one frame at a time, and changes to the map come out. It does no I/O."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from edge.arrays import Floats, Ints, Mask, stacked
from edge.geometry.keyframes import SIGHTINGS_STREET_STEP_M, rule_for_sightings
from edge.geometry.map_window import MapWindow
from edge.geometry.pose import PosedFrame
from edge.inference.detections import Sightings
from edge.mapping.association import RayFollower
from edge.mapping.evidence import (
    CropChooser,
    Evidence,
    Ground,
    crop_quality,
    summarise_tracks,
    take_off_altitude_m,
)
from edge.mapping.gps_lag import LagEstimator
from edge.mapping.landmarks import VAGUEST_M, Landmarks
from edge.mapping.map import CENTRE_NOISE, Joined, LandmarkMap, LandmarkStore
from edge.mapping.measurement import Observation, Trajectory
from edge.mapping.sensors import AERIAL, BEARINGS, GPS_ERROR_M, STREET, SURE_SCORE, Sensor
from edge.mapping.tracking import TrackBatch, Tracker
from edge.mapping.yaw_recovery import AerialYawRecovery, NoYawRecovery, StreetYawRecovery, YawRecovery

STANDSTILL_M = 0.03  # a frame that has moved less than this repeats the one before
MOST_BETWEEN_KEYFRAMES = 60  # frames that may vote on health: any more are a hover's jitter
NEW_PASS_S = 60.0  # after such a pause the GPS's error has changed, and tracks cannot go on
MOSAIC_PHOTO_QUALITY = 0.1  # as `crop_quality` rates a crown from 100 m: a stitched picture is no sharper

YAW_RECOVERY: dict[Sensor, Callable[[Tracker], YawRecovery]] = {
    AERIAL: AerialYawRecovery,
    STREET: StreetYawRecovery,
    BEARINGS: NoYawRecovery,
}

RateCrops = Callable[[Mask], tuple[Floats, Mask]]
"""Given which sightings are worth a crop, returns every sighting's votes, and which now have a photo."""


class MapStore(LandmarkStore, Protocol):
    def store(self, joined: Joined, sighting: Ints, landmark: Ints, photographed: Mask) -> None:
        """Saves the landmarks. The arrays have a row a sighting, whose landmark is -1 if it made none."""
        ...

    def keep_pass(self, landmarks: Landmarks) -> None:
        """Saves trees as one pass along a street placed them, for `pass_alignment`."""
        ...


@dataclass(frozen=True)
class InView:
    """Trees that are already certain but are still being tracked, and so are not on the map yet."""

    trees: Landmarks
    members: Ints
    """Rows of a tree's landmark and one of its sightings."""


@dataclass
class _Keyframe:
    observation: Observation
    track: Ints
    follower: RayFollower | None = None


class Mapper:
    """Maps one survey. Call `add` for each frame, and `finish` after the last."""

    def __init__(
        self,
        store: MapStore,
        sensor: Sensor,
        survey: int,
        ground: Ground | None = None,
        watch: Callable[[TrackBatch], None] | None = None,
    ) -> None:
        """`watch` is shown each batch of ended tracks, with their frames' solved poses."""
        self._store, self._sensor, self._survey = store, sensor, survey
        self._ground, self._watch = ground, watch
        self._trajectory = Trajectory(sensor)
        self._tracker = Tracker(sensor)
        self._yaw_recovery = YAW_RECOVERY[sensor](self._tracker)
        self._map = LandmarkMap(store, sensor)
        self._chooser = CropChooser(sensor, store.labels)
        self._evidence: list[Evidence] = []
        self._last_keyframe: dict[str, _Keyframe] = {}  # this and the next are by camera
        self._last_frame: dict[str, Observation] = {}
        self._since_keyframe = 0
        self._stations = 0  # the places that keyframes were taken from
        self._take_off_m: float | None = None
        self._catching_up = False
        self._shown: Landmarks | None = None
        self.gps_lag = LagEstimator()
        """It is given only a flight's tracks, and only those from logged poses."""

    def add(
        self,
        frame: PosedFrame,
        sightings: Sightings,
        first_sighting: int,
        rate_crops: RateCrops,
        has_picture: bool = True,
    ) -> None:
        """Takes one frame, whose sightings' ids run from `first_sighting`. Calls `rate_crops` once.

        Crops are chosen only from keyframes, and only if there is a picture to cut them from.
        """
        observation = self._trajectory.observe(frame, sightings, first_sighting)
        if observation.serial == 0 and self._sensor is AERIAL:
            self._take_off_m = take_off_altitude_m(frame.pose, self._ground)
        if self._starts_new_pass(observation):
            self.finish()

        keyframe = self._is_keyframe(observation)
        if keyframe:
            track, ended = self._track_keyframe(observation)
        else:
            track, ended = self._track_between_keyframes(observation), []
        self._last_frame[frame.camera_name] = observation

        chosen = np.zeros(len(track), bool)
        if keyframe and has_picture:
            chosen = self._chooser.wanted(observation, track)
        votes, photographed = rate_crops(chosen)
        self._chooser.note_votes(observation, track, votes)
        if keyframe or (track >= 0).any():
            self._evidence.append(self._evidence_of(observation, track, keyframe, votes, photographed))

        if self._tracker.due:
            ended.append(self._tracker.advance())
        for batch in ended:
            self._put_on_map(batch)
        if ended:
            self._forget_ended_tracks()

    def finish(self) -> None:
        """Ends the pass, and puts the trees that are still in view on the map."""
        self._put_on_map(self._tracker.flush())
        self._evidence, self._last_keyframe = [], {}

    def in_view(self) -> InView | None:
        """A tree that was shown stays, as it last was, until its track ends: logged trees do not flicker."""
        batch = self._tracker.in_view().trusted()
        if not len(batch.tracks):
            return None
        landmarks, evidence = self._summarise(batch)
        sure = landmarks.confirmed & (landmarks.views > 2)
        if sure.any():
            sure[sure] = self._map.are_new(landmarks[sure])
        shown = landmarks[sure]
        if self._shown is not None:
            shown = stacked([shown, self._shown[np.isin(self._shown.landmark, landmarks.landmark[~sure])]])
        self._shown = shown
        owner = landmarks.landmark[np.searchsorted(batch.tracks.track, evidence.track)]
        members = np.column_stack([owner.astype(int), evidence.sighting])[np.isin(owner, shown.landmark)]
        return InView(shown, members) if len(shown) else None

    @property
    def memory(self) -> Any:
        """The map's votes on its offset, as JSON, to restore on resuming. All else is rebuilt from frames."""
        return self._map.offset_votes

    @contextmanager
    def catching_up(self, memory: Any) -> Iterator[None]:
        """Frames added in this block change no landmark: a mapper with this `memory` has mapped them."""
        self._catching_up = True
        yield
        self._catching_up = False
        self._map.offset_votes = memory

    def _starts_new_pass(self, observation: Observation) -> bool:
        if not self._tracker.frames:
            return False
        last = self._tracker.frames[-1].observation
        paused = observation.clock_s - last.clock_s > NEW_PASS_S
        return paused and observation.travelled_m - last.travelled_m > SIGHTINGS_STREET_STEP_M

    def _is_keyframe(self, observation: Observation) -> bool:
        frame = observation.frame
        if frame.camera_name not in self._last_keyframe:
            return True
        if frame.keyframe is not None:
            return frame.keyframe
        last = self._last_keyframe[frame.camera_name].observation
        if frame.camera is None and observation.clock_s == last.clock_s:
            return True  # more bearings of the same moment
        drop_m = None
        if self._sensor is AERIAL:
            drop_m = frame.drop_m or observation.origin_m[2] - self._tracker.canopy.level_m
        turned_deg = observation.logged_yaw_deg - last.logged_yaw_deg
        rule = rule_for_sightings(frame.camera, drop_m)
        return rule.is_due(observation.origin_m - last.origin_m, [turned_deg])

    def _track_keyframe(self, observation: Observation) -> tuple[Ints, list[TrackBatch]]:
        frames = self._tracker.frames
        moved_m = math.dist(observation.antenna_m, frames[-1].observation.antenna_m) if frames else math.inf
        if moved_m > SIGHTINGS_STREET_STEP_M / 2:
            self._stations += 1
        track, ended = self._yaw_recovery.follow(observation)
        self._last_keyframe[observation.frame.camera_name] = _Keyframe(observation, track)
        self._since_keyframe = 0
        return track, ended

    def _track_between_keyframes(self, observation: Observation) -> Ints:
        """Each sighting's track, or -1."""
        camera = observation.frame.camera_name
        moved_m = observation.travelled_m - self._last_frame[camera].travelled_m
        if self._since_keyframe >= MOST_BETWEEN_KEYFRAMES or moved_m <= STANDSTILL_M:
            return np.full(len(observation.score), -1)
        self._since_keyframe += 1
        last, offset_deg = self._last_keyframe[camera], self._yaw_recovery.yaw_offset_deg
        if last.follower is None:
            last.follower = RayFollower(last.observation.yawed(offset_deg), last.track, self._tracker.tracks)
        return last.follower.follow(observation.yawed(offset_deg))

    def _evidence_of(
        self, observation: Observation, track: Ints, keyframe: bool, votes: Floats, photographed: Mask
    ) -> Evidence:
        count, pose = len(track), observation.frame.pose
        ground_m = self._take_off_m
        if ground_m is None:
            ground_m = math.nan if pose.altitude_m is None else pose.altitude_m - observation.antenna_m[2]
        return Evidence(
            sighting=observation.sighting_ids,
            track=track,
            frame=np.full(count, self._tracker.taken),
            station=np.full(count, self._stations),
            keyframe=np.full(count, keyframe),
            score=observation.score,
            ray=observation.edges.ray,
            size_rad=abs(observation.edges.half_size_rad).mean(1) + 1e-9,
            top_seen=observation.edges.top_seen,
            ranged=observation.edges.reach_m[:, 1] > 0,
            quality=crop_quality(observation, self._sensor),
            photographed=photographed,
            votes=votes,
            clock_s=np.full(count, observation.clock_s),
            time_s=np.full(count, math.nan if pose.time_s is None else pose.time_s),
            ground_m=np.full(count, ground_m),
        )

    def _summarise(self, batch: TrackBatch) -> tuple[Landmarks, Evidence]:
        return summarise_tracks(batch, stacked(self._evidence), self._sensor, self._survey, self._ground)

    def _put_on_map(self, batch: TrackBatch) -> None:
        batch = batch.trusted()
        if self._sensor is AERIAL and len(batch.tracks) and not batch.frames[-1].observation.frame.solved:
            self.gps_lag.add(batch)
        if self._catching_up or not len(batch.tracks):
            return
        if self._watch:
            self._watch(batch)
        passed, evidence = self._summarise(batch)
        if self._sensor is not AERIAL:
            self._store.keep_pass(passed[passed.confirmed])
        joined = self._map.join(passed)
        # A lone box may yet be another pass's third view, unless it is doubtful or on a street.
        kept = joined.landmarks.passes > 0
        if self._sensor is not STREET:
            kept |= joined.landmarks.support >= SURE_SCORE
        joined = Joined(joined.landmarks[kept], joined.absorbed)
        ids = joined.present_ids(passed.landmark.astype(int))
        ids[~np.isin(ids, joined.landmarks.landmark)] = -1
        landmark = ids[np.searchsorted(batch.tracks.track, evidence.track)]
        self._store.store(joined, evidence.sighting, landmark, evidence.photographed)

    def _forget_ended_tracks(self) -> None:
        tracks, oldest = self._tracker.tracks, self._tracker.frames[0].observation.first_sighting
        self._evidence = [each for each in self._evidence if len(each) and each.sighting[0] >= oldest]
        self._chooser.keep_only(tracks.track[tracks.open])


class MosaicMapper(Mapper):
    """For an orthomosaic, where each box already stands where its tree does, so nothing is tracked.

    The map still joins a crown that was boxed on both sides of a seam, or that was logged before.
    """

    def __init__(self, store: MapStore, survey: int) -> None:
        super().__init__(store, AERIAL, survey)

    def add(
        self,
        frame: PosedFrame,
        sightings: Sightings,
        first_sighting: int,
        rate_crops: RateCrops,
        has_picture: bool = True,
    ) -> None:
        assert isinstance(frame, MapWindow)
        votes, photographed = rate_crops(np.ones(len(sightings), bool))
        if self._catching_up or not len(sightings):
            return
        ids = first_sighting + np.arange(len(sightings))
        trees = self._landmarks(frame, sightings, votes)
        trees.landmark[:] = ids
        trees.photo[photographed] = ids[photographed]
        trees.photo_quality[:] = MOSAIC_PHOTO_QUALITY * trees.support * photographed
        joined = self._map.join(trees)
        self._store.store(joined, ids, joined.present_ids(ids), photographed)

    def finish(self) -> None:
        """Each window's trees are on the map at once."""

    def in_view(self) -> None:
        """No tree is ever still being tracked."""

    def _landmarks(self, window: MapWindow, sightings: Sightings, votes: Floats) -> Landmarks:
        assert sightings.xyxy is not None
        positions, sizes_m = window.crowns(sightings.xyxy)
        trees = Landmarks.unknown(*votes.shape)
        trees.latitude, trees.longitude = positions.T
        trees.crown_m[:] = sizes_m.mean(1)
        centre_error_m = np.minimum(CENTRE_NOISE * trees.crown_m, VAGUEST_M / 2)
        trees.variance_east[:] = trees.variance_north[:] = centre_error_m**2
        trees.size_weight[:] = 1 / (centre_error_m**2 + 0.01)
        trees.gps_variance[:] = GPS_ERROR_M**2  # a GeoTIFF does not say how well it was placed
        trees.votes[:], trees.support[:], trees.survey[:] = votes, sightings.score, self._survey
        trees.views[:] = trees.fewest_views[:] = trees.passes[:] = trees.utc[:] = 1
        trees.covariance[:] = trees.chances[:] = 0
        # The whole mosaic counts as one frame, so that neighbours across a seam stay as apart as any others.
        trees.clock_s[:], trees.frame[:], trees.frame_bits[:] = 0, 0, 1
        return trees
