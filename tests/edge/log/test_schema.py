"""Logs as earlier releases wrote them, from synthetic inputs.

Release 0.1.0 wrote format-1 and format-1-cut from `drive(length_m=100)`. Release 0.2.0 wrote the rest:
format-2-drive is the same drive, and format-2-cut its first 33 frames. format-2-flight is four photos of the
demo's wood, and format-2-orthomosaic part of one as a GeoTIFF. format-2-merged is two runs of the drive,
with one tree corrected to a dead Tilia.
"""

import lzma
import sqlite3
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

import treescout
from edge.errors import InputError
from edge.geometry.geodesy import offsets_m
from edge.log import schema
from edge.log.database import reading, writing
from edge.log.footprints import footprints
from edge.log.observations import Record
from tests.forests import command, rows
from tests.surveys import drive


def released(name, folder):
    (folder / "log.db").write_bytes(lzma.decompress(Path(__file__).with_name(f"{name}.db.xz").read_bytes()))
    return folder / "log.db"


def assert_same_trees(trees, expected):
    assert [(tree.tree_id, tree.health, tree.views) for tree in trees] == [
        (tree.tree_id, tree.health, tree.views) for tree in expected
    ]
    for column in ("latitude", "longitude"):
        wanted = [getattr(tree, column) for tree in expected]
        assert [getattr(tree, column) for tree in trees] == pytest.approx(wanted, abs=1e-7)


def test_a_format_1_log_is_read_whole_and_left_as_it_is(tmp_path):
    log = released("format-1", tmp_path)
    untouched = log.read_bytes()
    assert [astuple(tree)[:14] for tree in treescout.read_trees(log)] == [
        row[:14] for row in rows(log, "SELECT * FROM trees")
    ]
    with reading(log) as database:
        assert database.execute("SELECT * FROM rulings").fetchall() == []
    assert log.read_bytes() == untouched


RELEASED = sorted(path.name.removesuffix(".db.xz") for path in Path(__file__).parent.glob("format-*.db.xz"))


def contents(database, names):
    """Each table's and view's columns and rows."""
    found = {name: database.execute(f"SELECT * FROM {name}") for name in names}
    return {
        name: ([each[0] for each in rows.description], sorted(rows, key=repr)) for name, rows in found.items()
    }


@pytest.mark.parametrize("name", RELEASED)
def test_an_old_log_reads_as_it_will_once_upgraded_to_what_a_new_log_is(tmp_path, name):
    log, new = released(name, tmp_path), tmp_path / "new.db"
    with writing(new):
        pass
    names = [name for (name,) in rows(new, "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")]
    untouched = log.read_bytes()
    with reading(log) as database:
        before = contents(database, names)
    assert log.read_bytes() == untouched
    with writing(log) as database:
        assert contents(database, names) == before
    assert before["trees"][1]
    layout = """SELECT t.type, t.name, c.* FROM sqlite_master t LEFT JOIN pragma_table_info(t.name) c
        WHERE t.tbl_name != '_sqlite_migrations' ORDER BY 1, 2, 3"""
    assert set(rows(log, layout)) >= set(rows(new, layout))  # an inventory has tables of its own too
    assert rows(log, "PRAGMA user_version") == [(3,)]
    assert rows(log, "SELECT max(name) FROM _sqlite_migrations") == [("format_3",)]


def test_an_upgrade_keeps_a_users_own_view(tmp_path):
    log = released("format-1", tmp_path)
    with closing(sqlite3.connect(log)) as database:
        database.execute("CREATE VIEW mine AS SELECT tree_id FROM trees")
    with writing(log):
        pass
    assert len(rows(log, "SELECT * FROM mine")) == len(treescout.read_trees(log))


def test_one_that_was_cut_resumes(tmp_path):
    as_released = treescout.read_trees(released("format-1", tmp_path))
    whole = treescout.read_trees(drive(length_m=100).locate(tmp_path / "uncut"))
    cut = treescout.read_trees(released("format-1-cut", tmp_path))
    resumed = treescout.read_trees(drive(length_m=100).locate(tmp_path))
    assert {tree.tree_id for tree in resumed} > {tree.tree_id for tree in cut}
    assert len(resumed) == len(as_released)
    assert [tree.latitude for tree in resumed] == pytest.approx([tree.latitude for tree in whole], abs=1e-6)


def test_a_migration_that_fails_leaves_format_1_whole(tmp_path, monkeypatch):
    log = released("format-1", tmp_path)
    before, migrate = treescout.read_trees(log), schema.MIGRATIONS[3]

    def cut(database):
        migrate(database)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setitem(schema.MIGRATIONS, 3, cut)
        with pytest.raises(KeyboardInterrupt), writing(log):
            pass
    assert rows(log, "PRAGMA user_version") == [(1,)]
    assert treescout.read_trees(log) == before
    with writing(log):
        pass
    assert rows(log, "PRAGMA user_version") == [(3,)]
    assert treescout.read_trees(log) == before


@pytest.mark.parametrize(
    ("kind", "count"), [("flight", 37), ("drive", 13), ("orthomosaic", 20), ("cut", 8), ("merged", 14)]
)
def test_a_format_2_log_is_read_whole_and_left_as_it_is(tmp_path, kind, count):
    log = released(f"format-2-{kind}", tmp_path)
    untouched, trees = log.read_bytes(), treescout.read_trees(log)
    assert len(trees) == count
    assert [astuple(tree)[:14] for tree in trees] == [
        row[:14] for row in rows(log, "SELECT * FROM trees ORDER BY landmark")
    ]
    assert log.read_bytes() == untouched


def test_a_format_2_flight_gets_solved_poses_from_its_tie_points_and_keeps_its_trees(tmp_path):
    log = released("format-2-flight", tmp_path)
    before = {tree.tree_id: tree for tree in treescout.read_trees(log)}
    photos = {name: treescout.read_photo(log, name) for name in before}
    treescout.locate(log)
    after = {tree.tree_id: tree for tree in treescout.read_trees(log)}
    assert rows(log, "SELECT avg(tied) > 0.8 FROM solved_poses") == [(1,)]
    assert len(after) <= 1.05 * len(before)
    for name, old in before.items():
        new = after[name]
        assert (new.health, treescout.read_photo(log, name)) == (old.health, photos[name])
        assert (new.latitude, new.longitude) == pytest.approx((old.latitude, old.longitude), abs=1e-5)


def test_a_format_2_drive_is_solved_again_as_a_new_one_is_and_keeps_its_trees(tmp_path):
    log = released("format-2-drive", tmp_path)
    before = treescout.read_trees(log)
    treescout.locate(log)
    after = treescout.read_trees(log)
    assert_same_trees(after, treescout.read_trees(drive(length_m=100).locate(tmp_path / "new")))
    for new, old in zip(after, before, strict=True):
        assert (new.tree_id, new.health, new.views) == (old.tree_id, old.health, old.views)
        # Release 0.2.0 weighed a street's boxes otherwise.
        moved_m = offsets_m((old.latitude, old.longitude), np.array([[new.latitude, new.longitude]]))
        assert np.linalg.norm(moved_m) < 0.3


def test_a_format_2_mosaic_is_solved_again_to_the_same_trees_and_photos(tmp_path):
    log = released("format-2-orthomosaic", tmp_path)
    before = treescout.read_trees(log)
    photos = [treescout.read_photo(log, tree.tree_id) for tree in before]
    assert any(photos)
    treescout.locate(log)
    assert_same_trees(treescout.read_trees(log), before)
    assert [treescout.read_photo(log, tree.tree_id) for tree in before] == photos


def test_a_format_2_log_that_was_cut_resumes(tmp_path):
    as_released = treescout.read_trees(released("format-2-drive", tmp_path))
    as_new = treescout.read_trees(drive(length_m=100).locate(tmp_path / "new"))
    log = released("format-2-cut", tmp_path)
    sightings, camera = drive(length_m=100).write(tmp_path)
    assert treescout.locate(sightings, log, camera=camera).frames_skipped == {"already in the log": 33}
    # The three trees that had been passed before the cut stay where that release put them.
    assert_same_trees(treescout.read_trees(log), [*as_released[:3], *as_new[3:]])


def test_a_format_2_mosaic_covers_its_own_ground_and_is_written_back_alike(tmp_path):
    log, copy = released("format-2-orthomosaic", tmp_path), tmp_path / "copy.db"
    with reading(log) as database, writing(copy) as target:
        (survey,) = Record(database).surveys()
        (outline,) = footprints(database, survey).outlines
        (stored,) = Record(database).frames(survey)
        new = Record(target).add_survey(survey.key, "wood.tif", survey.sensor, {})
        Record(target).add_frame(new, stored.frame, stored.sightings, stored.first_sighting, {})
    assert stored.frame.camera is None
    sides_m = np.linalg.norm(np.diff(offsets_m(tuple(outline[0]), outline), axis=0), axis=1)
    assert sides_m == pytest.approx([27] * 3, abs=0.2)  # 300 pixels of 9 cm
    for table in ("frames", "cameras", "sightings"):
        with reading(log) as database:
            assert (
                rows(copy, f"SELECT * FROM {table}") == database.execute(f"SELECT * FROM {table}").fetchall()
            )


def test_a_format_2_inventory_keeps_its_correction_through_another_merge(tmp_path):
    log = released("format-2-merged", tmp_path)
    with pytest.raises(InputError, match="merged inventory"):
        treescout.locate(log)
    drive(length_m=100).write(tmp_path / "third", seed=2)
    third = tmp_path / "third.db"
    treescout.locate(tmp_path / "third/sightings.csv", third, camera=tmp_path / "third/camera.toml")
    command("merge", third, "--log", log)
    assert rows(log, "SELECT count(*) FROM surveys") == [(3,)]
    assert rows(log, "SELECT health, species FROM trees WHERE reviewed") == [("dead", "Tilia")]
