"""Decides which of a solved flight's crowns are trees, by how often they were boxed and by the surface."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Columns, Floats, Ints, Mask
from edge.mapping.evidence import OPTIMISM, greatest, pooled_votes
from edge.mapping.grouping import (
    CENTRE_DEPTH,
    RANGE_SIGMA_M,
    SIZE_NOISE,
    SLANT_POWER,
    Boxes,
    Crowns,
    SolvedSightings,
    fit_crowns,
    group_boxes,
    within,
)
from edge.mapping.landmarks import FRAME_BITS, VAGUEST_M, Landmarks
from edge.reconstruction.relief import DOME_RADII_M, Surface

# A crown's support is its mean score over the frames that show it, with a miss counting as zero.
LEAST_SUPPORT, GLIMPSE_SUPPORT = 0.25, 0.03
DOUBT = 1.0  # misses that every crown is charged with, so that one lucky box counts for less than several
# Misses count only by this power for a crown that the surface shows too; for a sapling, which hardly shows
# at a detector's scale; and for a plainly sick one, which detectors miss most and foresters want most.
FORGIVING_POWER = 0.4
PLAINLY_SICK = 0.8  # of its votes. A crown with fewer looks enough like a tree to be boxed as one
CUT_WEIGHT = 0.4  # of a frame whose edge cuts the crown, whether it boxed it or not
STANDING_WORTH, FLAT_WORTH = 1.25, 0.4  # for a crown that stands above the ground, and one that lies on it
SUMMIT_WORTH = 2.0  # for one that is a mound of its own
FLAT_SICK_WORTH = 0.25  # bare soil, rocks and mulch look dead from every side
GREEN_SHARE = 0.4  # of the usual crown's greenness: a flat place with less is a stain, a shadow or a drain
LEAST_GREEN, FEWEST_GREEN = 0.05, 5  # if the usual crown is greyer, or so few show it, colour says nothing
# A crown whose standard error is above this, and this many times the usual, lies far outside the flight's
# ground. A sick one may be twice as vague.
FRINGE_M, FRINGE_RATIO = 3.5, 3.0

# The surface at a crown. Shares are of its radius.
TOP_REACH, AROUND = 0.7, 1.3  # within which its top lies, and at which its surroundings do
FLAT_M, STANDING_M = 1.0, 2.0  # its top above the ground
LIFTED_M = (0.5, 10.0)  # its boxes' centre above the surface, for a bare crown. Higher, rays met by chance
SMOOTH_M = 0.3  # a surface that is less rough is no foliage
SUMMIT_RING = 0.5  # of the ring around a mound of its own, which lies lower. One in a row touches two others
SMALLEST_SEEN_M = 1.5  # the radius under which a crown may not show in the surface
EVEN_CANOPY = 10  # well-boxed crowns that lie flat: so many are no mistake
LOWEST_M, SQUATTEST = 1.2, 0.4  # a height under this, or this share, is a canopy's bump

# Parts of a wide crown. Shares are of its radius.
ONE_CROWN = 0.75  # centres this close are one tree
PART_REACH, PART_SIZE = 0.95, 0.6  # where a part may lie, and its largest radius
WHOLE_LEAD = 0.5  # of a part's support, which the whole needs to take it in
LUMP_REACH, LUMP_SIZE = 1.15, 0.5  # the same for a lump of a dome in the surface
RIM_REACH, RIM_SIZE = 1.2, 0.7  # the same for a lump on its rim, but the reach is of both their radii
WEAK_SUPPORT = 0.5  # a crown with more is boxed too steadily to be such a lump
SUMMIT_M = 2.0  # by which a tree of its own stands above most of what is around it


def _supports(
    frames: Sequence[SolvedSightings], boxes: Boxes, crown: Ints, crowns: Crowns
) -> tuple[Floats, Floats]:
    """Each crown's support, and what that would be if its misses were forgiven."""
    scores, chances, steepest = np.zeros((3, len(crowns)))
    starts = np.searchsorted(boxes.frame, np.arange(len(frames) + 1))
    for frame, start, end in zip(frames, starts, starts[1:], strict=False):
        towards = frame.solved.placement.position_m - crowns.centre_m
        weight = np.maximum(towards[:, 2] / (np.linalg.norm(towards, axis=1) + 1e-6), 0.1) ** SLANT_POWER
        boxed, inset_m = crown[start:end], frame.inset_m(crowns.centre_m)
        shown, cut = (inset_m > 0) & (not frame.blind), inset_m < crowns.radius_m
        shown[boxed], cut[boxed] = True, boxes.cut[start:end]
        steepest = np.maximum(steepest, weight * shown)
        weight *= np.where(cut, CUT_WEIGHT, 1.0)
        chances += weight * shown
        scores[boxed] += weight[boxed] * boxes.score[start:end]
    fewer, doubt = steepest * (chances / steepest) ** FORGIVING_POWER, DOUBT * np.sqrt(steepest)
    return scores / (chances + doubt), scores / (fewer + doubt)


@dataclass
class Relief(Columns):
    """What the surface and the boxes' own parallax say of each crown. NaN where they say nothing."""

    top_m: Floats
    ground_m: Floats
    flat: Mask
    """It lies in a smooth surface: a lawn, a shadow, a puddle or a roof."""
    standing: Mask
    summit: Mask
    """It stands, and is a mound of its own in the surface."""
    green: Floats
    """Its greenness in the mosaic, as a share of the usual crown's."""


def _relief(boxes: Boxes, crown: Ints, crowns: Crowns, sick: Mask, surface: Surface | None) -> Relief:
    count = len(crowns)
    top_m = ground_m = roughness_m = ring = green = np.full(count, np.nan)
    if surface:
        top_m = surface.tops_m(crowns.centre_m, TOP_REACH * crowns.radius_m)
        ground_m = surface.ground_m(crowns.centre_m)
        roughness_m = surface.roughness_m(crowns.centre_m, AROUND * np.maximum(crowns.radius_m, 1.0))
        ring = surface.summit_shares(crowns.centre_m, crowns.radius_m)
        green = _green_shares(surface.greens(crowns.centre_m, crowns.radius_m), (crowns.views > 2) & ~sick)
    by_rays = fit_crowns(replace(boxes, range_sigma_m=boxes.range_m), crown)
    lowest_m = by_rays.centre_m[:, 2] - np.sqrt(by_rays.covariance[:, 2, 2])
    # The surface passes under a bare or thin crown, but its boxes still move as something tall does.
    in_the_air = lowest_m > top_m + LIFTED_M[1]
    lifted = (lowest_m > top_m + LIFTED_M[0]) & ~in_the_air
    boxed_top_m = (
        np.where(lifted, by_rays.centre_m[:, 2], crowns.centre_m[:, 2]) + CENTRE_DEPTH * crowns.radius_m
    )
    smooth = (roughness_m < SMOOTH_M) | (top_m - ground_m < FLAT_M) | in_the_air
    trusted = lifted | (np.isnan(top_m) & (by_rays.covariance[:, 2, 2] < RANGE_SIGMA_M**2))
    top_m = np.where(trusted | np.isnan(top_m), boxed_top_m, top_m)
    ground_m = np.where(trusted | np.isfinite(roughness_m) | (top_m != boxed_top_m), ground_m, np.nan)
    standing = lifted | (~smooth & (top_m - ground_m > STANDING_M))
    return Relief(top_m, ground_m, smooth & ~lifted, standing, standing & (ring > SUMMIT_RING), green)


def _green_shares(green: Floats, usual: Mask) -> Floats:
    """Against the `usual` crowns', since cameras and haze differ. NaN if those are not green either."""
    known = green[usual & np.isfinite(green)]
    usual_green = float(np.median(known)) if len(known) >= FEWEST_GREEN else 0.0
    return green / (usual_green if usual_green > LEAST_GREEN else math.nan)


def _weighed_by_relief(
    crowns: Crowns, strict: Floats, lenient: Floats, relief: Relief, sickness: Floats
) -> Floats:
    """The support that each crown is judged by, from the two of `_supports`."""
    large, sick = crowns.radius_m > SMALLEST_SEEN_M, sickness > 0.5
    support = np.where(((sickness > PLAINLY_SICK) & ~relief.flat) | relief.summit, lenient, strict)
    sure = large & (support > LEAST_SUPPORT) & (crowns.views > 1)
    if np.count_nonzero(relief.flat & sure) >= max(np.count_nonzero(sure) / 2, EVEN_CANOPY):
        return support  # the canopy itself is even, as a young plantation's is
    green, grey = relief.green >= GREEN_SHARE, relief.green < GREEN_SHARE
    cases = [
        (relief.flat & sick, FLAT_SICK_WORTH * support),
        (relief.flat & (large | grey), FLAT_WORTH * support),
        (relief.flat & green & (crowns.views > 1), lenient),  # a sapling
        (relief.summit & ~sick & ~grey, SUMMIT_WORTH * support),
        (relief.standing, STANDING_WORTH * support),
    ]
    return np.select([where for where, _ in cases], [then for _, then in cases], support)


def _owners(crowns: Crowns, support: Floats, sick: Mask) -> Ints:
    """The row of the tree that each crown is, or is a part of.

    A detector boxes a wide crown whole in one frame and in parts in the next, and now and then twice at once.
    """
    order = np.argsort(crowns.centre_m[:, 0], kind="stable")
    east_m, reach_m = crowns.centre_m[order, 0], PART_REACH * crowns.radius_m
    first, end = (np.searchsorted(east_m, crowns.centre_m[:, 0] + side * reach_m) for side in (-1, 1))
    wide = np.repeat(np.arange(len(crowns)), end - first)
    other = order[np.arange(len(wide)) + np.repeat(end - np.cumsum(end - first), end - first)]
    apart = (
        np.linalg.norm(crowns.centre_m[wide, :2] - crowns.centre_m[other, :2], axis=1) / crowns.radius_m[wide]
    )
    size = crowns.radius_m[other] / crowns.radius_m[wide]
    near = (apart < PART_REACH) & (size <= 1) & (wide != other)
    wide, other, apart, size = wide[near], other[near], apart[near], size[near]

    part = size < PART_SIZE
    # A sick crown is a tree of its own, even in the box of a wide healthy one.
    joined = np.where(
        part, ~(sick[other] & ~sick[wide] & (support[other] > LEAST_SUPPORT)), apart < ONE_CROWN
    )
    lead = support[wide] / np.where(part, WHOLE_LEAD, 1.0) > support[other]
    joined &= lead | (apart < ONE_CROWN)
    winner, loser = np.where(lead, wide, other)[joined], np.where(lead, other, wide)[joined]
    owner, owns = np.arange(len(crowns)), np.zeros(len(crowns), bool)
    rank = np.lexsort((apart[joined], -support[winner] / np.where((part & lead)[joined], WHOLE_LEAD, 1.0)))
    for tree, taken in zip(winner[rank].tolist(), loser[rank].tolist(), strict=True):
        if owner[tree] == tree and owner[taken] == taken:
            owner[taken] = tree
            if owns[taken]:
                owner[owner == taken] = tree
            owns[tree] = True
    return owner


def _gathered_on_domes(
    owner: Ints, crowns: Crowns, relief: Relief, support: Floats, surface: Surface
) -> Ints:
    """New owners, with the lumps of each dome as one tree. If no box took in all of it, a lump is resized."""
    tall = surface.clear_shares(crowns.centre_m, AROUND * crowns.radius_m, relief.top_m - SUMMIT_M) > 0.8
    for centre_m, radius_m in zip(*surface.domes(), strict=True):
        apart, size = np.hypot(*(crowns.centre_m[:, :2] - centre_m).T) / radius_m, crowns.radius_m / radius_m
        trees = (owner == np.arange(len(owner))) & (support > 0)
        lumps = np.flatnonzero(trees & (apart < LUMP_REACH) & (size < LUMP_SIZE) & ~tall)
        wholes = np.flatnonzero(trees & (apart < ONE_CROWN) & (size >= LUMP_SIZE))
        if len(wholes):
            tree = wholes[support[wholes].argmax()]
        elif len(lumps) > 1:
            tree = lumps[support[lumps].argmax()]
            crowns.centre_m[tree, :2], crowns.radius_m[tree] = centre_m, radius_m
            relief.top_m[tree] = relief.top_m[lumps].max()
        else:
            continue
        owner = np.where(np.isin(owner, lumps), tree, owner)
    return owner


def _with_rims(owner: Ints, crowns: Crowns, relief: Relief, support: Floats, sick: Mask) -> Ints:
    """New owners, with each wide tree taking in the weak crowns that lean on it and have no mound.

    Boxes of a whole wide crown fall short of its outer boughs, which are then boxed by themselves.
    """
    pooled, radius_m = np.bincount(owner, support, len(owner)), crowns.radius_m
    weak = np.flatnonzero((pooled > 0) & (pooled < WEAK_SUPPORT) & ~relief.summit & ~relief.flat)
    wide = np.flatnonzero((pooled >= LEAST_SUPPORT) & (radius_m > DOME_RADII_M[0]))
    places_m, taken_by = crowns.centre_m @ (1, 1j, 0), np.arange(len(owner))
    for tree in wide[np.argsort(-pooled[wide], kind="stable")].tolist():
        lumps = abs(places_m[weak] - places_m[tree]) < RIM_REACH * (radius_m[weak] + radius_m[tree])
        lumps &= (radius_m[weak] < RIM_SIZE * radius_m[tree]) & (pooled[weak] < pooled[tree])
        lumps &= (sick[tree] | ~sick[weak]) & (taken_by[tree] == tree)
        taken_by[weak[lumps]], weak = tree, weak[~lumps]
    return taken_by[owner]


def _glimpsed(crowns: Crowns, support: Floats, sure: Mask) -> Mask:
    """Crowns that are too weak for the map, but whose places a comparison must not call empty."""
    glimpsed: Mask = ~sure & (support >= GLIMPSE_SUPPORT)
    weak, trees = crowns[glimpsed], crowns[sure]
    apart_m = abs((weak.centre_m @ (1, 1j, 0))[:, None] - trees.centre_m @ (1, 1j, 0))
    glimpsed[glimpsed] = (apart_m > ONE_CROWN * np.maximum(weak.radius_m[:, None], trees.radius_m)).all(1)
    return glimpsed


@dataclass(frozen=True)
class MappedCrowns:
    trees: Landmarks
    """With unconfirmed ones. Without their latitude, longitude, altitude and survey."""
    top_m: Floats
    """East, north and up."""
    sighting: Ints
    tree: Ints
    """Each sighting's row."""

    def only(self, kept: Mask) -> "MappedCrowns":
        member = kept[self.tree]
        tree = (kept.cumsum() - 1)[self.tree[member]]
        return MappedCrowns(self.trees[kept], self.top_m[kept], self.sighting[member], tree)


def map_crowns(
    frames: Sequence[SolvedSightings], surface: Surface | None, bounds_m: Floats, sick_labels: Mask
) -> MappedCrowns | None:
    """The trees between this west, south, east and north, from all the frames that show that ground."""
    if not (grouped := group_boxes(frames, surface, bounds_m)):
        return None
    boxes, crown = grouped
    crowns = fit_crowns(boxes, crown)
    votes = pooled_votes(boxes.votes, boxes.ray, crown, len(crowns))
    sickness = votes[:, sick_labels].sum(1) / (votes.sum(1) + 1e-9)
    sick = sickness > 0.5
    relief = _relief(boxes, crown, crowns, sick, surface)
    support = _weighed_by_relief(crowns, *_supports(frames, boxes, crown, crowns), relief, sickness)
    owner = _owners(crowns, support, sick)
    if surface:
        owner = _gathered_on_domes(owner, crowns, relief, np.where(sick, 0, support), surface)
    owner = _with_rims(owner, crowns, relief, support, sick)
    support = np.bincount(owner, support, len(crowns))
    sure = support >= LEAST_SUPPORT
    if sure.any():
        vague_m = np.sqrt(crowns.covariance[:, :2, :2].trace(axis1=1, axis2=2))
        sure &= vague_m < max(FRINGE_M, FRINGE_RATIO * np.median(vague_m[sure])) * np.where(sick, 2, 1)
    kept = (sure | _glimpsed(crowns, support, sure)) & within(crowns.centre_m, bounds_m)
    if not kept.any():
        return None

    member = kept[owner[crown]]
    own = (owner[crown] == crown)[member]
    boxes, tree = boxes[member], (kept.cumsum() - 1)[owner[crown[member]]]
    crowns, top_m = crowns[kept], relief.top_m[kept]
    trees, height_m = _landmarks(frames, boxes, own, tree, crowns), top_m - relief.ground_m[kept]
    measured = (crowns.views > 1) | relief.summit[kept]
    measured &= height_m > np.maximum(LOWEST_M, SQUATTEST * crowns.radius_m)
    trees.height_m[:] = np.where(measured, height_m, np.nan)
    glimpses = ~sure[kept]
    trees.fewest_views[glimpses], trees.photo[glimpses], trees.photo_quality[glimpses] = np.inf, np.nan, 0
    return MappedCrowns(trees, np.column_stack([crowns.centre_m[:, :2], top_m]), boxes.sighting, tree)


def _landmarks(
    frames: Sequence[SolvedSightings], boxes: Boxes, own: Mask, tree: Ints, crowns: Crowns
) -> Landmarks:
    """`own` is false for the boxes of parts and twins that a tree took in."""
    count = len(crowns)
    first, last = greatest(-boxes.sighting, tree, count), greatest(boxes.sighting, tree, count)
    best = greatest(boxes.photo_quality * np.where(own, 1, 0.01), tree, count)
    times_s = np.array(
        [math.nan if each.frame.pose.time_s is None else each.frame.pose.time_s for each in frames]
    )
    errors_m = np.array([each.solved.error_m for each in frames])[boxes.frame]

    trees = Landmarks.unknown(count, boxes.votes.shape[1])
    trees.landmark[:] = boxes.sighting[first]
    spread = OPTIMISM * crowns.covariance[:, :2, :2]
    trees.variance_east[:], trees.variance_north[:], trees.covariance[:] = (
        spread[:, 0, 0],
        spread[:, 1, 1],
        spread[:, 0, 1],
    )
    # However vague, it is a tree. What is too vague for the map's rule is carried with the poses' error.
    worst = trees.worst_variance
    shrunk = np.minimum(0.99 * VAGUEST_M**2 / worst, 1)
    for column in (trees.variance_east, trees.variance_north, trees.covariance):
        column *= shrunk
    trees.gps_variance[:] = errors_m[greatest(-errors_m, tree, count)] ** 2 + worst * (1 - shrunk)
    trees.crown_m[:] = 2 * crowns.radius_m
    trees.size_weight[:] = crowns.views / ((SIZE_NOISE * crowns.radius_m) ** 2 + 0.01)
    trees.views[:] = np.bincount(np.unique(tree * len(frames) + boxes.frame) // len(frames))
    trees.support[:], trees.chances[:] = np.bincount(tree, boxes.score), 0
    trees.fewest_views[:] = trees.passes[:] = 1
    trees.first_seen_s[:], trees.last_seen_s[:] = times_s[boxes.frame[first]], times_s[boxes.frame[last]]
    trees.utc[:] = frames[0].frame.pose.utc
    # They count as seen together in every frame, so that the map does not join what was just told apart.
    trees.clock_s[:], trees.frame[:], trees.frame_bits[:] = 0, 0, 2**FRAME_BITS - 1
    trees.photo_quality[:] = boxes.photo_quality[best]
    trees.photo[:] = np.where(trees.photo_quality > 0, boxes.sighting[best], np.nan)
    rated = np.bincount(tree, own & boxes.votes.any(1)) > 0
    trees.votes[:] = pooled_votes(boxes.votes * (own | ~rated[tree])[:, None], boxes.ray, tree, count)
    return trees
