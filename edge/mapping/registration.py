"""Comparing two sets of trees: which ones are the same, and how far one set lies from the other."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge.arrays import Floats, Ints

FEWEST_VOTES = 4.0
FAR_M = 50.0  # the largest offset that is looked for: four seconds of a van's clock, or a wrong datum
CLEAR_LEAD = 1.6  # times the votes of the best offset elsewhere: planted rows put near ties a tree away
PEAK_CELLS = 4  # either side of a peak, within which votes belong to it and not to a rival
SOLVED_AT_ONCE = 1000  # candidate pairs: the optimal solver's time grows faster than its input
_SMOOTHING = np.array([0.6, 1.0, 0.6], np.float32)  # a Gaussian of one cell's width


def best_pairs(left: Ints, right: Ints, log_odds: Floats) -> Ints:
    """Greedy matching: takes the likeliest candidate pair, then the likeliest that shares no member, and on.

    Candidate n joins `left[n]` and `right[n]`, which are numbered as one set. Returns the indices of the
    chosen candidates, best first. Those with log odds of zero or less are never chosen.
    """
    order = np.argsort(-log_odds, kind="stable")[: np.count_nonzero(log_odds > 0)]
    members = np.column_stack([left[order], right[order]])
    _, member, uses = np.unique(members.ravel(), return_inverse=True, return_counts=True)
    chosen = uses[member].reshape(-1, 2).sum(1) == 2  # most pairs have no rival, and need no loop
    contested = np.flatnonzero(~chosen)
    taken: set[int] = set()
    for place, (one, other) in zip(contested.tolist(), members[contested].tolist(), strict=True):
        if one not in taken and other not in taken:
            chosen[place] = True
            taken.update((one, other))
    best: Ints = order[chosen]
    return best


def one_to_one(first: Ints, second: Ints, cost: Floats) -> Ints:
    """`best_pairs` for rows of two separate sets, cheapest first. Costs are not negative."""
    return best_pairs(first, -1 - second, 1 / (1 + cost))


def optimal_pairs(first: Ints, second: Ints, cost: Floats, unpaired_cost: float) -> Ints:
    """Like `one_to_one`, but the total cost is least, counting `unpaired_cost` for a first row left alone.

    It is slower, but greedy matching goes wrong all along a row when one set lies half a gap out.
    """
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

    def solve(candidates: Ints) -> Ints:
        rows = np.unique(first[candidates], return_inverse=True)[1]
        columns = np.unique(second[candidates], return_inverse=True)[1]
        alone = np.arange(rows.max() + 1)  # a column of its own lets each row go unpaired
        weights = np.rint(1000 * np.r_[cost[candidates], np.full(len(alone), unpaired_cost)]) + 1
        graph = csr_matrix((weights, (np.r_[rows, alone], np.r_[columns, columns.max() + 1 + alone])))
        chosen: Ints = candidates[min_weight_full_bipartite_matching(graph)[1][rows] == columns]
        return chosen

    if not len(first):
        return np.zeros(0, int)
    size = first.max() + second.max() + 2
    links = csr_matrix((np.ones(len(first)), (first, first.max() + 1 + second)), (size, size))
    component = connected_components(links)[1][first]
    batch = (np.bincount(component).cumsum() // SOLVED_AT_ONCE)[component]
    order = np.argsort(batch, kind="stable")
    batches = np.split(order, np.flatnonzero(np.diff(batch[order])) + 1)
    return np.concatenate([solve(each) for each in batches])


@dataclass(frozen=True)
class Matches:
    """One row for each pair of trees."""

    first: Ints
    second: Ints
    distance_m: Floats

    def __len__(self) -> int:
        return len(self.first)


def match_trees(first_m: Floats, second_m: Floats, reach_m: float, optimal: bool = False) -> Matches:
    """Pairs two sets of points one to one, and only those closer than `reach_m`.

    The nearest are paired first. If `optimal`, there are as many pairs as can be, and then the closest.
    """
    from scipy.spatial import KDTree  # slow to import, and a survey never needs it

    near = KDTree(first_m).sparse_distance_matrix(KDTree(second_m), reach_m, output_type="ndarray")
    near = near[near["v"] < reach_m]
    if optimal:
        chosen = near[optimal_pairs(near["i"], near["j"], near["v"], reach_m * (len(second_m) + 1))]
    else:
        chosen = near[one_to_one(near["i"], near["j"], near["v"])]
    return Matches(chosen["i"], chosen["j"], chosen["v"])


class OffsetGrid:
    """A Hough accumulator for two-dimensional offsets, with cells `step` wide out to `reach` each way.

    Every candidate pair of trees votes for the offset between its two members. True pairs agree on one
    cell, and false ones scatter.
    """

    def __init__(self, step: float, reach: float) -> None:
        self._step, self._half = step, math.ceil(reach / step)
        self.side = 2 * self._half + 1
        self.no_vote = self.side**2
        """Stands in for a cell, and is not counted."""

    def cells(self, offsets: Floats) -> Ints:
        """For offsets within reach, with the two axes last."""
        index = np.rint(offsets / self._step).astype(int) + self._half
        cells: Ints = index[..., 0] * self.side + index[..., 1]
        return cells

    def offsets(self, cells: Ints | int) -> Floats:
        """The middle of each cell."""
        offsets: Floats = (np.stack(np.divmod(cells, self.side), -1) - self._half) * self._step
        return offsets

    def tally(self, cells: Ints, group: Ints | int = 0, groups: int = 1) -> Floats:
        """(groups, side, side): the votes in each cell, counted apart for each group of voters."""
        size = self.no_vote + 1
        counts = np.bincount((cells + group * size).ravel(), minlength=groups * size).reshape(groups, size)
        return counts[:, :-1].reshape(groups, self.side, self.side).astype(np.float32)


@dataclass(frozen=True)
class Peak:
    offset: Floats
    votes: float
    runner_up: float
    """The votes of the best offset elsewhere."""

    @property
    def clear(self) -> bool:
        return self.votes >= max(FEWEST_VOTES, CLEAR_LEAD * self.runner_up)


def vote_on_offset(offsets: Floats, blur: float, reach: float) -> Peak:
    """The offset that most candidate pairs agree on to about `blur`, among those within `reach`."""
    grid = OffsetGrid(blur, reach)
    offsets = offsets[(abs(offsets) < reach).all(1)]
    counts = grid.tally(grid.cells(offsets))[0]
    votes = cv2.sepFilter2D(counts, -1, _SMOOTHING, _SMOOTHING, borderType=cv2.BORDER_CONSTANT)
    cell = int(votes.argmax())
    x, y = divmod(cell, grid.side)
    most, offset = float(votes[x, y]), grid.offsets(cell)
    votes[max(x - PEAK_CELLS, 0) : x + PEAK_CELLS + 1, max(y - PEAK_CELLS, 0) : y + PEAK_CELLS + 1] = 0
    agreeing = offsets[(abs(offsets - offset) < 2 * blur).all(1)]
    return Peak(agreeing.mean(0) if len(agreeing) else offset, most, float(votes.max()))


def find_offset(fixed_m: Floats, moved_m: Floats, blur_m: float, reach_m: float = FAR_M) -> Peak:
    """What to add to a patch of trees to lay it on another map. Both are rows of east and north.

    Every pair votes, so keep the patch to a hundred trees or so. The peak is never clear for evenly spaced
    trees, which fit as well a step further on.
    """
    offsets = fixed_m.astype(np.float32)[:, None] - moved_m.astype(np.float32)
    return vote_on_offset(offsets.reshape(-1, 2), blur_m, reach_m)
