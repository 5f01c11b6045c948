"""What each sighting says of a tree's appearance, and which sightings are worth a closer look."""

from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.columns import Columns
from edge.mapping.views import View

CUT_QUALITY = 0.3  # part of a crown is worth this much of a whole one
FIRST_LOOKS = 2  # whole crowns that are rated whatever their quality: health needs a second opinion
DECISIVE = 0.8  # a class's probability that another view hardly ever overturns
BETTER = 1.25  # after those, a view must be this many times better than the best so far
SURE_SCORE = 0.5  # a detector's own threshold
NEW_ASPECT_RAD = np.radians(6.0)  # two views closer than this partly repeat one another


@dataclass
class Looks(Columns):
    sighting: Ints
    track: Ints
    frame: Ints
    """Counted in frames that the tracker took."""
    spaced: Mask
    """False for a frame that came too soon to add anything to the geometry."""
    score: Floats
    ray: Floats
    quality: Floats
    photographed: Mask
    votes: Floats
    clock_s: Floats
    time_s: Floats
    ground_m: Floats
    """The altitude at which the mapper's "up" is zero."""


def quality(view: View) -> Floats:
    """Sure, large and whole is best."""
    edges = view.edges
    size = np.sqrt(abs(edges.half_size_rad).mean(1) + 1e-9)
    result: Floats = (view.score + 0.1) * size * np.where(edges.partial, CUT_QUALITY, 1.0)
    return result


class LookChooser:
    """Picks each tree's best few crops as they arrive, not knowing what will follow."""

    def __init__(self) -> None:
        self._taken: dict[int, tuple[int, float]] = {}

    def wanted(self, view: View, track: Ints) -> Mask:
        wanted = np.zeros(len(track), bool)
        cuts = view.edges.partial
        # A new tree that is cut or doubtful is often never seen again.
        unpromising = (track >= view.first_sighting) & (cuts | (view.score < SURE_SCORE))
        rows = np.flatnonzero((track >= 0) & ~unpromising)
        for n, each, worth, cut in zip(
            *(a.tolist() for a in (rows, track[rows], quality(view)[rows], cuts[rows])), strict=True
        ):
            whole, best = self._taken.get(each, (0, 0.0))
            if worth > BETTER * best or (whole < FIRST_LOOKS and not cut):
                wanted[n], self._taken[each] = True, (whole + (not cut), max(worth, best))
        return wanted

    def note(self, view: View, track: Ints, votes: Floats) -> None:
        """A tree whose whole crown left no doubt needs no second opinion."""
        if not self._taken:
            return
        for each in track[(votes.max(1, initial=0) >= DECISIVE) & ~view.edges.partial].tolist():
            if each in self._taken:
                self._taken[each] = FIRST_LOOKS, self._taken[each][1]

    def keep_only(self, tracks: Ints) -> None:
        self._taken = {each: self._taken[each] for each in self._taken.keys() & set(tracks.tolist())}


def pooled_votes(looks: Looks, row: Ints, tracks: int) -> Floats:
    """Each track's votes, a view counting only as far as it differs from the one before."""
    order = np.flatnonzero(looks.votes.any(1))
    order = order[np.argsort(row[order], kind="stable")]
    row, ray = row[order], looks.ray[order]
    weight = np.ones(len(order))
    turned = np.linalg.norm(np.diff(ray, axis=0), axis=1)
    weight[1:] = np.where(row[1:] == row[:-1], np.clip(turned / NEW_ASPECT_RAD, 0.02, 1), 1)
    votes = np.zeros((tracks, looks.votes.shape[1]))
    np.add.at(votes, row, looks.votes[order] * weight[:, None])
    return votes
