import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

import treescout
from edge.errors import InputError
from edge.geometry.camera import read_rig
from edge.inference.model_folder import Label
from edge.inference.photos import Photo
from edge.log import resuming, solving, writer
from edge.log.database import DiskFullError, reading
from edge.log.writer import SurveyPlan, writing_survey
from edge.settings import Settings
from edge.sources.sightings import read_sightings
from edge.threads import stop_requests
from tests.surveys import PowerCutError, cut_at, drive, flight

SLOWLY = """
import sys, time
from edge.log.writer import SurveyWriter
from treescout.cli import main
add = SurveyWriter.add
SurveyWriter.add = lambda *given: time.sleep(0.04) or add(*given)
main()
"""


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    """A folder with sightings, their camera, and the log that they give."""
    return drive(back=True).locate(tmp_path_factory.mktemp("street")).parent


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(writer, "COMMIT_S", 0.0)


def locate(folder, log, **options):
    return treescout.locate(folder / "sightings.csv", log, camera=folder / "camera.toml", **options)


def started(street, log):
    """A process that is part of the way through."""
    arguments = ["locate", street / "sightings.csv", "--camera", street / "camera.toml", "--log", log]
    process = subprocess.Popen([sys.executable, "-c", SLOWLY, *arguments], stderr=subprocess.PIPE, text=True)
    while process.poll() is None:
        time.sleep(0.05)
        with suppress(FileNotFoundError):
            if treescout.read_trees(log):
                break
    return process


def live(street, log, key, frames, each=lambda writer, n: None):
    sightings = read_sightings(street / "sightings.csv", read_rig(street / "camera.toml"), Settings())
    labels = [Label(name=name) for name in sightings.labels]
    with writing_survey(log, SurveyPlan(key, street, "street", labels, Settings(), {}, live=True)) as survey:
        for n, (frame, seen) in enumerate(list(sightings)[frames]):
            each(survey, n)
            photos = dict.fromkeys(range(len(seen)), Photo(b"jpeg", b"wide", (0, 0, 1, 1)))
            survey.add(frame, seen, lambda _, looked=(seen.votes, photos): looked)
            survey.commit_if_due()
        return survey.finish(0)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_after_a_kill_reading_makes_the_log_one_file_and_it_resumes_to_the_same_map(street, tmp_path):
    with started(street, tmp_path / "log.db") as process:
        with pytest.raises(treescout.InputError, match="another program is writing"):
            locate(street, tmp_path / "log.db")
        seen = treescout.read_trees(tmp_path / "log.db")
        process.kill()
    assert "log.db-wal" in names(tmp_path)
    assert len(treescout.read_trees(tmp_path / "log.db")) >= len(seen) > 0
    assert names(tmp_path) == ["log.db"]
    locate(street, tmp_path / "log.db")
    assert treescout.read_trees(tmp_path / "log.db") == treescout.read_trees(street / "log.db")


def test_sigterm_leaves_one_file_that_resumes_to_the_same_map(street, tmp_path):
    with started(street, tmp_path / "log.db") as process:
        process.send_signal(signal.SIGTERM)
        assert "Run the same command to go on" in process.communicate()[1]
    assert (process.returncode, names(tmp_path)) == (0, ["log.db"])
    assert locate(street, tmp_path / "log.db").frames_used > 0
    assert treescout.read_trees(tmp_path / "log.db") == treescout.read_trees(street / "log.db")


@pytest.mark.parametrize("frame", [1, 60, 125, 170, 235])
def test_resuming_leaves_earlier_surveys_unsolved_and_gives_the_same_map(
    street, tmp_path, monkeypatch, eager, frame
):
    flight(strips=1).locate(tmp_path)
    shutil.copy(tmp_path / "log.db", tmp_path / "whole.db")
    monkeypatch.setattr(resuming, "solve_again", None)
    monkeypatch.setattr(writer, "solve_again", None)
    with pytest.raises(PowerCutError):
        locate(street, tmp_path / "log.db", progress=cut_at(frame))
    monkeypatch.setattr(writer, "COMMIT_S", 0.7)
    for log in ("log.db", "whole.db"):
        locate(street, tmp_path / log)
    assert treescout.read_trees(tmp_path / "log.db") == treescout.read_trees(tmp_path / "whole.db")


def test_a_live_unit_keeps_every_tree_and_id_across_a_cut_with_no_replay(
    street, tmp_path, monkeypatch, eager
):
    log = tmp_path / "log.db"
    with pytest.raises(PowerCutError):
        live(street, log, "aa", slice(None), lambda _, n: cut_at(50)(n, 0))
    before = {tree.tree_id for tree in treescout.read_trees(log)}
    with monkeypatch.context() as patched:
        patched.setattr(solving, "replay", None)
        patched.setattr(writer, "replay", None)
        live(street, log, "bb", slice(52, None))
    after = {tree.tree_id for tree in treescout.read_trees(log)}
    assert after >= before
    assert len(after) == len(treescout.read_trees(street / "log.db"))
    treescout.locate(log)
    assert {tree.tree_id for tree in treescout.read_trees(log)} == after


def test_a_recording_that_was_cut_resumes_after_another_was_added(street, tmp_path, eager):
    log, other = tmp_path / "log.db", flight(strips=1, origin=(50, 8))
    with pytest.raises(PowerCutError):
        locate(street, log, progress=cut_at(50))
    other.locate(tmp_path)
    before = {tree.tree_id for tree in treescout.read_trees(log)}
    locate(street, log)
    trees = treescout.read_trees(log)
    assert {tree.tree_id for tree in trees} >= before
    driven = sorted(tree.latitude for tree in trees if tree.latitude > 55)
    assert driven == sorted(tree.latitude for tree in treescout.read_trees(street / "log.db"))


def test_each_tree_is_announced_as_it_is_committed_and_none_flickers(street, tmp_path, eager):
    announced, log = set(), tmp_path / "log.db"

    def watch(survey, _):
        survey.on_trees = lambda trees: announced.update(tree.tree_id for tree in trees)
        with reading(log) as database:
            logged = database.execute("SELECT tree_id FROM trees UNION SELECT alias FROM aliases").fetchall()
        assert announced == {tree_id for (tree_id,) in logged}

    live(street, log, "aa", slice(120), watch)
    assert len(announced) > 20


def test_a_reader_that_never_finishes_does_not_stop_a_survey(street, tmp_path, eager):
    log, readers = tmp_path / "log.db", []

    def read_and_hold(done, _):
        if done == 20:
            readers.append(sqlite3.connect(log))
            readers[0].executescript("BEGIN; SELECT count(*) FROM frames")

    locate(street, log, progress=read_and_hold)
    readers[0].close()
    assert treescout.read_trees(log) == treescout.read_trees(street / "log.db")
    assert names(tmp_path) == ["log.db"]


def test_a_reader_that_came_first_delays_a_recording_and_moves_a_live_survey(street, tmp_path, monkeypatch):
    monkeypatch.setattr(resuming, "LIVE_PATIENCE_S", 0.1)
    log = flight(strips=1).locate(tmp_path)
    reader = sqlite3.connect(log, check_same_thread=False)
    reader.executescript("BEGIN; SELECT count(*) FROM frames")
    summary = live(street, log, "aa", slice(60))
    assert summary.log == tmp_path / "log-2.db"
    assert "holds it open" in summary.faults[0]
    threading.Timer(0.3, reader.close).start()
    assert locate(street, log).new_trees > 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: bytes(4096) + data[4096:],
        lambda data: bytes(len(data)),
        lambda data: data[:-9000] + np.random.default_rng(0).bytes(9000),
    ],
)
def test_a_damaged_log_is_set_aside_whole_and_a_new_one_begun(street, tmp_path, damage):
    damaged = damage((street / "log.db").read_bytes())
    (tmp_path / "log.db").write_bytes(damaged)
    (tmp_path / "log.damaged.db").write_text("an earlier one")
    assert "kept as log.damaged-2.db" in locate(street, tmp_path / "log.db").faults[0]
    assert (tmp_path / "log.damaged-2.db").read_bytes()[100:] == damaged[100:]
    assert (tmp_path / "log.damaged.db").read_text() == "an earlier one"
    assert treescout.read_trees(tmp_path / "log.db") == treescout.read_trees(street / "log.db")


def test_the_pages_of_a_log_that_was_moved_after_a_cut_are_kept_apart(street, tmp_path):
    (tmp_path / "log.db-wal").write_bytes(b"the last seconds")
    locate(street, tmp_path / "log.db")
    assert (tmp_path / "log.damaged.db-wal").read_bytes() == b"the last seconds"


def test_as_the_disk_fills_photos_stop_and_then_the_survey(street, tmp_path, monkeypatch, eager):
    log, free = tmp_path / "log.db", [10**9]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: (10**11, 0, free[0]))

    def fill(_, n):
        free[0] = 10**9 if n < 30 else 10**8 if n < 80 else 10**7

    with pytest.raises(DiskFullError, match=r"log\.db: the disk is full"):
        live(street, log, "aa", slice(None), fill)
    assert names(tmp_path) == ["log.db"]
    photos = [treescout.read_photo(log, tree.tree_id) for tree in treescout.read_trees(log)]
    assert (photos[0], photos[-1]) == (b"jpeg", None)
    with pytest.raises(DiskFullError):
        locate(street, log)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_reading_in_the_writers_process_leaves_its_locks_alone(street, tmp_path):
    def locks():
        mine = f" {os.getpid()} ", f":{(tmp_path / 'log.db').stat().st_ino} "
        return [line for line in Path("/proc/locks").read_text().splitlines() if all(x in line for x in mine)]

    def read(*_):
        treescout.read_trees(tmp_path / "log.db")
        assert locks()

    live(street, tmp_path / "log.db", "aa", slice(2), read)


def test_a_merged_inventory_is_never_solved(street, tmp_path):
    log = Path(shutil.copy(street / "log.db", tmp_path))
    with closing(sqlite3.connect(log)) as database, database:
        database.execute("UPDATE surveys SET solved_by = 'merge'")
    for attempt in (lambda: treescout.locate(log), lambda: locate(street, log)):
        with pytest.raises(treescout.InputError, match="merged inventory"):
            attempt()
    assert treescout.read_trees(log) == treescout.read_trees(street / "log.db")


def test_a_request_to_stop_leaves_a_log_that_is_being_solved_as_it_was(street, tmp_path):
    log = tmp_path / "log.db"
    log.write_bytes((street / "log.db").read_bytes())
    with stop_requests() as stop, pytest.raises(InputError, match="left as it was"):
        treescout.locate(log, progress=lambda *_: stop.set())
    assert treescout.read_trees(log) == treescout.read_trees(street / "log.db")
    assert list(tmp_path.iterdir()) == [log]
