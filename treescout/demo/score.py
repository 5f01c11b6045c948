# ALIAS: only tests/live_scenes.py uses this. Delete the file once it calls match_trees itself.
from types import SimpleNamespace

from edge.arrays import Floats
from edge.mapping.registration import match_trees


def pair_trees(logged_m: Floats, known_m: Floats, reach_m: float) -> SimpleNamespace:
    pairs = match_trees(logged_m, known_m, reach_m, optimal=True)
    return SimpleNamespace(found=len(pairs), false=len(logged_m) - len(pairs), errors_m=pairs.distance_m)
