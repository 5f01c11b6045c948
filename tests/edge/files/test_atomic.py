import errno
import os
import subprocess
import sys

import pytest

from edge.errors import system_fault
from edge.files.atomic import written_whole

WRITER = """
import sys
from pathlib import Path
from edge.files.atomic import written_whole
with written_whole(Path(sys.argv[1])) as partial:
    partial.write_text("half")
    print(flush=True)
    input()
"""


def writer(target):
    child = subprocess.Popen([sys.executable, "-c", WRITER, target], stdin=-1, stdout=-1)
    child.stdout.readline()
    return child


def test_what_a_killed_run_left_is_cleared_but_not_a_running_ones_or_the_users(tmp_path):
    with writer(tmp_path / "killed.csv") as killed:
        killed.kill()
    kept = ["notes.partial.csv", ".a.0123abcd-99999999.partial.csv"]  # the second is another computer's
    for name in [*kept, ".old.0123abcd-7.partial.gpkg-journal"]:
        (tmp_path / name).touch()
    os.utime(tmp_path / ".old.0123abcd-7.partial.gpkg-journal", (0, 0))
    with writer(tmp_path / "running.csv") as running:
        with written_whole(tmp_path / "next.csv") as partial:
            partial.touch()
        running.communicate(b"\n")
    assert {path.name for path in tmp_path.iterdir()} == {*kept, "running.csv", "next.csv"}


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_disks_fault_names_the_target_in_plain_words(tmp_path, number):
    with pytest.raises(OSError, match=r"a\.csv") as caught, written_whole(tmp_path / "a.csv"):
        raise OSError(number, os.strerror(number))
    assert system_fault(caught.value).startswith(f"{tmp_path / 'a.csv'}: the disk is")


def test_a_bug_is_not_blamed_on_the_disk(tmp_path):
    with pytest.raises(KeyError), written_whole(tmp_path / "a.csv"):
        raise KeyError
    assert not list(tmp_path.iterdir())
