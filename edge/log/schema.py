"""The log's tables and format versions. The SQL files beside this one describe every column.

An older log is migrated when it is written to. When it is only read, temporary views make it look current.
"""

import sqlite3
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from edge.errors import InputError

if TYPE_CHECKING:
    from sqlite_utils import Database

FORMAT_VERSION = 2

# Temporary names hide the file's own.
_FORMAT_1_VIEWS = """
CREATE TEMP VIEW labels AS SELECT *, NULL AS species FROM main.labels;
CREATE TEMP VIEW mapped_trees AS SELECT * FROM main.trees;
"""


def _to_format_2(log: "Database") -> None:
    log.table("labels").add_column("species", str)
    log.rename_table("trees", "mapped_trees")
    log.executescript(_sql("unfinished") + _sql("corrections"))


MIGRATIONS = {2: _to_format_2}
"""By the format that each one leads to."""


def create(database: sqlite3.Connection, application_id: int) -> None:
    """Makes the current format at once, so that starting a survey never waits for sqlite-utils to load."""
    tables = _sql("schema") + _sql("unfinished") + _sql("corrections")
    database.executescript(
        f"BEGIN; PRAGMA application_id = {application_id}; {tables}"
        f"PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
    )


def upgrade(path: Path, database: sqlite3.Connection) -> None:
    """Each migration commits together with its format number, or not at all."""
    version = _version(path, database)
    if version == FORMAT_VERSION:
        return
    from sqlite_utils import Database, Migrations

    pending = Migrations("treescout")
    for target in MIGRATIONS:
        if target > version:
            pending(name=f"format_{target}")(partial(_migrate, target))  # type: ignore[type-var]
    pending.apply(Database(database, recursive_triggers=False, execute_plugins=False))


def read_as_current(path: Path, database: sqlite3.Connection) -> None:
    """Changes only the connection, not the file."""
    if _version(path, database) == 1:
        database.executescript(_FORMAT_1_VIEWS + _sql("corrections").replace("CREATE ", "CREATE TEMP "))


def _migrate(target: int, log: "Database") -> None:
    MIGRATIONS[target](log)
    log.execute(f"PRAGMA user_version = {target}")


def _version(path: Path, database: sqlite3.Connection) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(path, f"written by a newer TreeScout (log format {version}); upgrade to open it")
    return version


def _sql(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sql").read_text(encoding="utf-8")
