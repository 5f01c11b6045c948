"""Fuses many maps into one: which of their trees are the same, and where each stands.

An observation is one tree of one source's map. A tree of the merged log has one or more.
"""

from collections.abc import Callable, Sequence

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.mapping.landmarks import GPS_SHARED
from edge.mapping.registration import FAR_M
from office.absence import DISPLACED, MISALIGNED
from office.alignment import REACH_M, misaligned
from office.coverage import Coverage
from office.inventory import Texts
from office.matching import pair_trees
from office.point_index import PointIndex, TreePoints, from_ecef

# An overlap shows a map's GPS error fully within the first distance, and not at all past the second.
FULL_SHIFT_M, NO_SHIFT_M = 200.0, 600.0
BLUNDER_M = 12.0  # past this offset one map is wrong, and halfway both would be. So the earlier one stays
LEAST_ERROR_M = 0.05  # so that no tree's weight is infinite


def fuse(
    observed: TreePoints, maps: Sequence[slice], coverages: Sequence[Coverage], step: Callable[[], None]
) -> tuple[Ints, TreePoints, Texts]:
    """Lays each map in turn over those before it. `maps` are their rows of `observed`.

    Returns each observation's tree, the trees in the order of their first observations, and for each
    observation `MISALIGNED` or `DISPLACED` if its map did not fit those before it there.
    """
    weight = np.maximum(observed.error_m, LEAST_ERROR_M) ** -2.0
    # Until the end, a tree is kept in the row of its first observation.
    trees = TreePoints(observed.at_m.copy(), observed.error_m.copy(), observed.crown_m)
    tree_weight = weight.copy()
    first = np.arange(len(observed))
    misfit = np.full(len(observed), None, object)
    bounds = np.array([(observed.at_m[rows].min(0), observed.at_m[rows].max(0)) for rows in maps])
    for number, rows in enumerate(maps):
        low, high = bounds[number, 0] - NO_SHIFT_M, bounds[number, 1] + NO_SHIFT_M
        touching = np.flatnonzero(((bounds[:number, 0] < high) & (bounds[:number, 1] > low)).all(1)).tolist()
        old = np.r_[(slice(0), *[maps[each] for each in touching])]
        old = old[first[old] == old]
        old = old[((trees.at_m[old] > low) & (trees.at_m[old] < high)).all(1)]
        new = np.r_[rows]
        pairs = pair_trees(trees[old], trees[new])
        if len(old):
            earlier = [coverages[each] for each in touching]
            astray = _astray(trees.at_m[old], trees.at_m[new] + pairs.shift_m, earlier, coverages[number])
            pairs = pairs.without(astray, trees.at_m[new])
            misfit[new[pairs.moved[np.linalg.norm(pairs.shift_m[pairs.moved], axis=1) > REACH_M]]] = DISPLACED
            misfit[new[astray | pairs.unsteady(trees.at_m[new])]] = MISALIGNED
        a, b = old[pairs.fixed], new[pairs.moved]
        if len(a):
            # Both maps give way, with the trees that only one of them holds, so that no seam opens.
            share = (weight[b] / (weight[b] + tree_weight[a]))[:, None]
            shift_m = pairs.shift_m[pairs.moved]
            overlap = PointIndex(trees.at_m[b] + shift_m)
            apart_m = np.linalg.norm(shift_m, axis=1)
            old_shift_m = share.mean() * np.interp(apart_m, (REACH_M, BLUNDER_M), (1, 0))[:, None] * shift_m
            trees.at_m[old] -= _faded_shift_m(overlap, old_shift_m, trees.at_m[old])
            trees.at_m[new] += _faded_shift_m(overlap, shift_m - old_shift_m, trees.at_m[new])
            trees.at_m[a] += share * (trees.at_m[b] - trees.at_m[a])
            first[b] = a
            tree_weight[a] += weight[b]
        step()

    kept, tree = np.unique(first, return_inverse=True)
    at_m, total_weight = trees.at_m[kept], tree_weight[kept]

    def mean(values: Floats) -> Floats:
        return np.bincount(tree, weight * values) / total_weight

    shared_m2 = np.maximum(mean(observed.error_m), LEAST_ERROR_M) ** 2
    moved_m2 = mean(((observed.at_m - at_m[tree]) ** 2).sum(1))  # the maps disagree, and one may be right
    error_m = np.sqrt(GPS_SHARED * shared_m2 + (1 - GPS_SHARED) / total_weight + moved_m2)
    return tree, TreePoints(at_m, error_m, trees.crown_m[kept]), misfit


def _astray(old_m: Floats, new_m: Floats, earlier: Sequence[Coverage], own: Coverage) -> Mask:
    """Which of a map's trees do not align with the earlier maps."""
    near = np.isfinite(PointIndex(new_m).gap_m(old_m, FAR_M))
    old_m, positions = old_m[near], from_ecef(new_m)
    shared = np.any([each.contains(positions) for each in earlier], axis=0)
    return misaligned(old_m, new_m, own.contains(from_ecef(old_m)), shared)[1]


def _faded_shift_m(overlap: PointIndex, shift_m: Floats, at_m: Floats) -> Floats:
    """The shift of the nearest pair in the overlap, fading with the distance from it."""
    distance, nearest = overlap.nearest(at_m, 1, NO_SHIFT_M)
    faded: Floats = np.interp(distance, (FULL_SHIFT_M, NO_SHIFT_M), (1, 0)) * shift_m[nearest[:, 0]]
    return faded
