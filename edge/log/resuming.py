"""Opening a log for a survey, whatever state a cut, damage or another program has left it in."""

import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from edge.files.atomic import free_name
from edge.log.database import DamagedLogError, LogHeldError, check_sound, set_aside, writing
from edge.log.map_tables import Bookmark, MapTables, drop_bookmark, read_bookmark
from edge.log.observations import Record, Survey
from edge.log.solving import (
    NoTimeError,
    new_flight,
    refuse_merged,
    solve_again,
    solve_flight,
    undone_if_no_time,
)
from edge.log.tiles import drop_tiles

PATIENCE_S = 60.0  # a recording can wait for a reader that had the log first
LIVE_PATIENCE_S = 2.0  # a camera cannot
LIVE_SOLVING_S = 20.0  # for the last flight, while the next waits: about what a receiver takes to find a fix


@contextmanager
def sound_log(log: Path, live: bool) -> Iterator[tuple[Path, sqlite3.Connection, list[str]]]:
    """Yields the path that is really written, its connection, and warnings for the user.

    A damaged log is set aside. A live survey cannot wait for one that is held, so it takes another name.
    """
    faults = []
    with ExitStack() as stack:
        try:
            database = stack.enter_context(_checked(log, LIVE_PATIENCE_S if live else PATIENCE_S))
        except DamagedLogError as error:
            faults = [f"{error}. It is kept as {set_aside(log).name}, and a new log was begun"]
            database = stack.enter_context(writing(log))
        except LogHeldError:
            if not live:
                raise
            held, log = log, free_name(log)
            faults = [f"{held}: another program holds it open, so this survey is in {log.name}"]
            database = stack.enter_context(writing(log))
        refuse_merged(log, database)
        yield log, database, faults


@contextmanager
def _checked(log: Path, patience_s: float) -> Iterator[sqlite3.Connection]:
    with writing(log, patience_s) as database:
        check_sound(log, database)
        yield database


def close_cut_surveys(database: sqlite3.Connection, resumed: Survey | None, live: bool) -> Bookmark | None:
    """Closes the other unfinished surveys, keeping their trees in view. Returns `resumed`'s bookmark."""
    record, tables, own = Record(database), MapTables(database), None
    for survey in record.surveys():
        if survey.solved_by == "map":
            continue
        bookmark = read_bookmark(database, survey)
        if bookmark is None:  # the baseline's trees, or a cut in format 1
            solve_again(database)
            return None
        if survey == resumed:
            own = bookmark
        else:
            tables.adopt(bookmark.in_view)
            drop_bookmark(database, survey)
            record.mark(survey, survey.complete, "map")
            _solve_cut_flight(database, survey, bookmark, LIVE_SOLVING_S if live else math.inf)
    if own is None and (surveys := record.surveys()):
        _close_last_survey(database, surveys[-1])
    return own


def _solve_cut_flight(
    database: sqlite3.Connection, survey: Survey, bookmark: Bookmark, limit_s: float
) -> None:
    """If it takes too long, the flight keeps its provisional trees, and its imagery waits for `locate`."""
    flight, deadline_s = new_flight(database, survey), time.monotonic() + limit_s
    if not (flight and flight.has_imagery):
        return

    def heartbeat() -> None:
        if time.monotonic() > deadline_s:
            raise NoTimeError

    flight.heartbeat = heartbeat
    if survey.details.get("live"):  # those of an earlier landing lack its latest frames
        drop_tiles(database, survey.number)
    with undone_if_no_time(database):
        if bookmark.apart or survey.number != Record(database).surveys()[-1].number:
            solve_again(database, heartbeat)
        else:
            flight.replay_all(step=heartbeat)
            solve_flight(database, flight, survey)


def _close_last_survey(database: sqlite3.Connection, survey: Survey) -> None:
    """A recording's imagery stays, for the frames that running it again will add."""
    if survey.complete:
        return
    tables, flight = MapTables(database), new_flight(database, survey)
    tables.keep_provisional()
    tables.drop_spare_photos(0 if flight else survey.first_sighting)
    if flight and flight.has_tiles and survey.details.get("live"):
        flight.drop_imagery()


def unsolved_flight_faults(log: Path, database: sqlite3.Connection) -> list[str]:
    flights = (new_flight(database, survey) for survey in Record(database).surveys() if survey.solved_by)
    if any(flight and flight.has_imagery and not flight.has_tiles for flight in flights):
        return [
            f"{log}: a flight lost power before it was solved, so its trees are rough and have no heights. "
            "Run `treescout locate` on the log afterwards"
        ]
    return []
