"""Which of a register's trees a survey found, and which trees it found that the register lacks."""

from collections import Counter

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.mapping.registration import one_to_one, optimal_pairs
from office.absence import OUTSIDE, UNVERIFIED, SurveyMap, doubt_warnings, with_unverified
from office.alignment import REACH_M, local_offsets
from office.inventory import Texts, take_or_unknown
from office.point_index import PointIndex, to_ecef
from office.points import PointLayer
from office.register import Register
from office.weak_trees import DOUBLE

COLOURS = {
    "matched": "#1b7f4b",
    "ambiguous": "#ee7d11",
    "missing": "#d7263d",
    "not seen": "#9aa3ad",
    "unregistered": "#2563c9",
}
WITHIN_M = 5.0  # a stem placed by hand on a map, against a crown's centre placed by GPS
LEAST_HEIGHT_M, LEAST_CROWN_M = 3.0, 1.5  # smaller trees make boxes too small to follow
REGISTER_BLUR_M, REGISTER_ERROR_M = 1.0, 4.0  # its trees' own scatter, and its likely offset from the survey
CLEAR_ODDS = 3.0  # nats by which a match must beat its rival: twenty to one
LEAST_SCATTER_M = 0.5
RIVALS = 6  # the nearest mapped trees that are candidates for each row


def check_register(
    survey: SurveyMap, register: Register, within_m: float, least_height_m: float
) -> tuple[PointLayer, list[str], str | None]:
    """A point for each of the register's rows, in order, and then for each unregistered tree.

    Also returns warnings, and any reason to think that the register lies in the wrong place.
    """
    original = _first_of_duplicates(register)
    rows = np.flatnonzero(np.isfinite(register.positions[:, 0]) & (original == np.arange(len(register))))
    small = _too_small(register, least_height_m)[rows]
    at_m = to_ecef(register.positions[rows])
    index = PointIndex(survey.points.at_m)
    shift_m, aligned = local_offsets(index, at_m, REGISTER_ERROR_M, REGISTER_BLUR_M)
    tree, entry, distance_m = index.pairs(at_m + shift_m, RIVALS, within_m)
    chosen, doubtful = _matches(tree, entry, distance_m, small)

    doubtful = np.union1d(doubtful, _split_or_doubled(survey, tree, entry, chosen))

    status = np.full(len(register), "not seen", object)
    note = np.full(len(register), "no position", object)
    reasons = survey.reasons_to_miss(at_m + shift_m, within_m / 2)
    reasons[small & (reasons != OUTSIDE)] = "too small to detect"
    claimed = np.isin(np.arange(len(rows)), entry[np.r_[chosen, doubtful]])
    reasons[~claimed] = with_unverified(reasons[~claimed], at_m[claimed], at_m[~claimed])
    note[rows] = reasons
    status[rows[~reasons.astype(bool)]] = "missing"
    status[rows[entry[chosen]]] = "matched"
    status[rows[entry[doubtful]]] = "ambiguous"
    partner = np.full(len(register), -1)
    apart_m = np.full(len(register), np.nan)
    for pairs in (doubtful, chosen):  # an ambiguous row still names its likeliest tree
        own = rows[entry[pairs]]
        note[own] = None
        partner[own] = tree[pairs]
        apart_m[own] = np.linalg.norm(at_m[entry[pairs]] - index.at_m[tree[pairs]], axis=1)
    _name_rivals(note, rows[entry[doubtful]], tree[doubtful], register, survey.trees.tree_id)

    status, note, partner, apart_m = status[original], note[original], partner[original], apart_m[original]
    uses = Counter(filter(None, register.asset_id))
    for row in np.flatnonzero([uses[each] > 1 for each in register.asset_id]).tolist():
        note[row] = "; ".join(filter(None, [note[row], "its id is repeated in the register"]))
    unregistered = np.setdiff1d(np.arange(len(survey.trees)), tree[np.r_[chosen, doubtful]])
    points = _point_layer(survey, register, unregistered, status, note, partner, apart_m)
    doubts, counts = Counter(reasons[~claimed].tolist()), Counter(points.counts)
    warnings = doubt_warnings("the survey", doubts)
    if len(chosen) and (offset_m := np.median(np.linalg.norm(shift_m[entry[chosen]], axis=1))) > REACH_M:
        warnings.append(
            f"the register lies about {offset_m:.0f} m from the survey. That was taken out, but one of them "
            "is in the wrong place: check the register's CRS and the survey's clock"
        )
    counts["missing"] += doubts[UNVERIFIED]
    return points, warnings, _why_misplaced(counts, aligned[entry[chosen]])


def _first_of_duplicates(register: Register) -> Ints:
    """For each row, the first with the same id and position. Such rows are one tree, entered twice."""
    placed = np.flatnonzero(np.isfinite(register.positions[:, 0]))
    firsts: dict[tuple[object, ...], int] = {}
    original = np.arange(len(register))
    for row, position in zip(placed.tolist(), register.positions[placed].tolist(), strict=True):
        original[row] = firsts.setdefault((register.asset_id[row], *position), row)
    return original


def _too_small(register: Register, least_height_m: float) -> Mask:
    """By height, or by crown width where the height is unknown."""
    least_crown_m = LEAST_CROWN_M * least_height_m / LEAST_HEIGHT_M
    narrow = np.isnan(register.height_m) & (register.crown_m < least_crown_m)
    small: Mask = (register.height_m < least_height_m) | narrow
    return small


def _why_misplaced(counts: Counter[str], aligned: Mask) -> str | None:
    """On the wrong datum a register lies tens of metres out, and some of its trees match by chance."""
    if not len(aligned) + counts["missing"]:
        return "the survey saw none of its trees"
    mostly_unaligned = 2 * aligned.sum() <= len(aligned)
    if mostly_unaligned and counts["matched"] < min(counts["missing"], counts["unregistered"]):
        return "few of its trees match, and with no common offset"
    return None


def _matches(tree: Ints, entry: Ints, distance_m: Floats, small: Mask) -> tuple[Ints, Ints]:
    """Among candidate pairs, those of the best matching, and those of any matching that is nearly as good."""
    if not len(tree):
        return tree, tree
    nearest = one_to_one(tree, entry, distance_m)
    scatter_m = max(float(np.median(distance_m[nearest])) / 1.177, LEAST_SCATTER_M)  # Rayleigh's median
    cost = 3 * np.log1p((distance_m / scatter_m) ** 2 / 4) + CLEAR_ODDS * small[entry]  # Student's t
    # Pairs that are far worse than both members' best would only join a closed stand into one huge problem.
    likely = np.flatnonzero(cost < np.maximum(_least(tree, cost), _least(entry, cost)) + CLEAR_ODDS)
    chosen = likely[optimal_pairs(tree[likely], entry[likely], cost[likely], cost[likely].max() + 1)]

    # A pair that was not chosen casts doubt if taking it, and pairing up those it displaces, costs little.
    of_tree, of_entry = np.full(tree.max() + 1, -1), np.full(entry.max() + 1, -1)
    of_tree[tree[chosen]] = of_entry[entry[chosen]] = chosen
    costs = dict(zip(zip(tree.tolist(), entry.tolist(), strict=True), cost.tolist(), strict=True))
    doubtful: set[int] = set()
    for pair in np.setdiff1d(likely, chosen).tolist():
        a, b = of_tree[tree[pair]], of_entry[entry[pair]]
        displaced = [each for each in (a, b) if each >= 0]
        swapped = costs.get((tree[b], entry[a]), np.inf) if len(displaced) == 2 else 0
        if cost[pair] + swapped < cost[displaced].sum() + CLEAR_ODDS:
            doubtful.update([pair, *displaced])
    return chosen, np.array(sorted(doubtful), int)


def _split_or_doubled(survey: SurveyMap, tree: Ints, entry: Ints, chosen: Ints) -> Ints:
    """The candidate pairs of each row whose tree may be on the map twice, once with no row of its own."""
    match = np.full(entry.max(initial=0) + 1, -1)
    match[entry[chosen]] = chosen
    rivals = np.flatnonzero((match[entry] >= 0) & ~np.isin(tree, tree[chosen]))
    matches = match[entry[rivals]]
    one, other = survey.points[tree[matches]], survey.points[tree[rivals]]
    apart_m = np.linalg.norm(one.at_m - other.at_m, axis=1)
    alike = apart_m < np.fmax(np.minimum(one.error_m, other.error_m), np.fmax(one.crown_m, other.crown_m) / 2)
    alike |= (survey.weak[tree[matches]] == DOUBLE) & (survey.weak[tree[rivals]] == DOUBLE)
    alike &= ~(survey.trees.reviewed[tree[matches]] & survey.trees.reviewed[tree[rivals]])
    return np.concatenate([matches[alike], rivals[alike]])


def _least(rows: Ints, cost: Floats) -> Floats:
    """For each pair, the least cost of any with the same row."""
    least = np.full(rows.max() + 1, np.inf)
    np.minimum.at(least, rows, cost)
    return least[rows]


def _name_rivals(note: Texts, rows: Ints, trees: Ints, register: Register, tree_ids: Texts) -> None:
    """Notes which trees each ambiguous row could be, and which other rows could be those trees."""
    claims: dict[int, list[int]] = {}
    choices: dict[int, list[int]] = {}
    for row, tree in zip(rows.tolist(), trees.tolist(), strict=True):
        claims.setdefault(tree, []).append(row)
        choices.setdefault(row, []).append(tree)
    for row, options in choices.items():
        rivals = sorted({other for tree in options for other in claims[tree][:RIVALS]} - {row})
        named = ", ".join(register.asset_id[other] or f"line {register.line[other]}" for other in rivals)
        note[row] = f"could be {' or '.join(tree_ids[options])}"
        if named:
            note[row] += f", and so could {named}"


def _point_layer(
    survey: SurveyMap,
    register: Register,
    unregistered: Ints,
    status: Texts,
    note: Texts,
    partner: Ints,
    apart_m: Floats,
) -> PointLayer:
    trees = survey.trees
    row = np.r_[np.arange(len(register)), np.full(len(unregistered), -1)]
    tree = np.r_[partner, unregistered]
    columns = {
        "asset_id": take_or_unknown(register.asset_id, row),
        "status": np.r_[status, np.full(len(unregistered), "unregistered", object)],
        "note": take_or_unknown(note, row),
        "species": np.r_[register.species, trees.species[unregistered]],
        "address": take_or_unknown(register.address, row),
        "register_line": take_or_unknown(register.line.astype(str).astype(object), row),
        "tree_id": take_or_unknown(trees.tree_id, tree),
        "distance_m": take_or_unknown(apart_m.round(2), row),
        **{
            name: take_or_unknown(getattr(trees, name), tree)
            for name in ("health", "health_confidence", "error_m", "height_m", "crown_m", "last_seen")
        },
    }
    labels = [asset_id or f"line {n}" for asset_id, n in zip(register.asset_id, register.line, strict=True)]
    labels += list(trees.tree_id[unregistered])
    positions = np.vstack([register.positions, trees.positions[unregistered]])
    return PointLayer("register", positions, columns, np.array(labels, object), "status", COLOURS)
