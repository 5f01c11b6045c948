"""Logged trees against the known ones."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from edge.arrays import Floats, Ints


@dataclass(frozen=True)
class Score:
    """The arrays have one row for each pair of a logged and a known tree."""

    logged: Ints
    known: Ints
    errors_m: Floats
    false: int
    """Logged trees with no known tree of their own."""

    @property
    def found(self) -> int:
        return len(self.known)


def pair_trees(logged_m: Floats, known_m: Floats, reach_m: float) -> Score:
    """One to one: as many pairs within reach as can be, and of those pairings the closest."""
    distance_m = np.linalg.norm(logged_m[:, None] - known_m, axis=2)
    near = distance_m <= reach_m
    logged, known = linear_sum_assignment(np.where(near, distance_m, reach_m * (len(known_m) + 1)))
    logged, known = logged[near[logged, known]], known[near[logged, known]]
    return Score(logged, known, distance_m[logged, known], len(logged_m) - len(logged))
