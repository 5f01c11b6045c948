"""A local page on which a person checks and corrects a log's trees. Each correction is saved at once.

`trees` reads what the page shows, and `actions` saves what is done on it. The page's own files are in `page`.
"""

from contextlib import AbstractContextManager
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, TypeVar

import shapely
from pydantic import BaseModel, Field, ValidationError

from edge import web_map
from edge.errors import InputError, TreeScoutError, first_fault
from edge.log.database import reading
from edge.log.mosaic import LogMosaic
from edge.log.photos import MOST_VIEWS
from edge.unit.web import Endpoint, Request, Response, as_json, as_text, serving, static
from office.inventory import HEALTH_COLOURS
from office.review import trees
from office.review.actions import Action, Review, SavedAction

PAGE = Path(__file__).with_name("page")
CACHED_TILES = 2000  # about 10 kB each

Model = TypeVar("Model", bound=BaseModel)


class _Since(BaseModel):
    revision: list[Annotated[int, Field(ge=0, lt=2**63)]] | None = Field(None, min_length=3, max_length=3)


class _Undo(_Since):
    step: int


class _Act(_Since):
    do: Action


class _Cards(BaseModel):
    ids: list[str] = Field(max_length=trees.MOST_CHANGED)
    views: int = Field(MOST_VIEWS, ge=0)


class _View(BaseModel):
    tree_id: str
    view: int = Field(ge=0, lt=MOST_VIEWS)


class _Tile(BaseModel):
    zoom: int = Field(ge=0, le=25)
    x: int = Field(ge=0, lt=2**25)
    y: int = Field(ge=-(2**26), lt=2**26)


def reviewing(log: Path, port: int) -> AbstractContextManager[str]:
    """Serves the page on loopback, and yields its address."""
    with reading(log) as database:
        if not (database.execute("SELECT 1 FROM known_trees").fetchone() or LogMosaic(database)):
            raise InputError(log, "holds no trees to review")
    page = _Page(Review(log))
    files = [*PAGE.iterdir(), *web_map.SCRIPTS, web_map.STYLE]
    routes: dict[str, Endpoint] = {
        **{f"GET /{path.name}": static(path) for path in files if path.suffix in (".js", ".css")},
        "GET /": static(PAGE / "index.html"),
        "GET /survey": page.survey,
        "GET /track": page.track,
        "GET /tile": page.tile,
        "GET /find": page.find,
        "POST /trees": page.trees,
        "POST /cards": page.cards,
        "POST /close-up": page.close_up,
        "POST /act": page.act,
        "POST /undo": page.undo,
    }
    return serving(routes, port=port)


def reviewed_count(log: Path) -> int:
    with reading(log) as database:
        return sum(row.status != "due" for row in trees.read_rows(database))


class _Page:
    """The page's endpoints. Each opens the log afresh, so that it is one file between corrections."""

    def __init__(self, review: Review) -> None:
        self._review, self._log = review, review.log
        self._webp_tile = lru_cache(CACHED_TILES)(self._read_tile)

    def survey(self, _: Request) -> Response:
        with reading(self._log) as database:
            mosaic, species = LogMosaic(database), trees.species_choices(database)
            bounds = mosaic.bounds_deg if mosaic else None
        return as_json(
            {"name": self._log.name, "mosaic": bounds, "species": species, "colours": HEALTH_COLOURS}
        )

    def track(self, _: Request) -> Response:
        """The route that was taken, as GeoJSON. It is all that a street survey has to place its trees by."""
        from office.coverage import read_coverage

        with reading(self._log) as database:
            return as_json(shapely.geometry.mapping(read_coverage(database).track))

    def tile(self, request: Request) -> Response:
        tile = _parsed(_Tile, request)
        webp = self._webp_tile(tile.zoom, tile.x, tile.y)
        return Response(webp, "image/webp") if webp else as_text("", HTTPStatus.NO_CONTENT)

    def _read_tile(self, zoom: int, x: int, y: int) -> bytes | None:
        with reading(self._log) as database:
            return web_map.webp_tile(LogMosaic(database), zoom, x, y)

    def find(self, request: Request) -> Response:
        with reading(self._log) as database:
            return as_json(trees.find_tree(database, request.query.get("id", "")))

    def cards(self, request: Request) -> Response:
        wanted = _parsed(_Cards, request)
        with reading(self._log) as database:
            return as_json(trees.read_cards(database, wanted.ids, wanted.views))

    def close_up(self, request: Request) -> Response:
        wanted = _parsed(_View, request)
        photo = self._review.close_up(wanted.tree_id, wanted.view)
        return as_json(photo and trees.for_page(photo))

    def trees(self, request: Request) -> Response:
        return self._changes(_parsed(_Since, request))

    def act(self, request: Request) -> Response:
        asked = _parsed(_Act, request)
        return self._changes(asked, self._review.act(asked.do))

    def undo(self, request: Request) -> Response:
        asked = _parsed(_Undo, request)
        return self._changes(asked, self._review.undo(asked.step))

    def _changes(self, since: _Since, step: SavedAction | None = None) -> Response:
        """The trees that have changed since the page last asked, whoever changed them. At first, all."""
        with reading(self._log) as database:
            database.execute("BEGIN")  # one state of it
            changed = trees.changed_since(database, since.revision) if since.revision else None
            rows, revision = trees.read_rows(database, changed), trees.read_revision(database)
        last = max(self._review.steps.copy().items(), default=None, key=lambda each: each[0])
        answer: dict[str, Any] = {
            "changed": None if changed is None else list(changed),
            "rows": rows,
            "revision": revision,
            "undo": last and {"step": last[0], "text": last[1].text},
            "done": step and {"text": step.text, "ids": list(step.after)},
        }
        return as_json(answer)


def _parsed(model: type[Model], request: Request) -> Model:
    try:
        if request.body:
            return model.model_validate_json(request.body)
        return model.model_validate(request.query)
    except ValidationError as error:
        raise TreeScoutError(first_fault(error)) from error
