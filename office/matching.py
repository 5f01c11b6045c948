"""Which trees of two maps are the same, when the maps' GPS errors differ.

The maps can lie further apart than the gap between trees, and the offset drifts along the way. So patches
of trees first vote on the local offset (`local_offsets`), and trees are then paired one to one with that
offset taken out (`pair_trees`).

Positions are Earth-centred, Earth-fixed (ECEF), where a distance is in metres and no meridian is special.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from pyproj import Transformer
from scipy.spatial import cKDTree

from edge.arrays import Columns, Floats, Ints, Mask
from edge.mapping.registration import OffsetGrid, one_to_one

REACH_M = 10.0  # the largest offset that is found
BLUR_M = 0.6  # how well two surveys agree on a tree, once their offset is out
PATCH_TREES, PATCH_REACH_M = 48, 400.0  # enough for a clear vote, within the GPS's memory at a van's speed
TREES_A_PATCH = 12  # so patches overlap fourfold
CANDIDATES = 24  # all that are within reach, up to 750 trees a hectare
FEWEST_VOTES, LEAST_SHARE, CHANCE_SIGMAS = 2.8, 0.15, 5.0  # that a patch's best offset needs
# In a wood, an offset past the stated errors needs this share: two blocks' border rows fit by chance.
FAR_SHARE, WOOD_NEIGHBOURS = 0.4, 4  # a tree with so many within reach is in a wood, not in a row
FAR_WEIGHT = 0.6  # of votes for an offset past the stated errors: planted rows put near ties a tree away
NEIGHBOURS = 10  # that refine a tree's offset
BLOCK = 512  # patches at once, which bounds the memory
GRID_STEP_M = 0.5  # finer than the blur
_GRID = OffsetGrid(GRID_STEP_M, REACH_M)

NEAR_M = 2.0  # once aligned, two surveys seldom put a well placed tree further apart
NEAR_CROWNS = 0.4  # of a crown's width: its apparent centre moves with the viewpoint
ERROR_SLACK = 1.3  # times a 95% radius, which then holds 99%
STRAY = 7.0  # times the usual gap within a pair: a box that slid along a row errs by more than it states
ROOM = 0.6  # of the way to a tree's next neighbour: past that, a match may be with that neighbour instead
CROWN_M = 1.5  # in choosing a partner, a crown e times as wide costs as much as this distance
CHANCE_SHARE = 0.35  # of the trees near another map: in a true overlap, most have a partner
PARTNERS = 3  # the nearest trees that are candidates for each


@dataclass
class TreePoints(Columns):
    """What matching needs to know of each tree."""

    at_m: Floats
    """ECEF, (N, 3)."""
    error_m: Floats
    crown_m: Floats
    """NaN where unknown."""


@cache
def _ecef_transformer() -> Transformer:
    return Transformer.from_crs(4979, 4978)


def to_ecef(positions: Floats) -> Floats:
    """From rows of latitude and longitude, on the ellipsoid."""
    latitude, longitude = positions.T.tolist()  # pyproj takes an array of one for a scalar
    return np.column_stack(_ecef_transformer().transform(latitude, longitude, [0.0] * len(positions)))


def from_ecef(at_m: Floats) -> Floats:
    """To rows of latitude and longitude."""
    x, y, z = at_m.T.tolist()
    return np.column_stack(_ecef_transformer().transform(x, y, z, direction="INVERSE")[:2])


def east_north_axes(at_m: Floats) -> Floats:
    """(N, 2, 3): east and north, to within the fifth of a degree by which the Earth is no sphere."""
    up = at_m / np.linalg.norm(at_m, axis=1, keepdims=True)
    longitude = np.arctan2(up[:, 1], up[:, 0])
    east = np.column_stack([-np.sin(longitude), np.cos(longitude), np.zeros(len(up))])
    return np.stack([east, np.cross(up, east)], 1)


class PointIndex:
    """A k-d tree, for finding the points near others."""

    def __init__(self, at_m: Floats) -> None:
        self.at_m = at_m
        self._tree = cKDTree(at_m, balanced_tree=False)

    @property
    def order(self) -> Ints:
        """An order of the points in which neighbours stay together."""
        order: Ints = self._tree.indices
        return order

    def nearest(self, at_m: Floats, count: int, reach_m: float) -> tuple[Floats, Ints]:
        """Distances and rows, (N, count). Where there are too few, the distance is infinite and the row 0."""
        distance, rows = self._tree.query(at_m, range(1, count + 1), distance_upper_bound=reach_m)
        return distance, np.where(np.isfinite(distance), rows, 0)

    def gap_m(self, at_m: Floats, reach_m: float) -> Floats:
        """The distance to the nearest point, or infinity if none is within reach."""
        gap: Floats = self._tree.query(at_m, distance_upper_bound=reach_m)[0]
        return gap

    def pairs(self, at_m: Floats, count: int, reach_m: float) -> tuple[Ints, Ints, Floats]:
        """Rows of the index, rows of the points, and the distances between them."""
        distance, rows = self.nearest(at_m, count, reach_m)
        near = np.isfinite(distance)
        return rows[near], np.nonzero(near)[0], distance[near]


def local_offsets(
    fixed: PointIndex, moved_m: Floats, stated_m: float, blur_m: float = BLUR_M
) -> tuple[Floats, Mask]:
    """What to add to each moved tree to lay it on the fixed map, and for which trees that was found.

    `stated_m` is the two maps' joint position error, and `blur_m` their scatter once they are aligned.
    """
    shift_m = np.zeros_like(moved_m)
    found = np.zeros(len(moved_m), bool)
    voters = PointIndex(moved_m[np.isfinite(fixed.gap_m(moved_m, REACH_M))])
    if not len(voters.at_m):
        return shift_m, found
    moved = PointIndex(moved_m)
    centres_m = voters.at_m[voters.order[::TREES_A_PATCH]]
    votes = np.concatenate([_votes(fixed, part) for part in _blocks(voters.at_m, BLOCK * TREES_A_PATCH)])
    wooded = np.isfinite(moved.nearest(voters.at_m, WOOD_NEIGHBOURS + 1, REACH_M)[0][:, -1])
    patch_shift_m = np.concatenate(
        [
            _patch_offsets(part, voters, votes, wooded, moved, stated_m, blur_m)
            for part in _blocks(centres_m, BLOCK)
        ]
    )
    clear = np.isfinite(patch_shift_m[:, 0])
    if not clear.any():
        return shift_m, found

    distance, patches = PointIndex(centres_m[clear]).nearest(moved_m, 3, PATCH_REACH_M)
    found = np.isfinite(distance[:, 0])
    patches = np.where(np.isfinite(distance), patches, patches[:, :1])[found]
    shift_m[found] = _best_fitting(patch_shift_m[clear][patches], moved_m[found], fixed, moved, blur_m)
    shift_m[found] += _mean_residual(fixed, moved_m[found] + shift_m[found], blur_m)
    return shift_m, found


def nearest_offset_m(known_m: Floats, shift_m: Floats, at_m: Floats) -> Floats:
    """The offset between two maps at each place, taken from the nearest place where it is known."""
    if not len(known_m):
        return np.zeros_like(at_m)
    distance, nearest = PointIndex(known_m).nearest(at_m, 1, PATCH_REACH_M)
    offset_m: Floats = shift_m[nearest[:, 0]] * np.isfinite(distance)
    return offset_m


def _blocks(rows: Floats, size: int) -> list[Floats]:
    return np.split(rows, range(size, len(rows), size))


def _votes(fixed: PointIndex, at_m: Floats) -> Ints:
    """Each tree votes for the grid cell of the offset to each of its neighbours on the fixed map."""
    distance, rows = fixed.nearest(at_m, CANDIDATES, REACH_M)
    east_north_m = (fixed.at_m[rows] - at_m[:, None]) @ east_north_axes(at_m).swapaxes(1, 2)
    return np.where(np.isfinite(distance), _GRID.cells(east_north_m), _GRID.no_vote).astype(np.int16)


def _smoothed(tally: Floats, blur_m: float) -> Floats:
    """Each patch's votes under a Gaussian blur, as one row of cells."""
    steps_m = np.arange(_GRID.side) * GRID_STEP_M
    kernel = _gaussian(steps_m[:, None] - steps_m, blur_m).astype(np.float32)
    smoothed: Floats = (kernel @ tally @ kernel).reshape(len(tally), -1)
    return smoothed


def _gaussian(distance_m: Floats, blur_m: float) -> Floats:
    """It is cut off at four sigmas, since subnormal floats are slow."""
    return np.where(abs(distance_m) < 4 * blur_m, np.exp(-0.5 * (distance_m / blur_m) ** 2), 0)


def _patch_offsets(
    centres_m: Floats,
    voters: PointIndex,
    votes: Ints,
    wooded: Mask,
    moved: PointIndex,
    stated_m: float,
    blur_m: float,
) -> Floats:
    """The offset that wins the vote of the patch around each centre, or NaN where none wins clearly."""
    patches = np.arange(len(centres_m))
    distance, members = voters.nearest(centres_m, PATCH_TREES, PATCH_REACH_M)
    present = np.isfinite(distance)
    size = present.sum(1)
    tally = _GRID.tally(votes[members[present]], np.nonzero(present)[0][:, None], len(patches))
    support = _smoothed(tally, blur_m)
    length_m = np.hypot(*_GRID.offsets(np.arange(_GRID.no_vote)).T)
    prior = np.interp(length_m, (0, stated_m, REACH_M), (1, FAR_WEIGHT, FAR_WEIGHT**2))
    best = (support * prior).argmax(1)
    peak = support[patches, best]

    # The ring about a peak shows what chance gives there: at a map's edge, far more on one side.
    chance = np.maximum(_smoothed(tally, 3 * blur_m)[patches, best] - peak, 0) / 8
    doubt = np.interp(length_m[best], (stated_m / 2, stated_m), (0, 1))
    doubt *= np.interp((wooded[members] & present).sum(1) / size, (0.2, 0.6), (0, 1))
    share = LEAST_SHARE + doubt * (FAR_SHARE - LEAST_SHARE)
    needed = np.maximum(share * size, chance + CHANCE_SIGMAS * np.sqrt(chance / 2))
    clear = peak >= np.maximum(needed, FEWEST_VOTES)
    shift: Floats = (_GRID.offsets(best)[:, None] @ east_north_axes(centres_m))[:, 0]

    # Two blocks of one plantation fit wherever a step of its grid lays them over one another.
    far = np.flatnonzero(clear & (length_m[best] > 4 * blur_m))
    for sign in (1, -1):
        stepped = voters.at_m[members[far]] + sign * shift[far, None]
        alike = _gaussian(moved.gap_m(stepped, 4 * blur_m), blur_m) * present[far]
        clear[far] &= alike.sum(1) < FAR_WEIGHT * peak[far]
    shift[~clear] = np.nan
    return shift


def _best_fitting(
    choices_m: Floats, at_m: Floats, fixed: PointIndex, moved: PointIndex, blur_m: float
) -> Floats:
    """Chooses among the offsets of each tree's nearest patches.

    Where they disagree, as at the seam of two passes, the best fit to the tree and its neighbours wins.
    """
    chosen = choices_m[:, 0].copy()
    disputed = np.flatnonzero(np.ptp(choices_m, axis=1).max(1) > 2 * blur_m)
    for rows in _blocks(disputed, BLOCK * TREES_A_PATCH):
        distance, near = moved.nearest(at_m[rows], NEIGHBOURS // 2, PATCH_REACH_M)
        tried = moved.at_m[near][:, None] + choices_m[rows, :, None]
        fit = _gaussian(fixed.gap_m(tried, 4 * blur_m), blur_m) / (1 + distance[:, None] / REACH_M)
        chosen[rows] = choices_m[rows, fit.sum(2).argmax(1)]
    return chosen


def _mean_residual(fixed: PointIndex, at_m: Floats, blur_m: float) -> Floats:
    """The mean offset that remains between the nearest paired trees, which refines the voted one."""
    rows, matched, _ = fixed.pairs(at_m, 1, 3 * blur_m)
    if not len(matched):
        return np.zeros_like(at_m)
    remaining, index, steps = fixed.at_m[rows] - at_m[matched], PointIndex(at_m[matched]), []
    for part in _blocks(at_m, BLOCK * PATCH_TREES):
        distance, near = index.nearest(part, NEIGHBOURS, PATCH_REACH_M)
        present = np.isfinite(distance)[..., None]
        steps.append((remaining[near] * present).sum(1) / (present.sum(1) + 1))
    return np.concatenate(steps)


@dataclass(frozen=True)
class Pairing:
    fixed: Ints
    """Each pair's row in the fixed map."""
    moved: Ints
    """Each pair's row in the moved map."""
    shift_m: Floats
    """For every moved tree, the offset that lays it on the fixed map."""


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
