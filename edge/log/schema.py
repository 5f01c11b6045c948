"""The log's tables and format versions. The SQL files beside this one describe every column.

An older log is migrated when it is written to. When it is only read, temporary tables and views make it look
current. Each file in `format_3` adds tables, indexes or columns, to a new log and an old one alike.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from edge.errors import InputError

if TYPE_CHECKING:
    from sqlite_utils import Database

FORMAT_VERSION = 3


def _to_format_2(log: "Database") -> None:
    log.table("labels").add_column("species", str)
    log.rename_table("trees", "mapped_trees")
    log.executescript(_sql("unfinished", "corrections"))


def _to_format_3(log: "Database") -> None:
    log.executescript(_sql("format_3/*"))


MIGRATIONS = {2: _to_format_2, 3: _to_format_3}
"""By the format that each one leads to."""


def create(database: sqlite3.Connection, application_id: int) -> None:
    """Makes the current format at once, so that starting a survey never waits for sqlite-utils to load."""
    tables = _sql("schema", "unfinished", "corrections", "format_3/*", "views")
    database.executescript(
        "PRAGMA auto_vacuum = INCREMENTAL;"  # so that the file shrinks when a flight's imagery is dropped
        f"BEGIN; PRAGMA application_id = {application_id}; {tables}"
        f"PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
    )


def upgrade(path: Path, database: sqlite3.Connection) -> None:
    """All the migrations commit together, or none does."""
    version = _version(path, database)
    if version == FORMAT_VERSION:
        return
    from sqlite_utils import Database, Migrations

    log = Database(database, recursive_triggers=False, execute_plugins=False)
    pending = Migrations("treescout")
    for target, migration in MIGRATIONS.items():
        if target > version:
            pending(name=f"format_{target}")(migration)
    with log.atomic(), closing(_new_log()) as new:
        views = _definitions(new, "view")
        for name in views.keys() & log.view_names():  # a user's own views stay
            log.view(name).drop()
        pending.apply(log)
        log.executescript(f"{_sql('views')} PRAGMA user_version = {FORMAT_VERSION};")


def read_as_current(path: Path, database: sqlite3.Connection) -> None:
    """Changes only the connection, not the file: temporary names hide the file's own.

    A table that the log lacks is empty, and a column that it lacks has its default.
    """
    version = _version(path, database)
    if version == FORMAT_VERSION:
        return
    if version == 1:
        database.execute("CREATE TEMP VIEW mapped_trees AS SELECT * FROM main.trees")
    columns = "SELECT name, coalesce(dflt_value, 'NULL') FROM pragma_table_info(?)"
    with closing(_new_log()) as new:
        for table, definition in _definitions(new, "table").items():
            present = dict(database.execute(columns, (table,)))
            absent = [
                f'{default} AS "{name}"'
                for name, default in new.execute(columns, (table,))
                if name not in present
            ]
            if not present:
                database.execute(definition.replace("CREATE ", "CREATE TEMP ", 1))
            elif absent:
                database.execute(
                    f"CREATE TEMP VIEW {table} AS SELECT *, {', '.join(absent)} FROM main.{table}"
                )
    database.executescript(_sql("views").replace("CREATE VIEW", "CREATE TEMP VIEW"))


def _new_log() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:")
    create(database, 0)
    return database


def _definitions(database: sqlite3.Connection, kind: str) -> dict[str, str]:
    return dict(database.execute("SELECT name, sql FROM sqlite_master WHERE type = ?", (kind,)))


def _version(path: Path, database: sqlite3.Connection) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(path, f"written by a newer TreeScout (log format {version}); upgrade to open it")
    return version


def _sql(*patterns: str) -> str:
    files = (file for pattern in patterns for file in sorted(Path(__file__).parent.glob(f"{pattern}.sql")))
    return "".join(file.read_text(encoding="utf-8") for file in files)
