"""Change detection: what became of each tree between two surveys."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.log.database import reading
from edge.log.mosaic import LogMosaic
from edge.mapping.registration import FAR_M
from edge.sources.media import printable
from office.absence import (
    DISPLACED,
    LEAF_OFF,
    LOOKS_THE_SAME,
    MISALIGNED,
    UNVERIFIED,
    SurveyMap,
    doubt_warnings,
    failure_warnings,
    read_survey_map,
)
from office.alignment import NEAR_M, REACH_M, misaligned, nearest_offset_m
from office.inventory import DOUBTFUL_BELOW, Inventory, Texts, is_merged, read_inventory, take_or_unknown
from office.matching import pair_trees
from office.point_index import PointIndex, from_ecef
from office.points import PointLayer
from office.unchanged_ground import look_the_same

COLOURS = {
    "worse": "#d7263d",
    "better": "#1b7f4b",
    "unchanged": "#b9c2b0",
    "new": "#2563c9",
    "gone": "#33303a",
    "not looked at": "#d9b44a",
}
SEVERITY = {"healthy": 0, "damaged": 1, "dead": 2}
# Trees seldom recover, so that needs surer ratings than this. A decline is always worth a visit.
RECOVERY_CONFIDENCE = 0.5
ADDED = "added by review"
UNRATED = "still stands, but one survey or both did not rate its health"
OUT_OF_SEASON = "still stands, but the second survey saw it out of the leaf-on season"
_DAYS = "SELECT date(min(last_seen)), date(max(last_seen)) FROM mapped_trees"
_LAST_UNRATED = """SELECT landmark
    FROM history JOIN mapped_trees USING (landmark) LEFT JOIN rulings USING (tree_id)
    WHERE history.health = 'unrated' AND date(history.seen) = date(last_seen)
        AND (rulings.health ISNULL OR julianday(last_seen) - julianday(rulings.seen) > 1)"""


def in_order(first: Path, second: Path) -> tuple[Path, Path]:
    """The logs as given, unless their dates show that the first is the later."""
    with reading(first) as one, reading(second) as other:
        return (second, first) if _begins_after(one, other) else (first, second)


def detect_changes(earlier: Path, later: Path) -> tuple[PointLayer, list[str]]:
    """A point for each tree of either survey, and any warnings."""
    with reading(earlier) as first, reading(later) as second:
        before = read_survey_map(first)
        trees = read_inventory(second)
        first_keys, second_keys = _survey_keys(first), _survey_keys(second)
        # A later log may hold the earlier surveys too. Then only its further surveys are news.
        shared = first_keys & second_keys if second_keys - first_keys else set()
        if shared:
            trees = _seen_since(second, trees, before.trees)
        after = read_survey_map(second, trees, shared)
        mosaics = LogMosaic(first), LogMosaic(second, keys=second_keys - shared)
        points, displaced = _changes(before, after, mosaics)
        warnings = failure_warnings(printable(earlier.name), first, first_keys)
        warnings += failure_warnings(printable(later.name), second, second_keys - shared)
    notes = Counter(points.columns["note"].tolist())
    first_doubts, second_doubts = (
        {cause: notes[f"{cause} in the {name} survey"] for cause in (UNVERIFIED, LEAF_OFF)}
        for name in ("first", "second")
    )
    second_doubts |= {MISALIGNED: notes[MISALIGNED], DISPLACED: displaced}
    warnings += doubt_warnings(printable(later.name), second_doubts)
    if not notes[MISALIGNED]:
        warnings += doubt_warnings(printable(earlier.name), first_doubts)
    if unrated := notes[UNRATED] + notes[OUT_OF_SEASON]:
        warnings.append(f"{unrated:,} unchanged trees are unrated in one survey or both, and may be worse")
    return points, warnings


def _begins_after(log: sqlite3.Connection, other: sqlite3.Connection) -> bool:
    begins, _ = log.execute(_DAYS).fetchone()
    _, other_ends = other.execute(_DAYS).fetchone()
    return bool(begins and other_ends and begins > other_ends)


def _survey_keys(log: sqlite3.Connection) -> set[str]:
    return {key for (key,) in log.execute("SELECT key FROM surveys")}


def _seen_since(log: sqlite3.Connection, trees: Inventory, before: Inventory) -> Inventory:
    """The trees that were seen since `before`, with only the views and ratings made since."""
    earlier_views = dict(zip(before.tree_id, before.views, strict=True))
    trees.views -= np.array([earlier_views.get(each, 0) for each in trees.tree_id], int)
    if is_merged(log):
        unrated = np.isin(trees.landmark, [each for (each,) in log.execute(_LAST_UNRATED)])
        trees.health[unrated] = "unrated"
        trees.health_confidence[unrated] = np.nan
    last = dict(zip(before.tree_id, before.last_seen, strict=True))
    later = [last.get(each, "") != seen for each, seen in zip(trees.tree_id, trees.last_seen, strict=True)]
    return trees[np.array(later, bool) | (trees.views > 0)]


def _changes(
    before: SurveyMap, after: SurveyMap, mosaics: tuple[LogMosaic, LogMosaic]
) -> tuple[PointLayer, int]:
    """The paired trees come first, then those only in the first survey, then those only in the second.

    Also returns how many of the pairs lay further apart than a GPS errs.
    """
    pairs = pair_trees(before.points, after.points)
    # Each tree is looked for where the other survey's GPS would have put it.
    on_first_m = after.points.at_m + pairs.shift_m
    on_second_m = before.points.at_m - nearest_offset_m(on_first_m, pairs.shift_m, before.points.at_m)
    shared = after.coverage.contains(from_ecef(on_second_m)), before.coverage.contains(from_ecef(on_first_m))
    old_astray, new_astray = misaligned(before.points.at_m, on_first_m, *shared)
    unsteady = pairs.unsteady(after.points.at_m)
    old_astray |= np.isfinite(PointIndex(on_first_m[unsteady]).gap_m(before.points.at_m, FAR_M))
    pairs, new_astray = pairs.without(new_astray, on_first_m), new_astray | unsteady

    order = np.argsort(pairs.fixed)
    was, now = pairs.fixed[order], pairs.moved[order]
    lost = np.setdiff1d(np.arange(len(before.trees)), was)
    found = np.setdiff1d(np.arange(len(after.trees)), now)
    outcomes = [
        *map(
            _health_change,
            before.trees.health[was],
            before.trees.health_confidence[was],
            after.trees.health[now],
            after.trees.health_confidence[now],
            after.leaf_off[now],
            unsteady[now],
        ),
        *_unmatched("gone", before, after, on_second_m, lost, found, old_astray, mosaics),
        *_unmatched("new", after, before, on_first_m, found, lost, new_astray, mosaics[::-1]),
    ]
    old_rows = np.r_[was, lost, np.full(len(found), -1)]
    new_rows = np.r_[now, np.full(len(lost), -1), found]
    change, note = np.array(outcomes, object).reshape(-1, 2).T

    def old(name: str) -> Texts | Floats:
        return take_or_unknown(getattr(before.trees, name), old_rows)

    def new(name: str) -> Texts | Floats:
        return take_or_unknown(getattr(after.trees, name), new_rows)

    columns = {"tree_id": _coalesce(old("tree_id"), new("tree_id")), "change": change, "note": note}
    for name in ("asset_id", "species", "address", "error_m", "height_m", "crown_m"):
        columns[name] = _coalesce(new(name), old(name))
    columns["tree_id_after"] = new("tree_id")
    for name in ("health", "health_confidence", "last_seen"):
        columns[f"{name}_before"] = old(name)
        columns[f"{name}_after"] = new(name)
    positions = np.column_stack([_coalesce(new(name), old(name)) for name in ("latitude", "longitude")])
    displaced = np.count_nonzero(np.linalg.norm(pairs.shift_m[now], axis=1) > REACH_M)
    return PointLayer("changes", positions, columns, columns["tree_id"], "change", COLOURS), int(displaced)


def _coalesce(preferred: Texts | Floats, fallback: Texts | Floats) -> Texts | Floats:
    unknown = np.isnan(preferred) if preferred.dtype.kind == "f" else ~preferred.astype(bool)
    return np.where(unknown, fallback, preferred)


def _health_change(
    was: str, was_confidence: float, now: str, now_confidence: float, leaf_off: bool, unsteady: bool
) -> tuple[str, str | None]:
    """The change and its note, for a tree that is in both surveys."""
    if leaf_off and was != now and SEVERITY.get(now, 0) == 0:
        return "unchanged", OUT_OF_SEASON
    if was not in SEVERITY or now not in SEVERITY:
        return "unchanged", UNRATED
    if was == now:
        return "unchanged", None
    if unsteady:  # it may be paired with its neighbour
        return "not looked at", MISALIGNED
    if SEVERITY[now] > SEVERITY[was]:
        return "worse", "rated worse, but not surely" if now_confidence < DOUBTFUL_BELOW else None
    if was_confidence <= RECOVERY_CONFIDENCE or now_confidence <= RECOVERY_CONFIDENCE:
        return "unchanged", "rated better, but not surely"
    return "better", None


def _unmatched(
    change: str,
    own: SurveyMap,
    other: SurveyMap,
    at_m: Floats,
    rows: Ints,
    others: Ints,
    astray: Mask,
    mosaics: tuple[LogMosaic, LogMosaic],
) -> Iterator[tuple[str, str | None]]:
    """The change and its note for these `rows` of `own`, which the other survey lacks.

    `at_m` lays all of `own` on the other's map, and `others` are that map's rows that `own` lacks.
    """
    own_name, other_name = ("first", "second") if change == "gone" else ("second", "first")
    weak, given = own.weaknesses(rows), np.full(len(rows), None, object)
    weak[own.trees.views[rows] == 0] = ADDED
    # A false tree may be found every year, and rejecting it once is no felling.
    given[np.isfinite(PointIndex(other.rejected_m).gap_m(at_m[rows], NEAR_M))] = "rejected by review"
    given[astray[rows]] = MISALIGNED
    missed, unpaired = replace(own.points, at_m=at_m)[rows], np.isin(np.arange(len(other.points)), others)
    reasons = other.doubts(missed, weak, np.delete(at_m, rows, 0), unpaired, given)
    left = np.flatnonzero(~reasons.astype(bool))
    same = look_the_same(*mosaics, own.points.at_m[rows[left]], missed.at_m[left], missed.crown_m[left])
    reasons[left[same]] = LOOKS_THE_SAME
    for reason, weakness in zip(reasons, weak, strict=True):
        if reason is None:
            yield change, None
        elif reason == MISALIGNED:
            yield "not looked at", reason
        elif reason == weakness:
            yield "not looked at", f"only in the {own_name} survey, and {reason} there"
        else:
            yield "not looked at", f"{reason} in the {other_name} survey"
