"""Finds passes along a street that lie too far apart for the map to have joined their trees.

It looks at a finished survey. The trees of each stretch, as that pass alone placed them, vote with like trees
of earlier passes. The map's own trees would not do: along an avenue, it joins each to its neighbour.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.geometry.geodesy import distances_along_m, offsets_m
from edge.mapping.landmarks import Landmarks
from edge.mapping.map import REACH_M
from edge.mapping.registration import FAR_M, vote_on_offset
from edge.telemetry.track import Track

FARTHEST_M = 1.1 * FAR_M  # so that an offset at the limit keeps all its votes
STRETCH_M = 300.0  # holds enough trees to vote, and is short enough for one offset
PAUSE_S = 20.0  # after it, a receiver may have another error
BLUR_M = 0.9  # how well two passes agree along a stretch, once their offset is taken out
LIKE_HEIGHT = 0.3  # the log ratio within which two passes measure one tree's height
FEWEST_TREES = 8  # fewer agree by chance, where a survey goes on from the end of another
AGREEING_SHARE = 0.5  # of the trees that vote: two streets planted alike reach a third by chance
ASTRAY_SHARE = 0.3  # passes that lie together agree on more, however rough their boxes
AGREEING_M = 2.5 * BLUR_M
OWN_PASS_M = 3 * FARTHEST_M  # of travel, within which another tree is only the next one along the row
SLOWEST_M_S = 0.5  # of two passes against each other, for a clock to move their trees apart
ACROSS_M = 3.0  # a clock moves trees only along the street, so only the GPS puts them this far across it
JOINED_M = 4.0  # the map joins passes that are this close by itself, and averages them


@dataclass(frozen=True)
class Drive:
    """A survey's frames, in the order in which they were mapped."""

    track: Track
    camera: Ints
    first_sighting: Ints
    end_sighting: Ints

    @cached_property
    def travelled_m(self) -> Floats:
        """At each frame, by the first camera's track."""
        own = np.flatnonzero(self.camera == self.camera[0])
        along_m = distances_along_m(self.track.take(own).path_m())
        travelled_m: Floats = np.interp(np.arange(len(self.track)), own, along_m)
        return travelled_m

    @cached_property
    def run_ends(self) -> list[int]:
        """The rows at which the survey starts, goes on after a pause, and ends."""
        return [0, *(np.flatnonzero(np.diff(self.track.time_s) > PAUSE_S) + 1).tolist(), len(self.track)]

    def frame_of(self, landmarks: Landmarks) -> Ints:
        """The frame that first saw each, or -1 if it was another survey's."""
        frame = np.searchsorted(self.first_sighting, landmarks.landmark, "right") - 1
        return np.where((frame >= 0) & (landmarks.landmark < self.end_sighting[frame]), frame, -1)

    def velocity_m_s(self) -> Floats:
        """As east + north * 1j, over two seconds around each frame."""
        velocity, path_m = np.zeros(len(self.track), complex), self.track.path_m() @ (1, 1j)
        for camera in np.unique(self.camera):
            own = self.camera == camera
            time_s = self.track.time_s[own]
            step = np.interp(time_s + 1, time_s, path_m[own]) - np.interp(time_s - 1, time_s, path_m[own])
            velocity[own] = np.nan_to_num(step) / 2
        return velocity


@dataclass(frozen=True)
class Stretch:
    """Consecutive frames. The arrays have a row for each pair of one of their trees and its possible twin."""

    frames: slice
    tree: Ints
    """Its own tree's landmark."""
    frame: Ints
    twin_frame: Ints
    """`Drive.frame_of` the two."""
    gap_m: Floats
    """From its own tree to the twin."""
    earlier: Mask
    """Whether the twin is of an earlier pass, and not of a later one or of the same."""

    @property
    def doubled(self) -> int:
        """How many of its trees stand among an earlier pass's, if few of them lie on one."""
        near = self.earlier & (np.hypot(*self.gap_m.T) < REACH_M)
        count = len(np.unique(self.tree[near]))
        if count < FEWEST_TREES:
            return 0
        offset_m = vote_on_offset(self.gap_m[near], BLUR_M, REACH_M).offset
        agreeing = _agreeing(self.gap_m[near] - offset_m, self.tree[near])
        return count if agreeing < ASTRAY_SHARE * count else 0


def stretches(drive: Drive, near: Callable[[Floats, float], Landmarks]) -> Iterator[Stretch]:
    """`near` finds single passes' landmarks within a reach of some positions."""
    positions, travelled_m = np.column_stack([drive.track.latitude, drive.track.longitude]), drive.travelled_m
    for start, end in pairwise(drive.run_ends):
        count = max(round((travelled_m[end - 1] - travelled_m[start]) / STRETCH_M), 1)
        cuts = np.searchsorted(travelled_m, np.linspace(travelled_m[start], travelled_m[end - 1], count + 1))
        for first, last in pairwise(np.unique([start, *cuts[1:-1], end]).tolist()):
            sparse = first + np.unique(travelled_m[first:last] // (2 * REACH_M), return_index=True)[1]
            yield _stretch(
                drive, slice(first, last), start, near(positions[sparse], FARTHEST_M + 2 * REACH_M)
            )


def _stretch(drive: Drive, frames: slice, run_start: int, trees: Landmarks) -> Stretch:
    trees = trees[trees.landmark < drive.end_sighting.max()]  # later surveys are moved onto this one
    origin = float(drive.track.latitude[frames.start]), float(drive.track.longitude[frames.start])
    at_m, frame = offsets_m(origin, trees.positions), drive.frame_of(trees)
    mine = np.flatnonzero((frame >= frames.start) & (frame < frames.stop))
    own, twin = np.nonzero(np.linalg.norm(at_m[mine, None] - at_m, axis=2) < 2 * FARTHEST_M)
    own = mine[own]
    unlike = abs(np.log(trees.height_m[own].clip(1) / trees.height_m[twin].clip(1))) > LIKE_HEIGHT
    own, twin = own[~unlike & (own != twin)], twin[~unlike & (own != twin)]
    behind_m = drive.travelled_m[frame[own]] - drive.travelled_m[frame[twin]]
    earlier = (frame[twin] < run_start) | (behind_m > OWN_PASS_M)
    return Stretch(frames, trees.landmark[own], frame[own], frame[twin], at_m[twin] - at_m[own], earlier)


def _agreeing(misfit_m: Floats, tree: Ints) -> int:
    return len(np.unique(tree[np.hypot(*misfit_m.T) < AGREEING_M]))


def _agreed_offset(offsets_m: Floats, tree: Ints) -> Floats | None:
    """Among evenly spaced trees, offsets a tree apart tie. The answer is then zero if that fits, or none."""
    enough = max(FEWEST_TREES, AGREEING_SHARE * len(np.unique(tree[np.hypot(*offsets_m.T) < FARTHEST_M])))
    if len(offsets_m) < enough:
        return None
    far, near = (vote_on_offset(offsets_m, BLUR_M, reach_m) for reach_m in (FARTHEST_M, JOINED_M))
    if far.clear and np.hypot(*far.offset) > JOINED_M and _agreeing(offsets_m - far.offset, tree) >= enough:
        return far.offset
    return np.zeros(2) if _agreeing(offsets_m - near.offset, tree) >= enough else None


def clock_offset_between_passes(drive: Drive, parts: list[Stretch], camera: int, sure: list[int]) -> float:
    """The seconds that bring a camera's trees onto those of `sure` cameras, and onto its own on the way back.

    Zero if they agree on none.
    """
    velocity = drive.velocity_m_s()
    speed = float(np.percentile(abs(velocity), 75))
    votes, voters = [np.zeros((0, 2))], [np.zeros(0)]
    for part in parts:
        own, twin = part.frame, part.twin_frame
        itself = drive.camera[twin] == camera
        apart = velocity[own] - itself * velocity[twin]
        opposed = part.earlier & (abs(apart) > 1.5 * abs(velocity[own]))
        voting = (twin >= 0) & (drive.camera[own] == camera) & (abs(apart) > SLOWEST_M_S)
        voting &= np.where(itself, opposed, np.isin(drive.camera[twin], sure))
        gap_s = part.gap_m[voting] @ (1, 1j) / apart[voting]  # the real part is along the street
        votes.append(np.column_stack([gap_s.real * speed, gap_s.imag * abs(apart[voting])]))
        voters.append(part.tree[voting])
    offset_m = _agreed_offset(np.concatenate(votes), np.concatenate(voters))
    if offset_m is None or not offset_m.any() or abs(offset_m[1]) > ACROSS_M:
        return 0.0
    return round(float(offset_m[0]) / speed, 2)


def shifts_onto_earlier_passes_m(drive: Drive, parts: list[Stretch]) -> Floats:
    """East and north for each frame. A stretch that meets no earlier pass moves with its neighbours."""
    shifts_m = np.full((len(drive.track) + 1, 2), np.nan)
    shifts_m[-1] = 0  # the row of other surveys' trees
    for part in parts:
        twin_frame = part.twin_frame[part.earlier]
        gap_m = part.gap_m[part.earlier] + np.nan_to_num(shifts_m[twin_frame])
        offset_m = _agreed_offset(gap_m, part.tree[part.earlier])
        if offset_m is not None:
            onto = twin_frame[np.hypot(*(gap_m - offset_m).T) < AGREEING_M]
            shifts_m[onto] = np.nan_to_num(shifts_m[onto])  # what it is laid on must stay
            shifts_m[part.frames] = offset_m
    for start, end in pairwise(drive.run_ends):
        run = shifts_m[start:end]
        known = np.flatnonzero(np.isfinite(run[:, 0]))
        for axis in run.T:
            axis[:] = np.interp(np.arange(len(run)), known, axis[known]) if len(known) else 0
    return shifts_m[:-1]
