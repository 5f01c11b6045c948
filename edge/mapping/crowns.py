"""Trees from a flight whose poses and surface were solved from its pictures.

With exact poses there is nothing left to track. Each box is put where its ray meets the surface, boxes that
land together are one crown, and a crown is a tree if enough of the frames that show it boxed it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edge.arrays import Columns, Floats, Ints, Mask, stacked
from edge.geometry.pose import PosedFrame
from edge.inference.detections import Sightings
from edge.mapping.evidence import OPTIMISM, crown_quality, greatest, pooled_votes
from edge.mapping.landmarks import FRAME_BITS, VAGUEST_M, Landmarks
from edge.mapping.measurement import Edges, box_edges
from edge.mapping.registration import one_to_one
from edge.mapping.sensors import SURE_SCORE
from edge.reconstruction.placement import SHALLOWEST_DIP, SolvedFrame
from edge.reconstruction.surface import Surface

# How far a box strays from its crown. Shares are of the crown's radius.
CENTRE_NOISE = 0.2
SLANT_NOISE = 0.3  # more, in a view from the side, which shows the trunk and the shadow too
FLOOR_NOISE_M = 0.25
SIZE_NOISE = 0.22  # the log ratio of a box's size to the crown's
SIZE_RATIO = 1.7  # a box that differs more is of a part of the crown, or of a clump
CUT_NOISE = 2.5  # a box that the frame cuts is this many times vaguer
CENTRE_DEPTH = 0.6  # how far a crown's centre lies under its surface
# The standard error of a range: where the surface was measured; and else as a share of the range, where
# parallax gave the scene's level, and where nothing did.
RANGE_SIGMA_M, LEVELLED_RANGE, GUESSED_RANGE = 2.5, 0.12, 0.25
RANGE_TAIL = 2.0  # times that, in matching: a ray can slip past a thin crown and meet the ground behind
REWEIGHTINGS, OUTLIER_SIGMAS = 2, 3.0
NOISE_SCALES = (0.4, 1.5)  # the range within which the boxes' measured noise is believed,
FEWEST_MEASURED = 30  # if it is from this many
RAYLEIGH_MEDIAN = 1.18  # the median length of a round error, in standard deviations
GATE = 14.0  # squared standard deviations within which a box may be of a crown
MARGIN_M = 16.0  # around a region, within which boxes may be of its crowns
PASSES = 2  # over the frames: in the second, the first frames' boxes meet crowns that are well known

# A crown's support is its mean score over the frames that show it, with a miss counting as zero.
SLANT_POWER = 4  # of the sine of a view's dip, which weighs it: detectors learn trees from above
DOUBT = 1.0  # misses that every crown is charged with, so that one lucky box counts for less than several
LEAST_SUPPORT, GLIMPSE_SUPPORT = 0.25, 0.03
# A crown whose standard error is above this, and this many times the usual, lies far outside the flight's
# ground. A sick one may be twice as vague.
FRINGE_M, FRINGE_RATIO = 3.5, 3.0
# Misses count only by this power for a crown that the surface shows too; and for a sick one, since detectors
# miss those most, and a forester can least afford it.
FORGIVING_POWER = 0.33
STANDING_WORTH, FLAT_WORTH = 1.25, 0.3  # for a crown that stands above the ground, and one that lies on it
STANDING_M, LIFTED_M = 2.0, 0.5  # its top above the ground, or its boxes' centre above the surface
CLEAR_RIM = 0.6  # of a mound's rim, which lies under half its height
FLAT_M = 1.0  # a top that is lower is the ground's
SMOOTH_M, AROUND = (
    0.3,
    1.3,
)  # the surface's roughness, within this share of its radius, under which it is flat
SMALLEST_SEEN_M = 1.5  # the radius under which a crown may not show in the surface
ONE_CROWN = 0.6  # of the larger radius: centres this close are one tree
PART_REACH, PART_SIZE = (
    0.95,
    0.7,
)  # of a wide crown's radius: where a part of it may lie, and its largest radius
WHOLE_LEAD = 0.5  # of a part's support, which the whole needs to take it in

TOP_REACH = 0.7  # of its radius, within which a crown's top lies
LOWEST_M, SQUATTEST = 1.2, 0.4  # a height under this, or this share of the radius, is a canopy's bump


@dataclass(frozen=True)
class SolvedSightings:
    """A keyframe's sightings, with its solved pose."""

    frame: PosedFrame
    solved: SolvedFrame
    sightings: Sightings
    first_sighting: int
    photographed: Mask

    @cached_property
    def edges(self) -> Edges:
        assert self.sightings.xyxy is not None
        return box_edges(
            self.sightings.xyxy, self.solved.camera, self.solved.placement.world_from_camera, True
        )

    @property
    def blind(self) -> bool:
        """Whether its missing a tree says nothing."""
        return (self.frame.fault is not None or not self.solved.tied) and not (
            self.sightings.score >= SURE_SCORE
        ).any()

    def shows(self, points_m: Floats) -> Mask:
        camera, placement = self.solved.camera, self.solved.placement
        x, y, depth = ((points_m - placement.position_m) @ placement.world_from_camera).T
        inside: Mask = (abs(x) * camera.fx < depth * camera.width / 2) & (
            abs(y) * camera.fy < depth * camera.height / 2
        )
        return inside


@dataclass
class _Boxes(Columns):
    """Sightings as rays, each with the place where the surface puts its crown's centre."""

    sighting: Ints
    frame: Ints
    origin_m: Floats
    ray: Floats
    range_m: Floats
    range_sigma_m: Floats
    sigma_m: Floats
    """Across the ray."""
    radius_rad: Floats
    cut: Mask
    score: Floats
    votes: Floats
    photo_quality: Floats
    """Zero without a photo."""

    @property
    def centre_m(self) -> Floats:
        return self.origin_m + self.range_m[:, None] * self.ray


def _placed_boxes(frame: SolvedSightings, number: int, surface: Surface | None, bounds_m: Floats) -> _Boxes:
    """Those that land within the margin of this west, south, east and north."""
    solved, edges, origin_m = frame.solved, frame.edges, frame.solved.placement.position_m
    rows = np.flatnonzero(edges.ray[:, 2] < -SHALLOWEST_DIP)
    range_m, measured = solved.placement.drop_m / -edges.ray[rows, 2], np.zeros(len(rows), bool)
    if surface:
        range_m, measured = surface.ranges_m(origin_m, edges.ray[rows])
    near = _within(origin_m + range_m[:, None] * edges.ray[rows], bounds_m, MARGIN_M)
    rows, range_m, measured = rows[near], range_m[near], measured[near]

    ray, half_rad, cut = edges.ray[rows], abs(edges.half_size_rad[rows]) + 1e-6, edges.partial[rows]
    radius_rad = np.where(cut, half_rad.max(1), np.sqrt(half_rad.prod(1)))
    radius_m = radius_rad * range_m
    stray = np.hypot(CENTRE_NOISE, SLANT_NOISE * np.hypot(ray[:, 0], ray[:, 1])) * np.where(cut, CUT_NOISE, 1)
    guess_m = range_m * (LEVELLED_RANGE if solved.ranged else GUESSED_RANGE)
    return _Boxes(
        sighting=frame.first_sighting + rows,
        frame=np.full(len(rows), number),
        origin_m=np.tile(origin_m, (len(rows), 1)),
        ray=ray,
        range_m=range_m + CENTRE_DEPTH * radius_m,
        range_sigma_m=np.where(measured, np.hypot(RANGE_SIGMA_M, radius_m / 2), guess_m),
        sigma_m=np.hypot(stray * radius_m, FLOOR_NOISE_M if solved.tied else solved.error_m),
        radius_rad=radius_rad,
        cut=cut,
        score=frame.sightings.score[rows],
        votes=frame.sightings.votes[rows],
        photo_quality=(crown_quality(frame.sightings.score, edges) * frame.photographed)[rows],
    )


def _within(points_m: Floats, bounds_m: Floats, margin_m: float = 0.0) -> Mask:
    inside: Mask = (
        (points_m[:, :2] >= bounds_m[:2] - margin_m) & (points_m[:, :2] < bounds_m[2:] + margin_m)
    ).all(1)
    return inside


@dataclass
class _Crowns(Columns):
    centre_m: Floats
    covariance: Floats
    radius_m: Floats
    views: Floats


_TERMS = 28


def _terms(boxes: _Boxes) -> Floats:
    """What each box adds to its crown's sums: the normal equations of its ray and range, and its size."""
    along = boxes.ray[:, :, None] * boxes.ray[:, None]
    information = np.stack(
        [
            (np.eye(3) - along) / boxes.sigma_m[:, None, None] ** 2,
            along / boxes.range_sigma_m[:, None, None] ** 2,
        ],
        1,
    )
    equations = np.concatenate([information, information @ boxes.centre_m[:, None, :, None]], 3)
    weight = (boxes.score + 0.01) * boxes.ray[:, 2] ** SLANT_POWER * np.where(boxes.cut, 0.1, 1)
    # The radius of a sphere at unit drop, and the camera's height: together they give it at any level.
    size = weight[:, None] * np.column_stack(
        [np.log(boxes.radius_rad / -boxes.ray[:, 2]), boxes.origin_m[:, 2]]
    )
    return np.column_stack([equations.reshape(-1, 24), size, weight, np.ones(len(boxes))])


def _solved(sums: Floats) -> _Crowns:
    """Least squares. The surface counts once for a crown, not once for each of its boxes."""
    equations, (log_size, camera_m, weight, views) = sums[:, :24].reshape(-1, 2, 3, 4), sums[:, 24:].T
    equations = equations[:, 0] + equations[:, 1] / views[:, None, None]
    covariance = np.linalg.inv(equations[..., :3])
    centre_m = (covariance @ equations[..., 3:])[..., 0]
    radius_m = np.exp(log_size / weight) * np.maximum(camera_m / weight - centre_m[:, 2], 1.0)
    return _Crowns(centre_m, covariance, radius_m, views)


def _matched(boxes: _Boxes, crowns: _Crowns) -> tuple[Ints, Ints]:
    """Rows of one frame's boxes, and of the crowns that they are of."""
    towards = crowns.centre_m - boxes.origin_m[0]
    range_m = np.linalg.norm(towards, axis=1) + 1e-6
    vague_rad = np.sqrt(crowns.covariance.trace(axis1=1, axis2=2)) / range_m
    reach_rad = 3 * ((boxes.sigma_m / boxes.range_m)[:, None] + vague_rad)
    box, crown = np.nonzero(boxes.ray @ (towards / range_m[:, None]).T > 1 - reach_rad * reach_rad / 2)

    along = boxes.ray[box] * (RANGE_TAIL * boxes.range_sigma_m[box, None])
    spread = crowns.covariance[crown] + boxes.sigma_m[box, None, None] ** 2 * np.eye(3)
    spread += along[:, :, None] * along[:, None]
    gap_m = crowns.centre_m[crown] - boxes.centre_m[box]
    distance2 = (gap_m * np.linalg.solve(spread, gap_m[..., None])[..., 0]).sum(1)
    ratio = np.log(boxes.radius_rad[box] * range_m[crown] / crowns.radius_m[crown])
    ratio = np.where(boxes.cut[box], np.maximum(ratio, ratio / 3), ratio)  # a cut box may well be too small
    distance2 += (ratio / SIZE_NOISE) ** 2 / (1 + 1 / crowns.views[crown])
    near = (distance2 < GATE) & (abs(ratio) < math.log(SIZE_RATIO))
    box, crown = box[near], crown[near]
    # Of two crowns that fit, the better known is the likelier.
    cost = distance2[near] + np.log(np.linalg.det(spread[near])) - 2 * np.log(crowns.views[crown])
    chosen = one_to_one(box, crown, cost - cost.min(initial=0))
    return box[chosen], crown[chosen]


def _grouped(boxes: _Boxes) -> tuple[Ints, _Crowns]:
    """Each box's crown, and the crowns. The boxes are in order of frame."""
    count, terms = len(boxes), _terms(boxes)
    crown, sums = np.zeros(count, int), np.zeros((PASSES * count, _TERMS))
    crowns = stacked([_solved(terms)] * PASSES)  # a row for each crown that a box may start
    crowns.views[:] = 0

    def change(rows: Ints, sign: int) -> None:
        changed = crown[rows]
        sums[changed] += sign * terms[rows]
        crowns.views[changed] = sums[changed, -1]
        changed = changed[sums[changed, -1] > 0]
        for name, column in vars(_solved(sums[changed])).items():
            getattr(crowns, name)[changed] = column

    frames = np.split(np.arange(count), np.flatnonzero(np.diff(boxes.frame)) + 1)
    for turn in range(PASSES):
        for rows in frames:
            if turn:
                change(rows, -1)
            own, known = boxes[rows], np.flatnonzero(crowns.views)
            bounds_m = np.concatenate([own.centre_m[:, :2].min(0), own.centre_m[:, :2].max(0)])
            known = known[_within(crowns.centre_m[known], bounds_m, MARGIN_M)]
            box, matched = _matched(own, crowns[known])
            crown[rows] = turn * count + rows
            crown[rows[box]] = known[matched]
            change(rows, 1)
    used, crown = np.unique(crown, return_inverse=True)
    return crown, crowns[used]


def _summed(boxes: _Boxes, crown: Ints) -> _Crowns:
    sums = np.zeros((crown.max() + 1, _TERMS))
    np.add.at(sums, crown, _terms(boxes))
    return _solved(sums)


def _reweighted(boxes: _Boxes, crown: Ints, crowns: _Crowns) -> _Boxes:
    """With the noise that this detector's boxes really have, and little weight on strays and wrong ranges."""
    weighed = boxes
    for _ in range(REWEIGHTINGS):
        gap_m = crowns.centre_m[crown] - boxes.centre_m
        along_m = (gap_m * boxes.ray).sum(1)
        across = np.linalg.norm(gap_m - along_m[:, None] * boxes.ray, axis=1) / boxes.sigma_m
        views = crowns.views[crown]
        measured = (across / np.sqrt(np.maximum(1 - 1.5 / views, 0.1)))[views > 2]
        scale = np.median(measured) / RAYLEIGH_MEDIAN if len(measured) >= FEWEST_MEASURED else 1.0
        scale = float(np.clip(scale, *NOISE_SCALES))
        weighed = replace(
            boxes,
            sigma_m=boxes.sigma_m * np.hypot(scale, across / OUTLIER_SIGMAS),
            range_sigma_m=np.hypot(boxes.range_sigma_m, along_m),
        )
        crowns = _summed(weighed, crown)
    return weighed


def _support(
    frames: Sequence[SolvedSightings], boxes: _Boxes, crown: Ints, crowns: _Crowns, forgiven: Mask
) -> Floats:
    scores, chances, steepest = np.zeros((3, len(crowns)))
    starts = np.searchsorted(boxes.frame, np.arange(len(frames) + 1))
    for frame, start, end in zip(frames, starts, starts[1:], strict=False):
        towards = frame.solved.placement.position_m - crowns.centre_m
        weight = np.maximum(towards[:, 2] / (np.linalg.norm(towards, axis=1) + 1e-6), 0.1) ** SLANT_POWER
        boxed, shown = crown[start:end], frame.shows(crowns.centre_m) & (not frame.blind)
        shown[boxed] = True
        chances += weight * shown
        steepest = np.maximum(steepest, weight * shown)
        scores[boxed] += weight[boxed] * boxes.score[start:end]
    chances = np.where(forgiven, steepest * (chances / steepest) ** FORGIVING_POWER, chances)
    support: Floats = scores / (chances + DOUBT * np.sqrt(steepest))
    return support


@dataclass
class _Relief(Columns):
    """What the surface and the boxes' own parallax say of each crown. NaN where they say nothing."""

    top_m: Floats
    ground_m: Floats
    flat: Mask
    """It lies in a smooth surface: a lawn, a shadow, a puddle or a roof."""
    standing: Mask
    distinct: Mask
    """It is a mound of its own in the surface."""


def _relief(boxes: _Boxes, crown: Ints, crowns: _Crowns, surface: Surface | None) -> _Relief:
    count = len(crowns)
    top_m = ground_m = roughness_m = np.full(count, np.nan)
    distinct = np.zeros(count, bool)
    if surface:
        top_m = surface.tops_m(crowns.centre_m, TOP_REACH * crowns.radius_m)
        ground_m = surface.ground_m(crowns.centre_m)
        roughness_m = surface.roughness_m(crowns.centre_m, AROUND * np.maximum(crowns.radius_m, 1.0))
        waist_m = top_m - np.fmax(STANDING_M, (top_m - ground_m) / 2)
        inner, outer = (
            surface.clear_shares(crowns.centre_m, share * crowns.radius_m, waist_m) for share in (0.5, AROUND)
        )
        distinct = (outer > CLEAR_RIM) & (inner < 1 - CLEAR_RIM)
    by_rays = _summed(replace(boxes, range_sigma_m=boxes.range_m), crown)
    lowest_m = by_rays.centre_m[:, 2] - np.sqrt(by_rays.covariance[:, 2, 2])
    # The surface passes under a bare or thin crown, but its boxes still move as something tall does.
    lifted = lowest_m > top_m + LIFTED_M
    boxed_top_m = (
        np.where(lifted, by_rays.centre_m[:, 2], crowns.centre_m[:, 2]) + CENTRE_DEPTH * crowns.radius_m
    )
    smooth = (roughness_m < SMOOTH_M) | (top_m - ground_m < FLAT_M)
    trusted = lifted | (np.isnan(top_m) & (by_rays.covariance[:, 2, 2] < RANGE_SIGMA_M**2))
    top_m = np.where(trusted | np.isnan(top_m), boxed_top_m, top_m)
    ground_m = np.where(trusted | np.isfinite(roughness_m) | (top_m != boxed_top_m), ground_m, np.nan)
    return _Relief(
        top_m, ground_m, smooth & ~lifted, lifted | (~smooth & (top_m - ground_m > STANDING_M)), distinct
    )


def _worth_by_relief(crowns: _Crowns, support: Floats, relief: _Relief, sick: Mask) -> Floats:
    large = crowns.radius_m > SMALLEST_SEEN_M
    sure = large & (support > LEAST_SUPPORT) & (crowns.views > 1)
    if 2 * np.count_nonzero(relief.flat & sure) >= np.count_nonzero(sure):
        return np.ones(len(crowns))  # the canopy itself is even, as a young plantation's is
    return np.where(relief.flat & (large | sick), FLAT_WORTH, np.where(relief.standing, STANDING_WORTH, 1.0))


def _owners(crowns: _Crowns, support: Floats, sick: Mask) -> Ints:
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


def _glimpsed(crowns: _Crowns, support: Floats, sure: Mask) -> Mask:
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


def map_crowns(
    frames: Sequence[SolvedSightings], surface: Surface | None, bounds_m: Floats, sick_labels: Mask
) -> MappedCrowns | None:
    """The trees between this west, south, east and north, from all the frames that show that ground."""
    placed = [_placed_boxes(frame, number, surface, bounds_m) for number, frame in enumerate(frames)]
    if not sum(map(len, placed)):
        return None
    boxes = stacked(placed)
    crown, crowns = _grouped(boxes)
    boxes = _reweighted(boxes, crown, crowns)
    crowns = _summed(boxes, crown)
    votes = pooled_votes(boxes.votes, boxes.ray, crown, len(crowns))
    sick = 2 * votes[:, sick_labels].sum(1) > votes.sum(1)
    relief = _relief(boxes, crown, crowns, surface)
    support = _support(frames, boxes, crown, crowns, (sick & ~relief.flat) | relief.distinct)
    support *= _worth_by_relief(crowns, support, relief, sick)
    owner = _owners(crowns, support, sick)
    support = np.bincount(owner, support, len(crowns))
    sure = support >= LEAST_SUPPORT
    if sure.any():
        vague_m = np.sqrt(crowns.covariance[:, :2, :2].trace(axis1=1, axis2=2))
        sure &= vague_m < max(FRINGE_M, FRINGE_RATIO * np.median(vague_m[sure])) * (1 + sick)
    kept = (sure | _glimpsed(crowns, support, sure)) & _within(crowns.centre_m, bounds_m)
    if not kept.any():
        return None

    member = kept[owner[crown]]
    boxes, own, tree = (
        boxes[member],
        (owner[crown] == crown)[member],
        (kept.cumsum() - 1)[owner[crown[member]]],
    )
    crowns, top_m = crowns[kept], relief.top_m[kept]
    trees, height_m = _landmarks(frames, boxes, own, tree, crowns), top_m - relief.ground_m[kept]
    measured = (crowns.views > 1) | relief.distinct[kept]
    measured &= height_m > np.maximum(LOWEST_M, SQUATTEST * crowns.radius_m)
    trees.height_m[:] = np.where(measured, height_m, np.nan)
    glimpses = ~sure[kept]
    trees.fewest_views[glimpses], trees.photo[glimpses], trees.photo_quality[glimpses] = np.inf, np.nan, 0
    return MappedCrowns(trees, np.column_stack([crowns.centre_m[:, :2], top_m]), boxes.sighting, tree)


def _landmarks(
    frames: Sequence[SolvedSightings], boxes: _Boxes, own: Mask, tree: Ints, crowns: _Crowns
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
    within = np.minimum(0.99 * VAGUEST_M**2 / worst, 1)
    for column in (trees.variance_east, trees.variance_north, trees.covariance):
        column *= within
    trees.gps_variance[:] = errors_m[greatest(-errors_m, tree, count)] ** 2 + worst * (1 - within)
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
