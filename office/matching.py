"""Which trees of two maps are the same: they are paired one to one, with the maps' offset taken out."""

from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.mapping.registration import FAR_M, one_to_one
from office.alignment import (
    ALIGNED_SHARE,
    BLUR_M,
    FEWEST_JUDGED,
    NEAR_M,
    PATCH_REACH_M,
    PATCH_TREES,
    REACH_M,
    local_offsets,
)
from office.point_index import PointIndex, TreePoints

NEAR_CROWNS = 0.4  # of a crown's width: its apparent centre moves with the viewpoint
ERROR_SLACK = 1.3  # times a 95% radius, which then holds 99%
STRAY = 7.0  # times the usual gap within a pair: a box that slid along a row errs by more than it states
ROOM = 0.6  # of the way to a tree's next neighbour: past that, a match may be with that neighbour instead
CROWN_M = 1.5  # in choosing a partner, a crown e times as wide costs as much as this distance
CHANCE_SHARE = 0.35  # of the trees near another map: in a true overlap, most have a partner
PARTNERS = 3  # the nearest trees that are candidates for each
# Where a map lies far off, so many neighbours must agree on the offset so well, and this share must pair.
STEADY_TREES, STEADY_M, STEADY_SHARE = 16, 4.0, 0.7


@dataclass(frozen=True)
class Pairing:
    fixed: Ints
    """Each pair's row in the fixed map."""
    moved: Ints
    """Each pair's row in the moved map."""
    shift_m: Floats
    """For every moved tree, the offset that lays it on the fixed map."""

    def unsteady(self, moved_m: Floats) -> Mask:
        """The moved trees that lie far off, where the offset changes or fits only some of their neighbours.

        A wrong clock bends a drive's map at every corner, and doubles it where it was driven both ways.
        """
        unsteady = np.zeros(len(moved_m), bool)
        if not (far := np.linalg.norm(self.shift_m, axis=1) > REACH_M).any():
            return unsteady
        index, paired = PointIndex(moved_m), np.isin(np.arange(len(moved_m)), self.moved)
        rows = np.flatnonzero(np.isfinite(PointIndex(moved_m[far]).gap_m(moved_m, FAR_M)))
        distance_m, near = index.nearest(moved_m[rows], STEADY_TREES, PATCH_REACH_M)
        near = np.where(np.isfinite(distance_m), near, rows[:, None])
        change_m = np.linalg.norm(self.shift_m[near] - self.shift_m[rows, None], axis=2).max(1)
        unsteady[rows] = (change_m > STEADY_M) | (paired[near].mean(1) < STEADY_SHARE)
        return unsteady

    def without(self, astray: Mask, moved_m: Floats) -> "Pairing":
        """Drops the pairs of the moved trees that do not align, and then also lone pairs elsewhere."""
        if not astray.any():
            return self
        paired = np.isin(np.arange(len(moved_m)), self.moved)
        share, _ = PointIndex(moved_m).share(paired, moved_m[self.moved], FEWEST_JUDGED, PATCH_REACH_M)
        kept = ~astray[self.moved] & (share > ALIGNED_SHARE)
        return Pairing(self.fixed[kept], self.moved[kept], self.shift_m)


def pair_trees(fixed: TreePoints, moved: TreePoints) -> Pairing:
    """Aligns the moved map with the fixed one, and pairs their trees one to one."""
    if not len(fixed) or not len(moved):
        return Pairing(np.zeros(0, int), np.zeros(0, int), np.zeros_like(moved.at_m))
    index = PointIndex(fixed.at_m)
    stated_m = float(np.hypot(np.median(fixed.error_m), np.median(moved.error_m)))
    shift_m, aligned = local_offsets(index, moved.at_m, min(stated_m, REACH_M / 2))
    a, b, distance_m = index.pairs(moved.at_m + shift_m, PARTNERS, REACH_M)
    if not len(a):
        return Pairing(a, b, shift_m)

    neighbour_m = PointIndex(moved.at_m).nearest(moved.at_m, 2, 2 * REACH_M)[0][:, 1]
    within = distance_m <= _gate_m(fixed[a], moved[b], distance_m, aligned[b], neighbour_m[b])
    # Where two maps only abut, some border trees lie near others by chance, but with no common offset.
    unaligned = ~aligned[b]
    bordering = len(np.unique(b[unaligned]))
    if bordering >= PATCH_TREES and len(np.unique(b[unaligned & within])) < CHANCE_SHARE * bordering:
        within &= ~unaligned | (distance_m < BLUR_M)
    a, b, distance_m = a[within], b[within], distance_m[within]

    crown_ratio = np.maximum(fixed.crown_m[a], 0.1) / np.maximum(moved.crown_m[b], 0.1)
    chosen = one_to_one(a, b, np.hypot(distance_m, CROWN_M * np.nan_to_num(np.log(crown_ratio))))
    return Pairing(a[chosen], b[chosen], shift_m)


def _gate_m(
    fixed: TreePoints, moved: TreePoints, distance_m: Floats, aligned: Mask, neighbour_m: Floats
) -> Floats:
    """How far apart each candidate pair may be and still be one tree. Every argument has a row a pair."""
    # Alignment takes out the GPS's part of the error, which is nearly all of the best placed trees' error.
    gps_m2 = np.quantile(fixed.error_m, 0.1) ** 2 + np.quantile(moved.error_m, 0.1) ** 2
    error_m2 = np.maximum(fixed.error_m**2 + moved.error_m**2 - aligned * gps_m2, 0)
    least_m = np.fmax(NEAR_M, NEAR_CROWNS * np.fmax(fixed.crown_m, moved.crown_m))
    close_m = distance_m[aligned & (distance_m < NEAR_M)]
    scatter_m = STRAY * np.median(close_m) if len(close_m) else 0.0
    by_error_m = np.hypot(np.maximum(least_m, scatter_m), ERROR_SLACK * np.sqrt(error_m2))
    gate_m: Floats = np.maximum(least_m, np.minimum(by_error_m, ROOM * neighbour_m))
    return gate_m
