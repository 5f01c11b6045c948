"""Kills a survey at random instants, and counts what was damaged or lost. Not for Windows.

python benchmarks/kills.py SHARED [--kills 200]

A tree is lost if a reader saw it just before the kill, and the log has neither it nor an alias afterwards.
Each log is resumed until it ends, and then compared with one that was never killed.
"""

import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import click
from scenes import SHARED, check_target, exit_if_missed, print_header, print_row, script, timed_command

import treescout
from edge.log.database import reading

SEED = 101
IDS = "SELECT tree_id FROM trees UNION SELECT alias FROM aliases"


def ids(log: Path) -> set[str]:
    with suppress(FileNotFoundError), reading(log) as database:
        return {tree_id for (tree_id,) in database.execute(IDS)}
    return set()


@click.command()
@SHARED
@click.option("--kills", default=200)
def main(shared: Path, kills: int) -> None:
    simulate, counts, chance = script(shared, "simulate"), Counter[str](), random.Random(SEED)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        simulate.write(simulate.build("flight", SEED, simulate.Conditions()), SEED, folder)
        survey = [sys.executable, "-m", "treescout", "locate", folder / "sightings.csv"]
        survey += ["--camera", folder / "camera.toml", "--log"]
        whole_s = timed_command(*survey[3:], folder / "whole.db").processor_s
        log, whole = folder / "logs/killed.db", treescout.read_trees(folder / "whole.db")
        while counts["Kills"] < kills:
            with subprocess.Popen([*survey, log], stderr=subprocess.DEVNULL) as process:
                time.sleep(chance.uniform(0.2, 1.1) * whole_s)
                seen = ids(log)
                process.kill()
            if process.returncode == 0:
                counts["Finished logs"] += 1
                counts["With another map"] += treescout.read_trees(log) != whole
                log.unlink()
            elif log.exists():
                counts["Kills"] += 1
                counts["Trees lost"] += len(seen - ids(log))
                counts["Not one file after reading"] += list(log.parent.iterdir()) != [log]
                with closing(sqlite3.connect(log)) as database:
                    counts["Damaged"] += database.execute("PRAGMA integrity_check").fetchone() != ("ok",)
    print_header(*counts)
    print_row(*counts.values())
    for name in "With another map", "Trees lost", "Not one file after reading", "Damaged":
        check_target(name, counts[name], most=0)
    exit_if_missed()


if __name__ == "__main__":
    main()
