"""Making a log's map again from its record."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from edge.errors import InputError
from edge.log.map_tables import MapTables
from edge.log.record import Record, Survey
from edge.mapping.mapper import Mapper
from edge.mapping.passes import Ground
from edge.mapping.sensors import SENSORS


def open_ground(terrain: Path | None) -> Ground | None:
    if terrain is None:
        return None
    from edge.geometry.terrain import Terrain

    return Terrain(terrain).altitudes_m


def new_mapper(tables: MapTables, survey: Survey) -> Mapper:
    terrain = survey.details.get("terrain")
    if terrain and not Path(terrain).is_file():
        raise InputError(
            terrain, "this log's tree heights came from it: run locate on the log with --terrain"
        )
    return Mapper(
        tables, SENSORS[survey.sensor], survey.number, open_ground(Path(terrain) if terrain else None)
    )


def replay(record: Record, survey: Survey, mapper: Mapper, step: Callable[[], None] = lambda: None) -> None:
    for stored in record.frames(survey):
        mapper.match(stored.shot, stored.sighted, stored.first_sighting)
        mapper.choose_crops()  # so that a resumed survey goes on to choose the same ones
        mapper.update(stored.sighted.votes, stored.photographed)
        step()


def solve_again(
    database: sqlite3.Connection, surveys: list[Survey], step: Callable[[], None] = lambda: None
) -> int:
    """Replaces the map with that of these surveys. Returns how many frames were lost."""
    record, tables, lost = Record(database), MapTables(database, tidy_photos=False), 0
    tables.clear()
    for survey in surveys:
        mapper = new_mapper(tables, survey)
        replay(record, survey, mapper, step)
        mapper.finish()
        record.mark(survey, survey.complete, "map")
        lost += mapper.lost_frames
    return lost


def terrain_faults(database: sqlite3.Connection, terrain: Path | None) -> list[str]:
    if terrain and database.execute("SELECT count(*) > 0 AND count(height_m) = 0 FROM trees").fetchone()[0]:
        return [f"{terrain}: gave no tree a height: it does not cover them, or lies above or far below them"]
    return []
