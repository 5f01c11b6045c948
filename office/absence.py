"""Whether a tree's absence from a survey means anything.

Not having seen a tree is not having seen that it is gone. The place may be outside the coverage or under
another crown, or the survey may have detected something there too seldom to confirm it.
"""

import sqlite3
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.log.observations import BLOCK_ROWS, Record, numbers_of
from edge.mapping.landmarks import LEAST_SUPPORT, SCALARS, Landmarks
from office.coverage import Coverage, read_coverage
from office.inventory import Inventory, Texts, is_merged, read_inventory
from office.matching import NEAR_M, PointIndex, TreePoints, east_north_axes, from_ecef, to_ecef

OUTSIDE = "outside the coverage"
UNCONFIRMED = "glimpsed, but too seldom to map"
HIDDEN = "under another crown"

HIDING_CROWNS = 0.5  # of a crown's width: a smaller tree this near its centre is under it, or boxed with it
WIDEST_CROWN_M = 30.0
NEIGHBOURS, NEIGHBOURS_M = 6, 40.0  # the trees that show how many views are usual at a place
FAINT_SHARE = 0.35  # of the usual views: a tree with fewer is often a stray double, or half hidden
LONE_SHARE = 0.17  # of the usual views: where trees get many more, a lone box is a false one
REACH_M, REACH_SIGMAS = 8.0, 2.5  # from an unconfirmed detection to the tree that it may be of
UNCONFIRMED_COLUMNS = 5  # latitude, longitude, variance east, covariance and variance north


@dataclass(frozen=True)
class Search:
    """What a survey found, and where it looked."""

    points: TreePoints
    coverage: Coverage
    unconfirmed: Floats

    def reasons_to_miss(self, at_m: Floats, near_m: float = NEAR_M) -> Texts:
        """Why the survey may lack a tree that stands at each place. None where it would have found one."""
        reasons = np.full(len(at_m), None, object)
        if len(self.points):
            distance, rows = PointIndex(self.points.at_m).nearest(at_m, 3, HIDING_CROWNS * WIDEST_CROWN_M)
            under: Mask = distance < HIDING_CROWNS * self.points.crown_m[rows]
            reasons[under.any(1)] = HIDDEN
        reasons[_near_unconfirmed(self.unconfirmed, at_m, near_m)] = UNCONFIRMED
        reasons[~self.coverage.contains(from_ecef(at_m), NEAR_M)] = OUTSIDE
        return reasons


@dataclass(frozen=True)
class SurveyMap(Search):
    """All that a comparison needs to know of one log."""

    trees: Inventory
    rejected_m: Floats
    """Where a reviewer rejected a mapped tree."""

    def is_faint(self, rows: Ints) -> Mask:
        return is_faint(self.points, self.trees.views, rows) & ~self.trees.reviewed[rows]


def read_survey_map(
    database: sqlite3.Connection, trees: Inventory | None = None, without: Collection[str] = ()
) -> SurveyMap:
    """`trees` stands in for the log's own. `without` are the keys of surveys whose coverage is left out."""
    if trees is None:
        trees = read_inventory(database)
    rejected = database.execute(
        "SELECT latitude, longitude FROM mapped_trees JOIN rulings USING (tree_id) WHERE verdict = 'rejected'"
    )
    return SurveyMap(
        points=TreePoints(to_ecef(trees.positions), trees.error_m, trees.crown_m),
        coverage=read_coverage(database, without),
        unconfirmed=read_unconfirmed(database),
        trees=trees,
        rejected_m=to_ecef(numbers_of(rejected)),
    )


def is_faint(points: TreePoints, views: Floats, rows: Ints) -> Mask:
    """Which of these trees had so few views that their absence from another survey means nothing."""
    faint: Mask = views[rows] < FAINT_SHARE * _usual_views(PointIndex(points.at_m), views, points.at_m[rows])
    return faint


def _usual_views(trees: PointIndex, views: Floats, at_m: Floats) -> Floats:
    """The mean views of the trees around each place, or 0 where there are none."""
    distance, rows = trees.nearest(at_m, NEIGHBOURS, NEIGHBOURS_M)
    near = np.isfinite(distance)
    usual: Floats = (np.append(views, 0)[rows] * near).sum(1) / np.maximum(near.sum(1), 1)
    return usual


def read_unconfirmed(database: sqlite3.Connection) -> Floats:
    """Landmarks that were seen too little to be mapped, but enough not to call their places empty."""
    if is_merged(database):
        blobs = database.execute("SELECT glimpses FROM sources")
        return unpack_unconfirmed(b"".join(blob for (blob,) in blobs))
    trees = numbers_of(database.execute("SELECT latitude, longitude, views FROM mapped_trees"))
    index = PointIndex(to_ecef(trees[:, :2]))
    width = SCALARS + len(Record(database).labels())
    rows = database.execute(
        "SELECT state FROM landmarks WHERE landmark NOT IN (SELECT landmark FROM mapped_trees)"
    )
    found = [np.zeros((0, UNCONFIRMED_COLUMNS))]
    while block := rows.fetchmany(BLOCK_ROWS):
        packed = b"".join(state.ljust(8 * width, b"\0") for (state,) in block)
        each = Landmarks.from_matrix(np.frombuffer(packed, "<f8").reshape(-1, width))
        usual = _usual_views(index, trees[:, 2], to_ecef(each.positions))
        credible = np.where(
            each.passes > 0, each.support >= LEAST_SUPPORT * each.chances, each.views >= LONE_SHARE * usual
        )
        columns = [each.positions, each.variance_east, each.covariance, each.variance_north]
        found.append(np.column_stack(columns)[credible & ~each.confirmed])
    return np.concatenate(found)


def unpack_unconfirmed(blob: bytes) -> Floats:
    """From a merged log's `sources.glimpses`."""
    return np.frombuffer(blob, "<f8").reshape(-1, UNCONFIRMED_COLUMNS)


def _near_unconfirmed(unconfirmed: Floats, at_m: Floats, near_m: float) -> Mask:
    """Whether an unconfirmed detection may be of a tree that stands within `near_m` of each place."""
    index = PointIndex(to_ecef(unconfirmed[:, :2]))
    detection, place, _ = index.pairs(at_m, NEIGHBOURS, REACH_M + near_m)
    offset_m = east_north_axes(at_m[place]) @ (index.at_m[detection] - at_m[place])[..., None]
    covariance = unconfirmed[detection][:, [2, 3, 3, 4]].reshape(-1, 2, 2)
    covariance += np.eye(2) * (near_m / REACH_SIGMAS) ** 2
    mahalanobis2 = (offset_m * np.linalg.solve(covariance, offset_m)).sum((1, 2))
    return np.isin(np.arange(len(at_m)), place[mahalanobis2 < REACH_SIGMAS**2])
