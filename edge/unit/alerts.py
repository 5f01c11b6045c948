"""Status texts that tell the pilot of dead and damaged trees. There is no I/O here."""

import math
from collections import Counter
from collections.abc import Iterable

from edge.inference.verdicts import Health
from edge.log.trees import Tree

EVERY_S = 5.0  # a ground station takes about this long to speak a message
MOST_CHARACTERS = 50  # characters in a status text
URGENT: tuple[Health, ...] = ("dead", "damaged")
LEAST_CONFIDENCE = 0.6  # a damaged tree with less is logged, but is not worth the pilot's attention


class Announcer:
    """Collects sick trees, and reports each once, in texts that are at least EVERY_S apart."""

    def __init__(self) -> None:
        self._announced: set[str] = set()
        self._pending: dict[str, Tree] = {}
        self._announced_s = -math.inf

    def note(self, trees: Iterable[Tree]) -> None:
        """Takes in trees that are new or have changed."""
        for tree in trees:
            confident = (tree.health_confidence or 1) >= LEAST_CONFIDENCE
            urgent = tree.health == "dead" or (tree.health == "damaged" and confident)
            if urgent and tree.tree_id not in self._announced:
                self._pending[tree.tree_id] = tree
            else:
                self._pending.pop(tree.tree_id, None)

    def due(self, now_s: float) -> str | None:
        """The text to send now, if any: counts of new trees, and the newest one's position if it fits."""
        if not self._pending or now_s - self._announced_s < EVERY_S:
            return None
        trees = list(self._pending.values())
        self._pending, self._announced_s = {}, now_s
        self._announced.update(tree.tree_id for tree in trees)
        counts = Counter(tree.health for tree in trees)
        what = ", ".join(f"{counts[health]} {health}" for health in URGENT if counts[health])
        text = f"{what} {'trees' if len(trees) > 1 else 'tree'}"
        placed = f"{text} {trees[-1].latitude:.5f},{trees[-1].longitude:.5f}"
        return placed if len(placed) <= MOST_CHARACTERS else text
