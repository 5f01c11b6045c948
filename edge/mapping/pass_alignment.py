"""Finds passes along a street that lie too far apart for the map to have joined their trees.

It looks at a finished map. The trees that a stretch of the drive was the first to see vote with like trees of
other passes. If all is well, they agree on nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.geometry.geodesy import offsets_m
from edge.mapping.landmarks import Landmarks, same_pass
from edge.mapping.map import REACH_M
from edge.mapping.registration import FAR_M, vote_on_offset
from edge.telemetry.track import Track

FARTHEST_M = 1.1 * FAR_M  # so that an offset at the limit keeps all its votes
STRETCH_M = 300.0  # holds enough trees to vote, and is short enough for one offset
PAUSE_S = 20.0  # after it, a receiver may have another error
BLUR_M = 0.9  # how well two passes agree along a stretch, once their offset is taken out
LIKE_HEIGHT = 0.3  # the log ratio within which two passes measure one tree's height
FEWEST_TREES = 6  # fewer agree by chance, along two parallel streets
AGREEING_SHARE = 0.5  # of the trees that vote: two streets planted alike reach a third by chance
MOST = 0.6  # the share of a stretch's trees that says whether its passes are joined
SLOWEST_M_S = 0.5  # of two passes against each other, for a clock to move their trees apart
ACROSS_M = 3.0  # a clock moves trees only along the street, so only the GPS puts them this far across it


@dataclass(frozen=True)
class Drive:
    """A survey's frames, in the order in which they were mapped."""

    track: Track
    camera: Ints
    first_sighting: Ints
    end_sighting: Ints
    members: Ints
    """Rows of a sighting and its landmark, in the sightings' order."""

    def landmarks_seen(self, frames: slice) -> Ints:
        ends = self.first_sighting[frames.start], self.end_sighting[frames.stop - 1]
        return self.members[slice(*np.searchsorted(self.members[:, 0], ends)), 1]

    def frame_of(self, landmarks: Landmarks) -> Ints:
        """The frame that first saw each, or -1 if it was another survey's."""
        frame = np.searchsorted(self.first_sighting, landmarks.landmark, "right") - 1
        return np.where((frame >= 0) & (landmarks.landmark < self.end_sighting[frame]), frame, -1)

    def velocity_m_s(self) -> Floats:
        """East and north, over two seconds around each frame."""
        velocity, path_m = np.zeros((len(self.track), 2)), self.track.path_m() @ (1, 1j)
        for camera in np.unique(self.camera):
            own = self.camera == camera
            time_s = self.track.time_s[own]
            step = np.interp(time_s + 1, time_s, path_m[own]) - np.interp(time_s - 1, time_s, path_m[own])
            velocity[own] = np.nan_to_num(np.column_stack([step.real, step.imag])) / 2
        return velocity


@dataclass(frozen=True)
class Stretch:
    """Consecutive frames, with the trees that they were the first to see, and those trees' possible twins."""

    frames: slice
    joined: Ints
    """For each tree that it found already on the map, the frame that first saw that tree."""
    trees: Landmarks
    frame: Ints
    """`Drive.frame_of` each of the trees."""
    own: Ints
    other: Ints
    """Rows of the pairs."""
    gap_m: Floats
    """From the stretch's own tree to the other."""

    @property
    def earlier(self) -> Mask:
        """Which pairs have their other tree in an earlier pass."""
        apart = ~same_pass(self.trees[self.own], self.trees[self.other])
        earlier: Mask = apart & (self.frame[self.other] < self.frame[self.own])
        return earlier

    @property
    def doubled(self) -> int:
        """How many of its trees stand among an earlier pass's without being joined to them, if most do."""
        count = len(np.unique(self.own[self.earlier & (np.hypot(*self.gap_m.T) < REACH_M)]))
        return count if count >= max(FEWEST_TREES, MOST * (count + len(self.joined))) else 0


def stretches(drive: Drive, near: Callable[[Floats, float], Landmarks]) -> Iterator[Stretch]:
    """`near` is `LandmarkStore.near`."""
    positions = np.column_stack([drive.track.latitude, drive.track.longitude])
    first_camera = np.flatnonzero(drive.camera == drive.camera[0])
    steps_m = np.hypot(*np.diff(drive.track.take(first_camera).path_m(), axis=0).T)
    travelled_m = np.interp(np.arange(len(positions)), first_camera, np.r_[0, steps_m.cumsum()])
    for start, end in pairwise(_run_ends(drive.track)):
        count = max(round((travelled_m[end - 1] - travelled_m[start]) / STRETCH_M), 1)
        cuts = np.searchsorted(travelled_m, np.linspace(travelled_m[start], travelled_m[end - 1], count + 1))
        for first, last in pairwise(np.unique([start, *cuts[1:-1], end]).tolist()):
            sparse = first + np.unique(travelled_m[first:last] // (2 * REACH_M), return_index=True)[1]
            trees = near(positions[sparse], FARTHEST_M + 2 * REACH_M)
            yield _stretch(drive, slice(first, last), trees[trees.confirmed])


def _run_ends(track: Track) -> list[int]:
    """The rows at which the survey starts, goes on after a pause, and ends."""
    return [0, *(np.flatnonzero(np.diff(track.time_s) > PAUSE_S) + 1).tolist(), len(track)]


def _stretch(drive: Drive, frames: slice, trees: Landmarks) -> Stretch:
    origin = float(drive.track.latitude[frames.start]), float(drive.track.longitude[frames.start])
    at_m, frame = offsets_m(origin, trees.positions), drive.frame_of(trees)
    mine = (frame >= frames.start) & (frame < frames.stop)
    own, other = np.nonzero(mine[:, None] & (np.linalg.norm(at_m[:, None] - at_m, axis=2) < 2 * FARTHEST_M))
    unlike = abs(np.log(trees.height_m[own].clip(1) / trees.height_m[other].clip(1))) > LIKE_HEIGHT
    own, other = own[~unlike & (own != other)], other[~unlike & (own != other)]
    joined = np.isin(trees.landmark, drive.landmarks_seen(frames)) & (trees.passes > 1) & ~mine
    return Stretch(frames, frame[joined], trees, frame, own, other, at_m[other] - at_m[own])


def _agreed_offset(offsets_m: Floats, voter: Floats, joined: int) -> Floats | None:
    """Among evenly spaced trees, offsets a tree apart tie, and there is no answer."""
    voters = len(np.unique(voter[np.hypot(*offsets_m.T) < FARTHEST_M]))
    if voters < FEWEST_TREES:
        return None
    peak = vote_on_offset(offsets_m, BLUR_M, FARTHEST_M)
    agreeing = len(np.unique(voter[np.hypot(*(offsets_m - peak.offset).T) < 2.5 * BLUR_M]))
    enough = agreeing >= max(FEWEST_TREES, AGREEING_SHARE * voters, joined / 2)
    return peak.offset if peak.clear and enough and np.hypot(*peak.offset) > ACROSS_M else None


def clock_offset_between_passes(drive: Drive, parts: list[Stretch], camera: int, sure: list[int]) -> float:
    """The seconds that bring a camera's trees onto those of `sure` cameras, and onto its own on the way back.

    Zero if they agree on none.
    """
    velocity = drive.velocity_m_s()
    speed = float(np.percentile(np.hypot(*velocity.T), 75))
    votes, voters, joined = [np.zeros((0, 2))], [np.zeros(0)], 0
    for part in parts:
        a, b = part.frame[part.own], part.frame[part.other]
        itself = drive.camera[b] == camera
        apart = velocity[a] - itself[:, None] * velocity[b]
        rate = np.hypot(*apart.T)
        opposed = part.earlier & (rate > 1.5 * np.hypot(*velocity[a].T))
        votes_here = (b >= 0) & (drive.camera[a] == camera) & (rate > SLOWEST_M_S)
        votes_here &= np.where(itself, opposed, np.isin(drive.camera[b], sure))
        along = (part.gap_m @ (1, 1j))[votes_here] / (apart @ (1, 1j))[votes_here]
        votes.append(np.column_stack([along.real * speed, along.imag * rate[votes_here]]))
        voters.append(part.trees.landmark[part.own[votes_here]])
        joined += len(part.joined) * bool((votes_here & itself).any())
    offset = _agreed_offset(np.concatenate(votes), np.concatenate(voters), joined)
    if offset is None or abs(offset[1]) > ACROSS_M:
        return 0.0
    return round(float(offset[0]) / speed, 2)


def shifts_onto_earlier_passes_m(drive: Drive, parts: list[Stretch]) -> Floats:
    """East and north for each frame. A stretch that meets no earlier pass moves with its neighbours."""
    shifts_m = np.full((len(drive.track) + 1, 2), np.nan)
    shifts_m[-1] = 0  # the row of other surveys' trees
    for part in parts:
        earlier = part.earlier
        offset_m = _agreed_offset(part.gap_m[earlier], part.own[earlier], len(part.joined))
        voters = len(np.unique(part.own[earlier]))
        if offset_m is not None:
            onto = part.frame[part.other[earlier & (np.hypot(*(part.gap_m - offset_m).T) < 2.5 * BLUR_M)]]
        elif len(part.joined) >= max(FEWEST_TREES, MOST * (voters + len(part.joined))):
            offset_m, onto = np.zeros(2), part.joined
        else:
            continue
        # It follows the pass that it lies on, which may itself be moved onto an earlier survey.
        shifts_m[onto] = np.nan_to_num(shifts_m[onto])
        shifts_m[part.frames] = offset_m + np.median(shifts_m[onto], axis=0)
    for start, end in pairwise(_run_ends(drive.track)):
        run = shifts_m[start:end]
        known = np.flatnonzero(np.isfinite(run[:, 0]))
        for axis in run.T:
            axis[:] = np.interp(np.arange(len(run)), known, axis[known]) if len(known) else 0
    return shifts_m[:-1]
