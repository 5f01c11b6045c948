"""format-1.db.xz and format-1-cut.db.xz are `drive(length_m=100)`, as release 0.1.0 logged it."""

import lzma
import sqlite3
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

import pytest

import treescout
from edge.log.corrections import rulings
from edge.log.database import reading, writing
from tests.surveys import drive


def released(name, folder):
    (folder / "log.db").write_bytes(lzma.decompress(Path(__file__).with_name(f"{name}.db.xz").read_bytes()))
    return folder / "log.db"


def rows(log, query):
    with closing(sqlite3.connect(log)) as database:
        return database.execute(query).fetchall()


def test_a_format_1_log_is_read_whole_and_left_as_it_is(tmp_path):
    log = released("format-1", tmp_path)
    untouched = log.read_bytes()
    assert [astuple(tree)[:14] for tree in treescout.read_trees(log)] == [
        row[:14] for row in rows(log, "SELECT * FROM trees")
    ]
    with reading(log) as database:
        assert rulings(database) == {}
    assert log.read_bytes() == untouched


def test_writing_upgrades_it_to_what_a_new_log_is(tmp_path):
    log = released("format-1", tmp_path)
    before = treescout.read_trees(log)
    for path in (log, tmp_path / "new.db"):
        with writing(path):
            pass
    columns = "SELECT t.name, c.* FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY 1, 2"
    assert rows(log, columns) == rows(tmp_path / "new.db", columns)
    assert rows(log, "PRAGMA user_version") == [(2,)]
    assert len(before) > 10
    assert treescout.read_trees(log) == before


def test_one_that_was_cut_resumes(tmp_path):
    as_released = treescout.read_trees(released("format-1", tmp_path))
    whole = treescout.read_trees(drive(length_m=100).locate(tmp_path / "uncut"))
    cut = treescout.read_trees(released("format-1-cut", tmp_path))
    resumed = treescout.read_trees(drive(length_m=100).locate(tmp_path))
    assert {tree.tree_id for tree in resumed} > {tree.tree_id for tree in cut}
    assert len(resumed) == len(as_released)
    assert [tree.latitude for tree in resumed] == pytest.approx([tree.latitude for tree in whole], abs=1e-6)
