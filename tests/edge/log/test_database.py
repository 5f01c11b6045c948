import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from edge.errors import InputError
from edge.log.database import LogInUseError, reading, sole_writer, writing


def foreign_database(path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE trees (id); INSERT INTO trees VALUES (1)"
        )


@pytest.mark.parametrize("make", [foreign_database, lambda path: path.write_text("my notes")])
@pytest.mark.parametrize("opening", [reading, writing])
def test_a_file_that_is_not_a_log_is_never_touched(tmp_path, make, opening):
    path = tmp_path / "theirs.db"
    make(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"theirs\.db: not a TreeScout log"), opening(path):
        pass
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_closed_log_is_one_file_and_commits_survive_power_cuts(tmp_path):
    with writing(tmp_path / "new folder" / "a?b#.db") as database:
        assert database.execute("PRAGMA synchronous").fetchone() == (2,)
    with reading(tmp_path / "new folder" / "a?b#.db"):
        pass
    assert [path.name for path in (tmp_path / "new folder").iterdir()] == ["a?b#.db"]


def test_a_second_writer_is_refused(tmp_path):
    with (
        writing(tmp_path / "a.db"),
        pytest.raises(InputError, match="another program"),
        writing(tmp_path / "a.db"),
    ):
        pass


def test_a_newer_format_is_refused(tmp_path):
    with writing(tmp_path / "a.db") as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer TreeScout"), writing(tmp_path / "a.db"):
        pass


def test_a_damaged_log_is_named(tmp_path):
    path = tmp_path / "a.db"
    with writing(path):
        pass
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"a\.db: .*malformed"), reading(path) as database:
        database.execute("SELECT * FROM trees").fetchall()


def test_racing_writers_never_hold_the_lock_together(tmp_path):
    holders, seen = [], []

    def race(_):
        for _ in range(150):
            with suppress(LogInUseError), sole_writer(tmp_path / "a.db", 0):
                holders.append(1)
                time.sleep(0.0002)
                seen.append(len(holders))
                holders.pop()

    with ThreadPoolExecutor(4) as racers:
        list(racers.map(race, range(4)))
    assert set(seen) == {1}


def test_reading_removes_a_journal_that_was_cut_before_it_mattered(tmp_path):
    with writing(tmp_path / "a.db"):
        pass
    (tmp_path / "a.db-journal").write_bytes(bytes(512))
    with reading(tmp_path / "a.db"):
        pass
    assert list(tmp_path.iterdir()) == [tmp_path / "a.db"]
