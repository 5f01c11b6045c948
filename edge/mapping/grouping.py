"""Groups the boxes of a solved flight into crowns.

With exact poses there is nothing left to track. Each box is put where its ray meets the surface, and boxes
that land together are one crown.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edge.arrays import Columns, Floats, Ints, Mask, stacked
from edge.geometry.pose import PosedFrame
from edge.inference.detections import Sightings
from edge.mapping.evidence import crown_quality
from edge.mapping.measurement import Edges, box_edges
from edge.mapping.registration import one_to_one
from edge.mapping.sensors import SURE_SCORE
from edge.reconstruction.placement import SHALLOWEST_DIP, SolvedFrame
from edge.reconstruction.relief import Surface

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

SLANT_POWER = 4  # of the sine of a view's dip, which weighs it: detectors learn trees from above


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

    def inset_m(self, points_m: Floats) -> Floats:
        """How far inside the picture's nearest edge each point lies. Negative outside it."""
        camera, placement = self.solved.camera, self.solved.placement
        x, y, depth = ((points_m - placement.position_m) @ placement.world_from_camera).T
        half_x, half_y = camera.width / camera.fx / 2, camera.height / camera.fy / 2
        inset_m: Floats = np.minimum(half_x * depth - abs(x), half_y * depth - abs(y))
        return inset_m


@dataclass
class Boxes(Columns):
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
        centre_m: Floats = self.origin_m + self.range_m[:, None] * self.ray
        return centre_m


def _placed_boxes(frame: SolvedSightings, number: int, surface: Surface | None, bounds_m: Floats) -> Boxes:
    """Those that land within the margin of this west, south, east and north."""
    solved, edges, origin_m = frame.solved, frame.edges, frame.solved.placement.position_m
    rows = np.flatnonzero(edges.ray[:, 2] < -SHALLOWEST_DIP)
    range_m, measured = solved.placement.drop_m / -edges.ray[rows, 2], np.zeros(len(rows), bool)
    if surface:
        range_m, measured = surface.ranges_m(origin_m, edges.ray[rows])
    near = within(origin_m + range_m[:, None] * edges.ray[rows], bounds_m, MARGIN_M)
    rows, range_m, measured = rows[near], range_m[near], measured[near]

    ray, half_rad, cut = edges.ray[rows], abs(edges.half_size_rad[rows]) + 1e-6, edges.partial[rows]
    radius_rad = np.where(cut, half_rad.max(1), np.sqrt(half_rad.prod(1)))
    radius_m = radius_rad * range_m
    stray = np.hypot(CENTRE_NOISE, SLANT_NOISE * np.hypot(ray[:, 0], ray[:, 1])) * np.where(cut, CUT_NOISE, 1)
    guess_m = range_m * (LEVELLED_RANGE if solved.ranged else GUESSED_RANGE)
    return Boxes(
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


def within(points_m: Floats, bounds_m: Floats, margin_m: float = 0.0) -> Mask:
    inside = (points_m[:, :2] >= bounds_m[:2] - margin_m) & (points_m[:, :2] < bounds_m[2:] + margin_m)
    return np.asarray(inside.all(1))


@dataclass
class Crowns(Columns):
    centre_m: Floats
    covariance: Floats
    radius_m: Floats
    views: Floats


_TERMS = 28


def _terms(boxes: Boxes) -> Floats:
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


def _solved(sums: Floats) -> Crowns:
    """Least squares. The surface counts once for a crown, not once for each of its boxes."""
    equations, (log_size, camera_m, weight, views) = sums[:, :24].reshape(-1, 2, 3, 4), sums[:, 24:].T
    equations = equations[:, 0] + equations[:, 1] / views[:, None, None]
    covariance = np.linalg.inv(equations[..., :3])
    centre_m = (covariance @ equations[..., 3:])[..., 0]
    radius_m = np.exp(log_size / weight) * np.maximum(camera_m / weight - centre_m[:, 2], 1.0)
    return Crowns(centre_m, covariance, radius_m, views)


def _matched(boxes: Boxes, crowns: Crowns) -> tuple[Ints, Ints]:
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


def _grouped(boxes: Boxes) -> tuple[Ints, Crowns]:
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
            known = known[within(crowns.centre_m[known], bounds_m, MARGIN_M)]
            box, matched = _matched(own, crowns[known])
            crown[rows] = turn * count + rows
            crown[rows[box]] = known[matched]
            change(rows, 1)
    used, crown = np.unique(crown, return_inverse=True)
    return crown, crowns[used]


def fit_crowns(boxes: Boxes, crown: Ints) -> Crowns:
    sums = np.zeros((crown.max() + 1, _TERMS))
    np.add.at(sums, crown, _terms(boxes))
    return _solved(sums)


def _reweighted(boxes: Boxes, crown: Ints, crowns: Crowns) -> Boxes:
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
        crowns = fit_crowns(weighed, crown)
    return weighed


def group_boxes(
    frames: Sequence[SolvedSightings], surface: Surface | None, bounds_m: Floats
) -> tuple[Boxes, Ints] | None:
    """The boxes that land in or near this west, south, east and north, if any do, and each one's crown."""
    placed = [_placed_boxes(frame, number, surface, bounds_m) for number, frame in enumerate(frames)]
    if not sum(map(len, placed)):
        return None
    boxes = stacked(placed)
    crown, crowns = _grouped(boxes)
    return _reweighted(boxes, crown, crowns), crown
