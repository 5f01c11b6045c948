"""How far one map of trees lies from another.

The maps can lie further apart than the gap between trees, and the offset drifts along the way. So patches
of trees vote on the local offset (`local_offsets`). Where no offset fits, `misaligned` says so.
"""

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.mapping.registration import FAR_M, OffsetGrid, find_offset
from office.point_index import PointIndex, east_north_axes, in_blocks

NEAR_M = 2.0  # once aligned, two surveys seldom put a well placed tree further apart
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
AMID_SHARE = 1 / 3  # of them must stand among the other map's trees, or else the maps only abut
ONE_SIDED = 0.6  # the length of the mean of unit vectors to trees that all lie on one side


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
    votes = np.concatenate([_votes(fixed, part) for part in in_blocks(voters.at_m, BLOCK * TREES_A_PATCH)])
    wooded = _is_wooded(moved, voters.at_m)
    patch_shift_m = np.concatenate(
        [
            _patch_offsets(part, voters, votes, wooded, moved, stated_m, blur_m)
            for part in in_blocks(centres_m, BLOCK)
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
    for rows in in_blocks(disputed, BLOCK * TREES_A_PATCH):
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
    for part in in_blocks(at_m):
        distance, near = index.nearest(part, NEIGHBOURS, PATCH_REACH_M)
        present = np.isfinite(distance)[..., None]
        steps.append((remaining[near] * present).sum(1) / (present.sum(1) + 1))
    return np.concatenate(steps)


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
    samples_m = (index.at_m[index.order[:: JUDGED_TREES // 2]] for index, *_ in judged)
    if not any(_fail_around(judged, each).any() for each in samples_m):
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
    for part in in_blocks(at_m):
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
