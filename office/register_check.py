"""Which of a register's trees a survey found, and which trees it found that the register lacks."""

from collections import Counter

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from edge.arrays import Floats, Ints, Mask
from office.alignment import offsets
from office.inventory import Texts, taken
from office.pairing import one_to_one
from office.points.table import Points
from office.register import Register
from office.spots import Index, in_space
from office.survey_map import OUTSIDE, SurveyMap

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
RIVALS = 6
SOLVED_AT_ONCE = 1000  # pairs, in whole groups of rivals: the solver's time grows with the square


def checked(
    survey: SurveyMap, register: Register, within_m: float, least_height_m: float
) -> tuple[Points, str | None]:
    """A point for each of the register's rows, in order, and then for each unregistered tree.

    Also any reason to think that the register lies in the wrong place.
    """
    placed = np.flatnonzero(np.isfinite(register.positions[:, 0]))
    small = (register.height_m < least_height_m) | (
        np.isnan(register.height_m) & (register.crown_m < LEAST_CROWN_M * least_height_m / LEAST_HEIGHT_M)
    )
    # A row that repeats another's id and position is the same tree, entered twice.
    firsts: dict[tuple[object, ...], int] = {}
    same = np.arange(len(register))
    for row, position in zip(placed.tolist(), register.positions[placed].tolist(), strict=True):
        same[row] = firsts.setdefault((register.asset_id[row], *position), row)
    rows = placed[same[placed] == placed]

    at_m, index = in_space(register.positions[rows]), Index(survey.spots.at_m)
    shift_m, aligned = offsets(index, at_m, REGISTER_ERROR_M, REGISTER_BLUR_M)
    on_survey_m = at_m + shift_m
    tree, entry, distance = index.pairs(on_survey_m, RIVALS, within_m)
    chosen, doubtful = _matches(tree, entry, distance, small[rows])

    status, note = np.full(len(register), "not seen", object), np.full(len(register), "no position", object)
    excuse = survey.excuses(on_survey_m, within_m / 2)
    excuse[small[rows] & (excuse != OUTSIDE)] = "too small to detect"
    status[rows[~excuse.astype(bool)]], note[rows] = "missing", excuse
    partner, apart_m = np.full(len(register), -1), np.full(len(register), np.nan)
    for pairs, verdict in ((chosen, "matched"), (doubtful, "ambiguous")):
        own = rows[entry[pairs]]
        status[own], note[own] = verdict, None
    for pairs in (doubtful, chosen):
        partner[rows[entry[pairs]]] = tree[pairs]
        apart_m[rows[entry[pairs]]] = np.linalg.norm(at_m[entry[pairs]] - index.at_m[tree[pairs]], axis=1)
    _name_rivals(note, rows[entry[doubtful]], tree[doubtful], register, survey.trees.tree_id)
    status, note, partner, apart_m = status[same], note[same], partner[same], apart_m[same]
    repeats = Counter(filter(None, register.asset_id))
    for row in np.flatnonzero([repeats[each] > 1 for each in register.asset_id]).tolist():
        note[row] = "; ".join(filter(None, [note[row], "its id is repeated in the register"]))

    unregistered = np.setdiff1d(np.arange(len(survey.trees)), tree[np.r_[chosen, doubtful]])
    points = _points(survey, register, unregistered, status, note, partner, apart_m)
    return points, _misfit(Counter(points.columns["status"].tolist()), aligned[entry[chosen]])


def _misfit(counts: Counter[str], aligned: Mask) -> str | None:
    """On the wrong datum a register lies tens of metres out, and some of its trees match by chance."""
    if not len(aligned) + counts["missing"]:
        return "the survey saw none of its trees"
    if 2 * aligned.sum() <= len(aligned) and counts["matched"] < min(
        counts["missing"], counts["unregistered"]
    ):
        return "few of its trees match, and with no common offset"
    return None


def _matches(tree: Ints, entry: Ints, distance_m: Floats, small: Mask) -> tuple[Ints, Ints]:
    """Among candidate pairs, those of the best matching, and those of any matching that is nearly as good."""
    if not len(tree):
        return tree, tree
    nearest = one_to_one(tree, entry, distance_m)
    scatter_m = max(float(np.median(distance_m[nearest])) / 1.177, LEAST_SCATTER_M)  # Rayleigh's median
    cost = 3 * np.log1p((distance_m / scatter_m) ** 2 / 4) + CLEAR_ODDS * small[entry]  # Student's t
    # Pairs that both sides can far better would only join a closed stand into one huge problem.
    likely = np.flatnonzero(cost < np.maximum(_least(tree, cost), _least(entry, cost)) + CLEAR_ODDS)
    chosen = likely[_cheapest(tree[likely], entry[likely], cost[likely])]
    of_tree, of_entry = np.full(tree.max() + 1, -1), np.full(entry.max() + 1, -1)
    of_tree[tree[chosen]] = of_entry[entry[chosen]] = chosen
    costs = dict(zip(zip(tree.tolist(), entry.tolist(), strict=True), cost.tolist(), strict=True))
    doubtful: set[int] = set()
    for pair in np.setdiff1d(likely, chosen).tolist():
        a, b = of_tree[tree[pair]], of_entry[entry[pair]]
        undone = [each for each in (a, b) if each >= 0]
        swapped = costs.get((tree[b], entry[a]), np.inf) if len(undone) == 2 else 0
        if cost[pair] + swapped < cost[undone].sum() + CLEAR_ODDS:
            doubtful.update([pair, *undone])
    return chosen, np.array(sorted(doubtful), int)


def _least(rows: Ints, cost: Floats) -> Floats:
    """For each pair, the least cost of any with the same row."""
    least = np.full(rows.max() + 1, np.inf)
    np.minimum.at(least, rows, cost)
    return least[rows]


def _cheapest(tree: Ints, entry: Ints, cost: Floats) -> Ints:
    """Nearest-first goes wrong all along a row when the register is half a gap out."""
    trees, size = tree.max() + 1, tree.max() + entry.max() + 2
    graph = csr_matrix((np.ones(len(tree)), (tree, trees + entry)), (size, size))
    group = connected_components(graph)[1][tree]
    batch = (np.bincount(group).cumsum() // SOLVED_AT_ONCE)[group]
    order, unmatched = np.argsort(batch, kind="stable"), cost.max() + 1
    batches = np.split(order, np.flatnonzero(np.diff(batch[order])) + 1)
    return np.concatenate([each[_solved(tree[each], entry[each], cost[each], unmatched)] for each in batches])


def _solved(tree: Ints, entry: Ints, cost: Floats, unmatched: float) -> Ints:
    (_, rows), (_, columns) = (np.unique(each, return_inverse=True) for each in (tree, entry))
    height, width = rows.max() + 1, columns.max() + 1
    alone = np.arange(height)  # a column of its own lets each tree go unmatched
    weights = np.rint(1000 * np.r_[cost, np.full(height, unmatched)]) + 1
    graph = csr_matrix((weights, (np.r_[rows, alone], np.r_[columns, width + alone])))
    return np.flatnonzero(min_weight_full_bipartite_matching(graph)[1][rows] == columns)


def _name_rivals(note: Texts, rows: Ints, trees: Ints, register: Register, tree_ids: Texts) -> None:
    claims: dict[int, list[int]] = {}
    choices: dict[int, list[int]] = {}
    for row, tree in zip(rows.tolist(), trees.tolist(), strict=True):
        claims.setdefault(tree, []).append(row)
        choices.setdefault(row, []).append(tree)
    for row, options in choices.items():
        rivals = sorted({other for tree in options for other in claims[tree][:RIVALS]} - {row})
        named = ", ".join(register.asset_id[other] or f"line {register.line[other]}" for other in rivals)
        note[row] = f"could be {' or '.join(tree_ids[options])}" + (named and f", and so could {named}")


def _points(
    survey: SurveyMap,
    register: Register,
    unregistered: Ints,
    status: Texts,
    note: Texts,
    partner: Ints,
    apart_m: Floats,
) -> Points:
    trees, row = survey.trees, np.r_[np.arange(len(register)), np.full(len(unregistered), -1)]
    tree = np.r_[partner, unregistered]
    columns = {
        "asset_id": taken(register.asset_id, row),
        "status": np.r_[status, np.full(len(unregistered), "unregistered", object)],
        "note": taken(note, row),
        "species": np.r_[register.species, trees.species[unregistered]],
        "address": taken(register.address, row),
        "register_line": taken(register.line.astype(str).astype(object), row),
        "tree_id": taken(trees.tree_id, tree),
        "distance_m": taken(apart_m.round(2), row),
        **{
            name: taken(getattr(trees, name), tree)
            for name in ("health", "health_confidence", "error_m", "height_m", "crown_m", "last_seen")
        },
    }
    names = [*(each or f"line {n}" for each, n in zip(register.asset_id, register.line, strict=True))]
    positions = np.vstack([register.positions, trees.positions[unregistered]])
    names_array = np.array(names + list(trees.tree_id[unregistered]), object)
    return Points("register", positions, columns, names_array, "status", COLOURS)
