"""A local page on query a person confirms, rejects and regrades trees. Each correction is saved at once."""

import threading
from contextlib import AbstractContextManager
from dataclasses import asdict
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edge.errors import InputError, TreeScoutError, first_fault
from edge.geometry.geodesy import offsets_m
from edge.inference.verdicts import Health
from edge.log.database import reading, writing
from edge.log.trees import Ruling, correct, rulings
from edge.unit.web import Endpoint, Request, Response, as_json, as_text, serving, static

NEIGHBOURS_M = 20.0  # shown around a tree: enough to tell a second mark on one crown
_DEGREE_M = 110_000  # of latitude, at least
_NO_RULING = Ruling()
_OUTDATED = """SELECT tree_id FROM mapped_trees JOIN rulings USING (tree_id)
    WHERE verdict = 'confirmed' AND julianday(last_seen) - julianday(seen) > 1"""

Model = TypeVar("Model", bound=BaseModel)


class ReviewQueue:
    """A log's trees in the order of review, and the corrections made so far. Threads may share it.

    The least sure trees come first. The order is fixed at the start, so going back shows the same trees.
    """

    def __init__(self, log: Path) -> None:
        self._log, self._lock = log, threading.Lock()
        self._undo: list[tuple[int, Ruling]] = []
        with reading(log) as database:
            ruled = rulings(database)
            self._outdated = {each: ruled[each] for (each,) in database.execute(_OUTDATED)}
            rows = database.execute(
                """SELECT tree_id, landmark, latitude, longitude FROM mapped_trees
                ORDER BY coalesce(health_confidence, 0), views, error_m DESC, landmark"""
            ).fetchall()
        if not rows:
            raise InputError(log, "holds no trees to review")
        self._rulings = {row[0]: ruled[row[0]] for row in rows if row[0] in ruled}
        rows.sort(key=lambda row: bool(self._current_ruling(row[0]).verdict))
        self._ids, self._landmarks, *positions = zip(*rows, strict=True)
        self._positions = np.column_stack(positions)

    @property
    def reviewed(self) -> int:
        return sum(bool(self._current_ruling(each).verdict) for each in list(self._rulings))

    def index_of(self, tree_id: str) -> int:
        with reading(self._log) as database:
            alias = database.execute("SELECT tree_id FROM aliases WHERE alias = ?", (tree_id,)).fetchone()
        try:
            return self._ids.index(alias[0] if alias else tree_id)
        except ValueError:
            raise TreeScoutError(f"The log has no tree {tree_id}.") from None

    def details(self, index: int) -> dict[str, Any]:
        """What the page shows of a tree: the model's own verdict, with the person's beside it."""
        if not 0 <= index < len(self._ids):
            raise TreeScoutError("There is no tree at that place.")
        tree_id = self._ids[index]
        with reading(self._log) as database:
            cursor = database.execute(
                """SELECT mapped_trees.*, asset_id, address, registered.species AS registered_species
                FROM mapped_trees LEFT JOIN registered USING (tree_id) WHERE landmark = ? AND tree_id = ?""",
                (self._landmarks[index], tree_id),
            )
            row = cursor.fetchone()
        if row is None:
            raise TreeScoutError("The log has changed since this review began. Start it again.")
        return {
            "place": index,
            "total": len(self._ids),
            "reviewed": self.reviewed,
            "can_undo": bool(self._undo),
            "tree": {column[0]: value for column, value in zip(cursor.description, row, strict=True)},
            "ruling": asdict(self._current_ruling(tree_id)),
            "neighbours_m": self._neighbours_m(index),
        }

    def photo(self, sighting: int) -> bytes | None:
        with reading(self._log) as database:
            row = database.execute("SELECT jpeg FROM photos WHERE sighting = ?", (sighting,)).fetchone()
        return bytes(row[0]) if row else None

    def rule(self, tree_id: str, ruling: Ruling) -> int:
        """Saves it at once. Returns the next tree's index."""
        with self._lock:
            index = self.index_of(tree_id)
            self._undo.append((index, self._save(index, ruling)))
        return min(index + 1, len(self._ids) - 1)

    def undo(self) -> int:
        """Returns the index of the tree that it restored."""
        with self._lock:
            if not self._undo:
                raise TreeScoutError("There is nothing to undo.")
            self._save(*self._undo[-1])
            return self._undo.pop()[0]

    def _current_ruling(self, tree_id: str) -> Ruling:
        """A tree that was surveyed again since its review is due again, and keeps only its species."""
        ruling = self._rulings.get(tree_id, _NO_RULING)
        outdated = self._outdated.get(tree_id)
        if outdated and ruling.seen == outdated.seen:
            return Ruling(species=ruling.species)
        return ruling

    def _save(self, index: int, ruling: Ruling) -> Ruling:
        """Returns the ruling that it replaced."""
        tree_id = self._ids[index]
        with writing(self._log) as database:
            before = correct(database, tree_id, ruling)
        self._rulings[tree_id] = ruling
        if ruling.verdict is None:
            del self._rulings[tree_id]
        return before

    def _neighbours_m(self, index: int) -> list[list[float]]:
        latitude, longitude = self._positions[index]
        band = np.flatnonzero(abs(self._positions[:, 0] - latitude) < NEIGHBOURS_M / _DEGREE_M)
        others = [n for n in band if n != index and self._current_ruling(self._ids[n]).verdict != "rejected"]
        at_m = offsets_m((latitude, longitude), self._positions[others])
        near: list[list[float]] = at_m[np.hypot(*at_m.T) < NEIGHBOURS_M].round(2).tolist()
        return near


class _TreeQuery(BaseModel):
    place: int = 0
    tree_id: str | None = None


class _PhotoQuery(BaseModel):
    sighting: int = Field(ge=-(2**63), lt=2**63)


class _Correction(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    tree_id: str
    verdict: Literal["confirmed", "rejected"]
    health: Health | None = None
    species: str | None = Field(default=None, max_length=200)


def reviewing(queue: ReviewQueue, port: int) -> AbstractContextManager[str]:
    """Serves the page on loopback, and yields its address."""

    def tree(request: Request) -> Response:
        query = _parsed(_TreeQuery, request)
        index = queue.index_of(query.tree_id.strip()) if query.tree_id else query.place
        return as_json(queue.details(index))

    def photo(request: Request) -> Response:
        jpeg = queue.photo(_parsed(_PhotoQuery, request).sighting)
        return Response(jpeg, "image/jpeg") if jpeg else as_text("No photo.", HTTPStatus.NOT_FOUND)

    def rule(request: Request) -> Response:
        correction = _parsed(_Correction, request)
        ruling = Ruling(correction.verdict, correction.health, correction.species or None)
        return as_json(queue.details(queue.rule(correction.tree_id, ruling)))

    here = Path(__file__).parent
    routes: dict[str, Endpoint] = {
        "GET /": static(here / "review.html"),
        "GET /review.js": static(here / "review.js"),
        "GET /tree": tree,
        "GET /photo": photo,
        "POST /rule": rule,
        "POST /undo": lambda _: as_json(queue.details(queue.undo())),
    }
    return serving(routes, port=port)


def _parsed(model: type[Model], request: Request) -> Model:
    try:
        if request.body:
            return model.model_validate_json(request.body)
        return model.model_validate(request.query)
    except ValidationError as error:
        raise TreeScoutError(first_fault(error)) from error
