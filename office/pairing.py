"""Which trees of two surveys are the same."""

from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Ints
from edge.mapping.matching import best_pairs
from office.alignment import BLUR_M, PATCH_TREES, REACH_M, offsets
from office.spots import Index, Spots

NEAR_M = 2.0  # once aligned, two surveys seldom put a sharp tree further apart
NEAR_CROWNS = 0.4  # of a crown's width: its apparent centre moves with the viewpoint
ERROR_SLACK = 1.3  # times a 95% radius, which then holds 99%
STRAY = 7.0  # times the usual gap within a pair: a box that slid along a row errs by more than it states
ROOM = 0.6  # of the way to a tree's next neighbour: past that, a match may be with the neighbour's twin
CROWN_M = 1.5  # of distance that a crown e times as wide counts for, in choosing between partners
CHANCE_SHARE = 0.35  # of the trees near another map: in a true overlap, most have a partner
PARTNERS = 3


@dataclass(frozen=True)
class Pairing:
    fixed: Ints
    moved: Ints
    """Those two are the pairs' rows."""
    shift_m: Floats
    """For every moved tree, the step onto the fixed map."""


def paired(fixed: Spots, moved: Spots) -> Pairing:
    if not len(fixed) or not len(moved):
        return Pairing(np.zeros(0, int), np.zeros(0, int), np.zeros_like(moved.at_m))
    index = Index(fixed.at_m)
    stated_m = float(np.hypot(np.median(fixed.error_m), np.median(moved.error_m)))
    shift_m, aligned = offsets(index, moved.at_m, min(stated_m, REACH_M / 2))
    a, b, distance = index.pairs(moved.at_m + shift_m, PARTNERS, REACH_M)

    if not len(a):
        return Pairing(a, b, shift_m)

    # Alignment takes out the GPS's part of the error, which is nearly all of the sharpest trees'.
    gps_m2 = np.quantile(fixed.error_m[a], 0.1) ** 2 + np.quantile(moved.error_m[b], 0.1) ** 2
    error_m2 = np.maximum(fixed.error_m[a] ** 2 + moved.error_m[b] ** 2 - aligned[b] * gps_m2, 0)
    near_m = np.fmax(NEAR_M, NEAR_CROWNS * np.fmax(fixed.crown_m[a], moved.crown_m[b]))
    close = distance[aligned[b] & (distance < NEAR_M)]
    scatter_m = STRAY * np.median(close) if len(close) else 0.0
    far_m = np.hypot(np.maximum(near_m, scatter_m), ERROR_SLACK * np.sqrt(error_m2))
    room_m = ROOM * Index(moved.at_m).nearest(moved.at_m, 2, 2 * REACH_M)[0][b, 1]
    within = distance <= np.maximum(near_m, np.minimum(far_m, room_m))
    # Where two maps only abut, some border trees lie near others by chance, but with no common offset.
    loose = ~aligned[b]
    bordering = len(np.unique(b[loose]))
    if bordering >= PATCH_TREES and len(np.unique(b[loose & within])) < CHANCE_SHARE * bordering:
        within &= ~loose | (distance < BLUR_M)
    a, b, distance = a[within], b[within], distance[within]
    unlike = np.nan_to_num(np.log(np.maximum(fixed.crown_m[a], 0.1) / np.maximum(moved.crown_m[b], 0.1)))
    chosen = one_to_one(a, b, np.hypot(distance, CROWN_M * unlike))
    return Pairing(a[chosen], b[chosen], shift_m)


def one_to_one(a: Ints, b: Ints, cost: Floats) -> Ints:
    """The cheapest pairs that share no row on either side."""
    return best_pairs(a, -1 - b, 1 / (1 + cost))
