"""What each sighting says of its tree, which ones are worth a crop, and how a track sums up to a landmark."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge.arrays import Columns, Floats, Ints, Mask
from edge.geometry.pose import Pose
from edge.inference.model_folder import Label
from edge.inference.verdicts import sick_labels
from edge.mapping.landmarks import FEWEST_VIEWS, FRAME_BITS, Landmarks
from edge.mapping.measurement import Edges, Observation
from edge.mapping.sensors import AERIAL, BEARINGS, GPS_ERROR_M, STREET, SURE_SCORE, Sensor
from edge.mapping.tracking import TrackBatch
from edge.mapping.tracks import Tracks

CUT_QUALITY = 0.3  # part of a crown is worth this much of a whole one
CUT_STREET_QUALITY = 0.4  # a view of the whole tree is kept, unless a cut one has far more detail
FIRST_CROPS = 2  # whole crowns that are rated whatever their quality: health needs a second opinion
DECISIVE = 0.8  # a class's probability that another view hardly ever overturns
SUSPECT, SUSPECT_CROPS = 0.3, 6  # from the air, a crown this likely to be sick gets this many opinions
BETTER = 1.25  # after those, a view must be this many times better than the best so far
NEW_ASPECT_RAD = np.radians(6.0)  # two views closer than this partly repeat one another

OPTIMISM = 1.5  # the covariance takes a tree's box errors for independent
SLIDING_SWEEP_RAD = 0.08  # rays that turn only this much leave the range in doubt by a crown's width
GROWTH_NOISE = 0.1  # of the log of how much its box grew: detectors draw near and far trees differently
LEAST_SLIDING = 0.4  # the share of these doubts which stays where the boxes' errors do not persist
MISPAIRING_POWER = 4  # each further view both outvotes a wrong box and makes it harder for one to fit
MISSED_ON_A_STREET = 0.5  # what a gap in a track counts against it: a lorry may have stood in the way
TALLEST_M = 120.0  # no tree is taller: past this, the altitude and the terrain disagree on where zero is
TAKE_OFF_HEIGHT_M = 15.0  # a recording that starts this low starts over its take-off point

Ground = Callable[[Floats], Floats]
"""The terrain's altitude at rows of latitude and longitude."""


@dataclass
class Evidence(Columns):
    """One row for each sighting that is still being tracked."""

    sighting: Ints
    track: Ints
    frame: Ints
    """Counted in frames that the tracker took."""
    station: Ints
    keyframe: Mask
    """False for a frame that came too soon to add anything to the geometry."""
    score: Floats
    ray: Floats
    size_rad: Floats
    top_seen: Mask
    ranged: Mask
    quality: Floats
    photographed: Mask
    votes: Floats
    clock_s: Floats
    time_s: Floats
    ground_m: Floats
    """The altitude at which the mapper's "up" is zero."""


def crop_quality(observation: Observation, sensor: Sensor) -> Floats:
    """For each sighting. A box with a high score, that is large and whole, is best."""
    edges = observation.edges
    if sensor is STREET:  # a tree grows several times over as it nears, and the frame often cuts its top
        along_axis = np.maximum(edges.ray @ observation.world_from_camera[:, 2], 0.5)
        width = abs(edges.half_size_rad[:, 1]) / along_axis**2 + 1e-9  # in the picture
        return np.asarray((observation.score + 2) * width * np.where(edges.partial, CUT_STREET_QUALITY, 1.0))
    return crown_quality(observation.score, edges)


def crown_quality(score: Floats, edges: Edges) -> Floats:
    """`crop_quality` for a view from the air. A slanting one shows the trunk, and the ground behind."""
    size = np.sqrt(abs(edges.half_size_rad).mean(1) + 1e-9) * (edges.ray[:, 2] ** 2 + 0.01)
    result: Floats = (score + 0.1) * size * np.where(edges.partial, CUT_QUALITY, 1.0)
    return result


class CropChooser:
    """Picks each tree's best few crops as they arrive, not knowing what will follow."""

    def __init__(self, sensor: Sensor, labels: Sequence[Label]) -> None:
        self._sensor, self._sick = sensor, sick_labels(labels)
        self._suspects: set[int] = set()
        self._crops: dict[int, tuple[int, float]] = {}
        """For each track: how many whole crops it has had, and the best quality so far."""

    def wanted(self, observation: Observation, track: Ints) -> Mask:
        wanted = np.zeros(len(track), bool)
        cuts = observation.edges.partial
        # A new tree that is cut or doubtful is often never seen again.
        # From the air a doubtful one may be a sick tree, which its crop alone will save.
        doubtful = (observation.score < SURE_SCORE) & (self._sensor is not AERIAL)
        unpromising = (track >= observation.first_sighting) & (cuts | doubtful)
        rows = np.flatnonzero((track >= 0) & ~unpromising)
        quality = crop_quality(observation, self._sensor)
        candidates = [column.tolist() for column in (rows, track[rows], quality[rows], cuts[rows])]
        for row, each, worth, cut in zip(*candidates, strict=True):
            whole, best = self._crops.get(each, (0, 0.0))
            enough = SUSPECT_CROPS if each in self._suspects else FIRST_CROPS
            if worth > BETTER * best or (whole < enough and not cut):
                wanted[row] = True
                self._crops[each] = (whole if cut else whole + 1, max(worth, best))
        return wanted

    def note_votes(self, observation: Observation, track: Ints, votes: Floats) -> None:
        """A tree whose whole crown left no doubt needs no second opinion, unless it would send out a crew."""
        if not self._crops:
            return
        if self._sensor is AERIAL:
            self._suspects.update(track[votes @ self._sick > SUSPECT].tolist())
        for each in track[(votes.max(1, initial=0) >= DECISIVE) & ~observation.edges.partial].tolist():
            if each in self._crops and each not in self._suspects:
                self._crops[each] = FIRST_CROPS, self._crops[each][1]

    def keep_only(self, tracks: Ints) -> None:
        self._crops = {each: self._crops[each] for each in self._crops.keys() & set(tracks.tolist())}
        self._suspects &= self._crops.keys()


def pooled_votes(votes: Floats, ray: Floats, row: Ints, trees: int) -> Floats:
    """Sums each tree's votes. A view counts only as far as its direction differs from the one before."""
    order = np.flatnonzero(votes.any(1))
    order = order[np.argsort(row[order], kind="stable")]
    row, ray = row[order], ray[order]
    weight = np.ones(len(order))
    turned = np.linalg.norm(np.diff(ray, axis=0), axis=1)
    weight[1:] = np.where(row[1:] == row[:-1], np.clip(turned / NEW_ASPECT_RAD, 0.02, 1), 1)
    pooled = np.zeros((trees, votes.shape[1]))
    np.add.at(pooled, row, votes[order] * weight[:, None])
    return pooled


def take_off_altitude_m(first: Pose, ground: Ground | None) -> float | None:
    """From the terrain under a flight's first frame, since a drone's own altitude can be 100 m out."""
    if not ground or first.height_m is None or first.height_m >= TAKE_OFF_HEIGHT_M:
        return None
    altitude_m = float(ground(np.array([[first.latitude, first.longitude]]))[0])
    return None if np.isnan(altitude_m) else altitude_m


def heights_above(ground: Ground, positions: Floats, top_altitude_m: Floats) -> Floats:
    """NaN where no tree could be so."""
    height_m = top_altitude_m - ground(positions)
    return np.where((height_m > 0) & (height_m < TALLEST_M), height_m, np.nan)


def summarise_tracks(
    batch: TrackBatch, evidence: Evidence, sensor: Sensor, survey: int, ground: Ground | None
) -> tuple[Landmarks, Evidence]:
    """Returns a landmark for each track, and the rows of `evidence` that belong to those tracks."""
    tracks, newest = batch.tracks, batch.frames[-1].observation
    evidence = _of_tracks(batch, evidence)
    count, row = len(tracks), np.searchsorted(tracks.track, evidence.track)
    views = np.bincount(row, evidence.keyframe, count)
    first, last = greatest(-evidence.sighting, row, count), greatest(evidence.sighting, row, count)
    best = greatest(evidence.quality * evidence.photographed, row, count)
    lag = evidence.frame[last][row] - evidence.frame

    positions = newest.positions(tracks.state[:, :2])
    up, half_height, radius = tracks.state[:, 2:].T
    ground_m = np.bincount(row, evidence.ground_m, count) / np.bincount(row, minlength=count)
    top_altitude = up + half_height + ground_m
    height = crown = np.full(count, np.nan)
    fewest_views = np.full(count, float(FEWEST_VIEWS))
    persistence = batch.noise.persistence
    chances, spread = views, OPTIMISM**persistence * tracks.covariance
    if sensor is AERIAL:
        chances = np.maximum(_frames_showing(batch), views)
        fewest_views[(chances <= FEWEST_VIEWS) & tracks.near_canopy] = 2
        chances = np.where(views > 1, chances, views)  # a lone box is no evidence against the tree it joins
        crown = 2 * radius
        if ground:
            height = heights_above(ground, positions, top_altitude)
    elif sensor is STREET:
        height, crown = np.maximum(up + half_height, 2 * half_height), 2 * radius
        top_unseen = np.bincount(row, evidence.top_seen * evidence.keyframe, count) == 0
        height[top_unseen] = top_altitude[top_unseen] = np.nan
        sliding = _range_covariance(evidence[first], evidence[last], tracks, crown)
        spread[:, :2, :2] += max(persistence, LEAST_SLIDING) * sliding
        # The rougher the boxes, the likelier it is that one of a short track's is a neighbour's.
        mispairing = batch.noise.scale**2 * (FEWEST_VIEWS / np.maximum(views, 1)) ** MISPAIRING_POWER
        spread[:, :2, :2] += mispairing[:, None, None] * tracks.covariance[:, :2, :2]
        unseen = evidence.station[last] - evidence.station[first] + 1 - views
        chances = views + MISSED_ON_A_STREET * np.maximum(unseen, 0)
    else:
        top_altitude = height
        fewest_views[np.bincount(row, ~evidence.ranged, count) == 0] = 2  # the ranges must meet there too

    # Where the adjustment moves positions, its own uncertainty includes the GPS's.
    unadjusted_m = 0.0 if sensor.position_m else newest.frame.pose.accuracy_m or GPS_ERROR_M
    landmarks = Landmarks(
        landmark=evidence.sighting[first].astype(float),
        latitude=positions[:, 0],
        longitude=positions[:, 1],
        variance_east=spread[:, 0, 0],
        variance_north=spread[:, 1, 1],
        covariance=spread[:, 0, 1],
        gps_variance=unadjusted_m**2 + tracks.pose_variance,
        top_altitude_m=top_altitude,
        height_m=height,
        crown_m=crown,
        size_weight=1 / (spread[:, 4, 4] + 0.01),
        views=views,
        support=np.bincount(row, evidence.score * evidence.keyframe, count),
        chances=chances,
        fewest_views=np.where((views > 1) | (sensor is BEARINGS), fewest_views, np.inf),
        passes=(views > 1).astype(float),
        first_seen_s=evidence.time_s[first],
        last_seen_s=evidence.time_s[last],
        utc=np.full(count, float(newest.frame.pose.utc)),
        survey=np.full(count, float(survey)),
        clock_s=evidence.clock_s[last],
        frame=evidence.frame[last].astype(float),
        frame_bits=np.bincount(
            row,
            np.where(evidence.keyframe & (lag < FRAME_BITS), 2.0 ** np.minimum(lag, FRAME_BITS), 0),
            count,
        ),
        photo=np.where(evidence.photographed[best], evidence.sighting[best], np.nan),
        photo_quality=evidence.quality[best] * evidence.photographed[best],
        votes=pooled_votes(evidence.votes, evidence.ray, row, count),
    )
    return landmarks, evidence


def _of_tracks(batch: TrackBatch, evidence: Evidence) -> Evidence:
    """Takes each keyframe's tracks from the tracker, since yaw recovery may have associated them anew."""
    track = np.where(evidence.keyframe, -1, evidence.track)
    in_window = np.concatenate([each.observation.sighting_ids for each in batch.frames])
    rows = np.searchsorted(evidence.sighting, in_window)
    track[rows] = np.concatenate([each.track for each in batch.frames])
    own = np.isin(track, batch.tracks.track)
    evidence = evidence[own]
    evidence.track = track[own]
    return evidence


def _frames_showing(batch: TrackBatch) -> Floats:
    """How many frames should have shown each track, in an unbroken run around those that did.

    Frames of the next strip do not count, since there the tree has another track.
    """
    tracks = batch.tracks
    shown = np.array([tracked.corrected().shows(tracks.state[:, :3]) for tracked in batch.frames])
    reached = np.array([np.isin(tracks.track, tracked.track, assume_unique=True) for tracked in batch.frames])
    for frame in range(1, len(shown)):
        reached[frame] |= reached[frame - 1] & shown[frame]
    for frame in reversed(range(len(shown) - 1)):
        reached[frame] |= reached[frame + 1] & shown[frame]
    clear = [not tracked.observation.frame.fault for tracked in batch.frames]
    frames: Floats = (reached & shown)[clear].sum(0, float)
    return frames


def _range_covariance(first: Evidence, last: Evidence, tracks: Tracks, crown_m: Floats) -> Floats:
    """Extra uncertainty along the ray, for a street tree whose rays hardly turn.

    A box that slides over its crown fakes a parallax, however many views agree. Far down a row, where boxes
    slide from tree to tree, that is all the parallax there is. A tree straight ahead has only its growth.
    """
    sweep_rad = np.maximum(np.linalg.norm((last.ray - first.ray)[:, :2], axis=1), 0.02)
    range_m = np.linalg.norm(tracks.state[:, :3] - tracks.last_origin_m, axis=1)
    growth = np.maximum(abs(1 - first.size_rad / last.size_rad), 1e-3)
    doubt_m = np.minimum(crown_m * (SLIDING_SWEEP_RAD / sweep_rad) ** 2, range_m * GROWTH_NOISE / growth)
    along = last.ray[:, :2] * doubt_m[:, None]
    covariance: Floats = along[:, :, None] * along[:, None]
    return covariance


def greatest(values: Floats, group: Ints, groups: int) -> Ints:
    """The index of each group's greatest value."""
    greatest: Ints = np.lexsort((values, group))[np.bincount(group, minlength=groups).cumsum() - 1]
    return greatest
