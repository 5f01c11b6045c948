"""Opening a log for a survey, whatever state a cut, damage or another program has left it in."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from edge.files.atomic import free_name
from edge.log.database import DamagedLogError, LogHeldError, check_sound, set_aside, writing
from edge.log.map_tables import Bookmark, MapTables, drop_bookmark, read_bookmark
from edge.log.observations import Record, Survey
from edge.log.solving import finish_flight, new_flight, refuse_merged, solve_again

PATIENCE_S = 60.0  # a recording can wait for a reader that had the log first
LIVE_PATIENCE_S = 2.0  # a camera cannot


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


def close_cut_surveys(database: sqlite3.Connection, resumed: Survey | None) -> Bookmark | None:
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
            _finish_cut_flight(database, survey, bookmark)
            tables.drop_spare_photos(survey.first_sighting)
    return own


def _finish_cut_flight(database: sqlite3.Connection, survey: Survey, bookmark: Bookmark) -> None:
    """A recording's imagery stays, for the frames that running it again will add."""
    if not (flight := new_flight(database, survey)):
        return
    if flight.has_imagery and (bookmark.apart or survey.number != Record(database).surveys()[-1].number):
        solve_again(database)
    elif flight.has_imagery:
        flight.replay_all()
        finish_flight(database, flight, survey)
    MapTables(database).keep_provisional()
    if survey.details.get("live"):
        flight.drop_imagery()
