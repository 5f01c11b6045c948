"""What a reviewer can do to trees. Each action is saved whole or not at all, and can be undone."""

import math
import sqlite3
import threading
from dataclasses import astuple, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from edge.errors import TreeScoutError
from edge.geometry.geodesy import positions_at, step_m
from edge.inference.model_folder import GRADES
from edge.inference.verdicts import Health
from edge.log.database import reading, writing
from edge.log.photos import MOST_VIEWS, TreePhoto, add_place_photos, photo_sightings
from edge.log.placements import ADDED, TreePlacement, mark_duplicate, new_tree_id, place, placement_of
from edge.log.trees import Ruling, correct, last_seen, latest_correction, present_id, ruling_of
from office.originals import Originals, mosaic_photos
from office.review.trees import MOST_CHANGED, Row, Status, read_rows

FARTHEST_MERGE_M = 50.0  # two marks on one tree are never further apart


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)


class Shown(_Request):
    """A tree as the page showed it. The action is refused if it is so no longer."""

    tree_id: str
    health: Health
    status: Status


class _OnTrees(_Request):
    trees: list[Shown] = Field(min_length=1, max_length=MOST_CHANGED)


class Judge(_OnTrees):
    """Whatever is None stays as it is. An empty species withdraws the one that was given."""

    action: Literal["judge"]
    verdict: Literal["confirm", "reject"] | Health | None = None
    species: str | None = Field(default=None, max_length=200)


class Clear(_OnTrees):
    action: Literal["clear"]


class Merge(_OnTrees):
    """The second tree is the same as the first."""

    action: Literal["merge"]
    trees: list[Shown] = Field(min_length=2, max_length=2)


class Put(_Request):
    """Moves a tree, or with none adds one."""

    action: Literal["put"]
    trees: list[Shown] = Field(max_length=1)
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)
    crown_m: float = Field(ge=0.3, le=80)


Action: TypeAlias = Annotated[Judge | Clear | Merge | Put, Field(discriminator="action")]


@dataclass(frozen=True)
class TreeCorrections:
    """All that people have said of one tree."""

    ruling: Ruling
    placement: TreePlacement
    same_as: str | None


@dataclass(frozen=True)
class SavedAction:
    """An action that was saved."""

    text: str
    before: dict[str, TreeCorrections]
    after: dict[str, TreeCorrections]


Plan: TypeAlias = tuple[str, dict[str, TreeCorrections]]
"""An action in words, and what it says of each tree. The tree to show afterwards is first."""


class Review:
    """Corrects one log, with its own pictures at hand. Threads may share it."""

    def __init__(self, log: Path) -> None:
        self.log, self._originals, self._lock = log, Originals(log), threading.Lock()
        self.steps: dict[int, SavedAction] = {}
        """Those that can be undone, by a number that is never used twice."""
        self._saved = 0

    def act(self, action: Action) -> SavedAction:
        with self._lock:
            with writing(self.log) as database:
                text, after = self._plan(database, action, _as_shown(database, action.trees))
                step = SavedAction(
                    text, {tree_id: _corrections_of(database, tree_id) for tree_id in after}, after
                )
                _save(database, step.before, after)
            self._saved += 1
            self.steps[self._saved] = step
        return step

    def undo(self, number: int) -> SavedAction:
        """`number` is that of the last step that the page knows, so that it undoes nothing unseen."""
        with self._lock:
            if not self.steps:
                raise TreeScoutError("There is nothing to undo.")
            if number != max(self.steps):
                raise TreeScoutError("Another tab has made a change since. Undo now takes that one back.")
            step = self.steps[number]
            with writing(self.log) as database:
                present = {tree_id: _corrections_of(database, tree_id) for tree_id in step.after}
                if present != step.after or any(present_id(database, each) != each for each in present):
                    del self.steps[number]
                    raise TreeScoutError("Another program has changed that tree since.")
                _save(database, present, step.before)
            return self.steps.pop(number)

    def close_up(self, tree_id: str, view: int) -> TreePhoto | None:
        """One of a tree's views, from the survey's own picture. None if that is no longer there."""
        query = (
            "SELECT landmark, latitude, longitude, crown_m FROM known_trees WHERE tree_id = ? AND crown_m > 0"
        )
        with self._lock, reading(self.log) as database:
            for landmark, latitude, longitude, crown_m in database.execute(query, (tree_id,)).fetchall():
                sightings = photo_sightings(database, landmark)[view:]
                found = self._originals.sighted(database, sightings[0]) if sightings else None
                views = self._originals.views(database, np.array([latitude, longitude]), crown_m)
                if found := found or next(islice(views, view, None), None):
                    return found.close_up()
        return None

    def _plan(self, database: sqlite3.Connection, action: Action, trees: list[Row]) -> Plan:
        if isinstance(action, Clear):
            cleared = {tree.tree_id: TreeCorrections(Ruling(), TreePlacement(), None) for tree in trees}
            removed = len(trees) == 1 and trees[0].tree_id.startswith(ADDED)
            return f"{_named(trees)}: {'removed' if removed else 'corrections cleared'}", cleared
        if merged := [tree for tree in trees if tree.status == "merged"]:
            raise TreeScoutError(f"{merged[0].tree_id} is merged into another. Clear its corrections first.")
        if isinstance(action, Judge):
            return _judged(database, action, trees)
        text, said = _merged(database, *trees) if isinstance(action, Merge) else _put(database, action, trees)
        tree_id, first = next(iter(said.items()))
        if first.placement != placement_of(database, tree_id):
            self._photograph(
                database, first.placement, next((t for t in trees if t.tree_id == tree_id), None)
            )
        return text, said

    def _photograph(self, database: sqlite3.Connection, placement: TreePlacement, was: Row | None) -> None:
        """The survey's own photos beat the mosaic's for as long as the tree stays on its first crown."""
        latitude, longitude, crown_m = astuple(placement)
        position = np.array([latitude, longitude])
        query = "SELECT latitude, longitude, coalesce(crown_m, 0) FROM mapped_trees WHERE tree_id = ?"
        mapped = database.execute(query, (was and was.tree_id,)).fetchone()
        views = islice(self._originals.views(database, position, crown_m), MOST_VIEWS)
        photos = [view.photo() for view in views]
        if not photos and not (mapped and np.hypot(*step_m(*mapped[:2], *position)) < mapped[2] / 2):
            photos = mosaic_photos(database, position, crown_m)
        add_place_photos(database, placement, photos)


def _as_shown(database: sqlite3.Connection, shown: list[Shown]) -> list[Row]:
    rows = {row.tree_id: row for row in read_rows(database, [each.tree_id for each in shown])}
    for each in shown:
        if each.tree_id not in rows:
            raise TreeScoutError(f"The log has no tree {each.tree_id}.")
        if (rows[each.tree_id].health, rows[each.tree_id].status) != (each.health, each.status):
            raise TreeScoutError(f"{each.tree_id} was changed in another tab or program. Look at it again.")
    return [rows[each.tree_id] for each in shown]


def _corrections_of(database: sqlite3.Connection, tree_id: str) -> TreeCorrections:
    (same_as,) = latest_correction(database, "duplicates", tree_id, "same_as") or (None,)
    if same_as and not database.execute("SELECT 1 FROM merged_away WHERE tree_id = ?", (tree_id,)).fetchone():
        same_as = None  # the merge has lapsed
    return TreeCorrections(ruling_of(database, tree_id), placement_of(database, tree_id), same_as)


def _save(
    database: sqlite3.Connection, before: dict[str, TreeCorrections], after: dict[str, TreeCorrections]
) -> None:
    """Only what differs is written, so that merging keeps what another copy of the log says of the rest."""
    for tree_id, said in after.items():
        was = before[tree_id]
        if said.placement != was.placement:
            place(database, tree_id, said.placement)
        if astuple(said.ruling) != astuple(was.ruling):
            correct(database, tree_id, said.ruling)
        if said.same_as != was.same_as:
            mark_duplicate(database, tree_id, said.same_as)


def _named(trees: list[Row]) -> str:
    return trees[0].tree_id if len(trees) == 1 else f"{len(trees)} trees"


def _judged(database: sqlite3.Connection, action: Judge, trees: list[Row]) -> Plan:
    said = {}
    for tree in trees:
        before = _corrections_of(database, tree.tree_id)
        ruling, seen = before.ruling, last_seen(database, tree.tree_id)
        if action.verdict == "reject":
            ruling = Ruling("rejected", None, ruling.species, seen)
        elif action.verdict == "confirm":
            graded = tree.health != "unrated" or tree.health != tree.model_health
            ruling = Ruling("confirmed", tree.health if graded else None, ruling.species, seen)
        elif action.verdict:
            ruling = Ruling("confirmed", action.verdict, ruling.species, seen)
        if action.species is not None:
            ruling = replace(ruling, species=" ".join(action.species.split()) or None)
        said[tree.tree_id] = replace(before, ruling=ruling)
    return f"{_named(trees)}: {_judgement(action, {tree.health for tree in trees})}", said


def _judgement(action: Judge, healths: set[Health]) -> str:
    was = next(iter(healths)) if len(healths) == 1 else None
    words = {
        None: "",
        "reject": "not a tree",
        "confirm": "confirmed as a tree" if was == "unrated" else f"confirmed as {was or 'graded'}",
        "unrated": "a tree, but can't tell its health",
    }.get(action.verdict, f"graded {action.verdict}")
    if action.verdict in GRADES and was not in (None, "unrated", action.verdict):
        words += f", was {was}"
    species = "" if action.species is None else f"species {action.species or 'cleared'}"
    return ", ".join(filter(None, [words, species])) or "unchanged"


def _put(database: sqlite3.Connection, action: Put, trees: list[Row]) -> Plan:
    placement = TreePlacement(round(action.latitude, 7), round(action.longitude, 7), round(action.crown_m, 2))
    tree_id = trees[0].tree_id if trees else new_tree_id()
    said = {tree_id: replace(_corrections_of(database, tree_id), placement=placement)}
    crown = f"a crown of {action.crown_m:.1f} m"
    if not trees:
        return f"{tree_id}: a new tree, with {crown}", said
    moved_m = np.hypot(*step_m(trees[0].latitude, trees[0].longitude, action.latitude, action.longitude))
    return f"{tree_id}: moved {moved_m:.1f} m, with {crown}", said


def _merged(database: sqlite3.Connection, kept: Row, other: Row) -> Plan:
    """The tree that is kept takes the middle of both crowns, unless somebody has placed it."""
    apart_m = step_m(kept.latitude, kept.longitude, other.latitude, other.longitude)
    if kept.tree_id == other.tree_id or "rejected" in (kept.status, other.status):
        raise TreeScoutError("Merging needs two trees, and neither of them rejected.")
    if np.hypot(*apart_m) > FARTHEST_MERGE_M:
        raise TreeScoutError(f"They are {np.hypot(*apart_m):,.0f} m apart, which is too far for one tree.")
    days = "SELECT julianday(?) - julianday(?) > 1"
    if database.execute(days, [last_seen(database, each.tree_id) for each in (other, kept)]).fetchone()[0]:
        kept, other, apart_m = other, kept, -apart_m  # so that the later survey's health and photos stay
    own, duplicate = (_corrections_of(database, each.tree_id) for each in (kept, other))
    if own.placement == TreePlacement() and kept.crown_m and other.crown_m:
        widths_m = kept.crown_m, other.crown_m
        share = other.crown_m**2 / math.hypot(*widths_m) ** 2
        ((latitude, longitude),) = positions_at(
            (kept.latitude, kept.longitude), share * apart_m[None]
        ).tolist()
        around_m = max(np.hypot(*apart_m) + sum(widths_m) / 2, *widths_m)
        crown_m = min(math.hypot(*widths_m), float(around_m))
        own = replace(
            own, placement=TreePlacement(round(latitude, 7), round(longitude, 7), round(crown_m, 2))
        )
    own = replace(own, ruling=replace(own.ruling, species=own.ruling.species or duplicate.ruling.species))
    text = f"Merged {other.tree_id} ({other.health}) into {kept.tree_id} ({kept.health})"
    return text, {kept.tree_id: own, other.tree_id: replace(duplicate, same_as=kept.tree_id)}
