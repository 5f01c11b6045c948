"""Which trees of two maps are the same, when the maps' GPS errors differ.

The maps can lie further apart than the gap between trees, and the offset drifts along the way. So patches
of trees first vote on the local offset (`local_offsets`), and trees are then paired one to one with that
offset taken out (`pair_trees`). Where no offset fits, `misaligned` says so.

Positions are Earth-centred, Earth-fixed (ECEF), where a distance is in metres and no meridian is special.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from pyproj import Transformer
from scipy.spatial import cKDTree

from edge.arrays import Columns, Floats, Ints, Mask
from edge.mapping.registration import FAR_M, OffsetGrid, find_offset, one_to_one

REACH_M = 10.0  # the largest offset that two sound GPS receivers give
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

WELL_FITTING = 0.6  # of a patch's trees lie on others, or else offsets up to FAR_M are tried
# Trees in such a patch. A late clock shifts a drive along its travel, so a row's must end before a corner.
WOOD_PATCH_TREES, ROW_PATCH_TREES = 96, 24
FAR_BLUR_M = 0.8
FEWEST_FAR_VOTES, LEAST_FAR_SHARE = 5.0, 0.15  # among so many more offsets, chance does better
# A short row fits in many ways. So an offset that fits this share of it needs less lead over the next best.
MOST_FAR_SHARE, NARROW_LEAD = 0.5, 1.25
FEWEST_APART_VOTES = 7.0  # to move a map onto one that it only lies beside
# A tree lies on another if it is nearer than this share of the way to its own next neighbour, and NEAR_M.
CLOSE_ROOM = 0.35
# On shared ground, chance lays up to a third of the trees on others. It takes some trees to tell.
ALIGNED_SHARE, JUDGED_TREES, FEWEST_JUDGED = 0.45, 48, 8
# Where a map lies far off, so many neighbours must agree on the offset so well, and this share must pair.
STEADY_TREES, STEADY_M, STEADY_SHARE = 16, 4.0, 0.7
AMID_SHARE = 1 / 3  # of them must stand among the other map's trees, or else the maps only abut
ONE_SIDED = 0.6  # the length of the mean of unit vectors to trees that all lie on one side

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

    def around(self, centre_m: Floats, reach_m: float) -> Floats:
        """All the points within reach of one place."""
        near_m: Floats = self.at_m[self._tree.query_ball_point(centre_m, reach_m)]
        return near_m

    def share(self, chosen: Mask | Floats, at_m: Floats, count: int, reach_m: float) -> tuple[Floats, Ints]:
        """The share of the nearest points to each place that are chosen, and how many points that is of.

        A point may be chosen in part, with a number from 0 to 1.
        """
        shares, counts = [], []
        for part in _blocks(at_m, BLOCK * PATCH_TREES):
            distance, rows = self.nearest(part, count, reach_m)
            near = np.isfinite(distance)
            counts.append(near.sum(1))
            shares.append((np.append(chosen, False)[rows] * near).sum(1) / np.maximum(counts[-1], 1))
        return np.concatenate(shares), np.concatenate(counts)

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
    moved = PointIndex(moved_m)
    shift_m, found = _near_offsets(fixed, moved, stated_m, blur_m)
    centres_m, patch_shift_m, far = _far_offsets(fixed, moved, shift_m, blur_m)
    if far.any():
        distance, patches = PointIndex(centres_m).nearest(moved_m, 4, PATCH_REACH_M)
        patches = np.where(np.isfinite(distance), patches, patches[:, :1])
        rows = np.isfinite(distance[:, 0]) & far[patches].any(1)
        shift_m[rows] = _best_fitting(patch_shift_m[patches[rows]], moved_m[rows], fixed, moved, blur_m)
        shift_m[rows] += _mean_residual(fixed, moved_m[rows] + shift_m[rows], blur_m)
        found |= rows
    return shift_m, found


def _near_offsets(
    fixed: PointIndex, moved: PointIndex, stated_m: float, blur_m: float
) -> tuple[Floats, Mask]:
    """As `local_offsets`, up to `REACH_M`. Of several that fit, the smallest wins."""
    moved_m = moved.at_m
    shift_m = np.zeros_like(moved_m)
    found = np.zeros(len(moved_m), bool)
    voters = PointIndex(moved_m[np.isfinite(fixed.gap_m(moved_m, REACH_M))])
    if not len(voters.at_m):
        return shift_m, found
    centres_m = voters.at_m[voters.order[::TREES_A_PATCH]]
    votes = np.concatenate([_votes(fixed, part) for part in _blocks(voters.at_m, BLOCK * TREES_A_PATCH)])
    wooded = _is_wooded(moved, voters.at_m)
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


def _is_wooded(trees: PointIndex, at_m: Floats) -> Mask:
    wooded: Mask = np.isfinite(trees.nearest(at_m, WOOD_NEIGHBOURS + 1, REACH_M)[0][:, -1])
    return wooded


def _far_offsets(
    fixed: PointIndex, moved: PointIndex, shift_m: Floats, blur_m: float
) -> tuple[Floats, Floats, Mask]:
    """Looks further for each patch that `shift_m` fits badly.

    Returns the centres and offsets of the patches that now fit, and which of those offsets are new.
    """
    gap_m = fixed.gap_m(moved.at_m + shift_m, FAR_M)
    within = moved.order[np.isfinite(gap_m[moved.order])]
    voters, gap_m, shift_m = PointIndex(moved.at_m[within]), gap_m[within], shift_m[within]
    in_rows = np.flatnonzero(~_is_wooded(moved, voters.at_m))[:: ROW_PATCH_TREES // 3]
    in_woods = np.arange(len(within))[:: WOOD_PATCH_TREES // 2]
    fitting: list[tuple[Floats, Floats, bool]] = []
    for centres, size in ((in_rows, ROW_PATCH_TREES), (in_woods, WOOD_PATCH_TREES)):
        distance, members = voters.nearest(voters.at_m[centres], size, PATCH_REACH_M)
        for centre, rows, present in zip(centres.tolist(), members, np.isfinite(distance), strict=True):
            gaps_m, offset_m = gap_m[rows[present]], shift_m[centre]
            on_others = np.count_nonzero(gaps_m < 2 * blur_m)
            fits = on_others >= max(WELL_FITTING * len(gaps_m), FEWEST_FAR_VOTES)
            found_m = None if fits else _far_offset(fixed, moved, voters.at_m[centre], size, blur_m)
            if found_m is not None:
                is_new = bool(np.linalg.norm(found_m - offset_m) > NEAR_M)
                fitting.append((voters.at_m[centre], found_m, is_new))
            elif on_others >= max(WELL_FITTING * np.count_nonzero(gaps_m < REACH_M), FEWEST_FAR_VOTES):
                fitting.append((voters.at_m[centre], offset_m, False))  # it fits where the maps overlap
    centres_m, offsets_m, new = (np.array([each[n] for each in fitting]) for n in range(3))
    return centres_m, offsets_m, new


def _far_offset(
    fixed: PointIndex, moved: PointIndex, centre_m: Floats, size: int, blur_m: float
) -> Floats | None:
    """The one offset that clearly fits the patch of so many trees around the centre."""
    distance, rows = moved.nearest(centre_m, size, PATCH_REACH_M)
    patch_m, axes = moved.at_m[rows[np.isfinite(distance)]], east_north_axes(centre_m[None])[0]
    around_m = fixed.around(centre_m, float(np.linalg.norm(patch_m[-1] - centre_m)) + FAR_M + NEAR_M)
    fixed_m, moved_m = ((each - centre_m) @ axes.T for each in (around_m, patch_m))
    peak = find_offset(fixed_m, moved_m, blur_m=max(blur_m, FAR_BLUR_M), reach_m=FAR_M + NEAR_M)
    if peak.votes < max(FEWEST_FAR_VOTES, LEAST_FAR_SHARE * len(patch_m)):
        return None
    offset_m: Floats = peak.offset @ axes
    most_fit = peak.votes >= MOST_FAR_SHARE * len(patch_m)
    if _are_amid(fixed, patch_m).mean() > AMID_SHARE:  # as they lie, the maps contradict each other
        sure = peak.clear or (most_fit and peak.votes >= NARROW_LEAD * peak.runner_up)
    else:  # they may well be of two places, such as parallel streets
        sure = peak.clear and most_fit and peak.votes >= FEWEST_APART_VOTES
    return offset_m if sure else None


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


def misaligned(fixed_m: Floats, moved_m: Floats, fixed_shared: Mask, moved_shared: Mask) -> tuple[Mask, Mask]:
    """For each map, the trees around which no more of the two maps' trees coincide than chance would have.

    `moved_m` has its offset out. The masks mark the trees on ground that both surveys covered. Both maps must
    fail: where only one has many trees over, they were felled or planted, or the other survey saw badly.
    """
    if not (fixed_shared.any() and moved_shared.any()):
        return np.zeros_like(fixed_shared), np.zeros_like(moved_shared)
    maps = [(PointIndex(fixed_m), fixed_shared), (PointIndex(moved_m), moved_shared)]
    judged = []
    for (own, shared), (other, _) in (maps, maps[::-1]):
        at_m = own.at_m[shared]
        room_m = CLOSE_ROOM * own.nearest(at_m, 2, NEAR_M / CLOSE_ROOM)[0][:, 1]
        judged.append((PointIndex(at_m), other.gap_m(at_m, NEAR_M) < room_m, other))
    # A sample finds the few places that are worth judging tree by tree.
    if not any(_fail_around(judged, index.at_m[index.order[::FEWEST_JUDGED]]).any() for index, *_ in judged):
        return np.zeros_like(fixed_shared), np.zeros_like(moved_shared)
    failing = []
    for own, _ in maps:
        near = np.isfinite(np.minimum(*(index.gap_m(own.at_m, FAR_M) for index, *_ in judged)))
        near[near] = _fail_around(judged, own.at_m[near])
        failing.append(near)
    return failing[0], failing[1]


def _are_amid(trees: PointIndex, at_m: Floats) -> Mask:
    """Which places have the trees on all sides, or up and down a row."""
    amid = []
    for part in _blocks(at_m, BLOCK * PATCH_TREES):
        distance_m, rows = trees.nearest(part, FEWEST_JUDGED, PATCH_REACH_M)
        towards = (trees.at_m[rows] - part[:, None]) / np.maximum(distance_m, BLUR_M)[..., None]
        amid.append(np.linalg.norm(towards.sum(1), axis=1) < ONE_SIDED * np.isfinite(distance_m).sum(1))
    return np.concatenate(amid)


def _fail_around(judged: list[tuple[PointIndex, Mask, PointIndex]], at_m: Floats) -> Mask:
    """`judged` has each map's trees on shared ground, which of them coincide, and the other map."""
    failing = np.ones(len(at_m), bool)
    for index, coincide, other in judged:
        share, count = index.share(coincide, at_m[failing], JUDGED_TREES, PATCH_REACH_M)
        failing[failing] = (share < ALIGNED_SHARE) & (count >= FEWEST_JUDGED)
        if failing.any():
            amid = _are_amid(other, index.at_m)
            failing[failing] = index.share(amid, at_m[failing], JUDGED_TREES, PATCH_REACH_M)[0] > AMID_SHARE
    return failing
