"""The work list: damaged and dead trees, grouped into outbreaks that a crew can deal with in one stop."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from edge.arrays import Floats, Ints
from office.gis_export.waypoints import waypoints_gpx
from office.inventory import Inventory, Rating
from office.matching import PointIndex, to_ecef

LINK_M = 20.0  # trees this close are one spot: a few crowns, as an attack spreads from tree to tree
WIDEST_M = 100.0  # a wider spot is halved, or a badly hit stand would be one line of the list
NEIGHBOURS = 12  # of each tree that are tried; more would only repeat their links
SAME_ROUND_DAYS = 7  # damage is no older for being flown over again on the next day
SEASON_DAYS = 180  # damage last rated this long before the log's latest survey is not fresh

MOST_NAMED = 20  # asset ids, addresses or species of one spot
MOST_TREE_IDS = 3  # which are long, and of use only for looking a tree up


@dataclass(frozen=True)
class Outbreak:
    rows: Ints
    """Its trees in the inventory, the most urgent first."""
    middle: int
    """The row of the tree nearest its centre, so that the waypoint is on a tree."""
    fresh: int
    """Damaged this season, and not so when last rated a week or more before."""
    damaged: int
    """All its damaged trees, with the fresh ones."""
    dead: int
    across_m: float
    rated: str | None
    """The last day on which any of its trees was rated."""


def work_list(trees: Inventory, history: Mapping[str, Sequence[Rating]]) -> list[Outbreak]:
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

    outbreaks = []
    for cluster, from_centre_m, across_m in _clusters(to_ecef(trees.positions[rows])):
        members = rows[cluster]
        dates = [ratings[row][-1].date or "" for row in members.tolist() if ratings[row]]
        outbreak = Outbreak(
            rows=members,
            middle=int(members[from_centre_m.argmin()]),
            fresh=int(fresh[cluster].sum()),
            damaged=int(damaged[cluster].sum()),
            dead=int((~damaged[cluster]).sum()),
            across_m=across_m,
            rated=max(dates, default=None),
        )
        outbreaks.append(outbreak)
    rank = np.empty(len(trees), int)
    rank[rows] = np.arange(len(rows))
    return sorted(outbreaks, key=lambda each: (-each.fresh, -each.damaged, -each.dead, rank[each.rows[0]]))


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


@dataclass(frozen=True)
class Stop:
    """An outbreak in words, for the report's table and the crew's GPS receiver."""

    number: int
    outbreak: Outbreak
    latitude: float
    longitude: float
    tree_ids: str
    asset_ids: str
    species: str
    addresses: str

    @property
    def summary(self) -> str:
        spot = self.outbreak
        counts = {"damaged": spot.fresh, "damaged earlier": spot.damaged - spot.fresh, "dead": spot.dead}
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def stops(trees: Inventory, outbreaks: Sequence[Outbreak]) -> list[Stop]:
    columns = trees.asset_id, trees.species, trees.address
    return [
        Stop(
            number,
            each,
            trees.latitude[each.middle],
            trees.longitude[each.middle],
            _listed(trees.tree_id[each.rows].tolist(), MOST_TREE_IDS),
            *(_listed(column[each.rows].tolist()) for column in columns),
        )
        for number, each in enumerate(outbreaks, 1)
    ]


def work_list_gpx(route: Sequence[Stop]) -> str:
    """Names begin with the rank, padded so that a receiver's alphabetical list keeps the order."""
    digits = len(str(len(route)))
    gpx = waypoints_gpx(
        np.array([(stop.latitude, stop.longitude) for stop in route]).reshape(-1, 2),
        names=[f"{stop.number:0{digits}} {stop.summary}" for stop in route],
        descriptions=[_description(stop) for stop in route],
        types=["damaged" if stop.outbreak.damaged else "dead" for stop in route],
    )
    return gpx.decode()


def _description(stop: Stop) -> str:
    outbreak = stop.outbreak
    facts = [
        f"{outbreak.across_m:.0f} m across" if len(outbreak.rows) > 1 else "",
        stop.addresses,
        stop.species,
        stop.asset_ids and f"asset {stop.asset_ids}",
        outbreak.rated and f"rated {outbreak.rated}",
        stop.tree_ids,
    ]
    return "; ".join(filter(None, facts))


def _listed(names: Sequence[str | None], most: int = MOST_NAMED) -> str:
    known = list(dict.fromkeys(filter(None, names)))
    more = f" and {len(known) - most} more" if len(known) > most else ""
    return ", ".join(known[:most]) + more
