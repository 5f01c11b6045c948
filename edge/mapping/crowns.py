"""Trees from a flight whose poses and surface were solved from its pictures.

With exact poses there is nothing left to track. Each box is put where its ray meets the surface, boxes that
land together are one crown, and a crown is a tree if enough of the frames that show it boxed it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.arrays import Columns, Floats, Ints, Mask, stacked
from edge.mapping.measurement import Observation
from edge.mapping.registration import best_pairs, one_to_one
from edge.reconstruction.surface import Surface

CENTRE_NOISE = 0.2  # of a crown's radius: how far a box's centre strays from view to view
SLANT_NOISE = 0.3  # of the radius, more, in a view from the side, which shows trunk and shadow too
FLOOR_NOISE_M = 0.25
SIZE_NOISE = 0.22  # the log ratio of two boxes' sizes
CUT_NOISE = 2.5  # a box that the frame cuts is this much vaguer
CENTRE_DEPTH = 0.6  # radii under the surface
RANGE_SIGMA_M, GUESSED_RANGE = 2.5, 0.15  # where the surface was measured; else as a share of the range
GATE = 14.0  # squared standard deviations within which a box may be of a crown
NEAR_PLAN = 0.9  # see `_suppressed`
ONE_CROWN = 0.6
LEAST_SUPPORT = 0.2
DOUBT = 1.0
SLANT_POWER = 4
PASSES = 2
CROWD = 1.0


@dataclass
class Boxes(Columns):
    """Sightings as rays, each with the place where the surface puts it."""

    sighting: Ints
    frame: Ints
    origin_m: Floats
    ray: Floats
    radius_rad: Floats
    score: Floats
    cut: Mask
    range_m: Floats
    range_sigma_m: Floats
    pose_sigma_m: Floats

    @property
    def centre_m(self) -> Floats:
        return self.origin_m + self.range_m[:, None] * self.ray

    @property
    def sigma_m(self) -> Floats:
        """Across the ray."""
        slant = np.hypot(self.ray[:, 0], self.ray[:, 1])
        share = np.hypot(CENTRE_NOISE, SLANT_NOISE * slant) * np.where(self.cut, CUT_NOISE, 1)
        return np.sqrt((share * self.radius_rad * self.range_m) ** 2 + FLOOR_NOISE_M**2 + self.pose_sigma_m**2)


def place_boxes(observation: Observation, number: int, surface: Surface, pose_sigma_m: float) -> Boxes:
    edges = observation.edges
    rows = np.flatnonzero(edges.ray[:, 2] < -0.3)
    edges, count = edges[rows], len(rows)
    half = abs(edges.half_size_rad)
    radius_rad = np.where(edges.partial, half.max(1), np.sqrt(half.prod(1)))
    range_m, measured = surface.ranges_m(observation.origin_m, edges.ray)
    radius_m = radius_rad * range_m
    return Boxes(
        sighting=observation.first_sighting + rows,
        frame=np.full(count, number),
        origin_m=np.tile(observation.origin_m, (count, 1)),
        ray=edges.ray,
        radius_rad=radius_rad,
        score=observation.score[rows],
        cut=edges.partial,
        range_m=range_m + CENTRE_DEPTH * radius_m,
        range_sigma_m=np.where(measured, np.hypot(RANGE_SIGMA_M, radius_m / 2), GUESSED_RANGE * range_m),
        pose_sigma_m=np.full(count, pose_sigma_m),
    )


@dataclass
class Crowns(Columns):
    centre_m: Floats
    covariance: Floats
    radius_m: Floats
    views: Ints
    score: Floats


def _fitted(boxes: Boxes, crown: Ints, count: int) -> Crowns:
    """Least squares of each crown's rays. The surface counts once for a crown, not once for each box."""
    views = np.bincount(crown, minlength=count)
    along = boxes.ray[:, :, None] * boxes.ray[:, None]
    sigma_m = boxes.sigma_m
    information = (np.eye(3) - along) / sigma_m[:, None, None] ** 2
    information += along / (boxes.range_sigma_m**2 * views[crown])[:, None, None]
    sums = np.zeros((count, 3, 4))
    np.add.at(sums, crown, np.concatenate([information, information @ boxes.centre_m[..., None]], 2))
    covariance = np.linalg.inv(sums[..., :3])
    centre_m = (covariance @ sums[..., 3:])[..., 0]
    radius_m = boxes.radius_rad * np.linalg.norm(centre_m[crown] - boxes.origin_m, axis=1)
    weight = boxes.score * boxes.ray[:, 2] ** 4 * np.where(boxes.cut, 0.1, 1)
    radius_m = np.exp(np.bincount(crown, weight * np.log(radius_m), count) / np.bincount(crown, weight, count))
    return Crowns(centre_m, covariance, radius_m, views, np.bincount(crown, boxes.score, count))


def _costs(boxes: Boxes, crowns: Crowns) -> tuple[Ints, Ints, Floats]:
    """The pairs of one frame's boxes and crowns that may belong together, and their squared distances."""
    towards = crowns.centre_m - boxes.origin_m[0]
    range_m = np.linalg.norm(towards, axis=1)
    sigma_m, vague_m = boxes.sigma_m, np.sqrt(crowns.covariance.trace(axis1=1, axis2=2))
    reach = 3 * ((sigma_m / boxes.range_m)[:, None] + vague_m / range_m)
    box, crown = np.nonzero(boxes.ray @ (towards / range_m[:, None]).T > 1 - reach * reach / 2)
    ray = boxes.ray[box]
    along = ray[:, :, None] * ray[:, None]
    spread = crowns.covariance[crown] + sigma_m[box, None, None] ** 2 * np.eye(3)
    spread += along * (CROWD * boxes.range_sigma_m[box, None, None] * 2) ** 2
    gap = crowns.centre_m[crown] - boxes.centre_m[box]
    distance2 = (gap * np.linalg.solve(spread, gap[..., None])[..., 0]).sum(1)
    ratio = np.log(boxes.radius_rad[box] * range_m[crown] / crowns.radius_m[crown])
    ratio = np.where(boxes.cut[box], np.maximum(ratio, ratio / 3), ratio)
    distance2 += (ratio / SIZE_NOISE) ** 2 / (1 + 1 / crowns.views[crown])
    near = distance2 < GATE
    # Of two crowns that fit, the better known is likelier.
    cost = distance2 + np.log(np.linalg.det(spread)) - 2 * np.log(crowns.views[crown])
    return box[near], crown[near], (cost - cost.min(initial=0))[near]


def _compact(crown: Ints) -> tuple[Ints, int]:
    used, crown = np.unique(crown, return_inverse=True)
    return crown, len(used)


def group_boxes(frames: Sequence[Boxes]) -> tuple[Boxes, Ints, Crowns]:
    """All the boxes, the crown of each, and the crowns."""
    boxes = stacked(frames)
    starts = np.cumsum([0, *map(len, frames)])
    crown = np.full(len(boxes), -1)
    crowns = stacked([_fitted(boxes, np.arange(len(boxes)), len(boxes))] * PASSES)
    crowns.views[:] = 0

    def refit(changed: Ints) -> None:
        mask = np.zeros(len(crowns) + 1, bool)
        mask[changed] = True
        rows = np.flatnonzero(mask[crown])
        used, compact = np.unique(crown[rows], return_inverse=True)
        crowns.views[changed] = 0
        for name, column in vars(_fitted(boxes[rows], compact, len(used))).items():
            getattr(crowns, name)[used] = column

    for again in range(PASSES):
        for frame, start in zip(frames, starts, strict=False):
            rows = start + np.arange(len(frame))
            if again:
                before, crown[rows] = crown[rows], -1
                refit(before)
            alive = np.flatnonzero(crowns.views)
            box, other, cost = _costs(frame, crowns[alive])
            chosen = one_to_one(box, other, cost)
            crown[rows] = again * len(boxes) + rows
            crown[rows[box[chosen]]] = alive[other[chosen]]
            refit(crown[rows])
    used, crown = np.unique(crown, return_inverse=True)
    return boxes, crown, crowns[used]
