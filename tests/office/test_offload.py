import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

import treescout
from edge.errors import InputError
from edge.log.database import commit, reading, writing
from edge.log.observations import Record
from edge.log.trees import Ruling, correct
from office import offload as module
from office.offload import MANIFEST, files_under, offload, verify
from tests.surveys import drive as street
from treescout.cli import main


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    return street(length_m=80).locate(tmp_path_factory.mktemp("street"))


@pytest.fixture
def log(tmp_path, surveyed):
    (tmp_path / "unit").mkdir()
    return Path(shutil.copy(surveyed, tmp_path / "unit" / "survey.db"))


@pytest.fixture
def usb(tmp_path):
    return tmp_path / "usb"


def add_survey(database, key):
    Record(database).add_survey(key, "camera", "street", {})


def grow(log, key):
    with writing(log) as database:
        add_survey(database, key)


def keys(log):
    with reading(log) as database:
        return [survey.key for survey in Record(database).surveys()][1:]


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def spoil(path, at=-4096, length=4096):
    with path.open("rb+") as file:
        file.seek(at, os.SEEK_END if at < 0 else os.SEEK_SET)
        file.write(b"\xff" * length)


def invoke(*arguments):
    return CliRunner().invoke(main, ["offload", *map(str, arguments)])


def test_a_folder_is_copied_with_hashes_and_left_as_it_was(log, usb):
    (log.parent / "notes.db").write_text("not a log")
    before = log.read_bytes()
    result = invoke(log.parent, "--to", usb, "--name", "van")
    assert (result.exit_code, "1 copied and checked" in result.output) == (0, True)
    assert files(usb) == [MANIFEST, "van/survey.db"]
    (entry,) = json.loads((usb / MANIFEST).read_text())["logs"]
    assert entry["sha256"] == hashlib.sha256((usb / entry["file"]).read_bytes()).hexdigest()
    assert treescout.read_trees(usb / "van/survey.db") == treescout.read_trees(log)
    assert entry["trees"] == len(treescout.read_trees(log)) > 0
    assert (files(log.parent), log.read_bytes()) == (["notes.db", "survey.db"], before)


def test_only_what_is_new_is_written(log, usb):
    offload([log], usb, "van")
    stamps = [(usb / name).stat().st_mtime_ns for name in files(usb)]
    log = log.rename(log.with_name("renamed.db"))
    assert not offload([log], usb, "van").logs[0].new
    assert [(usb / name).stat().st_mtime_ns for name in files(usb)] == stamps


def test_a_grown_log_replaces_its_own_snapshot(log, usb):
    offload([log], usb, "van")
    grow(log, "tuesday")
    assert offload([log], usb, "van").logs[0].new
    assert (files(usb), keys(usb / "van/survey.db")) == ([MANIFEST, "van/survey.db"], ["tuesday"])


def test_another_log_of_the_same_name_replaces_nothing(log, usb, surveyed):
    grow(log, "monday")
    assert offload([log], usb, "van", remove=True).logs[0].removed
    assert files(log.parent) == []
    shutil.copy(surveyed, log)
    grow(log, "tuesday")
    offload([log], usb, "van")
    assert [keys(usb / "van" / name) for name in ("survey.db", "survey-2.db")] == [["monday"], ["tuesday"]]


def test_corrections_made_on_the_drive_are_kept(log, usb):
    copy = offload([log], usb, "van").logs[0].copy
    with writing(copy) as database:
        correct(database, treescout.read_trees(log)[0].tree_id, Ruling("rejected"))
    grow(log, "tuesday")
    result = offload([log], usb, "van")
    assert result.logs[0].copy.name == "survey-2.db"
    assert len(treescout.read_trees(copy)) == len(treescout.read_trees(log)) - 1


def test_a_live_log_gives_what_is_committed_and_is_never_removed(log, usb):
    with writing(log) as database:
        add_survey(database, "committed")
        commit(database)
        add_survey(database, "in hand")
        result = offload([log.parent], usb, "van", remove=True)
        assert (files(usb), keys(usb / "van/survey.db")) == ([MANIFEST, "van/survey.db"], ["committed"])
        assert "in use" in result.notes[0]
        assert not offload([log.parent], usb, "van").logs[0].new
    assert keys(log) == ["committed", "in hand"]


def test_a_log_cut_off_is_copied_with_its_write_ahead_file(log, usb, tmp_path):
    (tmp_path / "cut").mkdir()
    with writing(log) as database:
        add_survey(database, "last")
        commit(database)
        for name in ("survey.db", "survey.db-wal"):
            shutil.copy(log.with_name(name), tmp_path / "cut")
    assert keys(offload([tmp_path / "cut"], usb, remove=True).logs[0].copy) == ["last"]
    assert files(tmp_path / "cut") == []


def test_a_log_that_grows_after_its_snapshot_is_not_removed(log, usb, monkeypatch):
    write = module.write_manifest
    monkeypatch.setattr(module, "write_manifest", lambda *given: (write(*given), grow(log, "late")))
    assert not offload([log], usb, remove=True).logs[0].removed
    assert keys(log) == ["late"]


def test_a_spoiled_copy_is_reported_and_made_again_before_any_removal(log, usb):
    copy = offload([log], usb, "van").logs[0].copy
    assert invoke("--verify", "--to", usb).exit_code == 0
    spoil(copy, length=1)
    result = invoke("--verify", "--to", usb)
    assert (result.exit_code, "survey.db: was changed or damaged" in result.output) == (1, True)
    (again,) = offload([log], usb, "van", remove=True).logs
    assert (again.new, again.removed, verify(usb)[again.copy]) == (True, True, None)


def test_a_drive_that_loses_writes_costs_nothing(log, usb, monkeypatch):
    monkeypatch.setattr(module, "stored_sha256", lambda path: "something else")
    assert "does not give back" in offload([log], usb, remove=True).faults[0]
    assert (files(usb), log.exists()) == ([], True)


def test_a_full_drive_keeps_its_earlier_snapshot(log, usb, monkeypatch):
    copy = offload([log], usb).logs[0].copy
    grow(log, "tuesday")
    usage = shutil.disk_usage(usb)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    result = invoke(log, "--to", usb, "--remove")
    assert (result.exit_code, "0.0 MB free" in result.output) == (1, True)
    assert (verify(usb), log.exists()) == ({copy: None}, True)


KILLED = """
import os, sys
from pathlib import Path
from office.offload import offload
log, usb, steps = Path(sys.argv[1]), Path(sys.argv[2]), iter(range(int(sys.argv[3])))
def cut(event, arguments):
    if event == "os.rename" or (event == "os.remove" and arguments[0] == str(log)):
        next(steps, None) is None and os._exit(9)
sys.addaudithook(cut)
offload([log], usb, "van", remove=True)
"""


@pytest.mark.parametrize("step", range(4))
def test_killed_before_any_rename_or_removal_the_next_run_finishes(log, usb, step):
    offload([log], usb, "van")
    grow(log, "tuesday")
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, log, usb, str(step)], cwd=Path(__file__).parents[2]
    )
    assert killed.returncode == 9
    assert keys(usb / "van/survey.db") in ([], ["tuesday"])
    assert offload([log], usb, "van", remove=True).logs[0].removed
    assert (files(usb), keys(usb / "van/survey.db")) == ([MANIFEST, "van/survey.db"], ["tuesday"])
    assert list(verify(usb).values()) == [None]


@pytest.mark.parametrize("at", [0, 8192])
def test_a_damaged_log_is_packed_once_kept_and_stops_no_other(log, usb, at):
    damaged = Path(shutil.copy(log, log.with_name("a.damaged.db")))
    spoil(damaged, at, 100)
    result = offload([log.parent], usb, "van", remove=True)
    assert "a.damaged.db: is damaged" in result.faults[0]
    assert (files(usb), files(log.parent)) == (
        [MANIFEST, "van/a.damaged.zip", "van/survey.db"],
        [damaged.name],
    )
    with zipfile.ZipFile(usb / "van/a.damaged.zip") as packed:
        assert packed.read(damaged.name) == damaged.read_bytes()
    assert offload([log.parent], usb, "van").faults == []


@pytest.mark.parametrize("text", ["", "{", '{"logs": [{"file": "../unit/survey.db"}]}'])
def test_an_unreadable_manifest_is_set_aside_and_copies_are_known_again(log, usb, text):
    offload([log], usb, "van")
    (usb / MANIFEST).write_text(text)
    result = offload([log], usb, "van")
    assert (result.logs[0].new, "a new one was begun" in result.notes[0]) == (False, True)
    assert verify(usb) == {usb / "van/survey.db": None}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux takes such names")
def test_names_suit_fat(log, usb):
    log = log.rename(log.with_name(os.fsdecode(b'10:30 "Sk\xc3\xb6vde"?\xff.sqlite')))
    assert invoke(log.parent, "--to", usb, "--name", "../van.").exit_code == 0
    assert files(usb) == ["_van/10_30 _Skövde___.db", MANIFEST]


def test_copies_are_never_taken_for_logs_to_remove(log):
    inside = log.parent / "backup"
    copy = offload([log.parent], inside, "van", remove=True).logs[0].copy
    assert offload([log.parent], inside, "van", remove=True).logs == []
    with pytest.raises(InputError, match="already in"):
        offload([copy], inside, "van", remove=True)
    assert copy.exists()


def test_bad_input_is_named_before_anything_is_written(log, usb, tmp_path):
    (tmp_path / "notes.txt").write_text("oaks")
    for arguments, cause in [
        ((log, tmp_path / "notes.txt", "--to", usb), "notes.txt: not a TreeScout log"),
        ((tmp_path / "gone.db", "--to", usb), "gone.db"),
        ((log, "--to", usb / "unplugged"), "Is the drive plugged in?"),
        (("--verify", "--to", usb), "nothing was offloaded"),
    ]:
        result = invoke(*arguments)
        assert (result.exit_code, cause in result.output, usb.exists()) == (1, True, False)


def test_one_offload_writes_to_a_drive_at_a_time(log, usb):
    with module.opened_drive(usb, "van"), pytest.raises(InputError, match="another offload"):
        offload([log], usb)


def test_a_drive_that_is_not_mounted_is_not_made_on_the_unit_s_own_disk(log, usb, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "DRIVE_FOLDERS", [tmp_path])
    assert "plugged in?" in invoke(log, "--to", usb, "--remove").output
    assert (log.exists(), usb.exists()) == (True, False)
    usb.mkdir()
    assert "own disk" in offload([log], usb, remove=True).notes[0]
    assert log.exists()


def test_only_hidden_and_systems_own_names_are_passed_over(tmp_path):
    for name in "@north/a.db", "$1.db", "$RECYCLE.BIN/b.db", "#recycle/c.db", "@eaDir/d.db", ".e.db":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in files_under(tmp_path)] == ["$1.db", "a.db"]
