"""The work list: damaged and dead trees, grouped into spots that a crew can deal with in one stop."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from edge.arrays import Floats, Ints
from edge.inference.season import OUT_OF_SEASON
from office.gis_export.waypoints import waypoints_gpx
from office.inventory import Inventory, Rating, Texts
from office.point_index import PointIndex, to_ecef
from office.points import to_python

LINK_M = 20.0  # trees this close are one spot: a few crowns, as an attack spreads from tree to tree
WIDEST_M = 100.0  # a wider spot is halved, or a badly hit stand would be one line of the list
NEIGHBOURS = 12  # of each tree that are tried; more would only repeat their links
SAME_ROUND_DAYS = 7  # damage is no older for being flown over again on the next day
SEASON_DAYS = 180  # damage last rated this long before the log's latest survey is not fresh

MOST_NAMED = 5  # addresses or species of one spot: its trees give the rest


@dataclass(frozen=True)
class Spot:
    rows: Ints
    """Its trees in the inventory, the most urgent first."""
    middle: int
    """The row of the tree nearest its centre, so that the waypoint is on a tree."""
    fresh: int
    """Damaged this season, and not so when last rated a week or more before."""
    damaged: int
    """All its damaged trees, with the fresh ones."""
    dead: int
    doubtful: int
    across_m: float
    rated: str | None
    """The last day on which any of its trees was rated."""

    @property
    def summary(self) -> str:
        counts = {"damaged": self.fresh, "damaged earlier": self.damaged - self.fresh, "dead": self.dead}
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)

    def listed(self, column: Texts) -> str:
        """The first few of its trees' different values."""
        known = list(dict.fromkeys(filter(None, column[self.rows].tolist())))
        more = f" and {len(known) - MOST_NAMED} more" if len(known) > MOST_NAMED else ""
        return ", ".join(known[:MOST_NAMED]) + more


def work_list(trees: Inventory, history: Mapping[str, Sequence[Rating]]) -> list[Spot]:
    """Most fresh damage first, since it can still be stopped; then older damage, then dead trees."""
    rows = np.flatnonzero((trees.health == "damaged") | (trees.health == "dead"))
    if not len(rows):
        return []
    ratings = {
        row: [each for each in history.get(trees.tree_id[row], ()) if each.health != "unrated" and each.date]
        for row in rows.tolist()
    }
    latest_survey = max(filter(None, trees.last_seen), default=None)
    damaged = trees.health[rows] == "damaged"
    fresh = damaged & np.array([_is_fresh(each, latest_survey) for each in ratings.values()])
    confidence = np.nan_to_num(trees.health_confidence[rows])
    urgent_first = np.lexsort((-confidence, ~damaged, ~fresh))
    rows, damaged, fresh = rows[urgent_first], damaged[urgent_first], fresh[urgent_first]

    spots, doubtful = [], trees.doubtful
    for cluster, from_centre_m, across_m in _clusters(to_ecef(trees.positions[rows])):
        members = rows[cluster]
        dates = [ratings[row][-1].date or "" for row in members.tolist() if ratings[row]]
        spot = Spot(
            rows=members,
            middle=int(members[from_centre_m.argmin()]),
            fresh=int(fresh[cluster].sum()),
            damaged=int(damaged[cluster].sum()),
            dead=int((~damaged[cluster]).sum()),
            doubtful=int(doubtful[members].sum()),
            across_m=across_m,
            rated=max(dates, default=None),
        )
        spots.append(spot)
    rank = np.empty(len(trees), int)
    rank[rows] = np.arange(len(rows))
    return sorted(spots, key=lambda each: (-each.fresh, -each.damaged, -each.dead, rank[each.rows[0]]))


def _is_fresh(ratings: Sequence[Rating], latest_survey: str | None) -> bool:
    """Whether a damaged tree was rated this season, and was not yet sick in the round of surveys before."""
    if not ratings:
        return True
    last = ratings[-1].date
    earlier = [each.health for each in ratings if _days_between(each.date, last) >= SAME_ROUND_DAYS]
    was_sick = bool(earlier) and earlier[-1] != "healthy"
    return _days_between(last, latest_survey) < SEASON_DAYS and not was_sick


def _days_between(earlier: str | None, later: str | None) -> int:
    if not (earlier and later):
        return 0
    return (date.fromisoformat(later[:10]) - date.fromisoformat(earlier)).days


def _clusters(at_m: Floats) -> Iterator[tuple[Ints, Floats, float]]:
    """Single-linkage clusters, halved until none is too long.

    Yields each one's rows in order, their distances from its centre, and its length.
    """
    a, b, _ = PointIndex(at_m).pairs(at_m, NEIGHBOURS + 1, LINK_M)
    labels = connected_components(coo_matrix((np.ones(len(a)), (a, b)), (len(at_m),) * 2), directed=False)[1]
    groups = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    while groups:
        group = groups.pop()
        offsets = at_m[group] - at_m[group].mean(0)
        from_centre = np.linalg.norm(offsets, axis=1)
        along = offsets @ offsets[from_centre.argmax()] / max(from_centre.max(), 1e-9)
        if (across_m := float(np.ptp(along))) <= WIDEST_M:
            yield group, from_centre, across_m
        else:
            beyond = along > (along.min() + along.max()) / 2
            groups += [group[beyond], group[~beyond]]


def work_list_gpx(trees: Inventory, spots: Sequence[Spot]) -> str:
    """The spots, and then their trees. Numbers are padded, so that a receiver's list keeps their order."""
    spot_digits = len(str(len(spots)))
    tree_digits = len(str(max((len(each.rows) for each in spots), default=0)))
    rows, names, descriptions, types = [], [], [], []
    for number, spot in enumerate(spots, 1):
        rows.append(spot.middle)
        names.append(f"Spot {number:0{spot_digits}} ({spot.summary})")
        descriptions.append(_spot_description(trees, spot))
        types.append("damaged" if spot.damaged else "dead")
    doubtful, grades = trees.doubtful, grade_texts(trees)
    for number, spot in enumerate(spots, 1):
        for place, row in enumerate(spot.rows.tolist(), 1):
            health, asset_id = trees.health[row], trees.asset_id[row]
            facts = grades[row], trees.address[row], trees.species[row], asset_id and f"asset {asset_id}"
            rows.append(row)
            grade = f"maybe {health}" if doubtful[row] else health
            names.append(f"Tree {number:0{spot_digits}}.{place:0{tree_digits}} ({grade})")
            descriptions.append("; ".join(filter(None, [*facts, trees.tree_id[row]])))
            types.append(f"{health} tree")
    return waypoints_gpx(trees.positions[rows], names, descriptions, types).decode()


def _spot_description(trees: Inventory, spot: Spot) -> str:
    assets = spot.listed(trees.asset_id)
    facts = [
        f"{spot.doubtful} doubtful" if spot.doubtful else "",
        f"{spot.across_m:.0f} m across" if len(spot.rows) > 1 else "",
        spot.listed(trees.address),
        spot.listed(trees.species),
        assets and f"asset {assets}",
        spot.rated and f"rated {spot.rated}",
    ]
    return "; ".join(filter(None, facts))


def grade_texts(trees: Inventory) -> list[str]:
    """Each tree's grade, and how far it can be trusted."""
    confirmed = trees.reviewed & (trees.health_confidence == 1)  # and not rated again since
    columns = trees.health, trees.label, trees.health_confidence.round(2), confirmed, trees.doubtful
    return list(map(_grade_text, *map(to_python, columns)))


@cache
def _grade_text(
    health: str, label: str | None, confidence: float | None, confirmed: bool, doubtful: bool
) -> str:
    if health == "unrated":
        return f"unrated: {OUT_OF_SEASON.name if label == OUT_OF_SEASON.name else 'health unknown'}"
    if confirmed:
        return f"{health}, confirmed by a person"
    sure = "" if confidence is None else f", {confidence:.0%} sure"
    return f"maybe {health}{sure}" if doubtful else health + sure
