"""Whether a tree's absence from a survey means anything.

Not having seen a tree is not having seen that it is gone. The place may be outside the coverage or under
another crown, the survey may have detected something there too seldom to confirm it, or it may have seen so
badly that it missed the trees around as well.
"""

import json
import sqlite3
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.log.lost_frames import read_losses
from edge.log.map_tables import unpack_landmarks
from edge.log.observations import BLOCK_ROWS, Record, numbers_of
from edge.mapping.landmarks import LEAST_SUPPORT
from edge.mapping.registration import FAR_M
from office.alignment import NEAR_M, REACH_M
from office.coverage import Coverage, read_coverage
from office.inventory import Inventory, Texts, is_merged, last_seen_leaf_off, read_inventory
from office.point_index import PointIndex, TreePoints, east_north_axes, from_ecef, to_ecef
from office.weak_trees import (
    DOUBLE,
    DOUBLE_M,
    NEIGHBOURS,
    causes_of,
    gps_error_m,
    read_weak_trees,
    street_surveys,
    usual_around,
    weaknesses,
)

OUTSIDE = "outside the coverage"
UNCONFIRMED = "glimpsed, but too seldom to map"
HIDDEN = "under another crown"
MOVED = "perhaps placed differently"
LOOKS_THE_SAME = "not detected, though the mosaic looks the same,"
LEAF_OFF = "out of the leaf-on season"
UNVERIFIED = "too few of the known trees around were found"
MISALIGNED = "the maps do not align here"
DISPLACED = "further off than a GPS errs"

HIDING_CROWNS = 0.5  # of a crown's width: a smaller tree this near its centre is under it, or boxed with it
WIDEST_CROWN_M = 30.0
MOVED_ERRORS = 1.5  # times their joint error: a gone and a new tree this near are mostly one, misplaced once
MARGIN_SHARE = 0.75  # of a place's error, which must be covered all round: a tree shows if most of it does
LONE_SHARE = 0.17  # of the usual views: where trees get many more, a lone box is a false one
UNCONFIRMED_M, REACH_SIGMAS = 8.0, 2.5  # from an unconfirmed detection to the tree that it may be of
UNCONFIRMED_COLUMNS = 5  # latitude, longitude, variance east, covariance and variance north
LEAF_OFF_M = 400.0  # from a tree that was rated out of season: it is the same survey, and the same season
# For `_saw_well`. A witness is a known tree that was found again.
WITNESSES = 48  # the nearest to a missed tree, by which the survey is judged there
WITNESS_NEIGHBOURS, FOUND_SHARE = 4, 0.75  # of each witness's nearest known trees, this share must be found
# A tree with fewer of its nearest neighbours found stands in a clearing, or on its edge.
CLEARING_NEIGHBOURS, CLEARING_SHARE = 8, 0.45
FEWEST_WITNESSES, WITNESS_M = 8, 60.0  # for a clearing: one must be near enough to be in the same pictures
FEWEST_TO_WARN = 4  # trees in doubt: any large survey has a stray one or two
_DOUBTS = """SELECT key, source, (SELECT json_group_object(cause, trees) FROM doubts WHERE key = surveys.key)
    FROM surveys ORDER BY survey"""
_UNDATED_OVERRULED = """SELECT count(*), sum(history.health = 'dead' OR mapped_trees.health = 'healthy')
    FROM history JOIN mapped_trees USING (landmark)
    WHERE seen ISNULL AND history.health NOT IN ('unrated', mapped_trees.health)"""


@dataclass(frozen=True)
class Search:
    """What a survey found, and where it looked."""

    points: TreePoints
    coverage: Coverage
    unconfirmed: Floats
    leaf_off: Mask
    """Which of its trees it saw out of the leaf-on season, when a detector misses bare crowns."""

    def reasons_to_miss(
        self, at_m: Floats, near_m: Floats | float, margin_m: Floats | float = NEAR_M
    ) -> Texts:
        """Why the survey may lack a tree that stands within `near_m` of each place, or None.

        A place must lie `margin_m` inside the coverage.
        """
        reasons = np.full(len(at_m), None, object)
        leaf_off = PointIndex(self.points.at_m[self.leaf_off])
        reasons[np.isfinite(leaf_off.gap_m(at_m, LEAF_OFF_M))] = LEAF_OFF
        if len(self.points):
            distance, rows = PointIndex(self.points.at_m).nearest(at_m, 3, HIDING_CROWNS * WIDEST_CROWN_M)
            under: Mask = distance < HIDING_CROWNS * self.points.crown_m[rows]
            reasons[under.any(1)] = HIDDEN
        reasons[_near_unconfirmed(self.unconfirmed, at_m, np.broadcast_to(near_m, len(at_m)))] = UNCONFIRMED
        reasons[~self.coverage.contains(from_ecef(at_m), margin_m)] = OUTSIDE
        return reasons

    def doubts(self, missed: TreePoints, weak: Texts, found_m: Floats, unpaired: Mask, given: Texts) -> Texts:
        """Why each tree of another map that this survey missed may be there all the same, or None.

        `missed` lies on this survey's map, as do the places of the other map's trees that it found. `weak` is
        from `weaknesses`, `unpaired` marks this survey's trees that the other map lacks, and the reasons that
        are `given` come before any other.
        """
        margin_m = np.maximum(MARGIN_SHARE * self._aligned_error_m(missed.error_m), NEAR_M)
        reasons = self.reasons_to_miss(missed.at_m, np.maximum(missed.error_m, NEAR_M), margin_m)
        beside_found = np.isfinite(PointIndex(found_m).gap_m(missed.at_m, DOUBLE_M))
        further = np.where(self._may_have_moved(missed, unpaired), MOVED, weak)
        further[(further == DOUBLE) & ~beside_found] = None  # both halves are missing
        reasons = np.where(given.astype(bool), given, np.where(reasons.astype(bool), reasons, further))
        return with_unverified(reasons, found_m, missed.at_m)

    def _aligned_error_m(self, error_m: Floats) -> Floats:
        """Aligning two maps takes out the GPS's error, so this is what is left."""
        aligned_m: Floats = np.sqrt(np.maximum(error_m**2 - gps_error_m(self.points) ** 2, 0))
        return aligned_m

    def _may_have_moved(self, missed: TreePoints, unpaired: Mask) -> Mask:
        """Whether one of the survey's trees may be this one, placed elsewhere or joined to its neighbour."""
        if not len(self.points):
            return np.zeros(len(missed), bool)
        distance_m, rows = PointIndex(self.points.at_m).nearest(missed.at_m, 3, WIDEST_CROWN_M)
        errors_m = missed.error_m[:, None], self.points.error_m[rows]
        joined_m = np.hypot(NEAR_M, np.hypot(*map(self._aligned_error_m, errors_m)))
        reach_m = np.where(unpaired[rows], MOVED_ERRORS * np.hypot(*errors_m), joined_m)
        return np.asarray((distance_m < reach_m).any(1))


@dataclass(frozen=True)
class SurveyMap(Search):
    """All that a comparison needs to know of one log."""

    trees: Inventory
    rejected_m: Floats
    """Where a reviewer rejected a mapped tree, or merged it into another."""
    weak: Texts
    """For each tree, the weakness that its frames showed, or None."""
    street: bool
    """Whether any of its surveys was a drive or a walk."""

    def weaknesses(self, rows: Ints) -> Texts:
        """A tree that a reviewer confirmed has none."""
        causes = weaknesses(self.points, self.trees.views, self.weak, rows, self.street)
        causes[self.trees.reviewed[rows]] = None
        return causes


def read_survey_map(
    database: sqlite3.Connection, trees: Inventory | None = None, without: Collection[str] = ()
) -> SurveyMap:
    """`trees` stands in for the log's own. `without` are the keys of surveys whose coverage is left out."""
    if trees is None:
        trees = read_inventory(database)
    rejected = database.execute(
        """SELECT latitude, longitude FROM mapped_trees WHERE tree_id IN
        (SELECT tree_id FROM rulings WHERE verdict = 'rejected' UNION SELECT tree_id FROM merged_away)"""
    )
    return SurveyMap(
        points=TreePoints(to_ecef(trees.positions), trees.error_m, trees.crown_m),
        coverage=read_coverage(database, without),
        unconfirmed=read_unconfirmed(database),
        leaf_off=np.isin(trees.landmark, last_seen_leaf_off(database)),
        trees=trees,
        rejected_m=to_ecef(numbers_of(rejected)),
        weak=causes_of(read_weak_trees(database), trees.landmark),
        street=bool(street_surveys(database)),
    )


def _saw_well(found_m: Floats, missed_m: Floats, reasons: Texts) -> Mask:
    """Around which of the known trees that it missed a survey found enough others to be taken at its word.

    `reasons` say why it may have missed each. Haze, dusk or a wrong position lose trees all over, whereas a
    felling leaves a clearing among trees that are nearly all found. So the test is whether the trees that it
    did find have their own neighbours found too, which a clearing changes only along its edge.
    """
    due = ~reasons.astype(bool) | (reasons == UNCONFIRMED) | (reasons == MOVED)
    saw, at_m = np.zeros(len(missed_m), bool), missed_m[due]
    if not len(found_m) or not len(at_m):
        return saw
    known, witnesses = PointIndex(np.vstack([found_m, at_m])), PointIndex(found_m)
    found = np.arange(len(known.at_m)) < len(found_m)

    def neighbours_found(places_m: Floats, own: int, count: int) -> Floats:
        share, present = known.share(found, places_m, count + 1, np.inf)
        others: Floats = (share * present - own) / (present - 1)
        return others

    share, count = witnesses.share(neighbours_found(found_m, 1, WITNESS_NEIGHBOURS), at_m, WITNESSES, np.inf)
    in_clearing = neighbours_found(at_m, 0, CLEARING_NEIGHBOURS) < CLEARING_SHARE
    witnessed = np.isfinite(witnesses.gap_m(at_m, WITNESS_M)) & (count >= FEWEST_WITNESSES)
    saw[due] = (share >= FOUND_SHARE) & (witnessed | ~in_clearing)
    return saw


def with_unverified(reasons: Texts, found_m: Floats, missed_m: Floats) -> Texts:
    """Adds the last reason to miss a tree, which needs all the others: see `_saw_well`."""
    return np.where(reasons.astype(bool) | _saw_well(found_m, missed_m, reasons), reasons, UNVERIFIED)


def _warning(survey: str, cause: str, trees: int) -> str:
    return {
        UNVERIFIED: f"{survey} found too few of the known trees to tell whether {trees:,} others are there. "
        "Look at its pictures: fog, dusk or blur can hide them",
        LEAF_OFF: f"{survey} was made out of the leaf-on season, so it cannot tell whether {trees:,} trees "
        "that it did not find are there",
        MISALIGNED: f"the maps do not align around {trees:,} trees of {survey}, so no change is claimed "
        f"there. No offset up to {FAR_M:.0f} m fits: check its clock, its camera and its coordinate system",
        DISPLACED: f"{trees:,} trees of {survey} lie over {REACH_M:.0f} m from where they were mapped "
        "before. That offset was taken out, but one survey is in the wrong place: check their clocks",
    }[cause]


def doubt_warnings(survey: str, trees: Mapping[str, int]) -> list[str]:
    """What to tell the user of a survey, given how many trees each cause applies to."""
    # A map that is out of place finds few of the known trees, however well it saw.
    causes = (DISPLACED, MISALIGNED if trees.get(MISALIGNED, 0) >= FEWEST_TO_WARN else UNVERIFIED, LEAF_OFF)
    return [
        _warning(survey, cause, trees[cause]) for cause in causes if trees.get(cause, 0) >= FEWEST_TO_WARN
    ]


def failure_warnings(survey: str, database: sqlite3.Connection, keys: Collection[str]) -> list[str]:
    """One if the surveys with these keys lost most of their frames."""
    headline = read_losses(database, keys).headline
    return [f"{survey}: {headline}"] if headline else []


def merge_warnings(database: sqlite3.Connection) -> list[str]:
    """What a merged log's surveys could not tell, and whose grades lost for want of a date."""
    if not is_merged(database):
        return []
    warnings = []
    for key, source, trees in database.execute(_DOUBTS):
        name = PureWindowsPath(source).name
        warnings += failure_warnings(name, database, [key]) + doubt_warnings(name, json.loads(trees))
    overruled, worse = database.execute(_UNDATED_OVERRULED).fetchone()
    if overruled:
        undated = database.execute("SELECT source FROM surveys JOIN coverage USING (key) WHERE seen ISNULL")
        names = ", ".join(sorted(PureWindowsPath(source).name for (source,) in undated))
        warnings.append(
            f"{names}: with no date, it counts as the oldest, so dated surveys overrule its grade for "
            f"{overruled:,} trees, of which it rated {worse:,} worse. If it is newer, survey it into a new "
            "log with --date, and merge that"
        )
    return warnings


def read_unconfirmed(database: sqlite3.Connection) -> Floats:
    """Landmarks that are not on the map, but were seen enough not to call their places empty."""
    if is_merged(database):
        blobs = database.execute("SELECT glimpses FROM sources")
        return unpack_unconfirmed(b"".join(blob for (blob,) in blobs))
    trees = numbers_of(database.execute("SELECT latitude, longitude, views FROM mapped_trees"))
    index = PointIndex(to_ecef(trees[:, :2]))
    labels = len(Record(database).labels())
    rows = database.execute(
        "SELECT state FROM landmarks WHERE landmark NOT IN (SELECT landmark FROM mapped_trees)"
    )
    found = [np.zeros((0, UNCONFIRMED_COLUMNS))]
    while block := rows.fetchmany(BLOCK_ROWS):
        each = unpack_landmarks([state for (state,) in block], labels)
        usual = usual_around(index, trees[:, 2], to_ecef(each.positions))
        credible = np.where(
            each.passes > 0, each.support >= LEAST_SUPPORT * each.chances, each.views >= LONE_SHARE * usual
        )
        columns = [each.positions, each.variance_east, each.covariance, each.variance_north]
        found.append(np.column_stack(columns)[credible])
    return np.concatenate(found)


def unpack_unconfirmed(blob: bytes) -> Floats:
    """From a merged log's `sources.glimpses`."""
    return np.frombuffer(blob, "<f8").reshape(-1, UNCONFIRMED_COLUMNS)


def _near_unconfirmed(unconfirmed: Floats, at_m: Floats, near_m: Floats) -> Mask:
    """Whether an unconfirmed detection may be of a tree that stands within `near_m` of each place."""
    index = PointIndex(to_ecef(unconfirmed[:, :2]))
    detection, place, _ = index.pairs(at_m, NEIGHBOURS, UNCONFIRMED_M + near_m.max(initial=0))
    offset_m = east_north_axes(at_m[place]) @ (index.at_m[detection] - at_m[place])[..., None]
    covariance = unconfirmed[detection][:, [2, 3, 3, 4]].reshape(-1, 2, 2)
    covariance += np.eye(2) * (near_m[place, None, None] / REACH_SIGMAS) ** 2
    mahalanobis2 = (offset_m * np.linalg.solve(covariance, offset_m)).sum((1, 2))
    return np.isin(np.arange(len(at_m)), place[mahalanobis2 < REACH_SIGMAS**2])
